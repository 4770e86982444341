"""Cues and gestures on real images, with the bundled models."""

import cv2
import numpy as np
import pytest

from recognizer import Recognizer, Settings
from recognizer.detection.face_detector import FaceDetector
from recognizer.training.datasets.blendshape_labels import MotionLabels
from recognizer.training.datasets.discovery import find_datasets
from recognizer.training.evaluation import cue_metrics, synthetic_video
from recognizer.training.evaluation.synthetic_video import HeadMotion, build_portrait_puppets
from recognizer.vocabulary import CUES, MOUTH_CUES
from tests.faces import RecognizerHarness, get_clip_frame, read_frames, run_recognizer


def get_active_cues(reading):
    return {name for name, value in reading.cues.items() if value >= 0.5} - {"valence", "arousal"}


def list_gesture_names(messages):
    return [message.name for message in messages if message.type == "gesture"]


@pytest.mark.parametrize(
    ("face", "expected_cues"),
    [("neutral", set()), ("happy", {"smile"}), ("angry", {"upset"}), ("surprise", {"mouth_open", "brow_raise"})],
)
def test_photo_has_every_cue_and_only_expected_ones_are_active(face, expected_cues):
    reading = RecognizerHarness().show(get_clip_frame(face)).last
    assert reading.cues.keys() == CUES.keys()
    assert get_active_cues(reading) - {"frown"} == expected_cues | {"attention"}


@pytest.mark.parametrize(("face", "cue"), [("surprise", "brow_raise"), ("angry", "frown")])
def test_brow_cue_activates_after_neutral_baseline(face, cue):
    harness = RecognizerHarness().show(get_clip_frame("neutral"), 3)
    assert get_active_cues(harness.last) == {"attention"}
    assert cue in get_active_cues(harness.show(get_clip_frame(face), 1).last)


def test_cues_correlate_with_labels_on_fairface(shared):
    [fairface] = find_datasets(shared / "data/fairface.zip", shared / "data/face_motion")
    items = [item for item in fairface.items if item.split == "test"][:400]
    assert min(cue_metrics.compute_correlations(cue_metrics.read_photos(Recognizer(), items)).values()) > 0.7


def test_valence_and_arousal_follow_expression():
    neutral, happy, angry = (
        RecognizerHarness().show(get_clip_frame(face)).last.cues for face in ("neutral", "happy", "angry")
    )
    assert happy["valence"] > 0.5 > abs(neutral["valence"]) and angry["valence"] < -0.5
    assert neutral["arousal"] < min(happy["arousal"], angry["arousal"])


@pytest.mark.parametrize("neutral_s", [0, 4])
def test_scowl_stays_upset_for_two_minutes_with_or_without_neutral_start(neutral_s):
    harness = (
        RecognizerHarness(fps=3).show(get_clip_frame("neutral"), neutral_s) if neutral_s else RecognizerHarness(fps=3)
    )
    assert {"upset", "frown"} <= get_active_cues(harness.show(get_clip_frame("angry"), 120).last)


def test_calibration_sets_baseline_until_person_leaves():
    harness = RecognizerHarness().show(get_clip_frame("angry"), 1)
    harness.recognizer.calibrate()
    assert not {"upset", "frown"} & get_active_cues(harness.show(get_clip_frame("angry"), 3).last)
    assert "upset" in get_active_cues(harness.show(get_clip_frame("nobody"), 2).show(get_clip_frame("angry"), 1).last)


def test_cues_are_omitted_while_face_is_out_of_sight():
    harness = RecognizerHarness().show(get_clip_frame("happy"), 1).show(get_clip_frame("nobody"), 0.3)
    assert (harness.last.unsure, harness.last.cues) == ("out_of_sight", {})


@pytest.mark.parametrize("bottom", [250, 260, 270])
def test_mouth_below_frame_is_masked_and_has_no_cues(bottom):
    reading = RecognizerHarness().show(get_clip_frame("happy")[:bottom]).last
    assert reading.masked and not MOUTH_CUES & reading.cues.keys()
    assert {"frown", "eyes_closed", "attention"} <= reading.cues.keys()


@pytest.mark.parametrize("degrees", [-20, 20])
def test_roll_is_positive_clockwise(degrees):
    rotation = cv2.getRotationMatrix2D((312, 220), -degrees, 1)
    tilted = cv2.warpAffine(get_clip_frame("neutral"), rotation, (640, 480), borderMode=cv2.BORDER_REPLICATE)
    upright_roll, tilted_roll = (
        RecognizerHarness().show(image).last.head.roll for image in (get_clip_frame("neutral"), tilted)
    )
    assert tilted_roll - upright_roll == pytest.approx(degrees, abs=4)


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_face_gets_no_emotion_and_a_correct_rotate_hint(quarter_turns):
    harness = RecognizerHarness().show(rotated := np.rot90(get_clip_frame("happy"), quarter_turns), 1)
    assert not any(reading.emotion for reading in harness.of("reading"))
    [hint] = harness.recognizer.warnings
    assert hint.endswith(f"--rotate {90 * quarter_turns}")
    assert RecognizerHarness(settings=Settings(rotate=90 * quarter_turns)).show(rotated).last.emotion == "happy"
    assert harness.show(get_clip_frame("happy"), 1).recognizer.warnings == []


