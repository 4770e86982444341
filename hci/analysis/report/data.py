"""Aggregate one input file's report data: the chart series, and the totals between markers."""

import base64
import math
import zlib
from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from behaviors.messages import Decision, Signal
from behaviors.replay import ReplayRunner
from hci.analysis.aggregation import PersonKey, Span, Totals
from hci.analysis.timesteps import Timestep
from recognizer.emotions import EMOTIONS
from recognizer.text import escape_control_characters
from recognizer.timing import MIN_GAP_S, RateLimiter
from recognizer.vocabulary import SIGNED_CUES, Vocabulary

SAMPLE_RATE_HZ = 10
MAX_LEVEL, MISSING_LEVEL = 200, 255
"""Byte values of a quantized sample. `chart.js` has the same constants."""
MAX_CHARTED_PEOPLE = 8
MIN_NON_PRIMARY_S = 0.5
"""Per-person lanes are charted once non-primary people have been in view for longer than this in total."""
_RECORDED_SUFFIX = ", as recorded"
_OPEN_END = math.inf
"""The `end` of a state's span while the state is active."""


class SeriesSampler:
    """Samples the primary person's cues and scores at `SAMPLE_RATE_HZ`, so memory is independent of the frame rate."""

    def __init__(self, cue_names: Iterable[str]) -> None:
        self._cue_names = list(cue_names)
        self._rate_limiter = RateLimiter(SAMPLE_RATE_HZ)
        self._times, self._values = array("d"), array("f")

    def add(self, frame: Timestep) -> None:
        """Append a sample from `frame` if one is due."""
        if not self._rate_limiter.is_due(frame.t):
            return
        reading = next((reading for reading in frame.readings if reading.primary), None)
        cues, scores = (reading.cues, reading.scores or {}) if reading else ({}, {})
        self._times.append(frame.t)
        self._values.extend([cues.get(name, np.nan) for name in self._cue_names])
        self._values.extend([scores.get(name, np.nan) for name in EMOTIONS])

    def encode_series(self) -> dict[str, object]:
        """Return the series in the format of `chart.js`, omitting any that have no finite sample.

        `intervals` holds float64 milliseconds since the previous sample. `levels` concatenates the series, each
        quantized to bytes from 0 at its `min` to `MAX_LEVEL` at its `max`. Both are deflated, then base64-encoded.
        """
        names = [*self._cue_names, *EMOTIONS]
        columns = np.frombuffer(self._values, np.float32).reshape(-1, len(names)).T
        series, levels = [], []
        for index, (name, column) in enumerate(zip(names, columns, strict=True)):
            if (is_finite := np.isfinite(column)).any():
                minimum = min(-1.0 if name in SIGNED_CUES else 0.0, float(column[is_finite].min()))
                maximum = max(1.0, float(column[is_finite].max()))  # a plugin's cue can have any range
                series.append({"name": name, "isCue": index < len(self._cue_names), "min": minimum, "max": maximum})
                quantized = np.rint((column - minimum) / (maximum - minimum) * MAX_LEVEL)
                levels.append(np.where(is_finite, quantized, MISSING_LEVEL).astype(np.uint8))
        intervals = np.diff(np.rint(np.frombuffer(self._times) * 1000), prepend=0).astype("<f8")
        return {
            "series": series,
            "intervals": _compress_to_base64(intervals.tobytes()),
            "levels": _compress_to_base64(b"".join(map(bytes, levels))),
        }


def _compress_to_base64(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data)).decode()


@dataclass(slots=True)
class BehaviorLane:
    """The states and decisions of one behavior. Apps that ran it sequentially share a lane."""

    title: str
    is_recorded: bool
    """Whether the decisions were made live, rather than by replaying the behavior."""
    action_names: Sequence[str]
    """The actions that the behavior defines. A recording does not hold them."""
    states: list[Span] = field(default_factory=list)
    decisions: list[tuple[float, Decision]] = field(default_factory=list)


