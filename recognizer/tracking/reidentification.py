"""Appearance model: a cheap descriptor for every step, and templates that are compared when the descriptor changes.

Both depend on the camera, lighting, hair and clothing, so neither can recognize a person on another day.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np

from recognizer.arrays import Floats, Image
from recognizer.detection.quality import estimate_occlusion
from recognizer.face.sighting import Face
from recognizer.geometry import CropTransform, extract_color_crop, extract_crop, to_grayscale
from recognizer.tracking.config import TrackerConfig

CROP_SIZE = 48
TEMPLATE_HEIGHT, TEMPLATE_MARGIN, TEMPLATE_SCALE, TEMPLATE_OFFSET = 96, 16, 2.4, 0.2
"""A template is a square less two side margins, in pixels; then its size and downward offset, in face sizes."""
# Logistic regression, fitted by `python -m benchmarks.reidentification`. Rows: eyes, cheeks, hair, neck, chest.
# Columns: edge direction, brightness, color. A difference at its midpoint adds nothing to the logit.
WEIGHTS = np.array([[2.3, 2.3, 0.7], [3.0, 0.0, 0.8], [1.8, 3.3, 0.5], [3.1, 0.0, 1.4], [1.3, 0.4, 1.2]])
MIDPOINTS = np.array(
    [[-2.29, -2.77, -2.83], [-2.25, -2.75, -2.81], [-2.02, -2.33, -2.66], [-1.42, -2.37, -2.67], [-1.14, -2.33, -2.77]]
)
BLUR_WEIGHT, BIAS = 0.6, 1.0
GALLERY_SIZE, MAX_COMPARISONS = 6, 3
_LOG = np.log(np.arange(256, dtype=np.float32) + 12)
_UPPER_TRIANGLE = np.triu(np.ones((GALLERY_SIZE + 1,) * 2, np.float32), 1)
_EYES, _CHEEKS = 0, 1


def compute_descriptor(crop: Image) -> Floats:
    """Return a unit vector of the local contrast in a face crop's upper part, which varies little with expression."""
    upper: Floats = cv2.LUT(cv2.resize(crop[:30], (24, 15), interpolation=cv2.INTER_AREA), _LOG)
    detail = upper - cv2.blur(upper, (9, 9))
    compressed = np.tanh(detail.ravel() * (detail.size / (cv2.norm(detail, cv2.NORM_L1) + 1e-3)))
    descriptor: Floats = compressed / math.sqrt(compressed @ compressed + 1e-6)
    return descriptor


@cache
def _get_pixel_grid() -> Floats:
    y, x = np.mgrid[:TEMPLATE_HEIGHT, : TEMPLATE_HEIGHT - 2 * TEMPLATE_MARGIN]
    return np.dstack([x, y]).astype(np.float32)


@cache
def _get_zone_weights() -> Floats:
    """Return the weights that average a template over each zone, [zones, pixels]."""
    x, y = (
        (_get_pixel_grid().reshape(-1, 2) + np.array([TEMPLATE_MARGIN + 0.5, 0.5])) / TEMPLATE_HEIGHT - 0.5
    ).T * TEMPLATE_SCALE
    x, y = abs(x), y + TEMPLATE_OFFSET
    eyes, cheeks = (x < 0.4) & (y > -0.33) & (y < 0.03), (x < 0.38) & (y > 0.03) & (y < 0.2)
    hair = (np.hypot(x / 0.52, (y + 0.15) / 0.72) < 1) & (y < -0.33)
    neck, chest = (x < 0.5) & (y > 0.65) & (y < 1), (x < 0.7) & (y > 1)
    return np.array([zone / zone.sum() for zone in (eyes, cheeks, hair, neck, chest)], np.float32)


def _average_over_eyes(values: Floats) -> float:
    return float(_get_zone_weights()[_EYES] @ values.ravel()) + 1e-3


def _compute_edge_directions(brightness: Floats) -> Floats:
    """Return gradients [2, pixels], normalized to unit length unless they are much weaker than those at the eyes."""
    gradients = np.array(cv2.Sobel(brightness, -1, 1, 0)), np.array(cv2.Sobel(brightness, -1, 0, 1))
    magnitude = cv2.magnitude(*gradients)
    directions: Floats = gradients / np.sqrt(magnitude**2 + (0.15 * _average_over_eyes(magnitude)) ** 2)
    return directions.reshape(2, -1)


