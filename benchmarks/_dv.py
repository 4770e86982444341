"""Simulate an event camera with dv-processing's own writers: a recording, and a loopback stream of one."""

import os
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import dv_processing as dv
import numpy as np

from recognizer.sources import Frame

EPOCH = 1_700_000_000_000_000
PACKET_S = 0.01
"""A DAVIS sends its events this often."""


def write_recording(path: Path, frames: Iterable[Frame], size: tuple[int, int], streams: str = "events frames") -> Path:
    """Write the events as they are, unfiltered and unchecked, as DV would."""
    config = dv.io.MonoCameraWriter.Config("DAVIS346_standin")
    if "events" in streams:
        config.addEventStream(size)
    if "frames" in streams:
        config.addFrameStream(size)
    writer = dv.io.MonoCameraWriter(str(path), config)
    for frame in frames:
        if frame.events is not None and "events" in streams:
            for part in np.split(frame.events, np.flatnonzero(np.diff(frame.events["t"] // PACKET_S)) + 1):
                timestamps = EPOCH + np.rint(part["t"] * 1e6).astype(np.int64)
                store = dv.EventStore()
                columns = (column.tolist() for column in (timestamps, part["x"], part["y"], part["on"]))
                deque(map(store.push_back, zip(*columns, strict=True)), 0)
                writer.writeEvents(store)
        if "frames" in streams:
            writer.writeFrame(dv.Frame(EPOCH + round(frame.t * 1e6), frame.image))
    return path


@contextmanager
def serve_recording(
    path: Path, streams: str = "events frames", loops: int = 1
) -> Iterator[tuple[str, subprocess.Popen[str]]]:
    """Yield a `dv://` address and its server, which plays a recording in real time once every port has a reader.

    Each loop repeats the recording's own times. After the last, the ports stay open and silent.
    """
    with ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in streams.split()]
    command = [
        sys.executable,
        "-P",
        __file__,
        str(path),
        str(loops),
        *map("{}={}".format, streams.split(), ports, strict=True),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (server.stdout and server.stdout.readline()):
                raise RuntimeError("the loopback writer did not start")
            yield f"dv://127.0.0.1:{','.join(map(str, ports))}", server
        finally:
            server.kill()  # dropping a NetworkWriter that has a client hangs


def _run_server(path: str, loops: int, ports: dict[str, str]) -> None:
    parent = os.getppid()
    recording = dv.io.MonoCameraRecording(path)
    size = recording.getEventResolution() or recording.getFrameResolution()
    if sys.platform != "win32":
        os.nice(10)  # each of the library's writers spins on a whole core, which the reader needs
    stream_types = {"events": dv.io.Stream.EventStream, "frames": dv.io.Stream.FrameStream}
    writers = {
        name: dv.io.NetworkWriter("127.0.0.1", int(port), stream_types[name](0, name, "DAVIS346_standin", size))
        for name, port in ports.items()
    }
    packets = []
    while "events" in writers and (batch := recording.getNextEventBatch()) is not None:
        packets.append((batch.getHighestTime(), writers["events"].writeEvents, batch))
    while "frames" in writers and recording.isFrameStreamAvailable() and (frame := recording.getNextFrame()):
        packets.append((frame.timestamp, writers["frames"].writeFrame, frame))
    packets.sort(key=lambda packet: packet[0])
    print("ready", flush=True)
    loop_index = count()
    while os.getppid() == parent:
        time.sleep(1 / 30)
        if all(writer.getClientCount() for writer in writers.values()) and next(loop_index) < loops:
            start = time.monotonic() - packets[0][0] / 1e6
            for timestamp, write, packet in packets:
                time.sleep(max(0.0, start + timestamp / 1e6 - time.monotonic()))
                write(packet)
    os._exit(0)


if __name__ == "__main__":
    _run_server(sys.argv[1], int(sys.argv[2]), dict(argument.split("=") for argument in sys.argv[3:]))
