"""Fit the logistic regression in `recognizer/tracking/reidentification.py`, and print the highest logits of strangers.

    python -m benchmarks.reidentification [--data DIRECTORY]

It uses only people on whom no figure reports: London's odd-numbered subjects, Pointing'04's 1 to 9, and CREMA-D's
training actors.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from benchmarks._synthetic_scene import (
    HEIGHT,
    WIDTH,
    Placement,
    SimulatedCamera,
    get_sprite_coordinates,
    list_subjects,
    load_sprite,
)
from recognizer.arrays import Floats, Image
from recognizer.detection.face_detector import FaceDetector
from recognizer.sources import open_source
from recognizer.tracking.config import TrackerConfig
from recognizer.tracking.reidentification import WEIGHTS, Detection
from recognizer.training.datasets.discovery import find_datasets

HARD_NEGATIVE_COUNT = 200
"""Pairs of different people per group, chosen for their descriptors' similarity."""
LAST_TRAINING_ACTOR = 1066


class _Shot(NamedTuple):
    group: str
    """Only images of one group, which share a background and a camera, are compared."""
    person: str
    is_reference: bool
    image: Image


def render_london_shots(london: Path, random: Generator) -> Iterator[_Shot]:
    """Vary the outline, size, mask, color and blur, so that the fit depends on none of them."""
    y, x = get_sprite_coordinates()
    outlines = None, np.hypot(x / 0.62, (y + 0.15) / 0.88) < 1, (abs(x) < 1) & (abs(y) < 1.25)
    for index, (outline, masked, color) in enumerate(product((None, *outlines), (False, True), (True, False))):
        camera, size, sigma = SimulatedCamera(random, color), (33, 52, 82)[index % 3], random.choice([0.1, 0.6, 1.2])
        for person, shot_index in product(list_subjects(london, odd=True), range(3)):
            sprite = load_sprite(london, f"{person}_{'smiling' if shot_index == 2 else 'neutral'}")
            sprite = sprite.with_mask(index) if masked else sprite
            sprite = sprite if outline is None else sprite._replace(opacity=outline.astype(np.float32))
            center = complex(WIDTH / 2, HEIGHT * 0.45) + complex(*random.normal(0, (20, 6))) * (random.random() < 0.6)
            placement = Placement(sprite, center, size * random.uniform(0.9, 1.1), random.normal(0, 0.06))
            image = cv2.GaussianBlur(camera.render([placement], random.uniform(0.85, 1.1)), (0, 0), float(sigma))
            yield _Shot(f"london {index}", person, shot_index == 0, image)


def load_real_shots(data_directory: Path) -> Iterator[_Shot]:
    """Yield heads that are turned by up to 15 degrees, and frames of speech that are up to a second apart."""
    for item in find_datasets(data_directory / "pointing04.zip")[0].items:
        rotation = abs(int(item.groups["tilt"])) + abs(int(item.groups["pan"]))
        if item.split != "test" and rotation <= 15:
            person, series = item.groups["sitting"].split(".")
            yield _Shot(f"pointing {series}", person, not rotation, next(item.frames()).image)
    for actor, actor_paths in groupby(sorted(data_directory.glob("crema_d/*.mp4")), lambda path: path.name[:4]):
        paths = list(actor_paths) if int(actor) <= LAST_TRAINING_ACTOR else []
        for index, path in enumerate(paths[::15][:4]):
            with open_source(str(path)) as source:
                images = [frame.image for position, frame in enumerate(source) if position in (20, 22, 30, 44)]
            yield from (_Shot(f"crema {index}", actor, image is images[0], image) for image in images)


def compare_shots(shots: Iterable[_Shot], random: Generator) -> tuple[Floats, Floats, Floats]:
    """Return each pair's differences and reliabilities, [pairs, 2, features], its blur, and its label."""
    detector, groups, rows, blurs, labels = FaceDetector(closeups=False), defaultdict(list), [], [], []
    for shot in shots:
        if faces := detector.find(shot.image):
            detection = Detection.from_face(0, shot.image, shot.image, faces[0], False, TrackerConfig())
            groups[shot.group].append((shot, detection))
    for group in groups.values():
        pairs = [
            (reference.person == shot.person, first, second)
            for (reference, first), (shot, second) in product(group, group)
            if reference.is_reference and first is not second
        ]
        pairs.sort(key=lambda pair: -(2 * pair[0] + pair[1].descriptor @ pair[2].descriptor + random.normal(0, 0.04)))
        for is_same_person, first, second in pairs[: sum(pair[0] for pair in pairs) + HARD_NEGATIVE_COUNT]:
            rows.append(first.template.compute_differences(second.template))
            blurs.append((first.template.blur + second.template.blur) / 2)
            labels.append(is_same_person)
    return np.reshape(rows, (len(rows), 2, -1)), np.array(blurs), np.array(labels)


def fit_logistic_regression(inputs: Floats, labels: Floats) -> Floats:
    """Return L2-regularized weights by Newton's method. All are non-negative except the last, which is the bias."""
    is_active = np.ones(inputs.shape[1], bool)
    while True:
        x, weights = inputs * is_active, np.zeros(len(is_active))
        for _ in range(15):
            p = 0.5 + 0.5 * np.tanh(x @ weights / 2)
            hessian = (x.T * p * (1 - p)) @ x + 3 * np.eye(len(weights))
            weights -= np.linalg.solve(hessian, x.T @ (p - labels) + 3 * weights)
        if weights[:-1].min() >= 0:
            return weights
        is_active[weights[:-1].argmin()] = False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared/data")
    data_directory, random = parser.parse_args().data, np.random.default_rng(0)
    cv2.setNumThreads(1)  # the images are too small for more threads to help
    shots = chain(render_london_shots(data_directory / "london", random), load_real_shots(data_directory))
    rows, blurs, labels = compare_shots(shots, random)
    differences, reliabilities = rows[:, 0], rows[:, 1]
    midpoints = sum(np.average(differences[mask], 0, reliabilities[mask] + 1e-9) for mask in (labels, ~labels)) / 2
    inputs = np.c_[reliabilities * np.tanh(midpoints - differences), -blurs, np.ones(len(labels))]
    weights = fit_logistic_regression(inputs, labels)
    print(f"WEIGHTS = np.array({weights[:-2].reshape(WEIGHTS.shape).round(1).tolist()})")
    print(f"MIDPOINTS = np.array({np.reshape(midpoints, WEIGHTS.shape).astype(float).round(2).tolist()})")
    print(f"BLUR_WEIGHT, BIAS = {weights[-2]:.1f}, {weights[-1]:.1f}")
    logits, threshold = inputs @ weights, TrackerConfig().match_logit
    print(f"highest logits of {(~labels).sum()} pairs of different people: {np.sort(logits[~labels])[:-6:-1].round(1)}")
    print(f"matched at {threshold}: {np.mean(logits[labels] >= threshold):.1%} of {labels.sum()} pairs of one person")


if __name__ == "__main__":
    main()
