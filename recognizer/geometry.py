"""Face alignment, cropping and grayscale conversion.

A point is a complex number, x + iy. Crop coordinates run from -0.5 to 0.5 on both axes.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from operator import mul
from typing import NamedTuple

import cv2
import numpy as np

from recognizer.arrays import Floats, Image

type Box = tuple[int, int, int, int]
"""x, y, width and height, in pixels."""

MAX_SINGLE_THREAD_PIXELS = 90_000
"""OpenCV runs a larger operation on its thread pool, whose workers spin for longer than they work."""
LANDMARK_TEMPLATE = np.array([-0.2 - 0.1j, 0.2 - 0.1j, 0.115j, -0.166 + 0.285j, 0.166 + 0.285j])
"""The landmarks of an aligned face crop: the eye on the left, the other eye, nose, left and right mouth corner."""
EYE_SIZE, EYE_SHIFT = 0.46, 0.01 - 0.04j
"""Size and offset of the eye crop, in face sizes. It includes the brow, and excludes the other eye."""
REFINEMENT_CROP_SCALE = 1.5
"""Size of the refinement network's input, in face sizes."""

# A least-squares fit to the template is linear in the landmarks. The nose is excluded, as it shifts with head pose.
_FIT_MASK = np.array([1, 1, 0, 1, 1])
_CENTROID = LANDMARK_TEMPLATE @ _FIT_MASK / 4
_OFFSETS = (LANDMARK_TEMPLATE - _CENTROID) * _FIT_MASK
_AXIS = _OFFSETS.conj() / (abs(_OFFSETS) ** 2).sum()
ALIGNMENT_MATRIX = np.stack([_FIT_MASK / 4 - _CENTROID * _AXIS, _AXIS], 1)
"""`landmarks @ ALIGNMENT_MATRIX` gives the center and the axis of the aligned face crop."""
_CENTER_WEIGHTS, _AXIS_WEIGHTS = ALIGNMENT_MATRIX.T.tolist()


class CropTransform(NamedTuple):
    """A similarity transform from crop coordinates to pixels: a square's center, and the vector along its top edge."""

    centre: complex
    axis: complex

    @classmethod
    def from_landmarks(cls, landmarks: Floats | Sequence[complex]) -> CropTransform:
        """Return the aligned face crop for five complex landmarks."""
        return cls(
            complex(sum(map(mul, landmarks, _CENTER_WEIGHTS, strict=True))),
            complex(sum(map(mul, landmarks, _AXIS_WEIGHTS, strict=True))),
        )

    @classmethod
    def from_rectangle(cls, x: float, y: float, width: float, height: float) -> CropTransform:
        """Return the axis-aligned square with a rectangle's center and area."""
        return cls(complex(x + (width - 1) / 2, y + (height - 1) / 2), complex((width * height) ** 0.5))

    def get_eye_crop(self, landmark: complex) -> CropTransform:
        """Return the crop of this face's eye on the image's left, whose position is `landmark`."""
        return CropTransform(landmark + self.axis * EYE_SHIFT, self.axis * EYE_SIZE)

    def scale_by(self, factor: float) -> CropTransform:
        return CropTransform(self.centre, self.axis * factor)

    def to_matrix(self, size: int) -> Floats:
        """Return the affine matrix from the pixels of a `size` × `size` crop to those of the image."""
        step = self.axis / size
        corner = self.centre - step * (size - 1) / 2 * (1 + 1j)
        return np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])


def to_grayscale(image: Image) -> Image:
    """Convert a BGR or BGRA image, in bands of at most `MAX_SINGLE_THREAD_PIXELS`. Return a grayscale one as it is."""
    if image.ndim == 2:
        return image
    grayscale, band_height = np.empty(image.shape[:2], image.dtype), max(MAX_SINGLE_THREAD_PIXELS // image.shape[1], 1)
    for top in range(0, len(image), band_height):
        cv2.cvtColor(image[top : top + band_height], cv2.COLOR_BGR2GRAY, grayscale[top : top + band_height])
    return grayscale


def resize_grayscale(image: Image, width: int, height: int) -> Image:
    """Return `image` in grayscale at `width` × `height`. Each pixel averages four samples, to reduce aliasing."""
    source_height = len(image)
    band_count = math.ceil(4 * width * height / MAX_SINGLE_THREAD_PIXELS) if source_height > height else 1
    bands = []
    for top, bottom in pairwise(height * index // band_count for index in range(band_count + 1)):
        rows = to_grayscale(image[round(top * source_height / height) : round(bottom * source_height / height)])
        supersampled = cv2.resize(rows, (2 * width, 2 * (bottom - top)))
        bands.append(cv2.resize(supersampled, (width, bottom - top), interpolation=cv2.INTER_AREA))
    return np.concatenate(bands)


def extract_crop(image: Image, transform: CropTransform, size: int) -> Image:
    """Return the grayscale `size` × `size` crop at `transform`, at a cost that is independent of the image's size.

    Each pixel averages four samples, to reduce aliasing. Outside the image, the border is replicated.
    """
    supersampled = to_grayscale(_warp_image(image, transform, 2 * size))
    return cv2.resize(supersampled, (size, size), interpolation=cv2.INTER_AREA)


def extract_color_crop(image: Image, transform: CropTransform, size: int, margin: int = 0) -> Image:
    """As `extract_crop`, but BGR, and without `margin` columns at each side."""
    (center, axis), width = transform, size - 2 * margin
    halves = [  # two calls keep an appearance template below MAX_SINGLE_THREAD_PIXELS
        _warp_image(
            image, CropTransform(center + axis * complex(margin / size, top), axis), 2 * size, (2 * width, size)
        )
        for top in (0, 0.5)
    ]
    crop = cv2.resize(np.concatenate(halves), (width, size), interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(crop, cv2.COLOR_GRAY2BGR if crop.ndim == 2 else cv2.COLOR_BGRA2BGR)


def _warp_image(image: Image, transform: CropTransform, size: int, output_size: tuple[int, int] | None = None) -> Image:
    """`output_size` is the width and height to return, from the crop's top left corner."""
    flags, matrix = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, transform.to_matrix(size)
    return cv2.warpAffine(image, matrix, output_size or (size, size), None, flags, cv2.BORDER_REPLICATE)


def clip_box(center: complex, size: complex, image_shape: tuple[int, ...]) -> Box:
    """Return the part of a box that is inside the image, at least one pixel wide and high."""
    top_left, bottom_right = center - size / 2, center + size / 2
    x, y = max(round(top_left.real), 0), max(round(top_left.imag), 0)
    right, bottom = min(round(bottom_right.real), image_shape[1]), min(round(bottom_right.imag), image_shape[0])
    return x, y, max(right - x, 1), max(bottom - y, 1)
