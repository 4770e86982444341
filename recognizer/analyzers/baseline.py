"""Estimating one person's neutral face, and expressing signals relative to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recognizer.analyzers.signal_filters import linear_ramp
from recognizer.arrays import Floats
from recognizer.emotions import EMOTIONS
from recognizer.models.fitted_parameters import CueThresholds

CALIBRATION_S = 2.0
"""How long a calibration collects samples."""
WARM_UP_S = 2.0
"""The neutral time over which a person's own baseline replaces the population's."""
MEAN_TIME_CONSTANT_S, REFERENCE_TIME_CONSTANT_S = 60.0, 300.0
MAX_STEP_S = 0.4
"""The most time that one sample stands for."""
MAX_NEUTRAL_CUE = 0.3
"""After the warm-up, only samples whose cue is below this update the baseline."""
HEADROOM = 0.15
"""How far the baseline can lie above its reference at the same pose, in margins."""
POSTURE_DEGREES = 6.0, 8.0
"""Rotation under the first can come from an expression alone. From the second, it is a change of posture."""
SETTLED_DEGREES = 2.0
"""The baseline has caught up with a new posture when its mean pose is this close to the head's."""
NEUTRAL_LOGIT_MARGIN = 2.5
"""The logits by which neutral leads every other emotion on a calibrated neutral face."""


class CalibrationWindow:
    """Collects samples for `CALIBRATION_S` seconds after `start`."""

    def __init__(self) -> None:
        self._samples: list[Sequence[float] | Floats] | None = None
        self._start_time = 0.0

    def start(self) -> None:
        self._samples = []

    def update(self, t: float, sample: Sequence[float] | Floats) -> list[float] | None:
        """Return the median of each component if `sample` completes the window, and otherwise None."""
        if (samples := self._samples) is None:
            return None
        if not samples:
            self._start_time = t
        samples.append(sample)
        if t - self._start_time < CALIBRATION_S:
            return None
        self._samples = None
        medians: list[float] = np.median(np.array(samples), 0).tolist()
        return medians


@dataclass(slots=True)
class _PosedMean:
    """A running mean of a signal, and of the head poses at which it was sampled."""

    value: float
    pose: complex


class CueBaseline:
    """One person's neutral level of one signal.

    The level is a running mean of neutral samples, plus the rise that a change of head pose can explain. It is capped
    just above a reference, which follows the mean down at once and up only over minutes, so that an expression that
    grows slowly is not absorbed. The cap is higher where the head is far from the reference's pose, and the
    reference moves once the mean has settled there.
    """

    def __init__(self, thresholds: CueThresholds) -> None:
        self._thresholds = thresholds
        self._mean = _PosedMean(thresholds.population_baseline, 0j)
        self._reference = replace(self._mean)
        self._observed_s = 0.0
        self._calibration, self._is_calibrated = CalibrationWindow(), False
        self.level = thresholds.population_baseline
        """The neutral level at the last update, without the allowance for pose."""
        self.long_term_level = self.level
        """The same, averaged over minutes."""

    def calibrate(self) -> None:
        """Fix the baseline at the median of the next `CALIBRATION_S` seconds, whatever its value."""
        self._calibration.start()

    def update(self, t: float, value: float, pose: complex, step_s: float, is_neutral: bool = True) -> float:
        """Return the cue, from 0 to 1, for a sample of the signal that stands for `step_s` seconds.

        `pose` is the head's direction in degrees. The sample updates the baseline only if `is_neutral`.
        """
        if medians := self._calibration.update(t, (value, pose.real, pose.imag)):
            self._mean = _PosedMean(medians[0], complex(*medians[1:]))
            self._reference, self._is_calibrated, self._observed_s = replace(self._mean), True, WARM_UP_S
        zero, threshold = self._compute_scale(pose)
        cue = linear_ramp(value, zero, 2 * threshold - zero)
        is_plausible = value < self._thresholds.max_baseline if self._observed_s < WARM_UP_S else cue < MAX_NEUTRAL_CUE
        if is_neutral and is_plausible and step_s and not self._is_calibrated:
            self._add_neutral_sample(value, pose, min(step_s, MAX_STEP_S))
        return cue

    def _compute_scale(self, pose: complex) -> tuple[float, float]:
        """Return the signals at which the cue is 0 and 0.5."""
        thresholds, mean, reference = self._thresholds, self._mean, self._reference
        margin, slope = thresholds.margin, thresholds.pose_slope
        rotation = abs(pose - reference.pose)
        allowance = slope * rotation * linear_ramp(rotation, *POSTURE_DEGREES)
        cap = reference.value + HEADROOM * margin + allowance
        zero = max(min(mean.value + min(slope * abs(pose - mean.pose), allowance), cap), thresholds.min_baseline)
        if self._is_calibrated:
            self.level = self.long_term_level = mean.value
            return zero, zero + margin
        zero = min(zero, thresholds.max_baseline)
        threshold = min(zero + margin, thresholds.max_baseline + margin / 2)
        self.level = min(mean.value, zero)
        if (population_weight := 1 - self._observed_s / WARM_UP_S) > 0:
            zero += population_weight * (thresholds.population_baseline - zero)
            threshold += population_weight * (thresholds.population_threshold - threshold)
        return zero, threshold

    def _add_neutral_sample(self, value: float, pose: complex, step_s: float) -> None:
        mean, reference, is_warming_up = self._mean, self._reference, self._observed_s < WARM_UP_S
        self._observed_s = min(self._observed_s + step_s, MEAN_TIME_CONSTANT_S)
        mean.value += step_s / self._observed_s * (value - mean.value)
        mean.pose += step_s / self._observed_s * (pose - mean.pose)
        alpha = 1 if is_warming_up else step_s / REFERENCE_TIME_CONSTANT_S
        has_new_posture = abs(pose - reference.pose) > POSTURE_DEGREES[0] and abs(pose - mean.pose) < SETTLED_DEGREES
        if is_warming_up or has_new_posture or mean.value < reference.value:
            self._reference = replace(mean)
        else:
            reference.value += alpha * (mean.value - reference.value)
        self.long_term_level += alpha * (self.level - self.long_term_level)


class EmotionBaseline:
    """One person's logit offsets. Only `calibrate` changes them, so a lasting expression is never absorbed."""

    def __init__(self) -> None:
        self._offsets = np.zeros(len(EMOTIONS), np.float32)
        self._calibration = CalibrationWindow()

    def calibrate(self) -> None:
        """Use the next `CALIBRATION_S` seconds as the neutral face."""
        self._calibration.start()

    def update(self, t: float, logits: Floats) -> Floats:
        """Return [7] `logits` with this person's offsets added."""
        if medians := self._calibration.update(t, logits):
            neutral_index = EMOTIONS.index("neutral")
            self._offsets = np.minimum(medians[neutral_index] - np.array(medians, np.float32) - NEUTRAL_LOGIT_MARGIN, 0)
            self._offsets[neutral_index] = 0
        adjusted: Floats = logits + self._offsets
        return adjusted
