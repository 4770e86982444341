"""Plugin analyzers and custom emotion models."""

import subprocess
import sys
from typing import ClassVar

import numpy as np
import onnx
import pytest

from recognizer import InputError, Recognizer, Settings
from recognizer.models.onnx_model import WEIGHTS_DIRECTORY
from tests.datasets import save_image
from tests.faces import RecognizerHarness, compose_frame, get_clip_frame


class CallCounter:
    cues: ClassVar = {"count": "How often this instance has been called."}
    gestures: ClassVar = {"third": "It was the third time."}
    call_count = 0

    def update(self, sight):
        self.call_count += 1
        if self.call_count == 3:
            sight.gesture("third")
        return {"count": self.call_count}


def make_analyzer(compute_cues, needs="face"):
    def update(self, sight):
        return compute_cues(sight)

    return type("Mine", (), {"cues": {"mine": "Mine."}, "needs": needs, "update": update})


def test_plugin_instance_is_per_person_and_dropped_on_exit():
    head = get_clip_frame("neutral")[20:400, 160:480]
    one_face, two_faces = compose_frame((head, 20, 60, 0.8)), compose_frame((head, 20, 60, 0.8), (head, 340, 60, 0.8))
    harness = RecognizerHarness(analyzers=[CallCounter], fps=15).show(one_face, 1).show(two_faces, 1)
    first, second = (reading.cues["count"] for reading in harness.of("reading")[-2:])
    assert first == 30 > 15 >= second
    assert [(m.person, m.name) for m in harness.of("gesture")] == [(1, "third"), (2, "third")]
    assert harness.show(compose_frame(), 2).show(one_face, 0.4).last.cues["count"] <= 6


def test_plugin_runs_only_with_consent_and_is_reset_on_withdrawal():
    harness = RecognizerHarness(analyzers=[CallCounter], settings=Settings(mode="by-consent")).show(
        get_clip_frame("happy"), 1
    )
    assert (harness.last.cues, harness.of("gesture")) == ({}, [])
    assert harness.last.head.facing
    for _ in range(2):
        harness.recognizer.consent(1)
        assert harness.show(get_clip_frame("happy")).last.cues.items() >= {"count": 1}.items()
        harness.recognizer.consent(None)
        assert harness.show(get_clip_frame("happy")).last.cues == {}


def test_plugin_receives_built_in_cues_and_can_extract_crops():
    def check_crops(sight):
        assert (sight.crop.shape, sight.cut(64).shape, sight.cut(32, colour=True).shape) == (
            (48, 48),
            (64, 64),
            (32, 32, 3),
        )
        return {"mine": sight.cues["smile"] * (sight.emotion == "happy")}

    for image in (get_clip_frame("happy"), get_clip_frame("happy")[..., 1]):
        cues = RecognizerHarness(analyzers=[make_analyzer(check_crops)]).show(image).last.cues
        assert cues["mine"] == cues["smile"] > 0.5


@pytest.mark.parametrize(("needs", "called"), [("head", True), ("face", True), ("mouth", False)])
def test_plugin_is_called_only_while_its_required_region_is_visible(needs, called):
    reading = (
        RecognizerHarness(analyzers=[make_analyzer(lambda sight: {"mine": 1}, needs)])
        .show(get_clip_frame("happy")[:265])
        .last
    )
    assert ("mine" in reading.cues) == called


@pytest.mark.parametrize(
    ("compute_cues", "message"),
    [
        (lambda s: 1 / 0, "ZeroDivisionError"),
        (lambda s: {"other": 1}, "'other'"),
        (lambda s: s.gesture("wink"), "'wink'"),
        (lambda s: s.gesture("wink", duration=-1), "duration"),
    ],
)
def test_failing_plugin_warns_once_and_other_analyzers_continue(compute_cues, message):
    harness = RecognizerHarness(analyzers=[make_analyzer(compute_cues), CallCounter]).show(get_clip_frame("happy"), 0.5)
    [warning] = harness.recognizer.warnings
    assert "Mine failed" in warning and message in warning
    assert harness.last.emotion == "happy" and {"smile", "count"} <= harness.last.cues.keys() - {"mine", "other"}
    assert [m.name for m in harness.of("gesture")] == ["third"]


