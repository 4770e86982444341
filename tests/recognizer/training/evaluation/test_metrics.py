"""The figures, on cases worked out by hand, and the simulated masks and lightings."""

import json
from zipfile import ZipFile

import cv2
import numpy as np
import pytest

from recognizer import EMOTIONS, Recognizer
from recognizer.messages import Reading
from recognizer.sources import Frame
from recognizer.training.datasets.base import Item
from recognizer.training.datasets.landmarks import detect_frame_landmarks
from recognizer.training.datasets.scenes import read_scenes
from recognizer.training.evaluation.detection_metrics import evaluate_scenes
from recognizer.training.evaluation.evaluator import Prediction
from recognizer.training.evaluation.metrics import compute_metrics
from recognizer.training.evaluation.synthetic_masks import STYLES, Mask
from recognizer.training.evaluation.synthetic_video import STOPS, simulate_lighting
from tests.datasets import load_emotion_images


def make_prediction(truth, answer, confidence=0.9):
    scores = np.array([confidence if name == answer else (1 - confidence) / 6 for name in EMOTIONS])
    return Prediction(Item("", "test", truth, np.zeros(0), groups={"side": truth[0]}), scores if answer else None)


def test_metrics_match_hand_computed_values():
    happy = [make_prediction("happy", "happy"), make_prediction("happy", "happy"), make_prediction("happy", None)]
    result = compute_metrics([*happy, make_prediction("sad", "happy", 0.5), make_prediction("sad", "sad")])
    assert result["accuracy"] == 3 / 5 and result["mean_recall"] == pytest.approx((2 / 3 + 1 / 2) / 2)
    assert result["classes"]["sad"] == pytest.approx({"count": 2, "precision": 1, "recall": 1 / 2, "f1": 2 / 3})
    assert result["confusion"][3] == [0, 0, 0, 2, 0, 0, 0, 1]
    assert result["calibration_error"] == pytest.approx((3 * 0.1 + 0.5) / 4)
    assert result["groups"]["side"]["s"] == {"count": 2, "accuracy": 0.5}
    assert compute_metrics([])["accuracy"] is None and json.dumps(result, allow_nan=False)


@pytest.mark.parametrize("style", STYLES)
def test_mask_covers_nose_and_mouth_but_not_eyes(style):
    bare = cv2.cvtColor(load_emotion_images()["happy"], cv2.COLOR_BGR2GRAY)
    points = detect_frame_landmarks(bare)
    indices = points.imag.round().astype(int), points.real.round().astype(int)
    marked = bare.copy()
    marked[indices] ^= 32
    mask = Mask(style, np.random.default_rng(0))
    differences = abs(mask.on(marked, points)[indices].astype(int) - mask.on(bare, points)[indices])
    assert (differences[:2] > 28).all() and (differences[2:] <= 1).all()


def test_lighting_changes_frames_but_not_events():
    ramp = np.tile(np.linspace(60, 200, 200).astype(np.uint8)[:, None], 200)
    clip = [Frame(ramp, 0), Frame(ramp[::-1].copy(), 0.1)]
    lit = {name: list(simulate_lighting(clip, name, np.random.default_rng(0)))[1] for name in STOPS}
    assert lit["normal"].events.size and all(np.array_equal(f.events, lit["normal"].events) for f in lit.values())
    assert abs(lit["normal"].image.astype(int) - clip[1].image).mean() < 3
    assert (lit["overexposed"].image == 255).mean() > 0.5
    assert lit["low"].image.mean() < 30 and lit["low"].image[100].std() > 1
    assert (lit["HDR"].image == 255).mean() > 0.2 and (lit["HDR"].image < 40).mean() > 0.3


def test_scene_metrics_count_large_confident_faces_and_false_positives(tmp_path):
    recognizer, photo = Recognizer(), load_emotion_images()["neutral"]
    (box,) = [message.box for message in recognizer.process(photo, 0) if isinstance(message, Reading)]

    def make_face_label(box, score=0.9):
        return {"box": box, "score": score, "landmarks": [0] * 10, "masked": False}

    missed, small, doubtful = (
        make_face_label([0, 0, 90, 90]),
        make_face_label([0, 0, 20, 20]),
        make_face_label([500, 0, 90, 90], 0.6),
    )
    scenes = [(photo, [make_face_label(box), missed, small, doubtful]), (photo, []), (photo * 0, []), (photo * 0, [])]
    with ZipFile(tmp_path / "scenes.zip", "w") as archive:
        for i, (image, _) in enumerate(scenes):
            archive.writestr(f"{i}.jpg", cv2.imencode(".jpg", image)[1].tobytes())
        rows = [{"file": f"{i}.jpg", "photo": "", "faces": faces} for i, (_, faces) in enumerate(scenes)]
        archive.writestr("labels.jsonl", "\n".join(map(json.dumps, rows)))
    result = evaluate_scenes(read_scenes(tmp_path / "scenes.zip", "test"), recognizer)
    assert (result["faces"], result["found"], result["false_face"]) == (2, 0.5, 1 / 3)
