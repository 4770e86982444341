"""Run one behaviour: messages in, decisions out. Time comes only from the messages."""

import math
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import fields
from functools import cached_property
from typing import Any, Self

from behaviors.conditions.base import TIME_TOLERANCE_S, Condition
from behaviors.context import NO, PRESUMED_NO, UNKNOWN, YES, EvaluationContext
from behaviors.definition import Behavior, Do
from behaviors.field_types import MAX_SECONDS
from behaviors.loading import validate_data
from behaviors.messages import Action, Decision, Signal, StateChanged
from behaviors.migrations import migrate_memory, migrate_snapshot
from behaviors.snapshot import STATE_FORMAT_VERSION, RunnerMemory, RunnerSnapshot, SavedRunner, SavedTransition
from behaviors.state_machine import StateMachine
from behaviors.transition_state import TransitionState
from recognizer.errors import InputError
from recognizer.messages import Gesture, Message, PersonLeft, Reading
from recognizer.timing import MIN_GAP_S, is_gap

MAX_TRANSITIONS_PER_MESSAGE = 8
"""Any further transitions wait for the next message."""
MAX_REASON_LENGTH = 300
PRESENCE_TIMEOUT_S = 0.5
"""How long a new runner waits for a reading before it concludes that nobody is present."""
RESUME_TIMEOUT_S = 3.0
"""The same after a snapshot with someone present. A person who appears by then is assumed to be the same one."""
WITHHELD_REASON = "withheld"
"""Replaces a reason that described the face of someone who has withdrawn consent."""


