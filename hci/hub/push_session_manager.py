"""The sessions of a hub whose clients push frames: one for each visitor, admitted by measured load."""

import asyncio
import itertools
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import override

from hci import protocol
from hci.auth import PRIVATE_SESSION_PREFIX, Grant
from hci.context.history import History
from hci.hub.admission import MAX_PYTHON_FRACTION, AdmissionController, SessionCost
from hci.hub.config import HubConfig
from hci.hub.feeds.base import LATE_FRAME_S, FeedUpdate
from hci.hub.feeds.push import PushFeed
from hci.hub.feeds.scheduler import CallBatcher, FrameScheduler
from hci.hub.refusals import RefusalError
from hci.hub.session import Session
from hci.hub.session_manager import SessionManager
from hci.hub.subscribers import Subscriber
from hci.protocol import MAX_LINGERING, PUSH, Close, Command, Sessions, SessionSummary
from recognizer.errors import InputError
from recognizer.messages import TICK_S
from recognizer.pipeline import Recognizer

IDLE_AFTER_S = 5.0
"""A session counts against the capacity for this long after it is opened, and after each frame."""
OVERLOAD_WARNING = "the hub is overloaded: frames are dropped, and new visitors are refused"
CAPACITY_WARNING = "the hub is at its capacity: new visitors are refused"


@dataclass(frozen=True, slots=True)
class PushLimits:
    """The options of the same names of `Hub`. A value out of range raises `InputError`."""

    max_sessions: int
    min_fps: float
    linger: float

    def __post_init__(self) -> None:
        for name, low, high in (("max_sessions", 1, math.inf), ("min_fps", 0, 15), ("linger", 0, math.inf)):
            if not low <= (value := getattr(self, name)) <= high:
                raise InputError(f"{name} is {value}, but must be from {low} to {high}")


@dataclass(slots=True, eq=False)
class _SessionEntry:
    name: str
    session: Session
    feed: PushFeed
    is_visitor: bool
    """False for the operator's private session, which no limit counts, so that a full hub can be operated."""
    owner_count: int = 0
    """The connections that keep the session alive: all but those of an observing operator."""
    opened_at: float = 0.0
    active_since: float | None = None
    """The monotonic time since which the session has counted against the capacity, or None while it does not."""
    cost: SessionCost = field(default_factory=SessionCost)
    sampled_work_s: float = 0.0


