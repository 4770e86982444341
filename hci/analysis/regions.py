"""Named regions: each tile of a video call is one participant, whatever happens to the face in it."""

import re
from collections.abc import Iterator, Mapping, Sequence

from recognizer.arrays import Events, Image
from recognizer.errors import InputError
from recognizer.messages import Message, Reading
from recognizer.pipeline import Recognizer
from recognizer.single_user import SINGLE_USER_ID, SingleUserMapper

type RegionNames = Mapping[int, str]
"""Each region's name by its person id, which counts the regions from 1. Empty if there are no named regions."""

REGION_NAME_PATTERN = re.compile(r"(?!primary$)[^\W\d_][\w .'-]{0,39}")
"""A name needs no escaping in a CSV cell, and is neither a person id nor the summary's `primary`."""


def parse_region_options(values: Sequence[str]) -> tuple[str | None, dict[str, str]]:
    """Split `--region` values into the one unnamed rectangle, or the rectangles by name. Raises `InputError`."""
    if len(values) == 1 and "=" not in values[0]:
        return values[0], {}
    rectangles: dict[str, str] = {}
    for value in values:
        name, _, rectangle = map(str.strip, value.rpartition("="))
        if not name:
            raise InputError(f"--region {value}: give each of several regions a name, as in --region left={rectangle}")
        if not REGION_NAME_PATTERN.fullmatch(name):
            rule = "start with a letter, have at most 40 letters, digits, spaces or .'-_, and not be `primary`"
            raise InputError(f"--region {value}: a region's name must {rule}")
        if name in rectangles:
            raise InputError(f"--region {value}: there is already a region named {name}")
        rectangles[name] = rectangle
    return None, rectangles


class RegionRecognizer:
    """Runs one recognizer per region, and reports only each region's primary face, under the region's person id.

    The first region's participant is the primary person.
    """

    def __init__(self, recognizers: Sequence[Recognizer]) -> None:
        self._recognizers = recognizers
        self.reset()

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(warning for recognizer in self._recognizers for warning in recognizer.warnings))

    def reset(self, source: str | None = None) -> None:
        """As `Recognizer.reset`."""
        self._mappers = [SingleUserMapper() for _ in self._recognizers]
        for recognizer in self._recognizers:
            recognizer.reset(source)

    def process(self, image: Image, t: float, events: Events | None = None) -> list[Message]:
        """As `Recognizer.process`."""
        messages: list[Message] = []
        for person, (recognizer, mapper) in enumerate(zip(self._recognizers, self._mappers, strict=True), 1):
            for message in mapper.remap_person_ids(recognizer.process(image, t, events)):
                if getattr(message, "person", None) == SINGLE_USER_ID:
                    messages.append(_assign_person(message, person, is_primary=person == 1))
                elif person == 1 and not hasattr(message, "person"):  # every recognizer emits the same ticks
                    messages.append(message)
        return messages


def select_participant(messages: Sequence[Message], person: int) -> Iterator[Message]:
    """Yield `messages` as if `person` were alone in view, and so primary."""
    for message in messages:
        if not hasattr(message, "person"):
            yield message
        elif message.person == person:
            yield _assign_person(message, person, is_primary=True)


def _assign_person(message: Message, person: int, *, is_primary: bool) -> Message:
    update = {"person": person, "primary": is_primary} if isinstance(message, Reading) else {"person": person}
    return message.model_copy(update=update)
