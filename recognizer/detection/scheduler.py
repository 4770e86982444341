"""Scheduling of full-frame detection: when it runs, in which region, and at which scales."""

from collections.abc import Sequence

import cv2
import numpy as np

from recognizer.arrays import Image
from recognizer.detection.face_detector import FaceDetector
from recognizer.face.sighting import Face, FaceFinder
from recognizer.geometry import Box, clip_box
from recognizer.timing import RateLimiter

FAST_RATE_HZ = 4
"""Detection rate while a track is lost, or an empty scene has motion."""
NORMAL_RATE_HZ = 2
"""Detection rate while every track is visible, or an empty scene is static."""
IDLE_RATE_HZ = 0.5
"""Detection rate while nothing moves but the tracked people."""
SMALL_FACE_RATE_HZ = 0.5
"""Rate at which a thorough scheduler detects small faces."""
MOTION_THRESHOLD, MOTION_GRID = 14, (40, 30)
"""Change in gray levels that counts as motion, and the columns and rows of the grid on which it is measured."""
MOTION_KERNEL = np.ones((2, 2), np.uint8)
"""Erosion kernel. The smallest face fills it, and an edge that moves with camera shake does not."""
HEAD_EXTENT, BODY_EXTENT = (1.0, -1.1), (2.0, 0.6)
"""Half width and top of the areas that motion detection ignores, in face sizes from a tracked face's center."""
BODY_BOTTOM = 2.5
"""Bottom of those areas. Below it, the next row of a group may begin."""
REGION_SCALE = 1.2
"""A region is enlarged by this factor, to include the whole of a face whose center is just inside it."""
TRUNCATION_DISTANCE = 0.25
"""A face is truncated if its center is within this many face sizes of the image's left or right edge."""
MIN_TRACKED_SIZE = 6
"""In pixels."""


class DetectionScheduler:
    """Detects at every scale on the first frame, and so on a photo. With `thorough`, it repeats that periodically."""

    def __init__(self, detector: FaceFinder, region: Box | None, thorough: bool) -> None:
        self._detector, self._region, self._thorough = detector, region, thorough
        self._fast_limiter, self._normal_limiter = RateLimiter(FAST_RATE_HZ), RateLimiter(NORMAL_RATE_HZ)
        self._empty_scene_limiter, self._idle_limiter = RateLimiter(NORMAL_RATE_HZ), RateLimiter(IDLE_RATE_HZ)
        self._small_face_limiter = RateLimiter(SMALL_FACE_RATE_HZ)
        self._is_first_frame = True
        self._previous_faces: list[Face] = []
        self._thumbnail: Image = np.zeros(0)

    def get_bounds(self, image: Image) -> Box:
        """Return the configured region clipped to `image`, or the whole image."""
        x, y, width, height = self._region or (0, 0, image.shape[1], image.shape[0])
        return x, y, min(width, image.shape[1] - x), min(height, image.shape[0] - y)

    def is_trackable(self, face: Face, image: Image) -> bool:
        x, y, width, height = self.get_bounds(image)
        center = face.middle
        return x <= center.real < x + width and y <= center.imag < y + height and face.size >= MIN_TRACKED_SIZE

    def is_due(self, image: Image, t: float, track_count: int, tracked_faces: Sequence[Face]) -> bool:
        """Return whether to run detection now. `tracked_faces` are those already located in `image`."""
        fast_due, normal_due = self._fast_limiter.is_due(t), self._normal_limiter.is_due(t)
        if not track_count:
            return fast_due and (self._detect_motion(image, ()) or self._empty_scene_limiter.is_due(t))
        if track_count > len(tracked_faces):
            return fast_due
        return normal_due and (
            self._idle_limiter.is_due(t) | self._detect_motion(image, tracked_faces) or bool(self._previous_faces)
        )

    def detect_new_faces(
        self, image: Image, t: float, known: Sequence[Face], expected: Sequence[Face], scene_changed: bool
    ) -> list[Face]:
        """Return the faces in `image` other than `known`.

        Unless `scene_changed`, a marginal or truncated face must overlap one of `expected` or of the previous run:
        repeated runs accumulate false positives, and half a face is a poor appearance template.
        """
        faces = [face for face in self._run_detector(image, t, known) if self.is_trackable(face, image)]
        priors, self._previous_faces = (*self._previous_faces, *expected), faces

        def is_reliable(face: Face) -> bool:
            edge_distance = min(face.pose.centre.real, image.shape[1] - face.pose.centre.real)
            return not face.marginal and (face.closeup or edge_distance > TRUNCATION_DISTANCE * face.size)

        return [
            face
            for face in faces
            if scene_changed or is_reliable(face) or any(prior.overlaps(face.pose) for prior in priors)
        ]

    def _run_detector(self, image: Image, t: float, known: Sequence[Face]) -> list[Face]:
        detector, (x, y, width, height) = self._detector, self.get_bounds(image)
        include_small_faces = self._small_face_limiter.is_due(t) and (self._is_first_frame or self._thorough)
        self._is_first_frame = False
        faces = detector.find(image, known)
        has_closeup = any(face.closeup for face in (*known, *faces))
        if not isinstance(detector, FaceDetector) or min(width, height) <= 0 or has_closeup:
            return faces
        faces = [face for face in faces if self.is_trackable(face, image)]
        size = complex(width, height)
        box = clip_box(complex(x, y) + size / 2, size * REGION_SCALE, image.shape)
        if self._region:
            faces += detector.detect_in_box(image, [*known, *faces], box)
        if include_small_faces:
            faces += detector.detect_small_faces(image, [*known, *faces], box)
        return faces

    def _detect_motion(self, image: Image, ignored_faces: Sequence[Face]) -> bool:
        """Return whether `image` has changed since the previous call, outside the heads and bodies of these faces."""
        columns, rows = MOTION_GRID
        samples = cv2.resize(image, (4 * columns, 4 * rows), interpolation=cv2.INTER_NEAREST)
        previous, self._thumbnail = self._thumbnail, cv2.resize(samples, MOTION_GRID, interpolation=cv2.INTER_AREA)
        if previous.shape != self._thumbnail.shape:
            return True
        difference = cv2.absdiff(previous, self._thumbnail)
        x_scale, y_scale = columns / image.shape[1], rows / image.shape[0]
        for face in ignored_faces:
            x, y, size = face.pose.centre.real, face.pose.centre.imag, face.size
            bottom = round((y + BODY_BOTTOM * size) * y_scale)
            for half_width, top in (HEAD_EXTENT, BODY_EXTENT):
                left, right = (max(round((x + sign * half_width * size) * x_scale), 0) for sign in (-1, 1))
                difference[max(round((y + top * size) * y_scale), 0) : bottom, left:right] = 0
        return bool(cv2.erode(difference, MOTION_KERNEL, borderValue=(0,)).max() > MOTION_THRESHOLD)
