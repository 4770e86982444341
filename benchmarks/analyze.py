"""Time `hci analyze`, start-up included. Needs `ffmpeg`. Name `speed`, `cores` or `report` to run only that part."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import cv2
import psutil

import hci
from behaviors.replay import HEADER
from recognizer import Recognizer

CLIP = Path(hci.__file__).parent / "demo" / "clip.mp4"
ANALYZE = [sys.executable, "-m", "hci", "analyze", "--no-progress"]


def time_first_reading(path: Path) -> float:
    """Return the seconds from starting the command to its first reading."""
    started = time.perf_counter()
    with subprocess.Popen([*ANALYZE, path], stdout=subprocess.PIPE) as process:
        next(line for line in process.stdout or () if b'"reading"' in line)
        elapsed = time.perf_counter() - started
        process.kill()
    return elapsed


class CommandCost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def measure_command(*arguments: Path | str) -> CommandCost:
    """Run the command, sampling the memory of its first process every 20 ms. CPU time includes its workers'."""
    started, cpu, peak = time.perf_counter(), -sum(os.times()[2:4]), 0
    process = psutil.Popen([*ANALYZE, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        sys.exit("hci analyze failed")
    return CommandCost(time.perf_counter() - started, cpu + sum(os.times()[2:4]), peak / 1e6)


def process_video_directly(recognizer: Recognizer, path: Path) -> None:
    capture = cv2.VideoCapture(str(path))
    while capture.grab():
        recognizer.process(capture.retrieve()[1], capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)


def process_photos_directly(recognizer: Recognizer, directory: Path) -> None:
    for path in directory.iterdir():
        if (image := cv2.imread(str(path))) is not None:
            recognizer.reset()
            recognizer.process(image, 0)


def compare_with_baseline(title: str, baseline: Callable[[Recognizer, Path], None], path: Path, *formats: str) -> float:
    """Print the command's time over the bare loop's for each format, and return its peak memory."""
    recognizer = Recognizer()
    started, cpu_started = time.perf_counter(), time.process_time()
    baseline(recognizer, path)
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu_started
    for options in formats:
        cost = measure_command(path, *options.split())
        ratios = f"{cost.seconds / seconds:.2f} times decoding plus process, {cost.cpu_seconds / cpu:.2f} times its CPU"
        print(f"{title}, {options}: {cost.seconds:.1f} s, {ratios} (target 1.5)")
    return cost.peak_mb


def write_looped_clip(path: Path, *options: str) -> Path:
    """Write the bundled clip, looped for as long as `options` ask."""
    path.parent.mkdir(exist_ok=True)
    subprocess.run(["ffmpeg", "-v", "error", "-stream_loop", "-1", "-i", CLIP, *options, path], check=True)
    return path


def benchmark_speed(directory: Path) -> None:
    """Compare with a plain loop of OpenCV decoding and `Recognizer.process`."""
    short = write_looped_clip(directory / "short.mp4", "-c", "copy", "-frames", "360")
    long = write_looped_clip(directory / "long.mp4", "-c", "copy", "-frames", "3600")
    few = write_looped_clip(directory / "few/%d.jpg", "-q:v", "3", "-frames", "100").parent
    many = write_looped_clip(directory / "many/%d.jpg", "-q:v", "3", "-frames", "1000").parent
    large = write_looped_clip(directory / "large/%d.jpg", "-q:v", "3", "-frames", "40", "-s", "4000x3000").parent
    for kind, path in (("video", short), ("photo", few / "1.jpg")):
        print(
            f"Start to first reading, {kind}: {median(time_first_reading(path) for _ in range(5)):.2f} s (target 0.7)"
        )
    peak = compare_with_baseline("3,600 frames", process_video_directly, long, "--format csv", "--format jsonl")
    print(f"Memory: {measure_command(short).peak_mb:.0f} MB for 360 frames, {peak:.0f} MB for 3,600 (target: flat)")
    peak = compare_with_baseline("1,000 photos", process_photos_directly, many, "--jobs 1")
    print(
        f"Memory: {measure_command(few, '--jobs=1').peak_mb:.0f} MB for 100 photos, {peak:.0f} for 1,000 (target: flat)"
    )
    compare_with_baseline("40 photos of 12 megapixels", process_photos_directly, large, "--format jsonl")


def benchmark_cores(directory: Path) -> None:
    """Compare one core with two on many files. Needs two idle cores."""
    (videos := directory / "videos").mkdir()
    for number in range(12):
        shutil.copy(CLIP, videos / f"{number}.mp4")
    photos = write_looped_clip(directory / "photos/%d.jpg", "-q:v", "3", "-frames", "2000").parent
    for title, files in (("12 copies of the clip", videos), ("2,000 photos", photos)):
        one, two = (measure_command(files, "--jobs", jobs, "-o", directory / f"{jobs}.jsonl") for jobs in "12")
        same = (directory / "1.jsonl").read_bytes() == (directory / "2.jsonl").read_bytes()
        print(
            f"{title}: {one.seconds:.1f} s on one core and {two.seconds:.1f} s on two, "
            f"{one.seconds / two.seconds:.2f} times as fast (target 1.7); "
            f"CPU {one.cpu_seconds:.1f} and {two.cpu_seconds:.1f} s; the output {'is the same' if same else 'DIFFERS'}"
        )


def write_long_recording(path: Path, minutes: float) -> Path:
    """Write the clip's messages repeatedly at random speeds, with one signal per repetition."""
    lines = subprocess.run([*ANALYZE, CLIP], capture_output=True, check=True).stdout.splitlines()
    messages: list[dict[str, Any]] = [{"type": "signal", "t": 0, "name": "question"}, *map(json.loads, lines)]
    parts = [(message.pop("t"), json.dumps(message, separators=(",", ":"))[1:]) for message in messages]
    start, speeds = 0.0, random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        print(HEADER, '{"type":"hello","t":0,"run":"a"}', sep="\n", file=file)
        while start < 60 * minutes:
            time_scale = speeds.uniform(0.7, 1.3)
            file.writelines(f'{{"t":{start + t * time_scale:.4f},{rest}\n' for t, rest in parts)
            start += (parts[-1][0] + 0.1) * time_scale
    return path


def benchmark_report(directory: Path) -> None:
    """A report with the demo's behaviour, on a face that changes every three seconds."""
    for minutes in (6, 60, 600):
        options = (
            "--summary",
            "--report",
            (page := directory / "report.html"),
            "--behavior",
            CLIP.with_name("behavior.yaml"),
        )
        cost = measure_command(write_long_recording(directory / "session.jsonl", minutes), *options)
        size = f"a page of {page.stat().st_size / 1e6:.2f} MB"
        print(f"Report of {minutes:g} minutes: {cost.cpu_seconds:.1f} s of CPU, {cost.peak_mb:.0f} MB, {size}")


def main(*names: str) -> None:
    parts: list[Callable[[Path], None]] = [benchmark_speed, benchmark_cores, benchmark_report]
    for part in parts:
        if part.__name__.removeprefix("benchmark_") in names or not names:
            with TemporaryDirectory() as temporary_directory:
                part(Path(temporary_directory))


if __name__ == "__main__":
    main(*sys.argv[1:])
