"""Generate the messages that a recognizer would emit for the steps of a script."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from heapq import merge
from itertools import count
from typing import Any

from recognizer.emotion_changes import EmotionChangeDetector
from recognizer.emotions import EMOTIONS, Emotion
from recognizer.errors import InputError
from recognizer.messages import TICK_S, Gesture, Head, PersonEntered, PersonLeft, Reading, RecognizerMessage, Tick
from recognizer.models.output_layout import BLENDSHAPES
from recognizer.script.parser import MOUTH_VALUES, ExpressionStep, GestureStep, ScriptStep
from recognizer.vocabulary import CUES

MAX_SCRIPT_S = 24 * 3600
PRIMARY_BOX = (220, 120, 200, 200)
TURNED_YAW = 40
"""The yaw of a `turned` step, in degrees."""

_NEUTRAL_STEP = ExpressionStep(0)
_DEFAULT_CUES = dict.fromkeys(CUES, 0.0) | {"arousal": 0.1}
_CUES_BY_EMOTION: dict[Emotion, dict[str, float]] = {
    "angry": {"upset": 0.9, "frown": 0.9, "valence": -0.8, "arousal": 0.8},
    "disgust": {"upset": 0.9, "frown": 0.7, "valence": -0.7, "arousal": 0.6},
    "fear": {"upset": 0.9, "brow_raise": 0.7, "valence": -0.7, "arousal": 0.8},
    "happy": {"smile": 0.9, "valence": 0.8, "arousal": 0.6},
    "neutral": {},
    "sad": {"upset": 0.9, "valence": -0.7, "arousal": 0.3},
    "surprise": {"brow_raise": 0.9, "mouth_open": 0.7, "arousal": 0.9},
}


def simulate_steps(
    steps: Sequence[ScriptStep],
    source: str,
    *,
    fps: float = 30,
    start: float = 0.0,
    first_person: int = 1,
    blendshapes: bool = False,
) -> Iterator[RecognizerMessage]:
    """As `play_script`, for parsed steps."""
    if not 0 < sum(step.seconds for step in steps) <= MAX_SCRIPT_S:
        raise InputError("a script must last between a moment and 24 hours, as in 'neutral 5, sad 3.5, absent 12'")
    steps = _fill_custom_cues(list(_insert_gesture_frames(steps)))
    if name := _find_gesture_without_person(steps):
        raise InputError(f"script step {name!r}: nobody is there to make it: write it as 'neutral 1, {name}'")
    blendshapes |= any(isinstance(step, ExpressionStep) and step.blendshapes for step in steps)
    return _ScriptSimulator(source, fps, first_person, blendshapes=blendshapes).generate_messages(steps, start)


def _insert_gesture_frames(steps: Iterable[ScriptStep]) -> Iterator[ScriptStep]:
    """Precede each gesture that has a duration with a step that holds the current expression for that long."""
    expression = _NEUTRAL_STEP
    for step in steps:
        if isinstance(step, ExpressionStep):
            expression = step if step.present else _NEUTRAL_STEP
        elif step.seconds:
            yield replace(expression, seconds=step.seconds)
        yield step


def _fill_custom_cues(steps: Sequence[ScriptStep]) -> list[ScriptStep]:
    """Default each custom cue that the script sets to 0, like a built-in one, unless it has a scale of its own."""
    levels = [item for step in steps if isinstance(step, ExpressionStep) for item in step.cues.items()]
    excluded = {*CUES, *(name for name, level in levels if abs(level) > 1)}
    defaults = {name: 0.0 for name, _ in levels if name not in excluded}
    return [
        replace(step, cues={**defaults, **step.cues}) if isinstance(step, ExpressionStep) and step.emotion else step
        for step in steps
    ]


def _find_gesture_without_person(steps: Iterable[ScriptStep]) -> str | None:
    """Return the name of a gesture that has no person present either before or after it."""
    is_present, name = False, None
    for step in steps:
        if isinstance(step, GestureStep):
            name = None if is_present else step.name
        elif not step.present:
            if name:
                break
            is_present = False
        elif step.seconds:
            is_present, name = True, None
    return name


def _build_reading_fields(step: ExpressionStep, *, blendshapes: bool) -> dict[str, Any]:
    """Return the fields that are the same in all of one person's readings during `step`."""
    emotion = step.emotion
    confidence = step.confidence if emotion else 1 / len(EMOTIONS)
    other_score = (1 - confidence) / (len(EMOTIONS) - 1)
    scores = {name: round(confidence if name == emotion else other_score, 4) for name in EMOTIONS}
    cues = _DEFAULT_CUES | _CUES_BY_EMOTION[emotion] if emotion else {}
    cues |= {"attention": 1.0 if step.facing else 0.1, **step.cues}  # a real unreadable face has attention too
    angles = {"yaw": 0 if step.facing else TURNED_YAW, "pitch": 0, **step.head_angles}
    fields = {
        "scores": scores if emotion or step.facing else None,
        "emotion": emotion,
        "unsure": None if emotion else "ambiguous" if step.facing else "turned_away",
        "masked": step.masked,
        "head": Head(**angles, facing=step.facing),
        "cues": _drop_masked_values(cues, step),
    }
    if blendshapes:
        defaults = dict.fromkeys(BLENDSHAPES if emotion else (), 0.0)
        fields["blendshapes"] = _drop_masked_values({**defaults, **step.blendshapes}, step)
    return fields


