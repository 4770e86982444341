"""Classification metrics. Each is a fraction from 0 to 1, or None if its denominator is zero."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from recognizer.arrays import Floats
from recognizer.emotions import EMOTIONS
from recognizer.training.evaluation.evaluator import Prediction

type Figures = dict[str, Any]
"""Metrics by name, serializable as JSON."""
CALIBRATION_BIN_COUNT = 15
UNREAD_COLUMN = len(EMOTIONS)
"""The confusion matrix's last column: no face was found, or none could be read."""


def divide(count: float, total: float) -> float | None:
    return float(count / total) if total else None


def mean(values: Iterable[float]) -> float | None:
    all_values = list(values)
    return divide(sum(all_values), len(all_values))


def compute_calibration_error(confidence: Floats, is_correct: Floats) -> float | None:
    """Return the expected calibration error: the mean gap between confidence and accuracy, over bins of confidence."""
    bins = np.minimum(confidence * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1).astype(int)
    return divide(abs(np.bincount(bins, confidence - is_correct)).sum(), len(bins))


def _get_predicted_index(prediction: Prediction) -> int:
    return UNREAD_COLUMN if prediction.scores is None else int(prediction.scores.argmax())


def _get_label_index(prediction: Prediction) -> int:
    return EMOTIONS.index(prediction.item.label)


def _is_correct(prediction: Prediction) -> bool:
    return _get_predicted_index(prediction) == _get_label_index(prediction)


def _compute_class_metrics(confusion: Floats) -> Figures:
    classes: Figures = {}
    for index, emotion in enumerate(EMOTIONS):
        correct_count, count, predicted_count = (
            int(confusion[index, index]),
            int(confusion[index].sum()),
            int(confusion[:, index].sum()),
        )
        if count:
            precision, f1 = divide(correct_count, predicted_count), 2 * correct_count / (count + predicted_count)
            classes[emotion] = {"count": count, "precision": precision, "recall": correct_count / count, "f1": f1}
    return classes


def _compute_group_metrics(predictions: Sequence[Prediction]) -> Figures:
    members: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for prediction in predictions:
        for kind, group in prediction.item.groups.items():
            members[kind][group].append(_is_correct(prediction))
    return {
        kind: {group: {"count": len(groups[group]), "accuracy": mean(groups[group])} for group in sorted(groups)}
        for kind, groups in members.items()
    }


def compute_metrics(predictions: Sequence[Prediction]) -> Figures:
    """Return the metrics of labeled items' predictions. An item with no scores counts as incorrect."""
    confusion = np.zeros((len(EMOTIONS), UNREAD_COLUMN + 1), int)
    for prediction in predictions:
        confusion[_get_label_index(prediction), _get_predicted_index(prediction)] += 1
    classes, uncropped = (
        _compute_class_metrics(confusion),
        [prediction for prediction in predictions if not prediction.is_crop],
    )
    scored = [
        (prediction.scores.max(), _is_correct(prediction))
        for prediction in predictions
        if prediction.scores is not None
    ]
    return {
        "count": len(predictions),
        "crops": len(predictions) - len(uncropped),
        "accuracy": divide(confusion.trace(), len(predictions)),
        "mean_recall": mean(row["recall"] for row in classes.values()),
        "mean_f1": mean(row["f1"] for row in classes.values()),
        "calibration_error": compute_calibration_error(*np.reshape(scored, (-1, 2)).T),
        "unsure": divide(
            sum(p.emotion_counts[None] for p in uncropped), sum(p.emotion_counts.total() for p in uncropped)
        ),
        "ms_per_face": mean(1000 * prediction.cpu_seconds for prediction in predictions),
        "classes": classes,
        "confusion": confusion.tolist(),
        "groups": _compute_group_metrics(predictions),
    }


def compute_detection_rates(predictions: Sequence[Prediction]) -> Figures:
    """Return the fraction of items with a detected face, and the fraction of those reported as masked."""
    return {
        "detected": mean(bool(prediction.emotion_counts) for prediction in predictions),
        "called_masked": mean(prediction.masked for prediction in predictions if prediction.emotion_counts),
    }
