"""Memory through a long day: 200,000 frames, 5,000 visitors and 1,000 reconnects. It takes a few minutes.

One real hub runs the shipped models and two behaviours for a subscriber that stays and an app that keeps coming back.
Only the camera is simulated: it alternates frames of the bundled clip with its empty room, as fast as the hub
takes them. Memory is that of hub and clients together. `python -m benchmarks.soak 0.1` runs a tenth of it all.
"""

import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import psutil
from websockets.asyncio.server import ServerConnection
from websockets.protocol import State

import hci
from behaviors import Behavior
from hci import demo
from hci.auth import generate_token
from hci.hub.feeds.video import FileFeed
from recognizer import Recognizer
from recognizer.arrays import Image
from recognizer.sources import Frame, open_source

VISITORS, RECONNECTS = 5000, 1000
PRESENT_FRAMES, ABSENT_FRAMES, FPS = 16, 24, 20
"""The frames of one visit, and of the gap after it."""
FACE_IMAGE_COUNT = 6
SEGMENT_COUNT = 10
MAX_GROWTH_MB = 2


class ResourceSample(NamedTuple):
    megabytes: float
    threads: int
    descriptors: int


class SimulatedVisitFeed(FileFeed):
    """A file feed that shows visitors without end, and without waiting."""

    def __init__(self) -> None:
        super().__init__(open_source(str(demo.CLIP)), None, Recognizer())
        self.frames = 0
        self._room, self._face_images = self._select_images()

    def _select_images(self) -> tuple[Image, list[Image]]:
        recognizer, room, face_images = Recognizer(), None, []
        for index, frame in enumerate(self._source):
            if index % 30 == 0:
                recognizer.reset()
                if not any(message.type == "reading" for message in recognizer.process(frame.image, 0)):
                    room = frame.image
                else:
                    face_images.append(frame.image)
        assert room is not None, "the clip never shows an empty room"
        return room, face_images[:: len(face_images) // FACE_IMAGE_COUNT]

    def _iterate_frames(self) -> Iterator[Frame]:
        for face_image in cycle(self._face_images):
            for image in [face_image] * PRESENT_FRAMES + [self._room] * ABSENT_FRAMES:
                self._started_at = time.monotonic() - self.frames / FPS  # so that every frame is due at once
                yield Frame(image, self.frames / FPS)
                self.frames += 1


def _is_app_connection(connection: ServerConnection) -> bool:
    return connection.state is State.OPEN and connection.request is not None and "lossless" in connection.request.path


def force_reconnects(hub: hci.Hub, app: hci.Client, trigger: threading.Semaphore, count: int) -> int:
    """On each `trigger`, break the app's connection, wait for its reconnect, and connect a short-lived client."""
    hellos = (message for message in app if message.type == "hello")
    next(hellos)
    for _ in range(count):
        trigger.acquire()
        (connection,) = (item for item in list(hub._connections) if _is_app_connection(item))
        connection.transport.get_extra_info("socket").shutdown(socket.SHUT_RDWR)
        with hci.connect(hub.url, hub.token, demo.BEHAVIOR):
            next(hellos)
    return count


def run_soak_test(visitors: int, reconnects: int) -> tuple[Counter[str], list[ResourceSample]]:
    """Return how often each thing happened, and a sample from each visit."""
    feed, counts, samples, process = SimulatedVisitFeed(), Counter[str](), [], psutil.Process()
    behavior, trigger = Behavior.load(demo.BEHAVIOR), threading.Semaphore(0)
    with patch("hci.hub.server.open_feed", return_value=feed):
        hub = hci.Hub("visits", behaviors=[behavior], port=0, token=generate_token(), wait=True)
    with (
        hub,
        hci.connect(hub.url, hub.token) as watcher,
        hci.connect(hub.url, hub.token, behavior, lossless=True) as app,
    ):
        reconnect_future = ThreadPoolExecutor().submit(force_reconnects, hub, app, trigger, reconnects)
        for message in watcher:
            counts[message.type] += 1
            if message.type == "person.left":
                descriptors = 0 if sys.platform == "win32" else process.num_fds()
                samples.append(ResourceSample(process.memory_info().rss / 1e6, process.num_threads(), descriptors))
                if len(samples) % (visitors // reconnects) == 1:
                    trigger.release()
                if (
                    len(samples) >= visitors
                    and feed.frames >= visitors * (PRESENT_FRAMES + ABSENT_FRAMES)
                    and reconnect_future.done()
                ):
                    break
        counts["reconnects"], counts["frames"] = reconnect_future.result(), feed.frames
    return counts, samples


def main() -> None:
    scale, started_at = float(sys.argv[1]) if sys.argv[1:] else 1, time.monotonic()
    counts, samples = run_soak_test(round(VISITORS * scale), round(RECONNECTS * scale))
    print(
        f"{counts['frames']:,} frames, {counts['person.left']:,} visitors and {counts['reconnects']:,} reconnects "
        f"in {time.monotonic() - started_at:.0f} s, with {counts['emotion.changed']:,} changes of emotion "
        f"and {counts['action']:,} actions"
    )
    medians = np.array([np.median(part, axis=0) for part in np.array_split(np.array(samples), SEGMENT_COUNT)])
    for name, column in zip(ResourceSample._fields, medians.T, strict=True):
        print(f"{name:11} in each tenth:", *(f"{value:6.1f}" for value in column))
    growth = medians[-1, 0] - medians[1, 0]
    print(f"growth from the second tenth to the last: {growth:+.1f} MB (target: flat, under {MAX_GROWTH_MB} MB)")
    if growth >= MAX_GROWTH_MB:
        sys.exit(1)


if __name__ == "__main__":
    main()
