"""Attach to each frame the validated, denoised events since the previous frame. Runs in the worker."""

import time
from collections import deque
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import dv_processing as dv
import numpy as np

from recognizer.arrays import EVENT, Events, Image
from recognizer.errors import InputError
from recognizer.sources.base import Frame
from recognizer.sources.dv.readers import NO_FRAMES_MESSAGE, StreamReaders
from recognizer.sources.dv.worker_process import MAX_EVENTS, WorkerMessage

NOISE_SUPPORT_WINDOW = timedelta(milliseconds=10)
"""An event is noise unless a neighboring pixel fired this recently. The default 2 ms erases most of a slow face."""
POLL_INTERVAL_S = 0.005
EVENT_WAIT_S = 0.05
"""A frame waits this long for further events, and for up to `MAX_LAG_S` while older events keep arriving."""
MAX_LAG_S = 0.5
MAX_GAP_US = 3600 * 10**6
DEFAULT_FRAME_INTERVAL_S = 1 / 30


class EventSynchronizer:
    """Buffers events until their frame arrives.

    Input times are the camera's microseconds. Output times are seconds from the first frame, and continue evenly
    across a jump in the camera's clock.
    """

    def __init__(self, streams: StreamReaders) -> None:
        self._streams = streams
        self._buffer = dv.EventStore()
        self._latest_event_time = 0
        self._t = -DEFAULT_FRAME_INTERVAL_S
        self._last_timestamp: int | None = None

    def add_events(self, batch: Any) -> None:
        if batch.isEmpty():
            return
        if batch.getLowestTime() < self._latest_event_time:
            self._buffer = dv.EventStore()
        self._latest_event_time = batch.getHighestTime()
        self._buffer.add(batch)
        if self._buffer.size() > MAX_EVENTS:
            self._buffer = self._buffer.sliceBack(MAX_EVENTS)

    def has_events_until(self, dv_frame: Any) -> bool:
        return not self._streams.stream_info.has_events or self._latest_event_time > _get_timestamp(dv_frame)

    def attach_events(self, dv_frame: Any) -> Frame:
        timestamp = _get_timestamp(dv_frame)
        if self._last_timestamp is None or not 0 < timestamp - self._last_timestamp < MAX_GAP_US:
            self._origin = timestamp - round((self._t + DEFAULT_FRAME_INTERVAL_S) * 1e6)
            self._min_event_time = timestamp
            self._filter = dv.noise.BackgroundActivityNoiseFilter(self._streams.size, NOISE_SUPPORT_WINDOW)
        self._last_timestamp, self._t = timestamp, (timestamp - self._origin) / 1e6
        events = self._pop_events(timestamp) if self._streams.stream_info.has_events else None
        return Frame(_to_sensor_image(dv_frame, *self._streams.size), self._t, events)

    def _pop_events(self, timestamp: int) -> Events:
        batch, self._buffer = (
            self._buffer.sliceTime(self._min_event_time, timestamp + 1),
            self._buffer.sliceTime(timestamp + 1),
        )
        batch = dv.roiFilter(batch, (0, 0, *self._streams.size))  # the noise filter would write out of bounds
        if not self._streams.is_filtered and not batch.isEmpty():
            self._filter.accept(batch)
            self._min_event_time = batch.getHighestTime()
            batch = self._filter.generateEvents()
        if batch.isEmpty():
            return np.empty(0, EVENT)
        raw_events = batch.numpy()
        times = raw_events["timestamp"] - self._origin
        if (times[1:] < times[:-1]).any():
            raise ValueError("events out of order")
        self._min_event_time = max(self._min_event_time, batch.getHighestTime())
        events = np.empty(len(raw_events), EVENT)
        events["t"], events["x"], events["y"], events["on"] = (
            times / 1e6,
            raw_events["x"],
            raw_events["y"],
            raw_events["polarity"],
        )
        return events


def synchronize_recording(streams: StreamReaders) -> Iterator[WorkerMessage]:
    """Yield every frame of a recording."""
    synchronizer = EventSynchronizer(streams)
    while (dv_frame := streams.read_frame()) is not None:
        while not synchronizer.has_events_until(dv_frame) and (batch := streams.read_events()) is not None:
            synchronizer.add_events(batch)
            yield "alive"
        yield synchronizer.attach_events(dv_frame)
    yield "end"


def synchronize_live(streams: StreamReaders, timeout: float) -> Iterator[WorkerMessage]:
    """Yield each frame once its events have arrived. Late events are attached to the next frame."""
    synchronizer = EventSynchronizer(streams)
    pending_frames: deque[tuple[float, Any]] = deque()
    start_time = last_event_time = time.monotonic()
    has_received_frame = False
    while True:
        is_running = streams.is_running()  # checked first, so that data sent before the end is still read
        now = time.monotonic()
        while (dv_frame := streams.read_frame()) is not None:
            pending_frames.append((now, dv_frame))
            has_received_frame = True
        while time.monotonic() - now < MAX_LAG_S and (batch := streams.read_events()) is not None:
            synchronizer.add_events(batch)
            last_event_time = now
        while (
            pending_frames
            and _get_timestamp(pending_frames[-1][1]) - _get_timestamp(pending_frames[0][1]) > 2e6 * MAX_LAG_S
        ):
            pending_frames.popleft()
            yield "dropped"
        while pending_frames:
            arrival_time = pending_frames[0][0]
            is_complete = any(
                synchronizer.has_events_until(dv_frame) for _, dv_frame in pending_frames
            )  # any: the clock may reset
            if (
                is_running
                and not is_complete
                and now < min(max(arrival_time, last_event_time) + EVENT_WAIT_S, arrival_time + MAX_LAG_S)
            ):
                break
            yield synchronizer.attach_events(pending_frames.popleft()[1])
        if not is_running:
            raise InputError("it was disconnected")
        if not has_received_frame and last_event_time - start_time > timeout:
            raise InputError(f"{NO_FRAMES_MESSAGE}: turn the camera's frames on")
        yield "alive"
        time.sleep(POLL_INTERVAL_S)


def _get_timestamp(dv_frame: Any) -> int:
    """Return the midpoint of the exposure, in microseconds."""
    return int(dv_frame.timestamp + dv_frame.exposure // timedelta(microseconds=2))


def _to_sensor_image(dv_frame: Any, width: int, height: int) -> Image:
    """Return 8-bit grayscale or BGR at the sensor's size. A partial frame is padded with black."""
    image: Image = dv_frame.image
    if image.ndim == 3:
        image = image[..., :3] if image.shape[2] >= 3 else image[..., 0]
    if image.dtype == np.uint16:
        image = (image >> 8).astype(np.uint8)
    if image.dtype != np.uint8:
        raise InputError(f"its frames hold {image.dtype} values, not 8 or 16 bits of brightness")
    if image.shape[:2] == (height, width):
        return np.ascontiguousarray(image)
    sensor_image = np.zeros((height, width, *image.shape[2:]), np.uint8)
    sensor_image[dv_frame.positionY :, dv_frame.positionX :][: image.shape[0], : image.shape[1]] = image
    return sensor_image
