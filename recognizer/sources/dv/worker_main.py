"""The worker's entry point: reads a `WorkerConfig` from stdin, and writes pickled messages to stdout."""

import faulthandler
import os
import pickle
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from recognizer.errors import InputError
from recognizer.sources.dv.readers import StreamReaders, open_camera, open_network, open_recording
from recognizer.sources.dv.synchronization import synchronize_live, synchronize_recording
from recognizer.sources.dv.worker_process import WorkerConfig, WorkerMessage

HEARTBEAT_S = 0.5
MIN_SCAN_BYTES_PER_S = 10e6
"""Scales the timeout for opening a recording: one with no index is scanned in full."""


class ParentConnection:
    """The pipe to the parent, with a watchdog that exits this process unless `send` is called within `timeout`.

    faulthandler's watchdog needs no GIL, so it also ends a hung worker whose parent has been killed.
    """

    def __init__(self, pipe: BinaryIO, timeout: float) -> None:
        self._pipe = pipe
        self._timeout = timeout
        self._last_send_time = 0.0

    def send(self, message: WorkerMessage) -> None:
        if message == "alive" and time.monotonic() - self._last_send_time < HEARTBEAT_S:
            return
        faulthandler.cancel_dump_traceback_later()  # blocking on a full pipe is not a hang
        pickle.dump(message, self._pipe, protocol=5)
        self._pipe.flush()
        self._last_send_time = time.monotonic()
        faulthandler.dump_traceback_later(self._timeout, exit=True)


def run_worker(config: WorkerConfig, parent: ParentConnection) -> None:
    """Send messages until the input ends or fails, then exit without running the library's destructors."""
    open_timeout = config.timeout * (3 if config.kind == "camera" else 1)
    if config.kind == "file":
        with suppress(OSError):
            open_timeout += Path(config.address).stat().st_size / MIN_SCAN_BYTES_PER_S
    faulthandler.dump_traceback_later(open_timeout, exit=True)
    try:
        streams = {"camera": open_camera, "network": open_network, "file": open_recording}[config.kind](config)
        parent.send(streams.stream_info)
        for message in _generate_messages(config, streams):
            parent.send(message)
    except InputError as error:
        parent.send(InputError(f"{config.name}: {error}"))
    finally:
        os._exit(0)


def _generate_messages(config: WorkerConfig, streams: StreamReaders) -> Iterator[WorkerMessage]:
    try:
        yield from (
            synchronize_recording(streams) if config.kind == "file" else synchronize_live(streams, config.timeout)
        )
    except InputError:
        raise
    except Exception:
        raise InputError("it sent data that cannot be decoded") from None


if __name__ == "__main__":
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the library's printing must not corrupt the pickle stream
    config = pickle.load(sys.stdin.buffer)
    run_worker(config, ParentConnection(pipe, config.timeout))
