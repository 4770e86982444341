"""Choose how to answer from how the last answer landed."""

from typing import Literal

from hci.chat import Context

type Tone = Literal["plain", "gentle", "brisk"]

GENTLE_LABELS = {"upset", "frown", "angry", "disgust", "fear", "sad"}
BRISK_LABELS = {"smile", "happy"}


def choose_tone(context: Context) -> Tone:
    """Follow the emotions and signs that the note can name, so that the two agree. With no note, be plain."""
    labels = {context.emotion, *context.signs}
    if context.emotion not in (None, "neutral"):  # the note may then add "and now appears ..."
        labels.add(context.current)
    if labels & GENTLE_LABELS:
        return "gentle"
    return "brisk" if labels & BRISK_LABELS else "plain"
