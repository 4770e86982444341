"""A behaviour as data: its states, its transitions and their actions."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, PrivateAttr, field_validator, model_validator

from behaviors.condition_spec import When
from behaviors.field_types import (
    DefinitionError,
    DefinitionModel,
    Name,
    Names,
    Seconds,
    describe_unknown_value,
    wrap_in_list,
)
from behaviors.loading import WarningCallback, load_file, log_warning, parse_text, validate_data
from recognizer.errors import InputError
from recognizer.vocabulary import NamedItem, Vocabulary, describe_unknown_name, find_unknown_names

ANY_STATE = "*"
MAX_STATES = 64
MAX_TRANSITIONS = 128
MAX_ACTIONS = 16
MAX_CONDITIONS = 256
MAX_WINDOWS = 32
MAX_COUNTS = 32
MAX_JSON_BYTES = 48_000

Callback = Callable[..., object]


class Do(DefinitionModel):
    """An action for the app to carry out."""

    name: Name
    data: dict[str, JsonValue] = Field(default_factory=dict)
    """Passed to the app unchanged."""

    @classmethod
    def expand_shorthand(cls, word: object) -> object:
        return {"name": word}


Actions = Annotated[
    list[Do], Field(max_length=MAX_ACTIONS), BeforeValidator(wrap_in_list, json_schema_input_type=Do | list[Do])
]


class State(DefinitionModel):
    """What to do on entering and on leaving a state."""

    on_enter: Actions = Field(default_factory=list)
    on_exit: Actions = Field(default_factory=list)

    @classmethod
    def expand_shorthand(cls, word: object) -> object:
        return {} if word is None else word


class NamedState(State):
    """A state with actions, in a list of states."""

    name: Name


class Transition(DefinitionModel):
    """A transition from one or more states. Where several match, the first in the behaviour wins."""

    from_: Names = Field(alias="from")
    """A state, several, or "*" for every state but the one in `to`."""
    to: Name | None = None
    """If omitted, the state stays as it is and only the actions run."""
    when: When | None = None
    """If omitted, the transition is taken at once."""
    cooldown: Seconds = 0
    """The minimum time between two uses of this transition."""
    do: Actions = Field(default_factory=list)

    @classmethod
    def describe_unknown_key(cls, key: str, known: list[str]) -> str:
        is_condition_key = key in When.model_fields or f"{key}_" in When.model_fields
        return f"{key!r} belongs inside 'when'" if is_condition_key else super().describe_unknown_key(key, known)

    def get_source_states(self, states: Mapping[str, State]) -> list[str]:
        """Return the states from which this transition can be taken."""
        return [name for name in states if name in self.from_ or (ANY_STATE in self.from_ and name != self.to)]


class Behavior(DefinitionModel):
    """A state machine that follows the primary person."""

    version: Literal[1] = 1
    """The version of this file format."""
    name: Name
    """In a file, it defaults to the file's name."""
    description: str = ""
    initial: Name
    """If omitted, the first state."""
    states: Annotated[dict[Name, State], Field(min_length=1, max_length=MAX_STATES)]
    """A list of names, or a mapping from each name to its actions."""
    transitions: Annotated[list[Transition], Field(max_length=MAX_TRANSITIONS)] = Field(default_factory=list)
    reset_on_new_person: bool = False
    """Start the state and the cooldowns again for each new primary person."""
    _callbacks: dict[str, list[Callback]] = PrivateAttr(default_factory=dict)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], vocabulary: Vocabulary | None = None, *, warn: WarningCallback = log_warning
    ) -> Self:
        """Return the behaviour in a YAML or JSON file. An error raises `InputError` with its line and the likely fix.

        With a `vocabulary`, a cue or a gesture that is not in it is an error. Without one, it may be a custom name.
        `warn` gets the line and the fix for each ambiguous value; by default they are logged.
        """
        return load_file(cls, Path(path), vocabulary, warn)

    @classmethod
    def parse(
        cls,
        definition: str | Mapping[str, Any],
        vocabulary: Vocabulary | None = None,
        *,
        warn: WarningCallback = log_warning,
    ) -> Self:
        """As `load`, for YAML text or a dictionary. It is safe for untrusted input."""
        if isinstance(definition, str):
            return parse_text(cls, definition, vocabulary, warn)
        return validate_data(cls, definition, context=vocabulary)

    @classmethod
    def of(cls, given: Definition) -> Behavior:
        """Return the behaviour for a file's path, YAML text or a dictionary, or raise `InputError` as `load` does.

        A string is YAML text if it has a line break or starts with `{`. A `Behavior` is returned as it is.
        """
        if isinstance(given, Behavior):
            return given
        if isinstance(given, Mapping) or (isinstance(given, str) and ("\n" in given or given.startswith("{"))):
            return cls.parse(given)
        if isinstance(given, str | os.PathLike):
            return cls.load(given)
        raise InputError(f"a behaviour is a path, YAML text, a dictionary or a Behavior, not a {type(given).__name__}")

    def check(self, vocabulary: Vocabulary) -> None:
        """Raise `InputError`, with the likely fix, for a cue or a gesture that is not in a recognizer's vocabulary."""
        for kind, name in find_unknown_names(self.named, vocabulary):
            raise InputError(f"behaviour {self.name!r}: {describe_unknown_name(kind, name, vocabulary)}")

    def to_dict(self) -> dict[str, Any]:
        """Return the definition ready for JSON; `parse` reads it back."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)

    @property
    def fingerprint(self) -> str:
        """The same for two definitions that differ only in how they were typed."""
        return hashlib.sha256(json.dumps(self.to_dict(), sort_keys=True).encode()).hexdigest()[:16]

    @property
    def actions(self) -> list[str]:
        """The name of every action."""
        groups = [transition.do for transition in self.transitions] + [
            state.on_enter + state.on_exit for state in self.states.values()
        ]
        return list(dict.fromkeys(action.name for group in groups for action in group))

    @property
    def signals(self) -> list[str]:
        """The name of every signal that is listened for."""
        return sorted({name for when in self._iterate_conditions() for name in when.signals})

    @property
    def named(self) -> list[NamedItem]:
        """Every cue and gesture that a condition uses, as in `("cue", "frown")`."""
        return sorted({item for when in self._iterate_conditions() for item in when.required_names})

    @property
    def blendshapes(self) -> list[str]:
        """The name of every blendshape that a condition uses."""
        return sorted({name for when in self._iterate_conditions() for name in when.blendshapes})

    @property
    def uses_blendshapes(self) -> bool:
        """Whether it needs a recognizer with blendshapes turned on."""
        return bool(self.blendshapes)

    @property
    def callbacks(self) -> dict[str, list[Callback]]:
        """The functions given to `on`, by action. They are no part of the definition and never leave the process."""
        return self._callbacks

    def on[C: Callback](self, action: str) -> Callable[[C], C]:
        """Decorate a function to be called with each `Action` of this name. Raise `InputError` if there is none."""
        if action not in self.actions:
            raise InputError(describe_unknown_value("action", action, self.actions))

        def register_callback(callback: C) -> C:
            self._callbacks.setdefault(action, []).append(callback)
            return callback

        return register_callback

    def find_reachable_states(self, transitions: Iterable[Transition]) -> list[str]:
        """Return the states that can be reached from `initial` through `transitions`."""
        targets: dict[str, set[str]] = {name: set() for name in self.states}
        for transition in transitions:
            for source in transition.get_source_states(self.states):
                targets[source].add(transition.to or source)
        reachable = [self.initial]
        for name in reachable:
            reachable.extend(targets[name].difference(reachable))
        return reachable

    def _iterate_conditions(self) -> Iterator[When]:
        return (when for transition in self.transitions if transition.when for when in transition.when.iterate_tree())

    @model_validator(mode="before")
    @classmethod
    def _check_version(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if (version := str(data.get("version", 1))) not in ("1", "1.0"):
            raise DefinitionError(f"this release reads version 1, not {version[:20]!r}: upgrade seen-hci", "version")
        first = next(iter(states), None) if isinstance(states := data.get("states"), list | tuple | dict) else None
        first = first.get("name", next(iter(first), None)) if isinstance(first, dict) else first
        return {"initial": first if isinstance(first, str | int) else "?", **data, "version": 1}

    @field_validator("states", mode="before", json_schema_input_type=list[Name | NamedState] | dict[str, State | None])
    @classmethod
    def _index_states_by_name(cls, data: object) -> object:
        if not isinstance(data, list | tuple):
            if not isinstance(data, dict):
                raise DefinitionError("expected a list of states, as in [working, away]")
            return data
        states: dict[object, object] = {}
        for index, item in enumerate(data):
            name, actions = item, None
            if isinstance(item, dict) and "name" in item:
                name, actions = item["name"], {key: value for key, value in item.items() if key != "name"}
            elif isinstance(item, dict) and len(item) == 1:
                [(name, actions)] = item.items()
            if isinstance(name, dict | list):
                raise DefinitionError("expected a name, or a mapping such as {name: away, on_enter: pause}", index)
            if name in states:
                raise DefinitionError(f"the state {name!r} is listed twice", index)
            states[name] = actions
        return states

    @model_validator(mode="after")
    def _check_graph(self) -> Self:
        for reserved in {ANY_STATE, "="} & set(self.states):
            raise DefinitionError(f"a state cannot be named {reserved!r}", "states", reserved)
        if self.initial not in self.states:
            raise DefinitionError(describe_unknown_value("state", self.initial, self.states), "initial")
        for index, transition in enumerate(self.transitions):
            for key, name in [
                *(("from", name) for name in transition.from_ if name != ANY_STATE),
                ("to", transition.to),
            ]:
                if name is not None and name not in self.states:
                    raise DefinitionError(describe_unknown_value("state", name, self.states), "transitions", index, key)
            if transition.to is None and not transition.do:
                raise DefinitionError("this transition does nothing: give it 'to' or 'do'", "transitions", index)
        reachable = self.find_reachable_states(self.transitions)
        for name in self.states:
            if name not in reachable:
                fix = "add a transition to it, or remove it"
                raise DefinitionError(
                    f"the state {name!r} cannot be reached from {self.initial!r}: {fix}", "states", name
                )
        return self

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        conditions = list(self._iterate_conditions())
        for label, count, limit in (
            ("conditions", len(conditions), MAX_CONDITIONS),
            ("windows", sum(when.window is not None for when in conditions), MAX_WINDOWS),
            ("counts", sum(when.times is not None for when in conditions), MAX_COUNTS),
            ("bytes as JSON", len(self.model_dump_json(by_alias=True, exclude_defaults=True).encode()), MAX_JSON_BYTES),
        ):
            if count > limit:
                raise DefinitionError(f"the behaviour has {count:,} {label}, and the limit is {limit:,}: split it")
        return self


Definition = Behavior | Mapping[str, Any] | str | os.PathLike[str]
"""What `Behavior.of` takes."""
