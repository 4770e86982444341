"""Recall, delay and false alarms, and the choice of a setting by them."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist, median

from hci.tuning.candidates import TuningCandidate

MAX_FOLDS = 10
CONFIDENCE_LEVEL = 0.95


@dataclass(frozen=True, slots=True)
class ActionScore:
    """How one action did on one or more recordings."""

    interval_count: int
    delays: tuple[float, ...]
    """For each interval in which the action fired, the seconds from its start to the first firing."""
    false_alarm_count: int
    """Firings outside every interval."""
    seconds: float
    repeat_count: int = 0
    """Firings inside an interval after its first. They are not false alarms."""

    @property
    def recall(self) -> float | None:
        """The fraction of the intervals in which the action fired, or None if there are none."""
        return len(self.delays) / self.interval_count if self.interval_count else None

    @property
    def median_delay(self) -> float | None:
        """In seconds, or None if the action fired in no interval."""
        return median(self.delays) if self.delays else None

    @property
    def false_alarms_per_hour(self) -> float:
        """Per hour of recording."""
        return self.false_alarm_count * 3600 / self.seconds

    @property
    def false_alarm_upper_bound(self) -> float:
        """The one-sided Poisson limit of the hourly rate at `CONFIDENCE_LEVEL`, by Wilson and Hilferty's formula."""
        count, z = self.false_alarm_count + 1, NormalDist().inv_cdf(CONFIDENCE_LEVEL)
        return count * (1 - 1 / (9 * count) + z / (3 * math.sqrt(count))) ** 3 * 3600 / self.seconds

    def meets_limit(self, max_false_alarms: float) -> bool:
        """Return whether the hourly rate is within the limit, and the action fires in an interval if there is one."""
        return self.false_alarms_per_hour <= max_false_alarms and self.recall != 0


def score_action(fire_times: Sequence[float], intervals: Iterable[tuple[float, float]], seconds: float) -> ActionScore:
    """Score the ascending `fire_times` of one recording against its (start, end) `intervals`, bounds included."""
    unique_intervals, delays, matched = sorted(set(intervals)), [], set[int]()
    for start, end in unique_intervals:
        if indices := range(bisect_left(fire_times, start), bisect_right(fire_times, end)):
            delays.append(fire_times[indices[0]] - start)
            matched.update(indices)
    repeat_count = max(0, len(matched) - len(delays))  # overlapping intervals can share one firing
    return ActionScore(len(unique_intervals), tuple(delays), len(fire_times) - len(matched), seconds, repeat_count)


def combine_scores(scores: Sequence[ActionScore]) -> ActionScore:
    """Return the score on the recordings of `scores` together."""
    return ActionScore(
        sum(score.interval_count for score in scores),
        tuple(delay for score in scores for delay in score.delays),
        sum(score.false_alarm_count for score in scores),
        sum(score.seconds for score in scores),
        sum(score.repeat_count for score in scores),
    )


def choose_candidate(
    scores: Mapping[TuningCandidate, ActionScore], written: TuningCandidate, max_false_alarms: float
) -> TuningCandidate:
    """Return the candidate with the highest recall within `max_false_alarms` per hour, or else the nearest to that.

    Ties go to fewer false alarms, then to the smallest change from `written`, and only then to the shorter delay:
    the fastest of the tied settings is the one nearest to a false alarm, so it generalizes worst.
    """
    thresholds, durations = (sorted(set(values), key=lambda value: value or 0) for values in zip(*scores, strict=True))

    def get_sort_key(candidate: TuningCandidate) -> tuple[float, ...]:
        score = scores[candidate]
        step_count = abs(thresholds.index(candidate.threshold) - thresholds.index(written.threshold))
        step_count += abs(durations.index(candidate.duration) - durations.index(written.duration))
        return (
            score.recall == 0,  # a rule that never fires meets any limit
            max(score.false_alarms_per_hour, max_false_alarms),
            -len(score.delays),
            score.false_alarm_count,
            step_count,
            score.median_delay or 0,
        )

    return min(scores, key=get_sort_key)


def cross_validate(
    scores: Mapping[TuningCandidate, Sequence[ActionScore]], written: TuningCandidate, max_false_alarms: float
) -> list[tuple[TuningCandidate, ActionScore]]:
    """Return, for each recording, the candidate chosen without it, and that candidate's score on it.

    `scores` has each candidate's score on every recording. Past `MAX_FOLDS` recordings, they are held out in groups.
    """
    recording_count = len(scores[written])
    fold_count = min(recording_count, MAX_FOLDS)
    choices = []
    for fold in range(fold_count):
        training_scores = {
            candidate: combine_scores([score for index, score in enumerate(row) if index % fold_count != fold])
            for candidate, row in scores.items()
        }
        choices.append(choose_candidate(training_scores, written, max_false_alarms))
    return [
        (choices[index % fold_count], scores[choices[index % fold_count]][index]) for index in range(recording_count)
    ]
