"""Validation and rotation of input frames, and detection of scene changes."""

import cmath
import math
from typing import NamedTuple

import cv2
import numpy as np

from recognizer.arrays import EVENT, Events, Image
from recognizer.errors import InputError
from recognizer.geometry import CropTransform

MAX_IMAGE_SIDE = 20_000
SCENE_CHANGE_THRESHOLD = 14
"""Mean change in gray levels above which a frame gets inference and detection outside their schedules."""
DARK_THRESHOLD = 20
"""Mean gray level below which a frame is nearly black."""
UNLIT_BRIGHTNESS_RATIO, MAX_FLICKER_INTERVAL_S = 0.4, 0.25
"""A frame below this fraction of the previous one's brightness, within this interval, may have had no illumination."""


def validate_frame(image: object, events: object) -> Image:
    """Return `image` with shape [H, W] or [H, W, 3 or 4]. Raise `InputError` if it or `events` is invalid."""
    if not isinstance(image, np.ndarray):
        raise InputError(f"image is {type(image).__name__}, but must be a uint8 numpy array")
    channel_count = image.shape[2] if image.ndim == 3 else 1
    if image.dtype != np.uint8 or image.ndim not in (2, 3) or channel_count not in (1, 3, 4) or not image.size:
        actual = f"{image.dtype} {list(image.shape)}"
        raise InputError(f"image is {actual}, but must be uint8: [height, width] grayscale or [height, width, 3] BGR")
    if max(image.shape) > MAX_IMAGE_SIDE:
        raise InputError(
            f"image is {image.shape[1]}×{image.shape[0]}, but no side may exceed {MAX_IMAGE_SIDE:,} pixels"
        )
    if events is not None and getattr(events, "dtype", None) != EVENT:
        raise InputError("events must be a numpy array of dtype recognizer.arrays.EVENT")
    return image[..., 0] if image.ndim == 3 and channel_count == 1 else image


def _get_center(image_shape: tuple[int, ...]) -> complex:
    return complex(image_shape[1] - 1, image_shape[0] - 1) / 2


class PreprocessedFrame(NamedTuple):
    """A rotation-corrected frame. `events` keep the sensor's coordinates, since only those of an eye crop are used."""

    image: Image
    t: float
    events: Events | None
    sensor_shape: tuple[int, ...]
    rotation: complex
    """Unit vector that rotates image coordinates to sensor coordinates."""

    @classmethod
    def from_frame(cls, frame: Image, t: float, events: Events | None, clockwise_degrees: float) -> PreprocessedFrame:
        image, rotation = np.ascontiguousarray(frame), cmath.rect(1, math.radians(-clockwise_degrees))
        if clockwise_degrees % 360:
            (height, width), cos, sin = frame.shape[:2], abs(rotation.real), abs(rotation.imag)
            shape = round(height * cos + width * sin), round(width * cos + height * sin)
            matrix = CropTransform(_get_center(frame.shape) - rotation * _get_center(shape), rotation).to_matrix(1)
            image = cv2.warpAffine(
                image, matrix, shape[::-1], None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
            )
        return cls(image, t, events, frame.shape[:2], rotation)

    def to_sensor_coordinates(self, transform: CropTransform) -> CropTransform:
        """Convert a crop of `image` to the sensor's coordinates."""
        center = _get_center(self.sensor_shape) + (transform.centre - _get_center(self.image.shape)) * self.rotation
        return CropTransform(center, transform.axis * self.rotation)


class SceneChangeDetector:
    """Compares 16 × 12 thumbnails of consecutive frames."""

    def __init__(self) -> None:
        self.scene_changed = True
        self.is_dark = False
        self._thumbnail: Image = np.zeros(0)
        self._brightness, self._lit_at = 0.0, -math.inf

    def update(self, frame: Image, t: float) -> bool:
        """Return False for a frame to skip.

        Many infrared cameras illuminate only every other frame, so one dark frame is skipped, but not two in a row.
        """
        thumbnail = cv2.resize(np.ascontiguousarray(frame), (16, 12), interpolation=cv2.INTER_NEAREST)
        previous, brightness = self._thumbnail, cv2.norm(thumbnail, cv2.NORM_L1) / thumbnail.size
        if brightness < UNLIT_BRIGHTNESS_RATIO * self._brightness and t - self._lit_at < MAX_FLICKER_INTERVAL_S:
            self._lit_at = -math.inf
            return False
        self.scene_changed = (
            previous.shape != thumbnail.shape
            or cv2.norm(previous, thumbnail, cv2.NORM_L1) > SCENE_CHANGE_THRESHOLD * previous.size
        )
        self.is_dark = brightness < DARK_THRESHOLD
        self._thumbnail, self._brightness, self._lit_at = thumbnail, brightness, t
        return True
