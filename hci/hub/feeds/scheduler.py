"""The thread that reads the frames of all pushed sessions, and its handoff to the event loop."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import NamedTuple, Protocol

from hci.hub.rate_limits import WorkBudget
from hci.protocol import MAX_FRAMES_READ_PER_S
from recognizer.threads import start_thread

BACKOFF_FACTOR = 10
"""After a frame, other feeds have priority for this multiple of the time that the frame took."""
MAX_BATCH_SIZE = 12
MAX_BATCHED_COST_S = 0.005
"""A feed whose last frame took longer than this is read alone."""
HANDOFF_INTERVAL_S = 0.005


class ScheduledFeed(Protocol):
    """Neither method raises: a failure affects only its own feed."""

    budget: WorkBudget

    def run_task(self, task: Callable[[], object]) -> None:
        """Call `task`."""

    def read_frame(self) -> Iterator[None]:
        """Process the pending frame, yielding between the stages of the work."""


class _ScheduleEntry(NamedTuple):
    not_before: float = 0.0
    backoff_until: float = 0.0
    """The monotonic time until which other feeds have priority."""
    is_batchable: bool = False


class FrameScheduler:
    """One thread, because more would contend for the GIL: another core needs another hub.

    Tasks run before frames. Frames are read in order of arrival, except that a feed backs off in proportion to its
    cost, and waits while its budget is exhausted. Frames that are pending together go through each stage together,
    while its code and weights are in the CPU cache.
    """

    def __init__(self) -> None:
        self._condition = threading.Condition(threading.Lock())
        self._tasks = deque[tuple[ScheduledFeed, Callable[[], object]]]()
        self._entries: dict[ScheduledFeed, _ScheduleEntry] = {}
        self._pending: dict[ScheduledFeed, float] = {}
        """The feeds that have a frame, with their sort keys."""
        self._batch = deque[tuple[ScheduledFeed, Iterator[None]]]()
        self._is_stopped = False
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        self._thread = start_thread(self._run_jobs, "hci-feed", lambda: self.stop(0))

    def stop(self, timeout: float) -> None:
        """End the thread, waiting for at most `timeout` seconds."""
        with self._condition:
            self._is_stopped = True
            self._condition.notify()
        if self._thread:
            self._thread.join(timeout)

    def add_feed(self, feed: ScheduledFeed) -> None:
        with self._condition:
            self._entries[feed] = _ScheduleEntry()

    def remove_feed(self, feed: ScheduledFeed) -> None:
        with self._condition:
            self._entries.pop(feed, None)
            self._pending.pop(feed, None)

    def submit_task(self, feed: ScheduledFeed, task: Callable[[], object]) -> None:
        """Run `task` before any further frame."""
        with self._condition:
            self._tasks.append((feed, task))
            self._condition.notify()

    def notify_frame(self, feed: ScheduledFeed) -> None:
        """Record that `feed` has a pending frame."""
        with self._condition:
            if feed in self._entries and feed not in self._pending:
                self._pending[feed] = max(time.monotonic(), self._entries[feed].backoff_until)
                self._condition.notify()

    def has_backlog(self) -> bool:
        """Return whether more than one frame is pending or being read."""
        return not self._is_stopped and len(self._pending) + len(self._batch) > 1

    def _run_jobs(self) -> None:
        while self._run_next_job():  # one call per job, so that no local variable retains an ended session
            pass

    def _run_next_job(self) -> bool:
        if job := self._wait_for_job():
            job()
        return bool(job)

    def _read_batch(self, feeds: list[ScheduledFeed]) -> None:
        started_at = now = time.monotonic()
        costs_s = dict.fromkeys(feeds, 0.0)
        self._batch += [(feed, feed.read_frame()) for feed in feeds]
        while self._batch:
            feed, stages = self._batch.popleft()
            if next(stages, "done") is None:
                self._batch.append((feed, stages))
            previous, now = now, time.monotonic()
            costs_s[feed] += now - previous
        with self._condition:
            for feed, cost_s in costs_s.items():
                feed.budget.charge(cost_s, holds_gil=False)
                backoff_until = started_at + (1 + BACKOFF_FACTOR) * cost_s
                if feed in self._entries:
                    not_before = started_at + 1 / MAX_FRAMES_READ_PER_S
                    self._entries[feed] = _ScheduleEntry(not_before, backoff_until, cost_s <= MAX_BATCHED_COST_S)
                if feed in self._pending:
                    self._pending[feed] = max(self._pending[feed], backoff_until)

    def _wait_for_job(self) -> Callable[[], object] | None:
        """Return the next task or batch of frames, or None once stopped."""
        with self._condition:
            while not self._is_stopped:
                if self._tasks:
                    feed, task = self._tasks.popleft()
                    return partial(feed.run_task, task)
                now = time.monotonic()
                if due_feeds := [feed for feed in self._pending if self._get_due_time(feed) <= now]:
                    due_feeds.sort(key=self._pending.__getitem__)
                    batchable = takewhile(lambda feed: self._entries[feed].is_batchable, due_feeds[:MAX_BATCH_SIZE])
                    batch = [*batchable] or due_feeds[:1]
                    for feed in batch:
                        del self._pending[feed]
                    return partial(self._read_batch, batch)
                self._condition.wait(min(map(self._get_due_time, self._pending)) - now if self._pending else None)
        return None

    def _get_due_time(self, feed: ScheduledFeed) -> float:
        return max(self._entries[feed].not_before, feed.budget.ready_at)


class CallBatcher:
    """Runs, on the current event loop and in order, the calls that another thread posts. They must not raise.

    While `is_busy()`, calls are collected every `HANDOFF_INTERVAL_S`: on one core, each wake-up interrupts a frame.
    """

    def __init__(self, is_busy: Callable[[], bool]) -> None:
        self._loop, self._is_busy = asyncio.get_running_loop(), is_busy
        self._calls = deque[Callable[[], object]]()
        self._is_scheduled = False

    def put(self, call: Callable[[], object]) -> None:
        self._calls.append(call)
        if not self._is_scheduled:
            self._is_scheduled = True
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._run_calls)

    def _run_calls(self) -> None:
        if self._is_busy():
            self._loop.call_later(HANDOFF_INTERVAL_S, self._run_calls)
        else:
            self._is_scheduled = False  # before draining, so that a call posted meanwhile schedules another run
        for _ in range(len(self._calls)):
            self._calls.popleft()()
