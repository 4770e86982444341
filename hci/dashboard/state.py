"""The dashboard's view model, updated from a hub's messages."""

from collections import deque
from dataclasses import dataclass, field
from typing import Literal

from hci.protocol import (
    Action,
    BehaviorStatus,
    Disconnected,
    Health,
    Hello,
    HubMessage,
    Preview,
    SessionSummary,
    Status,
)
from recognizer.messages import Gesture, Reading

TIME_BIN_S = 0.25
"""Duration of one timeline column."""
MAX_FILL_BINS = 5
"""Longest interval between readings that is forward-filled, so that a low frame rate leaves no gaps."""
MAX_TIME_BINS = 400
MAX_ACTIONS = 100
MAX_GESTURES = 50

type DashboardHealth = Health | Literal["disconnected"]


@dataclass(slots=True)
class PersonHistory:
    """The recent readings and gestures of one person in view. It is deleted on `person.left`."""

    reading: Reading
    timeline: deque[Reading | None] = field(default_factory=lambda: deque([None], MAX_TIME_BINS))
    """The last reading of each time bin, oldest first."""
    gestures: deque[Gesture] = field(default_factory=lambda: deque(maxlen=MAX_GESTURES))
    """Newest first."""

    def add(self, reading: Reading) -> None:
        if reading.unsure == "not_read" != self.reading.unsure:  # consent was withdrawn
            self.timeline = deque([None], MAX_TIME_BINS)
            self.gestures.clear()
        if elapsed_bins := int(reading.t / TIME_BIN_S) - int(self.reading.t / TIME_BIN_S):
            fill_value = self.timeline[-1] if elapsed_bins <= MAX_FILL_BINS else None
            self.timeline.extend([fill_value] * min(elapsed_bins, MAX_TIME_BINS))
        self.timeline[-1] = self.reading = reading


class DashboardState:
    """Updated on every message, and read by the renderers at the refresh rate."""

    def __init__(self) -> None:
        self.t = 0.0
        self.hello: Hello | None = None
        self.status: Status | None = None
        self.preview: Preview | None = None
        self.people: dict[int, PersonHistory] = {}
        self.behaviors: list[BehaviorStatus] = []
        self.actions = deque[Action](maxlen=MAX_ACTIONS)
        """Newest first."""
        self.action_log_start_t = 0.0
        """Actions before this time may be missing: a hub does not keep them for clients that connect later."""
        self.health: DashboardHealth = "disconnected"
        self.health_detail = ""
        """The cause of the current `health`, if known."""
        self.sessions: list[SessionSummary] | None = None
        """None unless the session list is displayed."""
        self.selected_session: str | None = None

    @property
    def selected_index(self) -> int:
        """The index of `selected_session` in `sessions`, or 0 if it is not listed."""
        names = [session.name for session in self.sessions or ()]
        return names.index(self.selected_session) if self.selected_session in names else 0

    def move_selection(self, offset: int) -> None:
        """Move the selection `offset` rows down, clamped to the list."""
        if self.sessions:
            index = max(0, min(self.selected_index + offset, len(self.sessions) - 1))
            self.selected_session = self.sessions[index].name

    def add(self, message: HubMessage | Disconnected) -> None:
        """Apply `message` to the state."""
        self.t = message.t
        if message.type == "reading":
            if message.person not in self.people:
                self.people[message.person] = PersonHistory(message)
            self.people[message.person].add(message)
        elif message.type == "gesture" and message.person in self.people:
            self.people[message.person].gestures.appendleft(message)
        elif message.type == "preview":
            self.preview = message
        elif message.type == "sessions":
            self.sessions = message.sessions
            self.move_selection(0)
        elif message.type == "status":
            self.status, self.behaviors = message, message.behaviors
            self.health, self.health_detail = message.health, message.detail or ""
            if message.health != "ok":
                self.preview = None
        elif message.type == "person.left":
            self.people.pop(message.person, None)
        elif message.type == "action":
            self.actions.appendleft(message)
        elif message.type == "state.changed":
            for behavior in self.behaviors:
                if (behavior.name, behavior.app) == (message.behavior, message.app):
                    behavior.state, behavior.reason, behavior.waiting_for = message.state, message.reason, []
        elif message.type == "forget":
            self.actions.clear()
            self.preview, self.action_log_start_t = None, message.t
        elif message.type == "consent.withdrawn":
            self.action_log_start_t = message.t
            self.actions = deque((action for action in self.actions if action.person != message.person), MAX_ACTIONS)
        elif message.type == "hello":
            if self.hello and self.hello.run != message.run:  # a new run has a different time base
                self.actions.clear()
            self.hello, self.behaviors, self.action_log_start_t = message, message.behaviors, message.t
            self.health, self.health_detail = "paused" if message.paused else "ok", ""
        elif message.type == "disconnected" and self.health != "ended":
            self.clear_live_data("disconnected", message.reason)

    def clear_live_data(self, health: DashboardHealth, detail: str = "") -> None:
        """Set `health` after the connection has closed, and clear the data that would be displayed as live."""
        self.health, self.health_detail = health, detail
        self.status, self.preview, self.people, self.behaviors = None, None, {}, []
        self.sessions = None
