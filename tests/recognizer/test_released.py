"""Each directory in `released/` was written by the release that it is named after. Do not regenerate the files.

The two models of 0.1.0 are the shipped ones, because its profile holds their checksums. All other models and all
checkpoints are untrained networks with four channels per layer. `tests.poses` supplied the profiles.
"""

from pathlib import Path

import cv2
import pytest
import torch

from hci.cli.commands.convert import convert
from hci.cli.commands.train import train
from recognizer import EMOTIONS, Recognizer, Settings
from recognizer.models.fitted_parameters import FittedParameters
from recognizer.models.onnx_model import OnnxModel
from recognizer.pipeline import PROFILE_MISMATCH_WARNING
from recognizer.training.checkpoints import load_network, migrate_checkpoint
from recognizer.training.evaluation.cue_metrics import read_photo
from tests.datasets import write_image_directories
from tests.faces import RecognizerHarness, get_clip_frame
from tests.poses import read_expression

RELEASE_0_1 = Path(__file__).parent / "released/0.1.0"
RELEASE_0_2 = Path(__file__).parent / "released/0.2.0"
PROFILE = RELEASE_0_1 / "profile.json"


def get_recognized_emotions(recognizer):
    return {emotion for emotion in EMOTIONS if read_expression(recognizer, emotion)[-1].emotion == emotion}


def test_version_1_face_model_gives_emotions_with_current_cues():
    model = RELEASE_0_1 / "face.onnx"
    for emotion in ("neutral", "happy", "angry"):
        old, new = (RecognizerHarness(each).show(get_clip_frame(emotion)).last for each in (model, "face"))
        assert (old.emotion, old.cues["upset"]) == (emotion, new.cues["upset"])


def test_version_1_seen_model_gives_emotions():
    assert RecognizerHarness(RELEASE_0_1 / "seen.onnx").show(get_clip_frame("happy")).last.emotion == "happy"


def test_version_1_profile_works_with_its_original_weights():
    models = [RELEASE_0_1 / f"{kind}.onnx" for kind in ("face", "seen")]
    recognizer = Recognizer(models, settings=Settings(profile=PROFILE))
    assert len(get_recognized_emotions(recognizer)) >= 6 and recognizer.warnings == []


def test_version_1_profile_loses_no_emotion_with_current_weights():
    recognizer = Recognizer(settings=Settings(profile=PROFILE))
    assert get_recognized_emotions(recognizer) >= get_recognized_emotions(Recognizer()) | {"neutral"}
    assert "hci enroll" in recognizer.warnings[0]


@pytest.mark.parametrize("kind", ["face", "look", "proposal"])
def test_migrated_checkpoint_gives_original_outputs(kind):
    old, crops = load_network(RELEASE_0_1 / f"{kind}.pt"), torch.rand(4, 1, 48, 48) * 255
    new = migrate_checkpoint(old).eval()
    with torch.no_grad():
        before, after = old.network(crops), new(crops)
    assert new.shape["local"] and not old.network.shape["local"]
    torch.testing.assert_close(after[:, : before.shape[1]], before, atol=1e-3, rtol=1e-3)


def test_converting_and_fine_tuning_old_checkpoint_keep_its_temperature(tmp_path):
    start = RELEASE_0_1 / "face.pt"
    convert(start, tmp_path / "converted.onnx")
    assert OnnxModel(tmp_path / "converted.onnx").metadata["temperature"] == 0.55
    train("face", [write_image_directories(tmp_path / "photos")], tmp_path, "mine", steps=2, batch=16, start=start)
    temperature = OnnxModel(tmp_path / "mine.onnx").metadata["temperature"]
    assert temperature == load_network(tmp_path / "mine.pt").temperature == pytest.approx(0.55, rel=0.15)
    assert RecognizerHarness(tmp_path / "mine.onnx").show(get_clip_frame("happy")).last.scores.keys() == set(EMOTIONS)


@pytest.mark.parametrize("kind", ["face", "seen"])
def test_version_2_model_and_checkpoint_load_with_their_temperature(kind):
    model_path, checkpoint = RELEASE_0_2 / f"{kind}.onnx", load_network(RELEASE_0_2 / f"{kind}.pt")
    assert (checkpoint.kind, checkpoint.temperature, OnnxModel(model_path).metadata["temperature"]) == (
        kind,
        0.55,
        0.55,
    )
    assert RecognizerHarness(model_path).show(get_clip_frame("happy")).last.scores.keys() == set(EMOTIONS)


def test_version_2_constants_load():
    assert FittedParameters.load(RELEASE_0_2 / "constants.json").detection_threshold == 3.12


def test_version_2_profile_of_two_expressions_loads():
    recognizer = Recognizer(settings=Settings(profile=RELEASE_0_2 / "profile.json"))
    assert get_recognized_emotions(recognizer) >= {"neutral", "happy"}


def test_version_1_profile_keeps_other_people_neutral(shared):
    recognizer, results = Recognizer(settings=Settings(profile=PROFILE)), []
    for path in sorted(shared.glob("data/london/*[02468]_neutral.jpg")):
        results.append(
            (read_photo(recognizer, cv2.imread(str(path))).emotion, PROFILE_MISMATCH_WARNING in recognizer.warnings)
        )
    assert sum(emotion == "neutral" for emotion, _ in results) >= 0.9 * len(results)
    assert any(is_disabled for _, is_disabled in results)
