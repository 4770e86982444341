"""Maximum-likelihood calibration of an emotion model's logits."""

import numpy as np

from recognizer.arrays import Floats, softmax
from recognizer.models.fitted_parameters import LogitCalibration

PRIOR_SAMPLE_COUNT = 30
"""The weight of the inherited temperature, as a number of validation samples."""


def compute_log_loss(logits: Floats, labels: Floats) -> Floats:
    """Return the [N] negative log-likelihoods of [N] `labels` under [N, 7] `logits`."""
    losses: Floats = np.logaddexp.reduce(logits, 1) - logits[np.arange(len(labels)), labels]
    return losses


def fit_temperature(logits: Floats, labels: Floats, inherited: float = 1.0) -> float:
    """Return the most probable divisor of `logits`, under a log-normal prior around `inherited`.

    Without the prior, a few samples that are all classified correctly would drive it to zero.
    """
    log_ratios = np.linspace(-1.5, 1.5, 151)
    costs = [
        compute_log_loss(logits / (inherited * np.exp(log_ratio)), labels).sum() + PRIOR_SAMPLE_COUNT * log_ratio**2 / 2
        for log_ratio in log_ratios
    ]
    return round(inherited * float(np.exp(log_ratios[np.argmin(costs)])), 3)


def fit_logit_calibration(logits: Floats, labels: Floats, weights: Floats) -> LogitCalibration:
    """Return the temperature and bias that minimize the log loss under [N] sample `weights`, which set the prior.

    Every class must occur in `labels`. A logit of -inf excludes a class for that sample.
    """
    class_weights = np.bincount(labels, weights) / weights.sum()

    def fit_bias(temperature: float) -> tuple[float, float, Floats]:
        bias = np.zeros(logits.shape[1])
        for _ in range(50):  # iterative scaling: match each class's mean probability to its weight
            bias += np.log(class_weights / np.average(softmax(logits / temperature + bias), 0, weights))
        return float(weights @ compute_log_loss(logits / temperature + bias, labels)), temperature, bias

    _, temperature, bias = min(map(fit_bias, np.geomspace(1 / 3, 3, 45).tolist()))
    return LogitCalibration(round(temperature, 3), tuple((bias - bias.mean()).round(3).tolist()))
