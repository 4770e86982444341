"""The built-in cue analyzers."""

import math
from collections.abc import Mapping

from recognizer.analyzers.base import Sight
from recognizer.analyzers.baseline import CalibrationWindow, CueBaseline
from recognizer.analyzers.signal_filters import ExponentialMovingAverage, PeakDetector, linear_ramp
from recognizer.detection.quality import Need
from recognizer.emotions import EMOTIONS, NEGATIVE, Emotion
from recognizer.models.fitted_parameters import EyeCueParameters, FittedParameters
from recognizer.vocabulary import CUE_THRESHOLD

MOVEMENT_SMOOTHING_S = 0.12
"""The time constant for movements of the brows and the mouth."""
YAW_WEIGHT = 0.5
"""The effect of a degree of yaw on the estimated movements, relative to a degree of pitch."""


class MouthAnalyzer:
    """Computes `smile` and `mouth_open`."""

    needs: Need = "mouth"
    GRIMACE_LOG_ODDS, GRIMACE_ATTENUATION = (0.0, 1.5), 0.55
    """Crying stretches the lips too. Over these log-odds of a negative emotion, `smile` is reduced to under 0.5."""

    def __init__(self, parameters: FittedParameters) -> None:
        self._parameters = parameters
        self._smile_average = ExponentialMovingAverage(MOVEMENT_SMOOTHING_S)
        self._opening_average = ExponentialMovingAverage(MOVEMENT_SMOOTHING_S)

    def update(self, sight: Sight) -> Mapping[str, float] | None:
        if "smile" not in (movements := sight.movements):
            return None
        grimace = linear_ramp(compute_upset_logit(sight, 0), *self.GRIMACE_LOG_ODDS)
        smile = self._smile_average.update(sight.t, (1 - self.GRIMACE_ATTENUATION * grimace) * movements["smile"])
        opening = self._opening_average.update(sight.t, movements["mouth_open"])
        return {
            "smile": linear_ramp(smile, 0, 2 * self._parameters.smile_threshold),
            "mouth_open": linear_ramp(opening, 0, 2 * self._parameters.mouth_open_threshold),
        }


class HeadRotationMeter:
    """Measures recent rotation: the decaying peak of the distance from the head's direction to its running mean."""

    TIME_CONSTANT_S = 0.3

    def __init__(self) -> None:
        self._yaw = ExponentialMovingAverage(self.TIME_CONSTANT_S)
        self._pitch = ExponentialMovingAverage(self.TIME_CONSTANT_S)
        self._peak = 0.0

    def update(self, sight: Sight) -> float:
        """Return degrees, with yaw weighted by `YAW_WEIGHT`."""
        t, yaw, pitch = sight.t, YAW_WEIGHT * sight.face.yaw, sight.face.pitch
        distance = math.hypot(yaw - self._yaw.update(t, yaw), pitch - self._pitch.update(t, pitch))
        self._peak = max(distance, self._peak * math.exp(-sight.since / self.TIME_CONSTANT_S))
        return self._peak


class TalkingAnalyzer:
    """Computes `talking`: a leaky count of the reversals in the lips' opening and rounding.

    Head rotation changes how the lips look, so a reversal must be larger while the head turns.
    """

    needs: Need = "mouth"
    DECAY_S, SMOOTHING_S = 0.55, 0.08
    REVERSAL_WEIGHT, MAX_ACTIVITY = 0.62, 1.3
    MAX_REVERSAL_S = 0.6
    """In speech, the lips stay at an extreme for less than this."""
    ROTATION_DEAD_ZONE, AMPLITUDE_PER_DEGREE = 1.5, 0.16

    def __init__(self, parameters: FittedParameters) -> None:
        self._min_amplitude, self._rotation = parameters.min_lip_amplitude, HeadRotationMeter()
        self._detectors = PeakDetector(self._min_amplitude), PeakDetector(self._min_amplitude)
        self._activity, self._average = 0.0, ExponentialMovingAverage(self.SMOOTHING_S)

    def update(self, sight: Sight) -> Mapping[str, float] | None:
        if "pucker" not in (movements := sight.movements):
            return None
        self._activity *= math.exp(-sight.since / self.DECAY_S)
        rotation = max(self._rotation.update(sight) - self.ROTATION_DEAD_ZONE, 0)
        min_depth = self._min_amplitude + self.AMPLITUDE_PER_DEGREE * rotation
        # The square root expands the small movements of quiet speech.
        opening = math.sqrt(movements["mouth_open"] + movements["lower_lip"] / 2)
        rounding = math.sqrt(movements["pucker"])
        for detector, value in zip(self._detectors, (opening, rounding), strict=True):
            extremum = detector.update(sight.t, value)
            if extremum and extremum.width < self.MAX_REVERSAL_S and extremum.depth >= min_depth:
                self._activity = min(self._activity + self.REVERSAL_WEIGHT, self.MAX_ACTIVITY)
        return {"talking": self._average.update(sight.t, min(self._activity, 1))}


