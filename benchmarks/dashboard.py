"""CPU usage of `hci dashboard` in a real terminal, connected to a real hub. Requires tmux (not on Windows)."""

import tempfile
import time
from itertools import takewhile
from pathlib import Path

import cv2
import numpy as np
import psutil

import hci
from behaviors import Behavior
from hci import demo
from hci.auth import generate_token
from recognizer.sources import open_source
from scripts.terminal import TmuxTerminal

TARGET_CPU_PERCENT = 5
DURATION_S = 10


def write_crowd_video(directory: str) -> str:
    """Write a video that tiles the demo clip's face 10 times, and return its path."""
    path = str(Path(directory, "crowd.avi"))
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"MJPG"), 30, (800, 400))
    with open_source(str(demo.CLIP)) as clip:
        for frame in clip:
            if frame.t < 17:
                writer.write(np.tile(frame.image[20:420:2, 160:480:2], (2, 5, 1)))
    writer.release()
    return path


def measure_cpu_usage(name: str, source: str, person_count: int, size: tuple[int, int], *, preview: bool) -> None:
    """Print the dashboard's CPU and memory usage, with one behavior running per person."""
    definition = Behavior.load(demo.BEHAVIOR).to_dict()
    behaviors = [Behavior.parse(definition | {"name": f"companion{index}"}) for index in range(person_count)]
    with (
        hci.Hub(source, behaviors=behaviors, port=0, token=generate_token(), wait=True, preview=preview) as hub,
        TmuxTerminal("-m", "hci", "dashboard", "--hub", hub.url, "--token", hub.token, size=size) as terminal,
        hci.connect(hub.url, hub.token, types=["reading"], lossless=True) as client,
    ):
        terminal.wait_for_text("Person ", "fps")
        time.sleep(1)
        (process,) = psutil.Process(terminal.pid).children()
        process.cpu_percent()
        time.sleep(DURATION_S)
        cpu_percent, megabytes = process.cpu_percent(), process.memory_info().rss / 1e6
        messages = takewhile(lambda message: message.t < DURATION_S, client)
        reading_rate = sum(message.type == "reading" for message in messages) / DURATION_S
    load = f"{size[0]}×{size[1]}, {reading_rate:.0f} readings a second"
    print(f"{name:32} {load:32} {cpu_percent:4.1f}% of a core (target under {TARGET_CPU_PERCENT}%), {megabytes:.0f} MB")


def main() -> None:
    measure_cpu_usage("one person", str(demo.CLIP), 1, (80, 24), preview=False)
    measure_cpu_usage("one person, with the preview", str(demo.CLIP), 1, (140, 40), preview=True)
    with tempfile.TemporaryDirectory() as directory:
        measure_cpu_usage("ten of everything, and preview", write_crowd_video(directory), 10, (240, 80), preview=True)


if __name__ == "__main__":
    main()
