"""Conditions over time: `for`, `share` with `window`, and `times` with `within`."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import override

from behaviors.conditions.base import TIME_TOLERANCE_S, Condition, ConditionState, StatefulCondition
from behaviors.conditions.logic import add_parentheses
from behaviors.context import NO, PRESUMED_YES, UNKNOWN, YES, EvaluationContext

UNSURE_GRACE_S = 2.0
"""An unsure period up to this long pauses a `for` timer. A longer one resets it."""
WINDOW_RESOLUTION = 200
"""Samples of a window that are closer than its length divided by this are merged."""


@dataclass(slots=True)
class DurationConditionState(ConditionState):
    truth: int = NO
    """The operand's value at `evaluated_at`."""
    evaluated_at: float = 0.0
    true_seconds: float = 0.0
    unknown_seconds: float = 0.0


class DurationCondition(Condition):
    """`for`. The time between two evaluations is attributed to the operand's value at the earlier one."""

    state: DurationConditionState
    has_timer = True

    def __init__(self, operand: Condition, seconds: float) -> None:
        self.operand, self.children, self.seconds = operand, [operand], seconds
        self.state = DurationConditionState()

    @override
    def evaluate(self, context: EvaluationContext) -> int:
        state = self.state
        elapsed, state.evaluated_at = context.now - state.evaluated_at, context.now
        if state.truth > UNKNOWN:
            state.true_seconds += elapsed
            state.unknown_seconds = 0.0
        elif state.truth == UNKNOWN:
            state.unknown_seconds += elapsed
            if state.unknown_seconds > UNSURE_GRACE_S + TIME_TOLERANCE_S:
                state.true_seconds = 0.0
        truth = state.truth = self.operand.evaluate(context)
        if truth < UNKNOWN:
            state.true_seconds = 0.0
        return truth if truth <= UNKNOWN or state.true_seconds + TIME_TOLERANCE_S >= self.seconds else NO

    @override
    def get_idle_seconds(self, context: EvaluationContext) -> float:
        remaining = self.seconds - self.state.true_seconds
        is_running = self.state.truth > UNKNOWN and remaining > TIME_TOLERANCE_S
        return remaining if is_running else math.inf

    @override
    def describe_requirement(self) -> str:
        return f"{add_parentheses(self.operand, self.operand.describe_requirement())} for {self.seconds:g} s"

    @override
    def describe_reason(self, context: EvaluationContext, sustained: bool = False) -> str:
        reason = add_parentheses(self.operand, self.operand.describe_reason(context, sustained=True))
        return f"{reason} for {self.state.true_seconds:.1f} s"

    @override
    def describe_progress(self) -> list[str]:
        seconds = self.state.true_seconds
        return [*self.operand.describe_progress(), *([f"{seconds:.1f} s so far"] if seconds else [])]

    @override
    def reset_timers(self) -> None:
        self.state = DurationConditionState()
        self.operand.reset_timers()

    @override
    def set_timers(self, *, elapsed: bool) -> None:
        self.state = DurationConditionState(true_seconds=self.seconds if elapsed else 0.0)
        self.operand.set_timers(elapsed=elapsed)


@dataclass(frozen=True, slots=True)
class WindowSample:
    """The cumulative time for which the operand was true, and false, at time `t`."""

    t: float
    true_seconds: float
    false_seconds: float


@dataclass(slots=True)
class WindowConditionState(ConditionState):
    truth: int = UNKNOWN
    """The operand's value at `evaluated_at`."""
    evaluated_at: float = 0.0
    true_seconds: float = 0.0
    false_seconds: float = 0.0
    samples: deque[WindowSample] = field(default_factory=deque)


