"""Face masks rendered at landmarks, in styles that training does not use.

A mask is a shaded, textured cloth in the coordinates of the aligned face crop, where the eyes are at y = -0.1, the
nose at 0.115 and the mouth at 0.285. It is warped to follow the eyes, nose and mouth, so it turns with the head.
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from recognizer.arrays import Floats, Image
from recognizer.geometry import LANDMARK_TEMPLATE, CropTransform, to_grayscale

CANVAS_SIZE, CANVAS_SCALE = 160, 1.5
"""The canvas's side length in pixels, and as a multiple of the face crop's."""
_Y, _X = ((np.mgrid[:CANVAS_SIZE, :CANVAS_SIZE] - (CANVAS_SIZE - 1) / 2) * CANVAS_SCALE / CANVAS_SIZE).astype(
    np.float32
)
_PIXEL_SIZE = CANVAS_SCALE / CANVAS_SIZE

type MaskSurface = tuple[Floats, Floats, Floats]
"""Per canvas pixel: the signed distance inside the mask's outline, the surface height, and the albedo from 0 to 1."""


def _soft_step(distance: Floats) -> Floats:
    return np.clip(distance / _PIXEL_SIZE + 0.5, 0, 1)


def _generate_smooth_noise(rng: Generator, cells: int) -> Floats:
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (CANVAS_SIZE, CANVAS_SIZE), interpolation=cv2.INTER_CUBIC)


def _compute_inside_distance(top: Floats, bottom: Floats, half_width: Floats | float) -> Floats:
    inside: Floats = np.minimum(np.minimum(_Y - top, bottom - _Y), half_width - abs(_X))
    return inside


def _compute_nose_ridge() -> Floats:
    ridge: Floats = 0.07 * np.exp(-((_X / 0.1) ** 2) - ((_Y - 0.12) / 0.14) ** 2)
    return ridge


def generate_surgical_mask(rng: Generator) -> MaskSurface:
    """Three pleats that fan out in the middle, a welded hem and a wire over the nose."""
    top = rng.uniform(-0.01, 0.03) + 0.07 * (1 - np.exp(-((_X / 0.2) ** 2)))
    bottom = rng.uniform(0.55, 0.61) - 1.25 * _X**2
    inside = _compute_inside_distance(top, bottom, 0.45 - 0.1 * _Y)
    down = (_Y - top) / np.maximum(bottom - top, 0.05) + 0.008 * _generate_smooth_noise(rng, 8)
    fold = (np.clip((down - rng.uniform(0.17, 0.25)) / 0.2, 0, 3)) % 1
    hem = _soft_step(0.035 - inside)
    welds = _soft_step(0.006 - abs(inside - 0.02)) * (np.sin(150 * (_X + _Y)) > 0)
    albedo = rng.uniform(0.55, 0.9) * (1 - 0.3 * (fold > 0) * np.exp(-5 * fold))
    wire = _soft_step(0.008 - abs(_Y - top - 0.045)) * _soft_step(0.17 - abs(_X))
    return inside, _compute_nose_ridge() + 0.006 * fold + 0.005 * wire, albedo + (0.92 - albedo) * hem - 0.18 * welds


def generate_respirator(rng: Generator) -> MaskSurface:
    """A stiff cup with a metal clip and a slotted valve."""
    down = (_Y - 0.29) / rng.uniform(0.29, 0.32)
    radius = np.hypot(_X / (0.37 + 0.07 * np.tanh(2 * down + 0.4)), down)
    dome = 0.22 * np.sqrt(np.maximum(1.15 - radius**2, 0.01)) + 0.002 * np.sin(22 * radius)
    x, y = _X - rng.choice([0, 0, -0.16, 0.16]), _Y - rng.uniform(0.28, 0.34)
    from_valve = (x**4 + y**4) ** 0.25
    valve, slots = _soft_step(0.085 - from_valve), _soft_step(0.06 - from_valve) * (np.sin(170 * y) > 0.2)
    albedo = np.full_like(_X, rng.uniform(0.72, 0.95)) * (1 - 0.35 * _soft_step(0.097 - from_valve))
    albedo += (rng.uniform(0.2, 0.9) * (1 - 0.6 * slots) - albedo) * valve
    clip = _soft_step(0.045 - abs(radius - 0.8)) * _soft_step(0.13 - abs(_X)) * (down < 0)
    return (1 - radius) * 0.3, dome + 0.015 * valve, albedo * (1 - 0.45 * clip)


