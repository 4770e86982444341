"""Pushed sessions on one core: `hci serve --source push` in one process, its visitors in another, on loopback.

    python -m benchmarks.sessions [--sessions 30 50] [--short 5000] [--video FILE] [--pixels 76800]

Each visitor brings a behaviour and sends 320×240 JPEGs of a moving face at 15 a second, from its own offset in
the bundled clip. A frame's delay runs from when it was due until its reading is parsed; a dropped frame counts until
the next reading. Where the system allows it, the hub is held to one core and the visitors to the others.
Admission is off, so that every visitor is measured; `benchmarks.admission` measures it.
"""

import argparse
import asyncio
import gc
import json
import math
import random
import statistics
import struct
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from ssl import SSLContext

import cv2
import psutil
from websockets.asyncio.client import ClientConnection, connect

import hci
from benchmarks.hub import BEHAVIOR, CLIP, TOKEN, format_percentiles, get_cpu_seconds, run_hub
from hci.protocol import MAX_FRAME_BYTES
from recognizer import Recognizer
from recognizer.sources import open_source
from recognizer.sources.jpeg_frame import PushedFrame, downscale_frame, encode_frame_message
from recognizer.timing import RateLimiter

FPS = 15
WARMUP_S, DURATION_S = 3, 15
CONCURRENCY = 8
SEGMENT_COUNT = 10
CORES: list[int] = getattr(psutil.Process(), "cpu_affinity", list)()


@dataclass
class LatencyStats:
    delays: list[float] = field(default_factory=list)
    readings: int = 0
    received: int = 0
    """Bytes."""
    stall_count: int = 0
    retimed_count: int = 0
    """Readings with a time that no frame had, as after a frame that was over 0.25 s late."""


def encode_clip(video: str, pixels: int = 320 * 240) -> list[bytes]:
    """Return the JPEGs of the video's frames with a face in the middle half, forwards and then backwards, to loop."""
    limiter, recognizer, jpegs = RateLimiter(FPS), Recognizer(), []
    with open_source(video) as source:
        for frame in (frame for frame in source if limiter.is_due(frame.t)):
            scale = math.sqrt(pixels / math.prod(frame.image.shape[:2]))
            small = (
                cv2.resize(frame.image, None, fx=scale, fy=scale) if scale > 1 else downscale_frame(frame.image, pixels)
            )
            boxes = [message.box for message in recognizer.process(small, frame.t) if message.type == "reading"]
            if any(0.25 < (x + width / 2) / small.shape[1] < 0.75 for x, _, width, _ in boxes):
                jpegs.append(encode_frame_message(0, small, MAX_FRAME_BYTES)[8:])
    return jpegs + jpegs[::-1]


def encode_frame(jpegs: list[bytes], index: int, offset: int) -> bytes:
    """Return a visitor's frame number `index`, where its first frame is `jpegs[offset]`."""
    return struct.pack(">d", index / FPS) + jpegs[(offset + index) % len(jpegs)]


@contextmanager
def pin_child_processes[Result](context: AbstractContextManager[Result]) -> Iterator[Result]:
    """Pin the processes that entering `context` starts to one core, and this one to the others until it exits."""
    set_affinity: Callable[..., list[int]] = getattr(psutil.Process(), "cpu_affinity", lambda *_: [])
    previous_cores = set_affinity()
    set_affinity(CORES[:1])  # a child, and each of its threads, inherits this
    try:
        with context as result:
            set_affinity(CORES[1:] or CORES)
            yield result
    finally:
        set_affinity(previous_cores)


async def exchange_frame(connection: ClientConnection, frame: bytes) -> None:
    """Send `frame`, and wait for its reading."""
    await connection.send(frame)
    with suppress(TimeoutError):  # a frame in which the face is lost has no reading
        async with asyncio.timeout(1):
            while json.loads(await connection.recv())["type"] != "reading":
                pass


async def connect_visitor(url: str, name: str, ssl_context: SSLContext | None = None) -> ClientConnection:
    token = hci.session_token(name, secret=TOKEN)
    connection = await connect(f"{url}?token={token}", ssl=ssl_context, proxy=None, compression=None, close_timeout=1)
    await connection.send(json.dumps({"type": "behavior", "definition": BEHAVIOR}))
    return connection


async def run_visitor(
    url: str, number: int, jpegs: list[bytes], stats: LatencyStats, ssl_context: SSLContext | None = None
) -> None:
    rng, unanswered = random.Random(number), deque[float]()
    await asyncio.sleep(rng.random())

    async def receive_messages() -> None:
        async for data in connection:
            stats.received += len(data)
            if (message := json.loads(data))["type"] == "reading" and message["primary"]:
                stats.readings += 1
                stats.retimed_count += abs(message["t"] * FPS - round(message["t"] * FPS)) > 1e-3
                while unanswered and unanswered[0] <= message["t"] + 1e-4:
                    stats.delays.append(time.monotonic() - started_at - unanswered.popleft())
            stats.stall_count += message.get("health") == "stalled"

    async with await connect_visitor(url, f"visitor {number}", ssl_context) as connection, asyncio.TaskGroup() as group:
        first, started_at = rng.randrange(len(jpegs)), time.monotonic()
        group.create_task(receive_messages())
        for n in range(sys.maxsize):
            await asyncio.sleep(started_at + n / FPS - time.monotonic())
            unanswered.append(n / FPS)
            await connection.send(encode_frame(jpegs, n, first))