def get_downward_pitch(sight: Sight) -> float:
    """Return the degrees by which the head is lowered; 0 if it is not, or for a close-up eye."""
    return max(-sight.head.pitch, 0) if sight.head else 0


class EyelidAnalyzer:
    """Computes `eyes_closed`."""

    needs: Need = "eye"
    SMOOTHING_S = 0.05

    def __init__(self, parameters: EyeCueParameters) -> None:
        self._parameters, self._average = parameters, ExponentialMovingAverage(self.SMOOTHING_S)

    def update(self, sight: Sight) -> Mapping[str, float] | None:
        if not sight.movements or sight.eyes_hidden:
            return None
        closure = self._average.update(sight.t, sight.movements["eyes_closed"])
        parameters = self._parameters
        threshold = parameters.eyes_closed_threshold + parameters.eyes_closed_pitch_slope * get_downward_pitch(sight)
        return {"eyes_closed": linear_ramp(closure, 0, 2 * threshold)}


_IS_NEGATIVE = [name in NEGATIVE for name in EMOTIONS]


def compute_upset_logit(sight: Sight, frown_weight: float) -> float:
    """Return the log-odds of the negative emotions together, plus `frown_weight` times the frown's logit."""
    assert sight.cue_output is not None
    odds = [1e-9, 1e-9]
    for logit, is_negative in zip(sight.cue_output.logits.tolist(), _IS_NEGATIVE, strict=True):
        odds[is_negative] += math.exp(min(logit, 50))
    frown = min(max(sight.movements["frown"], 0.01), 0.99)
    return math.log(odds[True] / odds[False]) + frown_weight * math.log(frown / (1 - frown))


def compute_yawn_weight(sight: Sight) -> float:
    """Return 1 for a face that looks like a yawn, which the emotion models confuse with a scream, down to 0.

    In a yawn the jaw is wide open and the eyes narrow, while crying also stretches the lips sideways.
    """
    if not (opening := linear_ramp(sight.cues.get("mouth_open", 0), 0.4, 0.7)):
        return 0
    narrowing = linear_ramp(sight.cues.get("eyes_closed", 0), 0.15, 0.3)
    return opening * narrowing * (1 - linear_ramp(sight.movements["mouth_stretch"], 0.03, 0.06))


def get_head_direction(sight: Sight) -> complex:
    """Return the weighted yaw and the pitch as one point, in degrees. It is 0 for a close-up eye."""
    return complex(YAW_WEIGHT * sight.head.yaw, sight.head.pitch) if sight.head else 0j


class ExpressionBaselines:
    """One person's baselines for `ExpressionAnalyzer`."""

    def __init__(self, parameters: EyeCueParameters) -> None:
        self.upset, self.masked_upset = CueBaseline(parameters.upset), CueBaseline(parameters.upset)
        """A mask shifts the signal of `upset`, so it has a baseline for each case."""
        self.frown, self.brow_raise = CueBaseline(parameters.frown), CueBaseline(parameters.brow_raise)


class ExpressionAnalyzer:
    """Computes `upset`, `frown` and `brow_raise`, each relative to the person's baseline."""

    needs: Need = "eye"
    MAX_NEUTRAL_SMILE = 0.25
    """A smile lowers the signal of `upset`, so a frame with a larger `smile` does not update its baseline."""
    BROW_LOWERING_WEIGHT = 0.4
    """The weight in `frown` of `brow_raise` falling below its baseline, which is the noisier signal."""

    def __init__(self, parameters: EyeCueParameters, window_s: float, baselines: ExpressionBaselines) -> None:
        self._frown_weight, self._baselines = parameters.upset_frown_weight, baselines
        self._upset_average = ExponentialMovingAverage(window_s / 2)
        self._frown_average = ExponentialMovingAverage(MOVEMENT_SMOOTHING_S)
        self._raise_average = ExponentialMovingAverage(MOVEMENT_SMOOTHING_S)
        self._calibration_requested = self._is_scowling = False

    def calibrate(self) -> None:
        self._calibration_requested = True

    def update(self, sight: Sight) -> Mapping[str, float] | None:
        if not (movements := sight.movements):
            return None
        t, pose, baselines = sight.t, get_head_direction(sight), self._baselines
        step_s = sight.since if sight.since < math.inf else 0
        upset_baseline = baselines.masked_upset if sight.masked else baselines.upset
        if self._calibration_requested:
            for baseline in (upset_baseline, baselines.frown, baselines.brow_raise):
                baseline.calibrate()
            self._calibration_requested = False

        upset_logit = compute_upset_logit(sight, self._frown_weight)
        upset_logit -= compute_yawn_weight(sight) * max(upset_logit - upset_baseline.level, 0)
        upset_logit = self._upset_average.update(t, upset_logit)
        is_neutral = sight.cues.get("smile", 0) < self.MAX_NEUTRAL_SMILE and not self._is_scowling
        upset = upset_baseline.update(t, upset_logit, pose, step_s, is_neutral)

        lowered = self._frown_average.update(t, movements["frown"])
        raised = self._raise_average.update(t, movements["brow_raise"])
        # The two movements are halves of one axis: brows that are neutral when high start a frown by coming level.
        # Brows that sink slowly are only relaxing, unless the face is upset.
        neutral_height = (1 - upset) * baselines.brow_raise.level + upset * baselines.brow_raise.long_term_level
        frown_signal = lowered + self.BROW_LOWERING_WEIGHT * max(neutral_height - raised, 0)
        raise_signal = raised + max(baselines.frown.level - lowered, 0)
        frown = baselines.frown.update(t, frown_signal, pose, step_s, upset < CUE_THRESHOLD)
        brow_raise = baselines.brow_raise.update(t, raise_signal, pose, step_s, upset < CUE_THRESHOLD)
        self._is_scowling = min(upset, frown) >= CUE_THRESHOLD
        return {"upset": upset, "frown": frown, "brow_raise": brow_raise}


