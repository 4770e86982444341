"""Cut-outs of London portraits, and a simulated camera that renders them in a room."""

import cmath
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from recognizer.arrays import Floats, Image
from recognizer.geometry import CropTransform, to_grayscale
from recognizer.training.datasets.landmarks import load_stored_landmarks
from recognizer.training.evaluation.synthetic_masks import STYLES, Mask

WIDTH, HEIGHT = 320, 240
SPRITE_SIZE, SPRITE_SCALE = 224, 3.5
"""The side of a sprite, in pixels and in face sizes."""
NOISE_SIGMA = 4


class Sprite(NamedTuple):
    """A head and shoulders, [SPRITE_SIZE, SPRITE_SIZE], centered on the face crop."""

    image: Image
    opacity: Floats
    landmarks: Floats

    @classmethod
    def from_photo(cls, photo: Image, landmarks: Floats) -> Sprite:
        """Cut out a person who stands against a plain, light background."""
        transform = CropTransform.from_landmarks(landmarks).scale_by(SPRITE_SCALE)
        matrix, flags = transform.to_matrix(SPRITE_SIZE), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        blurred = cv2.GaussianBlur(photo, (0, 0), 0.7)
        image = cv2.warpAffine(blurred, matrix, (SPRITE_SIZE, SPRITE_SIZE), None, flags, cv2.BORDER_REPLICATE)
        y, x = get_sprite_coordinates()
        _, saturation, value = cv2.split(cv2.cvtColor(image, cv2.COLOR_BGR2HSV))
        head = ((saturation > 30) | (value < 140) | (np.hypot(x / 0.4, y / 0.55) < 1)) & (abs(x) < 1.1)
        body = head | (np.hypot(x / 1.25, (y - 1.75) / 0.85) < 1)
        opacity = cv2.blur(cv2.medianBlur(body.astype(np.uint8), 5).astype(np.float32), (3, 3))
        offsets = (landmarks - transform.centre) / transform.axis
        return cls(image, opacity, offsets * SPRITE_SIZE + (SPRITE_SIZE - 1) / 2 * (1 + 1j))

    def with_mask(self, seed: int) -> Sprite:
        """Draw a face mask. The same `seed` gives the same mask on every sprite."""
        mask = Mask(list(STYLES)[seed % len(STYLES)], np.random.default_rng(seed))
        masked = mask.on(self.image, self.landmarks)[..., None]
        is_mask = cv2.absdiff(masked, to_grayscale(self.image))[..., None] > 1
        return self._replace(image=np.where(is_mask, masked, self.image))


class Placement(NamedTuple):
    """A sprite, with the center and size of its face crop in pixels, and its roll in radians."""

    sprite: Sprite
    center: complex
    size: float
    roll: float = 0.0


def get_sprite_coordinates() -> Floats:
    """Return the y and x of each pixel of a sprite, in face sizes from its center."""
    return (np.mgrid[:SPRITE_SIZE, :SPRITE_SIZE] / SPRITE_SIZE - 0.5) * SPRITE_SCALE


def list_subjects(london: Path, odd: bool) -> list[str]:
    """Odd-numbered subjects are for fitting parameters, and even-numbered ones for reporting."""
    return [path.stem[:3] for path in sorted(london.glob("*_neutral.jpg")) if int(path.stem[:3]) % 2 == odd]


@cache
def load_sprite(london: Path, name: str) -> Sprite:
    path = london / f"{name}.jpg"
    photo, landmarks = cv2.imread(str(path)), load_stored_landmarks([london])(path)
    assert photo is not None and landmarks is not None
    return Sprite.from_photo(photo, landmarks[0])


class SimulatedCamera:
    """Renders a plain or a cluttered room, in color or grayscale, with sensor noise."""

    def __init__(self, random: Generator, color: bool = True) -> None:
        wall = random.uniform(90, 210) + random.uniform(-15, 15, 3)
        room = (wall + np.linspace(-20, 20, WIDTH)[:, None] * random.normal() + np.zeros((HEIGHT, 1, 1))).clip(0, 255)
        self._background = room.astype(np.uint8)
        for _ in range(random.choice([0, 25])):
            x, y, width, height = random.integers([-20, -20, 4, 4], [WIDTH, HEIGHT, 90, 90]).tolist()
            fill = random.uniform(30, 230) + random.uniform(-25, 25, 3)
            cv2.rectangle(self._background, (x, y, width, height), fill.tolist(), -1)
        self._random, self._color = random, color

    def render(self, placements: Sequence[Placement], gain: float = 1.0) -> Image:
        """Draw `placements` from back to front."""
        image: Image = self._background
        for sprite, center, size, roll in placements:
            matrix = CropTransform(center, cmath.rect(size * SPRITE_SCALE, roll)).to_matrix(SPRITE_SIZE)
            layer, opacity = (cv2.warpAffine(part, matrix, (WIDTH, HEIGHT)) for part in (sprite.image, sprite.opacity))
            image = cv2.blendLinear(layer, image, opacity, 1 - opacity)
        image = image if self._color else to_grayscale(image)
        start = self._random.integers(len(_get_noise()) - image.size)
        return cv2.addWeighted(image, gain, _get_noise()[start : start + image.size].reshape(image.shape), 1, -128)


@cache
def _get_noise() -> Image:
    return np.random.default_rng(0).normal(128, NOISE_SIGMA, 12 * WIDTH * HEIGHT).round().astype(np.uint8)
