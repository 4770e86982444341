"""Feeds whose frames go through the recognizer: files, and live sources that may stall or disconnect."""

import base64
import math
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial

import cv2

from hci.hub.feeds.base import LATE_FRAME_S, STALL_TIMEOUT_S, ThreadedFeed
from hci.protocol import Box, Picture, Preview
from recognizer.arrays import Image, concatenate_events
from recognizer.errors import InputError
from recognizer.messages import TICK_S, Message
from recognizer.pipeline import Recognizer
from recognizer.sources import Frame, LiveSource, Source, SourceLost
from recognizer.threads import start_thread

PREVIEW_LONG_SIDE = 128
EVENTS_LONG_SIDE = 48
PREVIEW_INTERVAL_S = 0.25


class PreviewGenerator:
    """Makes a `preview` of a recognizer's last frame, once per `PREVIEW_INTERVAL_S`."""

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer, self._generated_at = recognizer, -math.inf

    def generate_if_due(self, t: float) -> list[Message]:
        """Return a `preview` if it is time for one."""
        if t - self._generated_at < PREVIEW_INTERVAL_S or not (view := self._recognizer.preview()):
            return []
        self._generated_at = t
        return [build_preview(t, view.image, view.faces, view.eyes, view.events)]


def build_preview(
    t: float, image: Image, faces: Iterable[Sequence[float]], eyes: Iterable[Sequence[float]], events: Image | None
) -> Preview:
    """Return the `preview` of a frame, with its boxes scaled to match."""
    thumbnail = _encode_thumbnail(image, PREVIEW_LONG_SIDE)

    def scale_box(box: Sequence[float]) -> Box:
        x, y, width, height = (round(value * thumbnail.width / image.shape[1]) for value in box)
        return x, y, max(width, 1), max(height, 1)

    return Preview(
        t=t,
        image=thumbnail,
        faces=[scale_box(box) for box in faces],
        eyes=[scale_box(box) for box in eyes],
        events=None if events is None else _encode_thumbnail(events, EVENTS_LONG_SIDE),
    )


