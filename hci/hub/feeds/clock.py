"""Maps a client's frame timestamps to its session's clock."""

import math

MAX_LEAD_S = 1.0
"""A timestamp that gains more than this on the hub's clock in one step is treated as a discontinuity."""
COARSE_CLOCK_S = 5.0
"""For this long after a repeated timestamp, no step may take the session ahead of the arrival times."""


class SessionClock:
    """Advances by the client's steps, which are free of network jitter, and by arrival times where those fail.

    Time that arrival times supplied is a debt. When delayed frames then catch up, their steps repay it instead of
    being counted again. `started_at` is the monotonic time until which the clock stays at zero.
    """

    def __init__(self, started_at: float) -> None:
        self.t = 0.0
        """The session time of the last frame."""
        self.received_at = started_at
        """The monotonic time at which that frame arrived."""
        self._timestamp: float | None = None
        self._offset = -math.inf
        """The maximum of `t - received_at`, which belongs to the least delayed frame."""
        self._offset_gain = 0.0
        self._debt_s = 0.0
        self._repeated_at = -math.inf

    def update(self, timestamp: float, received_at: float, min_t: float) -> float:
        """Return the session time of the next frame. `min_t` is the time that ticks have already reached."""
        is_first = self._timestamp is None
        elapsed, step = max(received_at - self.received_at, 0), timestamp - (self._timestamp or 0)
        is_repeated = step == 0 and not is_first
        if is_repeated:  # the client's clock is coarse, so the step before this one may have overstated the time
            self._offset -= self._offset_gain
            self._repeated_at = received_at
        arrival_t = math.inf if is_first else received_at + self._offset
        is_plausible = 0 <= step <= elapsed + MAX_LEAD_S + self._debt_s
        if is_plausible and not is_repeated and self.t + step >= min_t - 1e-6:
            is_coarse = received_at - self._repeated_at <= COARSE_CLOCK_S
            max_correction = max(self._debt_s, step) if is_coarse else self._debt_s
            correction = min(max(self.t + step - arrival_t, 0), max_correction)
            t, self._debt_s = self.t + step - correction, max(self._debt_s - correction, 0)
        else:
            # A coarse clock may also have understated earlier steps.
            t = min(self.t + elapsed + (MAX_LEAD_S if is_repeated else 0), arrival_t)
            if is_plausible and not is_first:
                self._debt_s += max(t - self.t - step, 0)
        self._offset_gain = max(t - arrival_t, 0)
        self._offset = max(self._offset, t - received_at)
        self.t, self.received_at, self._timestamp = t, received_at, timestamp
        return round(t, 6)
