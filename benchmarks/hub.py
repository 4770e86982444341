"""The hub as users run it: `hci serve` in one process, its subscribers in another, all on loopback.

A delay runs from the moment a frame is due (`hello.started` + `t`) until a subscriber has parsed its reading.
`python -m benchmarks.hub [VIDEO]` uses the bundled clip unless it is given another.
"""

import asyncio
import gc
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import psutil
from websockets.asyncio.client import ClientConnection, connect

import hci
from hci.auth import generate_token

CLIP = Path(hci.__file__).parent / "demo" / "clip.mp4"
TOKEN = generate_token()
SCRIPT = "script:neutral 2, happy 2, sad 600"
DURATION_S = 8
BEHAVIOR = "{name: bench, states: [a, b], transitions: [{from: a, to: b, when: {emotion: sad, for: 1}}]}"


def run_hub(source: str, *options: str) -> AbstractContextManager[tuple[str, psutil.Process]]:
    return run_server([sys.executable, "-m", "hci", "serve", "--port", "0", "--source", source, *options])


@contextmanager
def run_server(command: list[str]) -> Iterator[tuple[str, psutil.Process]]:
    """Yield the URL at the end of the first line that `command` prints, and its process."""
    with subprocess.Popen(command, env=os.environ | {"HCI_TOKEN": TOKEN}, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (line := next(iter(process.stdout or ()), "")):
                sys.exit("the hub did not start")
            yield line.split()[-1], psutil.Process(process.pid)
        finally:
            process.terminate()


def get_cpu_seconds(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))


def format_percentiles(delays: list[float]) -> str:
    percentiles = statistics.quantiles(delays, n=100, method="inclusive")
    return f"p50 {1000 * percentiles[49]:.1f} ms, p99 {1000 * percentiles[98]:.1f} ms"


def measure_latency(source: str) -> tuple[list[float], float, float]:
    """Return the delays that `hci.connect()` sees, and the hub's share of a core and its megabytes."""
    with run_hub(source, "--loop") as (url, hub), hci.connect(url, TOKEN, BEHAVIOR) as client:
        assert client.hello
        readings = (message for message in client if message.type == "reading")
        next(reading for reading in readings if reading.t > 1)
        started_at, cpu, delays = time.monotonic(), get_cpu_seconds(hub), []
        while time.monotonic() - started_at < DURATION_S:
            due = client.hello.started + next(readings).t
            delays.append(time.time() - due)
        return delays, (get_cpu_seconds(hub) - cpu) / (time.monotonic() - started_at), hub.memory_info().rss / 1e6


def measure_decoding_cpu(video: str) -> float:
    """Return the share of a core that decoding `video` takes, at the pace at which a hub does it."""
    from recognizer.sources import open_source

    with open_source(video) as source:
        time.sleep(1)  # the threads of a freshly loaded NumPy spin for a moment
        started_at, cpu = time.monotonic(), time.process_time()
        for frame in source:
            time.sleep(max(0, started_at + frame.t - time.monotonic()))
            if frame.t > DURATION_S / 2:
                break
        return (time.process_time() - cpu) / (time.monotonic() - started_at)


def measure_startup(source: str) -> float:
    started_at = time.monotonic()
    with run_hub(source, "--wait") as (url, _), hci.connect(url, TOKEN) as client:
        next(message for message in client if message.type == "reading")
        return time.monotonic() - started_at


async def measure_fan_out(subscribers: int) -> str:
    delays: list[float] = []
    lost = 0

    async def receive_messages(connection: ClientConnection) -> None:
        nonlocal lost
        started, last = json.loads(await connection.recv())["started"], 0
        async for data in connection:
            message = json.loads(data)
            lost, last = lost + message["seq"] - last - 1, message["seq"]
            if message["type"] == "reading":
                delays.append(time.time() - started - message["t"])

    with run_hub(SCRIPT) as (url, hub):
        address = f"{url}?token={TOKEN}"
        blocked_subscriber = await connect(address, proxy=None)
        blocked_subscriber.transport.pause_reading()
        listeners = [
            asyncio.create_task(receive_messages(await connect(address, proxy=None))) for _ in range(subscribers)
        ]
        gc.freeze()  # one process stands in for hundreds, and its collector's pauses are not the hub's
        await asyncio.sleep(1)
        delays.clear()
        cpu = get_cpu_seconds(hub)
        await asyncio.sleep(DURATION_S)
        cpu_fraction, closed = (get_cpu_seconds(hub) - cpu) / DURATION_S, sum(task.done() for task in listeners)
        for task in listeners:
            task.cancel()
        rate = len(delays) / subscribers / DURATION_S
        counts = f"{rate:.1f} readings a second each, {lost} lost, {closed} closed"
        return f"{format_percentiles(delays)}; {counts}; hub {cpu_fraction:.0%} CPU"


def measure_reconnects(count: int) -> str:
    with run_hub(SCRIPT) as (url, hub):
        megabytes, started_at = [], time.monotonic()
        for number in range(1, count + 1):
            with hci.connect(url, TOKEN, BEHAVIOR) as client:
                client.signal("here")
            if number in (count // 5, count):
                megabytes.append(hub.memory_info().rss / 1e6)
        mean_cost = 1000 * (time.monotonic() - started_at) / count
        return f"{megabytes[0]:.1f} MB after {count // 5}, {megabytes[1]:.1f} MB after all; {mean_cost:.0f} ms each"


def main(video: str = str(CLIP)) -> None:
    delays, cpu_fraction, megabytes = measure_latency(SCRIPT)
    print(f"script to subscriber: {format_percentiles(delays)}; hub {cpu_fraction:.1%} of a core, {megabytes:.0f} MB")
    print(f"500 subscribers and one that never reads: {asyncio.run(measure_fan_out(500))} (target: p99 100 ms, 0 lost)")
    print(f"1,000 connections, each with a behaviour: {measure_reconnects(1000)} (target: flat)")
    delays, cpu_fraction, megabytes = measure_latency(video)
    print(f"frame in to subscriber: {format_percentiles(delays)} (target: p99 10 ms)")
    decoding = measure_decoding_cpu(video)
    print(
        f"hci serve on video: {cpu_fraction:.1%} of a core; decoding alone takes {decoding:.1%} (target: 10% besides)"
    )
    print(f"hci serve on video: {megabytes:.0f} MB (target: 145 MB)")
    starts = statistics.median(measure_startup(video) for _ in range(3))
    print(f"start to a subscriber's first reading: {starts:.2f} s (target: 0.7 s)")


if __name__ == "__main__":
    main(*sys.argv[1:])
