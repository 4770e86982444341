"""The inference stage: batching, calibration, blendshapes and hidden eyes."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from recognizer import Recognizer
from recognizer.models.blendshapes import BlendshapeView
from recognizer.models.face_inference import infer_faces
from recognizer.models.fitted_parameters import LogitCalibration
from recognizer.models.onnx_model import DEFAULT_BUNDLE
from recognizer.models.output_layout import BLENDSHAPES, FACE_ATTRIBUTES, MIRRORED_FACE_ATTRIBUTES
from tests.faces import get_clip_frame


def get_crop(emotion):
    gray = cv2.cvtColor(get_clip_frame(emotion)[115:330, 205:420], cv2.COLOR_BGR2GRAY)
    return cv2.resize(gray, (48, 48), interpolation=cv2.INTER_AREA)


def test_batch_gives_same_outputs_as_single_faces():
    model, flags = DEFAULT_BUNDLE.get_model("face"), [True, False, True]
    crops = [get_crop(emotion) for emotion in ("neutral", "happy", "sad")]
    for crop, flag, batched in zip(crops, flags, infer_faces(model, crops, flags), strict=True):
        for actual, expected in zip(batched, infer_faces(model, [crop], [flag])[0], strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_mirrored_face_swaps_left_and_right_attributes():
    crop = np.hstack([get_crop("neutral")[:, :24], get_crop("surprise")[:, 24:]])
    original, mirrored = infer_faces(DEFAULT_BUNDLE.get_model("face"), [crop, crop[:, ::-1]], [True, True])
    columns = MIRRORED_FACE_ATTRIBUTES[: len(original.movements)]
    np.testing.assert_allclose(mirrored.movements[columns], original.movements, atol=1e-4)
    assert not np.allclose(mirrored.movements, original.movements, atol=1e-2)


@pytest.mark.parametrize("network", ["face", "seen"])
def test_calibration_is_applied_once_to_each_bundled_network(network):
    def compute_logits(calibration):
        parameters = replace(DEFAULT_BUNDLE.parameters, **{network: calibration})
        recognizer = Recognizer(DEFAULT_BUNDLE.with_parameters(parameters))
        recognizer.process(get_clip_frame("happy"), 0)
        return recognizer.ensemble_outputs.outputs[network].logits

    expected = compute_logits(LogitCalibration()) / 2 + np.arange(7)
    np.testing.assert_allclose(compute_logits(LogitCalibration(2, tuple(range(7)))), expected, atol=1e-5)


def test_blendshape_view_omits_hidden_regions():
    logits = np.zeros(len(FACE_ATTRIBUTES), np.float32)
    logits[FACE_ATTRIBUTES.index("browDownLeft")] = np.log(3)
    assert tuple(BlendshapeView(logits, shows_eyes=True, shows_mouth=True)) == BLENDSHAPES
    brows = dict(BlendshapeView(logits, shows_eyes=False, shows_mouth=False))
    assert all(name.startswith("brow") for name in brows)
    assert (brows["browDownLeft"], brows["browDownRight"]) == pytest.approx((0.75, 0.5))
