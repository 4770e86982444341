"""The people in view, as published to the subscribers."""

from dataclasses import dataclass, field

from hci.protocol import Presence
from recognizer.emotion_changes import EmotionChangeDetector
from recognizer.messages import EmotionChanged, Message, PersonEntered, PersonLeft, Reading

NOT_READ_FIELDS: dict[str, object] = {
    "scores": None,
    "emotion": None,
    "unsure": "not_read",
    "cues": {},
    "blendshapes": None,
}


@dataclass(slots=True)
class _PersonState:
    reading: Reading | None = None
    change_detector: EmotionChangeDetector = field(default_factory=EmotionChangeDetector)

    @property
    def primary(self) -> bool:
        return self.reading is not None and self.reading.primary


class PresenceState:
    """Emits `emotion.changed` itself, because the hub applies a withdrawal or a `forget` before the recognizer can."""

    def __init__(self) -> None:
        self.present: dict[int, _PersonState] = {}
        self.last_consenting: int | None = None
        """Who was last read by consent."""

    @property
    def primary(self) -> int | None:
        """The person whom behaviours follow."""
        return next((person for person, state in self.present.items() if state.primary), None)

    def get_presences(self) -> list[Presence]:
        """Return everyone in view, for a `hello`."""
        return [
            Presence(person=person, primary=state.primary, emotion=state.change_detector.emotion)
            for person, state in self.present.items()
        ]

    def get_current_emotions(self, t: float) -> list[EmotionChanged]:
        """Return each current emotion as a change from None, for a new subscriber. The primary person's is last."""
        changes = (
            state.change_detector.last_change
            for state in sorted(self.present.values(), key=lambda state: state.primary)
        )
        return [last.model_copy(update={"t": t, "previous": None}) for last in changes if last and last.emotion]

    def update(self, message: Message) -> list[Message]:
        """Apply a feed's message, and return the messages to publish for it."""
        if isinstance(message, Reading):
            state = self.present[message.person]
            state.reading, change = message, state.change_detector.update(message)
            return [message, change] if change else [message]
        if isinstance(message, PersonEntered):
            self.present[message.person] = _PersonState()
        elif isinstance(message, PersonLeft):
            self.present.pop(message.person, None)
        return [] if isinstance(message, EmotionChanged) else [message]

    def clear_reading(self, person: int, t: float) -> list[Message]:
        """Return a `not_read` reading of `person` and its `emotion.changed`, without waiting for a frame."""
        state = self.present.get(person)
        if not (state and state.reading):
            return []
        messages = self.update(state.reading.model_copy(update=NOT_READ_FIELDS | {"t": t}))
        for change in messages[1:]:
            assert isinstance(change, EmotionChanged)
            change.previous = None  # the previous emotion was read from the face too
        return messages
