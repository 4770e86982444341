"""Rate limits: on the messages of a connection, and on the processing time of a session."""

import asyncio
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

BUDGET_WINDOW_S = 2.0
"""An idle session accumulates at most this many seconds' worth of its budget."""


class TokenBucket:
    """Rate limiter that refills at `rate` tokens per second, up to `capacity`."""

    def __init__(self, rate: float, capacity: float) -> None:
        self._rate, self._capacity = rate, capacity
        self._tokens, self._updated_at = capacity, time.monotonic()

    def try_acquire(self) -> bool:
        """Consume one token. Return False if the bucket was empty."""
        now = time.monotonic()
        self._tokens = min(self._capacity, self._tokens + (now - self._updated_at) * self._rate) - 1
        self._updated_at = now
        return self._tokens >= 0


class WorkBudget:
    """Limits a session to a `fraction` of the hub's time, by the generic cell rate algorithm. Thread-safe.

    Work cannot be preempted, so it is charged afterwards, and further work waits until `ready_at`.
    """

    def __init__(self) -> None:
        self.fraction = math.inf
        self.max_python_fraction = math.inf
        """A further limit on work that holds the GIL throughout, and so delays the event loop."""
        self.ready_at = -math.inf
        """The monotonic time from which the session is within its budget."""
        self.total_s = 0.0
        self._lock = threading.Lock()

    @property
    def is_exhausted(self) -> bool:
        """Whether further work must wait."""
        return self.ready_at > time.monotonic()

    def charge(self, seconds: float, *, holds_gil: bool = True) -> None:
        """Account for `seconds` of work that has just been done."""
        fraction = min(self.fraction, self.max_python_fraction) if holds_gil else self.fraction
        with self._lock:
            self.total_s += seconds
            self.ready_at = max(self.ready_at, time.monotonic() - BUDGET_WINDOW_S) + seconds / fraction

    @contextmanager
    def charge_cpu_time(self) -> Iterator[None]:
        """Charge the CPU time that the calling thread spends in the block, which must not await."""
        started = time.thread_time()
        try:
            yield
        finally:
            self.charge(time.thread_time() - started)

    async def wait(self) -> None:
        """Return once the session is within its budget."""
        while self.is_exhausted:
            await asyncio.sleep(self.ready_at - time.monotonic())
