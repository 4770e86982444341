"""The inputs to condition evaluation.

Truth has five ordered values, so that `not` is negation, `all` the minimum and `any` the maximum. Only YES enables a
transition.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from recognizer.emotions import Emotion
from recognizer.messages import Head, Reading

NO, PRESUMED_NO, UNKNOWN, PRESUMED_YES, YES = -2, -1, 0, 1, 2
STALE_READING_S = 1.0
"""A reading older than this, as from a stalled camera, counts as unsure."""


class ContextClock(NamedTuple):
    """The fields of `EvaluationContext` that advance even while no input changes."""

    now: float
    interval: float
    read_at: float
    visible_people: dict[int, float]


@dataclass(slots=True)
class EvaluationContext:
    """The time, the primary person and the current event, as of the latest message."""

    now: float = 0.0
    interval: float = 1.0
    """The latest clock step that was not a gap."""
    entered_at: float = 0.0
    """When the current state was entered."""
    person: int | None = None
    """The id of the primary person."""
    present: int = PRESUMED_NO
    """Presumed at first, because the next reading may show that someone was already there."""
    absent_user: int | None = None
    """The id of a single user who is out of view, and whose windows and counts are retained."""
    visible_people: dict[int, float] = field(default_factory=dict)
    """The time of each person's last reading, by id. For the primary person, `read_at` supersedes it."""
    first_read_at: float | None = None
    """The time of the primary person's first reading, until the other readings of that frame have arrived."""
    read_at: float = 0.0
    """The time of the primary person's last reading."""
    emotion: Emotion | None = None
    confidence: float = 0.0
    facing: int = UNKNOWN
    masked: int = UNKNOWN
    head: Head | None = None
    cues: dict[str, float] = field(default_factory=dict)
    blendshapes: dict[str, float] | None = None
    event: str | None = None
    """The signal or gesture in the current message, such as `signal answered` or `gesture nod`."""

    @property
    def is_readable(self) -> bool:
        """Whether the face is visible enough for a gesture to be detected."""
        return self.emotion is not None or "eyes_closed" in self.cues

    @property
    def is_stale(self) -> bool:
        """Whether the last reading is older than `STALE_READING_S`."""
        return self.now - self.read_at > STALE_READING_S

    def get_discrete_inputs(self) -> tuple[object, ...]:
        """Return every input of the predicates, other than the time, the event, the confidence and measured values."""
        presence = self.person, self.present, self.absent_user, len(self.visible_people), self.first_read_at == self.now
        return presence, self.emotion, self.facing, self.masked, self.is_readable, self.is_stale

    def get_clock(self) -> ContextClock:
        """Return a copy of the clock's fields."""
        return ContextClock(self.now, self.interval, self.read_at, self.visible_people.copy())

    def set_clock(self, clock: ContextClock) -> None:
        """Jump to `clock`, over messages that would have changed nothing else."""
        self.now, self.interval, self.read_at = clock.now, clock.interval, clock.read_at
        self.visible_people = clock.visible_people.copy()

    def apply_tick(self) -> None:
        """End the current frame, and expire stale readings."""
        self.first_read_at = None
        if self.is_stale:
            self.clear_reading()
        if len(self.visible_people) > (self.person is not None):  # an interrupted recording may lack a `person.left`
            cutoff = (self.now if self.person is None else self.read_at) - STALE_READING_S
            self.visible_people = {
                person: t for person, t in self.visible_people.items() if person == self.person or t >= cutoff
            }

    def apply_reading(self, reading: Reading) -> None:
        """Copy the values of a reading of the primary person."""
        emotion, head, scores = reading.emotion, reading.head, reading.scores
        self.read_at, self.emotion, self.head = self.now, emotion, head
        self.cues, self.blendshapes = reading.cues, reading.blendshapes
        self.confidence = scores.get(emotion, 0.0) if emotion and scores else 0.0
        self.facing = (YES if head.facing else NO) if head else NO if reading.unsure == "turned_away" else UNKNOWN
        self.masked = YES if reading.masked else NO if emotion or reading.unsure in (None, "ambiguous") else UNKNOWN

    def clear_expression(self) -> None:
        """Clear the values that need consent."""
        self.emotion, self.confidence, self.cues, self.blendshapes = None, 0.0, {}, None

    def clear_reading(self) -> None:
        """Make every condition on the primary person unknown."""
        self.clear_expression()
        self.facing, self.masked, self.head = UNKNOWN, UNKNOWN, None

    def clear_person(self) -> None:
        """Record that nobody is present."""
        self.person, self.present = None, NO
        self.clear_reading()
