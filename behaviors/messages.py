"""The messages that an app sends to a behaviour, and those that a behaviour emits."""

from typing import Annotated, Any, Literal

from pydantic import Field

from recognizer.messages import Message

App = Annotated[
    int | None,
    Field(
        exclude_if=lambda app: app is None,
        description="The client that brought this behaviour; left out for a behaviour of the hub's own.",
    ),
]

SourcePerson = Annotated[
    int | None,
    Field(
        exclude_if=lambda person: person is None,
        description="From a hub that reads by consent: the person whose emotion, cue or gesture led to this.",
    ),
]


class Signal(Message):
    """Something happened in the app, such as an answer being given."""

    type: Literal["signal"] = "signal"
    name: str
    behavior: str | None = Field(default=None, description="The one behaviour that hears it; null for any.")
    app: App = None


class StateChanged(Message):
    """A behaviour entered a state."""

    type: Literal["state.changed"] = "state.changed"
    behavior: str
    state: str
    previous: str
    reason: str = Field(description="Why, in words, such as `sad for 3.0 s`.")
    app: App = None
    person: SourcePerson = None


class Action(Message):
    """A behaviour asks the app to do something."""

    type: Literal["action"] = "action"
    behavior: str
    name: str
    data: dict[str, Any] = Field(default_factory=dict, description="As written in the behaviour.")
    reason: str = Field(default="", description="Why, in words.")
    app: App = None
    person: SourcePerson = None


Decision = StateChanged | Action
"""What a behaviour emits: a `StateChanged` or an `Action`."""
