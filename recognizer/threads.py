"""Threads that call into OpenCV, FFmpeg or ONNX Runtime.

A daemon thread that returns from native code during interpreter shutdown aborts the process, so these are joined first.
"""

import atexit
import threading
import time
from collections.abc import Callable

SHUTDOWN_TIMEOUT_S = 15.0
"""Longer than the timeout for opening or reading a source."""

_stop_callbacks: dict[threading.Thread, Callable[[], object] | None] = {}


def start_thread(target: Callable[[], object], name: str, stop: Callable[[], object] | None = None) -> threading.Thread:
    """Run `target` in a daemon thread. If it is alive at interpreter exit, call `stop` and join it."""

    def run() -> None:
        try:
            target()
        finally:
            _stop_callbacks.pop(thread, None)

    thread = threading.Thread(target=run, name=name, daemon=True)
    _stop_callbacks[thread] = stop
    thread.start()
    return thread


@atexit.register
def _join_threads() -> None:
    deadline = time.monotonic() + SHUTDOWN_TIMEOUT_S
    while (running := {thread: stop for thread, stop in _stop_callbacks.copy().items() if thread.is_alive()}) and (
        time.monotonic() < deadline
    ):
        for stop in filter(None, running.values()):
            stop()
        next(iter(running)).join(0.1)  # an exiting thread may start another one
