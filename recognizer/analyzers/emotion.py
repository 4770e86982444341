"""Temporal smoothing of the fused logits, and the choice of an emotion label."""

from collections import deque
from collections.abc import Sequence
from functools import partial

import cv2

from recognizer.analyzers.base import Sight
from recognizer.analyzers.baseline import EmotionBaseline
from recognizer.analyzers.signal_filters import ExponentialMovingAverage
from recognizer.arrays import softmax
from recognizer.detection.quality import Need
from recognizer.emotions import EMOTIONS, Emotion
from recognizer.profiles.profile import PersonalClassifier
from recognizer.settings import Settings, Smoothing

ENTER_SCORE, EXIT_SCORE = 0.4, 0.22
"""The highest score becomes the label from `ENTER_SCORE`. A label is dropped when its score is under `EXIT_SCORE`."""
SWITCH_RATIO = 2.0
"""A label is dropped when another emotion has this many times its score."""
STATIC_WINDOW_S = 3.0
"""The least smoothing window for a static face, on which only noise and image quality change the scores."""
MAX_DETAIL_RATIO = 1.5
"""A static face is classified anew when its detail changes by this factor, as when exposure or focus settles."""


def select_label(scores: Sequence[float], previous: Emotion | None) -> Emotion | None:
    """Return the label for [7] `scores`, with hysteresis, or None if no emotion is clear.

    The label is the emotion with the highest score, or `previous` while that is within `SWITCH_RATIO` of it.
    """
    top_score = max(scores)
    previous_score = scores[EMOTIONS.index(previous)] if previous else 0
    if previous_score >= EXIT_SCORE and top_score < SWITCH_RATIO * previous_score:
        return previous
    return EMOTIONS[scores.index(top_score)] if top_score >= ENTER_SCORE else None


def _add_scaled(totals: Sequence[float], weight: float, scores: Sequence[float]) -> list[float]:
    # For seven values, a list is faster than NumPy.
    return [total + weight * score for total, score in zip(totals, scores, strict=True)]


class ScoreSmoother:
    """A time-weighted mean of scores, or of their votes, over a sliding window of `window_s` seconds.

    Each sample stands for the time since the previous one, so the result does not depend on the frame rate.
    """

    def __init__(self, window_s: float, method: Smoothing = "mean") -> None:
        self._window_s, self._use_votes = window_s, method == "vote"
        self._intervals: deque[tuple[float, float, Sequence[float]]] = deque()
        self._totals = [0.0] * len(EMOTIONS)

    def update(self, t: float, scores: Sequence[float]) -> list[float]:
        """Add [7] probabilities at `t`, which must not decrease, and return the smoothed ones."""
        if self._use_votes:
            top_index = max(range(len(scores)), key=scores.__getitem__)
            scores = [float(index == top_index) for index in range(len(scores))]
        intervals, window_start = self._intervals, t - self._window_s
        start = min(intervals[-1][1], t - 1e-6) if intervals else t - self._window_s / 8
        intervals.append((start, t, scores))
        self._totals = _add_scaled(self._totals, t - start, scores)
        while intervals[0][1] <= window_start:
            start, end, expired_scores = intervals.popleft()
            self._totals = _add_scaled(self._totals, start - end, expired_scores)
        oldest_start, _, oldest_scores = intervals[0]
        totals = _add_scaled(self._totals, min(oldest_start - window_start, 0), oldest_scores)
        total_weight = sum(totals)
        return [min(max(total / total_weight, 0.0), 1.0) for total in totals]


class StaticFaceDetector:
    """Detects a face that has not moved since it was first seen, such as a photo in front of a noisy camera."""

    MAX_CHANGE, SMOOTHING_S = 0.17, 0.15
    """A face has moved once any smoothed movement is this far from its first value."""

    def __init__(self) -> None:
        self._channels: dict[str, tuple[float, ExponentialMovingAverage]] = {}
        self.has_moved = False

    def update(self, sight: Sight) -> bool:
        """Return whether the face is still static. Without the mouth, a smile would be missed, so it never is."""
        self.has_moved |= "smile" not in sight.movements
        if not self.has_moved:
            channels = self._channels = self._channels or {
                name: (value, ExponentialMovingAverage(self.SMOOTHING_S)) for name, value in sight.movements.items()
            }
            self.has_moved = any(
                abs(average.update(sight.t, sight.movements[name]) - first_value) > self.MAX_CHANGE
                for name, (first_value, average) in channels.items()
            )
        return not self.has_moved


class EmotionAnalyzer:
    """Sets a sight's `scores` and `emotion`, through the profile if there is one and it matches the face."""

    needs: Need = "eye"

    def __init__(self, settings: Settings, profile: PersonalClassifier | None, baseline: EmotionBaseline) -> None:
        self._profile, self._baseline = profile, baseline
        self._verifier = profile.create_verifier() if profile else None
        self._smoother = ScoreSmoother(settings.window, settings.smoothing)
        self._create_static_smoother = partial(ScoreSmoother, max(settings.window, STATIC_WINDOW_S), settings.smoothing)
        self._static_smoother, self._static_detector = self._create_static_smoother(), StaticFaceDetector()
        self._static_detail = 0.0
        self._label: Emotion | None = None
        self.profile_mismatch = False

    def calibrate(self) -> None:
        self._baseline.calibrate()
        self._static_detector.has_moved = True

    def update(self, sight: Sight) -> None:
        if (outputs := sight.ensemble_outputs) is None:
            return
        logits = outputs.logits
        if self._profile and self._verifier and sight.primary:
            personal_logits = self._profile.compute_logits(outputs)
            self.profile_mismatch = not self._verifier.update(sight, logits, personal_logits)
            if not self.profile_mismatch:
                logits = personal_logits
        probabilities = softmax(self._baseline.update(sight.t, logits)).tolist()
        smoothed = self._smoother.update(sight.t, probabilities)
        # A custom model can respond to something other than the face's movements.
        if "own" not in outputs.outputs and self._static_detector.update(sight):
            smoothed = self._smooth_static_face(sight, probabilities)
        scores = [round(score, 4) for score in smoothed]
        sight.scores = dict(zip(EMOTIONS, scores, strict=True))
        sight.emotion = self._label = select_label(scores, self._label)

    def _smooth_static_face(self, sight: Sight, probabilities: Sequence[float]) -> list[float]:
        detail = 1 + cv2.meanStdDev(cv2.Laplacian(sight.crop, cv2.CV_16S))[1].item()
        if not detail / MAX_DETAIL_RATIO < self._static_detail < detail * MAX_DETAIL_RATIO:
            self._static_smoother, self._static_detail, self._label = self._create_static_smoother(), detail, None
        return self._static_smoother.update(sight.t, probabilities)
