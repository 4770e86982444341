"""Detect misspelled cues and gestures from the message stream, where no vocabulary is available."""

from behaviors.definition import Behavior
from recognizer.messages import Gesture, Message, Reading
from recognizer.vocabulary import (
    BUILT_IN,
    NamedItem,
    Vocabulary,
    describe_unknown_name,
    extend_vocabulary,
    find_unknown_names,
    suggest_correction,
)


class UnknownNameTracker:
    """Tracks, in `names`, a behaviour's cues and gestures that are in neither the vocabulary nor any message so far."""

    def __init__(self, behavior: Behavior, vocabulary: Vocabulary = BUILT_IN) -> None:
        self._known = vocabulary
        self.names = behavior.named
        self.add_known_names([])

    def add_known_names(self, items: list[NamedItem]) -> None:
        """Mark `items` as known."""
        self._known = extend_vocabulary(self._known, items)
        self.names = find_unknown_names(self.names, self._known)

    def observe_message(self, message: Message) -> None:
        """Mark the cues and gestures in `message` as known."""
        if isinstance(message, Reading) and not message.cues.keys() <= self._known.cues.keys():
            self.add_known_names([("cue", name) for name in message.cues])
        elif isinstance(message, Gesture):
            self.add_known_names([("gesture", message.name)])

    def is_typo(self, item: NamedItem) -> bool:
        """Return whether `item` resembles a known name."""
        return suggest_correction(*item, self._known) is not None

    def describe_problem(self, item: NamedItem) -> str:
        """Return the error message for the unknown `item`."""
        return describe_unknown_name(*item, self._known)
