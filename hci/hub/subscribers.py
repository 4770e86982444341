"""The sending side of each connection: its subscription, and a queue so that the hub never waits for it."""

import asyncio
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from behaviors import Runner
from hci.auth import Grant
from hci.hub.transport import CLOSE_TIMEOUT_S, TransportClosedError, WebSocketTransport
from hci.message_queue import MessageQueue, find_unannounced_people
from hci.protocol import DEFAULT_TOPICS, OPERATORS_TOPICS, Close, SubscribeRequest
from recognizer.messages import Message

ERASED_TYPES = frozenset({"reading", "emotion.changed", "gesture", "action"})
"""An erasure drops these where they are about its person."""
SUPERSEDED_TYPES = frozenset({"status", "snapshot", "checkpoint", "preview"})
"""An erasure drops all of these, since they may be about anyone, and new ones follow."""
CLOSE_REFUSALS = {Close.TOO_FAST: "too_fast", Close.TOO_BIG: "too_big", Close.TOO_SLOW: "too_slow"}


class QueuedMessage(NamedTuple):
    """A serialized message, with its type and the person whom it is about."""

    type: str
    person: int | None
    data: bytes


def filter_after_withdrawal(queued: Sequence[QueuedMessage], person: int) -> list[QueuedMessage | None]:
    """Return each message's replacement, or None to drop it, after `person` has withdrawn consent."""
    kept = [
        None if item.type in SUPERSEDED_TYPES or (item.person == person and item.type in ERASED_TYPES) else item
        for item in queued
    ]
    return _merge_state_changes(kept, lambda item: item.person == person, "consent withdrawn")


def filter_after_forget(queued: Sequence[QueuedMessage], caused_count: int) -> list[QueuedMessage | None]:
    """Return each message's replacement, or None to drop it. The `forget` itself caused the last `caused_count`.

    The subscriber still gets `person.left` for the people whom it knew.
    """
    unannounced = find_unannounced_people((item.type, item.person) for item in queued)
    kept: list[QueuedMessage | None] = []
    for index, item in enumerate(queued):
        is_erased = item.type in ERASED_TYPES | SUPERSEDED_TYPES and index < len(queued) - caused_count
        kept.append(None if is_erased or (item.person in unannounced and item.type != "state.changed") else item)
    return _merge_state_changes(kept, lambda _: True, "asked to forget")


def _merge_state_changes(
    items: list[QueuedMessage | None], starts_merge: Callable[[QueuedMessage], bool], reason: str
) -> list[QueuedMessage | None]:
    """Replace each behaviour's state changes, from the first for which `starts_merge`, with at most one."""
    merges: dict[tuple[str, int | None], tuple[int, dict[str, object]]] = {}
    for index, item in enumerate(items):
        if item and item.type == "state.changed":
            change = json.loads(item.data)
            key = change["behavior"], change.get("app")
            if key in merges or starts_merge(item):
                previous = merges[key][1]["previous"] if key in merges else change["previous"]
                merges[key], items[index] = (index, change | {"previous": previous, "reason": reason}), None
    for index, change in merges.values():
        if change["state"] != change["previous"]:
            change.pop("person", None)
            items[index] = QueuedMessage("state.changed", None, json.dumps(change, separators=(",", ":")).encode())
    return items


def _serialize_prefix(message: Message) -> bytes:
    """Return a message's JSON without its closing brace, so that each connection can append its own `seq`."""
    return message.__pydantic_serializer__.to_json(message)[:-1]


