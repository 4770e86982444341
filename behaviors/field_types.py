"""The scalar types of a behaviour, parsed as users type them: names, durations, fractions, emotions and cues."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from recognizer.emotions import SPELLINGS, Emotion, parse_emotion
from recognizer.errors import InputError
from recognizer.models.output_layout import BLENDSHAPES
from recognizer.script.parser import parse_seconds
from recognizer.vocabulary import (
    BLENDSHAPES_BY_LOWERCASE_NAME,
    CUES,
    GESTURES,
    MAX_HEAD_ANGLES,
    NAMES_BY_SYNONYM,
    REPLACEABLE_GESTURES,
    NameKind,
    parse_blendshape_name,
    parse_level,
    parse_name,
)

MAX_NAME_LENGTH = 64
MAX_COUNT = 100
MAX_SECONDS = 7 * 24 * 3600

_EMOTION_LIST_HINT = "several emotions go in brackets, as in {emotion: [angry, sad]}"
_REMOVE_JOINERS = str.maketrans("", "", "\u200c\u200d")  # invisible, but part of Persian words and of emoji


class DefinitionError(ValueError):
    """An error in a definition. `location` is the path of keys from the model being validated to the value."""

    def __init__(self, message: str, *location: str | int) -> None:
        super().__init__(message)
        self.location = location


@contextmanager
def locate_errors(key: str) -> Iterator[None]:
    """Convert an `InputError` to a `DefinitionError` at `key`."""
    try:
        yield
    except InputError as error:
        raise DefinitionError(str(error), key) from None


def describe_unknown_value(kind: str, word: object, known: Iterable[str]) -> str:
    """Return the error message for a `word` that is not among the `known` names of its `kind`, with a suggestion."""
    typed, choices = str(word)[:MAX_NAME_LENGTH], {name.lower(): name for name in known}
    matches = get_close_matches(typed.lower(), choices, n=1)
    fix = f"did you mean {choices[matches[0]]!r}?" if matches else f"use one of {', '.join(choices.values())}"
    return f"unknown {kind} {typed!r}: {fix if choices else 'the behaviour has none'}"


class DefinitionModel(BaseModel):
    """A mapping in a definition. Keys that Python reserves take a trailing underscore there, as in `for_`."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        validate_by_name=True,
        allow_inf_nan=False,
    )

    @classmethod
    def expand_shorthand(cls, word: object) -> object:
        """Return the mapping that a scalar abbreviates."""
        return word

    @classmethod
    def describe_unknown_key(cls, key: str, known: list[str]) -> str:
        """Return the error message for a `key` that is not in `known`."""
        if key.partition(":")[0] in known:
            return f"put a space after the colon in {key!r}"
        return _EMOTION_LIST_HINT if key.lower() in SPELLINGS else describe_unknown_value("key", key, known)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        data = data if isinstance(data, dict | list | BaseModel) else cls.expand_shorthand(data)
        if isinstance(data, dict):
            keys = [field.alias or name for name, field in cls.model_fields.items()]
            for key, value in data.items():
                if key not in keys and key not in cls.model_fields:
                    raise DefinitionError(cls.describe_unknown_key(str(key)[:MAX_NAME_LENGTH], keys), key)
                if value is None:
                    raise DefinitionError(f"{key!r} has no value: give it one, or leave it out", key)
        return data


def _parse_name(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise DefinitionError("expected a name; if this is one, put it in quotes")
    name = str(value).strip()
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.translate(_REMOVE_JOINERS).isprintable()):
        raise DefinitionError(
            f"{name[:MAX_NAME_LENGTH]!r} cannot be a name: use 1 to {MAX_NAME_LENGTH} printable characters"
        )
    return name


def _parse_duration(value: object) -> float:
    seconds = parse_seconds(value) if isinstance(value, str) else value
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 <= seconds <= MAX_SECONDS:
        raise DefinitionError("expected a duration of up to a week, such as 3, 1.5s, 500ms or 2min")
    return seconds


def _parse_fraction(value: object) -> float:
    text = str(value).strip()
    try:
        fraction = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        fraction = -1
    if not 0 <= fraction <= 1:
        raise DefinitionError(f"{text[:MAX_NAME_LENGTH]!r} is not between 0 and 1: write it as 0.6 or 60%")
    return fraction


def _parse_count(value: object) -> int:
    text = str(value).strip().removesuffix(".0")
    if not (text.isdecimal() and len(text) < 10 and int(text) <= MAX_COUNT):
        raise DefinitionError(f"expected a whole number of up to {MAX_COUNT}, such as 3")
    return int(text)


def _parse_emotion(word: object) -> Emotion:
    if isinstance(word, str) and "," in word:
        raise DefinitionError(_EMOTION_LIST_HINT)
    if condition := format_as_condition(str(word)):
        raise DefinitionError(f"{word!r} is not an emotion: write {condition}")
    return parse_emotion(str(word)[:MAX_NAME_LENGTH])