class Runner:
    """Runs a behaviour. It calls no callbacks and is not thread-safe; `hci.Local` and the clients call them.

    `snapshot` is an earlier runner's, to resume from. One that does not match the behaviour raises `InputError`.
    """

    def __init__(self, behavior: Behavior, snapshot: Mapping[str, Any] | None = None) -> None:
        self.behavior = behavior
        self.reason: str | None = None
        """Why the state last changed."""
        self.by_face = False
        """Whether the latest decisions depend on an emotion, a cue, a blendshape or a gesture."""
        self._is_reason_by_face = True  # a snapshot does not record it
        self._fallback_state: str | None = None
        """If the current state came from the face, the state that the behaviour would be in otherwise."""
        self._name = behavior.name
        self.context = EvaluationContext()
        self._has_clock_started = False
        self._presence_deadline = PRESENCE_TIMEOUT_S
        self._was_present: bool | None = None
        self._pending_decisions: list[Decision] = []
        self._pending_reason = ""
        self._transitions = [TransitionState(behavior, index) for index in range(len(behavior.transitions))]
        self._stateful_conditions = [
            node for transition in self._transitions for node in transition.stateful_conditions
        ]
        self._transitions_by_state = {
            name: [transition for transition in self._transitions if name in transition.source_states]
            for name in behavior.states
        }
        self._machine = StateMachine(
            behavior,
            self._transitions,
            behavior.initial if snapshot is None else self._restore_snapshot(snapshot),
            self.context,
            on_selected=self._record_selection,
            on_entered=self._record_entry,
            on_actions=self._record_actions,
        )

    @property
    def state(self) -> str:
        """The current state."""
        state: str = self._machine.model.state
        return state

    def update(self, message: Message) -> list[Decision]:
        """Process the next message and return the decisions that it causes, in order. Other types are ignored."""
        context, message_type, began_before_state = self.context, message.type, False
        if message_type == "reading":
            assert isinstance(message, Reading)
            if not message.primary:
                context.visible_people[message.person] = message.t
                return []
            if message.person != context.person:
                self._advance_clock(message.t)
                self._set_primary_person(message.person)
            elif (interval := message.t - context.now) > MIN_GAP_S:
                self._advance_clock(message.t)
            elif interval > 0:  # fast path of `_advance_clock`, for nearly every message
                context.now, context.interval = message.t, interval
            context.apply_reading(message)
        elif message_type == "tick":
            self._advance_clock(message.t)
            context.apply_tick()
        elif isinstance(message, PersonLeft) and message.person == context.person:
            self._advance_clock(message.t)
            context.visible_people.pop(message.person, None)
            self._remove_primary_person(remembered=message.remembered)
        elif isinstance(message, Signal) and message.behavior in (None, self._name):
            self._advance_clock(message.t)
            context.event = f"signal {message.name}"
        elif isinstance(message, Gesture) and message.person == context.person:
            self._advance_clock(message.t)
            context.event = f"gesture {message.name}"
            began_before_state = context.now - message.duration + TIME_TOLERANCE_S < context.entered_at
        else:
            if isinstance(message, PersonLeft):
                context.visible_people.pop(message.person, None)
                if context.present == PRESUMED_NO:  # it may be the person who was present in the snapshot
                    self._was_present = False
            return []
        for condition in self._stateful_conditions:
            condition.update(context)
        if began_before_state:  # only counts, which span states, see this gesture
            context.event = None
        if transition := self._find_enabled_transition():
            self._take_transitions(transition)
        context.event = None
        return self._pop_decisions(message.source) if self._pending_decisions else []

    def forget(self) -> list[Decision]:
        """Discard everything known about anyone, and restart. Return the move to the initial state, if there is one."""
        self.context.visible_people.clear()
        self._remove_primary_person()
        self._restart_behavior("asked to forget")
        return self._pop_decisions(None)

    def withdraw(self) -> list[Decision]:
        """Discard everything that came from the face, because consent was withdrawn.

        If the state came from the face, return to the state that the behaviour would be in otherwise, and return that
        move. Transitions that read the face lose their timers, counts and cooldowns.
        """
        self.context.clear_expression()
        self.by_face = False
        if self.reason and self._is_reason_by_face:
            self.reason = WITHHELD_REASON
        if self._fallback_state is not None:
            self._force_state(self._fallback_state, "consent withdrawn")
        for transition in self._transitions:
            if transition.needs_consent:
                transition.reset(self.context.now)
        return self._pop_decisions(None)

    def was_away(self, seconds: float, *, same_person: bool | None = None) -> None:
        """Before the first message, set the snapshot's age in `seconds`, and whether its person is still present.

        If `same_person` is None, the person after a long interruption is treated as new. The previous person's counts
        are then discarded, but only a behaviour with `reset_on_new_person` restarts.
        """
        unobserved_seconds = seconds if same_person is None else 0 if same_person else RESUME_TIMEOUT_S
        for condition in self._stateful_conditions:
            if condition.in_snapshots and condition.is_personal and unobserved_seconds >= RESUME_TIMEOUT_S:
                condition.reset()
            condition.state.shift_times(-min(seconds, MAX_SECONDS + 1))
        if self._was_present and self.behavior.reset_on_new_person:
            self._presence_deadline = max(RESUME_TIMEOUT_S - unobserved_seconds, PRESENCE_TIMEOUT_S)
            self._was_present = unobserved_seconds < RESUME_TIMEOUT_S

    def expect(self, person: int) -> None:
        """Before the first message, declare that `person` is the single user, who is never treated as new."""
        context = self.context
        if context.person != person:
            context.visible_people = {
                other: t for other, t in context.visible_people.items() if other != context.person
            }
            context.person, context.absent_user = None, person

    def waiting_for(self) -> list[str]:
        """Return a description of each transition from the current state, in order, with its progress."""
        return [transition.describe_status(self.context.now) for transition in self._transitions_by_state[self.state]]

    def snapshot(self) -> dict[str, Any]:
        """Return the state, cooldowns and counts as JSON data, for a new runner to resume from. It has no timers."""
        context = self.context
        return RunnerSnapshot(
            **self._save_common_fields(TransitionState.to_snapshot),
            behavior=self._name,
            reason=self.reason,
            entered_at=round(context.entered_at - context.now, 6),
            was_present={YES: True, NO: False}.get(context.present, self._was_present),
        ).model_dump(mode="json")

    def memory(self) -> RunnerMemory:
        """Return the whole run-time state, timers included, so that a recording that starts now replays exactly."""
        return RunnerMemory(
            **self._save_common_fields(TransitionState.to_checkpoint),
            definition=self.behavior.fingerprint,
            context=deepcopy(self.context),
            has_clock_started=self._has_clock_started,
            presence_deadline=self._presence_deadline,
            was_present=self._was_present,
        )

    @classmethod
    def remembering(cls, behavior: Behavior, memory: RunnerMemory | Mapping[str, Any]) -> Self:
        """Return a runner that resumes from `memory`, or from its JSON data. Raise `ValueError` for a mismatch."""
        runner = cls(behavior)
        if isinstance(memory, Mapping):
            memory = RunnerMemory.model_validate(migrate_memory(memory, behavior, runner._transitions))
        if not runner._matches_definition(memory):
            raise ValueError(f"memory was not saved from this definition of {behavior.name!r}")
        for field in fields(EvaluationContext):  # in place, because the machine's guards reference this object
            setattr(runner.context, field.name, deepcopy(getattr(memory.context, field.name)))
        runner._machine.model.state, runner._fallback_state = memory.state, memory.fallback_state
        runner._has_clock_started, runner._presence_deadline = memory.has_clock_started, memory.presence_deadline
        runner._was_present = memory.was_present
        for transition in runner._transitions:
            saved = memory.transitions.get(transition.index, SavedTransition())
            transition.restore_checkpoint(saved, memory.context.now)
        return runner

    def iterate_conditions(self) -> Iterator[Condition]:
        """Yield every run-time condition of every transition."""
        return (condition for transition in self._transitions for condition in transition.condition.iterate_tree())

    def get_idle_seconds(self) -> float:
        """After a message that caused no decision, return how long none can follow while no input changes."""
        context, transitions = self.context, self._transitions_by_state[self.state]
        if context.present == PRESUMED_NO:
            return 0.0
        seconds = math.inf
        for transition in transitions:
            if 0 < transition.ready_at - context.now < seconds:
                seconds = transition.ready_at - context.now
        for condition in self._timed_conditions_by_state[self.state]:
            seconds = min(seconds, condition.get_idle_seconds(context))
        return seconds

    @cached_property
    def _timed_conditions_by_state(self) -> dict[str, set[Condition]]:
        """The conditions with a timer that are evaluated in each state."""
        conditions_by_state = {}
        for state, transitions in self._transitions_by_state.items():
            roots = [*self._stateful_conditions, *(transition.condition for transition in transitions)]
            conditions_by_state[state] = {node for root in roots for node in root.iterate_tree() if node.has_timer}
        return conditions_by_state

    def _save_common_fields(self, save: Callable[[TransitionState, float], SavedTransition]) -> dict[str, Any]:
        saved = {transition.index: save(transition, self.context.now) for transition in self._transitions}
        initial = SavedTransition()
        return {
            "version": STATE_FORMAT_VERSION,
            "state": self.state,
            "fallback_state": self._fallback_state,
            "transitions": {index: transition for index, transition in saved.items() if transition != initial},
        }

    def _matches_definition(self, saved: SavedRunner) -> bool:
        has_known_states = {saved.state, saved.fallback_state or saved.state} <= self.behavior.states.keys()
        return has_known_states and all(index < len(self._transitions) for index in saved.transitions)

    def _restore_snapshot(self, data: Mapping[str, Any]) -> str:
        """Load a snapshot at time zero, and return its state."""
        snapshot = validate_data(RunnerSnapshot, migrate_snapshot(data, self.behavior, self._transitions), "snapshot")
        if snapshot.behavior != self._name or not self._matches_definition(snapshot):
            raise InputError(f"snapshot: it was not taken from this definition of {self._name!r}: start without it")
        self.reason, self.context.entered_at = snapshot.reason, snapshot.entered_at
        self._fallback_state, self._was_present = snapshot.fallback_state or None, snapshot.was_present
        self._presence_deadline = RESUME_TIMEOUT_S if snapshot.was_present else PRESENCE_TIMEOUT_S
        for index, saved in snapshot.transitions.items():
            self._transitions[index].restore_snapshot(saved)
        return snapshot.state

    def _advance_clock(self, t: float) -> None:
        context = self.context
        if not self._has_clock_started:  # until now, every time was relative to zero
            self._has_clock_started, context.now = True, t
            context.entered_at += t
            self._presence_deadline += t
            for transition in self._transitions:
                transition.ready_at += t
            for condition in self._stateful_conditions:
                condition.state.shift_times(t)
        elif t > context.now:
            if is_gap(t - context.now, context.interval):
                self._start_gap()
            else:
                context.interval = t - context.now
            context.now = t
        if context.present == PRESUMED_NO and t + TIME_TOLERANCE_S >= self._presence_deadline:
            context.present = NO

    def _start_gap(self) -> None:
        """Make every timer and window, those on presence too, count the time until the next message as unknown."""
        context = self.context
        present, context.present = context.present, UNKNOWN
        context.clear_reading()
        for condition in self._stateful_conditions:
            condition.update(context)
        self._find_enabled_transition()
        context.present = present

    def _set_primary_person(self, person: int) -> None:
        context = self.context
        is_first = context.present == PRESUMED_NO
        is_new = person != context.absent_user and (not is_first or self._was_present is False)
        if is_first or is_new:
            for transition in self._transitions:
                transition.is_latched = transition.is_latched and not is_new
                transition.resume_timers()
            for condition in self._stateful_conditions:
                if condition.is_personal if is_new else not condition.in_snapshots:
                    condition.reset()
        if context.person in context.visible_people:  # the previous primary person is now a bystander
            context.visible_people[context.person] = context.read_at
        context.visible_people[person] = context.first_read_at = context.now
        context.person, context.present, context.absent_user = person, YES, None
        if is_new and self.behavior.reset_on_new_person:
            self._restart_behavior("a new person")

    def _remove_primary_person(self, *, remembered: bool = False) -> None:
        self.context.absent_user = self.context.person if remembered else None
        self.context.clear_person()
        for condition in () if remembered else self._stateful_conditions:
            if condition.is_personal:
                condition.reset()

    def _restart_behavior(self, reason: str) -> None:
        self.reason, self.by_face = None, False
        self._force_state(self.behavior.initial, reason)
        self.context.entered_at = self.context.now
        for transition in self._transitions:
            transition.reset(self.context.now)

    def _force_state(self, state: str, reason: str) -> None:
        self._fallback_state = None
        if state != self.state:
            self._pending_reason = reason
            self._machine.force_state(state)

    def _find_enabled_transition(self) -> TransitionState | None:
        """Evaluate every transition of the current state, so that all timers advance, and return the first enabled.

        Nearly always there is none, which avoids a call into the much slower state machine.
        """
        context, enabled = self.context, None
        for transition in self._transitions_by_state[self._machine.model.state]:
            truth = transition.truth = transition.condition.evaluate(context)
            if truth == NO:
                if transition.is_latched:
                    transition.release_latch(context)
            elif truth == YES and enabled is None and transition.is_enabled(context):
                enabled = transition
        return enabled

    def _take_transitions(self, transition: TransitionState | None) -> None:
        """Take `transition` and any that it enables, never returning to a state that was left during this message."""
        exited_states, self.by_face = set(), False
        for _ in range(MAX_TRANSITIONS_PER_MESSAGE):
            if transition is None or transition.definition.to in exited_states:
                break
            previous = self.state
            self._machine.take_transition()
            self.context.event = None
            transition.mark_taken(self.context, self.state)
            if self.state != previous:
                exited_states.add(previous)
            transition = self._find_enabled_transition()

    def _record_selection(self, transition: TransitionState) -> None:
        by_face = transition.condition.holds_by_face(self.context)
        self.by_face |= by_face
        self._pending_reason = transition.condition.describe_reason(self.context)[:MAX_REASON_LENGTH]
        self._update_fallback_state(transition, by_face=by_face)

    def _update_fallback_state(self, transition: TransitionState, *, by_face: bool) -> None:
        """Track the state that the behaviour would be in without the face, just before `transition` is taken."""
        target, fallback = transition.definition.to or self.state, self._fallback_state
        if by_face:
            fallback = fallback or self.state
        elif fallback and transition.definition.to == self.behavior.initial:
            fallback = None
        elif fallback:  # the same trigger may move the fallback state too, as `from: "*"` does
            candidates = (other.definition for other in self._transitions_by_state[fallback])
            match = next((other for other in candidates if other.when == transition.definition.when), None)
            fallback = (match and match.to) or fallback
        self._fallback_state = None if fallback == target else fallback

    def _record_entry(self, previous: str) -> None:
        now, reason = self.context.now, self._pending_reason
        self.reason, self._is_reason_by_face, self.context.entered_at = reason, self.by_face, now
        for transition in self._transitions_by_state[self.state]:
            if previous not in transition.source_states:
                transition.reset_timers()
        self._pending_decisions.append(
            StateChanged(t=now, behavior=self._name, state=self.state, previous=previous, reason=reason)
        )

    def _record_actions(self, actions: list[Do]) -> None:
        now, reason = self.context.now, self._pending_reason
        self._pending_decisions += (
            Action(t=now, behavior=self._name, name=action.name, data=deepcopy(action.data), reason=reason)
            for action in actions
        )

    def _pop_decisions(self, source: str | None) -> list[Decision]:
        decisions, self._pending_decisions = self._pending_decisions, []
        for decision in decisions:
            decision.source = source
        return decisions