def _encode_thumbnail(image: Image, long_side: int) -> Picture:
    height, width = (max(1, round(side * min(1, long_side / max(image.shape[:2])))) for side in image.shape[:2])
    stride = max(1, image.shape[1] // (2 * width))  # averaging every pixel of a large frame would cost milliseconds
    resized = cv2.resize(image[::stride, ::stride], (width, height), interpolation=cv2.INTER_AREA)
    grayscale = cv2.cvtColor(resized, cv2.COLOR_BGR2GRAY) if resized.ndim == 3 else resized
    return Picture(width=width, height=height, pixels=base64.b64encode(grayscale.tobytes()).decode())


PHOTO_DURATION_S, PHOTO_FPS = 5, 10
REOPEN_AFTER_S = 5.0
RETRY_DELAY_S = 1.0
MAX_DRIFT_S = 1.0


class _VideoFeed(ThreadedFeed):
    def __init__(self, source: Source, opener: Callable[[], Source] | None, recognizer: Recognizer) -> None:
        super().__init__(source.name, recognizer, recognizer.vocabulary)
        self._opener = opener
        self._source = source
        self._recognizer = recognizer
        self._previews = PreviewGenerator(recognizer)

    @property
    def warnings(self) -> list[str]:
        return [*self._source.warnings, *self._recognizer.warnings]

    def _close_source(self) -> None:
        self._source.close()

    def _process_frame(self, frame: Frame, t: float) -> list[Message]:
        events = frame.events
        if events is not None:
            events = concatenate_events([events])
            events["t"] += t - frame.t
        messages: list[Message] = [*self._recognizer.process(frame.image, t, events)]
        return messages + self._previews.generate_if_due(t) if self.preview_enabled else messages


class FileFeed(_VideoFeed):
    """Plays a file in real time, in a loop if it has an opener. A photo is repeated for `PHOTO_DURATION_S`."""

    def _read_source(self) -> None:
        offset = 0.0
        while True:
            self._play_frames(
                ((frame.t, partial(self._process_frame, frame)) for frame in self._iterate_frames()), offset
            )
            if not self._opener:
                return
            self._interrupt_stream("ok")
            offset = self._t + 1 / (self._source.fps or PHOTO_FPS)
            self._source.close()
            self._source = self._opener()

    def _iterate_frames(self) -> Iterable[Frame]:
        if self._source.duration != 0:
            return self._source
        return (replace(photo, t=n / PHOTO_FPS) for photo in self._source for n in range(PHOTO_DURATION_S * PHOTO_FPS))


class LiveFeed(_VideoFeed):
    """Reads a camera or a stream, and reopens it after a failure. Without an opener, a failure ends the feed."""

    _source: LiveSource
    _dropped_before = 0

    @property
    def dropped_count(self) -> int:
        return self._dropped_before + self._source.dropped

    def _read_source(self) -> None:
        while True:
            try:
                self._read_frames()
            except SourceLost as error:
                self._interrupt_stream("lost", str(error))
                if not self._opener:
                    return
            if self._opener:
                self._source.close()
                self._reopen_source(self._opener)
            elif self._is_paused:
                self._wait_while_paused()
                with suppress(SourceLost):
                    self._source.read(0)  # discard the frame that was captured during the pause

    def _read_frames(self) -> None:
        """Read frames until a pause, or a stall longer than `REOPEN_AFTER_S`."""
        offset, received_at = math.inf, time.monotonic()
        while not self._is_paused:
            if self._run_next_task(0):
                continue
            if frame := self._source.read(TICK_S / 2):
                received_at = time.monotonic()
                if (
                    abs(offset + frame.t - self._get_time()) > MAX_DRIFT_S
                ):  # the first frame, or the camera's clock jumped
                    offset = self._get_time() - frame.t
                self._run_frame(partial(self._process_frame, frame), round(offset + frame.t, 4), received_at)
                continue
            silence = time.monotonic() - received_at
            if silence > REOPEN_AFTER_S and self._health == "stalled":
                return
            if silence > STALL_TIMEOUT_S and self._health != "stalled":
                self._interrupt_stream("stalled", f"{self.name} has stopped sending frames")
            if silence > LATE_FRAME_S:
                self._post_tick()

    def _wait_while_paused(self) -> None:
        self._interrupt_stream("paused")
        self._tick_while(lambda: self._is_paused)
        self._interrupt_stream("waiting")

    def _reopen_source(self, opener: Callable[[], Source]) -> None:
        """Return once the source is open again, sending ticks and running tasks meanwhile."""
        while True:
            if self._is_paused:
                self._wait_while_paused()
            else:
                self._wait_before_retry()
            if not self._is_paused and (source := self._try_open(opener)):
                self._dropped_before, self._source = self.dropped_count, source
                return

    def _wait_before_retry(self) -> None:
        until = time.monotonic() + RETRY_DELAY_S
        self._tick_while(lambda: time.monotonic() < until and not self._is_paused)

    def _try_open(self, opener: Callable[[], Source]) -> LiveSource | None:
        future = Future[Source]()
        start_thread(partial(_open_into_future, opener, future), "hci-reopen")
        try:
            self._tick_while(lambda: not future.done() and not self._is_paused)
        finally:
            abandoned = future.cancel()
        if abandoned:
            return None
        try:
            source = future.result()
        except (InputError, OSError) as error:
            self._interrupt_stream("lost", str(error))
            return None
        assert isinstance(source, LiveSource)
        return source


def _open_into_future(opener: Callable[[], Source], future: Future[Source]) -> None:
    """Opening can block for seconds. If `future` has been cancelled by then, the source is closed."""
    try:
        source = opener()
    except Exception as error:
        if future.set_running_or_notify_cancel():
            future.set_exception(error)
        return
    if future.set_running_or_notify_cancel():
        future.set_result(source)
    else:
        source.close()
