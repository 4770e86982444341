"""Training targets and sampling weights for each face, combined from labels, teachers and zero-shot captions."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from recognizer.emotions import EMOTIONS, NEGATIVE
from recognizer.models.output_layout import FACE_ATTRIBUTES, MOVEMENTS
from recognizer.training.device_data import FaceTensors
from recognizer.training.distillation import TeacherOutputs
from recognizer.vocabulary import CUES

DATASET_WEIGHTS = {
    "fer2013": 38,
    "fairface": 27,
    "crema_d": 25,
    "ravdess": 15,
    "diffusionfer": 3.5,
    "pointing04": 3,
    "scenes": 1.5,
    "london": 1,
}
"""Relative share of a batch. An unlisted dataset gets the largest."""
LOGIT_ADJUSTMENT = 0.5
"""Fraction of a dataset's log class prior that the loss absorbs, so that the network does not learn it."""
OVERSAMPLING_EXPONENT = 0.4
"""Within a dataset, a face is sampled in proportion to its emotion's frequency to the power of minus this."""
RARE_MOVEMENTS = {"eyes_closed": 0.55, "frown": 0.45, "mouth_open": 0.4}
"""A face with one of these movements above its value is sampled twice as often."""
CUE_LOSS_WEIGHT, MOVEMENT_LOSS_WEIGHT, BLENDSHAPE_LOSS_WEIGHT, EYES_HIDDEN_LOSS_WEIGHT = 1.2, 0.2, 0.06, 0.5
SUNGLASSES_MARGIN, CLOSED_EYES_MARGIN, YAWN_MARGIN = 2.5, 7.5, 1.0
CLOSED_EYE_LABEL, LOWERED_EYE_SCALE = 0.85, 0.5
"""The `eyes_closed` target of closed eyes, and the factor on MediaPipe's label for all others."""
BLINK_HALF_WIDTH_S = 0.26
NEUTRAL = EMOTIONS.index("neutral")


@dataclass(frozen=True)
class FaceTargets:
    """One row for each row of a `FaceTensors`."""

    labels: Tensor
    """[rows, 7] probabilities, all zero without a label."""
    logit_offsets: Tensor
    """Added to the network's logits in the label loss."""
    teacher_logits: Tensor
    attributes: Tensor
    """Both are NaN where unknown."""


def build_targets(
    faces: FaceTensors, teacher: TeacherOutputs | None, captions: Mapping[str, Tensor] | None
) -> FaceTargets:
    attributes, labels = faces.attributes.clone(), faces.targets.clone()
    teacher_logits = teacher.logits.clone() if teacher else torch.full_like(labels, torch.nan)
    if teacher:
        attributes = torch.stack([attributes, teacher.attributes]).nanmean(0)
    columns = dict(zip(FACE_ATTRIBUTES, attributes.unbind(1), strict=True))
    columns["eyes_hidden"].zero_()
    # MediaPipe labels a crying or grimacing mouth as a smile. The blendshapes keep its meaning, but the cue must not.
    emotions = torch.where(teacher_logits.isnan(), labels, teacher_logits.softmax(1))
    columns["smile"] *= 1 - emotions[:, [EMOTIONS.index(name) for name in NEGATIVE]].sum(1)
    if captions:
        _apply_captions(captions, faces, columns, labels, teacher_logits)
    return FaceTargets(labels, _compute_logit_offsets(faces), teacher_logits, attributes)


def _apply_captions(
    captions: Mapping[str, Tensor],
    faces: FaceTensors,
    columns: Mapping[str, Tensor],
    labels: Tensor,
    teacher_logits: Tensor,
) -> None:
    """Correct the targets in place for opaque glasses, lowered eyes and yawns. Thresholds are in caption logits."""

    def compute_margin(name: str, *alternatives: str) -> Tensor:
        return captions[name] - torch.stack([captions[alternative] for alternative in alternatives]).amax(0)

    sunglasses = compute_margin("sunglasses", "eyeglasses", "eyes_open", "looking_ahead")
    columns["eyes_hidden"].copy_((2 * (sunglasses - SUNGLASSES_MARGIN)).sigmoid())

    # MediaPipe's eyeBlink is as high for lowered eyes as for closed ones. A blink in a clip is certainly closed.
    closure = columns["eyes_closed"]
    closed = compute_margin("eyes_closed", "eyes_open") + compute_margin("eyes_closed", "looking_down")
    closed += compute_margin("sleeping", "looking_down")
    closed_probability = (closed - CLOSED_EYES_MARGIN).sigmoid().nan_to_num().maximum(_detect_blinks(faces, closure))
    if_closed = closure.maximum(CLOSED_EYE_LABEL * ((closure - 0.25) / 0.3).clamp(0, 1))
    closure.copy_((LOWERED_EYE_SCALE * closure).lerp(if_closed, closed_probability))

    is_yawn = compute_margin("yawning", "shouting", "laughing", "crying", "surprised", "calm") > YAWN_MARGIN
    is_yawn &= columns["mouth_open"] > RARE_MOVEMENTS["mouth_open"]
    labels[is_yawn] = torch.eye(len(EMOTIONS))[NEUTRAL]
    teacher_logits[is_yawn] = torch.nan


