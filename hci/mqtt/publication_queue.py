"""The events that wait for the broker."""

import json
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from hci.client.inbox import ReceivedMessage
from hci.message_queue import find_unannounced_people
from hci.mqtt.topics import Publication, encode_json

MAX_QUEUED_EVENTS = 1000
MAX_QUEUED_BYTES = 8 * 2**20


class PublicationQueue:
    """Bounded FIFO of events for the broker. When it is full, the oldest event is dropped."""

    def __init__(self) -> None:
        self.dropped_count = 0
        """Events dropped because the queue was full."""
        self.expired_count = 0
        """Actions dropped because they could not be sent before `expires_at`."""
        self._events = deque[tuple[Publication, ReceivedMessage | None]]()
        self._bytes = 0
        self._states_before_erasure: dict[tuple[str, int | None], str | None] = {}
        """For each (behavior, app) whose latest transitions were erased, the last state that subscribers receive."""

    def __len__(self) -> int:
        return len(self._events)

    def put(self, event: Publication, cause: ReceivedMessage | None = None) -> None:
        """Append `event`. `cause` is the hub message that it was built from, if any."""
        if cause and cause.type == "state.changed":
            previous = self._states_before_erasure.pop((cause.behavior, cause.app), cause.previous)
            if cause.previous not in (None, previous):  # `cause.previous` would reveal an erased transition
                if previous == cause.state:
                    return
                cause = cause.model_copy(update={"previous": previous})
                event = replace(event, payload=encode_json(json.loads(event.payload) | {"previous": previous}))
        self._events.append((event, cause))
        self._bytes += len(event.payload)
        while len(self._events) > MAX_QUEUED_EVENTS or self._bytes > MAX_QUEUED_BYTES:
            self.acknowledge_event(self.peek_oldest())
            self.dropped_count += 1

    def peek_oldest(self) -> Publication:
        """Return the next event to send. It stays queued until it is acknowledged."""
        return self._events[0][0]

    def acknowledge_event(self, event: Publication) -> None:
        """Remove `event` from the head of the queue, unless it has already been erased or dropped."""
        if self._events and self.peek_oldest() is event:
            self._bytes -= len(self._events.popleft()[0].payload)

    def drop_expired(self, now: float) -> None:
        """Drop the expired actions at the head of the queue, so that `peek_oldest` returns none of them."""
        while self._events and self.peek_oldest().expires_at <= now:
            self.acknowledge_event(self.peek_oldest())
            self.expired_count += 1

    def has_expiry_between(self, start: float, end: float) -> bool:
        """Return whether a queued action expires between the Unix times `start` and `end`."""
        return any(start < event.expires_at < end for event, _ in self._events)

    def erase_person(self, person: int) -> None:
        """Drop the readings, emotions and gestures of `person`, and the events that they triggered."""
        self._erase_matching(
            lambda cause: getattr(cause, "person", None) == person and not cause.type.startswith("person.")
        )

    def erase_all(self) -> None:
        """Drop every hub event, except `person.left` for people whose arrival was already published."""
        causes = [cause for _, cause in self._events if cause]
        unannounced = find_unannounced_people((cause.type, getattr(cause, "person", None)) for cause in causes)
        self._erase_matching(lambda cause: cause.type != "person.left" or cause.person in unannounced)

    def _erase_matching(self, is_private: Callable[[ReceivedMessage], bool]) -> None:
        events, self._events, self._bytes = self._events, deque(), 0
        pending_states, self._states_before_erasure = self._states_before_erasure, {}
        for event, cause in events:
            if not (cause and is_private(cause)):
                self.put(event, cause)
            elif cause.type == "state.changed":
                self._states_before_erasure.setdefault((cause.behavior, cause.app), cause.previous)
        self._states_before_erasure = pending_states | self._states_before_erasure
