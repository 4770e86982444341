"""The run-time interface of conditions, and the serialization of their state."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import cache
from typing import Any, ClassVar

from pydantic import ConfigDict, TypeAdapter

from behaviors.context import YES, EvaluationContext

TIME_TOLERANCE_S = 1e-5
"""Absorbs floating-point error in comparisons of times."""


class ConditionState:
    """Base of the dataclasses that hold what a condition retains between messages. Field names are stored keys."""

    __slots__ = ()
    __pydantic_config__: ClassVar = ConfigDict(allow_inf_nan=False, extra="forbid")

    def shift_times(self, offset: float) -> None:
        """Add `offset` to every timestamp. Only state that is saved in snapshots needs this."""


_get_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


class Condition:
    """Base class of conditions. An instance of this class itself always holds."""

    children: Sequence[Condition] = ()
    state: ConditionState | None = None
    """Everything that this condition, without its children, retains between messages."""
    is_personal = False
    """Whether it concerns the primary person: it cannot hold without one, and its history ends when they leave."""
    needs_consent = False
    """Whether it reads an emotion, a cue, a blendshape or a gesture, without counting its children."""
    has_timer = False
    """Whether the passing of time alone can change its value, as `get_idle_seconds` then says."""

    def evaluate(self, context: EvaluationContext) -> int:
        """Advance any timer to `context.now`, and return the truth value."""
        return YES

    def describe_requirement(self) -> str:
        """Return a description of what must hold."""
        return "at once"

    def describe_reason(self, context: EvaluationContext, sustained: bool = False) -> str:
        """Return a description of what holds now or, if `sustained`, of what has held for a parent's duration."""
        return self.describe_requirement()

    def describe_progress(self) -> list[str]:
        """Return the progress of each timer, window and count that has started."""
        return [text for child in self.children for text in child.describe_progress()]

    def holds_by_face(self, context: EvaluationContext) -> bool:
        """Return whether this condition, which holds now, depends on a value that needs consent."""
        return any(condition.needs_consent for condition in self.iterate_tree())

    def get_idle_seconds(self, context: EvaluationContext) -> float:
        """Return a lower bound on the time until this changes its value, while its inputs and children do not."""
        return math.inf

    def get_uncounted_events(self) -> Sequence[str]:
        """Return the values of `context.event` that this reacts to directly, outside any count."""
        return [event for child in self.children for event in child.get_uncounted_events()]

    def consume_events(self) -> None:
        """Empty the counts that made this hold, after its transition was taken."""
        for child in self.children:
            child.consume_events()

    def reset_timers(self) -> None:
        """Set every `for` timer to zero."""
        for child in self.children:
            child.reset_timers()

    def set_timers(self, *, elapsed: bool) -> None:
        """Set every timer that this waits for to its full duration if `elapsed`, or else empty timers and windows."""
        for child in self.children:
            child.set_timers(elapsed=elapsed)

    def iterate_tree(self) -> Iterator[Condition]:
        """Yield this condition and its descendants in post-order, which is the order of their saved states."""
        for child in self.children:
            yield from child.iterate_tree()
        yield self

    def save_state(self, origin: float) -> dict[str, Any]:
        """Return the non-default fields of `state` for JSON, with times relative to `origin`."""
        state = deepcopy(self.state)
        if state and origin:
            state.shift_times(-origin)
        fields: dict[str, Any] = _get_adapter(type(state)).dump_python(state, mode="json", exclude_defaults=True)
        return fields

    def load_state(self, fields: Mapping[str, Any]) -> None:
        """Replace `state` with the result of `save_state`. Raise `ValueError` for the fields of another class."""
        self.state = _get_adapter(type(self.state)).validate_python(fields)


class StatefulCondition(Condition):
    """A condition that tracks its input in every state of the behaviour. The runner calls `update` for each message."""

    state: ConditionState
    in_snapshots = False
    """Whether `state` survives a reconnect."""

    def update(self, context: EvaluationContext) -> None:
        """Advance `state` to the current message."""
        raise NotImplementedError

    def reset(self) -> None:
        """Discard all history."""
        self.state = type(self.state)()
        for child in self.children:
            child.reset_timers()

    def resume_from_snapshot(self) -> None:
        """Make the children's timers, which a snapshot omits, consistent with the loaded `state`."""