class BehaviorLaneBuilder:
    """Collects the decisions of `replay_runners`, run as in `hci replay`, and the decisions in a recording."""

    def __init__(self, replay_runners: Sequence[ReplayRunner]) -> None:
        self._replay_runners = replay_runners
        self._lanes: dict[str, list[BehaviorLane]] = {runner.behavior.name: [] for runner in replay_runners}
        self._action_names = {runner.behavior.name: runner.behavior.actions for runner in replay_runners}
        self._previous_t = 0.0
        self._active_lanes: dict[tuple[str, int | None], BehaviorLane] = {}
        """Keyed by (title, app)."""

    def add(self, timestep: Timestep) -> None:
        """Replay the messages of `timestep`, and collect its recorded decisions."""
        messages: Sequence[Any] = timestep.recorded or timestep.messages
        if any(message.type == "hello" for message in messages):  # the states during the outage are unknown
            self._release_all_lanes(self._previous_t)
        self._previous_t = timestep.t
        for replay_runner in self._replay_runners:
            name = replay_runner.behavior.name
            for message in messages:
                for decision in replay_runner.update(message):
                    self._add_decision(name, timestep.t, decision)
            for title, app in [*self._active_lanes]:
                if title == name and app not in replay_runner.runners:
                    self._release_lane(title, app, timestep.t)
            for app, runner in replay_runner.runners.items():
                self._enter_state(name, app, timestep.t, runner.state)
        for message in timestep.recorded:
            self._add_recorded_message(timestep.t, message)

    def build_lanes(self, end: float) -> list[BehaviorLane]:
        """Close the active states at `end`, and return the lanes, replayed behaviors first."""
        self._release_all_lanes(end)
        return [lane for lanes in self._lanes.values() for lane in lanes]

    def _release_all_lanes(self, t: float) -> None:
        for title, app in [*self._active_lanes]:
            self._release_lane(title, app, t)

    def _add_recorded_message(self, t: float, message: Any) -> None:
        if message.type == "checkpoint":
            self._enter_state(message.behavior + _RECORDED_SUFFIX, message.app, t, str(message.memory.get("state")))
        elif message.type == "behavior.stopped":
            self._release_lane(message.behavior + _RECORDED_SUFFIX, message.app, t)
        elif message.type in ("state.changed", "action"):
            self._add_decision(message.behavior + _RECORDED_SUFFIX, t, message)

    def _add_decision(self, title: str, t: float, decision: Decision) -> None:
        self._acquire_lane(title, decision.app).decisions.append((t, decision))
        if decision.type == "state.changed":
            self._enter_state(title, decision.app, t, decision.state)

    def _acquire_lane(self, title: str, app: int | None) -> BehaviorLane:
        """Return the active lane of (`title`, `app`). If there is none, reuse a released lane or create one."""
        if (title, app) not in self._active_lanes:
            lanes, active_ids = self._lanes.setdefault(title, []), set(map(id, self._active_lanes.values()))
            if not (free_lanes := [lane for lane in lanes if id(lane) not in active_ids]):
                numbered_title = f"{title} {len(lanes) + 1}" if lanes else title
                lanes.append(
                    BehaviorLane(numbered_title, title not in self._action_names, self._action_names.get(title, ()))
                )
            self._active_lanes[title, app] = free_lanes[0] if free_lanes else lanes[-1]
        return self._active_lanes[title, app]

    def _enter_state(self, title: str, app: int | None, t: float, state: str) -> None:
        states = self._acquire_lane(title, app).states
        if states and states[-1].end == _OPEN_END:
            if states[-1].state == state:
                return
            states[-1].end = t
        states.append(Span(state, t, _OPEN_END))

    def _release_lane(self, title: str, app: int | None, t: float) -> None:
        lane = self._active_lanes.pop((title, app), None)
        if lane and lane.states and lane.states[-1].end == _OPEN_END:
            lane.states[-1].end = max(t, lane.states[-1].start)


class MetricKey(NamedTuple):
    """Identifies an additive metric, which can be summed over segments and files.

    `duration`, `emotion`, `state` and `cue_active` (time at or above the cue threshold) are in seconds. `photos`,
    `gesture` and `action` are counts. A cue's mean is `cue_sum` / `cue_count`.
    """

    kind: Literal["duration", "emotion", "photos", "cue_active", "cue_sum", "cue_count", "gesture", "state", "action"]
    name: str = ""
    behavior: str = ""


type MetricTotals = dict[MetricKey, float]
DURATION, GAP_DURATION = MetricKey("duration"), MetricKey("emotion", "unseen")


def get_observed_seconds(totals: MetricTotals) -> float:
    """Return the duration minus the gaps, in which there are no frames."""
    return round(totals.get(DURATION, 0) - totals.get(GAP_DURATION, 0), 6)


def sum_totals(all_totals: Iterable[MetricTotals]) -> MetricTotals:
    """Return the sum of each metric over `all_totals`."""
    result = defaultdict[MetricKey, float](float)
    for totals in all_totals:
        for key, value in totals.items():
            result[key] += value
    return dict(result)


