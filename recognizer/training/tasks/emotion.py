"""The loss and validation that all emotion networks share: labels, distillation and facial attributes."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from recognizer.emotions import EMOTIONS
from recognizer.errors import InputError
from recognizer.models.output_layout import BLENDSHAPES, FACE_ATTRIBUTES, MIRRORED_FACE_ATTRIBUTES
from recognizer.training.augmentation.geometric import sample_indices
from recognizer.training.calibration.temperature import fit_temperature
from recognizer.training.device_data import FaceTensors
from recognizer.training.distillation import TeacherOutputs
from recognizer.training.networks.layers import Network
from recognizer.training.tasks.base import ReplayBuffer, TrainingData
from recognizer.training.tasks.targets import (
    DATASET_WEIGHTS,
    build_targets,
    compute_attribute_loss_weights,
    compute_sampling_weights,
)
from recognizer.training.zero_shot import read_caption_logits
from recognizer.vocabulary import CUES

GROUP_SIZE = 4
"""Examples come in groups: this many frames of one clip, or this many unrelated photos."""
DISTILLATION_TEMPERATURE, DISTILLATION_WEIGHT = 2.0, 0.7
"""The weight is the teachers' fraction of the emotion loss, on faces for which they have an output."""
LABEL_SMOOTHING = 0.03
EVERYDAY_LOSS_WEIGHT, EVERYDAY_OUTLIER_FRACTION = 0.5, 0.15
"""FairFace has no emotion labels, but nearly all of it is neutral or happy. A robust loss states that much, so that
wrinkles and head poses are not learned as negative emotions."""
BLENDS_PER_FACE = 2


class Examples(NamedTuple):
    """A batch. Each field is as in `FaceTargets`, after augmentation."""

    labels: Tensor
    logit_offsets: Tensor
    teacher_logits: Tensor
    attributes: Tensor
    is_everyday: Tensor
    is_clip: Tensor


def select_attributes(*names: str) -> Tensor:
    """Return the [FACE_ATTRIBUTES] mask of `names`."""
    return torch.tensor([name in names for name in FACE_ATTRIBUTES])


