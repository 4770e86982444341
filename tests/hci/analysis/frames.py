"""Readings for tests that need no recognizer."""

from hci.analysis.aggregation import Spans
from recognizer.emotions import EMOTIONS
from recognizer.messages import Head, Reading


def make_reading(emotion, t=0.0, person=1, primary=True, source="a.mp4", box=(10, 40, 30, 40)):
    """Return a reading of `emotion`, or an unsure one for None."""
    return Reading(
        t=t,
        source=source,
        person=person,
        primary=primary,
        box=box,
        scores={name: 0.94 if name == emotion else 0.01 for name in EMOTIONS} if emotion else None,
        emotion=emotion,
        unsure=None if emotion else "too_dark",
        head=Head(yaw=-5.5, pitch=2, roll=-3, facing=True) if emotion else None,
    )


def make_spans(frames, source="a.mp4"):
    """Return the spans of `{t: {person: emotion}}`; the first person of a frame is its primary one."""
    spans = Spans(source)
    for t, people in frames.items():
        spans.add(
            t, [make_reading(people[person], t, person, primary=index == 0) for index, person in enumerate(people)]
        )
    return spans
