from pathlib import Path

import cv2
import numpy as np
import pytest

from recognizer.models.onnx_model import DEFAULT_BUNDLE, OnnxModel
from recognizer.profiles.feature_maps import fit_feature_map, load_feature_map
from tests.faces import get_clip_frame

RELEASED_FINGERPRINTS = {"face": ["52305f91", "601a4323"], "seen": ["62257ce8", "f652d87a"]}


def test_fit_recovers_affine_map():
    rng = np.random.default_rng(0)
    sources, expected = rng.normal(1, 1, (500, 4)), rng.normal(0, 1, (5, 2))
    actual = fit_feature_map(sources, sources @ expected[:-1] + expected[-1])
    np.testing.assert_allclose(actual, expected, atol=0.1)


@pytest.mark.parametrize("kind", RELEASED_FINGERPRINTS)
def test_bundled_model_has_map_to_each_released_model(kind):
    """After retraining, run `python -m scripts.fit_feature_maps DATA`."""
    fingerprint, feature_count = DEFAULT_BUNDLE.get_model(kind).signature
    for released in set(RELEASED_FINGERPRINTS[kind]) - {fingerprint}:
        assert load_feature_map(fingerprint, released).shape == (feature_count + 1, 256)


def test_mapped_features_are_nearest_to_released_features_of_same_face():
    frames = (get_clip_frame(name)[115:330, 205:420, 1] for name in ("neutral", "happy", "surprise", "angry", "sad"))
    crops = np.array([cv2.resize(frame, (48, 48), interpolation=cv2.INTER_AREA) for frame in frames])[:, None]
    model, released = (
        DEFAULT_BUNDLE.get_model("face"),
        OnnxModel(Path(__file__).parents[1] / "released/0.1.0/face.onnx"),
    )
    feature_map = load_feature_map(model.signature.fingerprint, released.signature.fingerprint)
    mapped = model.infer(crops).features @ feature_map[:-1] + feature_map[-1]
    distances = np.linalg.norm(mapped[:, None] - released.infer(crops).features, axis=2)
    assert distances.argmin(1).tolist() == list(range(len(crops)))
