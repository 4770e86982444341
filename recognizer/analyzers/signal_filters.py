"""Causal filters for scalar signals that are sampled at irregular times."""

import math
from collections import deque
from typing import NamedTuple


def linear_ramp(value: float, low: float, high: float) -> float:
    """Return 0 up to `low`, 1 from `high`, and interpolate linearly in between."""
    return 0.0 if value <= low else 1.0 if value >= high else (value - low) / (high - low)


class ExponentialMovingAverage:
    """A first-order low-pass filter whose response does not depend on the frame rate. It starts at its first value."""

    __slots__ = ("_t", "_time_constant_s", "value")

    def __init__(self, time_constant_s: float) -> None:
        self._time_constant_s, self._t, self.value = time_constant_s, -math.inf, 0.0

    def update(self, t: float, value: float) -> float:
        self.value, self._t = value + (self.value - value) * math.exp((self._t - t) / self._time_constant_s), t
        return self.value


class Extremum(NamedTuple):
    t: float
    sign: int
    """1 for a peak, and -1 for a trough."""
    value: float
    depth: float
    """How far the signal moved on its way to the extremum."""
    width: float
    """The seconds for which it stayed near the extremum."""


class PeakDetector:
    """Reports each peak and trough that the signal has both approached and left by at least `min_depth`."""

    APPROACH_S, HISTORY_S = 0.8, 2.0
    """How far before an extremum its depth is measured from, and how much of the signal is kept."""

    def __init__(self, min_depth: float) -> None:
        self._min_depth, self._direction = min_depth, 0
        self._history: deque[tuple[float, float]] = deque()
        self._maximum = self._minimum = (0.0, 0.0)

    def update(self, t: float, value: float) -> Extremum | None:
        history, sample = self._history, (t, value)
        while history and history[0][0] < t - self.HISTORY_S:
            history.popleft()
        if not history:
            self._maximum, self._minimum, self._direction = sample, sample, 0
        history.append(sample)
        if value >= self._maximum[1]:
            self._maximum = sample
        if value <= self._minimum[1]:
            self._minimum = sample
        if self._direction >= 0 and self._maximum[1] - value >= self._min_depth:
            self._direction, self._minimum = -1, sample
            return self._measure_extremum(1, *self._maximum)
        if self._direction <= 0 and value - self._minimum[1] >= self._min_depth:
            self._direction, self._maximum = 1, sample
            return self._measure_extremum(-1, *self._minimum)
        return None

    def _measure_extremum(self, sign: int, peak_time: float, peak_value: float) -> Extremum | None:
        distances = [(t, sign * (peak_value - value)) for t, value in self._history]
        depth = max((distance for t, distance in distances if peak_time - self.APPROACH_S <= t < peak_time), default=0)
        if depth < self._min_depth:
            return None
        level = min(depth / 2, self._min_depth)
        before = max(index for index, (t, distance) in enumerate(distances) if t < peak_time and distance >= level)
        after = min(index for index, (t, distance) in enumerate(distances) if t >= peak_time and distance >= level)
        start = _find_crossing_time(distances[before], distances[before + 1], level)
        end = _find_crossing_time(distances[after - 1], distances[after], level)
        return Extremum(peak_time, sign, peak_value, depth, end - start)


def _find_crossing_time(first: tuple[float, float], second: tuple[float, float], level: float) -> float:
    """Return the time at which the line through two (time, value) samples has the value `level`."""
    (start, before), (end, after) = first, second
    return start + (end - start) * (level - before) / (after - before) if after != before else start
