"""Action callbacks, isolated from each other and from the caller."""

import asyncio
import inspect
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any

from behaviors.definition import Callback
from behaviors.messages import Action

MAX_QUEUED = 1000

logger = logging.getLogger("hci")


class CallbackDispatcher:
    """Runs each callback in a thread of its own, one action at a time and in order.

    A callback takes the action, or nothing. Whatever it raises is logged. An `async def` one runs on `loop` while
    that is running, and otherwise on a loop of its own. A thread lives only while its callback has work.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self.loop = loop
        self._condition = threading.Condition()
        self._queues: dict[int, deque[Action]] = {}
        self._thread_state = threading.local()

    def dispatch(self, action: Action, callbacks: Iterable[Callback]) -> None:
        """Queue `action` for each of `callbacks` and return at once. Safe from any thread."""
        for callback in tuple(callbacks):
            with self._condition:
                queue = self._queues.get(id(callback))
                if queue is None:
                    self._queues[id(callback)] = deque([action])
                    threading.Thread(target=self._run_queue, args=(callback,), name="hci-callback", daemon=True).start()
                elif len(queue) < MAX_QUEUED:
                    queue.append(action)
                else:
                    logger.error(
                        "the queue of %r is full (%d actions): dropped action %r", callback, MAX_QUEUED, action.name
                    )

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until every queue is empty, and return whether they are. From a callback, return at once."""
        with self._condition:
            wait_for_empty = partial(self._condition.wait_for, lambda: not self._queues)
            return wait_interruptibly(wait_for_empty, 0 if hasattr(self._thread_state, "queue") else timeout)

    def _run_queue(self, callback: Callback) -> None:
        queue = self._thread_state.queue = self._queues[id(callback)]
        while True:
            with self._condition:
                if not queue:
                    del self._queues[id(callback)]
                    self._condition.notify_all()
                    return
                action = queue.popleft()
            try:
                result = callback(action) if _accepts_argument(callback) else callback()
                if inspect.isawaitable(result):
                    self._await_result(result)
            except BaseException:  # sys.exit() too, which would end only this thread and leave its queue unprocessed
                logger.exception("the callback for %r failed", action.name)

    def _await_result(self, result: Awaitable[Any]) -> None:
        async def await_result() -> None:
            await result

        if self.loop and self.loop.is_running():
            asyncio.run_coroutine_threadsafe(await_result(), self.loop).result()
        else:
            asyncio.run(await_result())


def _accepts_argument(callback: Callback) -> bool:
    try:
        inspect.signature(callback).bind(None)
    except TypeError:
        return False
    except ValueError:  # a built-in with no signature
        pass
    return True


POLL_INTERVAL_S = 0.2


def wait_interruptibly(try_wait: Callable[[float], object], timeout: float | None = None) -> bool:
    """Call `try_wait(seconds)` until its result is truthy, or return False after `timeout` seconds.

    Each wait is short, because on Windows an untimed wait on a lock ignores Ctrl-C.
    """
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while not try_wait(max(min(POLL_INTERVAL_S, deadline - time.monotonic()), 0)):
        if time.monotonic() >= deadline:
            return False
    return True
