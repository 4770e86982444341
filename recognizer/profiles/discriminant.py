"""Linear discriminant analysis on a few labeled clips, and their split into cross-validation folds."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from recognizer.arrays import Floats

type ClipsByLabel[Label, Sample] = Mapping[Label, Sequence[Sequence[Sample]]]

SHRINKAGE = 0.1
"""Added to each input's within-class variance, as a fraction of the inputs' mean variance."""
MAX_FOLD_COUNT = 4


def fit_discriminant(classes: Sequence[Floats], mean_margin: float) -> tuple[Floats, Floats]:
    """Return weights [inputs, classes] and bias [classes] for one [samples, inputs] array per class.

    Classes have equal priors. At its mean, a class's logit exceeds the others by `mean_margin` on average.
    """
    means = np.array([inputs.mean(0) for inputs in classes])
    residuals = np.concatenate([(inputs - inputs.mean(0)) / np.sqrt(len(inputs) * len(means)) for inputs in classes])
    covariance, center = residuals.T @ residuals, means.mean(0)
    offsets = means - center
    ridge = SHRINKAGE * (covariance.diagonal().mean() + np.mean(offsets**2)) + 1e-6
    weights = np.linalg.solve(covariance + ridge * np.eye(len(center)), offsets.T)
    bias = -np.sum((center + offsets / 2) * weights.T, 1)
    logits = means @ weights + bias
    scale = mean_margin / max(np.sum(logits.diagonal()[:, None] - logits) / (logits.size - len(logits)), 1.0)
    return scale * weights, scale * bias


def split_folds[Label, Sample](
    clips: ClipsByLabel[Label, Sample],
) -> Iterator[tuple[ClipsByLabel[Label, Sample], ClipsByLabel[Label, Sample]]]:
    """Yield (training clips, held-out clips), holding out each clip once. A label's only clip is split in half.

    Nothing is yielded if a label has a single sample.
    """
    units = {label: group if len(group) > 1 else _split_in_half(group[0]) for label, group in clips.items()}
    unit_counts = [len(group) for group in units.values()]
    fold_count = min(MAX_FOLD_COUNT, max(unit_counts))
    for fold in range(fold_count if min(unit_counts) > 1 else 0):
        training = {
            label: [clip for index, clip in enumerate(group) if index % fold_count != fold]
            for label, group in units.items()
        }
        yield training, {label: group[fold::fold_count] for label, group in units.items()}


def _split_in_half[Sample](clip: Sequence[Sample]) -> list[Sequence[Sample]]:
    return [half for half in (clip[: len(clip) // 2], clip[len(clip) // 2 :]) if half]