class EmotionTask(ABC):
    """Learns the labels and, if there are teachers, their outputs on the same faces."""

    REUSE_COUNT = 3

    def __init__(self, network: Network, data: TrainingData) -> None:
        self.network, self.size = network, network.shape["size"]
        self.faces = faces = data.load_training_faces()
        self.validation_faces = data.load_validation_faces()
        self.teacher = None
        if data.teacher_outputs_path:
            self.teacher = TeacherOutputs.load(data.teacher_outputs_path, faces)
        elif data.teachers:
            weights = faces.compute_weights(DATASET_WEIGHTS)
            self.teacher = TeacherOutputs.from_teachers(
                data.teachers, faces, weights, BLENDS_PER_FACE * len(faces.labels)
            )
        captions = read_caption_logits(data.caption_logits_path, faces) if data.caption_logits_path else None
        self.targets = targets = build_targets(faces, self.teacher, captions)
        is_usable = targets.labels.any(1) | ~targets.teacher_logits[:, 0].isnan()
        if network.shape.get("movements"):
            is_usable |= ~targets.attributes[:, 0].isnan()
        if not is_usable.any():
            raise InputError(
                "the faces have no labels to learn from: add their motion labels, other data or a --teacher"
            )
        self._clip_bounds = first_rows, last_rows = faces.get_clip_bounds(torch.arange(len(faces)))
        self._is_clip, self._is_everyday = last_rows > first_rows, faces.is_from("fairface") & ~targets.labels.any(1)
        weights = compute_sampling_weights(faces, targets, is_usable) * self.get_row_weights()
        self._cumulative_weights, self._cumulative_photo_weights = (
            weights.cumsum(0),
            (weights * ~self._is_clip).cumsum(0),
        )
        self._attribute_weights = compute_attribute_loss_weights(targets)
        self._mirrored_columns = torch.tensor(MIRRORED_FACE_ATTRIBUTES)
        self._is_ordinary_emotion = torch.tensor([name in ("neutral", "happy") for name in EMOTIONS])
        self._buffer = ReplayBuffer(self._generate_groups, self.REUSE_COUNT)

    @abstractmethod
    def generate_examples(self, rows: Tensor) -> tuple[list[Tensor], Examples]:
        """Return the augmented network inputs for `rows`, and their targets."""

    @abstractmethod
    def predict_logits(self, faces: FaceTensors, rows: Tensor) -> dict[str, Tensor]:
        """Return the network's outputs for unaugmented crops, under a name for each input condition."""

    def get_row_weights(self) -> Tensor | float:
        """Return a factor on each row's sampling weight."""
        return 1.0

    def get_examples(self, rows: Tensor, is_mirrored: Tensor) -> Examples:
        targets = self.targets
        attributes = self.get_attributes(rows, is_mirrored)
        emotion_targets = targets.labels[rows], targets.logit_offsets[rows], targets.teacher_logits[rows]
        return Examples(*emotion_targets, attributes, self._is_everyday[rows, None], self._is_clip[rows, None])

    def get_attributes(self, rows: Tensor, is_mirrored: Tensor) -> Tensor:
        attributes = self.targets.attributes[rows]
        return torch.where(is_mirrored, attributes[:, self._mirrored_columns], attributes)

    def clamp_to_clip(self, rows: Tensor, other_rows: Tensor) -> Tensor:
        """Return [N, M] `other_rows`, limited to the clip of each of [N] `rows`."""
        return other_rows.clamp(*(bound[rows, None] for bound in self._clip_bounds))

    def _generate_groups(self, group_count: int) -> tuple[Tensor, ...]:
        anchors = sample_indices(self._cumulative_weights, group_count)
        first_rows, last_rows = (bound[anchors, None] for bound in self._clip_bounds)
        frames = first_rows + (torch.rand(group_count, GROUP_SIZE - 1) * (last_rows - first_rows + 1)).long()
        photos = sample_indices(self._cumulative_photo_weights, frames.numel()).view_as(frames)
        others = torch.where(self._is_clip[anchors, None], frames.minimum(last_rows), photos)
        inputs, examples = self.generate_examples(torch.cat([anchors[:, None], others], 1).flatten())
        return tuple(
            part.unflatten(0, (group_count, GROUP_SIZE))
            for part in (*examples, *(images.round().byte() for images in inputs))
        )

    def sample_batch(self, batch_size: int) -> tuple[list[Tensor], Examples]:
        """Return inputs and targets for `batch_size` examples, rounded up to whole groups."""
        parts = [part.flatten(0, 1) for part in self._buffer.sample_batch(-(-batch_size // GROUP_SIZE))]
        target_count = len(Examples._fields)
        return [images.float() for images in parts[target_count:]], Examples(*parts[:target_count])

    def compute_loss(self, batch_size: int) -> Tensor:
        inputs, examples = self.sample_batch(batch_size)
        logits, attribute_logits = self.network(*inputs).float().tensor_split([len(EMOTIONS)], 1)
        column_count = attribute_logits.shape[1]
        expected = examples.attributes[:, :column_count]
        errors = F.binary_cross_entropy_with_logits(attribute_logits, expected.nan_to_num(), reduction="none")
        attribute_loss = (errors * ~expected.isnan() * self._attribute_weights[:column_count]).sum(1).mean()
        return self.compute_emotion_loss(logits, examples) + attribute_loss

    def compute_emotion_loss(self, logits: Tensor, examples: Examples) -> Tensor:
        """Return the label and distillation loss.

        A clip's label is wrong for many of its frames, so it applies to the mean probabilities of a group of them.
        """
        log_probabilities = (logits.float() + examples.logit_offsets).log_softmax(1)
        group_means = log_probabilities.unflatten(0, (-1, GROUP_SIZE)).logsumexp(1).log_softmax(1)
        pooled = torch.where(examples.is_clip, group_means.repeat_interleave(GROUP_SIZE, 0), log_probabilities)
        labels = examples.labels.lerp(examples.labels.mean(1, keepdim=True), LABEL_SMOOTHING)
        ordinary = (log_probabilities.exp() * self._is_ordinary_emotion).sum(1)
        everyday_loss = -(EVERYDAY_OUTLIER_FRACTION + (1 - EVERYDAY_OUTLIER_FRACTION) * ordinary).log()
        label_loss = -(labels * pooled).sum(1) + EVERYDAY_LOSS_WEIGHT * examples.is_everyday[:, 0] * everyday_loss
        student, teacher = (
            (part / DISTILLATION_TEMPERATURE).log_softmax(1)
            for part in (logits.float(), examples.teacher_logits.nan_to_num())
        )
        divergence = (teacher.exp() * (teacher - student)).sum(1) * DISTILLATION_TEMPERATURE**2
        return label_loss.lerp(divergence, DISTILLATION_WEIGHT * ~examples.teacher_logits[:, 0].isnan()).mean()

    def _predict_all(self, faces: FaceTensors) -> dict[str, Tensor]:
        parts = [self.predict_logits(faces, rows) for rows in torch.split(torch.arange(len(faces)), 256)]
        return {condition: torch.cat([part[condition] for part in parts]).float() for condition in parts[0]}

    def get_calibration_rows(self, faces: FaceTensors) -> Tensor:
        """Return which rows resemble the network's inputs in use."""
        return torch.ones(len(faces), dtype=torch.bool)

    def fit_temperature(self, inherited: float) -> float:
        """Return the divisor of the logits. With few validation faces, it stays near `inherited`."""
        if (faces := self.validation_faces) is None:
            return inherited
        row_labels = faces.labels[faces.sample_indices]
        is_used = self.get_calibration_rows(faces) & (row_labels >= 0)
        for name in faces.dataset_names:
            if len(row_labels[is_used & faces.is_from(name)].unique()) < 2:
                is_used &= ~faces.is_from(name)
        logits = next(iter(self._predict_all(faces).values()))[:, : len(EMOTIONS)]
        samples = faces.sample_indices[is_used].unique()
        return fit_temperature(
            _average_by_sample(faces, logits)[samples].cpu().numpy(), faces.labels[samples].cpu().numpy(), inherited
        )

    def compute_validation_metrics(self) -> dict[str, float]:
        """Return each dataset's accuracy and mean recall, and the attributes' correlations with their labels."""
        if (faces := self.validation_faces) is None:
            return {}
        metrics, labels, outputs = {}, faces.labels, self._predict_all(faces)
        for condition, output in outputs.items():
            is_correct = _average_by_sample(faces, output[:, : len(EMOTIONS)].softmax(1)).argmax(1) == labels
            for name in faces.dataset_names:
                samples = faces.sample_indices[faces.is_from(name)].unique()
                if len(samples := samples[labels[samples] >= 0]):
                    recalls = [
                        is_correct[samples][labels[samples] == label].float().mean()
                        for label in labels[samples].unique()
                    ]
                    metrics[f"{name} {condition} accuracy"] = is_correct[samples].float().mean().item()
                    metrics[f"{name} {condition} recall"] = torch.stack(recalls).mean().item()
        is_labeled = ~faces.attributes[:, 0].isnan()
        if is_labeled.sum() > 2:
            predictions = next(iter(outputs.values()))[is_labeled, len(EMOTIONS) :].sigmoid()
            columns = zip(FACE_ATTRIBUTES, predictions.T, faces.attributes[is_labeled].T, strict=False)
            correlations = {name: torch.stack(pair).corrcoef()[0, 1] for name, *pair in columns}
            metrics |= {f"{name} correlation": value.item() for name, value in correlations.items() if name in CUES}
            if blendshapes := [correlations[name] for name in BLENDSHAPES if name in correlations]:
                metrics["blendshape correlation"] = torch.stack(blendshapes).nanmean().item()
        return metrics


def _average_by_sample(faces: FaceTensors, values: Tensor) -> Tensor:
    sums = torch.zeros(len(faces.labels), values.shape[1]).index_add(0, faces.sample_indices, values)
    return sums / faces.sample_indices.bincount()[:, None]
