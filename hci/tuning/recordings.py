"""Run variants of a behaviour over recordings, and assign the labelled intervals to those recordings."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched
from pathlib import Path, PurePosixPath

from behaviors import Behavior
from behaviors.field_types import describe_unknown_value
from behaviors.replay import RecordingChecker
from behaviors.sweep import BehaviorSweep
from hci.analysis.recording_reader import read_recorded_inputs
from hci.analysis.timesteps import Timestep
from hci.tuning.labels import LabeledInterval
from recognizer.errors import InputError
from recognizer.messages import Message
from recognizer.timing import FrameIntervalEstimator
from recognizer.vocabulary import Vocabulary

TIMESTEPS_PER_CHUNK = 5000
"""Bounds memory, however long a recording is."""


@dataclass
class RecordingRun:
    """The actions that each variant emitted on one hub recording, or on one analysed video."""

    path: Path
    source: str
    """The video's path as `hci analyze` was given it, or else `path`."""
    fire_times: list[defaultdict[str, list[float]]]
    """For each variant, the times of its actions by name."""
    start: float = 0.0
    end: float = 0.0
    seconds: float = 0.0
    """The recorded time, without gaps."""
    intervals: list[LabeledInterval] = field(default_factory=list)
    name: str = ""
    """`path` if the file holds only this recording, or else `source`."""


def run_variants(
    variants: Sequence[Behavior],
    path: Path,
    vocabulary: Vocabulary,
    on_progress: Callable[[int], object],
    *,
    single_user: bool,
) -> list[RecordingRun]:
    """Return a run for each recording in a file. `on_progress` gets the number of lines in each finished chunk."""
    checker, runs = RecordingChecker(variants[0], vocabulary), []
    for recording in read_recorded_inputs(str(path), single_user=single_user):
        run = RecordingRun(path, recording.name, [defaultdict(list) for _ in variants])
        sweep, gaps, previous_t = BehaviorSweep(variants), FrameIntervalEstimator(), None
        for timesteps in batched(recording.timesteps, TIMESTEPS_PER_CHUNK, strict=False):
            for timestep in timesteps:
                for line in timestep.recorded:
                    checker.observe_message(line)
                if timestep.is_frame:
                    if previous_t is None:
                        run.start = previous_t = timestep.t
                    run.seconds += 0 if gaps.detect_gap(timestep.t) else timestep.t - previous_t
                    run.end = previous_t = timestep.t
            results = sweep.process_chunk(list(_select_messages(timesteps)))
            for fire_times, decisions in zip(run.fire_times, results, strict=True):
                for decision in decisions:
                    if decision.type == "action":
                        fire_times[decision.name].append(decision.t)
            on_progress(sum(len(timestep.recorded) for timestep in timesteps))
        runs.append(run)
    checker.check_requirements(path)
    runs = [run for run in runs if run.seconds]
    if not runs:
        raise InputError(f"{path}: it has no duration: give a recording of a hub, or the analysis of a video")
    for run in runs:
        run.name = str(path) if len(runs) == 1 else run.source
    return runs


def _select_messages(timesteps: Iterable[Timestep]) -> Iterator[Message]:
    for timestep in timesteps:
        yield from timestep.messages
        yield from (line for line in timestep.recorded if line.type in ("forget", "consent.withdrawn"))


def assign_intervals(
    intervals: Sequence[LabeledInterval], runs: Sequence[RecordingRun], path: Path, warn: Callable[[str], object]
) -> None:
    """Append each interval of the labels file `path` to its run. Raise `InputError` for one that fits no run."""
    pairs, runs_by_file = [], {}
    for interval in intervals:
        if interval.file not in runs_by_file:
            runs_by_file[interval.file] = _find_run(interval, runs, path, warn)
        if run := runs_by_file[interval.file]:
            pairs.append((interval, run))
    # A spreadsheet reads a typed 1:30 as an hour and a half, and saves it as 01:30:00.
    with_hours = [(interval, run) for interval, run in pairs if interval.has_hours]
    if with_hours and all(interval.start % 60 == interval.end % 60 == 0 for interval, _ in with_hours):
        location = f"{path}, line {with_hours[0][0].line_number}"
        if all(interval.start < run.end for interval, run in with_hours):
            warn(f"{location}: read as h:mm:ss; if a spreadsheet added the last ':00', write the times as seconds")
        else:
            warn(f"{location}: as h:mm:ss the times are past the recording's end, so they are read as m:ss")
            pairs = [(_convert_hours_to_minutes(interval), run) for interval, run in pairs]
    for interval, run in pairs:
        if interval.start > run.end or interval.end < run.start:
            limits = f"whose times run from {run.start:.1f} to {run.end:.1f} s"
            times = f"{interval.start:g} to {interval.end:g} s"
            raise InputError(f"{path}, line {interval.line_number}: {times} is outside {run.name}, {limits}")
        run.intervals.append(interval)


def _convert_hours_to_minutes(interval: LabeledInterval) -> LabeledInterval:
    return replace(interval, start=interval.start / 60, end=interval.end / 60) if interval.has_hours else interval


def _find_run(
    interval: LabeledInterval, runs: Sequence[RecordingRun], path: Path, warn: Callable[[str], object]
) -> RecordingRun | None:
    """Return the run that `interval.file` names, or None for a recording that exists but was not given."""
    location, typed = f"{path}, line {interval.line_number}", _normalize_path(interval.file)
    existing = [file.resolve() for file in (path.parent / interval.file, Path(interval.file)) if file.is_file()]
    paths = [(_normalize_path(str(run.path.absolute())), _normalize_path(run.source)) for run in runs]
    matches = [run for run in runs if run.path.resolve() in existing]
    for is_match in (
        lambda other: other.parts[-len(typed.parts) :] == typed.parts,
        lambda other: other.name == typed.name and not (existing and len(typed.parts) > 1),
        lambda other: other.stem == typed.name,
    ):
        matches = matches or [run for run, pair in zip(runs, paths, strict=True) if any(map(is_match, pair))]
    if len(matches) > 1:
        names = " or ".join(run.name for run in matches[:3])
        raise InputError(f"{location}: {interval.file} matches {len(matches)} recordings: write one such as {names}")
    if not matches and not existing:
        raise InputError(f"{location}: {describe_unknown_value('recording', interval.file, [r.name for r in runs])}")
    if not matches:
        warn(f"{location}: {interval.file} is not among the recordings, so its intervals are skipped")
    return next(iter(matches), None)


def _normalize_path(text: str) -> PurePosixPath:
    return PurePosixPath(unicodedata.normalize("NFC", text).replace("\\", "/").casefold())
