"""Detection tasks: shared scenes, portraits and hard-negative mining, the proposal task and the close-up eye task."""

from collections.abc import Iterable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from recognizer.geometry import LANDMARK_TEMPLATE
from recognizer.models import output_layout
from recognizer.training.augmentation.eye_motion import get_eyelid_displacement
from recognizer.training.augmentation.geometric import (
    CropBatch,
    get_pixel_grid,
    sample_bernoulli,
    sample_image_borders,
    sample_indices,
    sample_log_uniform,
    sample_points,
    sample_uniform,
    warp_images,
)
from recognizer.training.augmentation.occlusion import draw_masks
from recognizer.training.augmentation.photometric import (
    per_image,
    random_backdrop,
    random_blur,
    random_lighting,
    random_side_light,
)
from recognizer.training.datasets.discovery import find_scenes
from recognizer.training.datasets.scenes import LabeledScene, erase_faces, read_scenes
from recognizer.training.device_data import SceneTensors
from recognizer.training.networks.layers import Network
from recognizer.training.tasks.base import TrainingData

PORTRAIT_WEIGHTS = {
    "fairface": 0.5,
    "fer2013": 0.25,
    "ravdess": 0.1,
    "crema_d": 0.06,
    "diffusionfer": 0.01,
    "pointing04": 0.1,
    "london": 0.02,
    "scenes": 0.03,
}
"""Relative share of each dataset among the portraits."""
EMPTY_SCENE_REPEATS = 4
binary_cross_entropy = F.binary_cross_entropy_with_logits


def compute_masked_mean(values: Tensor, selected: Tensor) -> Tensor:
    return torch.where(selected, values, 0).sum() / selected.expand_as(values).sum().clamp(min=1)


def _add_erased_scenes(scenes: Iterable[LabeledScene]) -> Iterator[LabeledScene]:
    """Few empty scenes allow commercial use, so they are repeated, and scenes with their faces erased are added."""
    for index, scene in enumerate(scenes):
        if not scene.faces:
            yield from [scene] * EMPTY_SCENE_REPEATS
        else:
            yield from [scene, erase_faces(scene)] if index % 2 else [scene]


class DetectionTask:
    """Scenes, and portraits to paste into them. The scenes alone have few large faces and few dark-skinned ones."""

    def __init__(self, network: Network, data: TrainingData) -> None:
        self.network = network
        archive = find_scenes(data.paths)
        self.scenes, self.validation_scenes = (
            SceneTensors(_add_erased_scenes(read_scenes(archive, split))) for split in ("train", "validation")
        )
        self.template = torch.tensor(LANDMARK_TEMPLATE, dtype=torch.complex64)[None]
        self.portraits = data.load_training_faces()
        weights = self.portraits.compute_weights(PORTRAIT_WEIGHTS)
        self.portrait_weights = (weights * self.portraits.has_landmarks[:, 0]).cumsum(0)
        self.face_weights = (weights * (2 - 1.0 * self.portraits.has_landmarks[:, 0])).cumsum(0)
        """Cumulative weights that include tight crops without landmarks. Detectors miss those, so they count double."""

    def compute_loss(self, count: int) -> Tensor:
        raise NotImplementedError

    def compute_validation_metrics(self) -> dict[str, float]:
        """Return the loss on the validation scenes."""
        training_scenes, self.scenes = self.scenes, self.validation_scenes
        loss = torch.stack([self.compute_loss(32) for _ in range(16)]).mean().item()
        self.scenes = training_scenes
        return {"loss": loss}

    def sample_scene_faces(self, count: int) -> tuple[Tensor, Tensor]:
        scene, face_index = self.scenes.confident_faces[
            torch.randint(len(self.scenes.confident_faces), (count,))
        ].unbind(1)
        return scene, face_index

    def sample_backgrounds(self, count: int, size: int) -> tuple[Tensor, Tensor]:
        """Return random crops of scenes, and [count, 1] whether each contains no detectable face."""
        scenes = self.scenes
        rows = torch.randint(len(scenes.images), (count,))
        transforms = (
            CropBatch.from_squares(scenes.sample_positions(rows), sample_log_uniform(count, 0.07, 0.9))
            .jitter(0, 0, 0.25)
            .random_flip()
        )
        return transforms.extract(scenes.images[rows], size), scenes.is_face_free(rows, transforms)

    def paste_heads(self, canvas: Tensor, heads: Tensor, faces: CropBatch, selected: Tensor) -> Tensor:
        """Blend an oval of `heads`, around each of `faces` in crop coordinates, into the canvas."""
        count, near_face = len(canvas), faces.to_crop(get_pixel_grid(canvas.shape[-1]))
        radius = torch.hypot(
            near_face.real / sample_uniform(count, 0.45, 0.62), near_face.imag / sample_uniform(count, 0.55, 0.75)
        )
        opacity = ((1 - radius) * sample_uniform(count, 4, 14)).clamp(0, 1) * selected
        return canvas.lerp(heads * per_image(sample_log_uniform(count, 0.35, 1.1)), opacity.view(canvas.shape))

    def sample_decoys(self, count: int, size: int) -> Tensor:
        """Return face-free images to paste like heads. Without them, any pasted oval would be learned as a face."""
        rows = self.scenes.empty_rows[torch.randint(len(self.scenes.empty_rows), (count,))]
        transforms = CropBatch.from_squares(
            self.scenes.sample_positions(rows), sample_log_uniform(count, 0.03, 1)
        ).jitter(0, 0, 2)
        return transforms.extract(self.scenes.images[rows], size)

    def sample_face_parts(self, count: int, size: int, low: float, high: float) -> tuple[Tensor, CropBatch, Tensor]:
        """Return crops from `low` to `high` face widths wide, from portraits, with their transforms and rows."""
        rows = sample_indices(self.portrait_weights, count)
        faces = self.portraits.get_aligned_crops(rows)
        transforms = faces.jitter(0.2, 0, 0.2).scale_by(sample_log_uniform(count, low, high)).random_flip()
        return transforms.extract(self.portraits.images[rows], size), transforms, rows

    def mine_hard_negatives(self, crops: Tensor, usable: Tensor, count: int) -> Tensor:
        """Return the `count` usable crops with the highest detection logits."""
        was_training = self.network.training
        with torch.no_grad():
            logits = self.network.eval()(crops)[:, 0]
        self.network.train(was_training)
        return crops[torch.where(usable[:, 0], logits, -1e4).topk(count).indices]