def _detect_blinks(faces: FaceTensors, closure: Tensor) -> Tensor:
    """Return 0 to 1 for each row: how clearly the eyelids are lower than both shortly before and shortly after."""
    rows, timeline = torch.arange(len(faces)), faces.get_timeline()
    first_rows, last_rows = faces.get_clip_bounds(rows)
    before, after = (
        closure[torch.searchsorted(timeline, timeline + offset).clamp(first_rows, last_rows)]
        for offset in (-BLINK_HALF_WIDTH_S, BLINK_HALF_WIDTH_S)
    )
    return ((closure - before.maximum(after) - 0.1) / 0.15).clamp(0, 1).nan_to_num()


def _compute_logit_offsets(faces: FaceTensors) -> Tensor:
    offsets = torch.zeros_like(faces.targets)
    for name in faces.dataset_names:
        rows = faces.is_from(name)
        prior = faces.targets[rows].mean(0)
        if rows.sum() > len(EMOTIONS) and prior.min() > 0:
            offsets[rows] = LOGIT_ADJUSTMENT * (prior * len(EMOTIONS)).log()
    return offsets


def compute_sampling_weights(faces: FaceTensors, targets: FaceTargets, is_usable: Tensor) -> Tensor:
    """Return each row's sampling weight.

    With a teacher, rare emotions are oversampled: its outputs do not depend on how often a face is shown.
    """
    weights = is_usable.double()
    for name, threshold in RARE_MOVEMENTS.items():
        weights = torch.where(targets.attributes[:, FACE_ATTRIBUTES.index(name)] > threshold, 2 * is_usable, weights)
    emotions = targets.teacher_logits.softmax(1)
    for name in faces.dataset_names:
        rows = faces.is_from(name)
        rarity = emotions[rows] @ (emotions[rows].nanmean(0) + 0.01) ** -OVERSAMPLING_EXPONENT
        weights[rows] *= rarity.nan_to_num(1)
    return faces.compute_weights(DATASET_WEIGHTS, weights)


def compute_attribute_loss_weights(targets: FaceTargets) -> Tensor:
    """Return each attribute's weight. A blendshape's makes its cross-entropy approximate a standardized error."""
    mean = targets.attributes.nanmean(0)
    variance = ((targets.attributes - mean) ** 2).nanmean(0)
    weights = (BLENDSHAPE_LOSS_WEIGHT * mean * (1 - mean) / variance).nan_to_num().clamp(max=1.5)
    weights[: len(MOVEMENTS)] = torch.tensor(
        [CUE_LOSS_WEIGHT if name in CUES else MOVEMENT_LOSS_WEIGHT for name in MOVEMENTS]
    )
    weights[FACE_ATTRIBUTES.index("eyes_hidden")] = EYES_HIDDEN_LOSS_WEIGHT
    return weights


def find_frontal_neutral_faces(faces: FaceTensors, targets: FaceTargets) -> Tensor:
    """Return [rows, 1]: whether each row is a frontal face at rest with no label other than neutral."""
    movements = targets.attributes[
        :, [MOVEMENTS.index(name) for name in ("smile", "mouth_open", "frown", "brow_raise")]
    ]
    is_neutral = targets.labels[:, NEUTRAL] >= 0.7 * targets.labels.sum(1)
    return ((movements.amax(1) < 0.25) & (faces.angles.abs().amax(1) < 25) & is_neutral)[:, None] & faces.has_landmarks
