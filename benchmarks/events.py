"""Event cameras: the simulator against a real DAVIS346, its cost, and a stream of 10 million events a second."""

import tempfile
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import psutil

from benchmarks._dv import serve_recording, write_recording
from hci.recording.aedat import record_source
from recognizer.arrays import EVENT, Events, Image
from recognizer.geometry import to_grayscale
from recognizer.seen.event_simulator import CONTRAST_THRESHOLD, DARK_OFFSET, EventSimulator
from recognizer.seen.eye_inference import FRAME_S, NO_EVENT, draw_events
from recognizer.sources import Frame, open_source
from recognizer.sources.dv import EventCamera

SHARED = Path(__file__).resolve().parents[2] / "shared"
CLIP = SHARED / "data/clips/single_face.mp4"
SENSOR = (346, 260)
RATE, FPS, SECONDS = 10_000_000, 30, 3


def load_pendulum(shared: Path) -> list[Frame]:
    """Return a real DAVIS346's frames and noise-filtered events."""
    with open_source(str(shared / "data/events/davis346_pendulum.aedat4")) as source:
        return list(source)


def compare_with_real_events(frames: list[Frame], threshold: float, dark_offset: float) -> tuple[float, float]:
    """Compare simulated with real event frames.

    Return the Dice score of the active pixels, matched by polarity, and the ratio of simulated to real active pixels.
    """
    simulator = EventSimulator(threshold, dark_offset)
    simulated = np.array([_render_event_frame(frame, simulator.step(frame.t, frame.image)) for frame in frames][1:])
    real = np.array([_render_event_frame(frame, frame.events) for frame in frames[1:]])
    simulated_count, real_count = (simulated != NO_EVENT).sum(), (real != NO_EVENT).sum()
    return 2 * ((simulated == real) & (real != NO_EVENT)).sum() / (
        simulated_count + real_count
    ), simulated_count / real_count


def _render_event_frame(frame: Frame, events: Events | None) -> Image:
    event_frame = np.full(frame.image.shape, NO_EVENT, np.uint8)
    if events is not None:
        draw_events(events[events["t"] > frame.t - FRAME_S], event_frame)
    return event_frame


def report_simulator_fit() -> None:
    frames = load_pendulum(SHARED)
    first_half, second_half = frames[:7], frames[6:]
    grid = product((0.12, 0.14, 0.16, 0.18, 0.2, 0.24, 0.28, 0.32), (4.0, 8.0, 12.0, 16.0, 24.0))
    scores = {setting: compare_with_real_events(first_half, *setting) for setting in grid}
    best = max(scores, key=lambda setting: scores[setting][0] * (abs(scores[setting][1] - 1) < 0.05))
    agreement, count_ratio = compare_with_real_events(second_half, CONTRAST_THRESHOLD, DARK_OFFSET)
    print(f"best fit, first half: threshold {best[0]}, dark {best[1]} (now {CONTRAST_THRESHOLD}, {DARK_OFFSET})")
    print(f"shipped, on its second half: Dice {agreement:.2f}, {count_ratio:.2f} times the real active pixels")


def report_simulator_cost(images: list[Image]) -> None:
    height, width = images[0].shape
    eye = np.s_[height // 4 : height // 2, width // 2 - height // 4 : width // 2]
    crops = [cv2.resize(image[eye], (48, 48), interpolation=cv2.INTER_AREA) for image in images]
    for video in (crops * 50, images * 3):
        simulator, started = EventSimulator(), time.process_time()
        count = sum(len(simulator.step(i / FPS, image)) for i, image in enumerate(video))
        frame_seconds = (time.process_time() - started) / len(video)
        size = "{1}×{0}".format(*video[0].shape)
        print(f"simulator, {size}: {frame_seconds * 1e3:.3f} ms of CPU a frame, for {count // len(video):,} events")


def generate_event_flood(images: list[Image]) -> Iterator[Frame]:
    """A face under events at random positions: the worst case, as they miss the cache and pass the noise filter."""
    rng, count = np.random.default_rng(0), -(-RATE // FPS)
    for i in range(FPS * SECONDS + 1):
        events = np.empty(count if i else 0, EVENT)
        events["t"] = np.linspace((i - 1) / FPS + 1e-6, i / FPS, len(events))
        for field, values in zip(("x", "y", "on"), (*SENSOR, 2), strict=True):
            events[field] = rng.integers(values, size=len(events))
        image = images[i % len(images)]
        margin = (image.shape[1] - image.shape[0] * SENSOR[0] // SENSOR[1]) // 2
        yield Frame(cv2.resize(image[:, margin:-margin], SENSOR), i / FPS, events)


def report_throughput(recording: Path) -> None:
    from recognizer.pipeline import Recognizer

    recognizer = Recognizer()
    with serve_recording(recording) as (address, _), open_source(address) as source:
        assert isinstance(source, EventCamera)
        worker = psutil.Process(source.worker.pid)
        before, started, count, scored = sum(worker.cpu_times()[:2]), time.process_time(), 0, 0
        delays = []
        while frame := source.read(1):
            messages = recognizer.process(frame.image, frame.t, frame.events)
            delays.append(time.monotonic() - frame.t)
            count += 0 if frame.events is None else len(frame.events)
            scored += any(getattr(message, "scores", None) for message in messages)
        worker_load, recognizer_load = (
            (sum(worker.cpu_times()[:2]) - before) / SECONDS,
            (time.process_time() - started) / SECONDS,
        )
    print(f"live over loopback: {count / SECONDS / 1e6:.1f} million events a second (target {RATE // 10**6})")
    print(
        f"  {scored} frames scored, {source.dropped} dropped, at most {np.ptp(delays) * 1e3:.0f} ms behind the earliest"
    )
    print(f"  CPU: {worker_load:.0%} of a core in the worker, {recognizer_load:.0%} in the recognizer (limit 100%)")

    recognizer.reset()
    started = time.perf_counter()
    with open_source(str(recording)) as source:
        for frame in source:
            recognizer.process(frame.image, frame.t, frame.events)
    print(f"the same from a file: {SECONDS / (time.perf_counter() - started):.1f} times real time (target 1)")
    started = time.perf_counter()
    with open_source(str(recording)) as source:
        record_source(recording.with_stem("copy"), source)
    print(f"recording it: {SECONDS / (time.perf_counter() - started):.1f} times real time (target 1)")


def main() -> None:
    if not CLIP.exists():
        print("skipped: the event benchmarks need ../shared/data")
        return
    with open_source(str(CLIP)) as clip:
        images = [to_grayscale(frame.image) for frame in clip]
    report_simulator_fit()
    report_simulator_cost(images)
    with tempfile.TemporaryDirectory() as directory:
        report_throughput(write_recording(Path(directory, "flood.aedat4"), generate_event_flood(images), SENSOR))


if __name__ == "__main__":
    main()
