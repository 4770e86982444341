"""Derivation of `emotion.changed` from a person's readings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from recognizer.emotions import Emotion
from recognizer.messages import UNSURE_TIMEOUT_S, EmotionChanged, Message, PersonLeft, Reading

_TIME_TOLERANCE_S = 1e-9


class EmotionChangeDetector:
    """Reports a change to no emotion after `UNSURE_TIMEOUT_S`, or immediately when consent ends."""

    __slots__ = ("_last_emotion_at", "emotion", "last_change")

    def __init__(self) -> None:
        self.emotion: Emotion | None = None
        self.last_change: EmotionChanged | None = None
        self._last_emotion_at = 0.0

    def update(self, reading: Reading) -> EmotionChanged | None:
        """Process one person's next reading, and return the change that it causes, if any."""
        emotion = reading.emotion
        if emotion:
            self._last_emotion_at = reading.t
        if emotion == self.emotion:
            return None
        unsure_duration = reading.t - self._last_emotion_at + _TIME_TOLERANCE_S
        if not emotion and reading.unsure != "not_read" and unsure_duration < UNSURE_TIMEOUT_S:
            return None
        self.last_change = EmotionChanged(
            t=reading.t,
            source=reading.source,
            person=reading.person,
            emotion=emotion,
            previous=self.emotion,
            confidence=reading.scores[emotion] if emotion and reading.scores else 0.0,
        )
        self.emotion = emotion
        return self.last_change


class EmotionChangeStream:
    """The last stage of a message stream, after any remapping of ids."""

    def __init__(self) -> None:
        self._detectors: defaultdict[int, EmotionChangeDetector] = defaultdict(EmotionChangeDetector)

    def insert_changes[Other: Message](self, messages: Iterable[Other]) -> Iterator[Other | EmotionChanged]:
        """Yield `messages`, with an `emotion.changed` after each reading that causes one."""
        for message in messages:
            yield message
            if isinstance(message, Reading):
                if change := self._detectors[message.person].update(message):
                    yield change
            elif isinstance(message, PersonLeft):
                self._detectors.pop(message.person, None)