class MarkerSegment(NamedTuple):
    """The interval from one marker to the next. `marker` is None for the interval before the first."""

    marker: str | None
    start: float
    end: float
    totals: MetricTotals


@dataclass(frozen=True, slots=True)
class ReportData:
    """The report's data for one input file. `segments` and `totals` are those of the primary person."""

    name: str
    file: str
    """The path that was read. It differs from `name` for an earlier analysis, which is named after its video."""
    segments: list[MarkerSegment]
    totals: MetricTotals
    lanes: list[BehaviorLane]
    chart: dict[str, object] | None
    """The input of `chart.js`, or None for a still image."""
    person_totals: dict[int, MetricTotals]
    """By person id, over the time that the person was in view."""
    notes: list[str]


class ReportDataBuilder:
    """Builds the `ReportData` of one input file. Pass each timestep to `add` before adding it to `file_totals`."""

    def __init__(
        self, file_totals: Totals, vocabulary: Vocabulary, behaviors: Sequence[ReplayRunner], file: str
    ) -> None:
        self._file_totals, self._file = file_totals, file
        self._sampler, self._lane_builder = SeriesSampler(vocabulary.cues), BehaviorLaneBuilder(behaviors)
        self._gesture_times: dict[str, list[float]] = {name: [] for name in vocabulary.gestures}
        self._markers: list[tuple[float, str]] = []
        self._cue_totals_at_marker: MetricTotals = {}
        """The cumulative cue metrics at the last marker."""
        self._segment_totals: list[MetricTotals] = []
        self._first_t: float | None = None
        self._last_t = 0.0

    def add(self, timestep: Timestep) -> None:
        """Accumulate the readings, gestures, decisions and markers of `timestep`."""
        self._first_t, self._last_t = timestep.t if self._first_t is None else self._first_t, timestep.t
        self._lane_builder.add(timestep)
        if timestep.is_frame:
            self._sampler.add(timestep)
        for gesture in timestep.gestures:
            if any(reading.primary and reading.person == gesture.person for reading in timestep.readings):
                self._gesture_times.setdefault(gesture.name, []).append(timestep.t)
        for name in _list_signal_names(timestep):
            self._markers.append((timestep.t, name))
            self._close_segment()

    def finish(self, notes: list[str]) -> ReportData:
        """Return the report data. `notes` are the warnings that were logged for the file."""
        self._close_segment()
        spans = self._file_totals.spans
        first_t, end = self._first_t or 0.0, max(spans.end, self._last_t)
        starts_with_frame = spans.frames and spans.start - first_t < MIN_GAP_S  # a recorder connects between frames
        start = min([spans.start, *(t for t, _ in self._markers[:1])]) if starts_with_frame else first_t
        lanes = self._lane_builder.build_lanes(end)
        starts = [start, *(t for t, _ in self._markers)]
        names = [None, *(name for _, name in self._markers)]
        segments = list(map(MarkerSegment, names, starts, [*starts[1:], end], self._segment_totals, strict=False))
        gaps = [Span("unseen", start, spans.start), *spans.gaps, Span("unseen", spans.end, end)]
        gaps = [gap for gap in gaps if gap.end - gap.start > 1e-6] if spans.frames else [Span("unseen", start, end)]
        self._add_non_cue_metrics(segments, lanes, gaps)
        totals = sum_totals(self._segment_totals)
        if start == end and spans.frames:
            totals[MetricKey("photos", next((span.state for span in spans.people["primary"]), "absent"))] = 1
        chart = self._build_chart_data(start, end, lanes, gaps) if end > start else None
        person_totals = {
            person: self._get_person_totals(person, is_photo=start == end)
            for person in spans.people
            if person != "primary"
        }
        return ReportData(spans.source, self._file, segments, totals, lanes, chart, person_totals, notes)

    def _get_person_totals(self, person: int, *, is_photo: bool) -> MetricTotals:
        spans = self._file_totals.spans.people[person]
        if is_photo:
            emotion_totals: list[MetricTotals] = [{MetricKey("photos", spans[0].state): 1}]
        else:
            emotion_totals = [
                dict.fromkeys((DURATION, MetricKey("emotion", span.state)), span.end - span.start) for span in spans
            ]
        gestures = self._file_totals.gestures[person]
        gesture_totals: MetricTotals = {MetricKey("gesture", name): count for name, count in gestures.items()}
        return sum_totals([*emotion_totals, gesture_totals, self._get_cue_totals(person)])

    def _get_cue_totals(self, person: PersonKey) -> MetricTotals:
        totals: MetricTotals = {}
        for name, cue_total in self._file_totals.cues[person].items():
            totals[MetricKey("cue_active", name)] = cue_total.seconds
            totals[MetricKey("cue_sum", name)] = cue_total.sum
            totals[MetricKey("cue_count", name)] = cue_total.readings
        return totals

    def _close_segment(self) -> None:
        cumulative = self._get_cue_totals("primary")
        previous, self._cue_totals_at_marker = self._cue_totals_at_marker, cumulative
        self._segment_totals.append({key: value - previous.get(key, 0) for key, value in cumulative.items()})

    def _add_non_cue_metrics(self, segments: list[MarkerSegment], lanes: list[BehaviorLane], gaps: list[Span]) -> None:
        """Add the duration, emotion, gesture, state and action metrics to the totals of each of `segments`."""
        starts = [-math.inf, *(segment.start for segment in segments[1:])]

        def add_event(key: MetricKey, t: float) -> None:
            totals = segments[bisect_right(starts, t) - 1].totals
            totals[key] = totals.get(key, 0) + 1

        def add_span(key: MetricKey, span: Span) -> None:
            overlapping = segments[bisect_right(starts, span.start) - 1 : bisect_right(starts, span.end)]
            for _, start, end, totals in overlapping:
                totals[key] = totals.get(key, 0) + max(0, min(end, span.end) - max(start, span.start))

        for span in (*self._file_totals.spans.people["primary"], *gaps):
            add_span(MetricKey("emotion", span.state), span)
        for _, start, end, totals in segments:
            assigned_s = sum(seconds for key, seconds in totals.items() if key.kind == "emotion")
            totals |= {DURATION: end - start, MetricKey("emotion", "absent"): max(0, end - start - assigned_s)}
        for name, times in self._gesture_times.items():
            for t in times:
                add_event(MetricKey("gesture", name), t)
        for lane in lanes:
            segments[0].totals.update({MetricKey("action", name, lane.title): 0 for name in lane.action_names})
            for span in lane.states:
                add_span(MetricKey("state", span.state, lane.title), span)
            for t, decision in lane.decisions:
                if decision.type == "action":
                    add_event(MetricKey("action", decision.name, lane.title), t)

    def _build_chart_data(
        self, start: float, end: float, lanes: list[BehaviorLane], gaps: list[Span]
    ) -> dict[str, object]:
        spans = self._file_totals.spans
        people = spans.get_longest_present(MAX_CHARTED_PEOPLE)
        # With only one person in view at a time, per-person lanes would duplicate the primary person's lane.
        seconds = {person: sum(span.end - span.start for span in row) for person, row in spans.people.items()}
        has_other_people = sum(seconds.values()) - 2 * seconds["primary"] > MIN_NON_PRIMARY_S
        return {
            "start": start,
            "end": end,
            "markers": [(t, escape_control_characters(name)) for t, name in self._markers],
            "gaps": _encode_spans(gaps),
            "emotions": _encode_spans(spans.people["primary"]),
            "people": [(person, _encode_spans(spans.people[person])) for person in people] if has_other_people else [],
            "gestures": list(self._gesture_times.items()),
            "behaviors": [
                {
                    "title": escape_control_characters(lane.title),
                    "states": _encode_spans(lane.states),
                    "actions": [
                        (t, escape_control_characters(decision.name))
                        for t, decision in lane.decisions
                        if decision.type == "action"
                    ],
                }
                for lane in lanes
            ],
            **self._sampler.encode_series(),
        }


def _list_signal_names(timestep: Timestep) -> list[str]:
    """Return one name for each signal that an app sent. A hub repeats a signal for each behavior that receives it."""
    names: list[str] = []
    received_counts, sent_counts = Counter[tuple[object, ...]](), Counter[tuple[object, ...]]()
    for signal in (message for message in timestep.messages if isinstance(message, Signal)):
        received_counts[signal.app, signal.name, signal.behavior] += 1
        if received_counts[signal.app, signal.name, signal.behavior] > sent_counts[signal.app, signal.name]:
            sent_counts[signal.app, signal.name] += 1
            names.append(signal.name)
    return names


def _encode_spans(spans: Iterable[Span]) -> list[tuple[float, str, float]]:
    return [(round(span.start, 3), escape_control_characters(span.state), round(span.end, 3)) for span in spans]
