from itertools import islice

import cv2
import numpy as np
import pytest

from recognizer.detection.face_detector import FaceDetector
from recognizer.face.sighting import Face
from recognizer.geometry import LANDMARK_TEMPLATE
from recognizer.training.datasets.scenes import read_scenes
from tests.faces import RecognizerHarness, get_clip_frame, read_frames, run_recognizer


def draw_occluder(x, y, width, height):
    image = get_clip_frame("happy")
    image[y : y + height, x : x + width] = (70, 90, 60)
    return image


UNREADABLE_IMAGES = {
    "too_dark": lambda: get_clip_frame("happy") // 60,
    "too_small": lambda: cv2.resize(get_clip_frame("happy"), (64, 48), interpolation=cv2.INTER_AREA),
    "covered": lambda: draw_occluder(312, 60, 160, 320),
}


@pytest.mark.parametrize("reason", UNREADABLE_IMAGES)
def test_unreadable_face_has_reason_and_no_scores(reason):
    harness = RecognizerHarness().show(UNREADABLE_IMAGES[reason](), 0.5)
    assert {(r.emotion, r.unsure, r.scores) for r in harness.of("reading")} == {(None, reason, None)}


def test_change_to_no_emotion_is_reported_only_after_timeout():
    harness = (
        RecognizerHarness()
        .show(get_clip_frame("happy"), 1)
        .show(UNREADABLE_IMAGES["covered"](), 0.6)
        .show(get_clip_frame("happy"), 1)
    )
    assert harness.changes == ["happy"]
    assert harness.show(UNREADABLE_IMAGES["covered"](), 2).changes == ["happy", None]


@pytest.mark.parametrize("reason", ["covered", "out_of_sight"])
def test_scores_are_null_while_face_is_unreadable(reason):
    harness = (
        RecognizerHarness()
        .show(get_clip_frame("happy"), 1)
        .show(UNREADABLE_IMAGES.get(reason, lambda: get_clip_frame("nobody"))(), 0.5)
    )
    assert (harness.last.person, harness.last.unsure, harness.last.scores) == (1, reason, None)
    assert harness.show(get_clip_frame("happy"), 0.5).last.scores["happy"] > 0.5


def test_ambiguous_face_keeps_updating_scores():
    harness = RecognizerHarness(
        lambda sight: dict.fromkeys(("happy", "sad", "angry", "fear"), 1) | {"neutral": sight.t}
    ).show(get_clip_frame("happy"), 0.5)
    assert {r.unsure for r in harness.of("reading")} == {"ambiguous"}
    assert harness.last.scores["neutral"] > harness.of("reading")[0].scores["neutral"]


def test_half_occluded_face_in_dim_light_has_no_scores(shared):
    readings = [m for m in run_recognizer(read_frames(shared / "data/cases/covered.mp4")[:90]) if m.type == "reading"]
    assert {(r.person, r.unsure, r.scores) for r in readings if r.t > 2.5} == {(1, "covered", None)}