def format_as_condition(word: str) -> str | None:
    """Return the condition on the built-in cue, gesture, blendshape or head angle that `word` names, or None."""
    if blendshape := BLENDSHAPES_BY_LOWERCASE_NAME.get(word.lower()):
        return f"{{blendshape: {blendshape}}}"
    if word.lower() in MAX_HEAD_ANGLES:
        return f"{{head: {word.lower()}, above: 15}}"
    name = NAMES_BY_SYNONYM.get(word.lower(), word.lower())
    return f"{{cue: {name}}}" if name in CUES else f"{{gesture: {name}}}" if name in GESTURES else None


def _parse_item_name(kind: NameKind, word: object) -> str:
    if kind == "cue" and isinstance(word, list | tuple):
        raise DefinitionError("name one cue; for several, write {any: [{cue: frown}, {cue: upset}]}")
    name = parse_name(kind, _parse_name(word))
    if name not in REPLACEABLE_GESTURES and name in (GESTURES if kind == "cue" else CUES):
        raise DefinitionError(f"{name!r} is not a {kind}: write {format_as_condition(name)}")
    return name


def _parse_blendshape_name(word: object) -> str:
    if isinstance(word, list | tuple):
        raise DefinitionError("name one blendshape; for several, write {any: [{blendshape: …}, {blendshape: …}]}")
    return parse_blendshape_name(_parse_name(word))


def _parse_head_angle_name(word: object) -> str:
    if (name := str(word).strip().lower()) not in MAX_HEAD_ANGLES:
        raise DefinitionError(describe_unknown_value("head angle", word, MAX_HEAD_ANGLES))
    return name


def _parse_level(value: object) -> float:
    return parse_level(str(value))


def wrap_in_list(value: object) -> object:
    """Accept a single item as a list of one."""
    return value if isinstance(value, list | tuple | set | frozenset) else [value]


def _build_union_schema(*forms: dict[str, Any]) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": list(forms)})


def _build_name_schema(built_in_names: Iterable[str]) -> WithJsonSchema:
    """Return a schema that completes `built_in_names` in an editor, and accepts custom names."""
    return _build_union_schema(
        {"enum": list(built_in_names)}, {"type": "string", "pattern": r"^[A-Za-z][A-Za-z0-9_ -]{0,31}$"}
    )


Name = Annotated[
    str,
    BeforeValidator(_parse_name),
    _build_union_schema({"type": "string", "minLength": 1, "maxLength": MAX_NAME_LENGTH}, {"type": "integer"}),
]
Seconds = Annotated[
    float,
    BeforeValidator(_parse_duration),
    _build_union_schema(
        {"type": "number", "minimum": 0, "maximum": MAX_SECONDS},
        {"type": "string", "pattern": r"^[0-9.]+ *[A-Za-z]*$", "examples": ["3s", "500ms", "2min"]},
    ),
]
Count = Annotated[
    int, BeforeValidator(_parse_count), WithJsonSchema({"type": "integer", "minimum": 1, "maximum": MAX_COUNT})
]
Fraction = Annotated[
    float,
    BeforeValidator(_parse_fraction),
    _build_union_schema(
        {"type": "number", "minimum": 0, "maximum": 1}, {"type": "string", "pattern": r"^[0-9.]+ *%?$"}
    ),
]
Level = Annotated[
    float,
    BeforeValidator(_parse_level),
    _build_union_schema(
        {"type": "number"}, {"type": "string", "pattern": r"^[+-]?[0-9.]+ *(%|°|deg|degrees)?$", "examples": ["70%"]}
    ),
]
CueName = Annotated[str, BeforeValidator(partial(_parse_item_name, "cue")), _build_name_schema(CUES)]
BlendshapeName = Annotated[str, BeforeValidator(_parse_blendshape_name), _build_name_schema(BLENDSHAPES)]
HeadAngleName = Annotated[str, BeforeValidator(_parse_head_angle_name), WithJsonSchema({"enum": list(MAX_HEAD_ANGLES)})]
GestureName = Annotated[str, BeforeValidator(partial(_parse_item_name, "gesture")), _build_name_schema(GESTURES)]
GestureNames = Annotated[
    list[GestureName],
    Field(min_length=1),
    BeforeValidator(wrap_in_list, json_schema_input_type=GestureName | list[GestureName]),
]
TypedEmotion = Annotated[
    Emotion,
    BeforeValidator(_parse_emotion),
    WithJsonSchema({"enum": [form for word in SPELLINGS for form in (word, word.title(), word.upper())]}),
]
Names = Annotated[
    list[Name], Field(min_length=1), BeforeValidator(wrap_in_list, json_schema_input_type=Name | list[Name])
]
Emotions = Annotated[
    list[TypedEmotion],
    Field(min_length=1),
    BeforeValidator(wrap_in_list, json_schema_input_type=TypedEmotion | list[TypedEmotion]),
]
