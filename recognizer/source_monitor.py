"""Detection of a frozen video and of a frame rate that is too low for gestures."""

import math
import statistics
from collections import deque

import cv2
import numpy as np

from recognizer.arrays import Image

FREEZE_TIMEOUT_S = 2.5
MAX_KEYFRAME_S = 0.5
"""A lossy codec changes a frozen image for up to this long at each keyframe."""
SAMPLE_GRID = (64, 48)
MAX_IDENTICAL_MEAN_CHANGE = 0.03
"""Mean change in gray levels between identical frames after lossy coding. Sensor noise gives more."""
MIN_MOTION, MAX_KEYFRAME_CHANGE = 24, 64
"""The largest change of any sample exceeds the first in motion, and stays below the second at a keyframe."""
MIN_MOTION_STEPS = 3
"""A source is moving once this many consecutive steps have motion. A cut between two still images is one step."""
MIN_GESTURE_FPS = 8
FRAME_RATE_WINDOW, MIN_FRAME_RATE_SAMPLES = 30, 10
"""The frame rate is the median over this many intervals, once there are enough."""


class FreezeDetector:
    """A source is frozen once it has moved, and then repeated one frame for `FREEZE_TIMEOUT_S`."""

    def __init__(self) -> None:
        self.is_frozen = False
        self._samples: Image = np.zeros(0)
        self._previous_t, self._identical_s = -math.inf, 0.0
        self._motion_steps, self._has_moved = 0, False

    def update(self, frame: Image, t: float) -> None:
        previous, self._samples = self._samples, cv2.resize(frame, SAMPLE_GRID, interpolation=cv2.INTER_NEAREST)
        interval, self._previous_t = t - self._previous_t, t
        if previous.shape != self._samples.shape:
            return
        change = cv2.norm(previous, self._samples, cv2.NORM_INF)
        self._motion_steps = self._motion_steps + 1 if change > MIN_MOTION else 0
        self._has_moved |= self._motion_steps >= MIN_MOTION_STEPS
        if (
            change <= MIN_MOTION
            and cv2.norm(previous, self._samples, cv2.NORM_L1) < MAX_IDENTICAL_MEAN_CHANGE * previous.size
        ):
            self._identical_s = min(self._identical_s + interval, FREEZE_TIMEOUT_S + MAX_KEYFRAME_S)
        else:
            self._identical_s = 0 if change > MAX_KEYFRAME_CHANGE else max(self._identical_s - interval, 0)
        self.is_frozen = self._has_moved and self._identical_s >= FREEZE_TIMEOUT_S


class FrameRateMonitor:
    def __init__(self) -> None:
        self._intervals: deque[float] = deque(maxlen=FRAME_RATE_WINDOW)
        self._previous_t = math.inf

    def update(self, t: float) -> None:
        if t > self._previous_t:
            self._intervals.append(t - self._previous_t)
        self._previous_t = t

    @property
    def is_too_low(self) -> bool:
        intervals = self._intervals
        return len(intervals) >= MIN_FRAME_RATE_SAMPLES and statistics.median(intervals) > 1.01 / MIN_GESTURE_FPS
