"""The refinement network's task: face score, landmarks, box, head angles and occlusion for one crop."""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from recognizer.geometry import REFINEMENT_CROP_SCALE
from recognizer.models import output_layout
from recognizer.training.augmentation.geometric import (
    CropBatch,
    get_pixel_grid,
    sample_bernoulli,
    sample_image_borders,
    sample_indices,
    sample_log_uniform,
    sample_points,
    sample_uniform,
)
from recognizer.training.augmentation.occlusion import draw_masks, draw_occluder, random_erase
from recognizer.training.augmentation.photometric import (
    per_image,
    random_backdrop,
    random_backlight,
    random_blur,
    random_harsh_light,
    random_lighting,
)
from recognizer.training.networks.layers import Network
from recognizer.training.tasks.base import TrainingData
from recognizer.training.tasks.detection import DetectionTask, binary_cross_entropy, compute_masked_mean


class RefinementTask(DetectionTask):
    """The optional teacher is a proposal network, whose false positives become negative examples."""

    def __init__(self, network: Network, data: TrainingData) -> None:
        super().__init__(network, data)
        self._training_scenes = self.scenes
        self._false_proposals = (
            [torch.cat(p) for p in zip(*self._mine_false_proposals(data.teachers[0]), strict=True)]
            if data.teachers
            else []
        )

    @torch.no_grad()
    def _mine_false_proposals(self, proposal_network: Network, size: int = 192) -> Iterator[tuple[Tensor, ...]]:
        """Yield the scenes, centers, axes and mirrors of the highest-scoring proposals that contain no face."""
        scenes, cells = self.scenes, size // output_layout.PROPOSAL_STRIDE
        rounds = 24 if scenes.images.is_cuda else 5
        for rows in torch.split(torch.arange(len(scenes.images)).repeat(rounds), 256):
            count, is_empty = len(rows), ~scenes.present[rows].any(1, keepdim=True)
            transforms = (
                CropBatch.from_squares(scenes.sample_positions(rows), sample_log_uniform(count, 0.5, 1.5))
                .jitter(0, 0, 0.15)
                .random_flip()
            )
            transforms = transforms.jitter(0, 0, 2, is_empty & sample_bernoulli(count, 0.6))
            canvas = random_lighting(transforms.extract(scenes.images[rows], size), harsh_probability=0)
            with (
                torch.compiler.set_stance("force_eager"),
                torch.autocast(canvas.device.type, torch.bfloat16, canvas.is_cuda),
            ):
                proposals = proposal_network(canvas).float()
            peaks = torch.where(
                proposals[:, 0] == F.max_pool2d(proposals[:, 0], 3, 1, 1), proposals[:, 0], -99
            ).flatten(1)
            for cell in peaks.topk(4).indices.T:
                logit, x, y, log_size = proposals.flatten(2)[torch.arange(count), :, cell].split(1, 1)
                center = transforms.to_image(get_pixel_grid(cells)[0, cell, None] + torch.complex(x, y) / cells)
                crop = CropBatch(
                    center, transforms.axis * log_size.exp() / cells * REFINEMENT_CROP_SCALE, transforms.mirror
                )
                keep = ((logit > -2.5) & scenes.is_face_free(rows, crop) & (is_empty | (logit < 1.5)))[
                    :, 0
                ]  # a high logit may be an unlabeled face
                yield rows[keep], crop.center[keep], crop.axis[keep], crop.mirror[keep]

    def sample_negatives(self, count: int) -> tuple[Tensor, Tensor]:
        """Return crops of backgrounds, false proposals and decoys, and whether each is certainly face-free."""
        size, decoy_count = self.network.shape["size"], count // 5
        backgrounds, usable = self.sample_backgrounds(count, size)
        ovals = CropBatch.from_squares(
            sample_points(decoy_count, 0.04), sample_log_uniform(decoy_count, 0.55, 0.8)
        ).jitter(0, 0, 0.2)
        decoys = self.paste_heads(
            backgrounds[:decoy_count], self.sample_decoys(decoy_count, size), ovals, sample_bernoulli(decoy_count, 0.85)
        )
        decoys = draw_masks(decoys, ovals.to_image(self.template), sample_bernoulli(decoy_count, 0.25))
        parts = [
            draw_occluder(
                decoys,
                ovals,
                torch.polar(torch.ones(decoy_count, 1), sample_uniform(decoy_count, 0, 6.3)),
                sample_uniform(decoy_count, -0.1, 0.4),
                sample_bernoulli(decoy_count, 0.25),
            )
        ]
        parts[0] = random_backdrop(parts[0], ovals, 0.25)
        if self._false_proposals and self.scenes is self._training_scenes:
            rows, *crop_fields = (
                part[indices]
                for indices in [torch.randint(len(self._false_proposals[0]), (count // 2,))]
                for part in self._false_proposals
            )
            parts.append(CropBatch(*crop_fields).jitter(0.05, 0.15, 0.2).extract(self.scenes.images[rows], size))
            usable[decoy_count : decoy_count + count // 2] = True
        synthetic = torch.cat(parts)
        crops = random_backlight(torch.cat([synthetic, backgrounds[len(synthetic) :]]), 0.15)
        return random_lighting(random_blur(crops, 0.25), harsh_probability=0.15), usable

    def sample_positives(self, count: int) -> tuple[Tensor, ...]:
        """Return face crops, landmarks, whether those are exact, and boxes, mask labels and angles (NaN if unknown)."""
        scenes, portraits, size = self.scenes, self.portraits, self.network.shape["size"]

        def sample_crops(faces: CropBatch) -> CropBatch:
            return (
                faces.scale_by(REFINEMENT_CROP_SCALE)
                .jitter(0.075, 0.2, 0.3, sample_uniform(len(faces.axis), 0.1, 1.1))
                .random_flip()
            )

        scene_count = count // 3
        scene, face_index = self.sample_scene_faces(scene_count)
        points = scenes.landmarks[scene, face_index]
        transforms = sample_crops(CropBatch.from_landmarks(points))
        box_size = torch.view_as_real(scenes.box_size[scene, face_index]) / transforms.axis.abs()
        box_center = torch.view_as_real(transforms.to_crop(scenes.box_center[scene, face_index, None]))[:, 0]
        from_scenes = (
            *(
                transforms.extract(scenes.images[scene], size),
                transforms.transform_landmarks(points),
                sample_bernoulli(scene_count, 1),
            ),
            *(
                torch.cat([box_center, box_size.log()], 1),
                scenes.masked[scene, face_index, None],
                torch.full((scene_count, 2), math.nan),
            ),
        )

        face_count = count - scene_count
        rows, masked, excludes_mouth = (
            sample_indices(self.face_weights, face_count),
            sample_bernoulli(face_count, 0.17),
            sample_bernoulli(face_count, 0.05),
        )
        transforms, has_landmarks = sample_crops(portraits.get_aligned_crops(rows)), portraits.has_landmarks[rows]
        masked, excludes_mouth = masked & has_landmarks, excludes_mouth & has_landmarks & ~masked
        crops = transforms.extract(
            portraits.images[rows], size, sample_image_borders(portraits.get_aligned_crops(rows), 0.25, excludes_mouth)
        )
        landmarks = transforms.transform_landmarks(portraits.landmarks[rows])
        blended = self.paste_heads(
            self.sample_backgrounds(face_count, size)[0],
            crops,
            CropBatch.from_landmarks(landmarks),
            sample_bernoulli(face_count, 1),
        )
        crops = draw_masks(
            torch.where(per_image(sample_bernoulli(face_count, 0.35) & ~excludes_mouth), blended, crops),
            landmarks,
            masked,
        )
        yaw, pitch = portraits.angles[rows].tensor_split(2, 1)
        angles = torch.cat([torch.where(transforms.mirror, -yaw, yaw), pitch], 1) / output_layout.ANGLE_UNIT_DEGREES
        from_portraits = (
            crops,
            landmarks,
            has_landmarks,
            torch.full((face_count, 4), math.nan),
            (masked | excludes_mouth).float(),
            angles,
        )
        return tuple(torch.cat(pair) for pair in zip(from_scenes, from_portraits, strict=True))

    def sample_rotated_faces(self, count: int) -> Tensor:
        """Return sideways and upside-down faces. They are negatives, since emotion models assume upright faces."""
        rows = sample_indices(self.portrait_weights, count)
        faces = self.portraits.get_aligned_crops(rows).scale_by(
            torch.polar(torch.ones(count, 1), sample_uniform(count, 1.45, 2 * math.pi - 1.45))
        )
        transforms = faces.scale_by(REFINEMENT_CROP_SCALE).jitter(0.075, 0.2, 0).random_flip()
        return transforms.extract(self.portraits.images[rows], self.network.shape["size"])

    def compute_loss(self, count: int) -> Tensor:
        face_count, size = 5 * count // 8, self.network.shape["size"]
        crops, landmarks, has_exact_landmarks, box, masked, angles = self.sample_positives(face_count)
        # An occluder hides the mouth (labeled masked), half of the rest (covered), or only an edge (neither).
        is_occluded, is_from_below, is_slight = (
            sample_bernoulli(face_count, 0.2) & (masked != 1) & has_exact_landmarks,
            sample_bernoulli(face_count, 0.2),
            sample_bernoulli(face_count, 0.3),
        )
        angle = torch.where(
            is_from_below, sample_uniform(face_count, -0.15, 0.15) + math.pi / 2, sample_uniform(face_count, -3.6, 0.45)
        )
        distance = torch.where(
            is_slight,
            sample_uniform(face_count, 0.33, 0.6),
            torch.where(is_from_below, sample_uniform(face_count, 0, 0.14), sample_uniform(face_count, -0.08, 0.08)),
        )
        distance, points = distance + (is_from_below & is_slight) * 0.1, CropBatch.from_landmarks(landmarks)
        crops = draw_occluder(crops, points, torch.polar(torch.ones(face_count, 1), angle), distance, is_occluded)
        covered = is_occluded & ~is_from_below & ~is_slight
        masked = torch.where(is_occluded & is_from_below & ~is_slight, 1, torch.where(covered, math.nan, masked))
        crops = random_harsh_light(random_blur(random_erase(crops, 0.12), 0.25), points, 0.09)

        backgrounds, usable = self.sample_negatives(2 * count)
        parts = torch.cat(
            [self.sample_face_parts(count // 24 + 1, size, 0.25, 0.6)[0], self.sample_rotated_faces(count // 16)]
        )
        crops = torch.cat([crops, random_lighting(random_blur(parts, 0.25), harsh_probability=0.2)])
        outputs = self.network(torch.cat([crops, self.mine_hard_negatives(backgrounds, usable, count - len(crops))]))

        face_loss = binary_cross_entropy(outputs[:, output_layout.FACE], (torch.arange(count) < face_count).float())
        faces: Tensor = outputs[:face_count]
        landmark_loss = compute_masked_mean(
            (faces[:, output_layout.LANDMARKS] - torch.view_as_real(landmarks).flatten(1)).abs(), has_exact_landmarks
        )
        box_loss, angle_loss = (
            compute_masked_mean((faces[:, part] - expected.nan_to_num()).abs(), ~expected.isnan())
            for part, expected in ((output_layout.BOX, box), (output_layout.ANGLES, angles))
        )
        mask_loss = binary_cross_entropy(faces[:, output_layout.MASKED, None], masked.nan_to_num(), reduction="none")
        occlusion_loss = compute_masked_mean(mask_loss, ~masked.isnan()) + binary_cross_entropy(
            faces[:, output_layout.COVERED, None], covered.float()
        )
        return 4 * face_loss + 25 * landmark_loss + 3 * box_loss + 6 * angle_loss + occlusion_loss / 2
