"""The image outputs of `hci analyze`: an annotated copy and a timeline for each input."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import ClassVar, override

import numpy as np

from hci.analysis.aggregation import STATES, Span, Spans
from hci.analysis.annotated_video import VIDEO_SUFFIXES, AnnotatedMediaWriter
from hci.analysis.drawing import EMOTION_COLORS, IMAGE_SUFFIXES, draw_text, measure_text_width, save_image
from hci.analysis.inputs import map_output_paths
from hci.analysis.regions import RegionNames
from hci.analysis.timesteps import AnalysisInput, Timestep
from hci.output_files import OutputFile, check_overwrite, translate_os_errors
from recognizer.arrays import Image
from recognizer.errors import InputError
from recognizer.preprocessing import PreprocessedFrame
from recognizer.timing import FrameIntervalEstimator

MAX_PEOPLE = 20
WIDTH, LEFT, RIGHT, TOP, ROW_HEIGHT, FONT_SIZE = 1200, 120, 40, 56, 36, 15
BAND_WIDTH = WIDTH - LEFT - RIGHT
_TICK_STEPS_S = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)


def draw_timeline(spans: Spans, region_names: RegionNames | None = None) -> Image:
    """Return a BGR image with a band for each named region, or else for the primary and longest-present people."""
    people, longest = len(spans.people) - 1, spans.get_longest_present(MAX_PEOPLE)
    rows = {"primary": spans.people["primary"]} | {f"person {key}": spans.people[key] for key in longest}
    if region_names:
        rows = {name: spans.people.get(person, []) for person, name in region_names.items()}
    bottom = TOP + ROW_HEIGHT * len(rows)
    image = np.full((bottom + 80, WIDTH, 3), 255, np.uint8)
    title_suffix = (
        f" (the {MAX_PEOPLE} of {people} people who stayed longest)" if people > MAX_PEOPLE and not region_names else ""
    )
    draw_text(image, spans.source[-70:] + title_suffix, LEFT, 34, 18)
    for index, (name, row) in enumerate(rows.items()):
        top = TOP + ROW_HEIGHT * index
        draw_text(image, name, LEFT - 12 - measure_text_width(name, FONT_SIZE), top + 20, FONT_SIZE)
        image[top : top + ROW_HEIGHT - 8, LEFT : LEFT + BAND_WIDTH] = _render_band(
            [*row, *spans.gaps], spans.start, spans.duration
        )
    _draw_axis(image, bottom, spans.start, spans.duration)
    x = LEFT
    for state in (*STATES, "unseen") if spans.gaps else STATES:
        image[bottom + 48 : bottom + 64, x : x + 16] = EMOTION_COLORS[state]
        draw_text(image, state, x + 22, bottom + 61, FONT_SIZE)
        x += 44 + measure_text_width(state, FONT_SIZE)
    return image


def _render_band(row: list[Span], start: float, duration: float) -> Image:
    """Color each pixel by the state at its center. A photo has no duration, so its one state fills the band."""
    band = np.full((BAND_WIDTH, 3), EMOTION_COLORS["absent"], np.uint8)
    for span in row:
        first, last = (
            (round(BAND_WIDTH * (t - start) / duration) for t in (span.start, span.end))
            if duration
            else (0, BAND_WIDTH)
        )
        band[first:last] = EMOTION_COLORS[span.state]
    return band


def _draw_axis(image: Image, top: int, start: float, duration: float) -> None:
    if not duration:
        return
    step = next((step for step in _TICK_STEPS_S if duration <= 12 * step), 3600 * (duration // (12 * 3600) + 1))
    for index in range(math.ceil(start / step), int((start + duration) / step + 1e-6) + 1):
        t = index * step
        x = LEFT + round((BAND_WIDTH - 1) * (t - start) / duration)
        text = f"{t:g} s" if duration < 120 else str(timedelta(seconds=t))
        image[top - 6 : top, x] = 0
        draw_text(image, text, x - measure_text_width(text, FONT_SIZE) // 2, top + 18, FONT_SIZE)


type FrameCallback = Callable[[Timestep], object]
"""Called with each timestep that is a frame."""


class ImageOutput(ABC):
    """An option whose value is a file for one input, or a directory for any number of inputs."""

    option: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]
    name_suffixes: ClassVar[tuple[str, ...]]
    """The suffixes that may be appended to an input's name inside a directory."""

    def __init__(self, path_argument: Path, files: list[str], *, overwrite: bool) -> None:
        self._path_argument, self._overwrite = path_argument, overwrite
        self._base_paths = (
            map_output_paths(path_argument, files) if path_argument.is_dir() or not path_argument.suffix else {}
        )
        self._repeated_files = {file for file, count in Counter(files).items() if count > 1}
        """Each of these writes the same output again, which `check_existing_files` found not to exist before."""
        if not self._base_paths and path_argument.suffix.lower() not in self.suffixes:
            raise InputError(
                f"{self.option} {path_argument}: give a directory, or a name ending in {', '.join(self.suffixes)}"
            )
        if not self._base_paths and len(files) > 1:
            raise InputError(
                f"{self.option} {path_argument}: there are {len(files)} files to analyze, so give a directory"
            )

    def list_paths(self) -> list[Path]:
        """Return every file that this may write."""
        return [
            Path(f"{name}{name_suffix}") for name in self._base_paths.values() for name_suffix in self.name_suffixes
        ] or [self._path_argument]

    def check_existing_files(self) -> None:
        """Raise `InputError` if a file that this may write exists, unless it may be overwritten."""
        for path in self.list_paths():
            check_overwrite(path, self._overwrite)

    @abstractmethod
    def open_writer(self, file: str, analysis_input: AnalysisInput) -> AbstractContextManager[FrameCallback]:
        """Yield a callback for one input's frames, and finalize its output if the block exits without an error."""

    def _create_output(self, file: str, name_suffix: str) -> OutputFile:
        if not self._base_paths:
            return OutputFile(self._path_argument, overwrite=self._overwrite)
        path = Path(f"{self._base_paths[file]}{name_suffix}")
        with translate_os_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        return OutputFile(path, overwrite=self._overwrite or file in self._repeated_files)


