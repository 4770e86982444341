"""The messages between a hub and its clients. docs/protocol.md explains them, with examples."""

import base64
from enum import IntEnum
from functools import cache
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from behaviors.messages import Action as Action
from behaviors.messages import App
from behaviors.messages import Signal as Signal
from behaviors.messages import StateChanged as StateChanged
from behaviors.replay import Checkpoint
from recognizer.emotions import Emotion
from recognizer.messages import EmotionChanged, Gesture, Message, PersonEntered, PersonLeft, Reading, Tick
from recognizer.settings import Mode
from recognizer.vocabulary import Vocabulary

PROTOCOL = 1
DEFAULT_PORT = 8765

MAX_MESSAGE_BYTES = 128 * 1024
MAX_MESSAGES_PER_S = 100
MAX_BURST = 200
MAX_CLIENTS = 1000
MAX_BEHAVIORS = 8

PUSH = "push"
"""The source of a hub that takes its frames from clients."""
MAX_FRAME_BYTES = 512 * 1024
MAX_FRAMES_READ_PER_S = 60
MAX_FRAMES_PER_S = 200
MAX_FRAME_BURST = 1000
MAX_SESSIONS = 100
MIN_FPS = 10.0
MAX_SESSION_CONNECTIONS = 32
OPERATOR_CONNECTIONS = 32
"""On a push hub, the operator may open this many connections beyond `MAX_CLIENTS`."""
MAX_REFUSE_FOR_S = 366 * 24 * 3600
LINGER_S = 30.0
MAX_LINGERING = 500

Role = Literal["operator", "app"]
Health = Literal["waiting", "ok", "paused", "stalled", "lost", "ended"]
Command = Literal["pause", "resume", "forget", "calibrate"]
ErrorCode = Literal["malformed", "forbidden", "behavior", "snapshot", "unavailable"]
Topic = Literal[
    "reading",
    "emotion.changed",
    "gesture",
    "person.entered",
    "person.left",
    "state.changed",
    "action",
    "status",
    "tick",
    "signal",
    "forget",
    "consent.withdrawn",
    "checkpoint",
    "behavior.stopped",
    "preview",
    "sessions",
]
TOPICS: tuple[Topic, ...] = get_args(Topic)
_OPT_IN_TOPICS = ("tick", "signal", "checkpoint", "behavior.stopped", "preview", "sessions")
OPERATORS_TOPICS = frozenset({"preview", "sessions"})
DEFAULT_TOPICS = tuple(topic for topic in TOPICS if topic not in _OPT_IN_TOPICS)

Box = tuple[int, int, int, int]
Name = Annotated[str, Field(min_length=1, max_length=200)]


class Close(IntEnum):
    """WebSocket close codes. A client reconnects after any code but `ENDED`."""

    ENDED = 1000
    STOPPING = 1001
    TOO_FAST = 1008
    TOO_BIG = 1009
    FAILED = 1011
    NO_SESSION = 1013
    EXPIRED = 4001
    TOO_SLOW = 4008


