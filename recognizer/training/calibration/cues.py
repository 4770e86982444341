"""Fitting the cues' thresholds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby, permutations

import numpy as np

from recognizer.analyzers.base import Sight
from recognizer.analyzers.baseline import POSTURE_DEGREES
from recognizer.analyzers.cues import (
    ExpressionAnalyzer,
    ExpressionBaselines,
    TalkingAnalyzer,
    compute_upset_logit,
    get_downward_pitch,
    get_head_direction,
)
from recognizer.emotions import NEGATIVE
from recognizer.models.fitted_parameters import CueThresholds, EyeCueParameters, FittedParameters
from recognizer.settings import Settings
from recognizer.training.calibration.search import bisect_threshold, grid_search
from recognizer.training.calibration.validation_data import Example, ValidationData, recalibrate_trace
from recognizer.training.datasets.base import MOTION
from recognizer.training.evaluation.traces import Trace
from recognizer.vocabulary import CUE_THRESHOLD

LABEL_THRESHOLDS = {"smile": 0.5, "mouth_open": 0.3}
"""The movement labels from which these cues should be active."""
POPULATION_ACTIVE_RATE = 0.06
"""The fraction of everyday photos on which `upset`, `frown` or `brow_raise` is active."""
POPULATION_EXTREME_RATE = 0.01
"""The fraction of everyday photos that lie above `max_baseline`."""
NEUTRAL_ACTIVE_RATES = {"upset": 0.0, "frown": 0.005, "brow_raise": 0.15}
"""The fraction of the median actor's neutral speech in which each cue may be active. Speakers do raise their brows."""
POSE_ERROR_RATES = {"upset": 0.03, "frown": 0.002, "brow_raise": 0.002}
"""The fraction of a neutral person's changes of pose that `pose_slope` may fail to explain. It is higher for `upset`,
since an upset person often lowers their head."""
MIN_FULL_BLINK_RISE, SHUT_EYES_MISS_RATE = 0.35, 0.12
"""A clip's peak of `eyes_closed` this far above its median is a blink. This fraction of them stay under the cue."""
MIN_LOWERED_PITCH, LOWERED_EYES_ERROR_RATE = 5, 0.005
"""Of the photos with a head lowered by this many degrees, this fraction may have `eyes_closed`."""
MAX_UNSMILING = 0.2
FALSE_TALKING_COST = 3
"""The cost of `talking` on a silent clip, relative to missing it in the whole of a clip of speech."""


def fit_movement_threshold(photos: Sequence[Example], name: str) -> float:
    """Return the movement at which false positives equal false negatives, against `LABEL_THRESHOLDS`."""
    column = MOTION.index(name)
    pairs = [(sight.movements[name], item.motion[0, column]) for item, (sight,) in photos if item.motion is not None]
    values, labels = np.array(pairs).T
    positives, negatives = values[labels >= LABEL_THRESHOLDS[name]], values[labels < LABEL_THRESHOLDS[name]]
    return grid_search(
        np.arange(0.1, 0.7, 0.01).tolist(),
        lambda threshold: abs((negatives >= threshold).sum() - (positives < threshold).sum()),
    )


def fit_min_lip_amplitude(data: ValidationData, parameters: FittedParameters) -> float:
    """Minimize the errors of `talking` on CREMA-D's neutral speech and on silent head movements."""
    speech = [trace for item, trace in data.crema if item.label == "neutral"]

    def detect_talking(trace: Trace, amplitude: float) -> list[bool]:
        analyzer = TalkingAnalyzer(replace(parameters, min_lip_amplitude=amplitude))
        return [cues["talking"] >= CUE_THRESHOLD for cues in map(analyzer.update, trace) if cues]

    def compute_cost(amplitude: float) -> float:
        false_rate = np.mean([any(detect_talking(trace, amplitude)) for trace in data.silent_head_motions])
        coverage = np.mean([is_talking for trace in speech for is_talking in detect_talking(trace, amplitude)])
        return float(FALSE_TALKING_COST * false_rate - coverage)

    return grid_search(np.arange(0.1, 0.25, 0.01).tolist(), compute_cost)


