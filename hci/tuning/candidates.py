"""The threshold and the duration of a transition, and the variants of a behaviour that have other values for them."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from behaviors import Behavior
from behaviors.conditions.predicates import VALUE_KINDS
from recognizer.errors import InputError
from recognizer.vocabulary import CUE_THRESHOLD, SIGNED_CUES

MAX_CANDIDATES = 1000

_DURATIONS = (0, 0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 20, 30, 45, 60, 90, 120, 180, 300, 600, 1200, 1800, 3600)
_DURATION_COUNT, _SHORTER_DURATION_COUNT = 10, 3
_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_FLAG_KEYS = ("absent", "present", "facing", "masked", "people")

type KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class TunableParameter:
    """One key of a condition."""

    path: KeyPath
    """The keys that lead to the condition in `Behavior.to_dict()`."""
    key: str
    label: str
    written_value: float
    values: Sequence[float]
    """The values to try, in ascending order. They include `written_value`."""


class TuningCandidate(NamedTuple):
    """Values for a transition's two parameters. None is for a parameter that it does not have."""

    threshold: float | None
    duration: float | None


@dataclass(frozen=True)
class SearchSpace:
    """The parameters of the transition at `transition_index`, which emits `action`."""

    action: str
    transition_index: int
    threshold: TunableParameter | None
    duration: TunableParameter | None
    has_custom_thresholds: bool

    @property
    def written_candidate(self) -> TuningCandidate:
        """The values in the behaviour's file."""
        return TuningCandidate(*(axis.written_value if axis else None for axis in (self.threshold, self.duration)))

    def apply_candidate(self, behavior: Behavior, candidate: TuningCandidate) -> Behavior:
        """Return a copy of `behavior` with the values of `candidate`. Raise `InputError` if they are invalid."""
        definition = behavior.to_dict()
        for parameter, value in zip((self.threshold, self.duration), candidate, strict=True):
            if parameter and value != parameter.written_value:
                condition: Any = definition
                for key in parameter.path:
                    condition = condition[key]
                condition[parameter.key] = value
                if value == 0 and parameter.key in ("for", "confidence"):
                    del condition[parameter.key]
        return Behavior.parse(definition)

    def build_variants(self, behavior: Behavior) -> dict[TuningCandidate, Behavior]:
        """Return the behaviour for each valid combination of values."""
        thresholds, durations = (axis.values if axis else [None] for axis in (self.threshold, self.duration))
        if (count := len(thresholds) * len(durations)) > MAX_CANDIDATES:
            raise InputError(f"that makes {count:,} settings, and the limit is {MAX_CANDIDATES:,}: give fewer values")
        variants = {}
        for candidate in (TuningCandidate(threshold, duration) for threshold in thresholds for duration in durations):
            try:
                variants[candidate] = self.apply_candidate(behavior, candidate)
            except InputError as error:  # a default may not fit, as an `above` past its `below` does not
                if self.has_custom_thresholds:
                    raise InputError(f"cannot try {self.describe_candidate(candidate)}: {error}") from None
        return variants

    def describe_candidate(self, candidate: TuningCandidate) -> str:
        """Return text such as `upset above 0.6, for 3`."""
        pairs = zip((self.threshold, self.duration), candidate, strict=True)
        return ", ".join(f"{parameter.label} {value:g}" for parameter, value in pairs if parameter)


def find_emitting_transitions(behavior: Behavior, action: str) -> list[int]:
    """Return the indices of the transitions that emit `action`, in `do` or through `on_enter` or `on_exit`."""
    indices = []
    for index, transition in enumerate(behavior.transitions):
        actions = list(transition.do)
        if transition.to:
            actions += behavior.states[transition.to].on_enter
            for source in transition.get_source_states(behavior.states):
                actions += behavior.states[source].on_exit
        if any(item.name == action for item in actions):
            indices.append(index)
    return indices


def build_search_space(
    behavior: Behavior, action: str, index: int, thresholds: Sequence[float] = (), durations: Sequence[float] = ()
) -> SearchSpace | None:
    """Return the first threshold in a transition and the timer on it, or None if it has neither.

    `thresholds` and `durations` replace the default values to try.
    """
    root = behavior.to_dict()["transitions"][index].get("when", {})
    conditions = dict(_iterate_conditions(root, ("transitions", index, "when")))
    threshold = next(filter(None, (_build_threshold(*item, thresholds) for item in conditions.items())), None)
    scope = [path for path in conditions if not threshold or threshold.path[: len(path)] == path]
    timed = [path for path in scope if conditions[path].keys() & {"for", "window"}]
    untimed = [path for path in scope if conditions[path].keys() & {*VALUE_KINDS, "emotion", *_FLAG_KEYS}]
    path = next(iter(timed[::-1] + untimed[::-1] if threshold else timed + untimed), None)
    duration = _build_duration(path, conditions[path], durations) if path else None
    if not (threshold or duration):
        return None
    return SearchSpace(action, index, threshold, duration, has_custom_thresholds=bool(thresholds))


def _iterate_conditions(condition: dict[str, Any], path: KeyPath) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    yield path, condition
    for key in ("all", "any"):
        for index, operand in enumerate(condition.get(key, ())):
            yield from _iterate_conditions(operand, (*path, key, index))
    if "not" in condition:
        yield from _iterate_conditions(condition["not"], (*path, "not"))


def _build_threshold(path: KeyPath, condition: dict[str, Any], values: Sequence[float]) -> TunableParameter | None:
    defaults: Sequence[float] = _LEVELS
    if kind := next((kind for kind in VALUE_KINDS if kind in condition), None):
        key = "below" if "below" in condition and "above" not in condition else "above"
        name, written = condition[kind], condition.get(key, CUE_THRESHOLD)
        is_negative = written < 0 or (written == 0 and key == "below")
        if kind == "head":
            defaults = range(-50, 0, 5) if is_negative else range(5, 55, 5)
        elif abs(written) > 1:  # a custom cue with a scale of its own
            defaults = [round(written * tenths / 10, 6) for tenths in range(5, 15)]
        elif is_negative and (name in SIGNED_CUES or written):
            defaults = [-level for level in _LEVELS]
    elif "emotion" in condition:
        key, name, written = "confidence", " or ".join(condition["emotion"]), condition.get("confidence", 0)
        defaults = _LEVELS[1:]  # the highest of seven scores is never below 1/7
    else:
        return None
    return TunableParameter(path, key, f"{name} {key}", written, sorted({written, *(values or defaults)}))


def _build_duration(path: KeyPath, condition: dict[str, Any], values: Sequence[float]) -> TunableParameter:
    key = "window" if "window" in condition else "for"
    written = condition.get(key, 0)
    first = max(0, min(bisect_left(_DURATIONS, written) - _SHORTER_DURATION_COUNT, len(_DURATIONS) - _DURATION_COUNT))
    defaults = _DURATIONS[first : first + _DURATION_COUNT]
    return TunableParameter(path, key, key, written, sorted({written, *(values or defaults)}))
