"""Summarize the primary person's expressions over a time window."""

import math
import secrets
import time
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from hci.context.note import SIGN_PHRASES, format_note
from recognizer.emotions import EMOTIONS, Emotion
from recognizer.errors import InputError
from recognizer.messages import Gesture, Message, PersonLeft, Reading
from recognizer.vocabulary import CUE_THRESHOLD

MAX_HISTORY_S = 600.0
STALE_TIMEOUT_S = 2.0
MIN_SALIENT_S = 2.0
MAX_SEGMENTS = 2000


@dataclass(slots=True)
class _LabelSegment:
    labels: list[str]
    start: float
    end: float
    score_sum: float = 0.0
    reading_count: int = 0


@dataclass(slots=True)
class LabelDurations:
    """Seconds for which each label (an emotion or a cue) was active in a time window."""

    total_seconds: float = 0.0
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    trailing_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Length of the uninterrupted run that ends with the window."""
    scores: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """The readings' score, integrated over the seconds in which each label was active."""

    def is_majority(self, name: str) -> bool:
        """Return whether `name` was active for at least half of the window."""
        return self.seconds[name] >= self.total_seconds / 2

    def is_salient(self, name: str) -> bool:
        """Return whether `name` lasted long enough to report. A reaction may end well before the next message."""
        is_sustained = self.trailing_seconds[name] >= MIN_SALIENT_S or self.seconds[name] >= max(
            MIN_SALIENT_S, self.total_seconds / 10
        )
        return is_sustained or self.is_majority(name)


class LabelTimeline:
    """Run-length encoding of one person's labels over `MAX_HISTORY_S`. Gaps between readings are not covered."""

    def __init__(self) -> None:
        self._segments: deque[_LabelSegment] = deque(maxlen=MAX_SEGMENTS)

    def __len__(self) -> int:
        return len(self._segments)

    def add(self, t: float, labels: list[str], score: float = 0.0) -> None:
        """Append the `labels` and the emotion `score` of the reading at `t` seconds."""
        segments = self._segments
        is_contiguous = bool(segments) and t - segments[-1].end <= STALE_TIMEOUT_S
        if is_contiguous:
            segments[-1].end = t
        if not is_contiguous or segments[-1].labels != labels:
            segments.append(_LabelSegment(labels, t, t))
        segments[-1].score_sum += score
        segments[-1].reading_count += 1
        while segments[0].end < t - MAX_HISTORY_S:
            segments.popleft()

    def measure_durations(self, start: float) -> LabelDurations:
        """Return the durations from `start` on, or those of the last reading if none is that recent."""
        durations, trailing_labels = LabelDurations(), set(self._segments[-1].labels)
        for segment in reversed(self._segments):
            if durations.total_seconds and segment.end <= start:
                break
            seconds = max(segment.end - max(segment.start, start), 1e-6)
            durations.total_seconds += seconds
            trailing_labels.intersection_update(segment.labels)
            for name in segment.labels:
                durations.seconds[name] += seconds
                durations.scores[name] += seconds * segment.score_sum / segment.reading_count
                if name in trailing_labels:
                    durations.trailing_seconds[name] += seconds
        return durations


DEFAULT_WINDOW_S = 5.0  # used when `since` is None
MIN_UNIX_TIME = 1e9  # a source's clock starts at 0, and takes 31 years to reach this
EXPRESSION_CUES = ("frown", "upset", "smile")

type ContextStatus = Literal["ok", "absent", "unsure", "stale", "not_read"]


