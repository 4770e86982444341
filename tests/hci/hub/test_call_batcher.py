"""Calls that the scheduler's thread posts reach the event loop, complete and in order."""

import asyncio
import random
import threading
import time
from functools import partial

import pytest

from hci.hub.feeds.scheduler import CallBatcher


@pytest.mark.parametrize("busy_probability", [0, 0.5, 1])
async def test_posted_calls_run_on_event_loop_in_order(busy_probability):
    rng, calls, done = random.Random(0), [], asyncio.Event()
    batcher = CallBatcher(lambda: rng.random() < busy_probability)

    def post_calls():
        for n in range(3000):
            batcher.put(partial(lambda n: calls.append((n, threading.get_ident())), n))
            if n % 7 == 0:
                time.sleep(0)
        batcher.put(done.set)

    await asyncio.to_thread(post_calls)
    await asyncio.wait_for(done.wait(), 30)
    assert calls == [(n, threading.get_ident()) for n in range(3000)]


@pytest.mark.parametrize(("busy", "wakeup_count"), [(False, 5), (True, 1)])
async def test_busy_scheduler_wakes_event_loop_only_once(busy, wakeup_count, monkeypatch):
    loop, wakeups, batcher = asyncio.get_running_loop(), [], CallBatcher(lambda: busy)
    monkeypatch.setattr(loop, "call_soon_threadsafe", lambda call: wakeups.append(loop.call_soon(call)))
    for _ in range(5):
        batcher.put((calls := asyncio.Event()).set)
        await asyncio.wait_for(calls.wait(), 30)
    monkeypatch.undo()
    assert len(wakeups) == wakeup_count
