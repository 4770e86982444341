"""Affine maps from a model's features to those of an earlier release's model, with which its profiles stay usable."""

import numpy as np

from recognizer.arrays import Floats
from recognizer.models.onnx_model import WEIGHTS_DIRECTORY

FEATURE_MAPS_PATH = WEIGHTS_DIRECTORY / "feature_maps.npz"
RIDGE = 0.01
"""The regularization of a map, as a fraction of the mean variance of its inputs."""


def get_feature_map_key(source_fingerprint: str, target_fingerprint: str) -> str:
    return f"{source_fingerprint}_to_{target_fingerprint}"


def fit_feature_map(source_features: Floats, target_features: Floats) -> Floats:
    """Return the ridge regression of [N, T] targets on [N, S] sources, as [S + 1, T]. The last row is the bias."""
    source_mean, target_mean = source_features.mean(0), target_features.mean(0)
    centered = (source_features - source_mean).astype(float)
    gram = centered.T @ centered
    gram += RIDGE * gram.diagonal().mean() * np.eye(len(gram))
    weights = np.linalg.solve(gram, centered.T @ (target_features - target_mean))
    return np.vstack([weights, target_mean - source_mean @ weights])


def load_feature_map(source_fingerprint: str, target_fingerprint: str) -> Floats | None:
    """Return the bundled map between these two models, or None if there is none."""
    key = get_feature_map_key(source_fingerprint, target_fingerprint)
    with np.load(FEATURE_MAPS_PATH) as maps:
        return maps[key].astype(np.float32) if key in maps else None
