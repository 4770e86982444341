"""Fitting each emotion model's temperature and class prior, and the fusion weights."""

from collections.abc import Sequence

import numpy as np

from recognizer.arrays import Floats
from recognizer.emotions import EMOTIONS
from recognizer.models.fitted_parameters import FittedParameters, LogitCalibration
from recognizer.models.fusion import NetworkName
from recognizer.training.calibration.search import grid_search
from recognizer.training.calibration.temperature import compute_log_loss, fit_logit_calibration, fit_temperature
from recognizer.training.calibration.validation_data import Example, ValidationData, get_both_outputs
from recognizer.training.datasets.base import MOTION

DATASET_WEIGHTS = 1, 0.25, 0.5
"""Of FER+, CREMA-D and Pointing'04. CREMA-D's acting is mild, so more of it makes calm faces read as negative."""
BALANCE_EXPONENT = 0.4
"""Each sample is weighted by its class's size to minus this power: 0 favors accuracy, and 1 mean recall."""


def _collect_logits(examples: Sequence[Example], network: NetworkName) -> tuple[Floats, Floats]:
    """Return each readable example's mean logits, [N, 7], and its label's index."""
    logits, labels = [], []
    for item, trace in examples:
        if rows := [outputs[network].logits for outputs in map(get_both_outputs, trace) if outputs]:
            logits.append(np.mean(rows, 0))
            labels.append(EMOTIONS.index(item.label))
    return np.array(logits), np.array(labels)


def fit_calibration(data: ValidationData, network: NetworkName) -> LogitCalibration:
    """Fit on FER+ photos, CREMA-D clips and Pointing'04's neutral faces, weighted by `DATASET_WEIGHTS`."""
    parts = []
    for examples, dataset_weight in zip((data.fer, data.crema, data.pointing), DATASET_WEIGHTS, strict=True):
        logits, labels = _collect_logits(examples, network)
        weights = np.bincount(labels)[labels] ** -BALANCE_EXPONENT
        if examples is data.crema:  # it has no surprise, which must not count against that class
            logits[:, EMOTIONS.index("surprise")] = -np.inf
        parts.append((logits, labels, dataset_weight * weights / weights.sum()))
    return fit_logit_calibration(*map(np.concatenate, zip(*parts, strict=True)))


def fit_seen_weight(datasets: Sequence[Sequence[Example]], parameters: FittedParameters) -> float:
    """Return the weight that minimizes the sum of the datasets' mean log losses, each at its best temperature."""
    parts = []
    for examples in datasets:
        (face_logits, labels), (seen_logits, _) = _collect_logits(examples, "face"), _collect_logits(examples, "seen")
        parts.append((parameters.face.apply(face_logits), parameters.seen.apply(seen_logits), labels))

    def compute_cost(weight: float) -> float:
        fused = [((face + weight * seen) / (1 + weight), labels) for face, seen, labels in parts]
        return sum(
            float(compute_log_loss(logits / fit_temperature(logits, labels), labels).mean()) for logits, labels in fused
        )

    return grid_search(np.arange(0.05, 1.01, 0.05).tolist(), compute_cost)


def fit_seen_movement_weight(data: ValidationData) -> float:
    """Return the weight that minimizes the squared error of the eye's fused movements on FairFace."""
    columns = [MOTION.index(name) for name in ("frown", "brow_raise", "eyes_closed")]
    rows = [
        (outputs, item.motion[0, columns])
        for item, (sight,) in data.fairface
        if (outputs := get_both_outputs(sight)) and item.motion is not None
    ]
    face, seen = (np.array([outputs[name].movements for outputs, _ in rows])[:, columns] for name in ("face", "seen"))
    labels = np.array([label for _, label in rows])

    def compute_cost(weight: float) -> float:
        return float(np.nanmean((1 / (1 + np.exp(-face - weight * (seen - face))) - labels) ** 2))

    return grid_search(np.arange(0, 0.61, 0.05).tolist(), compute_cost)
