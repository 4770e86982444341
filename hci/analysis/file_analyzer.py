"""Analyze files one after another, and yield the results. This prints nothing, so it can run in any process."""

import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hci.analysis.aggregation import Spans, Totals
from hci.analysis.inputs import is_recording
from hci.analysis.regions import RegionRecognizer, select_participant
from hci.analysis.text_formats import FORMATS, TextFormat
from hci.analysis.timesteps import AnalysisInput, Timestep, open_media_input
from hci.console import collect_unreported
from hci.plugins import load_analyzers, load_model
from recognizer.errors import InputError
from recognizer.pipeline import Recognizer
from recognizer.settings import Rectangle, Settings
from recognizer.timing import FrameIntervalEstimator
from recognizer.vocabulary import BUILT_IN, Vocabulary

if TYPE_CHECKING:
    from behaviors import Behavior
    from hci.analysis.image_outputs import ImageOutput
    from hci.analysis.report.data import ReportData

PROGRESS_INTERVAL_S = 0.2


@dataclass(frozen=True, slots=True)
class AnalysisOptions:
    """What to do with each file. Plugins are named and not loaded, so that the options can be sent to a worker."""

    settings: Settings
    model: str = "auto"
    analyzers: Sequence[str] = ()
    vocabulary: Vocabulary = BUILT_IN
    format: str | None = "jsonl"
    """A key of `FORMATS`, or None for no text."""
    summary: bool = False
    regions: Mapping[str, Rectangle] = field(default_factory=dict)
    """Named regions, each of which is one participant."""
    image_outputs: Sequence[ImageOutput] = ()
    report: bool = False
    behaviors: Sequence[Behavior] = ()
    threads: int = 1
    """The number of video decoder threads."""

    def recognizer(self) -> Recognizer:
        """Load the models and plugins. Raises `InputError`."""
        analyzers = load_analyzers(self.analyzers)
        return Recognizer(load_model(self.model), settings=self.settings, analyzers=analyzers, thorough=True)

    def create_text_format(self) -> TextFormat | None:
        return FORMATS[self.format](self.vocabulary, blendshapes=self.settings.blendshapes) if self.format else None


class FileNote(NamedTuple):
    """A line for standard error."""

    line: str


class FileProgress(NamedTuple):
    """The position reached in a long file, in seconds."""

    file: str
    t: float
    duration: float | None


class FileFinished(NamedTuple):
    """The last result of each file."""

    error: str | None = None


type AnalysisResult = str | FileNote | FileProgress | ReportData | FileFinished
"""A string is whole lines of the text output."""


class FileAnalyzer:
    """Applies `options` to files. `recognizer` is used unless the options have named regions."""

    def __init__(self, options: AnalysisOptions, recognizer: Recognizer) -> None:
        self._options, self._format = options, options.create_text_format()
        region_recognizers = [
            replace(options, settings=options.settings.model_copy(update={"region": rectangle})).recognizer()
            for rectangle in options.regions.values()
        ]
        self._recognizer = RegionRecognizer(region_recognizers) if region_recognizers else recognizer

    def analyze_file(self, files: Sequence[str]) -> Generator[AnalysisResult]:
        """Yield the results of each of `files` in turn. They end with `FileFinished`, even if it cannot be read."""
        options = self._options
        for file in files:
            try:
                if is_recording(file):
                    from hci.analysis.recording_reader import read_recorded_inputs

                    if options.regions:
                        yield FileNote(f"{file}: --region is ignored, since a recording has no images")
                    for analysis_input in read_recorded_inputs(file, single_user=options.settings.single_user):
                        yield from self._analyze_input(file, analysis_input)
                else:
                    with open_media_input(file, self._recognizer, options.threads) as analysis_input:
                        analysis_input.region_names = dict(enumerate(options.regions, 1))
                        yield from self._analyze_input(file, analysis_input)
            except InputError as error:
                yield FileFinished(str(error))
            else:
                yield FileFinished()

    def _analyze_input(self, file: str, analysis_input: AnalysisInput) -> Iterator[AnalysisResult]:
        options, text_format = self._options, self._format
        name, source, region_names = analysis_input.name, analysis_input.source, analysis_input.region_names
        totals = Totals(Spans(name, FrameIntervalEstimator(analysis_input.fps)))
        persons: list[int | None] = [*region_names] or [None]
        sections = [_ReportSection(options, file, analysis_input, person) for person in persons if options.report]
        reported_warnings, notes = set(self._recognizer.warnings if source else ()), []
        frame_count, seen_persons, progress_time = 0, set[int](), time.monotonic() + PROGRESS_INTERVAL_S
        with ExitStack() as stack:
            writers = [
                stack.enter_context(output.open_writer(file, analysis_input)) for output in options.image_outputs
            ]
            for timestep in analysis_input.timesteps:
                for warning in collect_unreported(self._recognizer.warnings if source else (), reported_warnings):
                    notes.append(warning)
                    yield FileNote(f"{name}: {warning}")
                for section in sections:
                    section.add_timestep(timestep)
                if text_format and not options.summary:
                    yield text_format.format_frame(frame_count, timestep.messages, region_names)
                if timestep.is_frame:
                    frame_count += 1
                    seen_persons.update(reading.person for reading in timestep.readings)
                    if options.summary:
                        totals.add(timestep.t, timestep.readings, timestep.gestures)
                    for write_timestep in writers:
                        write_timestep(timestep)
                if time.monotonic() >= progress_time:
                    yield FileProgress(file, timestep.t, source.duration if source else None)
                    progress_time = time.monotonic() + PROGRESS_INTERVAL_S
            if text_format and options.summary:
                yield text_format.format_summary(totals, region_names)
        final_notes = [*(source.warnings if source else ())]
        if seen_persons:
            empty_regions = [region for person, region in region_names.items() if person not in seen_persons]
            final_notes += [f"no face was found in the region {region}" for region in empty_regions]
        else:
            final_notes.append("no face was found")
        yield from (FileNote(f"{name}: {note}") for note in final_notes)
        yield from (section.builder.finish(notes + final_notes) for section in sections)


class _ReportSection:
    """Collects the report's data for an input, or for the participant of one named region if `person` is given."""

    def __init__(self, options: AnalysisOptions, file: str, analysis_input: AnalysisInput, person: int | None) -> None:
        from behaviors.replay import ReplayRunner, was_running_live
        from hci.analysis.report.data import ReportDataBuilder

        name = analysis_input.name + (f" [{analysis_input.region_names[person]}]" if person else "")
        is_recorded = analysis_input.source is None
        runners = [
            ReplayRunner(
                behavior,
                was_live=is_recorded and was_running_live(behavior, Path(file)),
                single_user=is_recorded and options.settings.single_user,  # otherwise the recognizer applies it
            )
            for behavior in options.behaviors
        ]
        self._person, self._totals = person, Totals(Spans(name, FrameIntervalEstimator(analysis_input.fps)))
        self.builder = ReportDataBuilder(self._totals, options.vocabulary, runners, file)

    def add_timestep(self, timestep: Timestep) -> None:
        if self._person:
            messages = list(select_participant(timestep.messages, self._person))
            timestep = Timestep(timestep.t, messages, is_frame=timestep.is_frame)
        self.builder.add(timestep)
        if timestep.is_frame:
            self._totals.add(timestep.t, timestep.readings, timestep.gestures)
