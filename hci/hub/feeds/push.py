"""A feed whose frames come from a client."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, override

from hci.hub.feeds.base import LATE_FRAME_S, STALL_TIMEOUT_S, Feed, FeedUpdate
from hci.hub.feeds.clock import SessionClock
from hci.hub.feeds.scheduler import FrameScheduler
from hci.hub.feeds.video import PreviewGenerator
from hci.protocol import Command
from recognizer.errors import InputError
from recognizer.messages import Message
from recognizer.pipeline import Recognizer
from recognizer.sources.jpeg_frame import PushedFrame

FIRST_FRAME_TIMEOUT_S = 1.0
"""For this long the session's clock stays at zero, so that it can start with the client's."""
SENDER_TIMEOUT_S = 0.5
"""For this long after its last frame, an open connection is the session's only sender."""


class _ReceivedFrame(NamedTuple):
    frame: PushedFrame
    received_at: float
    on_error: Callable[[str], None]


class PushFeed(Feed):
    """Holds the newest frame until the scheduler reads it."""

    has_subscribers = True
    """Once a session has neither subscribers nor people, its clock stops."""

    def __init__(
        self,
        name: str,
        recognizer: Recognizer,
        scheduler: FrameScheduler,
        post_update: Callable[[FeedUpdate | Exception], None],
    ) -> None:
        super().__init__(name, recognizer, recognizer.vocabulary)
        self.received_at = -math.inf
        """The monotonic time at which the last frame arrived."""
        self._recognizer, self._previews = recognizer, PreviewGenerator(recognizer)
        self._scheduler, self._post_update = scheduler, post_update
        self._health = "waiting"
        self._pending_lock = threading.Lock()
        self._pending: _ReceivedFrame | None = None
        self._dropped_count = 0
        self._sender: int | None = None
        self._clock = SessionClock(time.monotonic() + FIRST_FRAME_TIMEOUT_S)
        scheduler.add_feed(self)

    @property
    @override
    def dropped_count(self) -> int:
        return self._dropped_count

    @property
    @override
    def warnings(self) -> list[str]:
        return [*self._recognizer.warnings]

    @override
    def push_frame(self, sender: int, data: bytes, on_error: Callable[[str], None]) -> str | None:
        received = _ReceivedFrame(PushedFrame.parse_message(data), time.monotonic(), on_error)
        if self._sender not in (None, sender) and received.received_at - self.received_at < SENDER_TIMEOUT_S:
            return "another connection is sending this session's frames"
        self._sender, self.received_at = sender, received.received_at
        with self._pending_lock:
            self._dropped_count += self._pending is not None
            self._pending = received
        self._scheduler.notify_frame(self)
        return None

    def release_sender(self, sender: int) -> None:
        """Let another client send at once, if `sender` was the sender."""
        if self._sender == sender:
            self._sender = None

    def poll_idle(self, now: float) -> None:
        """Queue a tick or a stall if no frame has arrived lately. A frame that waits to be read counts as arrived."""
        is_silent = self._pending is None and now - self._clock.received_at > LATE_FRAME_S
        if is_silent and (self.has_subscribers or self._health == "ok"):
            self._enqueue_task(partial(self._handle_silence, now))

    @override
    def run_command(self, command: Command) -> None:
        if command == "forget":
            self._pop_frame()
        super().run_command(command)

    def close(self) -> None:
        """Leave the scheduler, and drop the pending frame."""
        self._scheduler.remove_feed(self)
        self._pop_frame()

    def run_task(self, task: Callable[[], object]) -> None:
        try:
            task()
        except Exception as error:
            self._report_failure(error)

    def read_frame(self) -> Iterator[None]:
        try:
            yield from self._process_pending_frame()
        except Exception as error:
            self._report_failure(error)

    def _report_failure(self, error: Exception) -> None:
        self.close()
        self._post_update(error)

    def _process_pending_frame(self) -> Iterator[None]:
        if not (received := self._pop_frame()) or self._is_paused:
            return
        try:
            image = received.frame.decode()
        except InputError as error:
            received.on_error(str(error))
            return
        t = self._advance_to_frame(self._clock.update(received.frame.t, received.received_at, self._t))
        messages = list[Message]()
        yield
        for stage_messages in self._recognizer.in_stages(image, t):
            messages += stage_messages
            yield
        if self.preview_enabled:
            messages += self._previews.generate_if_due(t)
        self._post_messages(messages, received.received_at)

    def _handle_silence(self, now: float) -> None:
        silence_s = now - self._clock.received_at
        if self._health == "ok" and silence_s > STALL_TIMEOUT_S:
            self._interrupt_stream("stalled", "the client has stopped sending frames")
        if silence_s > LATE_FRAME_S and self._pending is None and not self.budget.is_exhausted:
            self._post_tick()

    def _pop_frame(self) -> _ReceivedFrame | None:
        with self._pending_lock:
            received, self._pending = self._pending, None
        return received

    @override
    def _get_time(self) -> float:
        """Ticks lag by `LATE_FRAME_S`, so that a frame which is slightly late can keep its own timestamp."""
        return max(self._t, round(self._clock.t + time.monotonic() - self._clock.received_at - LATE_FRAME_S, 4))

    @override
    def _enqueue_task(self, task: Callable[[], object]) -> None:
        self._scheduler.submit_task(self, task)

    @override
    def _apply_command(self, command: Command) -> None:
        was_paused = self._is_paused
        super()._apply_command(command)
        if self._is_paused != was_paused:
            self._interrupt_stream("paused" if self._is_paused else "waiting")
