"""Nods and shakes, classified by a small temporal convolutional network on the head's recent motion.

`recognizer.training.head_gestures` trains the network.
"""

import math
from functools import cache
from pathlib import Path

import numpy as np

from recognizer.analyzers.base import Sight
from recognizer.arrays import Floats
from recognizer.detection.quality import Need
from recognizer.models.onnx_model import WEIGHTS_DIRECTORY

WEIGHTS_PATH = WEIGHTS_DIRECTORY / "head_gestures.npz"
HEAD_GESTURES = "nod", "shake"
SAMPLE_RATE_HZ = 15
KERNEL_SIZES = 4, 3, 4, 1
"""Each layer's kernel size, which is also its stride. The layers reduce one window to one output."""
WINDOW_LENGTH = math.prod(KERNEL_SIZES)
FEATURE_COUNT = 5
"""Per sample: the changes of yaw, pitch and the face's x and y, each through `asinh`, and then `talking`."""
DEGREES_PER_FACE_SIZE = 80
"""A head that rotates on its neck by this angle moves its face by one face size. Translation is scaled by it."""
MAX_INTERPOLATION_S = 0.3
"""Motion across a longer interval between sights is unknown, and counts as none."""
MIN_ROTATION_DEGREES, IDLE_SAMPLE_COUNT = 0.5, 12
"""The network is skipped once this many samples in a row have rotated by less than this angle."""
DETECTION_LOGIT, RELEASE_LOGIT, RELEASE_SAMPLE_COUNT = 0.5, -1.5, 8
"""A gesture is reported at the first logit. The next can follow this many samples in a row below the second."""


class HeadGestureClassifier:
    """The network's forward pass, in NumPy."""

    def __init__(self, path: Path) -> None:
        with np.load(path) as file:
            self._layers = [(file[f"weight{index}"], file[f"bias{index}"]) for index in range(len(KERNEL_SIZES))]

    def compute_outputs(self, window: Floats) -> list[float]:
        """Return the logits of `HEAD_GESTURES` and the duration in seconds, for [WINDOW_LENGTH, FEATURE_COUNT]."""
        values = window
        for index, (weight, bias) in enumerate(self._layers):
            values = (np.maximum(values, 0) if index else values).reshape(-1, len(weight)).dot(weight) + bias
        outputs: list[float] = values[0].tolist()
        return outputs


@cache
def load_default_classifier() -> HeadGestureClassifier:
    return HeadGestureClassifier(WEIGHTS_PATH)


class HeadGestureDetector:
    """Resamples one head's motion to `SAMPLE_RATE_HZ`, and reports each run of nods or shakes once."""

    def __init__(self, classifier: HeadGestureClassifier) -> None:
        self._classifier = classifier
        self._window = np.zeros((WINDOW_LENGTH, FEATURE_COUNT), np.float32)
        self._t, self._angles = -math.inf, 0j
        self._phase = 0.0
        """The fraction of a sample period that has passed since the last sample."""
        self._rotation = self._translation = 0j
        """The motion since the last sample."""
        self._idle_count, self._release_count = IDLE_SAMPLE_COUNT, RELEASE_SAMPLE_COUNT

    def update(self, t: float, angles: complex, displacement: complex, talking: float) -> tuple[str, float] | None:
        """Return the name and the duration of a gesture that is recognized at `t`, if there is one.

        `angles` is yaw + pitch * 1j in degrees. `displacement` is the face's movement since the previous call, in face
        sizes, with y downwards.
        """
        interval, rotation = t - self._t, angles - self._angles
        translation = DEGREES_PER_FACE_SIZE * displacement.conjugate()
        self._t, self._angles = t, angles
        if interval > MAX_INTERPOLATION_S:
            rotation, translation, talking = 0j, 0j, 0.0
        periods, gesture = min(interval * SAMPLE_RATE_HZ, WINDOW_LENGTH), None
        while self._phase + periods > 0.99:  # timestamps are rounded
            fraction = min((1 - self._phase) / periods, 1)
            self._append_sample(
                self._rotation + fraction * rotation, self._translation + fraction * translation, talking
            )
            gesture = self._classify_window() or gesture
            rotation, translation, periods = (
                (1 - fraction) * rotation,
                (1 - fraction) * translation,
                (1 - fraction) * periods,
            )
            self._phase, self._rotation, self._translation = 0.0, 0j, 0j
        self._phase += periods
        self._rotation += rotation
        self._translation += translation
        return gesture

    def _append_sample(self, rotation: complex, translation: complex, talking: float) -> None:
        self._window[:-1] = self._window[1:]
        self._window[-1] = *map(math.asinh, (rotation.real, rotation.imag, translation.real, translation.imag)), talking
        self._idle_count = self._idle_count + 1 if abs(rotation) < MIN_ROTATION_DEGREES else 0

    def _classify_window(self) -> tuple[str, float] | None:
        is_released = self._release_count >= RELEASE_SAMPLE_COUNT
        self._release_count += 1
        if self._idle_count >= IDLE_SAMPLE_COUNT:
            return None
        *logits, duration = self._classifier.compute_outputs(self._window)
        if (logit := max(logits)) < (DETECTION_LOGIT if is_released else RELEASE_LOGIT):
            return None
        self._release_count = 0
        return (HEAD_GESTURES[logits.index(logit)], max(duration, 1 / SAMPLE_RATE_HZ)) if is_released else None


class HeadGestureAnalyzer:
    """Reports `nod` and `shake`."""

    needs: Need = "head"

    def __init__(self) -> None:
        self._detector = HeadGestureDetector(load_default_classifier())
        self._center = 0j

    def update(self, sight: Sight) -> None:
        face, (center, axis) = sight.face, sight.face.pose
        displacement, self._center = (center - self._center) / axis, center
        talking = sight.cues.get("talking", 0)
        if gesture := self._detector.update(sight.t, complex(face.yaw, face.pitch), displacement, talking):
            sight.gesture(*gesture)
