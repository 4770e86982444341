"""A push hub under more load than it can take, with default settings, on loopback.

    python -m benchmarks.admission [--parts admission cost fairness] [--visitors 50 200 1000] [--seconds 10]

admission: offers visitors to `hci serve`, to the ASGI app in FastAPI, and to two hubs behind nginx. They send frames as
    in `benchmarks.sessions`, and try again after `Retry-After`. The admitted are those connected for the whole window.
cost: the CPU time of a frame through each transport. The two hubs take turns, so both see the same machine load.
    Admission is off for this part.
fairness: a visitor's readings a second beside one who is as expensive as the limits allow.

A single hub is pinned to one core where the system allows it, and the visitors to the others.
"""

import argparse
import asyncio
import itertools
import json
import random
import ssl
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import cv2
import numpy as np
import psutil
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed, InvalidStatus

from benchmarks._nginx import run_nginx
from benchmarks.hub import CLIP, format_percentiles, get_cpu_seconds, run_hub, run_server
from benchmarks.sessions import (
    CONCURRENCY,
    FPS,
    LatencyStats,
    connect_visitor,
    encode_clip,
    encode_frame,
    exchange_frame,
    pin_child_processes,
    run_visitor,
)
from hci.client.connection import create_client_ssl_context
from hci.hub.listener import raise_open_file_limit
from hci.protocol import MAX_BEHAVIORS, MAX_FRAME_BYTES
from recognizer import Recognizer
from recognizer.sources.jpeg_frame import encode_frame_message

type Load = Callable[[str, list[bytes], asyncio.Event], Coroutine[Any, Any, None]]
"""An expensive visitor. It sets the event once its neighbour may connect."""

SETTLE_S = 10
TRANSPORTS: dict[str, Callable[..., AbstractContextManager[tuple[str, psutil.Process]]]] = {
    "websockets": partial(run_hub, "push"),
    "asgi": lambda *options: run_server([sys.executable, "-m", "benchmarks._asgi_hub", *options]),
}


@contextmanager
def run_deployment(name: str) -> Iterator[tuple[str, ssl.SSLContext | None]]:
    """Yield the URL of one hub with the transport `name`, or of two behind nginx, and the context to connect with."""
    with ExitStack() as stack:
        if name == "nginx":
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            ports = [urlsplit(stack.enter_context(run_hub("push"))[0]).port or 0 for _ in range(2)]
            port = stack.enter_context(run_nginx(directory, ports))
            yield f"wss://127.0.0.1:{port}/ws", create_client_ssl_context(directory / "hub.pem")
        else:
            yield stack.enter_context(pin_child_processes(TRANSPORTS[name]()))[0], None


@asynccontextmanager
async def run_in_background(*coroutines: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(coroutine) for coroutine in coroutines]
        yield
        for task in tasks:
            task.cancel()


async def measure_admission(
    url: str, ssl_context: ssl.SSLContext | None, count: int, jpegs: list[bytes], duration_s: float
) -> str:
    stats, shed_count, failure_count = dict[int, LatencyStats](), 0, 0

    async def visit_repeatedly(number: int) -> None:
        nonlocal shed_count, failure_count
        while True:
            stats[number], delay_s = LatencyStats(), 1.0
            try:
                await run_visitor(url, number, jpegs, stats[number], ssl_context)
            except* InvalidStatus as errors:
                error = errors.exceptions[0]
                assert isinstance(error, InvalidStatus)
                failure_count += error.response.status_code != 503
                delay_s = float(error.response.headers.get("Retry-After", delay_s))
            except* ConnectionClosed:
                shed_count += 1
            except* OSError:
                failure_count += 1
            del stats[number]
            await asyncio.sleep(delay_s * random.uniform(1, 2))

    async with run_in_background(*map(visit_repeatedly, range(count))):
        await asyncio.sleep(SETTLE_S)
        connected = {number: visitor for number, visitor in stats.items() if visitor.received}
        for visitor in connected.values():
            visitor.delays, visitor.readings = [], 0
        started_at = time.monotonic()
        await asyncio.sleep(duration_s)
        admitted = [visitor for number, visitor in connected.items() if stats.get(number) is visitor]
        min_fps = min(visitor.readings for visitor in admitted) / (time.monotonic() - started_at)
        latency = format_percentiles([delay for visitor in admitted for delay in visitor.delays])
        counts = f"{len(admitted)} admitted, {shed_count} shed, {failure_count} failed requests"
        return f"{counts}; lowest {min_fps:.1f} frames a second (target: 10); {latency}"


