"""The base classes of feeds: their updates, the operator's commands, consent and real-time playback."""

import queue
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from hci.hub.rate_limits import WorkBudget
from hci.protocol import Command, Health
from recognizer.messages import TICK_S, Message
from recognizer.threads import start_thread
from recognizer.timing import FrameIntervalEstimator
from recognizer.vocabulary import Vocabulary

LATE_FRAME_S = 0.25
"""After this long without a frame, ticks come from the wall clock."""
STALL_TIMEOUT_S = 2.0

type FrameProcessor = Callable[[float], Sequence[Message]]
"""Processes one frame, given its time on the session's clock."""


class RecognizerControl(Protocol):
    """The part of `Recognizer` that takes no frames."""

    blendshapes: bool

    @property
    def consent_refusal(self) -> str | None: ...
    @property
    def primary(self) -> int | None: ...
    @property
    def consenting(self) -> int | None: ...
    def idle(self, t: float) -> Sequence[Message]: ...
    def interrupt(self, t: float) -> Sequence[Message]: ...
    def forget(self, t: float) -> Sequence[Message]: ...
    def consent(self, person: int | None) -> object: ...
    def calibrate(self) -> object: ...


@dataclass(frozen=True, slots=True)
class FeedUpdate:
    """A batch of messages, and the feed's state after them."""

    messages: Sequence[Message] = ()
    health: Health = "waiting"
    detail: str | None = None
    consent: int | None = None
    frame_received_at: float | None = None
    """The monotonic time at which the frame behind these messages was received."""
    erasure_count: int = 0
    """How many forgets and withdrawals the feed had applied."""


class Feed(ABC):
    """Only one thread uses the recognizer. The public methods queue a task for that thread and return at once."""

    scripted = False
    preview_enabled = False
    _post_update: Callable[[FeedUpdate | Exception], None]

    def __init__(self, name: str, control: RecognizerControl, vocabulary: Vocabulary) -> None:
        self.name = name
        self.vocabulary = vocabulary
        self._control_target = control
        self.budget = WorkBudget()
        self._t = 0.0
        self._is_paused = False
        self._health: Health = "ok"
        self._detail: str | None = None
        self._erasure_count = 0

    @property
    def dropped_count(self) -> int:
        """How many frames were replaced by a newer one before they were read."""
        return 0

    @property
    def warnings(self) -> list[str]:
        """The source's and the models' warnings."""
        return []

    def push_frame(self, sender: int, data: bytes, on_error: Callable[[str], None]) -> str | None:
        """Accept a client's frame, or return why it is refused. An invalid header raises `InputError`.

        If decoding fails later, `on_error` is called with the cause, on the feed's thread.
        """
        return "this hub has a source of its own: start it with --source push"

    def run_command(self, command: Command) -> None:
        """Apply an operator's command before the next frame."""
        self._enqueue_task(partial(self._apply_command, command))

    def withdraw_consent(self) -> None:
        """Read nobody from the next frame on. This counts as an erasure, as `forget` does."""
        self._enqueue_task(self._apply_withdrawal)

    def grant_consent(self, person: int, on_refusal: Callable[[str], None]) -> None:
        """Read `person` from the next frame on. If that is refused, `on_refusal` is called on the feed's thread."""
        self._enqueue_task(partial(self._apply_consent, person, on_refusal))

    def set_blendshapes(self, enabled: bool) -> None:
        """Include blendshapes in readings, or stop doing so, from the next frame on."""
        self._enqueue_task(partial(setattr, self._control_target, "blendshapes", enabled))

    @abstractmethod
    def _enqueue_task(self, task: Callable[[], object]) -> None:
        """Run `task` on the feed's thread, before its next frame."""

    @abstractmethod
    def _get_time(self) -> float:
        """Return the time on the session's clock."""

    def _apply_command(self, command: Command) -> None:
        if command == "forget":
            self._post_messages(self._control_target.forget(self._t))
            self._erasure_count += 1
        elif command == "calibrate":
            self._control_target.calibrate()
        else:
            self._is_paused = command == "pause"

    def _apply_withdrawal(self) -> None:
        self._erasure_count += 1
        self._control_target.consent(None)
        self._post_messages(())

    def _apply_consent(self, person: int, on_refusal: Callable[[str], None]) -> None:
        if person != self._control_target.primary:
            on_refusal("the person who gave it is not in front of the camera")
            return
        self._control_target.consent(person)
        self._post_messages(())
        if refusal := self._control_target.consent_refusal:
            on_refusal(refusal)

    def _post_messages(self, messages: Sequence[Message], frame_received_at: float | None = None) -> None:
        consent = self._control_target.consenting
        self._post_update(
            FeedUpdate(messages, self._health, self._detail, consent, frame_received_at, self._erasure_count)
        )

    def _run_frame(self, process_frame: FrameProcessor, t: float, frame_received_at: float) -> None:
        self._post_messages(process_frame(self._advance_to_frame(t)), frame_received_at)

    def _advance_to_frame(self, t: float) -> float:
        """Advance the clock to a frame at `t`, and return the time at which to process it."""
        self._t = max(self._t, t)
        self._health, self._detail = "ok", None
        return self._t

    def _interrupt_stream(self, health: Health, detail: str | None = None) -> None:
        """Remove every person, and report `health` and `detail`."""
        self._health, self._detail = health, detail
        self._post_messages(self._control_target.interrupt(self._t))

    def _post_tick(self) -> None:
        self._t = self._get_time()
        if ticks := self._control_target.idle(self._t):
            self._post_messages(ticks)


