"""Tasks on aligned face crops: the face CNN, the region networks and the teacher."""

from typing import override

import torch
from torch import Tensor

from recognizer.emotions import EMOTIONS
from recognizer.models.output_layout import EYE_BLENDSHAPES, FACE_ATTRIBUTES, MOUTH_BLENDSHAPES, MOUTH_MOVEMENTS
from recognizer.training.augmentation.expression import compute_eye_opacity, draw_frown
from recognizer.training.augmentation.geometric import (
    CropBatch,
    compute_rotation_displacement,
    sample_bernoulli,
    sample_elastic_displacement,
    sample_image_borders,
    sample_uniform,
)
from recognizer.training.augmentation.occlusion import draw_masks, draw_opaque_glasses, random_erase
from recognizer.training.augmentation.photometric import per_image, random_blur, random_harsh_light
from recognizer.training.device_data import FaceTensors
from recognizer.training.networks.face import RegionNets
from recognizer.training.networks.layers import Network
from recognizer.training.tasks.base import TrainingData
from recognizer.training.tasks.emotion import EmotionTask, Examples, select_attributes
from recognizer.training.tasks.targets import find_frontal_neutral_faces

BLEND_PROBABILITY, WINK_PROBABILITY, ROTATION_PROBABILITY = 0.25, 0.5, 0.3
MAX_YAW, MAX_PITCH = 0.7, 0.35
"""Limits of the synthetic head rotation, in radians."""
DRAWN_FROWN_LABEL, DRAWN_ANGRY_FRACTION = 0.55, 0.9
"""A full drawn frown's movement label, and the fraction of the emotion label that it turns to angry."""
WINK_FRAME_OFFSETS = -7, -4, 4, 7
"""Frames around a blink that are searched for an open eye."""
MIN_WINK_CONTRAST = 0.35
"""Difference in `eyes_closed` between two frames from which they can form a wink."""
EYES_CLOSED, EYES_HIDDEN = FACE_ATTRIBUTES.index("eyes_closed"), FACE_ATTRIBUTES.index("eyes_hidden")


