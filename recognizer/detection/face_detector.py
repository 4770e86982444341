"""Two-stage face detector: a proposal network finds candidates, and a refinement network verifies and aligns each."""

import cmath
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from recognizer.arrays import Image, compute_sigmoid
from recognizer.errors import InputError
from recognizer.face.sighting import Face
from recognizer.geometry import (
    LANDMARK_TEMPLATE,
    REFINEMENT_CROP_SCALE,
    Box,
    CropTransform,
    extract_crop,
    resize_grayscale,
)
from recognizer.models import output_layout
from recognizer.models.onnx_model import DEFAULT_BUNDLE, ModelBundle

PYRAMID_SIZES = (256, 76, 24)
"""Long side of each pyramid level, in pixels. Together they cover faces from 1/20 of the image to larger than it."""
MIN_PROPOSAL_SCORE = 0.25
"""Probability above which a proposal is refined."""
MIN_TRACKING_SCORE = 0.4
"""Probability above which a tracked face is kept."""
ANGLE_CROP_SCALE = 1.25
"""Size of the crop that refines a new face's angles, in face sizes."""
RECENTER_DISTANCE = 0.08
"""Displacement, in face sizes, above which a tracked face is refined a second time."""
DUPLICATE_DISTANCE = 0.3
"""Distance, in face sizes, below which two proposals are duplicates."""
TORSO_RANGE = (0.8, 4)
"""Vertical extent of the torso below a face's center, in face sizes."""
NEXT_ROW_OFFSET, NEXT_ROW_SIZE_RATIOS = 2.4, (0.7, 1.4)
"""A face this many face sizes below another, with a size ratio in this range, is in a group's next row."""
MIN_TORSO_LOGIT = 3.0
"""Proposal logit required on another face's torso, where a print on clothing is more likely than a face."""
MOUTH_OFFSET = 0.2j
"""Position of the mouth in crop coordinates."""
MIN_CLOSEUP_FRACTION = 0.4
"""Minimum size of a close-up eye, as a fraction of the image's short side."""
MARGINAL_LOGITS = 2.5
"""A new face that exceeds the detection threshold by fewer logits is `marginal`."""
EYE_DETECTION_SCORE, EYE_TRACKING_SCORE, FIXED_EYE_SCORE = 0.99, 0.3, 0.2
MAX_FACES = 128
MAX_REJECTED_PROPOSALS = 64
"""Detection stops after the refinement network has rejected this many proposals."""
SMALL_FACE_SCALE, SMALL_FACE_SCALE_STEP = 0.75, 3
"""Scale at which the smallest readable face is in the proposal network's range, and the ratio between scales."""
SMALL_FACE_LOGIT_PENALTY = 1.0
"""Subtracted from the logit of a small proposal, since a large image has many more chances of a false positive."""
TILE_SIZE = 1024
"""Maximum side of the proposal network's input, in pixels, which bounds its memory use."""


class _Proposal(NamedTuple):
    logit: float
    transform: CropTransform


def _is_on_torso(transform: CropTransform, face: Face) -> bool:
    offset, size_ratio = (transform.centre - face.pose.centre) / face.size, abs(transform.axis) / face.size
    is_next_row = offset.imag > NEXT_ROW_OFFSET and NEXT_ROW_SIZE_RATIOS[0] < size_ratio < NEXT_ROW_SIZE_RATIOS[1]
    return abs(offset.real) < 1 and TORSO_RANGE[0] < offset.imag < TORSO_RANGE[1] and not is_next_row


def _is_duplicate(transform: CropTransform, other: CropTransform) -> bool:
    distance = abs(transform.centre - other.centre) + abs(transform.axis - other.axis)
    return distance < DUPLICATE_DISTANCE * abs(transform.axis)


def _fits_image(face: Face, image: Image) -> bool:
    """Return False for a face larger than the image with its mouth outside, which may be a close-up eye and brow."""
    mouth = face.pose.centre + MOUTH_OFFSET * face.pose.axis
    return bool(face.size < min(image.shape[:2]) or mouth.imag < image.shape[0])


