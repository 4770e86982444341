"""Recorded series of head angles: `head_gestures.csv`, from sunwhawhang/headpose-fsanet-pytorch (MIT)."""

from collections import defaultdict
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from recognizer.training.datasets.tables import read_rows
from recognizer.training.head_gestures.simulation import ComplexSignal

FILE_NAME = "head_gestures.csv"
ROW_RATE_HZ = 9


class AngleSeries(NamedTuple):
    label: str
    """`nod`, `shake` or `other`. It applies to the whole series: the gesture's time is not known."""
    angles: ComplexSignal


def read_angle_series(path: Path, split: Literal["train", "test"]) -> list[AngleSeries]:
    """Return the first two thirds of each label's series for `train`, in the file's order, and the rest for `test`."""
    angles = defaultdict[str, dict[str, list[complex]]](lambda: defaultdict(list))
    for _, row in read_rows(path, ["series", "label", "yaw", "pitch"]):
        angles[row["label"]][row["series"]].append(complex(float(row["yaw"]), float(row["pitch"])))
    return [
        AngleSeries(label, np.array(values))
        for label, series in angles.items()
        for index, values in enumerate(series.values())
        if (index < len(series) * 2 // 3) == (split == "train")
    ]
