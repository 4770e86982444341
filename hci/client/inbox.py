"""Passes messages from the connection's thread to a `for` or an `async for`."""

import asyncio
import threading
from contextlib import suppress
from functools import partial

from hci import callbacks
from hci.client.errors import FellBehind
from hci.message_queue import MessageQueue
from hci.protocol import Disconnected, HubMessage

ReceivedMessage = HubMessage | Disconnected


class Inbox:
    """A bounded, thread-safe queue that can end, with or without an error."""

    def __init__(self, *, lossless: bool) -> None:
        self.ended = False
        self._queue = MessageQueue[ReceivedMessage](lossless=lossless)
        self._condition = threading.Condition()
        self._waiters: list[asyncio.Future[None]] = []
        self._overflowed = False
        self._error: BaseException | None = None

    def put(self, message: ReceivedMessage) -> None:
        """Add a message without waiting."""
        size = len(message.model_dump_json()) if message.type in ("action", "checkpoint") else 0  # the rest are small
        with self._condition:
            if self.ended:
                return
            self._queue.put(message, message, size)
            if self._queue.overflowing:
                self._queue.clear()
                self._overflowed = True
            self._notify_waiters()

    def end(self, error: BaseException | None = None, *, discard: bool = False) -> None:
        """End the iteration after the queued messages, or at once with `discard`. Only the first `error` is kept."""
        with self._condition:
            if discard:
                self._queue.clear()
                self._overflowed = False
            if not self.ended:
                self.ended, self._error = True, error
            self._notify_waiters()

    def raise_if_failed(self) -> None:
        """Raise the error that ended the iteration, for an app that may never iterate."""
        if self._error:
            raise self._error

    def get(self, timeout: float | None = None) -> ReceivedMessage | None:
        """Return the next message, or None at the end."""
        with self._condition:
            if not (
                self._is_ready()
                or callbacks.wait_interruptibly(partial(self._condition.wait_for, self._is_ready), timeout)
            ):
                raise TimeoutError(f"no message came within {timeout:g} s")
            return self._pop_message()

    async def get_async(self) -> ReceivedMessage | None:
        """As `get`. Cancelling it loses nothing."""
        while True:
            with self._condition:
                if self._is_ready():
                    return self._pop_message()
                waiter = asyncio.get_running_loop().create_future()
                self._waiters = [*(other for other in self._waiters if not other.done()), waiter]
            await waiter

    def _is_ready(self) -> bool:
        return bool(self._queue) or self._overflowed or self.ended

    def _pop_message(self) -> ReceivedMessage | None:
        if self._overflowed:
            self._overflowed = False
            raise FellBehind("this app fell too far behind the hub, and unread changes and actions were dropped")
        if self._queue:
            return self._queue.pop()
        if self._error:
            raise self._error
        return None

    def _notify_waiters(self) -> None:
        self._condition.notify_all()
        while self._waiters:
            waiter = self._waiters.pop()
            with suppress(RuntimeError):  # its loop has closed
                waiter.get_loop().call_soon_threadsafe(_resolve_waiter, waiter)


def _resolve_waiter(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
