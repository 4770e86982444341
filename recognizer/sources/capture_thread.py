"""A capture thread for webcams and network cameras. It reads continuously, so that no frame goes stale in a buffer."""

import threading
import time
from collections.abc import Generator
from contextlib import closing
from functools import partial
from typing import override

from recognizer.arrays import Image
from recognizer.sources.base import Frame, LiveSource, SourceLost
from recognizer.threads import start_thread

TIMEOUT_S = 5.0
"""How long a camera may send no data."""

type ImageStream = Generator[Image | None]
"""A camera's images until it disconnects, with None for each read that gave none. Closing it releases the camera."""


class ThreadedCamera(LiveSource):
    """Keeps the newest of `images`, timestamped on arrival. `first_image` is one already read from them."""

    def __init__(self, name: str, fps: float | None, images: ImageStream, first_image: Image | None = None) -> None:
        super().__init__(name)
        self.fps = fps
        self._newest_frame = None if first_image is None else Frame(first_image, 0.0)
        self._ended = False
        self._condition = threading.Condition()
        self._thread = start_thread(partial(self._run, images), "capture", self.close)

    def wait_for_frame(self, timeout: float) -> bool:
        """Return whether there is an unread frame, waiting up to `timeout` seconds for one."""
        with self._condition:
            self._condition.wait_for(lambda: self._newest_frame or self._ended or self.closed, timeout)
            return self._newest_frame is not None

    @override
    def read(self, timeout: float) -> Frame | None:
        with self._condition:
            self.wait_for_frame(timeout)
            frame, self._newest_frame = self._newest_frame, None
            if self.closed or (self._ended and frame is None):
                raise SourceLost(f"{self.name}: {'it is closed' if self.closed else 'it stopped sending pictures'}")
            return frame

    @override
    def close(self) -> None:
        with self._condition:
            self.closed = True
            self._condition.notify_all()
        self._thread.join(0.25)  # a stalled camera is released later, when its read times out

    def _run(self, images: ImageStream) -> None:
        start_time = time.perf_counter()
        try:
            with closing(images):
                for image in images:
                    if self.closed:
                        break
                    if image is not None:
                        self._publish_frame(Frame(image, round(time.perf_counter() - start_time, 6)))
        finally:
            with self._condition:
                self._ended = True
                self._condition.notify_all()

    def _publish_frame(self, frame: Frame) -> None:
        with self._condition:
            self.dropped += self._newest_frame is not None
            self._newest_frame = frame
            self._condition.notify_all()
