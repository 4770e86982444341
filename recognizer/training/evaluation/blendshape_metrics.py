"""Correlation of the recognizer's blendshapes with a dataset's blendshape labels."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from recognizer.errors import InputError
from recognizer.models.output_layout import BLENDSHAPES
from recognizer.models.selection import ModelSpec
from recognizer.pipeline import Recognizer
from recognizer.settings import Settings
from recognizer.training.datasets.base import Item
from recognizer.training.evaluation.cue_metrics import compute_correlation, read_photo
from recognizer.training.evaluation.metrics import Figures, mean
from recognizer.training.evaluation.synthetic_video import pad_crop


def compute_blendshape_correlations(model: ModelSpec, items: Iterable[Item]) -> Figures:
    """Return each blendshape's Pearson correlation, and their `mean`, reading each labeled frame as a photo.

    A blendshape is omitted if the model never reports it, or if its values or labels are constant.
    """
    recognizer, pairs = Recognizer(model, settings=Settings(blendshapes=True)), defaultdict(list)
    for item in items:
        try:
            frames = list(item.frames())
        except InputError:
            continue
        if item.blendshapes is None or len(item.blendshapes) != len(frames):
            continue
        for frame, labels in zip(frames, item.blendshapes, strict=True):
            if np.isnan(labels).all():
                continue
            reading = read_photo(recognizer, pad_crop(frame.image) if item.is_tight_crop else frame.image)
            values = (reading and reading.blendshapes) or {}
            for name, label in zip(BLENDSHAPES, labels.tolist(), strict=True):
                if name in values:
                    pairs[name].append((values[name], label))
    correlations = {name: value for name in BLENDSHAPES if (value := compute_correlation(pairs[name])) is not None}
    return correlations | {"mean": mean(correlations.values())} if correlations else {}