def _is_eye_of(eye: Face, face: Face, image: Image) -> bool:
    """Return whether `face` has both eyes inside `image`, and `eye` agrees with one of them in position and size."""
    landmarks = [face.pose.centre + face.pose.axis * point for point in LANDMARK_TEMPLATE[:2].tolist()]
    if not all(0 <= point.real < image.shape[1] and 0 <= point.imag < image.shape[0] for point in landmarks):
        return False
    return any(_is_duplicate(face.pose.get_eye_crop(point), eye.pose) for point in landmarks)


def _split_into_tiles(box: Box, tile_size: int, overlap: int) -> Iterator[Box]:
    x, y, width, height = box
    for top in range(0, max(height - overlap, 1), tile_size - overlap):
        for left in range(0, max(width - overlap, 1), tile_size - overlap):
            yield x + left, y + top, min(tile_size, width - left), min(tile_size, height - top)


class FaceDetector:
    """The default `FaceFinder`. With `closeups`, an image with no face is also tested for a close-up eye.

    `logit_margin` is added to the detection threshold.
    """

    def __init__(
        self,
        closeups: bool = True,
        weights: ModelBundle = DEFAULT_BUNDLE,
        pyramid_sizes: Sequence[int] = PYRAMID_SIZES,
        logit_margin: float = 0,
    ) -> None:
        self._proposal_model, self._refinement_model = weights.get_model("proposal"), weights.get_model("look")
        self._detects_closeups, self._bundle, self._pyramid_sizes = closeups, weights, pyramid_sizes
        self._detection_logit = weights.parameters.detection_threshold + logit_margin

    def find(self, image: Image, known: Sequence[Face] = ()) -> list[Face]:
        known_faces = [face for face in known if not face.closeup]
        faces = self._verify_proposals(image, self._propose_faces(image, self._pyramid_sizes), known_faces)
        if len(known_faces) < len(known):  # only a face smaller than the image replaces a tracked close-up eye
            return [face for face in faces if face.size < min(image.shape[:2])]
        if self._detects_closeups and not known and not any(_fits_image(face, image) for face in faces):
            eye = self._detect_eye(image)
            return [eye] if eye and not any(_is_eye_of(eye, face, image) for face in faces) else faces
        return faces

    def detect_in_box(self, image: Image, known: Sequence[Face], box: Box) -> list[Face]:
        """Detect faces in `box`, with the pyramid scaled to the box instead of the image."""
        return self._verify_proposals(image, self._propose_in_box(image, box, self._pyramid_sizes), known)

    def detect_small_faces(self, image: Image, known: Sequence[Face], box: Box) -> list[Face]:
        """Detect faces in `box` at the scales that `detect_in_box` omits, down to the smallest readable face."""
        proposals: list[_Proposal] = []
        scale = SMALL_FACE_SCALE
        while scale * max(box[2:]) > self._pyramid_sizes[0]:
            overlap = round(output_layout.MAX_PROPOSAL_SIZE / scale)
            for tile in _split_into_tiles(box, round(TILE_SIZE / scale), overlap):
                proposals += self._propose_in_box(image, tile, [max(round(max(tile[2:]) * scale), 1)])
            scale /= SMALL_FACE_SCALE_STEP
        penalized = [_Proposal(logit - SMALL_FACE_LOGIT_PENALTY, transform) for logit, transform in proposals]
        return self._verify_proposals(image, penalized, known)

    def follow(self, image: Image, face: Face) -> Face | None:
        if face.closeup:
            eye = self.refine_eye_detection(image, face.pose)
            return eye._replace(mirrored=face.mirrored) if eye.score > EYE_TRACKING_SCORE else None
        refined = self.refine_detection(image, face.pose)
        is_off_center = abs(refined.pose.centre - face.pose.centre) > RECENTER_DISTANCE * face.size
        if is_off_center and refined.score > MIN_TRACKING_SCORE / 4:
            refined = self.refine_detection(image, refined.pose)  # landmarks are most accurate in a centered crop
        return refined if refined.score > MIN_TRACKING_SCORE else None

    def _verify_proposals(self, image: Image, proposals: Iterable[_Proposal], known: Sequence[Face]) -> list[Face]:
        """Return the new faces among `proposals`. Stop at `MAX_FACES + 1`, so that the caller can detect an excess."""
        faces = list(known)
        visited: list[CropTransform] = []
        rejected_count = 0
        for logit, transform in sorted(proposals, key=lambda proposal: -proposal.logit):
            if len(faces) > MAX_FACES or rejected_count >= MAX_REJECTED_PROPOSALS:
                break
            if any(face.overlaps(transform) for face in faces) or any(_is_duplicate(transform, v) for v in visited):
                continue
            visited.append(transform)
            if logit < MIN_TORSO_LOGIT and any(_is_on_torso(transform, face) for face in faces):
                continue
            face = self._verify_proposal(image, transform, logit)
            if face and not any(other.overlaps(face.pose) for other in faces):
                faces.append(face)
            else:
                rejected_count += 1
        return faces[len(known) :]

    def _propose_in_box(self, image: Image, box: Box, pyramid_sizes: Sequence[int]) -> Iterator[_Proposal]:
        x, y, width, height = box
        for logit, transform in self._propose_faces(image[y : y + height, x : x + width], pyramid_sizes):
            yield _Proposal(logit, CropTransform(transform.centre + complex(x, y), transform.axis))

    def _propose_faces(self, image: Image, pyramid_sizes: Sequence[int]) -> Iterator[_Proposal]:
        (height, width), stride = image.shape[:2], output_layout.PROPOSAL_STRIDE
        min_logit = math.log(MIN_PROPOSAL_SCORE / (1 - MIN_PROPOSAL_SCORE))
        level = image
        for level_size in pyramid_sizes:
            scale = level_size / max(height, width)
            level_width, level_height = max(round(width * scale), 1), max(round(height * scale), 1)
            level = resize_grayscale(level, level_width, level_height)
            padding = 0 if level_size >= PYRAMID_SIZES[0] else stride
            right, bottom = padding + -level_width % 16, padding + -level_height % 16
            padded = cv2.copyMakeBorder(level, padding, bottom, padding, right, cv2.BORDER_REPLICATE)
            cells = self._proposal_model.run(padded[None, None])[0]
            peaks = (cells[0] > min_logit) & (cells[0] == cv2.dilate(cells[0], np.ones((3, 3))))
            for row, column in np.argwhere(peaks).tolist():
                logit, x_offset, y_offset, log_size = cells[:, row, column].tolist()
                x, y = (column + 0.5 + x_offset) * stride - padding, (row + 0.5 + y_offset) * stride - padding
                center = complex(x * width / level_width - 0.5, y * height / level_height - 0.5)
                yield _Proposal(logit, CropTransform(center, complex(math.exp(log_size) * stride / scale)))

    def _verify_proposal(self, image: Image, transform: CropTransform, proposal_logit: float) -> Face | None:
        first = self.refine_detection(image, transform)
        if first.score < MIN_TRACKING_SCORE / 2:
            return None
        second = self.refine_detection(image, first.pose)
        third = self.refine_detection(image, second.pose)
        score, required_logit = (second.score + third.score) / 2, self._detection_logit - proposal_logit
        if score <= max(MIN_TRACKING_SCORE, compute_sigmoid(required_logit)):
            return None
        return self._refine_angles(image, third)._replace(
            marginal=score < compute_sigmoid(required_logit + MARGINAL_LOGITS)
        )

    def _refine_angles(self, image: Image, face: Face) -> Face:
        """Average yaw and pitch with those of a tighter crop and its mirror image, as a photo is not smoothed."""
        crop = extract_crop(image, face.pose.scale_by(ANGLE_CROP_SCALE), self._refinement_model.metadata["size"])
        outputs = self._refinement_model.run(np.stack([crop, crop[:, ::-1]])[:, None])
        angles = outputs[:, output_layout.ANGLES] * output_layout.ANGLE_UNIT_DEGREES
        (yaw, pitch), (mirrored_yaw, mirrored_pitch) = angles.tolist()
        return face._replace(yaw=(face.yaw + yaw - mirrored_yaw) / 3, pitch=(face.pitch + pitch + mirrored_pitch) / 3)

    def refine_detection(self, image: Image, transform: CropTransform) -> Face:
        """Run the refinement network at `transform`, and return its result whatever the score."""
        center, axis = context = transform.scale_by(REFINEMENT_CROP_SCALE)
        crop = extract_crop(image, context, self._refinement_model.metadata["size"])
        [outputs] = self._refinement_model.run(crop[None, None]).tolist()
        coordinates = outputs[output_layout.LANDMARKS]
        x, y, log_width, log_height = outputs[output_layout.BOX]
        width, height = abs(axis) * math.exp(log_width), abs(axis) * math.exp(log_height)
        middle = center + axis * complex(x, y)
        face = Face.from_landmarks(
            [center + axis * point for point in map(complex, coordinates[::2], coordinates[1::2], strict=True)],
            (middle.real - width / 2, middle.imag - height / 2, width, height),
            compute_sigmoid(outputs[output_layout.FACE]),
            compute_sigmoid(outputs[output_layout.MASKED]),
            compute_sigmoid(outputs[output_layout.COVERED]),
        )
        yaw, pitch = outputs[output_layout.ANGLES]
        return face._replace(yaw=yaw * output_layout.ANGLE_UNIT_DEGREES, pitch=pitch * output_layout.ANGLE_UNIT_DEGREES)

    def _detect_eye(self, image: Image) -> Face | None:
        height, width = image.shape[:2]
        eye = self.refine_eye_detection(image, CropTransform.from_rectangle(0, 0, width, height))
        for min_score in (EYE_TRACKING_SCORE, EYE_DETECTION_SCORE):
            if eye.score < min_score:
                return None
            eye = self.refine_eye_detection(image, eye.pose)
        return eye if eye.score > EYE_DETECTION_SCORE and eye.size > MIN_CLOSEUP_FRACTION * min(height, width) else None

    def refine_eye_detection(self, image: Image, transform: CropTransform) -> Face:
        """Run the close-up network at `transform`, and return its result whatever the score."""
        model, (center, axis) = self._bundle.get_model("closeup"), transform
        outputs = model.run(extract_crop(image, transform, model.metadata["size"])[None, None])[0].tolist()
        x, y, log_size, angle = outputs[output_layout.EYE_TRANSFORM]
        eye = CropTransform(center + axis * complex(x, y), axis * cmath.exp(complex(log_size, angle)))
        score, mirrored = compute_sigmoid(outputs[output_layout.EYE]), outputs[output_layout.MIRRORED] > 0
        return Face(eye, eye, eye.centre, abs(eye.axis) * (1 + 1j), score, closeup=True, mirrored=mirrored)


class FixedEyeDetector:
    """A `FaceFinder` that reports `rectangle` as a close-up eye, unless it scores below `FIXED_EYE_SCORE`."""

    def __init__(self, rectangle: Box, weights: ModelBundle = DEFAULT_BUNDLE) -> None:
        self._transform, self._box_size = CropTransform.from_rectangle(*rectangle), complex(*rectangle[2:])
        self._detector = FaceDetector(weights=weights)

    def find(self, image: Image, known: Sequence[Face]) -> list[Face]:
        transform, (height, width) = self._transform, image.shape[:2]
        if transform.centre.real >= width or transform.centre.imag >= height:
            raise InputError(f"the eye rectangle lies outside the image, which is {width}×{height}")
        if known or (eye := self._detector.refine_eye_detection(image, transform)).score < FIXED_EYE_SCORE:
            return []
        middle = transform.centre + 0.5 + 0.5j
        return [eye._replace(pose=transform, eye=transform, middle=middle, box_size=self._box_size)]

    def follow(self, image: Image, face: Face) -> Face | None:
        return next((eye._replace(mirrored=face.mirrored) for eye in self.find(image, ())), None)
