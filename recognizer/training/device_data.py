"""Datasets as tensors on the training device."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from recognizer.arrays import Floats, Image
from recognizer.emotions import EMOTIONS
from recognizer.errors import InputError
from recognizer.geometry import LANDMARK_TEMPLATE, REFINEMENT_CROP_SCALE, CropTransform, extract_crop
from recognizer.models.output_layout import BLENDSHAPES, FACE_ATTRIBUTES, MOVEMENTS
from recognizer.training.augmentation.geometric import CropBatch
from recognizer.training.datasets.base import MOTION, Sample
from recognizer.training.datasets.scenes import MIN_CONFIDENT_SCORE, LabeledScene

IMAGE_SIZE, IMAGE_SCALE = 128, 1.5
"""Side of the stored square around a face, in pixels and in aligned face crops."""
SCENE_SIZE = 256


def _to_tensor(rows: object, dtype: type) -> Tensor:
    return torch.as_tensor(np.array(rows, dtype))


def _extract_square(frame: Image, landmarks: Floats, is_tight_crop: bool) -> tuple[Image, Floats]:
    """Return the stored square for one frame, and `landmarks` in its coordinates."""
    if is_tight_crop:
        height, width = frame.shape
        interpolation = cv2.INTER_CUBIC if width < IMAGE_SIZE else cv2.INTER_AREA
        points = (landmarks.real + 0.5) / width + 1j * (landmarks.imag + 0.5) / height - 0.5 - 0.5j
        return cv2.resize(frame, (IMAGE_SIZE, IMAGE_SIZE), interpolation=interpolation), points
    face = CropTransform.from_landmarks(landmarks)
    square = CropTransform(face.centre, complex(abs(face.axis) * IMAGE_SCALE))
    return extract_crop(frame, square, IMAGE_SIZE), (landmarks - square.centre) / square.axis


def _stack_labels(sample: Sample) -> Floats:
    """Return a sample's [frames, MOTION + BLENDSHAPES] labels, with NaN where unknown."""
    parts = (sample.motion, len(MOTION)), (sample.blendshapes, len(BLENDSHAPES))
    return np.hstack([np.full((len(sample.frames), width), np.nan) if part is None else part for part, width in parts])


