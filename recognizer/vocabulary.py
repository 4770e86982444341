"""The names and descriptions of cues and gestures, and the parsing and validation of names that users type."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from recognizer.emotions import SPELLINGS
from recognizer.errors import InputError
from recognizer.models.output_layout import BLENDSHAPES

CUE_THRESHOLD = 0.5
"""A cue is active at this value or above."""
CUES = {
    "upset": "Looks displeased, sad or worried, compared with this person at rest.",
    "smile": "A clear smile.",
    "frown": "The brows are drawn down, compared with rest.",
    "brow_raise": "The brows are raised, compared with rest.",
    "eyes_closed": "Both eyes are shut.",
    "mouth_open": "The jaw has dropped.",
    "talking": "The mouth moves as in speech.",
    "attention": "Head and eyes point at the screen.",
    "valence": "From displeased (-1) to pleased (1), worked out from the scores and the other cues.",
    "arousal": "From calm to stirred, worked out from the scores and the other cues.",
}
SIGNED_CUES = frozenset({"valence"})
"""Cues in [-1, 1]. The other built-in cues are in [0, 1]."""
MOUTH_CUES = frozenset({"smile", "mouth_open", "talking"})
"""Cues that are omitted while the mouth is occluded."""
GESTURES = {
    "nod": "The head went down and up, as for yes.",
    "shake": "The head swung from side to side, as for no.",
    "blink": "The eyes shut and opened again.",
    "wink": "One eye shut and opened again, while the other stayed open.",
    "yawn": "The mouth stayed wide open, with no smile or speech.",
}
REPLACEABLE_GESTURES = frozenset({"wink"})
"""Built-in gestures that a plugin replaces by declaring a cue or a gesture of the same name."""
MAX_HEAD_ANGLES = {"yaw": 90, "pitch": 90, "roll": 180}
"""The largest magnitude of each head angle, in degrees."""
NAME_PATTERN = re.compile(r"[a-z][a-z0-9_]{0,31}")
"""Matches a valid name of a cue or a gesture."""
BLENDSHAPES_BY_LOWERCASE_NAME = {name.lower(): name for name in BLENDSHAPES}

TYPO_CUTOFF = 0.75
"""Minimum `difflib` similarity at which a name that could be a custom one is treated as a typo."""
SUGGESTION_CUTOFF = 0.65
"""Minimum similarity of the suggestion for a name that is known to be invalid."""
_SYNONYMS_BY_NAME = {
    "upset": ("frustrated", "frustration", "annoyed", "irritated", "unhappy", "worried", "stressed", "negative"),
    "smile": ("smiling", "grin"),
    "frown": ("frowning", "scowl"),
    "brow_raise": ("brows_raised", "raised_brows", "eyebrows"),
    "eyes_closed": ("eyes_shut", "closed_eyes", "asleep"),
    "mouth_open": ("open_mouth", "jaw_open"),
    "talking": ("talk", "speaking", "speech"),
    "attention": ("attentive", "focus", "focused", "gaze", "looking", "engaged", "distracted"),
    "nod": ("nodding", "head_nod", "yes"),
    "shake": ("shaking", "head_shake", "no"),
    "blink": ("blinking",),
    "wink": ("winking",),
    "yawn": ("yawning", "tired"),
}
NAMES_BY_SYNONYM = {word: name for name, words in _SYNONYMS_BY_NAME.items() for word in (name, *words)}
"""Maps a word to the built-in cue or gesture that is closest in meaning."""

NameKind = Literal["cue", "gesture"]
type NamedItem = tuple[NameKind, str]


@dataclass(frozen=True, slots=True)
class Vocabulary:
    """The cues and gestures that one recognizer can emit, each with its description."""

    cues: Mapping[str, str]
    gestures: Mapping[str, str]

    def with_analyzers(self, analyzers: Iterable[object]) -> Vocabulary:
        """Return a copy with the analyzers' `cues` and `gestures`. Raise `InputError` for a bad or duplicate name."""
        tables = {"cues": dict(self.cues), "gestures": dict(self.gestures)}
        replaceable = {name for name in REPLACEABLE_GESTURES if self.gestures.get(name) == GESTURES[name]}
        for analyzer in analyzers:
            class_name = getattr(analyzer, "__name__", type(analyzer).__name__)
            for kind, table in tables.items():
                declared = getattr(analyzer, kind, {})
                if not isinstance(declared, Mapping):
                    raise InputError(
                        f'{class_name}.{kind} must map each name to its meaning, as {{"squint": "Narrow eyes."}}'
                    )
                for name, description in declared.items():
                    if not (isinstance(name, str) and NAME_PATTERN.fullmatch(name)):
                        raise InputError(f"{class_name} declares {name!r}: use up to 32 small letters, digits and _")
                    if name in replaceable:
                        replaceable.remove(name)
                        del tables["gestures"][name]
                    if any(name in existing for existing in tables.values()):
                        raise InputError(f"{class_name} declares {name!r}, which is taken: choose another name")
                    table[name] = str(description)
        return Vocabulary(**tables)


BUILT_IN = Vocabulary(CUES, GESTURES)


def parse_name(kind: NameKind, word: str) -> str:
    """Normalize the name of a cue or a gesture, such as `Brow raise` to `brow_raise`."""
    name = re.sub(r"[\s-]+", "_", word.strip().lower())
    if not NAME_PATTERN.fullmatch(name):
        raise InputError(f"{word[:40]!r} cannot name a {kind}: use up to 32 letters, digits and _")
    return name