class _StopFeed(Exception):
    """Unwinds the feed's thread."""


class ThreadedFeed(Feed):
    """A feed that reads its source on a thread of its own."""

    def __init__(self, name: str, control: RecognizerControl, vocabulary: Vocabulary) -> None:
        super().__init__(name, control, vocabulary)
        self._tasks = queue.SimpleQueue[Callable[[], object]]()
        self._thread: threading.Thread | None = None

    def start(self, post_update: Callable[[FeedUpdate | Exception], None]) -> None:
        """Start the clock and the thread. The last update has the health `ended`, or is an exception."""
        self._post_update = post_update
        self._started_at = time.monotonic()
        self._thread = start_thread(self._run_thread, "hci-feed", partial(self._tasks.put, self._raise_stop))

    def stop(self, timeout: float) -> None:
        """End the thread, waiting for at most `timeout` seconds, and close the source."""
        self._tasks.put(self._raise_stop)
        if self._thread:
            self._thread.join(timeout)
        self._close_source()

    @abstractmethod
    def _read_source(self) -> None:
        """Process frames until the source ends."""

    def _close_source(self) -> None:
        """Release the source, if there is one."""

    def _run_thread(self) -> None:
        try:
            self._read_source()
            self._interrupt_stream("ended")
        except _StopFeed:
            pass
        except Exception as error:
            self._post_update(error)

    def _raise_stop(self) -> None:
        raise _StopFeed

    def _enqueue_task(self, task: Callable[[], object]) -> None:
        self._tasks.put(task)

    def _get_time(self) -> float:
        return max(self._t, round(time.monotonic() - self._started_at, 4))

    def _run_next_task(self, timeout: float) -> bool:
        """Run the next task, waiting up to `timeout` seconds for one, and return whether there was one."""
        with suppress(queue.Empty):
            self._tasks.get(timeout=max(timeout, 0))()
            return True
        return False

    def _tick_while(self, condition: Callable[[], bool]) -> None:
        while condition():
            self._post_tick()
            self._run_next_task(TICK_S / 2)

    def _play_frames(self, frames: Iterable[tuple[float, FrameProcessor]], offset: float) -> None:
        """Process each recorded frame at its time plus `offset`, or later: none is dropped."""
        intervals = FrameIntervalEstimator(fps=1)
        for t, process_frame in frames:
            if intervals.detect_gap(t):
                self._wait_through_gap(offset + t)
            while self._is_paused or self._run_next_task(offset + t - (time.monotonic() - self._started_at)):
                if self._is_paused:
                    self._interrupt_stream("paused")
                    self._tick_while(lambda: self._is_paused)
                    offset = self._get_time() - t
            self._run_frame(process_frame, round(offset + t, 6) if offset else t, time.monotonic())

    def _wait_through_gap(self, until: float) -> None:
        """Report a long gap in a file as a stall, and send ticks until it ends."""
        if until - self._t > STALL_TIMEOUT_S:
            self._interrupt_stream("stalled", f"{self.name} has no frames for {until - self._t:.0f} s")
            self._tick_while(lambda: self._get_time() < until - TICK_S and not self._is_paused)
