"""Admission control: how many pushed sessions a hub can read, estimated from what their frames cost.

A cost is wall time per frame, so it includes slow analyzers and CPU time that other processes take.
"""

import math
import time
from collections import deque
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from statistics import fmean, median_low

from recognizer.pipeline import Recognizer
from recognizer.sources.jpeg_frame import PushedFrame

MIN_INITIAL_COST_S = 0.002
"""The least cost that is assumed until a session has been measured."""
CALIBRATION_JPEG = Path(__file__).with_name("calibration.jpg")
"""A 320×240 frame of the demo clip. Decoding the clip itself would add 25 MB to a push hub."""
CALIBRATION_FRAMES = 12
CALIBRATION_FACTOR = 1.5
"""A frame's cost in a hub, relative to its cost in the recognizer alone."""
HEADROOM = 1.5
"""Sessions are admitted as if each needed this multiple of `min_fps`."""
MIN_CAPACITY = 2
"""With one session, an expensive visitor cannot be told from a slow machine, so a second is always admitted."""
MAX_COST_RATIO = 3
"""A session's frames are counted at up to this multiple of the median cost per face."""
BUDGET_HEADROOM = 2.5
"""On a slow hub, a session's budget is at least this multiple of what the median session needs for `min_fps`."""
SESSION_FRACTION = 0.1
"""The fraction of the hub's time that a session may use while others are active."""
MAX_PYTHON_FRACTION = 0.25
"""The limit on a session's behaviours and requests even when it is alone: the event loop may serve a site too."""
SATURATED_UTILIZATION = 0.8
SHED_AFTER_UPDATES = 3
COST_WINDOW = 5
MIN_SAMPLE_FRAMES = 3


@cache
def estimate_initial_cost() -> float:
    """Time the shipped models on one face, so that a burst of visitors cannot overload a slow machine.

    This uses CPU time, and calls none of the user's analyzers or models.
    """
    recognizer, frame, costs_s = Recognizer(), PushedFrame.parse_message(bytes(8) + CALIBRATION_JPEG.read_bytes()), []
    for index in range(CALIBRATION_FRAMES):
        started = time.thread_time()
        recognizer.process(frame.decode(), index / 10)
        costs_s.append(time.thread_time() - started)
    return max(MIN_INITIAL_COST_S, CALIBRATION_FACTOR * median_low(costs_s))


class SessionCost:
    """The median cost of one session's frames over its last `COST_WINDOW` samples. It needs `is_measured`."""

    def __init__(self) -> None:
        self._samples = deque[tuple[float, float]](maxlen=COST_WINDOW)
        self._frame_count, self._total_s = 0, 0.0

    @property
    def is_measured(self) -> bool:
        return bool(self._samples)

    @property
    def per_frame_s(self) -> float:
        return median_low(per_frame for per_frame, _ in self._samples)

    @property
    def per_face_s(self) -> float:
        return median_low(per_face for _, per_face in self._samples)

    def update(self, frame_count: int, total_s: float, face_count: int) -> None:
        """Take a sample from the session's running totals. The first call only sets their origin."""
        new_frame_count = frame_count - self._frame_count
        if self._frame_count and new_frame_count:
            if new_frame_count < MIN_SAMPLE_FRAMES:
                return
            cost_s = (total_s - self._total_s) / new_frame_count
            self._samples.append((cost_s, cost_s / max(face_count, 1)))
        self._frame_count, self._total_s = frame_count, total_s


class AdmissionController:
    """Computes the capacity at which every session gets `min_fps`. With `min_fps=0`, nothing is limited."""

    def __init__(self, min_fps: float) -> None:
        self._min_fps = min_fps
        self._initial_cost_s = self._frame_cost_s = estimate_initial_cost() if min_fps else MIN_INITIAL_COST_S
        self._overloaded_updates = 0
        self._previous_utilization = 0.0

    @property
    def capacity(self) -> float:
        """How many active sessions to admit."""
        if not self._min_fps:
            return math.inf
        return max(MIN_CAPACITY, math.floor(1 / (self._frame_cost_s * self._min_fps * HEADROOM)))

    @property
    def is_overloaded(self) -> bool:
        """Whether the admitted sessions cannot all get `min_fps`."""
        return self._overloaded_updates > 0

    @property
    def should_shed(self) -> bool:
        """Whether the overload has lasted long enough to end the sessions beyond `capacity`."""
        return self._overloaded_updates >= SHED_AFTER_UPDATES

    def update(self, costs: Sequence[SessionCost], utilization: float) -> None:
        """Take the `costs` of the active sessions, and the fraction of the last second that was spent on them."""
        self._frame_cost_s = self._initial_cost_s
        if measured := [cost for cost in costs if cost.is_measured]:
            max_cost_s = MAX_COST_RATIO * median_low(cost.per_face_s for cost in measured)
            self._frame_cost_s = max(fmean(min(cost.per_frame_s, max_cost_s) for cost in measured), 1e-6)
        demand = len(costs) * self._frame_cost_s * self._min_fps
        # A batch is charged when it ends, so on a very slow hub one second's work may be counted in the next.
        is_overloaded = demand > 1 and max(utilization, self._previous_utilization) > SATURATED_UTILIZATION
        self._previous_utilization = utilization
        self._overloaded_updates = self._overloaded_updates + 1 if is_overloaded else 0

    def compute_budget_fraction(self, costs: Sequence[SessionCost]) -> float:
        """Return the fraction of the hub's time that one session may use, given the `costs` of the active ones."""
        if not (costs and self._min_fps):
            return math.inf
        typical_s = median_low(cost.per_face_s if cost.is_measured else self._initial_cost_s for cost in costs)
        return max(SESSION_FRACTION, typical_s * self._min_fps * BUDGET_HEADROOM)
