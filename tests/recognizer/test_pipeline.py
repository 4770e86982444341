import subprocess
import sys

import cv2
import numpy as np
import pytest

from recognizer import EMOTIONS, InputError, Recognizer, Settings
from recognizer.detection.face_detector import FaceDetector
from recognizer.pipeline import NO_BLENDSHAPES_WARNING
from tests.faces import CLIP, RecognizerHarness, get_clip_frame, list_emotions, read_frames, run_recognizer


def test_photo_gives_entry_reading_change_and_tick():
    entered, reading, changed, tick = Recognizer(source="me.jpg").process(get_clip_frame("happy"), 0)
    assert [m.type for m in (entered, reading, changed, tick)] == [
        "person.entered",
        "reading",
        "emotion.changed",
        "tick",
    ]
    assert (reading.emotion, reading.primary, reading.unsure, reading.source) == ("happy", True, None, "me.jpg")
    assert tuple(reading.scores) == EMOTIONS
    assert sum(reading.scores.values()) == pytest.approx(1, abs=1e-3)
    assert (changed.previous, changed.confidence) == (None, reading.scores["happy"])
    x, y, width, height = reading.box
    assert x < 320 < x + width
    assert y < 220 < y + height


def test_same_frames_give_same_messages():
    frames = read_frames(CLIP)[:120]
    assert run_recognizer(frames) == run_recognizer(frames)


def test_one_reading_per_frame_and_ticks_in_empty_room():
    harness = RecognizerHarness().show(get_clip_frame("neutral"), 1).show(get_clip_frame("nobody"), 3)
    (left,) = harness.of("person.left")
    assert [r.t for r in harness.of("reading")] == [i / 30 for i in range(round(left.t * 30))]
    assert {(r.emotion, r.unsure) for r in harness.of("reading") if r.t >= 1} == {(None, "out_of_sight")}
    assert 1.9 < left.t < 2.1
    assert len(harness.of("tick")) == 40


@pytest.mark.parametrize("model", ["auto", "face", "seen"])
def test_real_smile_is_neutral_and_then_happy(shared, model):
    assert list_emotions(run_recognizer(read_frames(shared / "data/clips/single_face.mp4"), model))[:2] == [
        "neutral",
        "happy",
    ]


def test_cut_to_cartoon_ends_with_person_left(shared):
    messages = [m for m in run_recognizer(read_frames(shared / "data/clips/face_noface.mov")) if m.type != "tick"]
    assert messages[-1].type == "person.left"
    assert {m.person for m in messages} == {1}


@pytest.mark.parametrize("model", ["auto", "seen"])
def test_emotion_sequence_is_independent_of_frame_rate(shared, model):
    frames = read_frames(shared / "data/clips/single_face.mp4")
    for stride in (1, 2, 6):
        assert list_emotions(run_recognizer(frames[::stride], model)) == ["neutral", "happy"]


def test_smile_is_reported_within_half_a_second():
    harness = RecognizerHarness().show(get_clip_frame("neutral"), 2).show(get_clip_frame("happy"), 1)
    assert harness.changes == ["neutral", "happy"]
    assert harness.of("emotion.changed")[1].t < 2.5


def test_static_noisy_face_never_changes_emotion():
    noise, face = np.random.default_rng(0).normal(0, 8, (7, 480, 640, 1)), get_clip_frame("neutral")
    frames = np.clip(face + noise, 0, 255).astype(np.uint8)
    harness = RecognizerHarness().show(lambda progress: frames[round(progress * 600) % 7], 20)
    assert (harness.changes, len(harness.of("person.entered"))) == (["neutral"], 1)


def test_neutral_speech_stays_neutral(shared):
    assert list_emotions(run_recognizer(read_frames(shared / "data/clips/1001_DFA_NEU_XX.flv"))) == ["neutral"]


@pytest.mark.parametrize("emotion", ["happy", "angry"])
def test_expression_held_for_two_minutes_keeps_its_label(emotion):
    assert RecognizerHarness(fps=5).show(get_clip_frame(emotion), 120).changes == [emotion]


def test_calibration_applies_only_to_current_person():
    harness = RecognizerHarness().show(get_clip_frame("sad"), 1)
    harness.recognizer.calibrate()
    harness.show(get_clip_frame("sad"), 3).show(get_clip_frame("happy"), 1).show(get_clip_frame("nobody"), 2).show(
        get_clip_frame("sad"), 1
    )
    assert [emotion for emotion in harness.changes if emotion] == ["sad", "neutral", "happy", "sad"]


def test_presence_only_mode_computes_no_emotion():
    harness = RecognizerHarness(settings=Settings(mode="presence-only")).show(get_clip_frame("happy"), 1)
    harness.recognizer.consent(1)
    harness.show(get_clip_frame("happy"), 1)
    assert {(r.scores, r.emotion, r.unsure) for r in harness.of("reading")} == {(None, None, "not_read")}
    assert harness.changes == []