class WindowCondition(StatefulCondition):
    """`share` of a sliding `window`, across states.

    It keeps cumulative true and false times, and samples them when the operand changes. Merging close samples
    (`WINDOW_RESOLUTION`) bounds both memory and error.
    """

    state: WindowConditionState
    has_timer = True

    def __init__(self, operand: Condition, min_fraction: float, window: float) -> None:
        self.operand, self.children, self.min_fraction, self.window = operand, [operand], min_fraction, window
        self.is_personal = any(condition.is_personal for condition in operand.iterate_tree())
        self.state = WindowConditionState()
        self.result, self.seconds_in_window = UNKNOWN, 0.0  # these three are derived from `state` by each `update`
        self.excess_false_seconds = 0.0

    @override
    def reset(self) -> None:
        super().reset()
        self.result, self.seconds_in_window, self.excess_false_seconds = UNKNOWN, 0.0, 0.0

    @override
    def update(self, context: EvaluationContext) -> None:
        now, state, samples = context.now, self.state, self.state.samples
        if state.truth > UNKNOWN:
            state.true_seconds += now - state.evaluated_at
        elif state.truth < UNKNOWN:
            state.false_seconds += now - state.evaluated_at
        truth = self.operand.evaluate(context)
        if truth != state.truth or not samples:
            if len(samples) > 1 and samples[-1].t - samples[-2].t < self.window / WINDOW_RESOLUTION:
                samples.pop()
            samples.append(WindowSample(now, state.true_seconds, state.false_seconds))
        state.truth, state.evaluated_at = truth, now

        window_start = now - self.window
        while len(samples) > 1 and samples[1].t <= window_start:
            samples.popleft()
        first = samples[0]
        true_before, false_before = first.true_seconds, first.false_seconds
        if first.t < window_start:  # interpolate the cumulative times at the window's start
            end_t, end = (samples[1].t, samples[1]) if len(samples) > 1 else (now, state)
            weight = (window_start - first.t) / (end_t - first.t)
            true_before += weight * (end.true_seconds - true_before)
            false_before += weight * (end.false_seconds - false_before)
        self.seconds_in_window, required = state.true_seconds - true_before, self.min_fraction * self.window
        self.excess_false_seconds = state.false_seconds - false_before - (self.window - required)
        if truth == UNKNOWN and context.absent_user is not None:  # the window is retained, but must not match
            self.result = UNKNOWN
        elif self.seconds_in_window + TIME_TOLERANCE_S >= required:
            self.result = PRESUMED_YES if truth == PRESUMED_YES else YES
        elif self.excess_false_seconds > TIME_TOLERANCE_S:
            self.result = NO
        else:  # the unknown time could be either true or false
            self.result = UNKNOWN

    @override
    def evaluate(self, context: EvaluationContext) -> int:
        return self.result

    @override
    def get_idle_seconds(self, context: EvaluationContext) -> float:
        """The time of the operand's current value can only grow, and any other only shrink, by a second per second."""
        seconds = math.inf
        for excess_seconds, is_growing in (
            (self.seconds_in_window - self.min_fraction * self.window + TIME_TOLERANCE_S, self.state.truth > UNKNOWN),
            (self.excess_false_seconds - TIME_TOLERANCE_S, self.state.truth < UNKNOWN),
        ):
            if excess_seconds == 0 or is_growing == (excess_seconds < 0):
                seconds = min(seconds, abs(excess_seconds))
        return seconds

    @override
    def describe_requirement(self) -> str:
        return self._format_fraction(self.min_fraction)

    @override
    def describe_reason(self, context: EvaluationContext, sustained: bool = False) -> str:
        return self._format_fraction(self.min_fraction if sustained else self.seconds_in_window / self.window)

    @override
    def describe_progress(self) -> list[str]:
        has_started = self.seconds_in_window > TIME_TOLERANCE_S
        progress = [f"{self.seconds_in_window / self.window:.0%} so far"] if has_started else []
        return [*self.operand.describe_progress(), *progress]

    @override
    def reset_timers(self) -> None:
        """Do nothing: a window spans states."""

    @override
    def set_timers(self, *, elapsed: bool) -> None:
        if not elapsed:  # an empty window is UNKNOWN, so it never rearms a latched transition
            self.reset()

    def _format_fraction(self, fraction: float) -> str:
        requirement = add_parentheses(self.operand, self.operand.describe_requirement())
        return f"{requirement} for {fraction:.0%} of the last {self.window:g} s"


@dataclass(slots=True)
class CountConditionState(ConditionState):
    onsets: deque[float] = field(default_factory=deque)
    """The times of the counted onsets, oldest first."""
    active_at: float | None = None
    """When the operand last held, or None if it has ended since."""

    @override
    def shift_times(self, offset: float) -> None:
        self.onsets = deque(round(onset + offset, 6) for onset in self.onsets)
        if self.active_at is not None:
            self.active_at = round(self.active_at + offset, 6)


class CountCondition(StatefulCondition):
    """Holds while the operand has had `min_count` onsets in the last `window` seconds, across states.

    Each signal or gesture is an onset. An operand with a duration has one when it starts to hold.
    """

    state: CountConditionState
    has_timer = in_snapshots = True

    def __init__(self, operand: Condition, min_count: int, window: float) -> None:
        self.operand, self.children, self.min_count, self.window = operand, [operand], min_count, window
        self.is_personal = any(condition.is_personal for condition in operand.iterate_tree())
        self.counted_events = frozenset(operand.get_uncounted_events())
        self.state = CountConditionState()
        self.is_operand_unknown = True  # set by each `update`

    @override
    def update(self, context: EvaluationContext) -> None:
        now, truth, state, onsets = context.now, self.operand.evaluate(context), self.state, self.state.onsets
        self.is_operand_unknown = truth == UNKNOWN
        if truth == YES and context.event in self.counted_events:
            onsets.append(now)
        elif truth == YES:
            if state.active_at is None:
                onsets.append(now)
            state.active_at = now
        elif state.active_at is not None:
            grace_expired = truth == UNKNOWN and now - state.active_at > UNSURE_GRACE_S + TIME_TOLERANCE_S
            if truth == NO or grace_expired:
                state.active_at = None
        while onsets and (len(onsets) > self.min_count or now - onsets[0] > self.window + TIME_TOLERANCE_S):
            onsets.popleft()

    @override
    def evaluate(self, context: EvaluationContext) -> int:
        is_reached = len(self.state.onsets) >= self.min_count
        if self.is_operand_unknown and self.is_personal and (context.person is None or not is_reached):
            return UNKNOWN
        return YES if is_reached else NO

    @override
    def get_idle_seconds(self, context: EvaluationContext) -> float:
        return self.state.onsets[0] + self.window - context.now if self.state.onsets else math.inf

    @override
    def describe_requirement(self) -> str:
        text = self.operand.describe_requirement()
        text = f"({text})" if self.operand.children else text
        return f"{text} {'once' if self.min_count == 1 else f'{self.min_count} times'} in {self.window:g} s"

    @override
    def describe_progress(self) -> list[str]:
        return [f"{len(self.state.onsets)} so far"] if self.state.onsets else []

    @override
    def get_uncounted_events(self) -> Sequence[str]:
        return ()

    @override
    def reset_timers(self) -> None:
        """Do nothing: a count spans states."""

    @override
    def set_timers(self, *, elapsed: bool) -> None:
        """Do nothing: a count is not a timer."""

    @override
    def consume_events(self) -> None:
        self.state.onsets.clear()

    @override
    def reset(self) -> None:
        super().reset()
        self.is_operand_unknown = True

    @override
    def resume_from_snapshot(self) -> None:
        if self.state.active_at is not None:  # or the operand's `for` would elapse again and count as a second onset
            self.operand.set_timers(elapsed=True)
