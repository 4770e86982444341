"""The conditions that read the evaluation context directly.

To add one, append a subclass of `Predicate` to this file. The file format, the schema, reasons and diagrams are all
derived from those subclasses. A new input in the context also belongs in its `get_discrete_inputs`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self, override

from pydantic import model_validator

from behaviors.conditions.base import TIME_TOLERANCE_S, Condition, ConditionState, StatefulCondition
from behaviors.context import NO, PRESUMED_NO, UNKNOWN, YES, EvaluationContext
from behaviors.field_types import (
    BlendshapeName,
    Count,
    CueName,
    DefinitionError,
    DefinitionModel,
    Emotions,
    Fraction,
    GestureNames,
    HeadAngleName,
    Level,
    Names,
    Seconds,
    locate_errors,
)
from recognizer.emotions import Emotion
from recognizer.vocabulary import (
    CUE_THRESHOLD,
    CUES,
    MAX_HEAD_ANGLES,
    NamedItem,
    check_level,
    format_level,
    get_min_level,
    parse_head_angle,
)

LEVEL_HYSTERESIS = 0.1
"""How far a cue or a blendshape must cross back over its threshold before the condition stops holding."""
ANGLE_HYSTERESIS_DEGREES = 3.0
"""The same for a head angle."""


class Predicate(Condition):
    """A leaf of a condition tree. Validation, building and description use only what a subclass declares."""

    Keys: ClassVar[type[DefinitionModel]]
    """The keys that specify it in a file. `When` inherits the keys of every predicate."""
    has_duration = True
    """Whether `for` and `share` apply to it."""
    events: Sequence[str] = ()
    """For an instantaneous predicate, the values of `context.event` for which it holds."""
    required_names: Sequence[NamedItem] = ()
    """The cues and gestures that must be in the recognizer's vocabulary."""
    signals: Sequence[str] = ()
    """The signals that it listens for."""
    blendshapes: Sequence[str] = ()
    """The blendshapes that it reads."""
    required_presence: bool | None = None
    """True if it can hold only with someone present, and False if only with nobody. `is_personal` implies True."""

    @override
    def get_uncounted_events(self) -> Sequence[str]:
        return self.events

    @classmethod
    def from_keys(cls, when: Any) -> Iterator[Self]:
        """Yield the predicates of this class that `when` specifies. Raise `DefinitionError` for inconsistent keys."""
        raise NotImplementedError


def build_predicates(when: DefinitionModel) -> list[Predicate]:
    """Return new predicates for `when`, in the order of the classes below. Saved state depends on that order."""
    return [predicate for subclass in Predicate.__subclasses__() for predicate in subclass.from_keys(when)]


@dataclass(slots=True)
class EmotionConditionState(ConditionState):
    matched_emotions: list[Emotion] = field(default_factory=list)
    """The emotions seen since the condition last became true, for the reason text."""


class EmotionCondition(Predicate):
    class Keys(DefinitionModel):
        emotion: Emotions | None = None
        """The person shows this emotion, or one of these."""
        confidence: Fraction | None = None
        """The minimum score of the emotion."""

    state: EmotionConditionState
    is_personal = needs_consent = True

    def __init__(self, emotions: Sequence[Emotion], min_confidence: float) -> None:
        self.emotions, self.min_confidence = tuple(dict.fromkeys(emotions)), min_confidence
        self.state = EmotionConditionState()

    @classmethod
    @override
    def from_keys(cls, when: Keys) -> Iterator[Self]:
        if when.emotion:
            yield cls(when.emotion, when.confidence or 0.0)
        elif when.confidence is not None:
            raise DefinitionError("'confidence' needs an 'emotion' beside it: for a cue, use 'above'", "confidence")

    @override
    def evaluate(self, context: EvaluationContext) -> int:
        emotion, matched = context.emotion, self.state.matched_emotions
        if emotion is None:
            return UNKNOWN
        if emotion in self.emotions and context.confidence >= self.min_confidence:
            if emotion not in matched:
                matched.append(emotion)
            return YES
        matched.clear()
        return NO

    @override
    def describe_requirement(self) -> str:
        return self._format_emotions(self.emotions)

    @override
    def describe_reason(self, context: EvaluationContext, sustained: bool = False) -> str:
        matched = self.state.matched_emotions if sustained else [context.emotion]
        return self._format_emotions([name for name in self.emotions if name in matched])

    @override
    def reset_timers(self) -> None:
        self.state.matched_emotions.clear()

    def _format_emotions(self, emotions: Sequence[Emotion]) -> str:
        return " or ".join(emotions) + (f" (at least {self.min_confidence:.0%} sure)" if self.min_confidence else "")


_FLAG_DESCRIPTIONS = {
    "present": ("absent", "present"),
    "facing": ("facing away", "facing the camera"),
    "masked": ("unmasked", "masked"),
}


