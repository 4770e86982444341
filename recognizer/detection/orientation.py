"""Detection of a camera that is mounted sideways or upside down."""

import cv2
import numpy as np

from recognizer.arrays import Image
from recognizer.detection.face_detector import PYRAMID_SIZES, FaceDetector
from recognizer.geometry import to_grayscale
from recognizer.models.onnx_model import ModelBundle

THUMBNAIL_SIZE = 192
LOGIT_MARGIN = 3.0
"""Added to the detection threshold, since a false warning sends the user looking for a fault that does not exist."""


class RotationDetector:
    def __init__(self, bundle: ModelBundle) -> None:
        self._detector = FaceDetector(False, bundle, PYRAMID_SIZES[1:], LOGIT_MARGIN)

    def detect_rotation(self, image: Image) -> int | None:
        """Return the clockwise rotation in degrees that makes a large face upright, or None if there is none."""
        scale = THUMBNAIL_SIZE / max(image.shape[:2])
        thumbnail = to_grayscale(cv2.resize(image, [max(round(side * scale), 1) for side in image.shape[1::-1]]))
        for quarter_turns in (2, 1, 3):
            if self._detector.find(np.ascontiguousarray(np.rot90(thumbnail, -quarter_turns))):
                return 90 * quarter_turns
        return None


def format_rotation_warning(detected_degrees: int, configured_degrees: float) -> str:
    """Name the `--rotate` value for an image that needs `detected_degrees` on top of `configured_degrees`."""
    required_degrees = (configured_degrees + detected_degrees) % 360
    fix = f"use --rotate {required_degrees:g}" if required_degrees else "leave out --rotate"
    return f"a face seems to be {'upside down' if detected_degrees == 180 else 'on its side'}, so it is not read: {fix}"
