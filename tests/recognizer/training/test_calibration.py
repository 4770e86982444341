import json
from pathlib import Path

import numpy as np
import pytest

from recognizer import InputError, Recognizer
from recognizer.arrays import softmax
from recognizer.models.fitted_parameters import FittedParameters, LogitCalibration
from recognizer.models.onnx_model import DEFAULT_BUNDLE, WEIGHTS_DIRECTORY
from recognizer.training.calibration.detection import fit_max_head_angle
from recognizer.training.calibration.parameters import UNFITTED_PARAMETERS, fit_parameters
from recognizer.training.calibration.search import bisect_threshold, grid_search
from recognizer.training.calibration.temperature import fit_logit_calibration, fit_temperature
from recognizer.training.calibration.validation_data import ValidationData
from tests.faces import RecognizerHarness, get_clip_frame

VERSION_2_PATH = Path(__file__).parents[1] / "released/0.2.0/constants.json"


def sample_calibrated_logits(count, log_prior=0.0):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (count, 7)) + log_prior
    return logits, np.array([random.choice(7, p=row) for row in softmax(logits)])


@pytest.fixture
def model_directory(tmp_path):
    for model in WEIGHTS_DIRECTORY.glob("*.onnx"):
        (tmp_path / model.name).write_bytes(model.read_bytes())
    return tmp_path


def write_parameters(directory, **overrides):
    values = json.loads((WEIGHTS_DIRECTORY / "constants.json").read_text())
    (directory / "constants.json").write_text(json.dumps(values | overrides))


@pytest.mark.parametrize("expected", [0.5, 1, 2])
def test_temperature_is_recovered_from_many_samples_and_inherited_with_few(expected):
    logits, labels = sample_calibrated_logits(3000)
    assert fit_temperature(logits * expected, labels) == pytest.approx(expected, rel=0.08)
    assert fit_temperature(logits[:5], logits[:5].argmax(1), expected) == pytest.approx(expected, rel=0.25)


def test_calibration_recovers_temperature_and_bias():
    logits, labels = sample_calibrated_logits(2000)
    bias = np.array([-1, 0, 0, 1, 0.5, -0.5, 0])
    calibration = fit_logit_calibration((logits - bias) * 2, labels, np.ones(len(labels)))
    assert calibration.temperature == pytest.approx(2, rel=0.1)
    assert calibration.logit_bias == pytest.approx(bias, abs=0.2)


def test_balanced_sample_weights_favor_rare_classes():
    logits, labels = sample_calibrated_logits(2000, np.array([-3, 0, 0, 2, 2, 0, 0]))
    bias = fit_logit_calibration(logits, labels, 1 / np.bincount(labels)[labels]).logit_bias
    assert bias[0] > bias[1] > bias[3]


def test_searches_return_smallest_sufficient_value_and_middle_of_ties():
    assert bisect_threshold(lambda value: value >= 2.2, 0, 6.4) == pytest.approx(2.25, abs=0.06)
    assert grid_search(range(10), lambda value: not 2 <= value <= 6) == 4


def test_bundled_max_head_angle_matches_its_fit(shared):
    data = ValidationData(shared / "data/pointing04.zip", DEFAULT_BUNDLE.with_parameters(UNFITTED_PARAMETERS))
    assert fit_max_head_angle(data) == pytest.approx(DEFAULT_BUNDLE.parameters.max_head_angle, abs=2)


def test_fitting_without_required_data_raises(shared):
    with pytest.raises(InputError, match="scenes"):
        fit_parameters(shared / "data/london", DEFAULT_BUNDLE, print)


def test_saved_parameters_load_unchanged(tmp_path):
    DEFAULT_BUNDLE.parameters.save(path := tmp_path / "constants.json")
    assert FittedParameters.load(path) == DEFAULT_BUNDLE.parameters


def test_model_directory_uses_its_own_parameters(model_directory):
    image = get_clip_frame("happy")
    write_parameters(model_directory)
    assert RecognizerHarness(str(model_directory)).show(image).last == RecognizerHarness().show(image).last
    write_parameters(model_directory, min_contrast=500)
    assert RecognizerHarness(model_directory).show(image).last.unsure == "too_dark"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (None, r"constants\.json is missing"),
        ({"version": 4}, "later release"),
        ({"face": {"temperature": 0}}, "damaged"),
        ({"seen": {"logit_bias": [0, 1]}}, "damaged"),
        ({"smile_threshold": "high"}, "damaged"),
    ],
)
def test_missing_invalid_or_newer_parameters_are_rejected(model_directory, overrides, message):
    if overrides:
        write_parameters(model_directory, **overrides)
    with pytest.raises(InputError, match=message):
        Recognizer(model_directory)


def test_version_2_parameters_are_migrated():
    stored, parameters = json.loads(VERSION_2_PATH.read_text()), FittedParameters.load(VERSION_2_PATH)
    assert parameters.face == LogitCalibration(1 / stored["face_share"], tuple(stored["crop_balance"]))
    assert parameters.seen == LogitCalibration(1, tuple(stored["eye_balance"]))
    assert parameters.face_cues.upset.margin == stored["upset"]["margin"]
    assert parameters.eye_cues.upset.margin == stored["eye_alone"]["upset"]["margin"]
    assert parameters.eye_cues.eyes_closed_threshold == stored["eyes_closed"]


def test_version_1_directory_gives_readings(model_directory):
    version_2_keys = "seen_moves", "eye_balance", "caution_smiles", "boldness", "eye_alone"
    values = {key: value for key, value in json.loads(VERSION_2_PATH.read_text()).items() if key not in version_2_keys}
    (model_directory / "constants.json").write_text(json.dumps(values | {"version": 1}))
    assert RecognizerHarness(model_directory).show(get_clip_frame("happy")).last.emotion == "happy"