class _NestedModel(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Presence(_NestedModel):
    """Someone who is in view."""

    person: int
    primary: bool
    emotion: Emotion | None = Field(description="As of the last `emotion.changed`.")


class BehaviorStatus(_NestedModel):
    """The state of a running behaviour."""

    name: str
    app: App = None
    states: list[str]
    state: str
    reason: str | None = Field(description="Why it last moved.")
    waiting_for: list[str] = Field(description="What would move it, in words.")


class Hello(Message):
    """The first message of every connection."""

    type: Literal["hello"] = "hello"
    protocol: int = PROTOCOL
    run: str = Field(description="Another one means that the hub restarted, and that `t` and `person` start again.")
    started: float = Field(description="The Unix time of `t` = 0.")
    mode: Mode
    scripted: bool = Field(description="Whether a script stands in for the camera. Say so wherever it shows.")
    client: int = Field(description="This connection's number, which is the `app` of its own behaviours' messages.")
    role: Role
    paused: bool
    preview: bool = Field(description="Whether this client may subscribe to `preview`.")
    consent: int | None = Field(description="The person who is read by consent.")
    people: list[Presence]
    behaviors: list[BehaviorStatus]
    vocabulary: Vocabulary = Field(
        default_factory=lambda: Vocabulary({}, {}),
        description="What this hub can give, and so what a behaviour may name.",
    )
    session: str | None = Field(default=None, description="Its name, if this hub takes frames from its clients.")


class Status(Message):
    """Sent once a second, and at once for a new `health`, `consent` or warning. Rates cover the last second."""

    type: Literal["status"] = "status"
    health: Health = Field(description="Of the source; a stalled or lost one is being reopened.")
    detail: str | None = Field(description="What is wrong with the source, in words.")
    paused: bool
    consent: int | None = Field(description="The person who is read by consent.")
    fps: float
    latency_ms: float = Field(description="Mean time from having a frame to having sent its messages.")
    dropped: int = Field(description="Frames of a live source or a client that a newer one replaced, since the start.")
    skipped: int = Field(description="Messages that slow subscribers got a newer one for, since the start.")
    cpu_percent: float = Field(description="Of one core, for the whole hub.")
    memory_mb: float
    subscribers: int
    warnings: list[str]
    behaviors: list[BehaviorStatus]
    accepting: bool = Field(default=True, description="With `push`: whether the hub has room for another visitor.")
    overloaded: bool = Field(default=False, description="With `push`: whether sessions get fewer than `--min-fps`.")


class Forget(Message):
    """The operator sent `forget`: everyone has left, and every behaviour is reset."""

    type: Literal["forget"] = "forget"


class ConsentWithdrawn(Message):
    """Consent was withdrawn, or its person cannot be verified. An app should drop their emotion, cues and gestures."""

    type: Literal["consent.withdrawn"] = "consent.withdrawn"
    person: int


class BehaviorStopped(Message):
    """A client disconnected, which stopped its behaviour; for recorders."""

    type: Literal["behavior.stopped"] = "behavior.stopped"
    behavior: str
    app: int


class Snapshot(Message):
    """The state to send back after a reconnect. It follows each batch of the client's own behaviours' messages."""

    type: Literal["snapshot"] = "snapshot"
    snapshots: dict[str, dict[str, Any]] = Field(description="By behaviour name; treat each as opaque.")
    signal: int | None = Field(description="The `id` of this connection's last signal that they include.")


class Picture(_NestedModel):
    """A small grayscale image."""

    width: int
    height: int
    pixels: str = Field(description="Base64 of one byte per pixel, row by row from the top.")

    def rows(self) -> list[bytes]:
        """Return `height` rows of `width` grey levels."""
        data = base64.b64decode(self.pixels)
        return [data[start : start + self.width] for start in range(0, len(data), self.width)]


class Preview(Message):
    """What the camera sees, a few times a second: for the operator only, and only with `serve --preview`."""

    type: Literal["preview"] = "preview"
    image: Picture
    faces: list[Box] = Field(description="x, y, width and height in the pixels of `image`.")
    eyes: list[Box]
    events: Picture | None = Field(description="The last event frame of the eye; mid-grey is no event.")


class SessionSummary(_NestedModel):
    """One session of a hub that takes frames from its clients. The rates are those of its `status`."""

    name: str
    started: float = Field(description="A Unix time.")
    connections: int = Field(description="Zero while it waits for its visitor to come back.")
    health: Health
    people: int
    fps: float
    latency_ms: float
    dropped: int


class Sessions(Message):
    """Every session, once a second: for the operator only, and only with `serve --source push`."""

    type: Literal["sessions"] = "sessions"
    sessions: list[SessionSummary]
    limit: int = Field(description="How many may have a connection at once.")
    capacity: int | None = Field(default=None, description="How many are admitted at the measured load.")


class Error(Message):
    """What was wrong with a client's message. The connection stays open."""

    type: Literal["error"] = "error"
    code: ErrorCode
    message: str


class Disconnected(Message):
    """Made by our clients, never sent by a hub: the connection broke, and the next `hello` says that it is back."""

    type: Literal["disconnected"] = "disconnected"
    code: int | None = Field(description="The close code, if there was a connection to close.")
    reason: str


class _Request(BaseModel):
    model_config = ConfigDict(defer_build=True, extra="forbid")


class SubscribeRequest(_Request):
    """Replace the subscription. `hello`, `error` and `snapshot` come whatever it says."""

    type: Literal["subscribe"] = "subscribe"
    types: list[Topic] | None = Field(default=None, description=f"Null for all but {', '.join(_OPT_IN_TOPICS)}.")
    watch: bool | None = Field(
        default=None,
        description="Also get the messages of apps' behaviours. By default an operator does, until it brings its own.",
    )
    lossless: bool = Field(default=False, description="Skip no reading, however far behind; for recorders.")


class SignalRequest(_Request):
    """Tell a behaviour that something happened in the app."""

    type: Literal["signal"] = "signal"
    name: Name
    behavior: Name | None = Field(default=None, description="By default the client's own, or the hub's if it has none.")
    id: int | None = Field(default=None, description="Counts up; a `snapshot` acknowledges it.")


class BehaviorRequest(_Request):
    """Have the hub run a behaviour for this client, in place of any of its own with the same name."""

    type: Literal["behavior"] = "behavior"
    definition: dict[str, Any] | str = Field(description="As an object, or as YAML text.")
    snapshot: dict[str, Any] | None = Field(default=None, description="The last one received, to go on from there.")


class ConsentRequest(_Request):
    """With `serve --by-consent`: the primary person agrees to be read, or takes that back."""

    type: Literal["consent"] = "consent"
    granted: bool = Field(default=True, strict=True)
    person: int | None = Field(default=None, description="Who was asked; refused if they are no longer primary.")


class ControlRequest(_Request):
    """For the operator only."""

    type: Literal["control"] = "control"
    command: Command


class EndSessionRequest(_Request):
    """For the operator only, with `serve --source push`: end a session, and erase everything about it."""

    type: Literal["session.end"] = "session.end"
    session: Name
    refuse_for: float = Field(
        default=0, ge=0, le=MAX_REFUSE_FOR_S, description="Seconds for which its name is refused; 0 lifts a refusal."
    )


HubMessage = (
    Hello
    | Tick
    | Reading
    | EmotionChanged
    | Gesture
    | PersonEntered
    | PersonLeft
    | StateChanged
    | Action
    | Signal
    | Forget
    | ConsentWithdrawn
    | Checkpoint
    | BehaviorStopped
    | Snapshot
    | Status
    | Preview
    | Sessions
    | Error
)
Request = SubscribeRequest | SignalRequest | BehaviorRequest | ConsentRequest | ControlRequest | EndSessionRequest


@cache
def get_message_parser() -> TypeAdapter[HubMessage]:
    """Return the parser of a hub's messages."""
    return TypeAdapter(Annotated[HubMessage, Field(discriminator="type")])


@cache
def get_request_parser() -> TypeAdapter[Request]:
    """Return the parser of a client's requests."""
    return TypeAdapter(Annotated[Request, Field(discriminator="type")])


def is_frame(data: bytes, *, expected: bool) -> bool:
    """Return whether a binary message is a frame. If frames are `expected`, anything but JSON counts as one."""
    return data[8:10] == b"\xff\xd8" or (expected and not data.lstrip().startswith(b"{"))


def describe_validation_error(error: ValidationError) -> str:
    """Return a request's first validation error as one short line."""
    first_error = error.errors(include_url=False)[0]
    location = ".".join(str(part) for part in first_error["loc"])
    if first_error["type"] in ("union_tag_invalid", "union_tag_not_found"):
        return "type: give one of " + ", ".join(
            request_class.model_fields["type"].default for request_class in get_args(Request)
        )
    return f"{location[:80]}: {first_error['msg']}" if location else first_error["msg"]
