"""SEEN alone and beside the face CNN, through the shipped weights."""

from pathlib import Path

import numpy as np
import pytest
import torch

from recognizer import Recognizer
from recognizer.analyzers.inference import MovementFusion
from recognizer.arrays import EVENT
from recognizer.detection.face_detector import FaceDetector
from recognizer.messages import Head
from recognizer.models.output_layout import EYE_MOVEMENTS, MOVEMENTS
from recognizer.seen.eye_inference import EyeSelector
from recognizer.seen.model import SeenModel
from recognizer.training.checkpoints import load_network
from recognizer.training.evaluation.synthetic_video import simulate_closeup
from recognizer.training.export.quantization import synthesize_examples
from tests.faces import RecognizerHarness, get_clip_frame, read_frames, run_recognizer

EYE_CUES = {"upset", "frown", "brow_raise", "eyes_closed", "valence", "arousal"}


def detect_eye(image):
    return FaceDetector().find(image)[0].eye


def render_closeup(face):
    return simulate_closeup(get_clip_frame(face), detect_eye(get_clip_frame(face)))


def test_close_up_eye_reports_only_eye_cues():
    reading = RecognizerHarness().show(render_closeup("neutral"), 1).last
    assert (reading.emotion, reading.head, reading.cues.keys()) == ("neutral", None, EYE_CUES)
    assert max(reading.cues[name] for name in ("upset", "frown", "brow_raise", "eyes_closed")) < 0.5


def test_seen_on_whole_face_adds_only_attention():
    assert RecognizerHarness("seen").show(get_clip_frame("neutral")).last.cues.keys() == EYE_CUES | {"attention"}


@pytest.mark.parametrize(
    ("face", "cue"),
    [("angry", "frown"), ("angry", "upset"), ("surprise", "brow_raise")],
)
def test_close_up_eye_reports_brow_cues(face, cue):
    assert RecognizerHarness().show(render_closeup("neutral"), 3).show(render_closeup(face), 1.5).last.cues[cue] >= 0.5


@pytest.mark.parametrize(("clip", "blinks"), [("HAP", 1), ("NEU", 1), ("SAD", 1), ("ANG", 0)])
def test_close_up_eye_reports_blinks_and_keeps_id(shared, clip, blinks):
    frames = read_frames(shared / f"data/clips/1001_DFA_{clip}_XX.flv")
    messages = run_recognizer((simulate_closeup(image, detect_eye(image)), t) for image, t in frames)
    assert [m.name for m in messages if m.type == "gesture"] == ["blink"] * blinks
    assert {m.person for m in messages if m.type == "reading"} == {1}


def test_bundled_model_agrees_with_its_checkpoint():
    network, model = load_network(Path(__file__).parents[3] / "checkpoints/seen.pt").network, SeenModel()
    examples = synthesize_examples(network, "seen")
    with torch.no_grad():
        expected = network(*(torch.tensor(np.concatenate(part)).float() for part in zip(*examples, strict=True)))
    predicted = [model.scores(frames[0], events[0]).argmax() for frames, events in examples]
    assert np.mean(expected[:, :7].argmax(1).numpy() == predicted) >= 0.97


def test_sensor_events_are_used_and_none_are_simulated_for_webcam():
    image, random = get_clip_frame("neutral"), np.random.default_rng(0)
    events = np.zeros(100_000, EVENT)
    events["x"], events["y"], events["on"] = (random.integers(end, size=len(events)) for end in (640, 480, 2))
    webcam, davis = Recognizer("seen"), Recognizer("seen")
    assert webcam.process(image, 0)[1].scores != davis.process(image, 0, events)[1].scores
    assert webcam.preview().events is None and (davis.preview().events != 127).any()


@pytest.mark.parametrize(
    ("yaw", "clipped_column", "expects_right_eye"),
    [(0, None, False), (-10, None, False), (-30, None, True), (0, 0, True), (0, 24, False)],
)
def test_nearer_or_better_exposed_eye_is_selected(yaw, clipped_column, expects_right_eye):
    face, crop = FaceDetector().find(get_clip_frame("neutral"))[0], np.full((48, 48), 120, np.uint8)
    if clipped_column is not None:
        crop[:, clipped_column : clipped_column + 24] = 255
    eye = EyeSelector().update(face, crop, Head(yaw=yaw, pitch=0, facing=True))
    assert (eye.mirrored, eye.pose.centre.real > face.pose.centre.real) == (expects_right_eye, expects_right_eye)
    assert eye.pose.centre.imag == pytest.approx(face.eye.centre.imag, abs=0.05 * face.size)


def test_movement_fusion_does_not_delay_face_movements():
    fusion, column = MovementFusion(seen_weight=0.5), MOVEMENTS.index("eyes_closed")
    eye_movements = np.full(len(EYE_MOVEMENTS), -1.0)
    before, after = (fusion.update(np.full(len(MOVEMENTS), logit), eye_movements) for logit in (-3.0, 1.0))
    assert (before[column], after[column], after[-1]) == (-2, 2, 1)
