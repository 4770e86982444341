"""Remapping of person ids, so that whoever is primary is always person 1."""

from collections.abc import Iterable, Iterator
from itertools import count

from recognizer.emotion_changes import EmotionChangeStream
from recognizer.messages import EmotionChanged, Gesture, Message, PersonEntered, PersonLeft, Reading, RecognizerMessage

SINGLE_USER_ID = 1
"""The single user's `person`."""


class SingleUserMapper:
    """The user leaves as `remembered`, and returns with the same id. Bystanders get new ids."""

    def __init__(self) -> None:
        self._output_ids: dict[int, int] = {}
        """The id in the output messages, by the id in the input messages."""
        self._present_ids: set[int] = set()
        self._emotion_changes = EmotionChangeStream()
        self._bystander_ids = count(SINGLE_USER_ID + 1)

    def remap_person_ids[Other: Message](self, messages: Iterable[Other]) -> Iterator[Other | RecognizerMessage]:
        """Yield `messages` with their person ids remapped. Those that name no person are unchanged."""
        return self._emotion_changes.insert_changes(self._remap_messages(messages))

    def _remap_messages[Other: Message](self, messages: Iterable[Other]) -> Iterator[Other | RecognizerMessage]:
        for message in messages:
            if isinstance(message, Reading):
                yield from self._remap_reading(message)
            elif isinstance(message, Gesture):
                if person := self._output_ids.get(message.person):
                    yield message.model_copy(update={"person": person})
            elif isinstance(message, PersonLeft):
                yield from self._remove_person(message.person, message)
            elif not isinstance(message, PersonEntered | EmotionChanged):  # these follow from the readings
                yield message

    def _remap_reading(self, reading: Reading) -> Iterator[RecognizerMessage]:
        input_id = reading.person
        if reading.primary and self._output_ids.get(input_id) != SINGLE_USER_ID:
            yield from self._remove_person(input_id, reading)
            self._output_ids = {
                other: output_id for other, output_id in self._output_ids.items() if output_id != SINGLE_USER_ID
            } | {input_id: SINGLE_USER_ID}
        elif not reading.primary and self._output_ids.get(input_id, SINGLE_USER_ID) == SINGLE_USER_ID:
            self._output_ids.pop(input_id, None)
            if reading.head is None:  # a lost track, most likely the user's own
                return
            self._output_ids[input_id] = next(self._bystander_ids)
        person = self._output_ids[input_id]
        if person not in self._present_ids:
            self._present_ids.add(person)
            yield PersonEntered(t=reading.t, source=reading.source, person=person)
        yield reading if person == input_id else reading.model_copy(update={"person": person})

    def _remove_person(self, input_id: int, cause: Message) -> Iterator[PersonLeft]:
        if person := self._output_ids.pop(input_id, None):
            self._present_ids.remove(person)
            yield PersonLeft(t=cause.t, source=cause.source, person=person, remembered=person == SINGLE_USER_ID)
