"""The run-time state of a transition."""

import math
from collections.abc import Sequence
from contextlib import suppress

from behaviors.conditions import build_condition
from behaviors.conditions.base import TIME_TOLERANCE_S, Condition, StatefulCondition
from behaviors.conditions.predicates import Predicate
from behaviors.conditions.temporal import WindowCondition
from behaviors.context import NO, YES, EvaluationContext
from behaviors.definition import Behavior
from behaviors.snapshot import SavedTransition


class TransitionState:
    """A transition with its condition, cooldown and latch."""

    def __init__(self, behavior: Behavior, index: int) -> None:
        self.index = index
        self.definition = behavior.transitions[index]
        self.source_states = self.definition.get_source_states(behavior.states)
        self.condition = build_condition(self.definition.when)
        tree = list(self.condition.iterate_tree())
        self.events = {event for node in tree if isinstance(node, Predicate) for event in node.events}
        """The signals and gestures that the condition names."""
        self.uncounted_events = set(self.condition.get_uncounted_events())
        self.stateful_conditions = [node for node in tree if isinstance(node, StatefulCondition)]
        self.snapshot_conditions = [node for node in self.stateful_conditions if node.in_snapshots]
        self._memory_conditions = [node for node in tree if node.state]
        self._windows = [node for node in tree if isinstance(node, WindowCondition)]
        self.needs_consent = any(node.needs_consent for node in tree)
        self.truth = NO
        """The condition's value at the latest message."""
        self.ready_at = 0.0
        """When the cooldown ends."""
        self.is_latched = False
        """It was taken without leaving its source states and is still true, so it must not repeat on every frame."""

    def is_enabled(self, context: EvaluationContext) -> bool:
        """The transition's guard. A signal or a gesture enables only a transition that names it."""
        if self.truth != YES or context.now + TIME_TOLERANCE_S < self.ready_at:
            return False
        if context.event in self.uncounted_events:
            return True
        return not self.is_latched and (context.event is None or context.event in self.events)

    def mark_taken(self, context: EvaluationContext, state: str) -> None:
        """Start the cooldown and restart the timers, after the transition led to `state`."""
        self.ready_at = context.now + self.definition.cooldown
        self.condition.consume_events()
        can_latch = state in self.source_states and not self.definition.cooldown
        if self.definition.to or not can_latch or self.condition.evaluate(context) != YES:
            self.reset_timers()  # otherwise they keep running until the condition becomes false
            for window in self._windows:
                window.reset()
                window.update(context)
        self.is_latched = can_latch and self.condition.evaluate(context) == YES

    def reset_timers(self) -> None:
        """Reset the `for` timers and the latch, as on entering a source state from elsewhere."""
        self.condition.reset_timers()
        self.is_latched = False

    def reset(self, now: float) -> None:
        """Reset the timers, latch, cooldown, windows and counts."""
        self.reset_timers()
        self.ready_at = now
        for condition in self.stateful_conditions:
            condition.reset()

    def release_latch(self, context: EvaluationContext) -> None:
        """Rearm the transition after its condition became false. It must then hold again for its full duration."""
        self.is_latched = False
        self.condition.set_timers(elapsed=False)
        for window in self._windows:
            window.update(context)
        self.condition.evaluate(context)

    def resume_timers(self) -> None:
        """Restart the timers after an interruption, without releasing the latch."""
        self.condition.reset_timers()
        if self.is_latched:
            self.condition.set_timers(elapsed=True)

    def describe_status(self, now: float) -> str:
        """Return the condition, the outcome and the progress as one line."""
        progress = self.condition.describe_progress()
        if self.is_latched:
            progress = ["taken, until this has lapsed"]
        if self.ready_at > now + TIME_TOLERANCE_S:
            progress = [f"cooling down for {math.ceil(self.ready_at - now - TIME_TOLERANCE_S)} s"]
        outcome = self.definition.to or ", ".join(action.name for action in self.definition.do)
        return f"{self.condition.describe_requirement()} → {outcome}" + (
            f" ({', '.join(progress)})" if progress else ""
        )

    def to_checkpoint(self, now: float) -> SavedTransition:
        """Return the whole state, with times on the source's clock."""
        return self._save_state(self._memory_conditions, now, origin=0)

    def to_snapshot(self, now: float) -> SavedTransition:
        """Return the state without `for` timers and windows, with times relative to `now`."""
        return self._save_state(self.snapshot_conditions, now, origin=now)

    def restore_checkpoint(self, saved: SavedTransition, now: float) -> None:
        """Load the result of `to_checkpoint`. Raise `ValueError` if it is of another definition."""
        self._load_state(saved, self._memory_conditions, now)

    def restore_snapshot(self, saved: SavedTransition) -> None:
        """Load the result of `to_snapshot` at time zero. State that does not match an edited condition is dropped."""
        with suppress(ValueError):
            self._load_state(saved, self.snapshot_conditions, 0.0)
        self.ready_at = min(self.ready_at, self.definition.cooldown)
        self.resume_timers()
        for condition in self.snapshot_conditions:
            condition.resume_from_snapshot()

    def _save_state(self, conditions: Sequence[Condition], now: float, origin: float) -> SavedTransition:
        states = [condition.save_state(origin) for condition in conditions]
        return SavedTransition(
            ready_at=self.ready_at - origin if self.ready_at > now else None,
            is_latched=self.is_latched,
            conditions=states if any(states) else [],
        )

    def _load_state(self, saved: SavedTransition, conditions: Sequence[Condition], now: float) -> None:
        self.ready_at = now if saved.ready_at is None else saved.ready_at
        self.is_latched = saved.is_latched
        for condition, fields in list(zip(conditions, saved.conditions, strict=True)) if saved.conditions else ():
            condition.load_state(fields)