class FaceTask(EmotionTask):
    DRAWN_FROWN_PROBABILITY = 0.08
    OCCLUSION_SCALE = 1.0
    """Factor on the probabilities of masks, opaque glasses and harsh light."""

    def __init__(self, network: Network, data: TrainingData) -> None:
        super().__init__(network, data)
        self._is_frontal_neutral = find_frontal_neutral_faces(self.faces, self.targets)
        self._mouth_columns = select_attributes(*MOUTH_MOVEMENTS, *MOUTH_BLENDSHAPES)
        self._eye_columns = select_attributes(
            *EYE_BLENDSHAPES,
            "eyes_closed",
            "eyes_wide",
            "squint",
            *(name for name in FACE_ATTRIBUTES if name.startswith("gaze")),
        )
        self._side_columns = [
            select_attributes(*(name for name in EYE_BLENDSHAPES if name.endswith(side))) for side in ("Left", "Right")
        ]
        self._frown_columns = select_attributes("frown", "browDownLeft", "browDownRight")
        self._is_angry = torch.tensor([name == "angry" for name in EMOTIONS])
        self._wink_offsets = torch.tensor(WINK_FRAME_OFFSETS)

    @override
    def generate_examples(self, rows: Tensor) -> tuple[list[Tensor], Examples]:
        count, faces = len(rows), self.faces
        unit = CropBatch.from_squares(torch.zeros(count, 1, dtype=torch.complex64), torch.ones(count, 1))
        jitter = unit.jitter(0.035, 0.08, 0.11, sample_uniform(count, 0.3, 1.2)).random_flip()
        rows, second_rows, blend_weights, examples = self._sample_blends(rows, jitter.mirror)
        is_blend, has_landmarks, aligned = blend_weights > 0, faces.has_landmarks[rows], faces.get_aligned_crops(rows)
        is_unaligned = faces.is_tight_crop[rows] & sample_bernoulli(count, 0.2) & ~is_blend
        transforms = jitter.relative_to(unit.select_where(is_unaligned, aligned))
        landmarks = transforms.transform_landmarks(faces.landmarks[rows])
        in_crop = CropBatch.from_landmarks(landmarks)

        second_rows, eye_opacity, examples = self._sample_winks(rows, second_rows, in_crop, jitter.mirror, examples)
        is_frontal = ~(faces.angles[rows, :1].abs() > 20) & has_landmarks & ~is_unaligned
        is_rotated = is_frontal & sample_bernoulli(count, ROTATION_PROBABILITY)
        angles = (is_rotated * sample_uniform(count, -limit, limit) for limit in (MAX_YAW, MAX_PITCH))
        displacement = compute_rotation_displacement(*angles) + sample_elastic_displacement(
            sample_uniform(count, 0, 0.025)
        )
        crops = transforms.extract(faces.images[rows], self.size, sample_image_borders(aligned, 0.3), displacement)
        second_transforms = jitter.relative_to(faces.get_aligned_crops(second_rows))
        second_crops = second_transforms.extract(faces.images[second_rows], self.size, displacement=displacement)
        crops = crops.lerp(second_crops, per_image(blend_weights) + eye_opacity)

        crops, examples = self._add_frowns(crops, in_crop, self._is_frontal_neutral[rows] & ~is_blend, examples)
        crops, examples = self._add_occlusions(crops, landmarks, has_landmarks, examples)
        crops = random_blur(random_erase(crops, 0.2), 0.25)
        return [random_harsh_light(crops, in_crop, 0.07 * self.OCCLUSION_SCALE)], examples

    def _sample_blends(self, rows: Tensor, is_mirrored: Tensor) -> tuple[Tensor, Tensor, Tensor, Examples]:
        """Replace some photos by stored blends. Return both rows, the second's weight, and the targets."""
        examples, teacher = self.get_examples(rows, is_mirrored), self.teacher
        if teacher is None or not len(teacher.blend_rows):
            return rows, rows, torch.zeros(len(rows), 1), examples
        is_blend = sample_bernoulli(len(rows), BLEND_PROBABILITY) & ~examples.is_clip
        blends = torch.randint(len(teacher.blend_rows), (len(rows),))
        first_rows, second_rows = torch.where(is_blend, teacher.blend_rows[blends], rows[:, None]).unbind(1)
        examples = examples._replace(
            labels=examples.labels * ~is_blend,
            teacher_logits=torch.where(is_blend, teacher.blend_logits[blends], examples.teacher_logits),
            attributes=examples.attributes.masked_fill(is_blend, torch.nan),
            is_everyday=examples.is_everyday & ~is_blend,
        )
        return first_rows, second_rows, teacher.blend_weights[blends] * is_blend, examples

    def _sample_winks(
        self, rows: Tensor, second_rows: Tensor, in_crop: CropBatch, is_mirrored: Tensor, examples: Examples
    ) -> tuple[Tensor, Tensor, Examples]:
        """Turn some real blinks into winks, by taking one open eye from a nearby frame of the same clip."""
        neighbors = self.clamp_to_clip(rows, rows[:, None] + self._wink_offsets)
        closure, index = self.targets.attributes[neighbors, EYES_CLOSED].nan_to_num(1).min(1, keepdim=True)
        is_wink = (examples.attributes[:, EYES_CLOSED, None] - closure > MIN_WINK_CONTRAST) & examples.is_clip
        is_wink &= sample_bernoulli(len(rows), WINK_PROBABILITY)
        second_rows = torch.where(is_wink, neighbors.gather(1, index), second_rows[:, None])[:, 0]
        opens_left_eye = sample_bernoulli(len(rows), 0.5)  # the person's left eye is on the image's right
        columns = torch.where(opens_left_eye, self._side_columns[0], self._side_columns[1])
        columns[:, EYES_CLOSED] = True
        attributes = torch.where(is_wink & columns, self.get_attributes(second_rows, is_mirrored), examples.attributes)
        opacity = compute_eye_opacity(in_crop, self.size, opens_left_eye) * per_image(is_wink)
        return second_rows, opacity, examples._replace(attributes=attributes)

    def _add_frowns(
        self, crops: Tensor, in_crop: CropBatch, is_eligible: Tensor, examples: Examples
    ) -> tuple[Tensor, Examples]:
        is_drawn = is_eligible & sample_bernoulli(len(crops), self.DRAWN_FROWN_PROBABILITY)
        intensity = is_drawn * sample_uniform(len(crops), 0.8, 1.2).clamp(max=1)
        labels, logits, attributes = examples.labels, examples.teacher_logits, examples.attributes
        return draw_frown(crops, in_crop, intensity), examples._replace(
            labels=labels.lerp(self._is_angry * labels.sum(1, keepdim=True), DRAWN_ANGRY_FRACTION * intensity**2),
            teacher_logits=logits.lerp(logits.amax(1, keepdim=True) + 1, self._is_angry * intensity**2),
            attributes=attributes + self._frown_columns * intensity * (DRAWN_FROWN_LABEL - attributes).clamp(min=0),
            is_everyday=examples.is_everyday & ~is_drawn,
        )

    def _add_occlusions(
        self, crops: Tensor, landmarks: Tensor, has_landmarks: Tensor, examples: Examples
    ) -> tuple[Tensor, Examples]:
        """Add masks, opaque glasses and an image border above the mouth, and drop the targets that they hide."""
        count = len(crops)
        is_masked, is_truncated, wears_glasses = (
            sample_bernoulli(count, probability * self.OCCLUSION_SCALE) & has_landmarks
            for probability in (0.2, 0.03, 0.03)
        )
        last_row = ((sample_uniform(count, 0.06, 0.25) + 0.5) * self.size).long().where(is_truncated, self.size - 1)
        crops = draw_opaque_glasses(crops, CropBatch.from_landmarks(landmarks), wears_glasses)
        crops = crops.gather(2, torch.arange(self.size).minimum(last_row)[:, None, :, None].expand_as(crops))
        attributes = examples.attributes.masked_fill((is_masked | is_truncated) & self._mouth_columns, torch.nan)
        attributes[:, EYES_HIDDEN].masked_fill_(wears_glasses[:, 0], 1)
        attributes = attributes.masked_fill((attributes[:, EYES_HIDDEN, None] > 0.5) & self._eye_columns, torch.nan)
        return draw_masks(crops, landmarks, is_masked & ~is_truncated), examples._replace(attributes=attributes)

    @override
    def predict_logits(self, faces: FaceTensors, rows: Tensor) -> dict[str, Tensor]:
        aligned = faces.get_aligned_crops(rows)
        crops = aligned.extract(faces.images[rows], self.size)
        masked = draw_masks(crops, aligned.transform_landmarks(faces.landmarks[rows]), ~aligned.mirror)
        return {"face": self.network(crops), "masked": self.network(masked)}


class RegionTask(FaceTask):
    """Each region's network has its own loss, plus a center loss."""

    @override
    def compute_loss(self, batch_size: int) -> Tensor:
        assert isinstance(self.network, RegionNets)
        (crops,), examples = self.sample_batch(batch_size)
        features = self.network.extract_features(crops)
        losses = [
            self.compute_emotion_loss(logits, examples) for logits in self.network.classify_regions(features).unbind(1)
        ]
        return torch.stack(losses).mean() + 0.1 * self.network.compute_center_loss(features, examples.labels)

    @override
    def predict_logits(self, faces: FaceTensors, rows: Tensor) -> dict[str, Tensor]:
        return {condition: logits.mean(1) for condition, logits in super().predict_logits(faces, rows).items()}


class TeacherTask(FaceTask):
    """A teacher only ever labels unoccluded faces, so few of its examples are occluded."""

    REUSE_COUNT = 1
    DRAWN_FROWN_PROBABILITY = 0
    OCCLUSION_SCALE = 0.3
