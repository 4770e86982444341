"""The recognizer's messages. Every message is flat JSON on the wire."""

from operator import not_
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from recognizer.emotions import Emotion

TICK_S = 0.1
UNSURE_TIMEOUT_S = 1.0
"""After this long without an emotion, `emotion.changed` reports None."""
Unsure = Literal["ambiguous", "turned_away", "too_dark", "too_small", "covered", "out_of_sight", "not_read"]


def _is_none(value: object) -> bool:
    return value is None


class Message(BaseModel):
    """Fields that every message has."""

    model_config = ConfigDict(defer_build=True)

    type: str
    t: float = Field(allow_inf_nan=False, description="Seconds on the source's clock; never decreases.")
    source: str | None = Field(default=None, exclude_if=_is_none, description="The path as given, or the device.")
    seq: int | None = Field(default=None, exclude_if=_is_none, description="Set by the hub, so that a gap shows.")


class Tick(Message):
    """Time has passed. It keeps timers running in an empty room."""

    type: Literal["tick"] = "tick"


class Head(BaseModel):
    """Where a head points, to a tenth of a degree; all are zero when it is upright and faces the camera."""

    model_config = ConfigDict(defer_build=True)

    yaw: float = Field(description="Positive towards the right of the image.")
    pitch: float = Field(description="Positive upwards.")
    roll: float = Field(default=0.0, description="Positive clockwise in the image.")
    facing: bool = Field(description="Whether the head points roughly at the camera.")


class Reading(Message):
    """One person in one frame."""

    type: Literal["reading"] = "reading"
    person: int
    primary: bool = Field(description="Whether behaviours follow this person.")
    box: tuple[int, int, int, int] = Field(description="x, y, width and height in the upright image.")
    scores: dict[Emotion, float] | None = Field(
        description="Smoothed probabilities. Null whenever the face cannot be read: for any `unsure` but `ambiguous`."
    )
    emotion: Emotion | None = Field(description="Null when unsure.")
    unsure: Unsure | None = Field(description="Why there is no emotion; `not_read` means that the mode forbids it.")
    masked: bool = False
    head: Head | None = Field(default=None, description="Null for a close-up eye.")
    cues: dict[str, float] = Field(
        default_factory=dict, description="Smoothed numbers, by name. A cue that cannot be seen is left out."
    )
    blendshapes: dict[str, float] | None = Field(
        default=None,
        exclude_if=_is_none,
        description="From 0 to 1, by MediaPipe's names. One that cannot be seen is left out, and so is the whole field "
        "unless blendshapes are turned on.",
    )


class Gesture(Message):
    """A person has just made a movement, such as a nod."""

    type: Literal["gesture"] = "gesture"
    person: int
    name: str = Field(description="`nod`, `shake`, `blink`, `wink`, `yawn`, or a gesture of your own analyzer.")
    duration: float = Field(default=0.0, ge=0, description="Seconds that the gesture took. It ends at `t`.")


class EmotionChanged(Message):
    """A person's debounced emotion has changed."""

    type: Literal["emotion.changed"] = "emotion.changed"
    person: int
    emotion: Emotion | None = Field(description="Null after a second of `unsure`.")
    previous: Emotion | None
    confidence: float


class PersonEntered(Message):
    """Someone came into view."""

    type: Literal["person.entered"] = "person.entered"
    person: int = Field(description="Never reused, but for someone who left and was `remembered`.")


class PersonLeft(Message):
    """Someone is gone, and everything about them is forgotten, unless they are `remembered`."""

    type: Literal["person.left"] = "person.left"
    person: int
    remembered: bool = Field(
        default=False,
        exclude_if=not_,
        description="True for the user of `--single-user`, who comes back as the same `person`. Otherwise left out.",
    )


RecognizerMessage = Tick | Reading | Gesture | EmotionChanged | PersonEntered | PersonLeft
