"""Rate limiting and gap detection, on the source's clock."""

import math

MIN_GAP_S = 1.0
MIN_GAP_RATIO = 10
"""A gap is longer than `MIN_GAP_S`, and than this many typical frame intervals."""


class RateLimiter:
    """`is_due` returns True `rate` times a second on average, however often or irregularly it is called."""

    def __init__(self, rate: float) -> None:
        self._period, self._deadline = 1 / rate, -math.inf

    def is_due(self, t: float) -> bool:
        if t < self._deadline - 1e-3:
            return False
        is_on_schedule = t - self._deadline < self._period
        self._deadline = (self._deadline if is_on_schedule else t) + self._period
        return True


def is_gap(interval: float, typical_interval: float) -> bool:
    """Return whether `interval` seconds between two frames are a gap in the source."""
    return interval > MIN_GAP_S + 1e-3 and interval > MIN_GAP_RATIO * typical_interval


class FrameIntervalEstimator:
    """Detects gaps in a source's timestamps. Without `fps`, the first interval is assumed to be typical."""

    def __init__(self, fps: float | None = None) -> None:
        self.typical_interval = 1 / fps if fps else 0.0
        """The last interval that was not a gap. It is the duration of the frame before a gap, and of the last frame."""
        self._previous_t: float | None = None

    def detect_gap(self, t: float) -> bool:
        """Record the next frame's time, and return whether a gap ends at it."""
        interval, self._previous_t = 0.0 if self._previous_t is None else t - self._previous_t, t
        if self.typical_interval and is_gap(interval, self.typical_interval):
            return True
        self.typical_interval = interval or self.typical_interval
        return False