async def measure_transport_cost(hubs: dict[str, tuple[str, psutil.Process]], jpegs: list[bytes], rounds: int) -> str:
    connections = {
        name: [await connect_visitor(url, f"visitor {number}") for number in range(CONCURRENCY)]
        for name, (url, _) in hubs.items()
    }
    for index in range(FPS + rounds):
        if index == FPS:
            start_s = {name: get_cpu_seconds(process) for name, (_, process) in hubs.items()}
        frames = [encode_frame(jpegs, index, number * len(jpegs) // CONCURRENCY) for number in range(CONCURRENCY)]
        for group in connections.values():
            await asyncio.gather(*map(exchange_frame, group, frames, strict=True))
    plain_ms, asgi_ms = (
        1000 * (get_cpu_seconds(process) - start_s[name]) / (rounds * CONCURRENCY)
        for name, (_, process) in hubs.items()
    )
    return f"websockets {plain_ms:.2f} ms, ASGI {asgi_ms:.2f} ms: {asgi_ms / plain_ms - 1:+.0%} (target: at most +15%)"


def build_crowd_jpeg(jpeg: bytes) -> bytes:
    """Return a 1080p image with 120 copies of the face in `jpeg`."""
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert image is not None
    x, y, width, height = next(message.box for message in Recognizer().process(image, 0) if message.type == "reading")
    face = image[max(y - height // 4, 0) : y + 5 * height // 4, max(x - width // 4, 0) : x + 5 * width // 4]
    return encode_frame_message(0, np.tile(cv2.resize(face, (128, 135)), (8, 15, 1)), MAX_FRAME_BYTES)[8:]


def build_behavior_request(name: str, transition_count: int, padding_count: int = 0) -> dict[str, Any]:
    """Return a `behavior` request with six conditions, and `padding_count` strings of data, in each transition."""
    condition = {"all": [{"cue": "smile", "above": 0.99, "for": seconds} for seconds in range(1, 6)]}
    action = {"name": "act", "data": {"padding": ["x" * 12] * padding_count}}
    transitions = [{"from": "a", "to": "b", "when": condition, "do": action}] * transition_count
    return {"type": "behavior", "definition": {"name": name, "states": ["a", "b"], "transitions": transitions}}


async def discard_messages(connection: ClientConnection) -> None:
    async for data in connection:
        assert '"type":"error"' not in str(data[:20]), data


async def resend_behavior(url: str, jpegs: list[bytes], is_ready: asyncio.Event) -> None:
    is_ready.set()
    fields = build_behavior_request("large", 40, 60)
    request = json.dumps(
        fields | {"definition": json.dumps(fields["definition"], separators=(",   ", ": "))}
    )  # as YAML
    async with await connect_visitor(url, "visitor 1") as connection, run_in_background(discard_messages(connection)):
        while True:
            await connection.send(request)
            await asyncio.sleep(0.02)


async def bring_many_behaviors(url: str, jpegs: list[bytes], is_ready: asyncio.Event) -> None:
    requests = [json.dumps(build_behavior_request(f"large{number}", 10)) for number in range(MAX_BEHAVIORS - 1)]
    async with asyncio.TaskGroup() as group:
        for _ in range(31):
            connection = await connect_visitor(url, "visitor 1")  # this brings one more behaviour
            for request in requests:
                await connection.send(request)
            while len(json.loads(await connection.recv()).get("snapshots", ())) < MAX_BEHAVIORS:
                pass
            group.create_task(discard_messages(connection))
        is_ready.set()
        await run_visitor(url, 1, jpegs, LatencyStats())


async def send_crowd_frames(url: str, jpegs: list[bytes], is_ready: asyncio.Event) -> None:
    crowd_jpeg = build_crowd_jpeg(jpegs[0])
    is_ready.set()
    await run_visitor(url, 1, [crowd_jpeg], LatencyStats())


async def measure_fairness(url: str, run_load: Load, jpegs: list[bytes], duration_s: float) -> str:
    stats, is_ready = LatencyStats(), asyncio.Event()
    async with run_in_background(run_load(url, jpegs, is_ready)):
        await is_ready.wait()
        async with run_in_background(run_visitor(url, 0, jpegs, stats)):
            await asyncio.sleep(SETTLE_S / 2)
            stats.readings, started_at = 0, time.monotonic()
            await asyncio.sleep(duration_s)
            fps = stats.readings / (time.monotonic() - started_at)
            return f"{fps:.1f} readings a second (target: 12), {stats.stall_count} stalls"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.admission")
    parts, deployments = ["admission", "cost", "fairness"], [*TRANSPORTS, "nginx"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--deployments", nargs="+", choices=deployments, default=deployments)
    parser.add_argument("--visitors", type=int, nargs="+", default=[50, 200, 1000])
    parser.add_argument("--seconds", type=float, default=10)
    options = parser.parse_args()
    raise_open_file_limit(4 * max(options.visitors) + 256)
    jpegs = encode_clip(str(CLIP))
    print(f"load average {psutil.getloadavg()[0]:.1f}", flush=True)
    if "admission" in options.parts:
        for name, count in itertools.product(options.deployments, options.visitors):
            with run_deployment(name) as (url, ssl_context):
                result = asyncio.run(measure_admission(url, ssl_context, count, jpegs, options.seconds))
            print(f"{name}, {count} offered: {result}", flush=True)
    if "cost" in options.parts:
        with ExitStack() as stack:
            hubs = {
                name: stack.enter_context(pin_child_processes(run("--min-fps", "0")))
                for name, run in TRANSPORTS.items()
            }
            result = asyncio.run(measure_transport_cost(hubs, jpegs, round(2 * FPS * options.seconds)))
        print(f"CPU for a frame: {result}", flush=True)
    if "fairness" in options.parts:
        loads: dict[str, Load] = {
            "1080p frames of 120 faces": send_crowd_frames,
            "a 60 kB behaviour, sent repeatedly": resend_behavior,
            "248 behaviours over 31 connections": bring_many_behaviors,
        }
        for description, run_load in loads.items():
            with run_deployment("websockets") as (url, _):
                result = asyncio.run(measure_fairness(url, run_load, jpegs, options.seconds))
            print(f"beside {description}: {result}", flush=True)


if __name__ == "__main__":
    main()