class Subscriber:
    """One client, on the hub's event loop. `record_refusal` is called when a limit closes its connection."""

    def __init__(
        self, transport: WebSocketTransport, number: int, grant: Grant, record_refusal: Callable[[str], None]
    ) -> None:
        self.number = number
        self.grant, self.role = grant, grant.role
        self.topics = frozenset[str](DEFAULT_TOPICS)
        self.runners: dict[str, Runner] = {}
        self.last_signal_id: int | None = None
        self._transport, self._record_refusal = transport, record_refusal
        self._watch: bool | None = None
        self._seq = -1
        self._queue = MessageQueue[QueuedMessage]()
        self._flush_task: asyncio.Task[None] | None = None
        self._close_task: asyncio.Task[None] | None = None

    @property
    def is_closing(self) -> bool:
        """Whether `close` has been called."""
        return self._close_task is not None

    @property
    def is_watching(self) -> bool:
        """Whether this client sees other clients' behaviours."""
        return self.role == "operator" and (not self.runners if self._watch is None else self._watch)

    @property
    def queued_count(self) -> int:
        return len(self._queue)

    def subscribe(self, request: SubscribeRequest) -> None:
        """Replace the subscription."""
        self.topics = frozenset(DEFAULT_TOPICS if request.types is None else request.types)
        if self.role != "operator":
            self.topics -= OPERATORS_TOPICS
        self._watch = request.watch
        self._queue.lossless = request.lossless

    def send(self, message: Message, prefix: bytes | None = None) -> int:
        """Send or queue `message`, and return how many queued messages it replaced."""
        if self._close_task or self._transport.is_closing:  # asyncio logs each write to a broken connection
            return 0
        data = prefix or _serialize_prefix(message)
        if message.type == "snapshot":  # clients do not deliver these to the app, which must not see a gap in `seq`
            data += b"}"
        else:
            self._seq += 1
            data = b'%b,"seq":%d}' % (data, self._seq)
        is_flushing = self._flush_task is not None and not self._flush_task.done()
        if not is_flushing and self._transport.try_send(data):
            return 0
        item = QueuedMessage(message.type, getattr(message, "person", None), data)
        replaced_count = self._queue.put(message, item, len(data))
        if self._queue.overflowing:
            self._queue.clear()
            self.close(
                Close.TOO_SLOW, "too slow: the queue of unread changes and actions overflowed, and they are lost"
            )
        elif not is_flushing:
            self._flush_task = asyncio.Task(self._flush_queue(), loop=asyncio.get_running_loop(), eager_start=True)
        return replaced_count

    def filter_queue(self, edit: Callable[[list[QueuedMessage]], Sequence[QueuedMessage | None]]) -> set[str]:
        """Replace or drop queued messages, and return the types of those that were dropped."""
        return {item.type for item in self._queue.rewrite(edit)}

    def close(self, code: Close, reason: str) -> None:
        """Send the queued messages, and then close. Only the first call has an effect."""
        if not self._close_task:
            self._close_task = asyncio.create_task(self._flush_and_close(code, reason))
            if code in CLOSE_REFUSALS:
                self._record_refusal(CLOSE_REFUSALS[code])

    async def _flush_queue(self) -> None:
        with suppress(TransportClosedError):
            while self._queue:
                await self._transport.send(self._queue.pop().data)

    async def _flush_and_close(self, code: Close, reason: str) -> None:
        try:
            async with asyncio.timeout(CLOSE_TIMEOUT_S):
                if self._flush_task:
                    await self._flush_task
                await self._transport.close(code, reason)
        except TimeoutError:
            self._transport.abort()


class Fanout:
    """A session's subscribers, and the time that its stream has reached."""

    def __init__(self) -> None:
        self.subscribers: list[Subscriber] = []
        self.t = 0.0
        self.skipped_count = 0
        """Messages that were replaced in the queues of slow subscribers."""

    def has_subscriber_to(self, topic: str) -> bool:
        return any(topic in subscriber.topics for subscriber in self.subscribers)

    def get_audience(self, owner: Subscriber | None) -> Iterable[Subscriber]:
        """Return the subscribers that may see the behaviours of `owner`, or with None the hub's own."""
        return (client for client in self.subscribers if owner is None or client is owner or client.is_watching)

    def get_visible_owners(self, subscriber: Subscriber) -> Iterable[Subscriber]:
        """Return the clients whose behaviours `subscriber` may see."""
        return self.subscribers if subscriber.is_watching else (subscriber,)

    def send(self, message: Message, audience: Iterable[Subscriber] | None = None) -> None:
        """Send to those of `audience`, by default all, that subscribe to this type. It is serialized once."""
        prefix, topic = None, message.type
        for subscriber in self.subscribers if audience is None else audience:
            if topic in subscriber.topics:
                prefix = prefix or _serialize_prefix(message)
                self.skipped_count += subscriber.send(message, prefix)
