"""Read a recording or the output of `hci analyze`, and run a behaviour over it.

A recording is `HEADER`, then a hub's messages as they were on the wire, one per line. An exact replay needs every
`RecordingLine`, with a `checkpoint` of each behaviour from when the recorder subscribed or an app started it.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from behaviors.definition import Behavior
from behaviors.messages import App, Decision, Signal
from behaviors.runner import Runner
from behaviors.validation import UnknownNameTracker
from recognizer.errors import InputError
from recognizer.messages import Gesture, Message, PersonLeft, Reading, RecognizerMessage, Tick
from recognizer.single_user import SINGLE_USER_ID, SingleUserMapper
from recognizer.vocabulary import BUILT_IN, Vocabulary

VERSION = 1
HEADER = f'{{"type":"recording","version":{VERSION}}}'
"""The first line of a recording, without its line end."""
MAX_LINE_LENGTH = 16_000_000

_NOT_A_MESSAGE = "not a message: give UTF-8 JSON lines from `hci record` or `hci analyze --format jsonl`"


class Checkpoint(Message):
    """A behaviour's whole memory at this position in the stream, for recorders. Treat `memory` as opaque."""

    type: Literal["checkpoint"] = "checkpoint"
    behavior: str
    app: App = None
    memory: dict[str, Any]

    @classmethod
    def of(cls, runner: Runner, t: float, app: int | None = None) -> Checkpoint:
        """Return a checkpoint of `runner` at time `t`."""
        return cls(t=t, behavior=runner.behavior.name, app=app, memory=runner.memory().model_dump(mode="json"))


class RecordingHeader(BaseModel):
    """The first line of a recording."""

    model_config = ConfigDict(defer_build=True)

    type: Literal["recording"]
    version: int


class RecorderConnected(Message):
    """A hub's `hello`: the recorder connected, perhaps after a break or to a hub that has restarted."""

    type: Literal["hello"]
    run: str
    started: float | None = None
    """The Unix time of `t` = 0."""
    vocabulary: Vocabulary = BUILT_IN


class RecordedForget(Message):
    """The operator sent `forget`."""

    type: Literal["forget"]


class RecordedWithdrawal(Message):
    """The consenting person withdrew consent."""

    type: Literal["consent.withdrawn"]


class RecordedBehaviorStop(Message):
    """An app disconnected, which stopped its behaviour."""

    type: Literal["behavior.stopped"]
    behavior: str
    app: int


RecordingLine = (
    Tick
    | Reading
    | Gesture
    | PersonLeft
    | Signal
    | RecordedBehaviorStop
    | RecordedForget
    | RecordedWithdrawal
    | RecorderConnected
    | Checkpoint
)


@cache
def _get_adapter(message_types: Any) -> TypeAdapter[Any]:
    return TypeAdapter(Annotated[message_types | RecordingHeader, Field(discriminator="type")])


def read_recording(path: Path, substring: str = "") -> Iterator[RecordingLine]:
    """Yield the messages that affect a behaviour, from the lines that contain `substring`."""
    return read_messages_of_types(path, RecordingLine, substring)


