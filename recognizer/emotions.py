"""The seven emotions, and their synonyms."""

from difflib import get_close_matches
from typing import Literal, get_args

from recognizer.errors import InputError

Emotion = Literal["angry", "disgust", "fear", "happy", "neutral", "sad", "surprise"]
EMOTIONS: tuple[Emotion, ...] = get_args(Emotion)
"""The seven names, in the order of every array of scores: angry, disgust, fear, happy, neutral, sad, surprise."""
NEGATIVE: tuple[Emotion, ...] = ("angry", "disgust", "fear", "sad")

_SYNONYMS: dict[Emotion, tuple[str, ...]] = {
    "angry": ("anger",),
    "disgust": ("disgusted",),
    "fear": ("fearful", "afraid", "scared"),
    "happy": ("happiness", "joy"),
    "neutral": ("neutrality",),
    "sad": ("sadness",),
    "surprise": ("surprised",),
}
SPELLINGS: dict[str, Emotion] = {word: name for name, words in _SYNONYMS.items() for word in (name, *words)}


def parse_emotion(word: str) -> Emotion:
    """Return the emotion that `word` names, ignoring case and accepting synonyms."""
    key = word.strip().lower()
    if key in SPELLINGS:
        return SPELLINGS[key]
    close_matches = get_close_matches(key, SPELLINGS, n=1)
    fix = f"did you mean {SPELLINGS[close_matches[0]]!r}?" if close_matches else f"use one of {', '.join(EMOTIONS)}"
    raise InputError(f"unknown emotion {word!r}: {fix}")