class FlagCondition(Predicate):
    class Keys(DefinitionModel):
        absent: bool | None = None
        """Whether nobody is there."""
        present: bool | None = None
        """Whether somebody is there."""
        facing: bool | None = None
        """Whether the person faces the camera."""
        masked: bool | None = None
        """Whether the person wears a mask."""

    def __init__(self, name: Literal["present", "facing", "masked"], expected: bool) -> None:
        self.name, self.sign, self.is_personal = name, 1 if expected else -1, name != "present"
        self.required_presence = self.is_personal or expected

    @classmethod
    @override
    def from_keys(cls, when: Keys) -> Iterator[Self]:
        if when.absent is not None and when.absent == when.present:
            raise DefinitionError("'absent' and 'present' contradict each other: keep one", "present")
        present = when.present if when.absent is None else not when.absent
        if present is not None:
            yield cls("present", present)
        if when.facing is not None:
            yield cls("facing", when.facing)
        if when.masked is not None:
            yield cls("masked", when.masked)

    @override
    def evaluate(self, context: EvaluationContext) -> int:
        truth: int = getattr(context, self.name)
        return truth * self.sign

    @override
    def describe_requirement(self) -> str:
        return _FLAG_DESCRIPTIONS[self.name][self.sign > 0]


type ValueKind = Literal["cue", "blendshape", "head"]
VALUE_KINDS: tuple[ValueKind, ...] = ("cue", "blendshape", "head")


@dataclass(slots=True)
class ThresholdConditionState(ConditionState):
    is_active: bool = False


class ThresholdCondition(Predicate, StatefulCondition):
    """Compares a cue, a blendshape or a head angle with `above` and `below`, with hysteresis.

    It is updated in every state, so that a condition and its `not` in the next state always agree.
    """

    class Keys(DefinitionModel):
        cue: CueName | None = None
        """The person shows this cue: it is at least 0.5, unless `above` or `below` is given."""
        blendshape: BlendshapeName | None = None
        """This blendshape is at least 0.5, unless `above` or `below` is given."""
        head: HeadAngleName | None = None
        """The head's `yaw`, `pitch` or `roll`, to compare with `above` or `below` in degrees."""
        above: Level | None = None
        """The cue, blendshape or head angle is at least this."""
        below: Level | None = None
        """The cue, blendshape or head angle is less than this."""

        @model_validator(mode="before")
        @classmethod
        def _parse_degrees(cls, data: Any) -> Any:
            """Parse the thresholds of a head angle before `Level` does, which would read `15%` as 0.15."""
            if not isinstance(data, dict) or (name := str(data.get("head")).strip().lower()) not in MAX_HEAD_ANGLES:
                return data
            angles = {}
            for key in ("above", "below"):
                if data.get(key) is not None:
                    with locate_errors(key):
                        angles[key] = parse_head_angle(name, str(data[key]))
            return data | angles

    state: ThresholdConditionState
    is_personal = in_snapshots = True

    def __init__(self, kind: ValueKind, name: str, thresholds: dict[str, float]) -> None:
        self.kind, self.name, self.thresholds = kind, name, thresholds
        self.needs_consent = kind != "head"
        self.required_names = [("cue", name)] if kind == "cue" else []
        self.blendshapes = [name] if kind == "blendshape" else []
        self.state = ThresholdConditionState()
        self.result = UNKNOWN  # set by each `update`
        self.lower = thresholds.get("above", -math.inf if thresholds else CUE_THRESHOLD)
        self.upper = thresholds.get("below", math.inf)
        if kind == "head":
            lower_margin = upper_margin = ANGLE_HYSTERESIS_DEGREES
        else:
            lower_margin, upper_margin = _get_margin(self.lower - get_min_level(name)), _get_margin(1 - self.upper)
        self.release_lower, self.release_upper = (
            round(self.lower - lower_margin, 9),
            round(self.upper + upper_margin, 9),
        )

    @classmethod
    @override
    def from_keys(cls, when: Keys) -> Iterator[Self]:
        thresholds = {key: value for key, value in (("above", when.above), ("below", when.below)) if value is not None}
        kinds = [kind for kind in VALUE_KINDS if getattr(when, kind)]
        if len(kinds) > 1:
            example = f"{{all: [{{{kinds[0]}: …}}, {{{kinds[1]}: …}}]}}"
            raise DefinitionError(f"{kinds[0]!r} and {kinds[1]!r} need a condition each: write {example}", kinds[1])
        if kinds:
            condition = cls(kinds[0], getattr(when, kinds[0]), thresholds)
            condition._check_thresholds()
            yield condition
        elif key := next(iter(thresholds), None):
            example = f"{{cue: frown, {key}: 70%}}"
            raise DefinitionError(f"{key!r} needs a 'cue', a 'blendshape' or 'head' beside it, as in {example}", key)

    def _check_thresholds(self) -> None:
        if self.kind == "head" and not self.thresholds:
            raise DefinitionError(f"'head' needs 'above' or 'below', as in {{head: {self.name}, above: 15}}", "head")
        for key, value in self.thresholds.items():
            with locate_errors(key):
                check_level(self.name, value)
        if self.lower >= self.upper:
            raise DefinitionError("this can never hold, as 'above' is not less than 'below': for either one, use 'any'")
        if (self.kind == "blendshape" or self.name in CUES) and self.upper == get_min_level(self.name):
            raise DefinitionError(f"this can never hold, as {self.name} is never below {self.upper:g}", "below")

    def get_value(self, context: EvaluationContext) -> float | None:
        """Return the current value, or None if it is not visible."""
        if self.kind == "cue":
            return context.cues.get(self.name)
        if self.kind == "blendshape":
            return context.blendshapes.get(self.name) if context.blendshapes else None
        return getattr(context.head, self.name, None)

    @override
    def update(self, context: EvaluationContext) -> None:
        state, value = self.state, self.get_value(context)
        if value is None:
            self.result = UNKNOWN
            return
        if state.is_active:
            state.is_active = self.release_lower < value < self.release_upper
        else:
            state.is_active = self.lower <= value < self.upper
        self.result = YES if state.is_active else NO

    @override
    def evaluate(self, context: EvaluationContext) -> int:
        return self.result

    @override
    def describe_requirement(self) -> str:
        format_value = "{:g}°".format if self.kind == "head" else format_level
        limits = " but ".join(f"{key} {format_value(value)}" for key, value in self.thresholds.items())
        return f"{self.name} {limits}".rstrip()


