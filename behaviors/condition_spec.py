"""The specification of a condition, and its validation."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, ValidationInfo, create_model, model_validator

from behaviors.conditions.predicates import Predicate, build_predicates
from behaviors.field_types import Count, DefinitionError, DefinitionModel, Fraction, Seconds, format_as_condition
from recognizer.vocabulary import GESTURES, NamedItem, Vocabulary, describe_unknown_name, find_unknown_names

MAX_WINDOW_S = 3600

if TYPE_CHECKING:
    _PredicateKeys = DefinitionModel
else:
    _PredicateKeys = create_model(
        "_PredicateKeys", __base__=tuple(subclass.Keys for subclass in reversed(Predicate.__subclasses__()))
    )


class When(_PredicateKeys):
    """A condition, with the keys that a file would have. Every key that is given must hold."""

    all: Annotated[list[When], Field(min_length=1)] | None = None
    """Each of these holds."""
    any: Annotated[list[When], Field(min_length=1)] | None = None
    """At least one of these holds."""
    not_: When | None = Field(default=None, alias="not")
    """This is known not to hold. Unsure is not known."""
    for_: Seconds | None = Field(default=None, alias="for")
    """How long the keys above must have held."""
    share: Fraction | None = None
    """The minimum fraction of `window` for which the keys above have held."""
    window: Annotated[Seconds, Field(gt=0, le=MAX_WINDOW_S)] | None = None
    """How far back `share` looks."""
    times: Count | None = None
    """The minimum number of times that the other keys have begun to hold. Each signal or gesture counts once."""
    within: Seconds | None = None
    """How far back `times` looks."""

    if TYPE_CHECKING:

        def __init__(self, **keys: Any) -> None: ...

    @classmethod
    def describe_unknown_key(cls, key: str, known: list[str]) -> str:
        if key.lower() in GESTURES:
            return f"write {format_as_condition(key)}, or put several in brackets, as in {{gesture: [nod, shake]}}"
        return (
            f"write this as {condition}"
            if (condition := format_as_condition(key))
            else super().describe_unknown_key(key, known)
        )

    @classmethod
    def expand_shorthand(cls, word: object) -> object:
        if isinstance(word, str) and word in cls.model_fields and cls.model_fields[word].annotation == bool | None:
            raise DefinitionError(f"write this as {{{word}: true}}")
        return {"emotion": word}

    @property
    def operands(self) -> list[When]:
        """The conditions directly inside this one."""
        return [*(self.all or ()), *(self.any or ()), *([self.not_] if self.not_ else ())]

    def iterate_tree(self) -> Iterator[When]:
        """Yield this condition and its descendants."""
        yield self
        for operand in self.operands:
            yield from operand.iterate_tree()

    @property
    def signals(self) -> list[str]:
        """The signals that this condition itself names."""
        return [name for predicate in build_predicates(self) for name in predicate.signals]

    @property
    def blendshapes(self) -> list[str]:
        """The blendshapes that this condition itself names."""
        return [name for predicate in build_predicates(self) for name in predicate.blendshapes]

    @property
    def required_names(self) -> list[NamedItem]:
        """The cues and gestures that this condition itself names."""
        return [item for predicate in build_predicates(self) for item in predicate.required_names]

    def _get_event_predicates(self) -> list[Predicate]:
        """Return the signals and gestures that can make this hold, excluding those inside `not` or a count."""
        operands = [operand for operand in (*(self.all or ()), *(self.any or ())) if not operand.times]
        direct = [predicate for predicate in build_predicates(self) if predicate.events]
        return [*direct, *(predicate for operand in operands for predicate in operand._get_event_predicates())]

    def _count_required_events(self) -> int:
        """Return the minimum number of simultaneous signals and gestures for this to hold, or to be counted."""
        any_count = min(
            (0 if operand.times else operand._count_required_events() for operand in self.any or ()), default=0
        )
        all_count = sum(operand._count_required_events() for operand in self.all or () if not operand.times)
        return any_count + all_count + sum(bool(predicate.events) for predicate in build_predicates(self))

    def _has_uncounted_signal(self) -> bool:
        return not self.times and (
            bool(self.signals) or any(operand._has_uncounted_signal() for operand in self.operands)
        )

    @model_validator(mode="after")
    def _check_consistency(self, info: ValidationInfo) -> Self:
        predicates = build_predicates(self)
        self._check_count(predicates)
        timer = "for" if self.for_ is not None else "share" if self.share is not None else None
        if (self.share is None) != (self.window is None) or self.share == 0:
            raise DefinitionError("'share' and 'window' go together, as in {emotion: sad, share: 60%, window: 20}")
        if self.for_ is not None and self.share is not None:
            raise DefinitionError("use either 'for' or 'share' with 'window'", "for")
        if timer and not (self.operands or self.times or any(predicate.has_duration for predicate in predicates)):
            has_gesture = any(predicate.is_personal for predicate in predicates)
            hint = "a gesture lasts only an instant" if has_gesture else "time in a state is 'after'"
            raise DefinitionError(f"{timer!r} needs something that lasts, such as an emotion or a cue; {hint}", timer)
        self._check_events(timed=bool(timer))
        if not (predicates or self.operands):
            raise DefinitionError(
                "the condition is empty: name an emotion, a cue, a gesture, a signal, 'absent' or 'after'"
            )
        if {True, False} <= {predicate.is_personal or predicate.required_presence for predicate in predicates}:
            raise DefinitionError(
                "this can never hold, as it asks about a person who is absent: for either one, use 'any'"
            )
        if isinstance(vocabulary := info.context, Vocabulary):
            for kind, name in find_unknown_names(self.required_names, vocabulary):
                raise DefinitionError(describe_unknown_name(kind, name, vocabulary), kind)
        return self

    def _check_count(self, predicates: list[Predicate]) -> None:
        example = "as in {signal: died, times: 3, within: 30}"
        if self.times is None and self.within is None:
            return
        if self.times is None and self.share is not None:
            raise DefinitionError(
                "'share' looks back over a 'window', as in {emotion: sad, share: 60%, window: 20}", "within"
            )
        if self.times is None or self.within is None:
            raise DefinitionError(
                f"'times' and 'within' go together, {example}", "within" if self.times is None else "times"
            )
        if not (self.times and self.within):
            raise DefinitionError(
                f"'times' and 'within' must be above zero, {example}", "within" if self.times else "times"
            )
        if not (self.operands or any(predicate.has_duration or predicate.events for predicate in predicates)):
            raise DefinitionError(f"'times' needs something to count, {example}", "times")

    def _check_events(self, *, timed: bool) -> None:
        sustained = self.operands if timed else [self.not_] if self.not_ else []
        if any(operand._has_uncounted_signal() for operand in sustained):
            raise DefinitionError("a signal lasts only an instant, so it cannot be inside 'for', 'share' or 'not'")
        with_gesture = [operand for operand in sustained if not operand.times and operand._get_event_predicates()]
        if any(operand is not self.not_ for operand in with_gesture):
            raise DefinitionError("a gesture lasts only an instant, so it cannot be inside 'for' or 'share'")
        if with_gesture and not self.for_:
            raise DefinitionError(
                "a gesture lasts only an instant, so 'not' needs 'for', as in {not: {gesture: nod}, for: 20}"
            )
        if self._count_required_events() > 1 and any(
            predicate.is_personal for predicate in self._get_event_predicates()
        ):
            raise DefinitionError(
                "this can never hold, as gestures and signals come one at a time: for either one, use 'any'"
            )