class ScreenDirection:
    """Where one person's head and gaze point when they look at the screen, as yaw + pitch * 1j in degrees."""

    def __init__(self) -> None:
        self.head = self.gaze = -3j  # just below the camera
        self._calibration = CalibrationWindow()

    def calibrate(self) -> None:
        """Use the median directions of the next `CALIBRATION_S` seconds."""
        self._calibration.start()

    def update(self, t: float, head: complex, gaze: complex) -> None:
        if medians := self._calibration.update(t, (head.real, head.imag, gaze.real, gaze.imag)):
            self.head, self.gaze = complex(*medians[:2]), complex(*medians[2:])


class AttentionAnalyzer:
    """Computes `attention` from the angle between the screen and the directions of the head and the gaze."""

    needs: Need = "head"
    EYE_ROTATION_DEGREES = 35
    """The eye's rotation at a gaze movement of 1."""
    SCREEN_HALF_WIDTH, SCREEN_HALF_HEIGHT = 26, 22
    """In degrees."""
    HEAD_TOLERANCE = 1.5
    """While the gaze is on the screen, the head can point this many times as far from its center."""
    SMOOTHING_S = 0.3

    def __init__(self, screen: ScreenDirection) -> None:
        self._screen, self._average = screen, ExponentialMovingAverage(self.SMOOTHING_S)

    def update(self, sight: Sight) -> Mapping[str, float]:
        movements, screen = sight.movements, self._screen
        head = gaze = complex(sight.face.yaw, sight.face.pitch)
        if has_gaze := bool(movements) and not sight.eyes_hidden:
            right, up = movements["gaze_right"] - movements["gaze_left"], movements["gaze_up"] - movements["gaze_down"]
            gaze += self.EYE_ROTATION_DEGREES * complex(right, up)
        screen.update(sight.t, head, gaze)
        distance = self._normalize_offset(head - screen.head)
        if has_gaze:
            distance = max(distance / self.HEAD_TOLERANCE, self._normalize_offset(gaze - screen.gaze))
        eyes_open = 1 - linear_ramp(sight.cues.get("eyes_closed", 0), 0.4, 0.55)
        return {"attention": self._average.update(sight.t, (1 - linear_ramp(distance, 0.6, 1.4)) * eyes_open)}

    def _normalize_offset(self, offset: complex) -> float:
        """Return the distance from the screen's center, where its edge is at 1."""
        return math.hypot(offset.real / self.SCREEN_HALF_WIDTH, offset.imag / self.SCREEN_HALF_HEIGHT)


EMOTION_AROUSAL: dict[Emotion, float] = {
    "angry": 0.85,
    "disgust": 0.6,
    "fear": 0.9,
    "happy": 0.6,
    "neutral": 0.2,
    "sad": 0.25,
    "surprise": 0.9,
}


class AffectAnalyzer:
    """Computes `valence` and `arousal` from the scores and the other cues."""

    needs: Need = "eye"

    def update(self, sight: Sight) -> Mapping[str, float] | None:
        if not (scores := sight.scores):
            return None
        cues, negative_score = sight.cues, sum([scores[name] for name in NEGATIVE])
        positive = scores["happy"] + cues.get("smile", scores["happy"])
        negative = negative_score + cues.get("upset", negative_score)
        emotion_arousal = sum([scores[name] * arousal for name, arousal in EMOTION_AROUSAL.items()])
        activity = max(cues.get("mouth_open", 0), cues.get("brow_raise", 0), cues.get("talking", 0))
        arousal = (emotion_arousal + 0.2 * activity) * (1 - linear_ramp(cues.get("eyes_closed", 0), 0.4, 0.8) / 2)
        return {"valence": (positive - negative) / 2, "arousal": min(arousal, 1)}
