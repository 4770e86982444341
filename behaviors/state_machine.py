"""A behaviour's states and transitions, on the `transitions` library."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import SimpleNamespace

import transitions
from transitions import EventData

from behaviors.context import EvaluationContext
from behaviors.definition import Behavior, Do
from behaviors.transition_state import TransitionState


class _QuietState(transitions.State):
    """The base class logs each state change at INFO, which would put facts from the face in every app's log."""

    def enter(self, event_data: EventData) -> None:
        event_data.machine.callbacks(self.on_enter, event_data)

    def exit(self, event_data: EventData) -> None:
        event_data.machine.callbacks(self.on_exit, event_data)


class _QuietMachine(transitions.Machine):
    state_cls = _QuietState

    def callbacks(self, funcs: Iterable[str | Callable[..., bool | None]], event_data: EventData) -> None:
        for func in funcs:
            self.callback(func, event_data)


class StateMachine:
    """Holds the current state, and calls back in the documented order when it changes.

    A transition calls `on_selected` with itself, `on_actions` with the exit actions, `on_entered` with the previous
    state, and `on_actions` with its own actions followed by the entry actions.
    """

    def __init__(
        self,
        behavior: Behavior,
        transition_states: Sequence[TransitionState],
        initial: str,
        context: EvaluationContext,
        *,
        on_selected: Callable[[TransitionState], None],
        on_entered: Callable[[str], None],
        on_actions: Callable[[list[Do]], None],
    ) -> None:
        self.model = SimpleNamespace()
        """Has the current `state`. The library also adds `is_<state>`, which could clash on any other object."""
        self._behavior, self._on_entered, self._on_actions = behavior, on_entered, on_actions
        states = [
            _QuietState(name, on_exit=partial(on_actions, state.on_exit)) for name, state in behavior.states.items()
        ]
        self._machine = _QuietMachine(self.model, states, initial, auto_transitions=False)
        for transition in transition_states:
            target, actions = transition.definition.to, transition.definition.do
            guard, before = partial(transition.is_enabled, context), partial(on_selected, transition)
            for source in transition.source_states:
                after = partial(self._enter_state, source, target, actions) if target else partial(on_actions, actions)
                self._machine.add_transition("step", source, target, conditions=guard, before=before, after=after)

    def take_transition(self) -> None:
        """Take the first enabled transition of the current state."""
        self.model.step()

    def force_state(self, target: str) -> None:
        """Move to `target` without a transition, running the exit and entry actions."""
        source = self.model.state
        self._on_actions(self._behavior.states[source].on_exit)
        self._machine.set_state(target)
        self._enter_state(source, target, [])

    def _enter_state(self, source: str, target: str, actions: list[Do]) -> None:
        self._on_entered(source)
        self._on_actions(actions + self._behavior.states[target].on_enter)
