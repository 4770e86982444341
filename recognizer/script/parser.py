"""Parse the text of a script into steps."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches

from recognizer.emotions import EMOTIONS, SPELLINGS, Emotion
from recognizer.errors import InputError
from recognizer.models.output_layout import MOUTH_BLENDSHAPES
from recognizer.vocabulary import (
    BLENDSHAPES_BY_LOWERCASE_NAME,
    BUILT_IN,
    MAX_HEAD_ANGLES,
    MOUTH_CUES,
    NAMES_BY_SYNONYM,
    NamedItem,
    NameKind,
    Vocabulary,
    check_level,
    get_names,
    parse_head_angle,
    parse_level,
    parse_name,
    suggest_correction,
)

DEFAULT_CONFIDENCE = 0.9
MOUTH_VALUES = MOUTH_CUES.union(MOUTH_BLENDSHAPES)
"""The cues and blendshapes that a mask hides."""

_UNIT_SECONDS = {"ms": 0.001, "millisecond": 0.001, "s": 1, "sec": 1, "second": 1}
_UNIT_SECONDS |= {"m": 60, "min": 60, "minute": 60, "h": 3600, "hr": 3600, "hour": 3600}
_DURATION_PATTERN = rf"(\d{{1,12}}(?:\.\d*)?|\.\d+)\s*(?:({'|'.join(_UNIT_SECONDS)})s?)?"
_MODIFIERS = frozenset({"masked", "turned"})
_KEYWORDS = (*SPELLINGS, "unsure", "absent", *sorted(_MODIFIERS))


def parse_seconds(text: str) -> float:
    """Parse a duration such as `3`, `3s`, `500ms`, `2 min` or `1h` into seconds."""
    match = re.fullmatch(_DURATION_PATTERN, text.strip().lower())
    if not match:
        raise InputError(f"{text[:40]!r} is not a duration: write it as 3, 1.5s, 500ms or 2min")
    return float(match[1]) * _UNIT_SECONDS[match[2] or "s"]


@dataclass(frozen=True, slots=True)
class ExpressionStep:
    """What the camera sees for `seconds`. The three mappings hold only the values that the step sets explicitly."""

    seconds: float
    present: bool = True
    emotion: Emotion | None = "neutral"
    """None means unsure, if a person is present."""
    confidence: float = DEFAULT_CONFIDENCE
    masked: bool = False
    facing: bool = True
    cues: Mapping[str, float] = field(default_factory=dict)
    blendshapes: Mapping[str, float] = field(default_factory=dict)
    head_angles: Mapping[str, float] = field(default_factory=dict)
    person_count: int = 1
    """The step describes the primary person. The others are neutral."""


@dataclass(frozen=True, slots=True)
class GestureStep:
    """A gesture that starts when the previous step ends, and is reported `seconds` later."""

    name: str
    seconds: float = 0.0


type ScriptStep = ExpressionStep | GestureStep


def split_script(text: str) -> list[str]:
    """Return the text of each step."""
    return [part.strip() for part in re.split(r"[,;\n]", text) if part.strip()]


def parse_script(text: str, vocabulary: Vocabulary = BUILT_IN) -> list[ScriptStep]:
    """Parse every step of a script."""
    return [parse_step(part, vocabulary) for part in split_script(text)]


def parse_step(text: str, vocabulary: Vocabulary = BUILT_IN) -> ScriptStep:
    """Parse a step such as `sad 3`, `absent 2min`, `happy 55% masked turned 1.5`, `neutral frown=0.8 3` or `nod`."""
    normalized = " ".join(text.lower().split())
    try:
        timed = re.fullmatch(rf"([a-z].*?)[\s:=]+({_DURATION_PATTERN})", normalized)
        body, seconds = (timed[1], parse_seconds(timed[2])) if timed else (normalized, 0.0)
        if body in vocabulary.gestures:
            return GestureStep(body, seconds)
        if match := re.fullmatch(r"gesture[ :=]+(.+)", body):
            return GestureStep(_parse_item_name("gesture", match[1], vocabulary), seconds)
        if timed:
            return _parse_expression(body, seconds, vocabulary)
        if body not in _KEYWORDS and (fix := suggest_correction("gesture", body, vocabulary)):
            raise InputError(f"unknown gesture: {fix}")
        raise InputError("write a word and its seconds, with commas between steps, as 'neutral 5, sad 3.5'")
    except InputError as error:
        raise InputError(f"script step {text[:60]!r}: {error}") from None


def collect_names(steps: Iterable[ScriptStep]) -> list[NamedItem]:
    """Return each gesture in `steps`, and each cue that they set."""
    items: list[NamedItem] = []
    for step in steps:
        items += [("gesture", step.name)] if isinstance(step, GestureStep) else [("cue", cue) for cue in step.cues]
    return items


def _parse_expression(text: str, seconds: float, vocabulary: Vocabulary) -> ExpressionStep:
    keywords: set[str] = set()
    confidence, person_count = DEFAULT_CONFIDENCE, 0
    cues, blendshapes, head_angles = {}, {}, {}
    for word in re.sub(r" ?[:=] ?", "=", text).split():
        key, has_value, value = word.partition("=")
        if key == "people":
            if not re.fullmatch("[1-9]", value):
                raise InputError("give the number in view as 1 to 9, as in 'neutral people=2 3'; nobody is 'absent 3'")
            person_count = int(value)
        elif has_value and key in MAX_HEAD_ANGLES and key not in vocabulary.cues:
            head_angles[key] = parse_head_angle(key, value)
        elif has_value and key in BLENDSHAPES_BY_LOWERCASE_NAME and key not in vocabulary.cues:
            blendshapes[BLENDSHAPES_BY_LOWERCASE_NAME[key]] = parse_level(value)
        elif has_value:
            name = _parse_item_name("cue", key, vocabulary)
            cues[name] = parse_level(value)
        elif re.fullmatch(r"([2-9]\d|100)%", word):
            confidence = int(word[:-1]) / 100
        elif word in _KEYWORDS:
            keywords.add(SPELLINGS.get(word, word))
        else:
            raise InputError(_describe_unknown_word(word, vocabulary))
    levels = cues | blendshapes
    for name, level in levels.items():
        check_level(name, level)
    if (levels or head_angles or person_count) and keywords <= _MODIFIERS:
        keywords.add("neutral")
    if len(keywords - _MODIFIERS) != 1:
        raise InputError("name exactly one emotion, or unsure, or absent")
    if "absent" in keywords and (levels or head_angles):
        raise InputError(f"nobody is there to show {min(levels | head_angles)}")
    if "absent" in keywords and person_count:
        raise InputError("'absent' means that nobody is there: leave out one of the two")
    if "masked" in keywords and (hidden := MOUTH_VALUES.intersection(levels)):
        raise InputError(f"a mask hides {min(hidden)}: leave out one of the two")
    return ExpressionStep(
        seconds,
        present="absent" not in keywords,
        emotion=next((name for name in EMOTIONS if name in keywords), None),
        confidence=confidence,
        masked="masked" in keywords,
        facing="turned" not in keywords,
        cues=cues,
        blendshapes=blendshapes,
        head_angles=head_angles,
        person_count=person_count or 1,
    )


def _parse_item_name(kind: NameKind, word: str, vocabulary: Vocabulary) -> str:
    """Return the normalized name. One that is not in `vocabulary` is a custom name, unless it looks like a typo."""
    name = parse_name(kind, word)
    if name not in get_names(kind, vocabulary):
        fix = suggest_correction(kind, name, vocabulary) or (name in _KEYWORDS and f"write {name} on its own")
        if fix:
            raise InputError(f"unknown {kind} {name!r}: {fix}")
    return name


def _describe_unknown_word(word: str, vocabulary: Vocabulary) -> str:
    known = (*_KEYWORDS, *vocabulary.cues, *vocabulary.gestures, *MAX_HEAD_ANGLES, *BLENDSHAPES_BY_LOWERCASE_NAME)
    match = next(iter(get_close_matches(word if word in known else NAMES_BY_SYNONYM.get(word, word), known, n=1)), "")
    if word[0].isdigit():
        fix = "put a comma between steps, and give a confidence as 20% to 100%"
    elif match in vocabulary.cues:
        fix = f"a cue takes a value, and then the seconds, as in 'neutral {match}=0.8 3'"
    elif match in vocabulary.gestures:
        fix = f"a gesture is a step of its own, as in 'neutral 3, {match}'"
    elif match in MAX_HEAD_ANGLES:
        fix = f"a head angle takes degrees, and then the seconds, as in 'neutral {match}=20 3'"
    elif name := BLENDSHAPES_BY_LOWERCASE_NAME.get(match):
        fix = f"a blendshape takes a value, and then the seconds, as in 'neutral {name}=0.8 3'"
    else:
        fix = f"did you mean {match!r}?" if match else f"use {', '.join(EMOTIONS)}, unsure or absent"
    return fix if word == match else f"unknown word {word[:40]!r}: {fix}"
