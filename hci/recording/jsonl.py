"""Record a hub's messages so that `hci replay` makes the same decisions. behaviors/replay.py defines the format."""

import io
import math
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from behaviors.replay import HEADER
from hci.client import Client, connect
from hci.client.connection import check_session_is_observable
from hci.output_files import OutputFile
from hci.protocol import OPERATORS_TOPICS, TOPICS, Disconnected, HubMessage
from recognizer.errors import InputError

SYNC_S = 1.0


def record_hub(
    path: Path,
    url: str | None = None,
    token: str | None = None,
    seconds: float | None = None,
    *,
    overwrite: bool = False,
) -> int:
    """Record across reconnects until the source ends, Ctrl-C or `seconds` have passed. Returns the message count.

    Writes are unbuffered, so a killed process loses nothing, and are synced to disk every `SYNC_S`.
    """
    output = OutputFile(path, overwrite=overwrite)
    message_count, last_sync_time = 0, time.monotonic()
    types = [topic for topic in TOPICS if topic not in OPERATORS_TOPICS]
    with connect(url, token, types=types, lossless=True) as client:
        check_session_is_observable(client.hello)
        with output.open_unbuffered() as file, suppress(KeyboardInterrupt):
            _append_line(file, HEADER, message_count)
            for message in _receive_until_timeout(client, seconds):
                should_sync = time.monotonic() - last_sync_time >= SYNC_S
                _append_line(file, message.model_dump_json(), message_count, sync=should_sync)
                message_count, last_sync_time = message_count + 1, time.monotonic() if should_sync else last_sync_time
    return message_count


def _receive_until_timeout(client: Client, seconds: float | None) -> Iterator[HubMessage | Disconnected]:
    """The timeout is on the wall clock, so it also applies while the hub is paused or unreachable."""
    end = time.monotonic() + (math.inf if seconds is None else seconds)
    while (remaining := end - time.monotonic()) > 0:
        with suppress(TimeoutError):
            if (message := client.receive(min(remaining, SYNC_S))) is None:
                return
            yield message


def _append_line(file: io.FileIO, line: str, message_count: int, *, sync: bool = False) -> None:
    """Write a whole line or none of it."""
    end, data = file.tell(), line.encode() + b"\n"
    try:
        while data:
            data = data[file.write(data) :]
        if sync:
            os.fsync(file.fileno())
    except OSError as error:
        with suppress(OSError):
            file.truncate(end)
        cause = str(error.strerror).lower()
        raise InputError(
            f"cannot write {file.name}: {cause}; the {message_count} messages before that are saved"
        ) from None
