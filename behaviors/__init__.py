"""Messages in, states and actions out."""

import behaviors._import_check  # noqa: F401, before anything imports `recognizer`
from behaviors.condition_spec import When
from behaviors.definition import Behavior, Do, State, Transition
from behaviors.messages import Action, Decision, Signal, StateChanged
from behaviors.runner import Runner

__all__ = ["Action", "Behavior", "Decision", "Do", "Runner", "Signal", "State", "StateChanged", "Transition", "When"]
