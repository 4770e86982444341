"""Session lookup, admission and lifetime: the interface, and the single session of a hub with its own source."""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from typing import override

from hci import protocol
from hci.auth import Grant
from hci.context.history import History
from hci.hub.config import HubConfig
from hci.hub.feeds.base import FeedUpdate, ThreadedFeed
from hci.hub.refusals import RefusalError
from hci.hub.session import Session
from hci.hub.subscribers import Subscriber
from hci.protocol import Command
from recognizer.errors import InputError

STOP_TIMEOUT_S = 0.5
MAX_QUEUED_UPDATES = 16
"""How far a feed's thread may run ahead of the event loop."""
FAILED_HEALTH = ("stalled", "lost")


class SessionManager(ABC):
    """All methods but `stop` run on the hub's event loop."""

    max_message_bytes: int

    def __init__(self, config: HubConfig, source_name: str) -> None:
        self.config, self.source_name = config, source_name

    @property
    @abstractmethod
    def warnings(self) -> list[str]:
        """The source's and the models' warnings."""

    @property
    @abstractmethod
    def sessions(self) -> Iterable[Session]:
        """Every session, with or without a connection."""

    @property
    def connection_count(self) -> int:
        return sum(len(session.fanout.subscribers) for session in self.sessions)

    @abstractmethod
    def check_admission(self, grant: Grant) -> None:
        """Raise `RefusalError` if `open` would."""

    @abstractmethod
    def open(self, grant: Grant) -> Session:
        """Return the session for a client that is about to be added to it."""

    @abstractmethod
    def release(self, session: Session, client: Subscriber) -> None:
        """Account for a client that has been removed from `session`."""

    @abstractmethod
    def mark_client_ready(self) -> None:
        """Record that a client is ready for the stream."""

    @abstractmethod
    def get_history(self, grant: Grant) -> History | None:
        """Return the history behind `/context`, or None if the session does not exist."""

    @abstractmethod
    def run_command(self, session: Session, grant: Grant, command: Command) -> None:
        """Run the command of an operator who is connected to `session`."""

    @abstractmethod
    def end_session(self, name: str, refuse_for_s: float) -> None:
        """End the session `name` and refuse that name for `refuse_for_s`. Raise `InputError` if that does nothing."""

    @abstractmethod
    def find_readiness_problem(self) -> RefusalError | None:
        """Return why `/readyz` fails, or None if the hub is ready."""

    @abstractmethod
    async def run(self) -> None:
        """Return when the source has ended. Raise if it fails permanently."""

    @abstractmethod
    def stop(self, timeout: float) -> None:
        """Release the source, blocking for at most `timeout` seconds."""

    def update_gauges(self) -> None:
        """Set the gauges, before a scrape."""
        metrics = self.config.metrics
        metrics.connections.set(self.connection_count)
        metrics.ready.set(self.find_readiness_problem() is None)

    def _check_connection_count(self, reserved_count: int = 0) -> None:
        if self.connection_count >= protocol.MAX_CLIENTS + reserved_count:
            raise RefusalError("max_clients", f"this hub has its limit of {protocol.MAX_CLIENTS} clients")


class SingleSessionManager(SessionManager):
    """One session that lasts as long as the hub. With `wait`, the feed starts when the first client is ready."""

    max_message_bytes = protocol.MAX_MESSAGE_BYTES

    def __init__(self, config: HubConfig, feed: ThreadedFeed, *, wait: bool) -> None:
        super().__init__(config, feed.name)
        self._feed, self._session = feed, Session(config, feed)
        self._has_failed = False
        self._may_start = asyncio.Event()
        if not wait:
            self._may_start.set()

    @property
    @override
    def warnings(self) -> list[str]:
        return self._feed.warnings

    @property
    @override
    def sessions(self) -> Iterable[Session]:
        return (self._session,)

    @override
    def check_admission(self, grant: Grant) -> None:
        _check_unnamed(grant)
        self._check_connection_count()

    @override
    def open(self, grant: Grant) -> Session:
        self.check_admission(grant)
        if not self._may_start.is_set():
            self._session.started = time.time()
        return self._session

    @override
    def release(self, session: Session, client: Subscriber) -> None:
        pass

    @override
    def mark_client_ready(self) -> None:
        self._may_start.set()

    @override
    def get_history(self, grant: Grant) -> History:
        _check_unnamed(grant)
        return self._session.history

    @override
    def run_command(self, session: Session, grant: Grant, command: Command) -> None:
        session.run_command(command)

    @override
    def end_session(self, name: str, refuse_for_s: float) -> None:
        raise InputError(_NO_NAMED_SESSIONS)

    @override
    def find_readiness_problem(self) -> RefusalError | None:
        if (health := self._session.feed_state.health) in FAILED_HEALTH:
            return RefusalError("capacity", f"the source is {health}")
        try:
            self._check_connection_count()
        except RefusalError as refusal:
            return refusal
        return None

    @override
    def update_gauges(self) -> None:
        super().update_gauges()
        self.config.metrics.sessions.set(self.connection_count > 0)
        self.config.metrics.capacity.set(1)

    @override
    async def run(self) -> None:
        self._session.status.log_warnings()
        await self._may_start.wait()
        tasks = [asyncio.create_task(self._publish_updates()), asyncio.create_task(self._send_heartbeats())]
        try:
            await next(asyncio.as_completed(tasks))
        finally:
            for task in tasks:
                task.cancel()

    @override
    def stop(self, timeout: float) -> None:
        self._feed.stop(timeout)

    async def _publish_updates(self) -> None:
        loop, free_slots = asyncio.get_running_loop(), threading.Semaphore(MAX_QUEUED_UPDATES)
        updates = asyncio.Queue[FeedUpdate | Exception]()

        def post_update(update: FeedUpdate | Exception) -> None:
            free_slots.acquire()
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(updates.put_nowait, update)

        self._session.started = time.time()
        self._feed.start(post_update)
        try:
            while self._session.feed_state.health != "ended":
                update = await updates.get()
                if isinstance(update, Exception):
                    raise update
                self._log_health(update)
                self._session.publish(update)
                free_slots.release()
        finally:
            free_slots.release(1_000_000)  # the feed's thread must not block before it sees its stop command

    def _log_health(self, update: FeedUpdate) -> None:
        """Log a source's failure and its return. Both share one key, so the last line is always the current state."""
        if update.health in FAILED_HEALTH and not self._has_failed:
            self._has_failed = True
            self.config.log.write("source", f"the source is {update.health}: {update.detail}")
        elif update.health == "ok" and self._has_failed:
            self._has_failed = False
            self.config.log.write("source", "the source is sending frames again")

    async def _send_heartbeats(self) -> None:
        self._session.status.meter.start_window()
        self.config.metrics.process.start_window()
        while True:
            await asyncio.sleep(1)
            self.config.metrics.process.update()
            self._session.send_heartbeat()


_NO_NAMED_SESSIONS = "this hub has no named sessions: start it with --source push"


def _check_unnamed(grant: Grant) -> None:
    if grant.session is not None:  # a visitor's token must never open the hub's own camera
        raise RefusalError("token", _NO_NAMED_SESSIONS)