async def measure_concurrent_sessions(url: str, hub: psutil.Process, count: int, jpegs: list[bytes]) -> None:
    stats = LatencyStats()
    visitors = [asyncio.create_task(run_visitor(url, 0, jpegs, stats))]
    await asyncio.sleep(WARMUP_S)
    alone = hub.memory_info().rss
    visitors += [asyncio.create_task(run_visitor(url, number, jpegs, stats)) for number in range(1, count)]
    await asyncio.sleep(WARMUP_S)
    gc.freeze()
    stats.delays, stats.readings, stats.received, stats.retimed_count, cpu = [], 0, 0, 0, get_cpu_seconds(hub)
    await asyncio.sleep(DURATION_S)
    cpu, mean_cost = get_cpu_seconds(hub) - cpu, (hub.memory_info().rss - alone) / 1e6 / max(count - 1, 1)
    for task in visitors:
        if not task.cancel():
            task.result()
    print(f"{count} sessions: frame to reading {format_percentiles(stats.delays)} (target: p99 100 ms with 30)")
    print(f"  {stats.readings / count / DURATION_S:.1f} readings a second each; {stats.retimed_count} retimed")
    print(f"  {stats.received / stats.readings:.0f} bytes back for each frame read")
    print(f"  {cpu / DURATION_S:.0%} of a core: {1000 * cpu / stats.readings:.2f} ms of CPU for each frame read")
    print(
        f"  {alone / 1e6:.0f} MB with one session, and {mean_cost:.2f} MB for each further one (target: 1 MB)",
        flush=True,
    )


async def measure_frame_cost(url: str, hub: psutil.Process, count: int, jpegs: list[bytes]) -> None:
    """Each visitor waits for its reading before the next frame, so none is dropped however busy the machine is."""
    connections = [await connect_visitor(url, f"visitor {number}") for number in range(count)]
    alone, recognizer_cpu, before = [Recognizer() for _ in connections], 0.0, 0.0

    for n in range(FPS * (1 + DURATION_S)):  # in turns, so that both meet the same load on the machine
        if n == FPS:
            recognizer_cpu, before = 0.0, get_cpu_seconds(hub)
        frames = [encode_frame(jpegs, n, number * len(jpegs) // count) for number in range(count)]
        await asyncio.gather(*map(exchange_frame, connections, frames, strict=True))
        started_at = time.thread_time()
        for number, recognizer in enumerate(alone):
            recognizer.process(PushedFrame.parse_message(frames[number]).decode(), n / FPS)
        recognizer_cpu += time.thread_time() - started_at
    hub_cpu, recognizer_cpu = (
        (seconds / (count * FPS * DURATION_S)) for seconds in (get_cpu_seconds(hub) - before, recognizer_cpu)
    )
    print(
        f"CPU for a frame: {1000 * hub_cpu:.2f} ms in the hub, which fills a core at {1 / (hub_cpu * FPS):.0f} sessions"
    )
    print(f"  decoding and the recognizer alone take {1000 * recognizer_cpu:.2f} ms", flush=True)


async def measure_short_sessions(url: str, hub: psutil.Process, count: int, jpegs: list[bytes]) -> None:
    numbers, megabytes, started_at = iter(range(count)), [], time.monotonic()

    async def run_sessions() -> None:
        for number in numbers:
            async with await connect_visitor(url, f"short {number}") as connection:
                await connection.send(struct.pack(">d", 0) + jpegs[number % len(jpegs)])
                while json.loads(await connection.recv())["type"] not in ("reading", "status"):
                    pass
            megabytes.append(hub.memory_info().rss / 1e6)

    await asyncio.gather(*(run_sessions() for _ in range(CONCURRENCY)))
    parts = [
        statistics.median(megabytes[n * count // SEGMENT_COUNT : (n + 1) * count // SEGMENT_COUNT])
        for n in range(SEGMENT_COUNT)
    ]
    print(f"{count:,} short sessions in {time.monotonic() - started_at:.0f} s, MB in each tenth (target: flat):")
    print(" ", *(f"{part:.0f}" for part in parts))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sessions")
    parser.add_argument("--sessions", type=int, nargs="*", default=[30, 50])
    parser.add_argument("--short", type=int, default=5000)
    parser.add_argument("--video", default=str(CLIP))
    parser.add_argument("--pixels", type=int, default=320 * 240, help="in a frame")
    options = parser.parse_args()
    jpegs = encode_clip(options.video, options.pixels)
    print(f"frames of {statistics.mean(map(len, jpegs)) / 1000:.1f} kB; load average {psutil.getloadavg()[0]:.1f}")
    runs = [
        (measure_frame_cost, CONCURRENCY),
        *((measure_concurrent_sessions, count) for count in options.sessions),
        *[(measure_short_sessions, options.short)] * (options.short > 0),
    ]
    for measure, count in runs:
        with pin_child_processes(run_hub("push", "--min-fps", "0")) as (url, hub):
            asyncio.run(measure(url, hub, count, jpegs))


if __name__ == "__main__":
    main()