class AppearanceTemplate:
    """A 64 × 96 crop of a head and chest. Its features are computed only if it is compared."""

    def __init__(self, image: Image, face: Face) -> None:
        (center, axis), self._image_size, self._is_masked = face.pose, image.shape[1::-1], face.masked >= 0.5
        self._transform = CropTransform(center + TEMPLATE_OFFSET * 1j * axis, axis * TEMPLATE_SCALE)
        self._crop = extract_color_crop(image, self._transform, TEMPLATE_HEIGHT, TEMPLATE_MARGIN)

    @cached_property
    def _channels(self) -> Floats:
        """Log brightness, the log ratios of blue and of red to it, and a mask of the pixels inside the image."""
        grid = _get_pixel_grid() + np.array([TEMPLATE_MARGIN, 0], np.float32)
        mask = cv2.inRange(cv2.transform(grid, self._transform.to_matrix(TEMPLATE_HEIGHT)), (0, 0), self._image_size)
        brightness, colors = _LOG[to_grayscale(self._crop)], _LOG[self._crop]
        return np.dstack([brightness, colors[..., 0] - brightness, colors[..., 2] - brightness, mask / np.float32(255)])

    @cached_property
    def _flow_input(self) -> Image:
        detail = self._channels[..., 0] - cv2.GaussianBlur(self._channels[..., 0], (0, 0), 3)
        normalized: Image = (128 + 127 * np.tanh(detail / (1.5 * _average_over_eyes(abs(detail))))).astype(np.uint8)
        return normalized

    @cached_property
    def blur(self) -> float:
        """The lack of fine detail at the eyes, from 0 to about 5. Blur makes different people more similar."""
        brightness = self._channels[..., 0]
        fine, coarse = (_average_over_eyes(abs(brightness - cv2.blur(brightness, (size, size)))) for size in (3, 9))
        return 10 * max(-1.25 - math.log(fine / coarse), 0)

    def compute_match_logit(self, other: AppearanceTemplate, use_flow: bool = True) -> float:
        """Return the log-odds that two templates show one person. Without optical flow, it is an underestimate."""
        differences, reliabilities = self.compute_differences(other, use_flow)
        evidence = float((WEIGHTS * reliabilities * np.tanh(MIDPOINTS - differences)).sum())
        return evidence - BLUR_WEIGHT * (self.blur + other.blur) / 2 + BIAS

    def compute_differences(self, other: AppearanceTemplate, use_flow: bool = True) -> tuple[Floats, Floats]:
        """Return the log differences and their reliabilities, each shaped as `WEIGHTS`."""
        own, warped = self._channels, self._warp_by_flow(other) if use_flow else other._channels
        zones = _get_zone_weights() * (own[..., 3] * warped[..., 3]).ravel()
        coverage = zones.sum(1)
        zones = zones / (coverage[:, None] + 1e-6)
        first, second = _compute_edge_directions(own[..., 0]), _compute_edge_directions(warped[..., 0])
        edges = zones @ ((first - second) ** 2).sum(0) / (zones @ (first**2 + second**2).sum(0) + 1e-6)
        gain, blue, red, _ = cv2.blur(warped - own, (3, 3)).reshape(-1, 4).T
        brightness, color = zones @ abs(gain - zones[_EYES] @ gain), zones @ (abs(blue) + abs(red))
        mean = cv2.blur(own[..., 0] + warped[..., 0], (3, 3)).ravel() / 2
        variance = np.maximum(zones @ mean**2 - (zones @ mean) ** 2, 0)  # a uniform zone matches anyone's
        reliabilities = np.outer(coverage * variance / (variance + 0.12**2), [1, 1, color.any()])
        reliabilities[_CHEEKS] *= not (self._is_masked or other._is_masked)
        return np.log(np.stack([edges, brightness, color], 1) + 0.02), reliabilities

    def _warp_by_flow(self, other: AppearanceTemplate) -> Floats:
        """Return the channels of `other`, aligned to this template by dense optical flow."""
        flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        flow.setFinestScale(0)
        flow.setVariationalRefinementIterations(3)
        shifts = flow.calc(self._flow_input, other._flow_input, None)  # type: ignore[call-overload]
        grid = _get_pixel_grid() + cv2.GaussianBlur(shifts, (0, 0), 1.5)
        return cv2.remap(other._channels, grid, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)


@dataclass(frozen=True, eq=False)
class Detection:
    """A face in one frame, with its appearance. `image` is valid only during that frame: the caller may reuse it."""

    t: float
    image: Image
    face: Face
    crop: Image
    descriptor: Floats
    is_dark: bool
    is_measured: bool
    """False if the position was copied from an earlier frame."""
    is_occluded: bool
    is_overlapped: bool = False

    @classmethod
    def from_face(
        cls,
        t: float,
        image: Image,
        grayscale: Image,
        face: Face,
        is_dark: bool,
        config: TrackerConfig,
        is_measured: bool = True,
    ) -> Detection:
        crop = extract_crop(grayscale, face.pose, CROP_SIZE)
        if (occlusion := estimate_occlusion(face, crop)) != face.covered:
            face = face._replace(covered=occlusion)
        return cls(
            t, image, face, crop, compute_descriptor(crop), is_dark, is_measured, occlusion > config.occlusion_threshold
        )

    @property
    def is_clear(self) -> bool:
        return not (self.is_occluded or self.is_overlapped)

    @cached_property
    def template(self) -> AppearanceTemplate:
        return AppearanceTemplate(self.image, self.face)


class AppearanceGallery:
    """Templates of one track. Only verified detections are added, so that it cannot drift to another person."""

    def __init__(self, detection: Detection) -> None:
        self._entries = [(detection.descriptor, detection.template)]

    def compute_match_logit(self, detection: Detection, sufficient_logit: float) -> float:
        """Return the best logit of the newest and the most similar templates. Stop at `sufficient_logit`."""
        *older, newest = self._entries
        if (logit := newest[1].compute_match_logit(detection.template, use_flow=False)) >= sufficient_logit:
            return logit
        older.sort(key=lambda entry: -entry[0] @ detection.descriptor)
        best_logit = -math.inf
        for _, template in (newest, *older)[:MAX_COMPARISONS]:
            if (best_logit := max(best_logit, template.compute_match_logit(detection.template))) >= sufficient_logit:
                break
        return best_logit

    def add(self, detection: Detection) -> None:
        self._entries.append((detection.descriptor, detection.template))
        if len(self._entries) > GALLERY_SIZE:  # drop the older of the most similar pair, to keep a range of head poses
            descriptors = np.array([descriptor for descriptor, _ in self._entries])
            del self._entries[(descriptors @ descriptors.T * _UPPER_TRIANGLE).max(1)[:-1].argmax()]
