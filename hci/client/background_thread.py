"""Runs a connection on a background thread, so that an app which is busy or blocked stays connected."""

import asyncio
import atexit
import os
import threading
from collections.abc import Sequence
from concurrent import futures
from contextlib import suppress
from functools import cache

from behaviors.definition import Behavior, Callback
from hci.callbacks import CallbackDispatcher
from hci.client.connection import FLUSH_TIMEOUT_S, HubAddress, ReconnectingConnection
from hci.client.errors import HubError
from hci.client.frame_sender import PendingFrame
from hci.client.inbox import Inbox, ReceivedMessage
from hci.protocol import Request, SubscribeRequest, Topic

MAX_UNSENT = 1000
CALLBACK_TIMEOUT_S = 5.0

_start_lock = threading.RLock()


@cache
def _get_event_loop(process_id: int) -> asyncio.AbstractEventLoop:
    """Return the event loop that all clients of a process share. A forked child needs its own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="hci-client", daemon=True).start()
    return loop


class BackgroundConnection:
    """A thread-safe wrapper of `ReconnectingConnection` that delivers messages to the inbox and the callbacks."""

    def __init__(
        self,
        address: HubAddress,
        subscription: SubscribeRequest,
        behaviors: Sequence[Behavior],
        *,
        wait: bool,
        forever: bool,
    ) -> None:
        definitions = {behavior.name: behavior.to_dict() for behavior in behaviors}
        self.connection = ReconnectingConnection(address, subscription, definitions, self._deliver_message)
        self.inbox = Inbox(lossless=subscription.lossless)
        self._behaviors = {behavior.name: behavior for behavior in behaviors}
        self._wait, self._forever = wait, forever
        self._callbacks: dict[str, list[Callback]] = {}
        self._dispatcher = CallbackDispatcher()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._first_attempt = futures.Future[None]()
        self._closed = False

    def start(self) -> futures.Future[None]:
        """Connect, if that has not been done, and return the outcome of the first attempt."""
        if not self._dispatcher.loop:
            with suppress(RuntimeError):
                self._dispatcher.loop = asyncio.get_running_loop()
        with _start_lock:
            if not self._loop and not self._closed:
                self.connection.subscription = self._build_subscription(self.connection.subscription.types)
                self._loop = _get_event_loop(os.getpid())
                self._loop.call_soon_threadsafe(self._start_task)
                atexit.register(self.close)  # a script that only sends a signal ends before it has gone out
        return self._first_attempt

    def send(self, request: Request) -> None:
        """Queue a request for the hub. After the iteration has ended, it is discarded."""
        self.start()
        if self.connection.pending_count >= MAX_UNSENT:
            raise HubError(f"{MAX_UNSENT} messages are already waiting for the hub, so this {request.type} is not sent")
        if self._loop and not self.inbox.ended:
            self._loop.call_soon_threadsafe(self.connection.send, request)

    def send_frame(self, frame: PendingFrame) -> None:
        """Replace the pending frame with `frame`."""
        self.start()
        self.inbox.raise_if_failed()
        if self._loop and not self.inbox.ended:
            self._loop.call_soon_threadsafe(self.connection.frames.put, frame)

    def subscribe(self, types: list[Topic] | None) -> None:
        """Change the subscription."""
        self.connection.subscription = self._build_subscription(types)
        if self._loop:
            self.send(self.connection.subscription)

    def add_callback(self, action: str, callback: Callback) -> None:
        """Call `callback` with each action named `action`."""
        self._callbacks.setdefault(action, []).append(callback)
        if self._build_subscription(self.connection.subscription.types) != self.connection.subscription:
            self.subscribe(self.connection.subscription.types)

    def wait_for_callbacks(self) -> None:
        """Wait up to `CALLBACK_TIMEOUT_S` for the queued callbacks to run."""
        self._dispatcher.wait(CALLBACK_TIMEOUT_S)

    def begin_close(self) -> futures.Future[None] | None:
        """Start closing, and return a future for it if there is a connection to close."""
        with _start_lock:
            self._closed = True
        self.inbox.end(discard=True)
        if self._loop and self._loop is _get_event_loop(os.getpid()):
            return asyncio.run_coroutine_threadsafe(self._stop_task(), self._loop)
        self._resolve_first_attempt(None)
        return None

    def close(self) -> None:
        """Close, and wait until that is done."""
        if closing := self.begin_close():
            futures.wait([closing], FLUSH_TIMEOUT_S + 2)

    def _build_subscription(self, types: list[Topic] | None) -> SubscribeRequest:
        has_callbacks = self._callbacks or any(behavior.callbacks for behavior in self._behaviors.values())
        if has_callbacks and types is not None and "action" not in types:
            types = [*types, "action"]
        return self.connection.subscription.model_copy(update={"types": types})

    def _start_task(self) -> None:
        self._task = asyncio.create_task(self.connection.run(wait=self._wait, forever=self._forever))
        self._task.add_done_callback(self._on_task_done)

    async def _stop_task(self) -> None:
        if not self._task.done():
            await self.connection.flush()
            self._task.cancel()
            await asyncio.wait([self._task])

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        error = None if task.cancelled() else task.exception()
        atexit.unregister(self.close)
        self.inbox.end(error)
        self._resolve_first_attempt(error)

    def _resolve_first_attempt(self, error: BaseException | None) -> None:
        with suppress(futures.InvalidStateError):  # it is already resolved
            if error:
                self._first_attempt.set_exception(error)
            else:
                self._first_attempt.set_result(None)

    def _deliver_message(self, message: ReceivedMessage) -> None:
        if message.type == "action":
            is_own = self.connection.hello is not None and message.app == self.connection.hello.client
            if is_own:
                self._dispatcher.dispatch(message, self._behaviors[message.behavior].callbacks.get(message.name, ()))
            if is_own or message.app is None:
                self._dispatcher.dispatch(message, self._callbacks.get(message.name, ()))
        elif message.type in ("hello", "disconnected"):
            self._resolve_first_attempt(None)
        self.inbox.put(message)
