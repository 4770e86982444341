"""Measures of a recognizer's `emotion.changed` messages on a clip."""

from collections.abc import Iterable, Iterator

import numpy as np

from recognizer import Recognizer
from recognizer.messages import EmotionChanged
from recognizer.sources import Frame


def announced(recognizer: Recognizer, frames: Iterable[Frame]) -> Iterator[EmotionChanged]:
    """Reset `recognizer`, and yield its changes of emotion on `frames`."""
    recognizer.reset()
    for frame in frames:
        yield from (m for m in recognizer.process(frame.image, frame.t) if isinstance(m, EmotionChanged))


def changes(recognizer: Recognizer, frames: Iterable[Frame]) -> int:
    """Count the changes of emotion after the first, including those to and from unsure."""
    return len(list(announced(recognizer, frames))[1:])


def delay(recognizer: Recognizer, frames: Iterable[Frame], onset_time: float) -> float:
    """Return the seconds from `onset_time` to the first change to `happy`; infinity if that is missing or early."""
    t = next((change.t for change in announced(recognizer, frames) if change.emotion == "happy"), np.inf)
    return t - onset_time if t >= onset_time else np.inf