@dataclass(frozen=True)
class FaceTensors:
    """Every frame of some samples, one row each. The frames of a clip are consecutive rows."""

    sample_keys: list[str]
    """`dataset/name` of each sample."""
    dataset_names: list[str]
    labels: Tensor
    """Each sample's emotion index, or -1 where there is no single right answer."""
    images: Tensor
    sample_indices: Tensor
    dataset_indices: Tensor
    times: Tensor
    landmarks: Tensor
    has_landmarks: Tensor
    """[rows, 1]. Where it is False, `landmarks` holds the template."""
    is_tight_crop: Tensor
    targets: Tensor
    """[rows, 7] emotion probabilities, all zero for an unlabeled face."""
    attributes: Tensor
    """[rows, FACE_ATTRIBUTES], with NaN where unknown."""
    angles: Tensor
    """[rows, 2] yaw and pitch in degrees, with NaN where unknown."""

    @classmethod
    def from_samples(cls, samples: Iterable[Sample]) -> FaceTensors:
        images, landmarks, motion, times, sample_indices = [], [], [], list[float](), list[int]()
        kept: list[Sample] = []
        for sample in samples:
            for frame, points in zip(sample.frames, sample.landmarks, strict=True):
                image, image_points = _extract_square(frame, points, sample.is_tight_crop)
                images.append(image)
                landmarks.append(image_points)
            motion.append(_stack_labels(sample).astype(np.float32))
            times += sample.times
            sample_indices += [len(kept)] * len(sample.frames)
            sample.frames.clear()
            kept.append(sample)
        if not images:
            raise InputError("the data holds no face to learn from")
        indices, points = _to_tensor(sample_indices, np.int64), _to_tensor(landmarks, np.complex64)
        faces, dataset_names = CropBatch.from_landmarks(points), sorted({sample.dataset for sample in kept})
        is_tight_crop = _to_tensor([[sample.is_tight_crop] for sample in kept], bool)[indices]
        is_plausible = ((faces.axis - 0.95).abs() < 0.5) & (faces.center.abs() < 0.22)  # False for NaN
        has_landmarks = ~is_tight_crop | is_plausible
        movements, angles, blendshapes = torch.as_tensor(np.concatenate(motion)).tensor_split(
            [len(MOVEMENTS), len(MOTION)], 1
        )
        return cls(
            sample_keys=[f"{sample.dataset}/{sample.name}" for sample in kept],
            dataset_names=dataset_names,
            labels=_to_tensor([EMOTIONS.index(sample.label) if sample.label else -1 for sample in kept], np.int64),
            images=_to_tensor(images, np.uint8),
            sample_indices=indices,
            dataset_indices=_to_tensor([dataset_names.index(sample.dataset) for sample in kept], np.int64)[indices],
            times=_to_tensor(times, np.float64),
            landmarks=torch.where(has_landmarks, points, _to_tensor(LANDMARK_TEMPLATE, np.complex64)),
            has_landmarks=has_landmarks,
            is_tight_crop=is_tight_crop,
            targets=_to_tensor([sample.target for sample in kept], np.float32)[indices],
            attributes=torch.cat([movements, blendshapes, torch.full((len(indices), 1), torch.nan)], 1),
            angles=angles.contiguous(),
        )

    def save(self, path: Path) -> None:
        torch.save(
            {field.name: getattr(self, field.name) for field in fields(self)},
            partial_path := path.with_suffix(".partial"),
        )
        partial_path.replace(path)

    @classmethod
    def load(cls, path: Path) -> FaceTensors:
        return cls(**torch.load(path, torch.empty(0).device, weights_only=True))

    def __len__(self) -> int:
        return len(self.images)

    def get_attribute(self, name: str) -> Tensor:
        return self.attributes[:, FACE_ATTRIBUTES.index(name)]

    def get_aligned_crops(self, rows: Tensor) -> CropBatch:
        return CropBatch.from_landmarks(self.landmarks[rows])

    def is_from(self, dataset_name: str) -> Tensor:
        return self.dataset_indices == (
            self.dataset_names.index(dataset_name) if dataset_name in self.dataset_names else -1
        )

    def compute_weights(self, dataset_weights: Mapping[str, float], row_weights: Tensor | None = None) -> Tensor:
        """Return sampling weights that sum to each dataset's weight. An unlisted dataset gets the largest."""
        weights = torch.ones(len(self), dtype=torch.float64) if row_weights is None else row_weights.double()
        totals = torch.zeros(len(self.dataset_names), dtype=torch.float64).index_add(0, self.dataset_indices, weights)
        fractions = torch.tensor(
            [dataset_weights.get(name, max(dataset_weights.values())) for name in self.dataset_names]
        )
        return weights * (fractions / totals.clamp(min=1e-9))[self.dataset_indices]

    def get_clip_bounds(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the first and last row of the sample of each of `rows`."""
        samples = self.sample_indices[rows]
        return torch.searchsorted(self.sample_indices, samples), torch.searchsorted(
            self.sample_indices, samples, right=True
        ) - 1

    def get_timeline(self) -> Tensor:
        """Return an increasing time for each row, with at least a minute between samples."""
        return self.times + self.sample_indices * (self.times.max() + 60)


class SceneTensors:
    """Scenes padded to one size by replicating their borders, and their faces padded to one count."""

    def __init__(self, scenes: Iterable[LabeledScene]) -> None:
        scenes = list(scenes)
        shape = len(scenes), max(len(scene.faces) for scene in scenes)
        boxes, landmarks = np.zeros((*shape, 2), np.complex64), np.zeros((*shape, 5), np.complex64)
        scores, masked = np.full(shape, -1.0), np.full(shape, np.nan)
        for i, scene in enumerate(scenes):
            for j, face in enumerate(scene.faces):
                x, y, width, height = face.box
                boxes[i, j] = complex(x + width / 2, y + height / 2), complex(width, height)
                landmarks[i, j] = (
                    boxes[i, j, 0] + LANDMARK_TEMPLATE * width if face.landmarks is None else face.landmarks
                )
                scores[i, j], masked[i, j] = face.score, np.nan if face.masked is None else face.masked
        padded = [
            np.pad(scene.image, [(0, SCENE_SIZE - side) for side in scene.image.shape], "edge") for scene in scenes
        ]
        self.images = _to_tensor(padded, np.uint8)
        self.extent = _to_tensor([scene.image.shape[::-1] for scene in scenes], np.float32) / SCENE_SIZE
        self.landmarks = (_to_tensor(landmarks, np.complex64) + 0.5 + 0.5j) / SCENE_SIZE - 0.5 - 0.5j
        self.box_center = (_to_tensor(boxes[..., 0], np.complex64) + 0.5 + 0.5j) / SCENE_SIZE - 0.5 - 0.5j
        self.box_size = _to_tensor(boxes[..., 1], np.complex64) / SCENE_SIZE
        self.masked = _to_tensor(masked, np.float32)
        self.present, self.is_confident = _to_tensor(scores >= 0, bool), _to_tensor(scores >= MIN_CONFIDENT_SCORE, bool)
        faces = CropBatch.from_landmarks(self.landmarks.flatten(0, 1))
        self.center, self.size = faces.center.view(shape), faces.axis.abs().view(shape)
        self.empty_rows = (~self.present.any(1)).nonzero()[:, 0]
        self.confident_faces = self.is_confident.nonzero()
        """[faces, 2]: scene index, and face index in that scene."""

    def sample_positions(self, rows: Tensor) -> Tensor:
        """Return a random [N, 1] point in each of the scenes `rows`."""
        return torch.view_as_complex(torch.rand(len(rows), 2) * self.extent[rows] - 0.5)[:, None]

    def is_face_free(self, rows: Tensor, crops: CropBatch) -> Tensor:
        """Return [N, 1]: whether each refinement crop is clear of anything that the network should call a face."""
        width = crops.axis.abs() / REFINEMENT_CROP_SCALE
        is_near = (self.center[rows] - crops.center).abs() < 0.6 * torch.maximum(self.size[rows], width)
        return ~(is_near & (self.size[rows] > width / 2.8) & self.present[rows]).any(1, keepdim=True)