def generate_printed_mask(rng: Generator) -> MaskSurface:
    """Shaped cloth with a middle seam, in dots, checks or blotches."""
    top = rng.uniform(-0.02, 0.02) + 0.27 * (np.hypot(_X, 0.04) - 0.04)
    inside = _compute_inside_distance(top, rng.uniform(0.57, 0.62) - 0.22 * abs(_X) - 0.8 * _X**2, 0.46 - 0.1 * _Y)
    weave = (np.arcsin(np.clip(_X / 0.55, -1, 1)) * 0.55 + 1j * (_Y + 0.3 * _X**2)) * np.exp(1j * rng.uniform(0, 2))
    across, along = (np.sin(part * pitch) for pitch in [rng.uniform(35, 70)] for part in (weave.real, weave.imag))
    patterns = across + along > 1.1, ((across > 0) * 0.5 + (along > 0) * 0.5), _generate_smooth_noise(rng, 26) > 0.45
    background_level = rng.uniform(0.08, 0.7)
    pattern_level = background_level + rng.uniform(0.25, 0.5) * (1 if background_level < 0.5 else -1)
    albedo = (background_level + (pattern_level - background_level) * patterns[rng.integers(3)]) * (
        1 - 0.35 * _soft_step(0.004 - abs(_X))
    )
    return (
        inside,
        _compute_nose_ridge() - 0.12 * abs(_X) + 0.004 * _generate_smooth_noise(rng, 12),
        albedo + (background_level - albedo) * _soft_step(0.02 - inside),
    )


STYLES: dict[str, Callable[[Generator], MaskSurface]] = {
    "surgical": generate_surgical_mask,
    "respirator": generate_respirator,
    "printed": generate_printed_mask,
}


class Mask:
    """One mask of a style. Its shape, color and lighting are sampled once, so they are constant through a clip."""

    def __init__(self, style: str, rng: Generator) -> None:
        inside, height, albedo = STYLES[style](rng)
        down, across = np.gradient(height - 0.9 * _X**2 - 0.5 * (_Y - 0.22) ** 2, _PIXEL_SIZE)
        light = rng.uniform(-0.5, 0.5), rng.uniform(-0.7, -0.2)
        shading = (1 - light[0] * across - light[1] * down) / np.sqrt(1 + across**2 + down**2) / np.hypot(1, light[1])
        albedo = albedo * (0.4 + 0.6 * shading.clip(0, 1)) * (1 + 0.025 * _generate_smooth_noise(rng, CANVAS_SIZE // 2))
        coverage, out = _soft_step(inside), abs(_X) - 0.3
        loops = np.minimum(abs(_Y - 0.13 + 0.7 * out), abs(_Y - 0.42 + 1.05 * out))
        straps = _soft_step(0.007 - loops) * (out > 0) * _soft_step(0.19 - out) * (1 - coverage)
        shadow = 0.4 * cv2.GaussianBlur(np.roll(coverage, 2, 0), (0, 0), 2)
        foreground, transmission = albedo * coverage + 0.8 * straps, (1 - coverage - straps) * (1 - shadow)
        self._layers = np.dstack([foreground, 1 - transmission]).astype(np.float32)

    def on(self, image: Image, landmarks: Floats) -> Image:
        """Return `image` in grayscale, with the mask on the face that has these five complex `landmarks`."""
        gray, pose = to_grayscale(image), CropTransform.from_landmarks(landmarks)
        left, right, nose, *mouth = (landmarks - pose.centre) / pose.axis
        # The eyes and mouth position the edges, and the nose displaces the center.
        nose_offset_x = float(np.clip(nose.real - (left + right + sum(mouth)).real / 4, -0.2, 0.2))
        nose_offset_y = float(np.clip(nose.imag - LANDMARK_TEMPLATE[2].imag, -0.06, 0.06))
        bulge = np.clip(1 - (_X / 0.5) ** 2, 0, 1)
        x = (_X - nose_offset_x * (0.9 * bulge - 0.45)) * CANVAS_SIZE / CANVAS_SCALE + (CANVAS_SIZE - 1) / 2
        y = (_Y - 0.6 * nose_offset_y * bulge) * CANVAS_SIZE / CANVAS_SCALE + (CANVAS_SIZE - 1) / 2
        canvas = pose.scale_by(CANVAS_SCALE)
        size = min(max(round(abs(canvas.axis)), 8), CANVAS_SIZE)
        layers = cv2.resize(cv2.remap(self._layers, x, y, cv2.INTER_LINEAR), (size, size), interpolation=cv2.INTER_AREA)
        foreground, opacity = cv2.split(cv2.warpAffine(layers, canvas.to_matrix(size), gray.shape[::-1]))
        face = gray[opacity > 0.5]
        # The brightest skin pixels estimate the illumination.
        white = min(1.1 * float(np.percentile(face, 95)) + 35, 255) if face.size else 255
        masked: Image = (gray * (1 - opacity) + white * foreground).clip(0, 255).round().astype(np.uint8)
        return masked
