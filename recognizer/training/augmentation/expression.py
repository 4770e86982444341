"""Synthetic expressions: frowns drawn on neutral faces, and winks assembled from two frames of a blink."""

import torch
from torch import Tensor

from recognizer.geometry import LANDMARK_TEMPLATE
from recognizer.training.augmentation.geometric import (
    CropBatch,
    compute_gaussian,
    get_pixel_grid,
    sample_points,
    sample_uniform,
    warp_images,
)


def draw_frown(crops: Tensor, faces: CropBatch, intensity: Tensor) -> Tensor:
    """Pull the inner brows down and together, with furrows between them, by an [N, 1] `intensity` from 0 to 1.

    The studio portraits in the data are all neutral or smiling. Without this, a network learns that a studio means
    neutral.
    """
    count, points = len(crops), faces.to_crop(get_pixel_grid(crops.shape[-1]))
    symmetric = torch.complex(points.real.abs(), points.imag)
    brow_size = sample_uniform(count, 0.1, 0.17), sample_uniform(count, 0.07, 0.1)
    brow = compute_gaussian(symmetric, 0.11 - 0.2j + sample_points(count, 0.01), *brow_size)
    direction = torch.complex(
        points.real.sign() * sample_uniform(count, 0.005, 0.025), -sample_uniform(count, 0.035, 0.06).expand_as(brow)
    )
    furrows = compute_gaussian(
        symmetric, sample_uniform(count, 0, 0.035) - 0.17j, 0.018, sample_uniform(count, 0.04, 0.08)
    )
    shading = 1 - intensity * furrows * sample_uniform(count, 0, 0.3)
    return warp_images(crops, (intensity * brow * direction * faces.axis)[:, None]) * shading.view_as(crops)


def compute_eye_opacity(faces: CropBatch, size: int, on_image_right: Tensor) -> Tensor:
    """Return the [N, 1, size, size] soft mask of one eye, for pasting it from another frame."""
    eye = torch.where(on_image_right, complex(LANDMARK_TEMPLATE[1]), complex(LANDMARK_TEMPLATE[0]))
    opacity = 3 * compute_gaussian(faces.to_crop(get_pixel_grid(size)), eye, 0.115, 0.08)
    return opacity.clamp(max=1).view(-1, 1, size, size)