class AnnotationOutput(ImageOutput):
    """A copy of each input with its readings drawn on."""

    option = "--annotate"
    suffixes = (*VIDEO_SUFFIXES, *IMAGE_SUFFIXES)
    name_suffixes = (".annotated.jpg", ".annotated.mp4")

    def __init__(self, path_argument: Path, files: list[str], rotate: float, *, overwrite: bool) -> None:
        super().__init__(path_argument, files, overwrite=overwrite)
        self._rotate = rotate

    @override
    @contextmanager
    def open_writer(self, file: str, analysis_input: AnalysisInput) -> Iterator[FrameCallback]:
        if not analysis_input.source:
            if not self._base_paths:
                raise InputError(
                    f"--annotate {self._path_argument}: a recording has no images; try --report or --timeline"
                )
            yield lambda _: None
            return
        is_photo = analysis_input.source.duration == 0
        output = self._create_output(file, ".annotated.jpg" if is_photo else ".annotated.mp4")
        path = output.path
        kind, allowed_suffixes = ("photo", IMAGE_SUFFIXES) if is_photo else ("video", VIDEO_SUFFIXES)
        if path.suffix.lower() not in allowed_suffixes:
            raise InputError(
                f"--annotate {path}: the input is a {kind}, so give a name ending in {', '.join(allowed_suffixes)}"
            )
        with closing(AnnotatedMediaWriter(output, analysis_input.fps, Path(file))) as writer:

            def write_timestep(frame: Timestep) -> None:
                assert frame.image is not None
                with translate_os_errors(path):
                    writer.write_frame(
                        PreprocessedFrame.from_frame(frame.image, frame.t, None, self._rotate).image,
                        frame.t,
                        frame.readings,
                        analysis_input.region_names,
                    )

            yield write_timestep
            with translate_os_errors(path):
                writer.finalize()


class TimelineOutput(ImageOutput):
    """An image of each person's emotions over time."""

    option = "--timeline"
    suffixes = IMAGE_SUFFIXES
    name_suffixes = (".timeline.png",)

    @override
    @contextmanager
    def open_writer(self, file: str, analysis_input: AnalysisInput) -> Iterator[FrameCallback]:
        if analysis_input.number > 1:
            raise InputError(f"--timeline: {file} is an analysis of several files, and only the first was drawn")
        output, spans = (
            self._create_output(file, ".timeline.png"),
            Spans(analysis_input.name, FrameIntervalEstimator(analysis_input.fps)),
        )
        yield lambda frame: spans.add(frame.t, frame.readings)
        with output.temporary_path() as temporary_path:
            save_image(temporary_path, draw_timeline(spans, analysis_input.region_names))
