"""Time training's loading and `hci evaluate` on each layout, at a usual size and at ten times that.

The data is made from the bundled clip. Times are of CPU, without start-up. The target is the same time for each item.
"""

import io
import logging
import shutil
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

import hci
from hci.cli.commands.evaluate import evaluate
from recognizer.arrays import Image
from recognizer.geometry import CropTransform, extract_crop
from recognizer.sources import open_file
from recognizer.training.datasets.discovery import read_samples
from recognizer.training.datasets.landmarks import detect_frame_landmarks
from recognizer.training.device_data import FaceTensors


@cache
def photo() -> Image:
    with open_file(str(Path(hci.__file__).parent / "demo" / "clip.mp4")) as clip:
        return next(iter(clip)).image


def crops(count: int) -> Image:
    face = extract_crop(photo(), CropTransform.from_landmarks(detect_frame_landmarks(photo())), 48)
    varied: Image = face ^ np.random.default_rng(0).integers(0, 4, (count, 48, 48), np.uint8)
    return varied


def write_fer_table(directory: Path, count: int) -> None:
    rows = (f"6,{' '.join(map(str, crop.ravel().tolist()))},Training" for crop in crops(count))
    (directory / "fer2013.csv").write_text("\n".join(["emotion,pixels,Usage", *rows]), encoding="utf-8")


def write_crop_directories(directory: Path, count: int) -> None:
    for i, crop in enumerate(crops(count)):
        cv2.imwrite(str(directory / f"{i}.png"), crop)


def write_photo_directories(directory: Path, count: int) -> None:
    for i in range(count):
        cv2.imwrite(str(directory / f"{i}.jpg"), np.roll(photo(), divmod(i, 30), (0, 1)))


def write_clip_directories(directory: Path, count: int) -> None:
    writer = cv2.VideoWriter(str(directory / "0.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 30, (1280, 720))
    wide = cv2.resize(photo()[60:420], (1280, 720))
    for i in range(90):
        writer.write(np.roll(wide, i, 1))
    writer.release()
    for i in range(1, count):
        shutil.copy(directory / "0.mp4", directory / f"{i}.mp4")


LAYOUTS: dict[str, tuple[Callable[[Path, int], None], int]] = {
    "FER2013 rows": (write_fer_table, 1000),
    "48×48 files": (write_crop_directories, 500),
    "640×480 photos": (write_photo_directories, 50),
    "720p clips of 3 s": (write_clip_directories, 2),
}


def measure_cpu_cost(write: Callable[[Path, int], None], count: int) -> tuple[float, float]:
    """Return the milliseconds for each item to load it for training, and to evaluate on it."""
    with TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        root = Path(scratch)
        (directory := root / "train" / "neutral").mkdir(parents=True)
        write(root if write is write_fer_table else directory, count)
        started = time.process_time()
        FaceTensors.from_samples([*read_samples([root], "train"), *read_samples([root], "validation")])
        loaded = time.process_time()
        for table in root.glob("*.csv"):
            table.touch()  # or it would not be parsed again
        evaluate([root], split="all")
        return 1000 * (loaded - started) / count, 1000 * (time.process_time() - loaded) / count


def main() -> None:
    logging.disable()
    measure_cpu_cost(write_photo_directories, 2)
    for name, (write, count) in LAYOUTS.items():
        for job, usual, large in zip(
            ("load", "evaluate"), measure_cpu_cost(write, count), measure_cpu_cost(write, 10 * count), strict=True
        ):
            times = f"{usual:.2f} ms each for {count:,}, {large:.2f} ms for {10 * count:,}"
            print(f"{name}, {job}: {times}, a ratio of {large / usual:.2f} (target about 1)", flush=True)


if __name__ == "__main__":
    main()
