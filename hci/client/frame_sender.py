"""A client's outgoing frames: scaled at once, and encoded only if still the newest when it is time to send."""

import asyncio
import math
import time
from typing import TYPE_CHECKING, NamedTuple

from websockets.asyncio.client import ClientConnection

from hci.client.errors import HubError
from hci.protocol import MAX_FRAME_BYTES
from recognizer.messages import Reading

if TYPE_CHECKING:
    from recognizer.arrays import Image

DEFAULT_PIXELS = 320 * 240
MAX_FPS = 15
"""The recognizer's inference rate."""
MAX_FRAME_AGE_S = 2.0


class PendingFrame(NamedTuple):
    image: Image
    t: float
    captured_at: float
    scale: float
    """The width of the caller's image divided by the width of `image`."""


class FrameSender:
    """Only `prepare_frame` may be called outside the connection's event loop."""

    def __init__(self) -> None:
        self._pending: PendingFrame | None = None
        self._has_pending = asyncio.Event()
        self._scale = 1.0
        self._first_frame_at: float | None = None

    def prepare_frame(self, image: Image, t: float | None, pixels: int) -> PendingFrame:
        """Return a downscaled copy of `image`, so that the caller may reuse its array."""
        from recognizer.sources.jpeg_frame import downscale_frame

        now = time.monotonic()
        self._first_frame_at = self._first_frame_at or now
        if not math.isfinite(t := now - self._first_frame_at if t is None else t):
            raise HubError(f"t is {t}, but must be a finite number of seconds")
        scaled = downscale_frame(image, max(pixels, 1))
        return PendingFrame(scaled, t, now, image.shape[1] / scaled.shape[1])

    def put(self, frame: PendingFrame) -> None:
        self._pending = frame
        self._has_pending.set()

    def rescale_box(self, reading: Reading) -> None:
        """Convert `reading.box` to the pixels of the caller's image."""
        if self._scale != 1:
            x, y, width, height = (round(value * self._scale) for value in reading.box)
            reading.box = x, y, width, height

    async def run(self, connection: ClientConnection) -> None:
        """Send the newest frame at up to `MAX_FPS`, and none while the write buffer still holds the previous one."""
        next_send_at = 0.0
        while True:
            await self._has_pending.wait()
            await asyncio.sleep(next_send_at - time.monotonic())
            while connection.transport.get_write_buffer_size():
                await asyncio.sleep(1 / MAX_FPS)
            self._has_pending.clear()
            frame, self._pending, now = self._pending, None, time.monotonic()
            if frame and now - frame.captured_at < MAX_FRAME_AGE_S:
                from recognizer.sources.jpeg_frame import encode_frame_message

                self._scale, next_send_at = frame.scale, max(next_send_at, now - 0.5 / MAX_FPS) + 1 / MAX_FPS
                await connection.send(encode_frame_message(frame.t, frame.image, MAX_FRAME_BYTES))
