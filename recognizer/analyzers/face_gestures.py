"""Blinks, winks and yawns."""

import math
from collections import deque
from operator import attrgetter
from typing import NamedTuple

import cv2
import numpy as np

from recognizer.analyzers.base import Sight
from recognizer.arrays import Image
from recognizer.detection.quality import Need
from recognizer.models.fitted_parameters import EyeCueParameters
from recognizer.models.onnx_model import OnnxModel
from recognizer.models.output_layout import MOVEMENTS
from recognizer.vocabulary import CUE_THRESHOLD


class EyelidSample(NamedTuple):
    t: float
    closure: float
    """The `eyes_closed` movement."""
    pitch: float
    crop: Image


class Closure(NamedTuple):
    """A closing of the eyelids."""

    start: float
    """The time of the last sample before it."""
    base: EyelidSample
    peak: EyelidSample


_get_closure = attrgetter("closure")


class ClosureDetector:
    """Finds brief closures: a fast rise by `min_amplitude`, and then a fall by half of the whole rise."""

    MAX_RISE_S = 0.22
    """A rise is measured from the lowest sample of this period, or from the previous sample at a low frame rate."""
    CLOSURE_PER_DEGREE = 0.022
    """The apparent rise for each degree that the head tilts down, as in a nod. It does not count."""

    def __init__(self, min_amplitude: float, max_duration_s: float) -> None:
        self._min_amplitude, self._max_duration_s = min_amplitude, max_duration_s
        self._history: deque[EyelidSample] = deque()
        self._current: Closure | None = None

    def update(self, sample: EyelidSample) -> Closure | None:
        """Return the closure that ends with `sample`, if there is one."""
        history, current = self._history, self._current
        if current is None:
            while history and sample.t - history[0].t > (self.MAX_RISE_S if len(history) > 1 else self._max_duration_s):
                history.popleft()
            base = min(history, key=_get_closure, default=sample)
            apparent_rise = self.CLOSURE_PER_DEGREE * max(base.pitch - sample.pitch, 0)
            if sample.closure - base.closure - apparent_rise >= self._min_amplitude:
                self._current = Closure(history[-1].t, base, sample)
                history.clear()
                return None
        elif sample.t - current.start > self._max_duration_s:
            current = None
        elif sample.closure > (current.base.closure + current.peak.closure) / 2:
            self._current = current._replace(peak=max(current.peak, sample, key=_get_closure))
            return None
        self._current = None
        history.append(sample)
        return current


def measure_eyelid_asymmetry(sample: EyelidSample, model: OnnxModel) -> float:
    """Return the closure of the person's left eye minus that of the right one.

    `model` is run on two symmetric faces: each half of the crop beside its mirror image. Its own blendshapes for the
    two eyes would not do, because it was not trained on winks.
    """
    size = model.metadata["size"]
    crop = cv2.resize(sample.crop, (size, size))
    is_right_half = np.arange(size) >= size / 2
    faces = np.where([[is_right_half], [~is_right_half]], crop, crop[:, ::-1])
    movements = model.infer(faces[:, None])[2]
    assert movements is not None
    left, right = np.tanh(movements[:, MOVEMENTS.index("eyes_closed")] / 2).tolist()
    return float(left - right) / 2


class BlinkAnalyzer:
    """Reports `blink` and `wink`. Without a `face_model`, only one eye is visible, and every closure is a blink."""

    needs: Need = "eye"
    MAX_BLINK_S, MIN_WINK_S, MAX_WINK_S = 0.77, 0.24, 1.5
    """Each is measured between the open samples on either side."""
    WINK_AMPLITUDE_RATIO = 0.5
    """One eye raises the closure of the whole face by this fraction of what two do."""
    MIN_WINK_ASYMMETRY = 0.35
    MAX_WINK_YAW = 25
    """In degrees. Beyond it, the far eye is foreshortened."""

    def __init__(self, parameters: EyeCueParameters, face_model: OnnxModel | None, report_winks: bool) -> None:
        self._blinks = ClosureDetector(parameters.min_blink_amplitude, self.MAX_BLINK_S)
        self._winks = ClosureDetector(self.WINK_AMPLITUDE_RATIO * parameters.min_blink_amplitude, self.MAX_WINK_S)
        self._face_model, self._report_winks = face_model, report_winks
        self._previous_end = -math.inf

    def update(self, sight: Sight) -> None:
        if not sight.movements or sight.eyes_hidden:
            return
        sample = EyelidSample(sight.t, sight.movements["eyes_closed"], sight.face.pitch, sight.crop)
        blink, wink = self._blinks.update(sample), self._winks.update(sample)
        if not (closure := blink or wink) or closure.start < self._previous_end:
            return
        if self._is_wink(closure, sight):
            self._previous_end = sight.t
            if self._report_winks:
                sight.gesture("wink", sight.t - closure.start)
        elif blink:
            self._previous_end = sight.t
            sight.gesture("blink", sight.t - closure.start)

    def _is_wink(self, closure: Closure, sight: Sight) -> bool:
        model = self._face_model
        if not model or sight.t - closure.start < self.MIN_WINK_S or abs(sight.face.yaw) > self.MAX_WINK_YAW:
            return False
        asymmetry = measure_eyelid_asymmetry(closure.peak, model)
        return (
            abs(asymmetry) >= self.MIN_WINK_ASYMMETRY
            and abs(asymmetry - measure_eyelid_asymmetry(closure.base, model)) >= self.MIN_WINK_ASYMMETRY
        )


class YawnAnalyzer:
    """Reports `yawn`: the mouth opens wide and stays open. A laugh has a smile, and surprise has wide eyes."""

    needs: Need = "mouth"
    MIN_DURATION_S = 1.5
    MIN_MOUTH_OPEN, MAX_MOUTH_CLOSED, MIN_EYES_CLOSED = 0.7, 0.35, 0.1
    """Values of the cues."""

    def __init__(self) -> None:
        self._start: float | None = None
        self._has_mouth_closed = False
        """Whether the mouth has been closed since the last yawn. A photo of an open mouth is not a yawn."""

    def update(self, sight: Sight) -> None:
        if "mouth_open" not in (cues := sight.cues):
            return
        self._has_mouth_closed |= cues["mouth_open"] < self.MAX_MOUTH_CLOSED
        if not (
            self._has_mouth_closed
            and cues["mouth_open"] >= self.MIN_MOUTH_OPEN
            and cues["smile"] < CUE_THRESHOLD
            and cues.get("eyes_closed", 1) >= self.MIN_EYES_CLOSED
        ):
            self._start = None
        elif self._start is None or sight.since > self.MIN_DURATION_S / 2:
            self._start = sight.t
        elif sight.t - self._start >= self.MIN_DURATION_S:
            sight.gesture("yawn", sight.t - self._start)
            self._has_mouth_closed = False
