"""Score each action of a behaviour, sweep the transitions that emit them, and choose their settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from behaviors import Behavior
from behaviors.field_types import describe_unknown_value
from hci.analysis.progress import ProgressReporter
from hci.tuning.candidates import SearchSpace, TuningCandidate, build_search_space, find_emitting_transitions
from hci.tuning.labels import read_labels
from hci.tuning.recordings import RecordingRun, assign_intervals, run_variants
from hci.tuning.scoring import ActionScore, choose_candidate, combine_scores, cross_validate, score_action
from recognizer.errors import InputError
from recognizer.vocabulary import Vocabulary


@dataclass(frozen=True)
class TuningOptions:
    """The options of `hci tune`. `transition_number` counts from 1, as `hci diagram` does."""

    vocabulary: Vocabulary
    max_false_alarms: float
    action: str | None = None
    transition_number: int | None = None
    thresholds: Sequence[float] = ()
    durations: Sequence[float] = ()
    single_user: bool = False
    show_progress: bool = True


@dataclass(frozen=True)
class SweepResult:
    """The trade-off for one action."""

    space: SearchSpace
    scores: dict[TuningCandidate, ActionScore]
    """On all the recordings."""
    best: TuningCandidate
    meets_limit: bool
    """Whether the score of `best` meets the false-alarm limit."""
    held_out: list[tuple[TuningCandidate, ActionScore]]
    """As `cross_validate` returns. Empty for a single recording."""


@dataclass(frozen=True)
class TuningResult:
    """Everything that `hci tune` reports."""

    behavior: Behavior
    max_false_alarms: float
    recording_names: list[str]
    written_scores: dict[str, ActionScore]
    sweeps: list[SweepResult]
    tuned_behavior: Behavior | None
    """With the best setting of every sweep that meets the limit, if any does."""
    combined_scores: dict[str, ActionScore]
    """The scores of `tuned_behavior`, if it has several changes, since they may interact."""
    meets_limit: bool
    """Whether every action that was to be tuned is within the limit, with all the changes applied."""


def tune_behavior(
    behavior: Behavior, paths: Sequence[Path], labels_path: Path, options: TuningOptions, reporter: ProgressReporter
) -> TuningResult:
    """Tune `behavior` on the recordings in `paths`. Raise `InputError` for invalid input."""
    if not behavior.actions:
        raise InputError(f"behaviour {behavior.name!r} has no action to score: add one with 'do'")
    intervals = read_labels(labels_path, behavior.actions)
    labeled_actions = {interval.action for interval in intervals} or set(behavior.actions)
    actions = [options.action] if options.action else [name for name in behavior.actions if name in labeled_actions]
    spaces = _build_search_spaces(behavior, actions, options, reporter.print_line)
    variants = [space.build_variants(behavior) for space in spaces]
    if spaces and options.show_progress:
        reporter.print_line(f"trying {sum(map(len, variants))} settings")
    behaviors = [behavior, *(variant for group in variants for variant in group.values())]
    runs = _run_recordings(behaviors, paths, options, reporter)
    assign_intervals(intervals, runs, labels_path, reporter.print_line)

    sweeps, tuned, change_count, variant_indices = [], behavior, 0, iter(range(1, len(behaviors)))
    for space, group in zip(spaces, variants, strict=True):
        scores = {candidate: _score_runs(runs, next(variant_indices), space.action) for candidate in group}
        sweeps.append(sweep := _summarize_sweep(space, scores, options.max_false_alarms))
        if sweep.meets_limit and sweep.best != space.written_candidate:
            tuned, change_count = space.apply_candidate(tuned, sweep.best), change_count + 1
    combined_runs = _run_recordings([tuned], paths, options, reporter) if change_count > 1 else []
    for combined_run, run in zip(combined_runs, runs, strict=False):
        combined_run.intervals = run.intervals
    written_scores = _score_first_variant(runs, behavior.actions)
    combined_scores = _score_first_variant(combined_runs, behavior.actions) if combined_runs else {}
    final_scores = combined_scores or written_scores | {
        sweep.space.action: sweep.scores[sweep.best] for sweep in sweeps
    }
    return TuningResult(
        behavior,
        options.max_false_alarms,
        recording_names=[run.name for run in runs],
        written_scores=written_scores,
        sweeps=sweeps,
        tuned_behavior=tuned if any(sweep.meets_limit for sweep in sweeps) else None,
        combined_scores=combined_scores,
        meets_limit=all(final_scores[action].meets_limit(options.max_false_alarms) for action in actions),
    )


def _build_search_spaces(
    behavior: Behavior, actions: Sequence[str], options: TuningOptions, warn: Callable[[str], object]
) -> list[SearchSpace]:
    """Return one search space for each action that has a tunable transition of its own."""
    spaces: dict[int, SearchSpace] = {}
    for action in actions:
        if action not in behavior.actions:
            raise InputError(f"--action: {describe_unknown_value('action', action, behavior.actions)}")
        indices = find_emitting_transitions(behavior, action)
        if options.transition_number:
            indices = [index for index in indices if index + 1 == options.transition_number]
        built = [build_search_space(behavior, action, i, options.thresholds, options.durations) for i in indices]
        tunable = sorted(filter(None, built), key=lambda space: space.threshold is None)
        if not tunable:
            if not options.transition_number:
                warn(f"{action} is only scored: its transition has no threshold or duration to tune")
        elif (index := tunable[0].transition_index) in spaces:
            warn(f"transition {index + 1} is tuned for {spaces[index].action}: to tune it for {action}, give --action")
        else:
            spaces[index] = tunable[0]
            if len(tunable) > 1:
                warn(f"{len(tunable)} transitions emit {action}: tuning {index + 1}; for another, give --transition")
    if options.transition_number and not spaces:
        problem = f"it must have a threshold or a duration, and emit {' or '.join(actions)}"
        raise InputError(f"--transition {options.transition_number}: {problem}; `hci diagram` shows the numbers")
    return list(spaces.values())


def _run_recordings(
    variants: Sequence[Behavior], paths: Sequence[Path], options: TuningOptions, reporter: ProgressReporter
) -> list[RecordingRun]:
    total_line_count, finished_line_count = sum(map(_count_lines, paths)), 0

    def report_progress(line_count: int) -> None:
        nonlocal finished_line_count
        finished_line_count += line_count
        if reporter.is_due():
            reporter.show_progress(path.name, min(1, finished_line_count / total_line_count))

    runs = []
    for path in paths:
        runs += run_variants(variants, path, options.vocabulary, report_progress, single_user=options.single_user)
    return runs


def _count_lines(path: Path) -> int:
    if not path.is_file():
        raise InputError(f"{path}: no such file: give a .jsonl file from `hci record` or `hci analyze`")
    with path.open("rb") as file:
        return sum(1 for _ in file)


def _score_runs(runs: Sequence[RecordingRun], variant_index: int, action: str) -> list[ActionScore]:
    return [
        score_action(
            run.fire_times[variant_index][action],
            [(interval.start, interval.end) for interval in run.intervals if interval.action == action],
            run.seconds,
        )
        for run in runs
    ]


def _score_first_variant(runs: Sequence[RecordingRun], actions: Sequence[str]) -> dict[str, ActionScore]:
    return {action: combine_scores(_score_runs(runs, 0, action)) for action in actions}


def _summarize_sweep(space: SearchSpace, scores: dict[TuningCandidate, list[ActionScore]], limit: float) -> SweepResult:
    totals = {candidate: combine_scores(row) for candidate, row in scores.items()}
    best = choose_candidate(totals, space.written_candidate, limit)
    held_out = cross_validate(scores, space.written_candidate, limit) if len(scores[best]) > 1 else []
    return SweepResult(space, totals, best, totals[best].meets_limit(limit), held_out)