class EyeCueFitter:
    """Fits `EyeCueParameters` for the fused models, or for SEEN if `eye_only`."""

    def __init__(self, data: ValidationData, parameters: FittedParameters, eye_only: bool) -> None:
        def recalibrate_examples(examples: Iterable[Example]) -> list[Example]:
            prepared = (Example(item, list(recalibrate_trace(trace, parameters, eye_only))) for item, trace in examples)
            return [example for example in prepared if example.trace]

        self._fairface, self._fer, self._pointing = (
            recalibrate_examples(data.fairface),
            recalibrate_examples(data.fer),
            recalibrate_examples(data.pointing),
        )
        self._unsmiling = recalibrate_examples(
            photo for photo in data.fairface if photo.trace[0].movements["smile"] < MAX_UNSMILING
        )
        self._crema = recalibrate_examples(data.crema)
        self._neutral_pairs = [
            (item.groups["actor"], list(recalibrate_trace(trace, parameters, eye_only)), trace[first_index].t)
            for item, trace, first_index in data.crema_after_neutral
            if item.label == "neutral"
        ]
        self._result = parameters.eye_cues if eye_only else parameters.face_cues

    def fit_parameters(self) -> EyeCueParameters:
        eyes_closed_threshold, eyes_closed_pitch_slope = self._fit_eyes_closed()
        self._result = replace(
            self._result,
            upset_frown_weight=self._fit_frown_weight(),
            eyes_closed_threshold=eyes_closed_threshold,
            eyes_closed_pitch_slope=eyes_closed_pitch_slope,
            min_blink_amplitude=round(0.35 * eyes_closed_threshold, 3),
        )
        # The signals of the two brow cues depend on each other's baseline, so all bounds are set before any margin.
        names = "upset", "frown", "brow_raise"
        for name in names:
            self._result = self._with_thresholds(name, self._fit_population_thresholds(name))
        for name in names:
            thresholds = getattr(self._result, name)
            thresholds = replace(thresholds, margin=self._fit_margin(name, thresholds))
            self._result = self._with_thresholds(name, thresholds)
        return self._result

    def _with_thresholds(self, name: str, thresholds: CueThresholds) -> EyeCueParameters:
        return replace(self._result, **{name: thresholds})  # type: ignore[arg-type]

    def _compute_signal(self, sight: Sight, name: str) -> float:
        return compute_upset_logit(sight, self._result.upset_frown_weight) if name == "upset" else sight.movements[name]

    def _fit_eyes_closed(self) -> tuple[float, float]:
        """Return the threshold, from the peaks of CREMA-D's blinks, and the pitch slope, from lowered heads."""
        peaks = []
        for _, trace in self._crema:
            closures = [sight.movements["eyes_closed"] for sight in trace]
            if max(closures) - np.median(closures) >= MIN_FULL_BLINK_RISE:
                peaks.append(max(closures))
        threshold = round(float(np.quantile(peaks, SHUT_EYES_MISS_RATE)), 3)
        slopes = [
            (sight.movements["eyes_closed"] - threshold) / pitch
            for _, (sight,) in self._fairface + self._pointing
            if (pitch := get_downward_pitch(sight)) >= MIN_LOWERED_PITCH
        ]
        return threshold, round(max(float(np.quantile(slopes, 1 - LOWERED_EYES_ERROR_RATE)), 0), 4)

    def _fit_frown_weight(self) -> float:
        """Return the largest weight that costs at most 0.01 of AUC between FER+'s negative and neutral faces.

        Brows differ between people, so a frown adds nothing across photos. It does against one person's baseline.
        """

        def compute_auc(weight: float) -> float:
            negative, neutral = (
                np.array([compute_upset_logit(sight, weight) for item, (sight,) in self._fer if item.label in labels])
                for labels in (NEGATIVE, ("neutral",))
            )
            return float((negative[:, None] > neutral).mean())

        min_auc = compute_auc(0) - 0.01
        return float(max(weight for weight in np.arange(0, 1.51, 0.125) if compute_auc(weight) >= min_auc))

    def _fit_population_thresholds(self, name: str) -> CueThresholds:
        """Return quantiles of FairFace's signals, the pose slope, and a provisional margin."""
        unsmiling, everyday = (
            [self._compute_signal(sight, name) for _, (sight,) in photos]
            for photos in (self._unsmiling, self._fairface)
        )
        # From the median, half of all faces would have a brow cue of exactly 0.
        baseline, min_baseline = np.quantile(unsmiling, [0.5 if name == "upset" else 0.1, 0.25]).round(3).tolist()
        quantiles = [1 - POPULATION_ACTIVE_RATE, 1 - POPULATION_EXTREME_RATE]
        threshold, max_baseline = np.quantile(everyday, quantiles).round(3).tolist()
        return CueThresholds(
            baseline, threshold, threshold - baseline, min_baseline, max_baseline, self._fit_pose_slope(name)
        )

    def _fit_margin(self, name: str, thresholds: CueThresholds) -> float:
        """Return the smallest margin that meets `NEUTRAL_ACTIVE_RATES` on a neutral CREMA-D clip after another."""

        def is_sufficient(margin: float) -> bool:
            parameters = self._with_thresholds(name, replace(thresholds, margin=margin))
            is_active = defaultdict[str, list[bool]](list)
            for actor, trace, start_time in self._neutral_pairs:
                analyzer = ExpressionAnalyzer(parameters, Settings().window, ExpressionBaselines(parameters))
                for sight in trace:
                    if (cues := analyzer.update(sight)) and sight.t >= start_time:
                        is_active[actor].append(cues[name] >= CUE_THRESHOLD)
            return float(np.median([np.mean(flags) for flags in is_active.values()])) <= NEUTRAL_ACTIVE_RATES[name]

        population_margin = thresholds.population_threshold - thresholds.population_baseline
        return bisect_threshold(is_sufficient, population_margin / 3, 1.5 * population_margin)

    def _fit_pose_slope(self, name: str) -> float:
        """Return an upper quantile of the signal's rise per degree, between two poses of one person in Pointing'04."""
        slopes = []
        for _, photos in groupby(self._pointing, lambda photo: photo.item.groups["sitting"]):
            samples = [
                (get_head_direction(sight), self._compute_signal(sight, name))
                for item, (sight,) in photos
                if abs(int(item.groups["pan"])) <= 30 and abs(int(item.groups["tilt"])) <= 60
            ]
            slopes += [
                (after - before) / distance
                for (start, before), (end, after) in permutations(samples, 2)
                if (distance := abs(end - start)) >= POSTURE_DEGREES[1]
            ]
        return round(max(float(np.quantile(slopes, 1 - POSE_ERROR_RATES[name])), 0), 4)
