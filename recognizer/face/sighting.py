"""One face detection, and the protocol of a face detector."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from recognizer.arrays import Floats, Image
from recognizer.geometry import LANDMARK_TEMPLATE, CropTransform

NOSE_DEPTH = 0.13
"""Displacement of the nose landmark when the head turns by 45°, in face sizes."""
MAX_OVERLAP_DISTANCE = 0.45
"""Two crops show one face if their centers are within this fraction of the larger one's side."""
_NOSE = complex(LANDMARK_TEMPLATE[2])


class Face(NamedTuple):
    """A face, or an eye that fills the image. Lengths are in pixels."""

    pose: CropTransform
    """The aligned face crop; for a close-up, the eye crop."""
    eye: CropTransform
    middle: complex
    box_size: complex
    """The center, and the width and height, of the reported bounding box."""
    score: float
    """The probability that this is a face."""
    masked: float = 0.0
    covered: float = 0.0
    """The probabilities that the mouth is hidden, and that half of the rest is."""
    yaw: float = 0.0
    """How far the head is turned to one side, in degrees."""
    pitch: float = 0.0
    """How far it is turned up or down, in degrees."""
    closeup: bool = False
    mirrored: bool = False
    """Whether the eye must be mirrored to look like the one on an image's left."""
    marginal: bool = False
    """Whether it only just exceeded the detection threshold."""

    @classmethod
    def from_landmarks(
        cls,
        landmarks: Floats | Sequence[complex],
        box: tuple[float, float, float, float],
        score: float,
        masked: float = 0.0,
        covered: float = 0.0,
    ) -> Face:
        """Build the `Face` that a custom detector returns.

        `landmarks` are five points in pixels, each x + iy: the eye on the image's left, the other eye, the nose, and
        the left and right corner of the mouth. `box` is x, y, width and height. `score` is the probability that this
        is a face, `masked` that its mouth is hidden, and `covered` that half of the rest is.
        """
        pose = CropTransform.from_landmarks(landmarks)
        eye, nose = complex(landmarks[0]), complex(landmarks[2])
        nose_offset = ((nose - pose.centre) / pose.axis - _NOSE) / NOSE_DEPTH
        yaw, pitch = math.degrees(math.atan(nose_offset.real)), math.degrees(math.atan(-nose_offset.imag))
        box_size = complex(*box[2:])
        return cls(
            pose, pose.get_eye_crop(eye), complex(*box[:2]) + box_size / 2, box_size, score, masked, covered, yaw, pitch
        )

    @property
    def size(self) -> float:
        """The side of the aligned crop."""
        return abs(self.pose.axis)

    def overlaps(self, pose: CropTransform) -> bool:
        """Return whether the crop `pose` is so close that it must show the same face, or a part of it."""
        return abs(self.pose.centre - pose.centre) < MAX_OVERLAP_DISTANCE * max(self.size, abs(pose.axis))


class FaceFinder(Protocol):
    """Detects faces in uint8 BGR or grayscale images. Pass your own as `Recognizer(finder=...)`."""

    def find(self, image: Image, known: Sequence[Face]) -> list[Face]:
        """Detect faces in the whole image. Faces that overlap `known` ones may be omitted."""

    def follow(self, image: Image, face: Face) -> Face | None:
        """Re-detect a face near the position of `face`. Return None if there is none."""
