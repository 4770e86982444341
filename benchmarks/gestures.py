"""Nods and shakes in recorded head angles, and gestures of still photos on a bobbing camera.

    python -m benchmarks.gestures DATA [--model PATH]

`benchmarks.vlogs` counts the gestures in real speech.
"""

import argparse
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from recognizer import Recognizer
from recognizer.analyzers.head_gestures import (
    DEGREES_PER_FACE_SIZE,
    HEAD_GESTURES,
    HeadGestureDetector,
    load_default_classifier,
)
from recognizer.arrays import Image
from recognizer.messages import Gesture
from recognizer.sources import open_source
from recognizer.training.evaluation.synthetic_video import FPS, HEIGHT, WIDTH, add_sensor_noise, embed_in_frame
from recognizer.training.head_gestures.recordings import FILE_NAME, ROW_RATE_HZ, AngleSeries, read_angle_series

PORTRAIT_COUNT, BOBBING_S = 12, 6


def detect_gestures(series: AngleSeries, neck_gain: float) -> set[str]:
    """Return the gestures in `series`. The file has no positions, so the face moves by `neck_gain` times its angles."""
    detector = HeadGestureDetector(load_default_classifier())
    displacements = neck_gain * np.diff(series.angles, prepend=0).conj() / DEGREES_PER_FACE_SIZE
    return {
        gesture[0]
        for index, (angles, displacement) in enumerate(zip(series.angles, displacements, strict=True))
        if (gesture := detector.update(index / ROW_RATE_HZ, angles, displacement, talking=0))
    }


def report_recorded_series(data_directory: Path) -> None:
    test_series = read_angle_series(data_directory / FILE_NAME, "test")
    totals = Counter(series.label for series in test_series)
    print(f"The last third of {FILE_NAME}. It is probably one person, whom training and test share.")
    for neck_gain, description in ((1, "the face moves with its angles"), (0, "the face stays in one position")):
        results = [(series.label, detect_gestures(series, neck_gain)) for series in test_series]
        print(f"  If {description}:")
        for name in HEAD_GESTURES:
            detected = [names for label, names in results if label == name]
            found_count = sum(name in names for names in detected)
            confused_count = sum(bool(names - {name}) for names in detected)
            print(f"    {name}: {found_count} of {totals[name]} found (target 90%); {confused_count} gave the opposite")
        false_count = sum(bool(names) for label, names in results if label == "other")
        print(f"    other movements taken for one: {false_count} of {totals['other']} (target 5%)")


def simulate_bobbing(image: Image, seed: int) -> Iterator[Image]:
    """Yield `image` as a camera sees it that oscillates on both axes, by up to 25 pixels at 1 to 2.5 Hz."""
    random = np.random.default_rng(seed)
    amplitudes, frequencies = random.uniform([0, 5], [15, 25]), random.uniform(1, 2.5, 2)
    for index in range(BOBBING_S * FPS):
        matrix = np.column_stack([np.eye(2), amplitudes * np.sin(math.tau * frequencies * index / FPS)])
        yield cv2.warpAffine(image, matrix, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REPLICATE)


def report_bobbing_camera(data_directory: Path, model: str) -> None:
    paths, affected_count = sorted(data_directory.glob("london/*_neutral.jpg"))[:PORTRAIT_COUNT], 0
    for seed, path in enumerate(paths):
        with open_source(str(path)) as source:
            frames = add_sensor_noise(simulate_bobbing(embed_in_frame(next(iter(source)).image), seed))
        recognizer = Recognizer(model)
        affected_count += any(
            isinstance(message, Gesture) for frame in frames for message in recognizer.process(frame.image, frame.t)
        )
    print(f"Still photos on a simulated bobbing camera with any gesture: {affected_count} of {len(paths)} (target 0)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help=f"the directory of {FILE_NAME} and london/")
    parser.add_argument("--model", default="auto", help="auto, face, seen, or the path of a model or model directory")
    arguments = parser.parse_args()
    report_recorded_series(arguments.data)
    report_bobbing_camera(arguments.data, arguments.model)


if __name__ == "__main__":
    main()