class ProposalTask(DetectionTask):
    CANVAS_SIZE = 128

    def generate_batch(self, count: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return canvases and, per face in each, its center, its size (0 for none) and whether it must be found."""
        scenes, portraits, size = self.scenes, self.portraits, self.CANVAS_SIZE
        scene, face_index = self.sample_scene_faces(count)
        on_face = sample_bernoulli(count, 0.5)
        rows = torch.where(on_face[:, 0], scene, torch.randint(len(scenes.images), (count,)))
        width = scenes.size[scene, face_index, None] * size / sample_log_uniform(count, 10, 70)
        near_face = CropBatch.from_squares(
            scenes.center[scene, face_index, None] + width * sample_points(count, 0.22), width
        )
        transforms = near_face.select_where(
            on_face, CropBatch.from_squares(scenes.sample_positions(rows), sample_log_uniform(count, 0.3, 1.6))
        )
        is_empty = ~scenes.present[rows].any(1, keepdim=True)  # rotated or inverted, these make new negatives
        transforms = (
            transforms.jitter(0, 0, 0.16).jitter(0, 0, 2, is_empty & sample_bernoulli(count, 0.5)).random_flip()
        )
        canvas = transforms.extract(scenes.images[rows], size)
        canvas = torch.where(per_image(is_empty & sample_bernoulli(count, 0.25)), 255 - canvas, canvas)
        centers = transforms.to_crop(scenes.center[rows])
        sizes = scenes.size[rows] / transforms.axis.abs() * scenes.present[rows]

        portrait_rows, has_portrait = sample_indices(self.face_weights, count), sample_bernoulli(count, 0.55)
        fills_canvas = has_portrait & sample_bernoulli(
            count, 0.3
        )  # a face that fills the image, with replicated borders
        is_decoy = has_portrait & sample_bernoulli(count, 0.27)
        face_fraction = (
            torch.where(fills_canvas, sample_log_uniform(count, 14, 200), sample_log_uniform(count, 11, 66)) / size
        )
        head = portraits.get_aligned_crops(portrait_rows).scale_by(1 / face_fraction).jitter(0.2, 0, 0.16).random_flip()
        portrait_images = head.extract(
            portraits.images[portrait_rows],
            size,
            sample_image_borders(portraits.get_aligned_crops(portrait_rows), 0.5, sample_bernoulli(count, 0.06)),
        )
        landmarks = head.transform_landmarks(portraits.landmarks[portrait_rows])
        heads = torch.where(per_image(is_decoy), self.sample_decoys(count, size), portrait_images)
        canvas = torch.where(
            per_image(fills_canvas),
            heads,
            self.paste_heads(canvas, heads, CropBatch.from_landmarks(landmarks), has_portrait),
        )
        canvas = draw_masks(canvas, landmarks, has_portrait & sample_bernoulli(count, 0.2))
        faces = CropBatch.from_landmarks(landmarks)
        with_backdrop = torch.where(per_image(fills_canvas), random_backdrop(canvas, faces, 0.5), canvas)
        canvas, center = random_side_light(with_backdrop, faces, 0.06), faces.center
        is_occluded = has_portrait & ((centers - center).abs() < 0.6 * (face_fraction + sizes))
        centers, sizes = (
            torch.cat([centers, center], 1),
            torch.cat([sizes * ~fills_canvas, face_fraction * (has_portrait & ~is_decoy)], 1),
        )
        is_required = torch.cat([scenes.is_confident[rows] & ~is_occluded, has_portrait], 1)
        return random_lighting(random_blur(canvas, 0.15), harsh_probability=0.2), centers, sizes, is_required

    def compute_loss(self, count: int) -> Tensor:
        canvas, centers, sizes, is_required = self.generate_batch(count)
        cells = self.CANVAS_SIZE // output_layout.PROPOSAL_STRIDE
        offsets = (centers[:, :, None] - get_pixel_grid(cells)[:, None]) * cells  # [n, faces, cells²], in cells
        sizes, pixels = sizes[:, :, None] * cells, sizes[:, :, None] * self.CANVAS_SIZE
        distance = offsets.abs()
        is_expected = (
            is_required[:, :, None]
            & (pixels >= output_layout.MIN_PROPOSAL_SIZE)
            & (pixels <= output_layout.MAX_PROPOSAL_SIZE)
        )
        is_positive = is_expected & (distance < (0.2 * sizes).clamp(min=0.75))
        is_ignored = (
            (distance < (0.45 * sizes).clamp(min=1.2)) & (pixels > 0) & (pixels < 1.8 * output_layout.MAX_PROPOSAL_SIZE)
        ).any(1)
        nearest = torch.where(is_positive, distance, 1e3).argmin(1, keepdim=True)
        offset = torch.view_as_real(offsets).gather(1, nearest[..., None].expand(-1, -1, -1, 2))[:, 0]
        size, positive = sizes.expand_as(distance).gather(1, nearest)[:, 0].clamp(min=1), is_positive.any(1)

        logit, x, y, log_size = self.network(canvas).float().flatten(2).unbind(1)
        focal = (
            binary_cross_entropy(logit, positive.float(), reduction="none") * (logit.sigmoid() - positive.float()).abs()
        )
        detection_loss = (focal * (positive | ~is_ignored)).sum() / positive.sum().clamp(min=1)
        localization_loss = ((x - offset[..., 0]).abs() + (y - offset[..., 1]).abs()) / size + (
            log_size - size.log()
        ).abs()
        loss: Tensor = detection_loss + 2 * compute_masked_mean(localization_loss, positive)
        return loss


CLOSED_EYE_THRESHOLD, CLOSED_EYE_WEIGHT = 0.5, 6
"""An eye with `eyes_closed` above the threshold is sampled with this weight."""


class CloseupTask(DetectionTask):
    def __init__(self, network: Network, data: TrainingData) -> None:
        super().__init__(network, data)
        is_closed = self.portraits.get_attribute("eyes_closed") > CLOSED_EYE_THRESHOLD
        self._eye_weights = (
            self.portrait_weights.diff(prepend=torch.zeros(1, dtype=torch.float64))
            * torch.where(is_closed, CLOSED_EYE_WEIGHT, 1)
        ).cumsum(0)

    def compute_loss(self, count: int) -> Tensor:
        positive_count, size, portraits = count // 2, self.network.shape["size"], self.portraits
        rows = sample_indices(self._eye_weights, positive_count)
        eyes = CropBatch.from_eye_landmarks(portraits.landmarks[rows], sample_bernoulli(positive_count, 0.5))
        transforms = (
            eyes.scale_by(sample_log_uniform(positive_count, 0.5, 1.8))
            .jitter(0.13, 0, 0.25, sample_uniform(positive_count, 0.1, 1))
            .random_flip()
        )
        crops = transforms.extract(portraits.images[rows], size, sample_image_borders(eyes, 0.4))
        blink_displacement = (
            sample_bernoulli(positive_count, 0.12)
            * get_eyelid_displacement(eyes.to_crop(transforms.to_image(get_pixel_grid(size))))
            * (eyes.axis / transforms.axis).abs()
        )
        crops = warp_images(crops, blink_displacement[:, None])
        mirrored = transforms.mirror ^ eyes.mirror
        log_axis = (eyes.axis / transforms.axis).log()
        center = torch.view_as_real(transforms.to_crop(eyes.center))[:, 0]
        expected_transform = torch.cat(
            [center, log_axis.real, torch.where(transforms.mirror, -log_axis.imag, log_axis.imag)], 1
        )

        parts, part_transforms, part_rows = self.sample_face_parts(positive_count, size, 0.2, 2.5)
        is_far_from_eyes = (
            part_transforms.to_crop(portraits.landmarks[part_rows, :2]).abs().amin(1, keepdim=True) > 0.55
        )
        has_no_eye = is_far_from_eyes | (
            part_transforms.axis.abs() > 1.15 * portraits.get_aligned_crops(part_rows).axis.abs()
        )
        backgrounds, usable = self.sample_backgrounds(2 * count, size)
        negatives = random_lighting(torch.cat([parts, backgrounds]), harsh_probability=0.15)
        hard_negatives = self.mine_hard_negatives(negatives, torch.cat([has_no_eye, usable]), count - positive_count)
        outputs: Tensor = self.network(
            torch.cat([random_lighting(random_blur(crops, 0.2), harsh_probability=0.25), hard_negatives])
        )

        detection_loss = binary_cross_entropy(
            outputs[:, output_layout.EYE], (torch.arange(count) < positive_count).float()
        )
        side_loss = binary_cross_entropy(outputs[:positive_count, output_layout.MIRRORED, None], mirrored.float())
        return (
            detection_loss
            + side_loss / 2
            + 5 * (outputs[:positive_count, output_layout.EYE_TRANSFORM] - expected_transform).abs().mean()
        )
