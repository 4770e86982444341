"""Viewing conditions: head pose, occlusion, contrast and size, and the regions of a face that they leave readable."""

import cmath
import math
from typing import Literal

import cv2

from recognizer.arrays import Image
from recognizer.face.sighting import Face
from recognizer.geometry import LANDMARK_TEMPLATE
from recognizer.messages import Head, Unsure
from recognizer.models.fitted_parameters import FittedParameters

Need = Literal["head", "eye", "face", "mouth"]
"""A region that an analyzer can require: a head at any angle, a readable eye, a readable face, or its mouth."""
MIN_FACE_SIZE = 22
"""Side of the smallest readable face crop, in pixels."""
MAX_FACING_YAW, MAX_FACING_PITCH = 22, 30
"""In degrees."""
SMOOTHING_TIME_CONSTANT_S = 0.12
HYSTERESIS = 0.85
"""A measurement that has exceeded its limit must fall to this fraction of it, so that the state does not flicker."""
MASKED_THRESHOLD, UNMASKED_THRESHOLD = 0.6, 0.3
"""Probabilities of a hidden mouth at which `masked` becomes true, and false again."""
OCCLUSION_THRESHOLD = 0.6
"""Probability of occlusion above which a face is rejected as `covered`."""
MIN_UNCERTAIN_OCCLUSION, MIN_EYE_TEXTURE_RATIO = 0.05, 0.25
"""Above this probability of occlusion, an eye with less than this fraction of the other's texture is occluded."""
_LOWER_LIP = complex(LANDMARK_TEMPLATE[3:].mean()) + 0.03j
_NO_REGIONS, _HEAD_ONLY, _EYE_ONLY = frozenset[Need](), frozenset[Need]({"head"}), frozenset[Need]({"eye"})
_MASKED_REGIONS = _HEAD_ONLY | _EYE_ONLY | frozenset[Need]({"face"})
_ALL_REGIONS = _MASKED_REGIONS | frozenset[Need]({"mouth"})


def measure_contrast(crop: Image) -> float:
    """Return the standard deviation of the gray levels in the center of a face crop, regardless of their mean."""
    return float(cv2.meanStdDev(crop[10:42, 10:38])[1].item())


def estimate_occlusion(face: Face, crop: Image) -> float:
    """Return the probability that `face` is occluded: 1 if the detector is uncertain and one eye has no texture."""
    if face.closeup or face.covered < MIN_UNCERTAIN_OCCLUSION or abs(face.yaw) > MAX_FACING_YAW:
        return face.covered
    textures = [eye.std(0).mean() / (eye.mean() + 1) for eye in (crop[12:26, 9:16], crop[12:26, 32:39])]
    return 1.0 if min(textures) < MIN_EYE_TEXTURE_RATIO * max(textures) else face.covered


def _round_angle(degrees: float) -> float:
    return round(degrees * 10) / 10  # unlike round(degrees, 1), never -0.0


def _is_mouth_outside_image(face: Face, image_shape: tuple[int, ...]) -> bool:
    lip = face.pose.centre + face.pose.axis * _LOWER_LIP
    return not (face.closeup or (0 <= lip.real < image_shape[1] and lip.imag < image_shape[0]))


class QualityEstimator:
    """Smoothed viewing conditions of one person. They gate every analyzer, and need no consent."""

    def __init__(self, parameters: FittedParameters) -> None:
        self.rejection_reason: Unsure | None = None
        self.masked = False
        self.head: Head | None = None
        self.visible_regions = _NO_REGIONS
        self._parameters, self._updated_at = parameters, -math.inf
        self._smoothed: list[float] = []

    def update(self, t: float, face: Face, crop: Image, image_shape: tuple[int, ...]) -> None:
        mouth_hidden = max(face.masked, _is_mouth_outside_image(face, image_shape))
        contrast = min(measure_contrast(crop) / self._parameters.min_contrast, 2)
        measured = [mouth_hidden, face.covered, face.yaw, face.pitch, contrast]
        decay, self._updated_at = math.exp((self._updated_at - t) / SMOOTHING_TIME_CONSTANT_S), t
        previous = self._smoothed or measured
        self._smoothed = [new + (old - new) * decay for old, new in zip(previous, measured, strict=True)]
        mouth_hidden, occlusion, yaw, pitch, contrast = self._smoothed
        self.masked = mouth_hidden > (UNMASKED_THRESHOLD if self.masked else MASKED_THRESHOLD)
        ratios_to_limit: dict[Unsure, float] = {
            "too_dark": 1 / (contrast + 1e-6),
            "too_small": MIN_FACE_SIZE / face.size,
            "covered": occlusion / OCCLUSION_THRESHOLD,
            "turned_away": max(abs(yaw), abs(pitch)) / self._parameters.max_head_angle,
        }
        previous_reason = self.rejection_reason
        exceeded = (
            name for name, ratio in ratios_to_limit.items() if ratio > (HYSTERESIS if name == previous_reason else 1)
        )
        reason = self.rejection_reason = next(exceeded, None)
        if face.closeup:
            self.visible_regions = _NO_REGIONS if reason else _EYE_ONLY
            return
        facing_limit = HYSTERESIS if self.head and not self.head.facing else 1
        facing = max(abs(yaw) / MAX_FACING_YAW, abs(pitch) / MAX_FACING_PITCH) < facing_limit
        roll = math.degrees(cmath.phase(face.pose.axis))
        self.head = Head(yaw=_round_angle(yaw), pitch=_round_angle(pitch), roll=_round_angle(roll), facing=facing)
        readable_regions = _MASKED_REGIONS if self.masked else _ALL_REGIONS
        self.visible_regions = _HEAD_ONLY if reason == "turned_away" else _NO_REGIONS if reason else readable_regions
