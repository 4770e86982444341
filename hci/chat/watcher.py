"""Subscribe to a hub on a background thread, so that getting the context never blocks or fails."""

import logging
import threading
from typing import Self

import hci
from hci.context.history import Context, History

FIRST_READING_TIMEOUT_S = 1.0
MESSAGE_TYPES = ["reading", "gesture", "person.left", "forget", "consent.withdrawn", "tick"]

_log = logging.getLogger(__name__)


class Watcher:
    """Keeps the primary person's history. While the hub is unreachable, the context is stale and it keeps retrying.

    `url` and `token` are those of `hci.connect()`; an invalid `url` raises `HubError`. The constructor waits up to a
    second for the first reading. The watcher is safe to use from any thread, and from async code.
    """

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._client = hci.connect(url, token, types=MESSAGE_TYPES, forever=True)
        self.url = self._client.url
        self._history = History()
        self._lock = threading.Lock()
        self._is_ready = threading.Event()
        self._is_closed = False
        threading.Thread(target=self._consume_messages, name="hci-watcher", daemon=True).start()
        self._is_ready.wait(FIRST_READING_TIMEOUT_S)

    def context(self, since: float | None = None) -> Context:
        """Return a summary of the time since the last reply, given as its `time.time()`, without waiting.

        `since` is as for `History.context`, and raises `InputError` if it is not finite.
        """
        with self._lock:
            return self._history.context(since)

    def close(self) -> None:
        """Disconnect, and erase the history. From then on the context is stale."""
        with self._lock:
            self._is_closed = True
            self._history = History()
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _consume_messages(self) -> None:
        for message in self._client:
            with self._lock:
                if self._is_closed:
                    return
                self._history.add(message)
            if message.type == "disconnected" and not self._client.refusal:  # the client logs a refusal itself
                _log.warning("hci: no emotion notes for now: %s", message.reason)
            if message.type in ("reading", "disconnected"):
                self._is_ready.set()
