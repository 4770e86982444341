"""Forward messages between a hub and an MQTT broker, reconnecting to either."""

import asyncio
import logging
import random
import time
from collections.abc import Coroutine
from contextlib import suppress

import aiomqtt

from hci.client import Client
from hci.client.connection import check_session_is_observable
from hci.client.inbox import ReceivedMessage
from hci.mqtt.broker import Broker
from hci.mqtt.publication_queue import MAX_QUEUED_EVENTS, PublicationQueue
from hci.mqtt.topics import DeviceTopics, Publication, parse_signal
from recognizer.errors import InputError

MIN_RETRY_DELAY_S, MAX_RETRY_DELAY_S = 1.0, 30.0
STATE_REFRESH_INTERVAL_S = 300.0  # in a cluster, an old connection's will can land after the new connection's state
FLUSH_TIMEOUT_S = 5.0

log = logging.getLogger("hci.mqtt")


class Bridge:
    """`hub` must subscribe to `device.subscription`. With `wait`, a failed first connection is retried."""

    def __init__(self, hub: Client, broker: Broker, device: DeviceTopics, *, wait: bool = False) -> None:
        self._hub, self._broker, self._device = hub, broker, device
        self._wait = wait
        self._events = PublicationQueue()
        self._online = self._was_online = self._ended = False
        self._has_updates = asyncio.Event()

    async def run(self) -> None:
        """Return when the hub's source has ended. Raise `InputError` for a configuration error."""
        async with self._hub:
            await _run_until_first_completed(self._consume_hub_messages(), self._maintain_broker_connection())

    async def _consume_hub_messages(self) -> None:
        async for message in self._hub:
            if message.type == "hello":
                check_session_is_observable(message)
            if message.type == "disconnected":
                log.warning("waiting for the hub: %s", message.reason)
            elif message.type == "hello" and message.role != "operator":
                log.warning("with the app token, only the hub's own behaviours are published, and no app's")
            elif message.type == "forget":
                self._events.erase_all()
            elif message.type == "consent.withdrawn":
                self._events.erase_person(message.person)
            self._enqueue_event(self._device.convert_message(message, time.time()), message)
        self._ended = True
        self._has_updates.set()
        await asyncio.sleep(FLUSH_TIMEOUT_S)  # cancelled as soon as the queue is flushed
        log.warning("the source has ended, and %d events never reached the broker", len(self._events))

    def _enqueue_event(self, event: Publication | None, cause: ReceivedMessage | None = None) -> None:
        # Readings (QoS 0) are never buffered offline, and must not evict an action.
        if event and (event.qos or (self._online and len(self._events) < MAX_QUEUED_EVENTS // 10)):
            previous_dropped_count = self._events.dropped_count
            self._events.put(event, cause)
            dropped_counts = range(previous_dropped_count, self._events.dropped_count)
            if any(count % MAX_QUEUED_EVENTS == 0 for count in dropped_counts):  # bounds the log rate
                log.warning("%d events are waiting for the broker, so the oldest are dropped", len(self._events))
        self._has_updates.set()

    async def _maintain_broker_connection(self) -> None:
        delay, last_logged_reason = MIN_RETRY_DELAY_S, None
        while True:
            connected_at = time.monotonic()
            try:
                return await self._run_connection()
            except aiomqtt.MqttError as error:
                refusal = None if self._online else self._broker.describe_permanent_failure(error)
                reason = (
                    "lost the broker" if self._online else refusal or self._broker.describe_connection_failure(error)
                )
                if not self._was_online and (refusal or not self._wait):
                    raise InputError(reason) from None
            if self._online and time.monotonic() - connected_at > MAX_RETRY_DELAY_S:
                delay = MIN_RETRY_DELAY_S
            elif self._online and delay > MIN_RETRY_DELAY_S:
                reason += " again: does another bridge have the same --device?"
            if self._online or reason != last_logged_reason:
                log.warning("%s", last_logged_reason := reason)
            self._online = False
            await self._wait_before_retry(random.uniform(0, delay))  # jitter, so that a fleet's retries are spread out
            delay = min(2 * delay, MAX_RETRY_DELAY_S)

    async def _wait_before_retry(self, delay: float) -> None:
        """Sleep for `delay` seconds, but stop early if a queued action would expire by then."""
        while delay > 0:
            await asyncio.sleep(min(delay, MIN_RETRY_DELAY_S))
            delay -= MIN_RETRY_DELAY_S
            if self._events.has_expiry_between(time.time(), time.time() + delay + MIN_RETRY_DELAY_S):
                return

    async def _run_connection(self) -> None:
        device, last_will = self._device, self._device.last_will
        will = aiomqtt.Will(last_will.topic, last_will.payload, last_will.qos, last_will.retain)
        async with self._broker.create_client(device.root.replace("/", ":"), will) as client:
            try:
                self._online = self._was_online = True
                grants = await client.subscribe([(topic, 1) for topic in device.signal_topics])
                for topic, grant in zip(device.signal_topics, grants, strict=True):
                    if getattr(grant, "is_failure", False):
                        log.warning("the broker forbids reading %s, so no signal comes that way", topic)
                log.info("bridging %s to %s as %s", self._hub.url, self._broker.url, device.root)
                await _run_until_first_completed(self._publish_events(client), self._forward_signals(client))
            finally:
                with suppress(aiomqtt.MqttError):  # a clean disconnect does not trigger the last will
                    await client.publish(last_will.topic, last_will.payload, last_will.qos, last_will.retain, timeout=1)

    async def _publish_events(self, client: aiomqtt.Client) -> None:
        async def publish(event: Publication) -> None:
            await client.publish(event.topic, event.payload, event.qos, event.retain)

        published_state, refresh_at = None, 0.0
        while True:
            self._has_updates.clear()
            self._events.drop_expired(time.time())
            state = self._device.build_state(self._events.dropped_count, self._events.expired_count)
            if state != published_state or time.monotonic() > refresh_at:
                await publish(state)
                published_state, refresh_at = state, time.monotonic() + STATE_REFRESH_INTERVAL_S
            elif self._events:
                await publish(event := self._events.peek_oldest())
                self._events.acknowledge_event(event)
            elif self._ended:
                return
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(STATE_REFRESH_INTERVAL_S):
                        await self._has_updates.wait()

    async def _forward_signals(self, client: aiomqtt.Client) -> None:
        async for message in client.messages:
            if message.retain or not message.payload:  # a retained signal, or its deletion
                continue
            try:
                signal = parse_signal(message.payload)
                if not self._hub.connected:  # a delayed signal could apply to another person
                    raise InputError(f"signal: {signal.name!r} was dropped, as the hub is not running")
                self._hub.signal(signal.name, signal.behavior)
            except InputError as error:
                self._enqueue_event(self._device.build_error(str(error), time.time()))


async def _run_until_first_completed(*coroutines: Coroutine[None, None, None]) -> None:
    """Run `coroutines` until one finishes, cancel the others, and propagate its exception."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