def _drop_masked_values(values: dict[str, float], step: ExpressionStep) -> dict[str, float]:
    return {name: value for name, value in values.items() if not (step.masked and name in MOUTH_VALUES)}


class _ScriptSimulator:
    """Converts steps to messages, tracking who is present and their last emotion."""

    def __init__(self, source: str, fps: float, first_person: int, *, blendshapes: bool) -> None:
        self._source, self._fps, self._blendshapes = source, fps, blendshapes
        self._person_ids = count(first_person)
        self._change_detectors: dict[int, EmotionChangeDetector] = {}
        """By id, for each person present. The primary person is first."""
        self._pending_gestures: list[GestureStep] = []
        """With nobody present, these wait for the next person's first reading."""

    def generate_messages(self, steps: Iterable[ScriptStep], t: float) -> Iterator[RecognizerMessage]:
        for step in steps:
            if isinstance(step, GestureStep):
                self._pending_gestures.append(step)
                continue
            ticks = (Tick(t=tick_t, source=self._source) for tick_t in _generate_times(t, step.seconds, 1 / TICK_S))
            messages = self._emit_frames(step, t) if step.present else self._remove_people(t)
            yield from merge(ticks, messages, key=lambda message: message.t)
            t += step.seconds
        yield Tick(t=round(t, 6), source=self._source)
        yield from self._remove_people(t)

    def _emit_gestures(self, t: float) -> Iterator[Gesture]:
        while self._change_detectors and self._pending_gestures:
            person, step = next(iter(self._change_detectors)), self._pending_gestures.pop(0)
            yield Gesture(t=round(t, 6), source=self._source, person=person, name=step.name, duration=step.seconds)

    def _remove_people(self, t: float, remaining_count: int = 0) -> Iterator[RecognizerMessage]:
        yield from self._emit_gestures(t)
        while len(self._change_detectors) > remaining_count:
            yield PersonLeft(t=round(t, 6), source=self._source, person=self._change_detectors.popitem()[0])

    def _emit_frames(self, step: ExpressionStep, start: float) -> Iterator[RecognizerMessage]:
        yield from self._remove_people(start, step.person_count)
        source, detectors = self._source, self._change_detectors
        primary, bystander = (
            _build_reading_fields(one, blendshapes=self._blendshapes) for one in (step, _NEUTRAL_STEP)
        )
        fields_by_person = [primary | {"primary": True, "box": PRIMARY_BOX}] + [
            bystander | {"primary": False, "box": (20 + 75 * index, 30, 60, 60)}
            for index in range(step.person_count - 1)
        ]
        for t in _generate_times(start, step.seconds, self._fps):
            while len(detectors) < step.person_count:
                detectors[person := next(self._person_ids)] = EmotionChangeDetector()
                yield PersonEntered(t=t, source=source, person=person)
            for (person, detector), fields in zip(detectors.items(), fields_by_person, strict=True):
                reading = Reading(t=t, source=source, person=person, **fields)
                change = detector.update(reading)
                yield reading
                if change:
                    yield change
            if self._pending_gestures:
                yield from self._emit_gestures(t)


def _generate_times(start: float, seconds: float, rate: float) -> Iterator[float]:
    return (round(start + index / rate, 6) for index in range(math.ceil(round(seconds * rate, 4))))