def test_consent_starts_reading_and_withdrawal_stops_it():
    harness = RecognizerHarness(settings=Settings(mode="by-consent")).show(get_clip_frame("happy"), 0.5)
    assert harness.last.scores is None
    harness.recognizer.consent(1)
    assert harness.show(get_clip_frame("happy")).last.emotion == "happy"
    harness.recognizer.consent(None)
    assert harness.show(get_clip_frame("happy")).last.scores is None


def test_interrupt_ends_every_track_and_ids_are_not_reused():
    harness = RecognizerHarness().show(get_clip_frame("neutral"), 0.5)
    assert [m.type for m in harness.recognizer.interrupt(harness.t)] == ["person.left"]
    assert harness.show(get_clip_frame("neutral")).last.person == 2
    assert harness.show(cv2.resize(get_clip_frame("neutral"), (320, 240))).last.person == 3


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_rotated_camera_gives_same_messages_as_upright(degrees):
    tilted = np.rot90(get_clip_frame("happy"), degrees // 90)
    assert run_recognizer([(tilted, 0)], settings=Settings(rotate=degrees)) == run_recognizer(
        [(get_clip_frame("happy"), 0)]
    )


@pytest.mark.parametrize("enabled", [False, True])
def test_blendshapes_from_model_without_them_give_a_warning(enabled):
    harness = RecognizerHarness("seen", settings=Settings(blendshapes=enabled)).show(get_clip_frame("neutral"))
    assert harness.recognizer.warnings == [NO_BLENDSHAPES_WARNING] * enabled
    assert ("blendshapes" in harness.last.model_dump()) == enabled


def test_custom_detector_is_used():
    class MaskReportingDetector(FaceDetector):
        def find(self, image, known=()):
            return [face._replace(masked=1.0) for face in super().find(image, known)]

    assert RecognizerHarness(finder=MaskReportingDetector()).show(get_clip_frame("neutral")).last.masked


LAYOUTS = {
    "grayscale": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY),
    "one channel": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)[..., None],
    "alpha": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2BGRA),
    "column order": np.asfortranarray,
    "negative strides": lambda image: image[::-1, :, ::-1].copy()[::-1, :, ::-1],
    "read-only": lambda image: np.frombuffer(image.tobytes(), np.uint8).reshape(image.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_uint8_layout_gives_same_reading(layout):
    expected, actual = (
        RecognizerHarness().show(image).last for image in (get_clip_frame("happy"), layout(get_clip_frame("happy")))
    )
    assert actual.scores == pytest.approx(expected.scores, abs=0.02)
    assert actual.box == pytest.approx(expected.box, abs=3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (3000, 2, 3), (17, 23, 4)])
def test_degenerate_image_sizes_give_only_a_tick(shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert [m.type for m in Recognizer().process(image, 0)] == ["tick"]


@pytest.mark.parametrize(
    ("image", "expected_message"),
    [
        (None, "NoneType"),
        (np.zeros((9, 9), np.float32), "float32"),
        (np.zeros((3, 48, 48), np.uint8), r"\[3, 48, 48\]"),
        (np.zeros((0, 9), np.uint8), r"\[0, 9\]"),
        (np.zeros((1, 30_000), np.uint8), "20,000"),
    ],
)
def test_invalid_image_raises_input_error(image, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Recognizer().process(image, 0)


@pytest.mark.parametrize(("t", "expected_message"), [(0.5, "backwards"), (float("nan"), "finite"), ("soon", "number")])
def test_invalid_time_raises_input_error_and_keeps_state(t, expected_message):
    recognizer = Recognizer()
    recognizer.process(get_clip_frame("happy"), 1)
    with pytest.raises(InputError, match=expected_message):
        recognizer.process(get_clip_frame("happy"), t)
    assert recognizer.process(get_clip_frame("happy"), 1.1)[0].person == 1


def test_message_types_import_no_vision_library_and_recognizer_no_torch():
    script = """
import sys, hci, recognizer.messages
hci.connect
assert not {"cv2", "onnxruntime"} & set(sys.modules)
recognizer.Recognizer()
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_demo_clip_has_one_person_who_frowns_blinks_and_nods_once():
    messages = run_recognizer(read_frames(CLIP))
    assert [m.person for m in messages if m.type == "person.entered"] == [1]
    assert {m.name for m in messages if m.type == "gesture"} == {"blink", "nod"}
    assert [16.5 < m.t < 18 for m in messages if m.type == "gesture" and m.name == "nod"] == [True]
    assert min(m.cues["frown"] for m in messages if m.type == "reading" and 10 < m.t < 12) >= 0.5