def test_empty_scene_gets_no_hint_and_unnecessary_rotate_does():
    assert RecognizerHarness().show(get_clip_frame("nobody"), 5).recognizer.warnings == []
    assert (
        "leave out --rotate"
        in RecognizerHarness(settings=Settings(rotate=180)).show(get_clip_frame("happy")).recognizer.warnings[0]
    )


@pytest.mark.parametrize("fps", [10, 30])
@pytest.mark.parametrize(
    "motion",
    [
        HeadMotion("nod", "pitch", [-14, 2, -14, 0], [0.25] * 4),
        HeadMotion("shake", "yaw", [14, -14, 14, 0], [0.25] * 4),
        HeadMotion("glance down", "pitch", [-20, -20, 0], [0.3, 1, 0.3]),
        HeadMotion("one turn", "yaw", [25, 0], [0.3, 0.3]),
    ],
    ids=lambda motion: motion.kind,
)
def test_simulated_head_motion_gives_expected_gestures(motion, fps):
    frames = motion.render_frames(build_portrait_puppets(get_clip_frame("neutral"), FaceDetector())[motion.axis], fps)
    assert list_gesture_names(run_recognizer((frame.image, frame.t) for frame in frames)) == motion.gestures


@pytest.fixture(scope="module")
def blink_counts(shared):
    """Return true positives, false negatives and false positives. Each clip must also have `talking`."""
    labels, blinks = MotionLabels([shared / "data/face_motion/clips.npz"]), []
    for path in sorted(shared.glob("data/talk/*.mp4")):
        messages = run_recognizer(frames := read_frames(path))
        assert any("talking" in get_active_cues(m) for m in messages if m.type == "reading"), path.name
        assert set(list_gesture_names(messages)) <= {"blink"}, path.name
        labeled_times = cue_metrics.find_labeled_blinks(labels.of(path.stem)[0], [t for _, t in frames])
        blinks.append(cue_metrics.match_blinks([m.t for m in messages if m.type == "gesture"], labeled_times))
    return np.sum(blinks, 0)


def test_real_blinks_have_90_percent_recall_and_no_false_positives(blink_counts):
    true_positives, false_negatives, false_positives = blink_counts
    assert true_positives >= 9 * false_negatives and not false_positives


def test_real_smile_does_not_activate_talking(shared):
    readings = [m for m in run_recognizer(read_frames(shared / "data/clips/single_face.mp4")) if m.type == "reading"]
    assert set().union(*map(get_active_cues, readings)) - {"eyes_closed"} == {"smile", "attention"}


def test_lowered_neutral_faces_are_not_upset_and_turned_faces_have_only_attention(shared):
    items = [item for item in find_datasets(shared / "data/pointing04.zip")[0].items if item.split == "test"]
    photos = [(p.item.groups, p.reading) for p in cue_metrics.read_photos(Recognizer(), items) if p.reading]
    down = [r for groups, r in photos if groups["tilt"] in ("-30", "-60") and abs(int(groups["pan"])) <= 30]
    assert np.mean([r.emotion != "neutral" or "upset" in get_active_cues(r) for r in down]) <= 0.05
    assert np.mean([r.head.pitch for r in down]) < -8
    away = [reading for _, reading in photos if reading.unsure == "turned_away"]
    assert len(away) > 10 and all(r.cues.keys() == {"attention"} and r.cues["attention"] < 0.5 for r in away)


@pytest.mark.parametrize("light", ["dim", "backlit"])
def test_portraits_of_black_subjects_are_readable_at_a_fifth_of_the_light(shared, light):
    items = [item for item in find_datasets(shared / "data/london")[0].items if item.groups["ethnicity"] == "black"]
    assert len(items) > 10
    for item in items:
        image = next(item.frames()).image
        face = FaceDetector().find(image)[0].pose
        relit_image = (
            synthetic_video.scale_brightness(image, 0.2)
            if light == "dim"
            else synthetic_video.simulate_backlight(image, face, 0.2)
        )
        assert cue_metrics.read_photo(Recognizer(), relit_image).scores, item.name


@pytest.mark.parametrize(
    ("name", "emotion"), [("dim_neutral", "neutral"), ("backlit_smile", "happy"), ("side_lit_smile", "happy")]
)
def test_poor_lighting_gives_expected_emotion(shared, name, emotion):
    assert RecognizerHarness().show(cv2.imread(str(shared / f"data/cases/{name}.jpg"))).last.emotion == emotion


def test_smile_too_close_to_camera_is_masked(shared):
    reading = RecognizerHarness().show(cv2.imread(str(shared / "data/cases/mouth_out_of_frame.jpg"))).last
    assert reading.masked and not MOUTH_CUES & reading.cues.keys()


def test_opaque_lenses_omit_eyes_closed(shared):
    cues = RecognizerHarness().show(cv2.imread(str(shared / "data/cases/sunglasses_shut.jpg"))).last.cues
    assert "eyes_closed" not in cues and {"smile", "attention"} <= cues.keys()