def test_face_at_a_fifth_of_the_brightness_is_read():
    assert RecognizerHarness().show(get_clip_frame("happy") // 5).last.emotion == "happy"


def test_masked_face_is_flagged_and_still_read():
    outline = np.array([[232, 215], [312, 205], [392, 215], [380, 300], [312, 345], [245, 300]])
    reading = RecognizerHarness().show(cv2.fillPoly(get_clip_frame("angry"), [outline], (225, 200, 160)), 0.5).last
    assert (reading.masked, reading.emotion) == (True, "angry")
    assert not RecognizerHarness().show(get_clip_frame("angry")).last.masked


def test_increasing_yaw_clears_facing_and_then_rejects_face():
    class TurnedDetector(FaceDetector):
        nose_offset = 0.0

        def refine_detection(self, image, pose):
            face = super().refine_detection(image, pose)
            landmarks = face.pose.centre + face.pose.axis * (LANDMARK_TEMPLATE + np.eye(5)[2] * self.nose_offset)
            return face._replace(yaw=Face.from_landmarks(landmarks, (0, 0, 1, 1), 1).yaw)

    harness = RecognizerHarness(finder=(detector := TurnedDetector()))
    results = []
    for detector.nose_offset in (0, 0.11, -0.25):
        reading = harness.show(get_clip_frame("happy"), 0.7).last
        results.append((np.sign(reading.head.yaw), reading.head.facing, reading.unsure))
    assert results == [(0, True, None), (1, False, None), (-1, False, "turned_away")]


def test_real_turned_head_is_not_facing_and_mirroring_negates_yaw(shared):
    frames = read_frames(shared / "data/clips/head-pose-face-detection-female-and-male.gif")[10:30]

    def get_outer_heads(frames):
        readings = sorted((m for m in run_recognizer(frames) if m.type == "reading"), key=lambda m: m.box[0])
        return readings[0].head, readings[-1].head

    turned, frontal = get_outer_heads(frames)
    mirrored = get_outer_heads([(image[:, ::-1], t) for image, t in frames])[1]
    assert (turned.facing, frontal.facing) == (False, True)
    assert turned.yaw < -22 < 22 < mirrored.yaw


@pytest.fixture(scope="module")
def side_and_frontal_readings(shared):
    """Readings of real faces whose nose reaches past an eye, and of frontal ones."""
    side, front = [], []
    for scene in islice(read_scenes(shared / "data/scenes.zip", "test"), 220):
        readings = RecognizerHarness().show(cv2.resize(scene.image, None, fx=2.5, fy=2.5)).of("reading")
        for face in (face for face in scene.faces if face.score >= 0.8 and face.box[2] >= 16 and not face.masked):
            eye, other, nose = face.landmarks[:3]
            nose_offset = abs(((nose - eye) / (other - eye)).real - 0.5)
            group = side if nose_offset >= 0.5 else front if nose_offset < 0.15 else []
            matching = (r for r in readings if np.abs(np.array(r.box) / 2.5 - face.box).max() < face.box[2] / 3)
            group += matching
    assert len(side) > 10 and len(front) > 50
    return side, front


def test_most_real_side_views_are_not_facing_and_no_frontal_face_is_turned_away(side_and_frontal_readings):
    side, front = side_and_frontal_readings
    assert sum(not reading.head.facing for reading in side) > 0.7 * len(side)
    assert not any(reading.unsure == "turned_away" for reading in front)


@pytest.mark.xfail(strict=True, reason="most of these are half profiles, which are read")
def test_most_real_side_views_are_turned_away(side_and_frontal_readings):
    side, _ = side_and_frontal_readings
    assert sum(reading.unsure == "turned_away" for reading in side) > len(side) / 2


@pytest.mark.parametrize("bottom", [0.12, 0.2])
@pytest.mark.parametrize("half_width", [0.45, 0.55])
def test_face_with_mouth_below_frame_is_masked_and_not_a_closeup_eye(bottom, half_width):
    image = get_clip_frame("happy")
    center, size = (face := FaceDetector().find(image)[0]).pose.centre, face.size
    left, top, right, lower = (
        round(value)
        for value in (
            center.real - half_width * size,
            center.imag - 0.5 * size,
            center.real + half_width * size,
            center.imag + bottom * size,
        )
    )
    reading = RecognizerHarness().show(cv2.resize(image[top:lower, left:right], None, fx=2, fy=2)).last
    assert reading.masked and reading.head and "smile" not in reading.cues


@pytest.mark.parametrize("name", ["too_close.png", "mouth_out_of_frame.jpg"])
def test_case_files_with_mouth_below_frame_are_masked(shared, name):
    reading = RecognizerHarness().show(cv2.imread(str(shared / "data/cases" / name))).last
    assert reading.masked and reading.head and "smile" not in reading.cues
