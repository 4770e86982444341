"""A session: one source, with its people, consent, behaviours, history and subscribers."""

import asyncio
import itertools
import time
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from dataclasses import replace
from functools import partial

from hci.context.history import History
from hci.hub.behavior_runners import BehaviorRunners
from hci.hub.config import HubConfig
from hci.hub.feeds.base import Feed, FeedUpdate
from hci.hub.people import PresenceState
from hci.hub.status import StatusSender
from hci.hub.subscribers import Fanout, Subscriber, filter_after_forget, filter_after_withdrawal
from hci.protocol import Close, Command, ConsentWithdrawn, Forget, Hello
from recognizer.messages import Message, PersonLeft


class Session:
    """Every method runs on the hub's event loop and never awaits, so all subscribers see one order of events."""

    def __init__(self, config: HubConfig, feed: Feed, name: str | None = None) -> None:
        self.config, self.feed, self.name, self.budget = config, feed, name, feed.budget
        self.fanout, self.people, self.history = Fanout(), PresenceState(), History()
        self.runners = BehaviorRunners(config, self.fanout, self.people, feed)
        self.status = StatusSender(config, feed, self.fanout, self.runners)
        self.feed_state = FeedUpdate()
        """The feed's last update."""
        self.started = time.time()
        self.frame_count = 0
        self.client_numbers = itertools.count(1)
        self.parse_lock = asyncio.Lock()
        """Held while a behaviour is parsed, so that each parse is charged to the budget before the next starts."""
        self._allows_preview = config.preview and not feed.scripted
        self._consent_client: Subscriber | None = None
        self._consent_person: int | None = None
        """Who last gave consent. They can still withdraw it after the camera has lost them."""
        self._erasure_count = self._erasure_count_at_forget = 0
        self._dropped_count = 0

    def add_subscriber(self, subscriber: Subscriber) -> None:
        """Send a client its `hello`, and the stream from here on."""
        self.fanout.subscribers.append(subscriber)
        hello = Hello(
            t=self.fanout.t,
            source=self.feed.name,
            run=self.runners.run_id,
            started=self.started,
            mode=self.config.settings.mode,
            scripted=self.feed.scripted,
            client=subscriber.number,
            role=subscriber.role,
            paused=self.feed_state.health == "paused",
            preview=self._allows_preview and subscriber.role == "operator",
            consent=self.feed_state.consent,
            people=self.people.get_presences(),
            behaviors=self.runners.get_statuses(self.fanout.get_visible_owners(subscriber)),
            vocabulary=self.feed.vocabulary,
            session=self.name,
        )
        subscriber.send(hello)
        self.send_current_state(subscriber, subscriber.topics)

    def send_current_state(self, subscriber: Subscriber, topics: Set[str]) -> None:
        """Send a client the current state of the `topics` that it has just subscribed to."""
        if "checkpoint" in topics:
            self.runners.send_checkpoints(subscriber)
        if "emotion.changed" in topics:
            for change in self.people.get_current_emotions(self.fanout.t):
                subscriber.send(change)

    def remove_subscriber(self, subscriber: Subscriber) -> None:
        """Remove a client and its behaviours, and withdraw any consent that came through it."""
        self.fanout.subscribers.remove(subscriber)
        self.runners.stop(subscriber)
        self.update_preview()
        if subscriber is self._consent_client:
            self._consent_client = None
            if self._consent_person in self.people.present:
                self.withdraw_consent()

    def close_connections(self, code: Close, reason: str) -> None:
        for subscriber in self.fanout.subscribers:
            subscriber.close(code, reason)

    def update_preview(self) -> None:
        """Enable the feed's previews only while a client subscribes to them."""
        if self._allows_preview:
            self.feed.preview_enabled = self.fanout.has_subscriber_to("preview")

    def publish(self, update: FeedUpdate) -> None:
        """Send a feed's messages to the subscribers, the history and the behaviours."""
        if update.erasure_count < self._erasure_count:  # it was made before the feed applied a withdrawal or a forget
            is_forgotten = update.erasure_count < self._erasure_count_at_forget
            kept_types = ("tick",) if is_forgotten else ("tick", "person.entered", "person.left")
            update = replace(
                update, messages=[item for item in update.messages if item.type in kept_types], consent=None
            )
        previous, self.feed_state = self.feed_state, update
        self.people.last_consenting = update.consent or self.people.last_consenting
        for message in update.messages:
            self._publish_message(message)
        if update.frame_received_at is not None:
            self._count_frame(time.monotonic() - update.frame_received_at)
        changed = (previous.health, previous.detail, previous.consent) != (update.health, update.detail, update.consent)
        if update.consent is None and previous.consent in self.people.present:  # the face may now be another person's
            self._consent_person = previous.consent
            self.withdraw_consent()
        elif self.status.log_warnings() or changed:
            self.status.send(update)

    def grant_consent(self, client: Subscriber, person: int, on_refusal: Callable[[str], None]) -> None:
        """Read `person`, at most while `client` is connected. `on_refusal` gets the recognizer's reason to refuse."""
        loop, previous = asyncio.get_running_loop(), (self._consent_client, self._consent_person)

        def handle_refusal(reason: str) -> None:
            if (self._consent_client, self._consent_person) == (client, person):
                self._consent_client, self._consent_person = previous
                if self._consent_client and self._consent_client not in self.fanout.subscribers:
                    self.withdraw_consent()
            on_refusal(reason)

        self._consent_client, self._consent_person = client, person
        self.feed.grant_consent(person, partial(call_on_loop, loop, handle_refusal))

    def withdraw_consent(self) -> None:
        """Stop reading whoever last gave consent, and erase what was read. This does not wait for the feed."""
        person, self._consent_person, self._consent_client = self._consent_person, None, None
        if person is None:
            return
        self.feed.withdraw_consent()
        self._erasure_count += 1
        self.feed_state = replace(self.feed_state, consent=None)
        withdrawal = ConsentWithdrawn(t=self.fanout.t, person=person)
        self.fanout.send(withdrawal)
        self.history.add(withdrawal)
        self.runners.withdraw_consent()
        edit = partial(filter_after_withdrawal, person=person)
        dropped_types = {subscriber: subscriber.filter_queue(edit) for subscriber in self.fanout.subscribers}
        self._dispatch_messages(self.people.clear_reading(person, self.fanout.t))
        self._resend_state(dropped_types)

    def run_command(self, command: Command) -> None:
        """Run an operator's command."""
        if command == "forget":
            self._forget_people()
        else:
            self.feed.run_command(command)

    def send_heartbeat(self) -> None:
        """Send the `status` and the snapshots that are due once a second."""
        self.status.meter.update()
        self.status.send(self.feed_state)
        for subscriber in self.fanout.subscribers:
            self.runners.send_snapshot(subscriber)

    def _count_frame(self, latency_s: float) -> None:
        metrics, dropped_count = self.config.metrics, self.feed.dropped_count
        self.frame_count += 1
        self.status.meter.add_frame(latency_s)
        metrics.frames_read.inc()
        metrics.latency.observe(latency_s)
        if dropped_count > self._dropped_count:
            metrics.frames_dropped.inc(dropped_count - self._dropped_count)
            self._dropped_count = dropped_count

    def _forget_people(self) -> None:
        """Remove every person and reset every behaviour. This does not wait for the feed."""
        self.feed.run_command("forget")
        self._erasure_count_at_forget = self._erasure_count = self._erasure_count + 1
        self.runners.forgotten_at, self.feed_state = time.time(), replace(self.feed_state, consent=None)
        for person in list(self.people.present):
            self._publish_message(PersonLeft(t=self.fanout.t, source=self.feed.name, person=person))
        counts_before = {client: client.queued_count for client in self.fanout.subscribers if client.queued_count}
        self._publish_message(Forget(t=self.fanout.t))
        dropped_types = {
            client: client.filter_queue(partial(filter_after_forget, caused_count=client.queued_count - count))
            for client, count in counts_before.items()
        }
        self._resend_state(dropped_types)

    def _resend_state(self, dropped_types: Mapping[Subscriber, set[str]]) -> None:
        """Replace the snapshots, checkpoints and statuses that an erasure dropped from the queues."""
        for subscriber in self.fanout.subscribers:
            if "checkpoint" in dropped_types.get(subscriber, ()):
                self.runners.send_checkpoints(subscriber)
            else:
                self.runners.send_snapshot(subscriber)
        self.status.send(self.feed_state)

    def _publish_message(self, message: Message) -> None:
        self.fanout.t = message.t
        self._dispatch_messages(self.people.update(message))

    def _dispatch_messages(self, messages: list[Message]) -> None:
        for message in messages:
            self.fanout.send(message)
            self.history.add(message)
            self.runners.update(message)


def call_on_loop(loop: asyncio.AbstractEventLoop, callback: Callable[[str], None], text: str) -> None:
    """From a feed's thread, schedule `callback(text)` on `loop`, unless that has closed."""
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(callback, text)
