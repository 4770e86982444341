"""Blinks, winks and yawns from synthetic network outputs, and winks from images."""

from typing import ClassVar

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hci.demo import CLIP
from recognizer.analyzers.face_gestures import ClosureDetector, EyelidSample
from recognizer.detection.face_detector import FaceDetector
from recognizer.geometry import to_grayscale
from recognizer.sources import open_source
from recognizer.training.evaluation.synthetic_video import render_still_video
from tests.faces import run_recognizer
from tests.sights import CROP, interpolate, list_gestures, simulate_sights

OPEN, CLOSED = 0.05, 0.85


@pytest.mark.parametrize(("closed_s", "expected"), [(0.1, ["blink"]), (0.4, ["blink"]), (2, [])])
@pytest.mark.parametrize("open_level", [0.05, 0.25])
def test_only_brief_closure_is_blink(closed_s, expected, open_level):
    sights = simulate_sights(5, lambda t: {"eyes_closed": CLOSED if 1 <= t < 1 + closed_s else open_level})
    assert list_gestures(sights) == expected
    durations = [sight.gesture_durations["blink"] for sight in sights if sight.gestures]
    assert durations == [pytest.approx(closed_s, abs=0.15)] * len(expected)


def test_double_blink_is_two_blinks():
    sights = simulate_sights(3, lambda t: {"eyes_closed": CLOSED if 1 <= t < 1.1 or 1.25 <= t < 1.35 else OPEN})
    assert list_gestures(sights) == ["blink", "blink"]


def test_blink_that_ends_with_lowered_eyes_is_blink():
    points = (1, OPEN), (1.07, CLOSED), (1.14, CLOSED), (1.3, 0.35)
    assert list_gestures(simulate_sights(3, lambda t: {"eyes_closed": interpolate(t, *points)})) == ["blink"]


def test_eyelids_that_follow_head_down_and_up_are_not_blink():
    def get_arguments(t):
        depth = interpolate(t, (1, 0), (1.2, 1), (1.4, 0))
        return {"pitch": -18 * depth, "eyes_closed": OPEN + 0.35 * depth}

    assert "blink" not in list_gestures(simulate_sights(3, get_arguments))


def test_hidden_eyes_give_no_blink():
    sights = simulate_sights(3, lambda t: {"eyes_closed": CLOSED if 1 <= t < 1.2 else OPEN, "eyes_hidden": True})
    assert list_gestures(sights) == []


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.floats(0.01, 1), st.floats(0, 1)), max_size=60))
def test_closures_are_brief_and_do_not_overlap(steps):
    detector, t, previous_end = ClosureDetector(0.2, 0.7), 0, 0
    for interval, value in steps:
        if closure := detector.update(EyelidSample(t := t + interval, value, 0, CROP)):
            assert previous_end <= closure.start < closure.peak.t < t <= closure.start + 0.7 + 1e-9
            assert closure.peak.closure - closure.base.closure >= 0.2
            previous_end = t


@pytest.fixture(scope="module")
def eye_images():
    """Return the demo's face with its eyes open, both closed, and each one closed."""
    with open_source(str(CLIP)) as source:
        opened, closed = (to_grayscale(next(frame for frame in source if frame.t >= t).image).copy() for t in (0.8, 1))
    is_right_half = np.arange(opened.shape[1]) > FaceDetector().find(opened)[0].pose.centre.real
    left, right = np.where(is_right_half, closed, opened), np.where(is_right_half, opened, closed)
    return {"open": opened, "both": closed, "left": left, "right": right}


def list_closure_gestures(images, closed_eyes, closed_s, **options):
    frames = render_still_video((images["open"], 0.5), (images[closed_eyes], closed_s), (images["open"], 0.4))
    messages = run_recognizer(((frame.image, frame.t) for frame in frames), **options)
    return [message.name for message in messages if message.type == "gesture"]


@pytest.mark.parametrize(
    ("closed_eyes", "closed_s", "expected"),
    [("left", 0.27, ["wink"]), ("right", 1, ["wink"]), ("left", 1.7, []), ("both", 0.4, ["blink"])],
)
def test_closure_in_images_is_wink_or_blink(eye_images, closed_eyes, closed_s, expected):
    assert list_closure_gestures(eye_images, closed_eyes, closed_s) == expected


def test_plugin_that_declares_wink_disables_built_in_wink(eye_images):
    class SilentWink:
        gestures: ClassVar = {"wink": "Never reported."}

        def update(self, sight):
            pass

    assert list_closure_gestures(eye_images, "left", 0.4, analyzers=[SilentWink]) == []


@pytest.mark.parametrize(
    ("start", "open_s", "overrides", "expected"),
    [
        (1, 4, {}, ["yawn"]),
        (1, 4, {"eyes_hidden": True}, ["yawn"]),
        (1, 0.8, {}, []),
        (0, 5, {}, []),
        (1, 4, {"smile": 0.9}, []),
        (1, 4, {"eyes_closed": 0.02}, []),
    ],
)
def test_yawn_is_mouth_that_opens_and_stays_open_without_smile_or_wide_eyes(start, open_s, overrides, expected):
    def get_arguments(t):
        return {"eyes_closed": 0.2} | ({"mouth_open": 0.7, **overrides} if start <= t < start + open_s else {})

    sights = simulate_sights(6, get_arguments)
    assert list_gestures(sights) == expected
    assert all(1.5 <= sight.gesture_durations["yawn"] <= sight.t - start for sight in sights if sight.gestures)