class Context(BaseModel):
    """Summary of the primary person's expressions over a time window. Unless `status` is `ok`, it names no emotion."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    status: ContextStatus = Field(
        description="`ok`, or why no emotion is known; `not_read` means that the mode forbids it."
    )
    t: float = Field(description="Now, on the source's clock. Pass it as the next `since`.")
    note: str | None = Field(default=None, description="One hedged sentence for a prompt; null if nothing stood out.")
    emotion: Emotion | None = Field(default=None, description="The expression that stood out, or `neutral`.")
    confidence: float | None = Field(default=None, description="Its mean score while it showed.")
    current: Emotion | None = Field(default=None, description="The expression right now.")
    signs: list[str] = Field(
        default=[], description=f"The cues and gestures that stood out: {', '.join(SIGN_PHRASES)}."
    )
    seconds: float = Field(default=0, description="How much time this covers.")
    shares: dict[Emotion, float] = Field(default={}, description="Each expression's part of that time.")
    scripted: bool = Field(default=False, description="Whether a script stands in for the camera.")
    erasures: int = Field(default=0, description="Count of withdrawals and `forget` commands under this `history_id`.")
    history_id: str | None = Field(default=None, description="Changes with each new session or connection to a hub.")


class History:
    """The last ten minutes of the primary person's readings, kept while they are present or `remembered`.

    `clock` returns Unix time, which detects a stale stream. Not thread-safe.
    """

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._t = 0.0
        self._last_message_at = -math.inf
        self._scripted = False
        self._history_id, self._erasure_count = secrets.token_hex(8), 0
        self._clear_person()

    def _clear_person(self) -> None:
        self._latest_reading: Reading | None = None
        self._person: int | None = None
        self._timeline = LabelTimeline()
        self._gesture_times: dict[str, float] = {}
        """Source time of each gesture's last occurrence."""

    def add(self, message: Message) -> None:
        """Add a hub's or a recognizer's message, in stream order. Unrelated types only advance the time."""
        self._count_erasure(message)
        person, has_left = self._person, False
        if isinstance(message, PersonLeft) and message.person == person:
            self._latest_reading, has_left = None, not message.remembered
        if has_left or message.type in ("hello", "forget", "disconnected", "consent.withdrawn"):
            self._clear_person()
        if message.type == "disconnected":
            self._last_message_at = -math.inf
            return
        self._t = message.t if message.type == "hello" else max(self._t, message.t)
        self._last_message_at = self._clock()
        if message.source:
            self._scripted = message.source.startswith("script:")
        if isinstance(message, Reading) and message.primary:
            if message.person != person or message.unsure == "not_read":
                self._clear_person()  # another person, or consent was withdrawn
            self._add_reading(message)
        elif isinstance(message, Gesture) and message.person == person:
            self._gesture_times[message.name] = message.t

    def _count_erasure(self, message: Message) -> None:
        if message.type in ("hello", "disconnected"):  # an erasure may be missed between connections
            self._history_id, self._erasure_count = secrets.token_hex(8), 0
        elif message.type in ("forget", "consent.withdrawn"):
            self._erasure_count += 1
        elif isinstance(message, Reading) and message.unsure == "not_read" and (latest := self._latest_reading):
            # A recognizer with no hub sends no `consent.withdrawn`.
            self._erasure_count += message.person == latest.person and latest.unsure != "not_read"

    def _add_reading(self, reading: Reading) -> None:
        self._latest_reading, emotion, cues = reading, reading.emotion, reading.cues
        self._person = reading.person
        labels = [name for name in EXPRESSION_CUES if cues.get(name, 0) >= CUE_THRESHOLD]
        if cues.get("attention", 1) < CUE_THRESHOLD:
            labels.append("away")
        if emotion:
            labels.append(emotion)
        self._timeline.add(reading.t, labels, reading.scores[emotion] if emotion and reading.scores else 0.0)

    def context(self, since: float | None = None) -> Context:
        """Return a summary of the time from `since` until now. Raise `InputError` if `since` is not finite.

        `since` is when the chatbot last replied: a Unix time (`time.time()`), or the `t` of a message or an earlier
        context. A negative number asks for that many recent seconds, and None for the last five.
        """
        if since is not None and not math.isfinite(since):
            raise InputError(f"since={since}: give a Unix time, a message's t, or minus a number of seconds")
        erasure_fields = {"erasures": self._erasure_count, "history_id": self._history_id}
        return self._build_context(since).model_copy(update=erasure_fields)

    def _build_context(self, since: float | None) -> Context:
        message_age = max(0.0, self._clock() - self._last_message_at)
        if message_age > STALE_TIMEOUT_S:
            return Context(status="stale", t=self._t)
        now, latest, scripted = self._t + message_age, self._latest_reading, self._scripted
        if latest is None:
            return Context(status="absent", t=now, scripted=scripted)
        if now - latest.t > STALE_TIMEOUT_S:
            return Context(status="stale", t=now, scripted=scripted)
        if latest.unsure == "not_read":
            return Context(status="not_read", t=now, scripted=scripted)
        if since is None:
            since = -DEFAULT_WINDOW_S
        is_after_reply = since >= 0
        if since >= MIN_UNIX_TIME:
            since += now - self._clock()
        start = since if is_after_reply else now + since
        return self._summarize_window(latest, max(start, now - MAX_HISTORY_S), now, is_after_reply=is_after_reply)

    def _summarize_window(self, latest: Reading, start: float, now: float, *, is_after_reply: bool) -> Context:
        durations, current, scripted = self._timeline.measure_durations(start), latest.emotion, self._scripted
        emotion, signs = (
            _find_dominant_emotion(durations) if current else None,
            self._find_signs(durations, latest, start),
        )
        changed_to = (
            current
            if current and current != emotion and durations.trailing_seconds[current] >= MIN_SALIENT_S / 2
            else None
        )
        note = format_note(emotion, changed_to, signs, is_after_reply=is_after_reply, scripted=scripted)
        if emotion is None:
            return Context(status="unsure", t=now, note=note, signs=signs, scripted=scripted)
        return Context(
            status="ok",
            t=now,
            note=note,
            emotion=emotion,
            confidence=round(durations.scores[emotion] / durations.seconds[emotion], 2),
            current=current,
            signs=signs,
            seconds=round(durations.total_seconds, 1),
            shares={
                name: fraction
                for name in EMOTIONS
                if (fraction := round(durations.seconds[name] / durations.total_seconds, 2))
            },
            scripted=scripted,
        )

    def _find_signs(self, durations: LabelDurations, latest: Reading, start: float) -> list[str]:
        """Return the salient cues and gestures, omitting any cue that is absent from the `latest` reading."""
        signs = {name for name in EXPRESSION_CUES if name in latest.cues and durations.is_salient(name)}
        if "attention" in latest.cues and durations.is_majority("away"):  # typists often look down briefly
            signs.add("away")
        signs |= {name for name, t in self._gesture_times.items() if t >= start}
        return [name for name in SIGN_PHRASES if name in signs]


def _find_dominant_emotion(durations: LabelDurations) -> Emotion | None:
    """Return the longest salient emotion, else neutral if that has the majority, else None."""
    if salient_emotions := [name for name in EMOTIONS if name != "neutral" and durations.is_salient(name)]:
        return max(salient_emotions, key=durations.seconds.__getitem__)
    return "neutral" if durations.is_majority("neutral") else None