@pytest.mark.parametrize("value", [None, float("nan"), np.float32("inf")])
def test_non_finite_cue_is_omitted(value):
    assert (
        "mine"
        not in RecognizerHarness(analyzers=[make_analyzer(lambda sight: {"mine": value})])
        .show(get_clip_frame("happy"))
        .last.cues
    )


@pytest.mark.parametrize(
    ("analyzers", "message"),
    [
        ([CallCounter()], "not an instance"),
        ([CallCounter, CallCounter], "is taken"),
        ([type("Mute", (), {"update": print})], "declares no cues"),
        ([type("Idle", (), {"cues": {"a": ""}})], "no method update"),
        ([type("Loud", (CallCounter,), {"cues": {"Big Smile": ""}})], "small letters"),
        ([make_analyzer(print, "nose")], "needs must be"),
    ],
)
def test_invalid_analyzer_is_rejected_at_construction(analyzers, message):
    with pytest.raises(InputError, match=message):
        Recognizer(analyzers=analyzers)


def predict_mostly_sad(sight):
    return {"Sadness": 80, "neutral": 10, "contempt": 10}


def test_custom_model_sets_emotion_and_built_in_cues_remain():
    reading = RecognizerHarness(predict_mostly_sad).show(get_clip_frame("happy")).last
    assert (reading.emotion, reading.scores["sad"]) == ("sad", pytest.approx(8 / 9, abs=0.01))
    assert reading.cues["smile"] > 0.5


def test_custom_models_are_fused_by_weight():
    def predict_happy(sight):
        return {"happy": 0.9, "sad": 0.1}

    def predict_sad(sight):
        return {"happy": 0.1, "sad": 0.9}

    def compute_odds(*models):
        scores = RecognizerHarness(list(models)).show(get_clip_frame("neutral")).last.scores
        return scores["happy"] / scores["sad"]

    assert compute_odds(predict_happy, predict_sad, lambda sight: None) == pytest.approx(1, abs=0.01)
    assert compute_odds(predict_happy, predict_happy, predict_happy, predict_sad) == pytest.approx(3, abs=0.02)
    predict_sad.weight = 3
    assert compute_odds(predict_happy, predict_sad) == pytest.approx(1 / 3, abs=0.01)
    assert compute_odds("auto", predict_sad) < compute_odds("auto", predict_happy)
    assert RecognizerHarness(["auto", predict_sad]).show(get_clip_frame("neutral")).last.scores["neutral"] < 0.5


@pytest.mark.parametrize("invalid_output", [[0.1] * 7, {"happy": -3.0, "sad": 4.0}, {"glad": 1}])
def test_custom_model_with_invalid_output_warns_and_is_skipped(invalid_output):
    harness = RecognizerHarness(["face", lambda sight: invalid_output]).show(get_clip_frame("happy"))
    assert harness.last.scores == RecognizerHarness("face").show(get_clip_frame("happy")).last.scores
    assert len(harness.recognizer.warnings) == 1


def test_onnx_file_without_metadata_runs_through_a_function_on_the_command_line(tmp_path):
    model = onnx.load(WEIGHTS_DIRECTORY / "face.onnx")
    del model.metadata_props[:]
    onnx.save(model, tmp_path / "plain.onnx")
    with pytest.raises(InputError, match="wrap it in a function"):
        Recognizer(tmp_path / "plain.onnx")
    (tmp_path / "mine.py").write_text("""
import numpy, onnxruntime, recognizer
session = onnxruntime.InferenceSession("plain.onnx")
def predict_scores(sight):
    logits = session.run(None, {session.get_inputs()[0].name: sight.crop[None, None]})[0][0]
    return dict(zip(recognizer.EMOTIONS, numpy.exp(logits)))
""")
    save_image(tmp_path / "me.png", get_clip_frame("happy"))
    command = [sys.executable, "-m", "hci", "analyze", "me.png", "--model", "mine.py:predict_scores"]
    assert '"emotion":"happy"' in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