def parse_blendshape_name(word: str) -> str:
    """Normalize the name of a blendshape, such as `jaw_open` to `jawOpen`. Raise `InputError` if there is none."""
    key = re.sub(r"[\s_-]+", "", word.lower())
    if key in BLENDSHAPES_BY_LOWERCASE_NAME:
        return BLENDSHAPES_BY_LOWERCASE_NAME[key]
    matches = [name for name in (key + "left", key + "right") if name in BLENDSHAPES_BY_LOWERCASE_NAME]
    matches = matches or get_close_matches(key, BLENDSHAPES_BY_LOWERCASE_NAME, n=1, cutoff=TYPO_CUTOFF)
    suggestions = " or ".join(repr(BLENDSHAPES_BY_LOWERCASE_NAME[name]) for name in matches)
    fix = f"did you mean {suggestions}?" if matches else f"use one of {', '.join(BLENDSHAPES)}"
    raise InputError(f"unknown blendshape {word[:40]!r}: {fix}")


def parse_level(text: str) -> float:
    """Parse a value such as `0.7`, `70%` or `-0.3`."""
    match = re.fullmatch(r"([+-]?(?:\d{1,12}(?:\.\d*)?|\.\d+)(?:e[+-]?\d\d?)?)\s*(%?)", text.strip().replace("−", "-"))
    if not match:
        raise InputError(f"{text[:40]!r} is not the value of a cue: write it as 0.7 or 70%")
    return round(float(match[1]) / 100, 12) if match[2] else float(match[1])


def parse_head_angle(name: str, text: str) -> float:
    """Parse a value of the head angle `name`, such as `15`, `-20°` or `15 deg`, into degrees."""
    match = re.fullmatch(r"([+-]?\d{1,3}(?:\.\d*)?)\s*(?:°|deg|degrees)?", text.strip().replace("−", "-"))
    limit = MAX_HEAD_ANGLES[name]
    if not match or abs(float(match[1])) > limit:
        raise InputError(f"{name} is in degrees from -{limit} to {limit}, not {text[:40]!r}: write it as 15 or -20")
    return float(match[1])


def format_level(level: float) -> str:
    """Format a value as a percentage, or as a plain number if it is outside [-1, 1], as a custom cue's may be."""
    return f"{level * 100:g}%" if abs(level) <= 1 else f"{level:g}"


def get_min_level(cue: str) -> int:
    """Return the lower bound of a cue's range. The upper bound of every built-in cue is 1."""
    return -1 if cue in SIGNED_CUES else 0


def check_level(name: str, level: float) -> None:
    """Raise `InputError` if `level` is outside the range of a built-in cue or a blendshape. Custom cues have none."""
    if (name in CUES or name in BLENDSHAPES) and not get_min_level(name) <= level <= 1:
        raise InputError(f"{name} runs from {get_min_level(name)} to 1, and is never {level:g}: write it as 0.7 or 70%")


def get_names(kind: NameKind, vocabulary: Vocabulary) -> list[str]:
    """Return the names of the vocabulary's cues, or of its gestures."""
    return list(vocabulary.cues if kind == "cue" else vocabulary.gestures)


def find_unknown_names(items: Iterable[NamedItem], vocabulary: Vocabulary) -> list[NamedItem]:
    """Return the items that are not in `vocabulary`."""
    return [(kind, name) for kind, name in items if name not in get_names(kind, vocabulary)]


def extend_vocabulary(vocabulary: Vocabulary, items: Iterable[NamedItem]) -> Vocabulary:
    """Return a copy of `vocabulary` that also has `items`, with empty descriptions."""
    tables = {"cue": dict(vocabulary.cues), "gesture": dict(vocabulary.gestures)}
    for kind, name in items:
        tables[kind].setdefault(name, "")
    return Vocabulary(tables["cue"], tables["gesture"])


def suggest_correction(kind: NameKind, name: str, vocabulary: Vocabulary, cutoff: float = TYPO_CUTOFF) -> str | None:
    """Return a hint for an unknown `name` that resembles a known one, or None."""
    other_kind: NameKind = "gesture" if kind == "cue" else "cue"
    canonical_name = NAMES_BY_SYNONYM.get(name, name)
    if name in SPELLINGS:
        return "that is an emotion"
    if canonical_name in get_names(other_kind, vocabulary):
        return f"{canonical_name!r} is a {other_kind}"
    matches = get_close_matches(canonical_name, get_names(kind, vocabulary), n=1, cutoff=cutoff)
    return f"did you mean {matches[0]!r}?" if matches else None


def describe_unknown_name(kind: NameKind, name: str, vocabulary: Vocabulary) -> str:
    """Return the error message for a cue or a gesture that is not in `vocabulary`."""
    training_hint = "train it with `hci train-cues` and load it with --custom-cues"
    fix = suggest_correction(kind, name, vocabulary, SUGGESTION_CUTOFF)
    if fix is None:
        fix = f"use one of {', '.join(get_names(kind, vocabulary))}, or add the analyzer that gives it (--analyzer)"
        fix += f", or {training_hint}" if kind == "cue" else ""
    elif kind == "cue" and NAMES_BY_SYNONYM.get(name) in CUES:
        fix += f" For a cue of your own, {training_hint}"
    return f"unknown {kind} {name!r}: {fix}"