class PushSessionManager(SessionManager):
    """Creates a session for its first connection, and ends it `limits.linger` seconds after its last.

    `create_recognizer` takes the session's source name.
    """

    max_message_bytes = protocol.MAX_FRAME_BYTES

    def __init__(self, config: HubConfig, create_recognizer: Callable[[str], Recognizer], limits: PushLimits) -> None:
        super().__init__(config, PUSH)
        self._create_recognizer, self._limits = create_recognizer, limits
        self._warnings = [*create_recognizer(PUSH).warnings]  # this also raises now for a bad model or analyzer
        self._scheduler, self._admission = FrameScheduler(), AdmissionController(limits.min_fps)
        self._entries: dict[str, _SessionEntry] = {}
        self._linger_timers: dict[str, asyncio.TimerHandle] = {}
        """Oldest first."""
        self._private_numbers = itertools.count(1)
        self._all_paused, self._all_forgotten_at = False, -math.inf
        # An operator's commands for one session outlive it. They are keyed by hash(name), which keeps no name.
        self._paused: dict[int, bool] = {}
        self._forgotten_at: dict[int, float] = {}
        self._blocked_until: dict[int, float] = {}

    @property
    @override
    def warnings(self) -> list[str]:
        return self._warnings

    @property
    @override
    def sessions(self) -> Iterable[Session]:
        return [entry.session for entry in self._entries.values()]

    @override
    def check_admission(self, grant: Grant) -> None:
        entry = self._entries.get(grant.session or "")
        if grant.role == "operator":
            if grant.is_observer and not entry:
                raise RefusalError("no_session", "this hub has no such session: it may have ended")
            self._check_connection_count(protocol.OPERATOR_CONNECTIONS)
            return
        self._check_not_blocked(grant)
        if not (entry and entry.owner_count):
            self._check_room_for_session()
        elif entry.owner_count >= protocol.MAX_SESSION_CONNECTIONS:
            message = f"this session has its limit of {protocol.MAX_SESSION_CONNECTIONS} connections"
            raise RefusalError("session_connections", message)
        self._check_connection_count()

    @override
    def open(self, grant: Grant) -> Session:
        self.check_admission(grant)
        name = grant.session or f"{PRIVATE_SESSION_PREFIX}{next(self._private_numbers)}"
        entry = self._entries.get(name) or self._create_session(name, is_visitor=grant.role != "operator")
        entry.feed.has_subscribers = True
        if grant.is_observer:
            return entry.session
        entry.owner_count += 1
        if timer := self._linger_timers.pop(name, None):
            timer.cancel()
        if entry.owner_count == 1 and entry.is_visitor:
            entry.opened_at = entry.active_since = time.monotonic()
            self._assign_budgets()
        return entry.session

    @override
    def release(self, session: Session, client: Subscriber) -> None:
        entry = self._entries.get(session.name or "")
        if not entry or entry.session is not session:
            return
        entry.feed.release_sender(client.number)
        entry.feed.has_subscribers = bool(session.fanout.subscribers)
        if client.grant.is_observer:
            return
        entry.owner_count -= 1
        if entry.owner_count:
            return
        entry.active_since = None
        if entry.name.startswith(PRIVATE_SESSION_PREFIX):
            self._remove_session(entry)
            return
        loop = asyncio.get_running_loop()
        self._linger_timers[entry.name] = loop.call_later(self._limits.linger, self._remove_session, entry)
        if len(self._linger_timers) > MAX_LINGERING:
            self._remove_session(self._entries[next(iter(self._linger_timers))])

    @override
    def mark_client_ready(self) -> None:
        """Each session starts at its first frame."""

    @override
    def get_history(self, grant: Grant) -> History | None:
        if grant.role != "operator":
            self._check_not_blocked(grant)
        entry = self._entries.get(grant.session or "")
        return entry.session.history if entry else None

    @override
    def run_command(self, session: Session, grant: Grant, command: Command) -> None:
        """An operator who observes no session commands all of them, including future ones."""
        if command == "calibrate":
            session.run_command(command)
        elif grant.is_observer:
            session.run_command(command)
            if command == "forget":
                self._forgotten_at[hash(session.name)] = session.runners.forgotten_at
            else:
                self._paused[hash(session.name)] = command == "pause"
        else:
            if command == "forget":
                self._all_forgotten_at, self._forgotten_at = time.time(), {}
            else:
                self._all_paused, self._paused = command == "pause", {}
            for each_session in self.sessions:
                each_session.run_command(command)

    @override
    def end_session(self, name: str, refuse_for_s: float) -> None:
        now = time.monotonic()
        self._blocked_until = {key: until for key, until in self._blocked_until.items() if until > now}
        was_blocked = self._blocked_until.pop(hash(name), None) is not None
        if refuse_for_s:
            self._blocked_until[hash(name)] = now + refuse_for_s
        if entry := self._entries.get(name):
            self._remove_session(entry, Close.ENDED, "the operator ended the session")
            self.config.log.write("ended", "the operator ended a session")
        elif not (refuse_for_s or was_blocked):
            raise InputError("this hub has no such session: it may have ended")

    @override
    def find_readiness_problem(self) -> RefusalError | None:
        try:
            self._check_room_for_session()
            self._check_connection_count()
        except RefusalError as refusal:
            return refusal
        return RefusalError("capacity", "this hub is overloaded") if self._admission.is_overloaded else None

    @override
    def update_gauges(self) -> None:
        super().update_gauges()
        metrics = self.config.metrics
        metrics.sessions.set(self._count_visitors())
        metrics.capacity.set(self._capacity)
        metrics.overloaded.set(self._admission.is_overloaded)

    @override
    async def run(self) -> None:
        self._scheduler.start()
        self.config.log.write_warnings(self._warnings)
        self.config.metrics.process.start_window()
        polled_at = updated_at = time.monotonic()
        was_late = False
        while True:
            await asyncio.sleep(TICK_S)
            now = time.monotonic()
            # After the event loop was blocked, frames are still in the sockets, and their senders only look silent.
            if not (was_late := not was_late and now - polled_at > TICK_S + LATE_FRAME_S):
                self._poll_feeds(now)
            polled_at = now
            if now - updated_at > 1 - TICK_S / 2:
                self._update_load(now, now - updated_at)
                self._send_heartbeats()
                updated_at = now

    @override
    def stop(self, timeout: float) -> None:
        self._scheduler.stop(timeout)

    @cached_property
    def _batcher(self) -> CallBatcher:
        return CallBatcher(self._scheduler.has_backlog)

    @property
    def _capacity(self) -> int:
        return int(min(self._admission.capacity, self._limits.max_sessions))

    def _count_visitors(self) -> int:
        return sum(entry.is_visitor and entry.owner_count > 0 for entry in self._entries.values())

    def _get_active_entries(self) -> list[_SessionEntry]:
        return [entry for entry in self._entries.values() if entry.active_since is not None]

    def _check_room_for_session(self) -> None:
        if self._count_visitors() >= self._limits.max_sessions:
            raise RefusalError("max_sessions", f"this hub has its limit of {self._limits.max_sessions} sessions")
        if len(self._get_active_entries()) >= self._admission.capacity:
            raise RefusalError("capacity", "this hub is reading as many sessions as it can")

    def _check_not_blocked(self, grant: Grant) -> None:
        remaining_s = self._blocked_until.get(hash(grant.session), -math.inf) - time.monotonic()
        if remaining_s > 0:
            raise RefusalError("blocked", "the operator has ended this session", math.ceil(remaining_s))

    def _create_session(self, name: str, *, is_visitor: bool) -> _SessionEntry:
        batcher, source = self._batcher, f"{PUSH}:{name}"

        def post_update(update: FeedUpdate | Exception) -> None:
            batcher.put(partial(self._publish_update, name, run_id, update))

        feed = PushFeed(source, self._create_recognizer(source), self._scheduler, post_update)
        if self._limits.min_fps:
            feed.budget.max_python_fraction = MAX_PYTHON_FRACTION
        session = Session(self.config, feed, name)
        run_id = session.runners.run_id
        session.runners.forgotten_at = self._forgotten_at.get(hash(name), self._all_forgotten_at)
        if self._paused.get(hash(name), self._all_paused):
            session.feed_state = FeedUpdate(health="paused")
            session.run_command("pause")
        entry = self._entries[name] = _SessionEntry(name, session, feed, is_visitor)
        return entry

    def _publish_update(self, name: str, run_id: str, update: FeedUpdate | Exception) -> None:
        if not (entry := self._entries.get(name)) or entry.session.runners.run_id != run_id:
            return
        try:
            if isinstance(update, Exception):
                raise update
            with entry.feed.budget.charge_cpu_time():
                entry.session.publish(update)
        except Exception as error:
            self.config.log.write("session_failed", "a session failed and was ended; the others continue", error)
            self._remove_session(entry, Close.FAILED, "the session failed")

    def _remove_session(
        self, entry: _SessionEntry, code: Close = Close.ENDED, reason: str = "the session has ended"
    ) -> None:
        del self._entries[entry.name]
        if timer := self._linger_timers.pop(entry.name, None):
            timer.cancel()
        entry.feed.close()
        entry.session.close_connections(code, reason)

    def _poll_feeds(self, now: float) -> None:
        for entry in self._entries.values():
            entry.feed.poll_idle(now)

    def _update_load(self, now: float, elapsed_s: float) -> None:
        work_s = 0.0
        for entry in self._entries.values():
            total_s = entry.feed.budget.total_s
            work_s, entry.sampled_work_s = work_s + total_s - entry.sampled_work_s, total_s
            entry.cost.update(entry.session.frame_count, total_s, len(entry.session.people.present))
            is_active = entry.owner_count and now - max(entry.opened_at, entry.feed.received_at) < IDLE_AFTER_S
            entry.active_since = (entry.active_since or now) if is_active else None
        active_entries, was_overloaded = self._get_active_entries(), self._admission.is_overloaded
        self._admission.update([entry.cost for entry in active_entries], work_s / elapsed_s)
        if self._admission.is_overloaded != was_overloaded:
            state = "no longer overloaded" if was_overloaded else "overloaded"
            self.config.log.write("overload", f"{state}: {len(active_entries)} sessions, capacity {self._capacity}")
        if self._admission.should_shed:
            active_entries.sort(key=lambda entry: entry.active_since or 0)
            for entry in active_entries[self._capacity :]:
                if entry.is_visitor:
                    self.config.record_refusal("shed")
                    self._remove_session(entry, Close.NO_SESSION, "the hub is overloaded")
        self._assign_budgets()

    def _assign_budgets(self) -> None:
        """Limit every session that competes with an active one."""
        active_entries = self._get_active_entries()
        fraction = self._admission.compute_budget_fraction([entry.cost for entry in active_entries])
        for entry in self._entries.values():
            entry.feed.budget.fraction = math.inf if active_entries == [entry] else fraction

    def _send_heartbeats(self) -> None:
        self.config.metrics.process.update()
        load, problem = self.config.load, self.find_readiness_problem()
        load.is_accepting, load.is_overloaded = problem is None, self._admission.is_overloaded
        is_at_capacity = problem is not None and problem.reason == "capacity"
        load.warnings = [OVERLOAD_WARNING] if load.is_overloaded else [CAPACITY_WARNING] if is_at_capacity else []
        sessions = [session for session in self.sessions if session.fanout.subscribers]
        for session in sessions:
            if not session.budget.is_exhausted:
                with session.budget.charge_cpu_time():
                    session.send_heartbeat()
        if recipients := [session for session in sessions if session.fanout.has_subscriber_to("sessions")]:
            summaries = [
                _summarize_session(entry)
                for entry in self._entries.values()
                if entry.is_visitor or entry.session.feed_state.health == "ok"
            ]
            limit, capacity = self._limits.max_sessions, self._capacity
            for session in recipients:
                session.fanout.send(Sessions(t=session.fanout.t, sessions=summaries, limit=limit, capacity=capacity))


def _summarize_session(entry: _SessionEntry) -> SessionSummary:
    session, meter = entry.session, entry.session.status.meter
    return SessionSummary(
        name=entry.name,
        started=session.started,
        connections=entry.owner_count,
        health=session.feed_state.health,
        people=len(session.people.present),
        fps=meter.fps if entry.owner_count else 0,
        latency_ms=meter.latency_ms if entry.owner_count else 0,
        dropped=entry.feed.dropped_count,
    )