def _get_margin(distance: float) -> float:
    """Return the hysteresis for a threshold at `distance` from the end of its range, so that release is reachable."""
    return min(LEVEL_HYSTERESIS, distance / 2) if distance > 0 else LEVEL_HYSTERESIS


class TimeInStateCondition(Predicate):
    class Keys(DefinitionModel):
        after: Seconds | None = None
        """The minimum time spent in the state."""

    has_duration, has_timer = False, True

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    @classmethod
    @override
    def from_keys(cls, when: Keys) -> Iterator[Self]:
        if when.after is not None:
            yield cls(when.after)

    @override
    def evaluate(self, context: EvaluationContext) -> int:
        return YES if context.now - context.entered_at + TIME_TOLERANCE_S >= self.seconds else NO

    @override
    def get_idle_seconds(self, context: EvaluationContext) -> float:
        return math.inf if self.evaluate(context) == YES else context.entered_at + self.seconds - context.now

    @override
    def describe_requirement(self) -> str:
        return f"{self.seconds:g} s in the state"

    @override
    def describe_reason(self, context: EvaluationContext, sustained: bool = False) -> str:
        return f"{context.now - context.entered_at:.1f} s in the state"


class EventCondition(Predicate):
    """A signal or a gesture."""

    class Keys(DefinitionModel):
        signal: Names | None = None
        """The app sends this signal, or one of these."""
        gesture: GestureNames | None = None
        """The person makes this gesture, or one of these. It must have begun in the current state."""

    has_duration = False

    def __init__(self, kind: Literal["signal", "gesture"], names: Sequence[str]) -> None:
        self.kind, self.names, self.events = kind, names, [f"{kind} {name}" for name in names]
        if kind == "gesture":
            self.is_personal = self.needs_consent = True
            self.required_names = [(kind, name) for name in names]
        else:
            self.signals = names

    @classmethod
    @override
    def from_keys(cls, when: Keys) -> Iterator[Self]:
        if when.signal:
            yield cls("signal", when.signal)
        if when.gesture:
            yield cls("gesture", when.gesture)

    @override
    def evaluate(self, context: EvaluationContext) -> int:
        if context.event in self.events:
            return YES
        return UNKNOWN if self.is_personal and not context.is_readable else NO

    @override
    def describe_requirement(self) -> str:
        return f"{self.kind} {' or '.join(self.names)}"

    @override
    def describe_reason(self, context: EvaluationContext, sustained: bool = False) -> str:
        return context.event or self.describe_requirement()


class PersonCountCondition(Predicate):
    """It needs no hysteresis, because the tracker keeps a track through a brief loss of the face."""

    class Keys(DefinitionModel):
        people: Count | None = None
        """The minimum number of people in view."""

    required_presence = True

    def __init__(self, min_count: int) -> None:
        self.min_count = min_count

    @classmethod
    @override
    def from_keys(cls, when: Keys) -> Iterator[Self]:
        if when.people == 0:
            raise DefinitionError("'people' is the minimum number in view: for nobody, write {absent: true}", "people")
        if when.people:
            yield cls(when.people)

    @override
    def evaluate(self, context: EvaluationContext) -> int:
        if context.present == UNKNOWN or (context.visible_people and context.is_stale):
            return UNKNOWN
        if len(context.visible_people) >= self.min_count:
            return YES
        return PRESUMED_NO if context.present == PRESUMED_NO or context.first_read_at == context.now else NO

    @override
    def describe_requirement(self) -> str:
        return f"at least {_format_person_count(self.min_count)} in view"

    @override
    def describe_reason(self, context: EvaluationContext, sustained: bool = False) -> str:
        if sustained:
            return self.describe_requirement()
        return f"{_format_person_count(len(context.visible_people))} in view"


def _format_person_count(count: int) -> str:
    return "1 person" if count == 1 else f"{count} people"