def read_messages_of_types(path: Path, message_types: Any, substring: str = "") -> Iterator[Any]:
    """As `read_recording`, for the union `message_types`. A truncated last line is skipped."""
    parse = _get_adapter(message_types).validator.validate_json
    try:
        file = path.open(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    with file:
        for line_number, line in enumerate(iter(partial(file.readline, MAX_LINE_LENGTH), ""), 1):
            if len(line) == MAX_LINE_LENGTH:
                raise InputError(f"{path}, line {line_number}: longer than the limit of {MAX_LINE_LENGTH:,} characters")
            if substring not in line or line.isspace():
                continue
            try:
                message = parse(line)
            except ValidationError as error:
                detail = error.errors()[0]
                is_truncated = detail["type"] == "json_invalid" and line_number > 1 and not line.endswith("\n")
                if is_truncated or detail["type"] == "union_tag_invalid":
                    continue
                location = ".".join(str(key) for key in detail["loc"][:2])
                cause = f"{location}: {detail['msg'].lower()}" if location else _NOT_A_MESSAGE
                raise InputError(f"{path}, line {line_number}: {cause}") from None
            if message.type != "recording":
                yield message
            elif message.version != VERSION:
                raise InputError(f"{path}: this release reads version 1, not {message.version}: upgrade seen-hci")


def replay_recording(
    behavior: Behavior, path: Path, vocabulary: Vocabulary = BUILT_IN, *, single_user: bool = False
) -> Iterator[Decision]:
    """Yield the behaviour's decisions. It restarts for each analysed file and each run of a hub.

    If behaviours of its name were running during a recording, it replaces each of them: it starts at the same time
    and in the same state, receives the same signals, and stops with it. With `single_user`, every primary person is
    treated as one person.

    A cue or a gesture that is in neither `vocabulary` nor the file raises `InputError` at the end, as does a
    behaviour that uses blendshapes if the file has none.
    """
    runner = ReplayRunner(behavior, was_live=was_running_live(behavior, path), single_user=single_user)
    checker = RecordingChecker(behavior, vocabulary)
    for message in read_recording(path):
        checker.observe_message(message)
        yield from runner.update(message)
    checker.check_requirements(path)


class RecordingChecker:
    """Detects that a recording lacks something that a behaviour needs."""

    def __init__(self, behavior: Behavior, vocabulary: Vocabulary) -> None:
        self._behavior, self._unknown_names = behavior, UnknownNameTracker(behavior, vocabulary)
        self._message_types: set[str] = set()
        self._has_blendshapes = False

    def observe_message(self, message: Message) -> None:
        """Record what `message` provides."""
        self._message_types.add(message.type)
        if isinstance(message, Reading):
            self._has_blendshapes |= message.blendshapes is not None
        elif isinstance(message, RecorderConnected):
            self._unknown_names.add_known_names([("cue", name) for name in message.vocabulary.cues])
            self._unknown_names.add_known_names([("gesture", name) for name in message.vocabulary.gestures])
        if self._unknown_names.names:
            self._unknown_names.observe_message(message)

    def check_requirements(self, path: Path) -> None:
        """After the last message, raise `InputError` if frames, a cue, a gesture or blendshapes were missing."""
        if self._message_types.isdisjoint(("reading", "tick")):
            raise InputError(f"{path}: there is no reading or tick in it, so there is nothing to replay")
        for item in self._unknown_names.names:
            raise InputError(f"{path}: {self._unknown_names.describe_problem(item)}")
        if self._behavior.uses_blendshapes and "reading" in self._message_types and not self._has_blendshapes:
            raise InputError(f"{path}: it has no blendshapes, which the behaviour uses: make it with --blendshapes")


def was_running_live(behavior: Behavior, path: Path) -> bool:
    """Return whether a behaviour of this name was running during a recording."""
    checkpoints = (
        read_recording(path, substring='"checkpoint"') if path.is_file() else ()
    )  # a pipe can be read only once
    return any(line.type == "checkpoint" and line.behavior == behavior.name for line in checkpoints)


class ReplayRunner:
    """Runs a behaviour on recorded messages one at a time, as `replay_recording` describes."""

    def __init__(self, behavior: Behavior, *, was_live: bool, single_user: bool = False) -> None:
        self.behavior = behavior
        self.runners: dict[int | None, Runner] = {None: Runner(behavior)}
        """By the id of the app that started each; None for the hub's own."""
        self._has_frames = False
        self._was_live = was_live
        self._mapper = SingleUserMapper() if single_user else None
        self._hub_run: str | None = None
        self._source: str | None = None
        self._t = 0.0

    def update(self, message: RecordingLine) -> list[Decision]:
        """Process the next message, and return the decisions that it causes."""
        behavior = self.behavior
        if message.type == "reading" or message.type == "tick":
            if self._hub_run is None and self._has_frames and (message.t < self._t or message.source != self._source):
                self.runners, self._mapper = {None: Runner(behavior)}, self._mapper and SingleUserMapper()
            self._t, self._source, self._has_frames = message.t, message.source, True
        elif message.type == "hello":
            self._mapper = self._mapper and SingleUserMapper()
            if self._was_live or message.run != self._hub_run:
                self._hub_run, self.runners = message.run, {} if self._was_live else {None: Runner(behavior)}
        elif message.type == "checkpoint" and message.behavior == behavior.name:
            if not self._was_live:
                self._was_live, self.runners = True, {}
            self.runners[message.app] = _resume_runner(behavior, message)
            if self._mapper:
                self.runners[message.app].expect(SINGLE_USER_ID)
        elif message.type == "behavior.stopped" and message.behavior == behavior.name:
            self.runners.pop(message.app, None)
        if self._mapper:
            return [
                decision
                for remapped in self._mapper.remap_person_ids([message])
                for decision in self._update_runners(remapped)
            ]
        return self._update_runners(message)

    def _update_runners(self, message: RecordingLine | RecognizerMessage) -> list[Decision]:
        decisions = []
        for app, runner in self.runners.items():
            if self._was_live and message.type == "signal" and message.app != app:
                continue
            for decision in dispatch_message(runner, message):
                decision.t, decision.app = message.t, app
                decisions.append(decision)
        return decisions


def dispatch_message(runner: Runner, message: Message) -> list[Decision]:
    """Pass a recorded message to the method of `runner` that handles it, and return the decisions."""
    if message.type == "forget":
        return runner.forget()
    return runner.withdraw() if message.type == "consent.withdrawn" else runner.update(message)


def _resume_runner(behavior: Behavior, checkpoint: Checkpoint) -> Runner:
    """Resume exactly if `behavior` is the recorded definition. An edited one inherits only the state."""
    memory = checkpoint.memory
    with suppress(ValueError):
        if memory.get("definition") == behavior.fingerprint:
            return Runner.remembering(behavior, memory)
    with suppress(InputError):
        states = {key: memory.get(key) for key in ("state", "fallback_state")}
        return Runner(behavior, {"version": memory.get("version", 1), "behavior": behavior.name, **states})
    return Runner(behavior)
