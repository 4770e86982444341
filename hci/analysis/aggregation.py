"""Per-person emotion spans and totals for one input. Memory grows with the number of changes, not of frames."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from recognizer.emotions import EMOTIONS
from recognizer.messages import Gesture, Reading
from recognizer.timing import FrameIntervalEstimator
from recognizer.vocabulary import CUE_THRESHOLD

type PersonKey = int | Literal["primary"]
STATES = (*EMOTIONS, "unsure", "absent")
SUMMARY_COLUMNS = ("source", "person", "readings", "mostly", "duration_s", *(f"{state}_s" for state in STATES))


def get_person_keys(reading: Reading) -> tuple[PersonKey, ...]:
    """Return the keys under which `reading` is counted: its person, and "primary" if it is."""
    return (reading.person, "primary") if reading.primary else (reading.person,)


@dataclass(slots=True)
class Span:
    """A time interval with a constant state."""

    state: str
    start: float
    end: float


@dataclass(slots=True)
class Spans:
    """The spans of each person, and of the primary person. A frame lasts until the next frame or a gap."""

    source: str
    intervals: FrameIntervalEstimator = field(default_factory=FrameIntervalEstimator)
    people: dict[PersonKey, list[Span]] = field(default_factory=lambda: {"primary": []})
    start: float = 0.0
    """The first frame's time, which in a hub's recording is not zero."""
    end: float = 0.0
    gaps: list[Span] = field(default_factory=list)
    """Intervals with no frames, which count as neither presence nor absence."""
    frames: int = 0
    _reading_counts: Counter[PersonKey] = field(default_factory=Counter)
    _open_spans: dict[PersonKey, Span] = field(default_factory=dict)

    @property
    def duration(self) -> float:
        """The seconds from the first frame to the end of the last."""
        return self.end - self.start

    @property
    def unseen(self) -> float:
        """The seconds in gaps."""
        return sum(gap.end - gap.start for gap in self.gaps)

    def add(self, t: float, readings: Sequence[Reading]) -> bool:
        """Add one frame's `readings` (empty if nobody is in view). Returns whether a gap preceded the frame."""
        self.start, self.frames = self.start if self.frames else t, self.frames + 1
        if after_gap := self.intervals.detect_gap(t):
            self.gaps.append(Span("unseen", self.end, t))
            self._open_spans = {}
        self.end = t + self.intervals.typical_interval  # an estimate, corrected by the next frame
        previous_spans, self._open_spans = self._open_spans, {}
        for span in previous_spans.values():
            span.end = t
        for reading in readings:
            state = reading.emotion or "unsure"
            for key in get_person_keys(reading):
                current = previous_spans.get(key)
                if current is None or current.state != state:
                    current = Span(state, t, t)
                    self.people.setdefault(key, []).append(current)
                current.end = self.end
                self._open_spans[key] = current
                self._reading_counts[key] += 1
        return after_gap

    def get_longest_present(self, max_count: int) -> list[int]:
        """Return the ids of the `max_count` people who were present longest, in order of arrival."""
        people = [key for key in self.people if key != "primary"]
        return sorted(sorted(people, key=lambda key: self.people[key][0].start - self.people[key][-1].end)[:max_count])

    def summarize_people(self, keys: Iterable[PersonKey] = ()) -> list[dict[str, object]]:
        """Return `SUMMARY_COLUMNS` for each of `keys`, by default all. Its seconds and `unseen` sum to `duration`."""
        rows: list[dict[str, object]] = []
        for key in keys or self.people:
            seconds: dict[str, float] = {}
            for span in self.people.get(key, ()):
                seconds[span.state] = seconds.get(span.state, 0.0) + span.end - span.start
            dominant_state = max(seconds, key=seconds.__getitem__, default="absent")
            seconds["absent"] = max(0.0, self.duration - self.unseen - sum(seconds.values()))
            times = [round(time, 3) for time in (self.duration, *(seconds.get(state, 0.0) for state in STATES))]
            values = (self.source, key, self._reading_counts[key], dominant_state, *times)
            rows.append(dict(zip(SUMMARY_COLUMNS, values, strict=True)))
        return rows


@dataclass(slots=True)
class CueTotal:
    """Totals of one cue of one person, over the readings that include it."""

    readings: int = 0
    sum: float = 0.0
    seconds: float = 0.0
    """Seconds at or above `CUE_THRESHOLD`."""

    @property
    def mean(self) -> float:
        return self.sum / self.readings


@dataclass(slots=True)
class Totals:
    """Emotion, cue and gesture totals for a summary. Frame durations are those of `spans`."""

    spans: Spans
    cues: defaultdict[PersonKey, defaultdict[str, CueTotal]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(CueTotal))
    )
    gestures: defaultdict[PersonKey, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    _active_cues: list[CueTotal] = field(default_factory=list)

    def add(self, t: float, readings: Sequence[Reading], gestures: Sequence[Gesture]) -> None:
        """Add one frame."""
        estimated_end = self.spans.end  # the previous frame was counted up to this time
        if not self.spans.add(t, readings):
            for total in self._active_cues:
                total.seconds += t - estimated_end
        self._active_cues = []
        for reading in readings:
            for key in get_person_keys(reading):
                self._add_cues(self.cues[key], reading, self.spans.end - t)
                for gesture in gestures:
                    self.gestures[key][gesture.name] += gesture.person == reading.person

    def _add_cues(self, totals: defaultdict[str, CueTotal], reading: Reading, seconds: float) -> None:
        for name, level in reading.cues.items():
            total = totals[name]
            total.readings += 1
            total.sum += level
            if level >= CUE_THRESHOLD:
                total.seconds += seconds
                self._active_cues.append(total)
