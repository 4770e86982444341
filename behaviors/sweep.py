"""Run many variants of a behaviour over one stream of messages, with the same decisions as one `Runner` each.

Most messages change nothing: every predicate keeps its value and no timer is due. The stream is indexed once by where
the inputs change, and each runner then skips from one such message to the next.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from behaviors.conditions.base import TIME_TOLERANCE_S
from behaviors.conditions.predicates import EmotionCondition, ThresholdCondition, ValueKind
from behaviors.context import ContextClock
from behaviors.definition import Behavior
from behaviors.messages import Decision
from behaviors.replay import dispatch_message
from behaviors.runner import Runner
from recognizer.messages import Message, Reading
from recognizer.timing import MIN_GAP_S

MIN_SKIPPED_MESSAGES = 4
"""Skipping fewer costs more than processing them."""

type ValueKey = tuple[ValueKind, str]


class BehaviorSweep:
    """Holds a runner for each of `behaviors`, and advances them together, a chunk of messages at a time."""

    def __init__(self, behaviors: Sequence[Behavior]) -> None:
        self._runners = [Runner(behavior) for behavior in behaviors]
        self._observer = Runner(Behavior.parse({"name": "observer", "states": ["observing"]}))
        """It has no transitions, and only maintains an evaluation context."""
        self._value_readers = {
            (condition.kind, condition.name): condition
            for runner in self._runners
            for condition in runner.iterate_conditions()
            if isinstance(condition, ThresholdCondition)
        }

    def process_chunk(self, messages: Sequence[Message]) -> list[list[Decision]]:
        """Process the next messages of the stream, and return the decisions of each behaviour."""
        index = _ChunkIndex(messages, self._observer, self._value_readers)
        return [list(_run_with_skipping(runner, index)) for runner in self._runners]


class _ChunkIndex:
    """The clock after each message of a chunk, and the indices of the messages at which inputs change.

    Each list of indices ends with the length of the chunk.
    """

    def __init__(
        self, messages: Sequence[Message], observer: Runner, value_readers: dict[ValueKey, ThresholdCondition]
    ) -> None:
        self.messages = messages
        self.clocks: list[ContextClock] = []
        self.is_periodic: list[bool] = []
        """Whether each message is a tick or a primary reading, which evaluates the conditions with no event."""
        self.discrete_changes: list[int] = []
        """Events, gaps, and changes of any input other than a continuous value."""
        self._cache: dict[Hashable, list[int]] = {}
        context, previous_inputs = observer.context, None
        confidences: list[float] = []
        values: dict[ValueKey, list[float | None]] = {key: [] for key in value_readers}
        for index, message in enumerate(messages):
            previous_now = context.now
            dispatch_message(observer, message)
            inputs = context.get_discrete_inputs()
            is_event = message.type not in ("reading", "tick")
            if is_event or inputs != previous_inputs or context.now - previous_now > MIN_GAP_S:
                self.discrete_changes.append(index)
            previous_inputs = inputs
            self.is_periodic.append(message.primary if isinstance(message, Reading) else not is_event)
            self.clocks.append(context.get_clock())
            confidences.append(context.confidence)
            for key, condition in value_readers.items():
                values[key].append(condition.get_value(context))
        self.discrete_changes.append(len(messages))
        self.times = [clock.now for clock in self.clocks]
        self._confidences = np.array(confidences)
        self._values = {key: np.array(series, dtype=float) for key, series in values.items()}  # None becomes NaN

    def find_confidence_changes(self, min_confidence: float) -> list[int]:
        """Return the indices at which the emotion's score crosses `min_confidence`."""
        if min_confidence not in self._cache:
            self._cache[min_confidence] = _find_changes(self._confidences >= min_confidence)
        return self._cache[min_confidence]

    def find_threshold_changes(self, condition: ThresholdCondition) -> list[int]:
        """Return the indices at which the value appears, disappears, or crosses the limit that would flip its state."""
        is_active = condition.state.is_active
        key = (condition.kind, condition.name, condition.lower, condition.upper, is_active)
        if key not in self._cache:
            values = self._values[condition.kind, condition.name]
            if is_active:
                is_inside = (condition.release_lower < values) & (values < condition.release_upper)
            else:
                is_inside = (condition.lower <= values) & (values < condition.upper)
            self._cache[key] = _find_changes(np.where(np.isnan(values), -1, is_inside))
        return self._cache[key]


def _find_changes(series: NDArray[np.generic]) -> list[int]:
    return [*(np.flatnonzero(series[1:] != series[:-1]) + 1).tolist(), len(series)]


def _run_with_skipping(runner: Runner, index: _ChunkIndex) -> Iterator[Decision]:
    conditions = list(runner.iterate_conditions())
    thresholds = [condition for condition in conditions if isinstance(condition, ThresholdCondition)]
    confidences = {condition.min_confidence for condition in conditions if isinstance(condition, EmotionCondition)}
    fixed_changes = [index.discrete_changes, *map(index.find_confidence_changes, confidences - {0})]
    messages, times, is_periodic = index.messages, index.times, index.is_periodic
    position = next_change = 0
    while position < len(messages):
        if decisions := dispatch_message(runner, messages[position]):
            yield from decisions
        elif position >= next_change and is_periodic[position]:
            next_change = len(messages)
            for changes in (*fixed_changes, *map(index.find_threshold_changes, thresholds)):
                next_change = min(next_change, changes[bisect_right(changes, position)])
            if next_change - position > MIN_SKIPPED_MESSAGES:
                deadline = times[position] + runner.get_idle_seconds() - 2 * TIME_TOLERANCE_S
                next_change = bisect_left(times, deadline, position + 1, next_change)
                resume_position = next_change - 1  # a count needs the last time at which the old value held
                while not is_periodic[resume_position]:
                    resume_position -= 1
                if resume_position > position + 1:
                    position = resume_position - 1
                    runner.context.set_clock(index.clocks[position])
        position += 1
