from unittest.mock import patch

import cv2
import numpy as np
import pytest

from recognizer import Settings
from recognizer.detection.face_detector import FaceDetector
from tests.faces import RecognizerHarness, compose_frame, get_clip_frame, read_frames, run_recognizer
from tests.people import create_portrait


@pytest.fixture(scope="module")
def portraits():
    return create_portrait(0, "happy"), create_portrait(1)


@pytest.mark.parametrize("width", [640, 1920])
def test_six_faces_of_a_sixteenth_of_the_width_are_found(head, width):
    gallery = compose_frame(*((head, 60 + 200 * (i % 3), 80 + 200 * (i // 3), 40 / 180) for i in range(6)))
    harness = RecognizerHarness().show(cv2.resize(gallery, (width, width * 3 // 4)), 0.5)
    assert len(harness.of("person.entered")) == 6
    assert [r.primary for r in harness.of("reading")[-6:]].count(True) == 1


def test_face_that_fills_image_is_found():
    reading = RecognizerHarness().show(get_clip_frame("happy")[140:310, 225:400]).last
    assert (reading.emotion, reading.head.facing) == ("happy", True)


def test_fast_movement_keeps_id(head):
    harness = RecognizerHarness().show(
        lambda progress: compose_frame((head, round(220 + 220 * np.sin(progress * 12)), 90, 0.6)), 2
    )
    assert {(r.person, r.emotion) for r in harness.of("reading")} == {(1, "neutral")}


@pytest.mark.parametrize("y_offset", [0, 40, 150])
@pytest.mark.parametrize("seconds", [1.5, 4])
def test_crossing_people_keep_their_ids(portraits, y_offset, seconds):
    def render_crossing(progress):
        step = round(progress * 440)
        return compose_frame(
            (portraits[0][40:, 45:195], 20 + step, 40, 0.7), (portraits[1][40:, 45:195], 460 - step, 40 + y_offset, 0.7)
        )

    harness = (
        RecognizerHarness().show(render_crossing(0), 0.2).show(render_crossing, seconds).show(render_crossing(1), 0.5)
    )
    first, last = (
        sorted(readings, key=lambda r: r.box[0]) for readings in (harness.of("reading")[:2], harness.of("reading")[-2:])
    )
    assert [r.person for r in last] == [r.person for r in reversed(first)]
    assert len(harness.of("person.entered")) == 2


@pytest.mark.parametrize("gap_s", [0, 0.3, 2])
def test_new_face_at_same_position_gets_new_id_and_no_calibration(portraits, gap_s):
    harness = RecognizerHarness().show(compose_frame((portraits[0], 200, 90, 1)), 1)
    harness.recognizer.calibrate()
    harness.show(compose_frame((portraits[0], 200, 90, 1)), 2.5)
    if gap_s:
        harness.show(compose_frame(), gap_s)
    harness.show(newcomer := compose_frame((portraits[1], 200, 90, 1)), 0.5)
    first = next(r for r in harness.of("reading") if r.person == 2)
    assert first.scores == pytest.approx(RecognizerHarness().show(newcomer).last.scores, abs=0.1)
    assert [m.person for m in harness.of("person.left")] == [1]


def test_brief_occlusion_keeps_id(head):
    image = compose_frame((head, 160, 50, 1))
    harness = RecognizerHarness().show(image, 1).show(compose_frame(), 0.5).show(image, 1)
    assert (harness.last.person, harness.last.emotion, harness.changes) == (1, "neutral", ["neutral"])


def test_hand_passing_over_face_keeps_id():
    def render_wave(progress):
        return cv2.ellipse(
            get_clip_frame("neutral"), (round(150 + progress * 340), 220), (45, 110), 0, 0, 360, (120, 150, 200), -1
        )

    harness = (
        RecognizerHarness()
        .show(get_clip_frame("neutral"), 0.5)
        .show(render_wave, 1.5)
        .show(get_clip_frame("neutral"), 0.5)
    )
    assert {r.person for r in harness.of("reading")} == {1}


def test_faces_outside_region_are_ignored(head):
    harness = RecognizerHarness(settings=Settings(region=(320, 0, 320, 480))).show(
        compose_frame((head, 0, 60, 0.9), (head, 400, 90, 0.6))
    )
    assert [r.box[0] > 320 for r in harness.of("reading")] == [True]


def test_detector_rejects_face_printed_on_clothing(shared):
    assert {m.person for m in run_recognizer(read_frames(shared / "data/clips/help.mkv")) if m.type == "reading"} == {1}


def test_two_people_turning_their_heads_keep_their_ids(shared):
    messages = run_recognizer(read_frames(shared / "data/clips/head-pose-face-detection-female-and-male.gif"))
    assert {m.person for m in messages if m.type == "reading"} == {1, 2}


def test_static_face_is_redetected_less_often_and_followed_when_it_moves(head):
    harness = RecognizerHarness().show(compose_frame((head, 100, 50, 0.8)), 1)
    with patch.object(FaceDetector, "follow", autospec=True, side_effect=FaceDetector.follow) as follow:
        before = harness.show(compose_frame((head, 100, 50, 0.8)), 2).last
    assert follow.call_count == 10
    for step in (1, 2, 3):
        moved = harness.show(compose_frame((head, 100 + 12 * step, 50, 0.8)), 2 / 30).last
        assert (moved.person, moved.box[0]) == (before.person, pytest.approx(before.box[0] + 12 * step, abs=4))
