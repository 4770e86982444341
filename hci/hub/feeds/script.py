"""A script in place of a camera."""

from collections.abc import Sequence
from functools import partial
from itertools import count, groupby

from hci.hub.feeds.base import ThreadedFeed
from hci.hub.people import NOT_READ_FIELDS
from recognizer.messages import TICK_S, Gesture, Message, PersonEntered, PersonLeft, Reading, Tick
from recognizer.script import play_script
from recognizer.script.parser import ExpressionStep, parse_script
from recognizer.settings import Settings
from recognizer.single_user import SingleUserMapper
from recognizer.vocabulary import Vocabulary

FPS = 30


class ScriptRecognizer:
    """A `RecognizerControl` that applies the mode, consent and interruptions to a script's messages."""

    def __init__(self, source: str, settings: Settings, *, sets_blendshapes: bool) -> None:
        self._sets_blendshapes = sets_blendshapes
        self.primary: int | None = None
        self.consenting: int | None = None
        self.consent_refusal: str | None = None
        self.blendshapes = settings.blendshapes
        self._source = source
        self._mode = settings.mode
        self._single_user_mapper = SingleUserMapper() if settings.single_user else None
        self._person_ids = count(1)
        self._present: dict[int, int] = {}
        """Maps the script's person ids to published ones. After an interruption, each gets a new id."""
        self._last_tick_t = 0.0

    def process_frame(self, frame: Sequence[Message], t: float) -> list[Message]:
        """Return the messages of one of the script's frames, at time `t`. The session adds `emotion.changed`."""
        messages: list[Message] = []
        for message in frame:
            if isinstance(message, Tick):
                messages.append(self._emit_tick(t))
            elif isinstance(message, PersonLeft) and message.person in self._present:
                messages.append(self._remove_person(message.person, t))
            elif isinstance(message, Reading):
                if message.person not in self._present:
                    self._present[message.person] = next(self._person_ids)
                    messages.append(PersonEntered(t=t, source=self._source, person=self._present[message.person]))
                person = self._present[message.person]
                self.primary = person if message.primary else self.primary
                update: dict[str, object] = {"t": t, "person": person}
                if not (self.blendshapes or self._sets_blendshapes):
                    update["blendshapes"] = None
                if not self._may_read(person):
                    update |= NOT_READ_FIELDS
                messages.append(message.model_copy(update=update))
            elif isinstance(message, Gesture) and self.primary is not None and self._may_read(self.primary):
                messages.append(message.model_copy(update={"t": t, "person": self.primary}))
        return self._map_single_user(messages)

    def idle(self, t: float) -> list[Message]:
        return [self._emit_tick(t)] if t - self._last_tick_t >= TICK_S else []

    def interrupt(self, t: float) -> list[Message]:
        return self._map_single_user([self._remove_person(person, t) for person in list(self._present)])

    forget = interrupt  # a script has no baseline to forget

    def consent(self, person: int | None) -> None:
        self.consenting = person

    def calibrate(self) -> None:
        """A script has no neutral baseline."""

    def _map_single_user(self, messages: list[Message]) -> list[Message]:
        return list(self._single_user_mapper.remap_person_ids(messages)) if self._single_user_mapper else messages

    def _may_read(self, person: int) -> bool:
        return self._mode == "emotion" or self.consenting == person

    def _emit_tick(self, t: float) -> Tick:
        self._last_tick_t = t
        return Tick(t=t, source=self._source)

    def _remove_person(self, scripted: int, t: float) -> PersonLeft:
        person = self._present.pop(scripted)
        if person == self.primary:
            self.primary = self.consenting = None
        return PersonLeft(t=t, source=self._source, person=person)


class ScriptFeed(ThreadedFeed):
    """Plays `script:TEXT`."""

    scripted = True

    def __init__(self, spec: str, settings: Settings, vocabulary: Vocabulary, *, loop: bool) -> None:
        play = partial(play_script, spec.removeprefix("script:"), fps=FPS, vocabulary=vocabulary)
        self._generate_messages = partial(play, blendshapes=True)  # a behaviour may need them at any time
        steps = parse_script(spec.removeprefix("script:"), vocabulary)
        sets_blendshapes = any(isinstance(step, ExpressionStep) and step.blendshapes for step in steps)
        self._recognizer = ScriptRecognizer(spec, settings, sets_blendshapes=sets_blendshapes)
        self._loop = loop
        super().__init__(spec, self._recognizer, vocabulary)

    def _read_source(self) -> None:
        offset = 0.0
        while True:
            frames = groupby(self._generate_messages(), key=lambda message: message.t)
            self._play_frames(
                ((t, partial(self._recognizer.process_frame, list(frame))) for t, frame in frames), offset
            )
            if not self._loop:
                return
            self._interrupt_stream("ok")
            offset = self._t + 1 / FPS
