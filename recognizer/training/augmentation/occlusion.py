"""Random masks, glasses and other occluders for training. Evaluation has a mask renderer of its own."""

import torch
from torch import Tensor

from recognizer.training.augmentation.geometric import (
    CropBatch,
    get_pixel_grid,
    sample_bernoulli,
    sample_log_uniform,
    sample_points,
    sample_uniform,
)
from recognizer.training.augmentation.photometric import per_image, sample_smooth_noise


def _sample_texture(points: Tensor, size: int) -> Tensor:
    """Return a shaded fabric of any level, sometimes with pleats, a print, a valve or a nose clip."""
    count = len(points)
    curved = points + 1j * sample_uniform(count, -1, 1) * points.real**2
    wave_vector = torch.polar(
        sample_log_uniform(count, 20, 110), torch.randn(count, 1) * sample_log_uniform(count, 0.05, 2)
    )
    pleats = ((curved * wave_vector).imag + sample_uniform(count, 0, 6.3)).sin()
    pleats = torch.where(sample_bernoulli(count, 0.5), pleats, -(pleats.clamp(min=0) ** 4) * 2)
    texture = sample_uniform(count, 10, 250) + sample_bernoulli(count, 0.5) * sample_uniform(count, 0, 30) * pleats
    texture = (texture + (points * sample_points(count, 35)).real).view(count, 1, size, size)
    texture = texture + per_image(sample_uniform(count, 0, 1) ** 2 * 25) * sample_smooth_noise(count, size, 6)
    pattern = (sample_smooth_noise(count, size, 14) * per_image(sample_log_uniform(count, 0.5, 6))).tanh()
    texture = texture + per_image(sample_bernoulli(count, 0.3) * sample_uniform(count, 0, 70)) * pattern
    for center, deviation in ((0.3j, 0.09), (0.08j, 0.03)):  # the valve and the clip must not pass for mouth and nose
        offsets = points - center - sample_points(count, deviation)
        radius = torch.hypot(
            offsets.real / sample_uniform(count, 0.05, 0.2), offsets.imag / sample_uniform(count, 0.02, 0.12)
        )
        opacity = ((1 - radius) * 6).clamp(0, 1) * sample_bernoulli(count, 0.25)
        detail = sample_uniform(count, -130, 70) + sample_uniform(count, 0, 40) * (radius * 7).sin()
        texture = texture + (opacity * detail).view_as(texture)
    falloff = (3.5 * (points - 0.25j - sample_points(count, 0.1)).abs() ** 2).clamp(max=0.7)
    return (texture * (1 - sample_uniform(count, 0, 1) ** 2 * falloff).view_as(texture)).clamp(0, 255)


def _fill_shape(crops: Tensor, points: Tensor, signed_distance: Tensor, faces: CropBatch, selected: Tensor) -> Tensor:
    """Draw a random texture where `signed_distance`, in face widths, is positive."""
    size = crops.shape[-1]
    opacity = (signed_distance * faces.axis.abs() * size + 0.5).clamp(0, 1) * selected
    return crops.lerp(_sample_texture(points, size), opacity.view(crops.shape))


def draw_masks(crops: Tensor, landmarks: Tensor, selected: Tensor) -> Tensor:
    """Draw a mask of random shape, with straps, on the `selected` faces. `landmarks` are in crop coordinates."""
    count, faces = len(crops), CropBatch.from_landmarks(landmarks)
    points, nose = faces.to_crop(get_pixel_grid(crops.shape[-1])), faces.to_crop(landmarks[:, 2:3])
    x, y = (points.real - nose.real * sample_uniform(count, -0.4, 0.4)).abs(), points.imag
    nose_distance = (points.real - nose.real * 0.7).abs().clamp(max=0.45) / 0.45
    top = sample_uniform(count, -0.05, 0.09) + sample_uniform(count, -0.02, 0.13) * nose_distance ** sample_log_uniform(
        count, 0.6, 2
    )
    width, height, exponent = (
        sample_uniform(count, 0.33, 0.54),
        sample_uniform(count, 0.36, 0.58),
        sample_uniform(count, 1.6, 4),
    )
    radius = ((x / width) ** exponent + ((y - 0.15).clamp(min=0) / height) ** exponent) ** (1 / exponent)
    mask = torch.minimum(y - top, (1 - radius) * 0.4)
    strap = sample_uniform(count, -0.01, 0.014) - (y - top - 0.01 + (x - width) * sample_uniform(count, 0.3, 1.2)).abs()
    strap = torch.where((x > width - 0.02) & (x < 0.56), strap, -1)
    return _fill_shape(crops, points, torch.maximum(mask, strap), faces, selected)


def draw_occluder(crops: Tensor, faces: CropBatch, direction: Tensor, distance: Tensor, selected: Tensor) -> Tensor:
    """Occlude what lies more than `distance` face widths from each face's center, along the unit `direction`."""
    count, size = len(crops), crops.shape[-1]
    points = faces.to_crop(get_pixel_grid(size))
    rotated = points / direction
    edge_noise = sample_smooth_noise(count, size, 7).view(count, -1) * sample_uniform(count, 0, 1) ** 2 * 0.05
    inside = rotated.real - distance - sample_uniform(count, 0, 1) ** 2 * 0.7 * rotated.imag**2 + edge_noise
    inside = torch.minimum(inside, sample_uniform(count, 0.5, 1.4) - torch.maximum(rotated.real, rotated.imag.abs()))
    return _fill_shape(crops, points, inside, faces, selected)


def random_erase(crops: Tensor, probability: float) -> Tensor:
    """Fill a small rotated rectangle in some crops, like a finger or a strand of hair."""
    count, size = len(crops), crops.shape[-1]
    rotation = torch.polar(torch.ones(count, 1), sample_uniform(count, 0, 3.2))
    offsets = (get_pixel_grid(size) - sample_points(count, 0.25)) * rotation
    inside = (offsets.real.abs() < sample_uniform(count, 0.03, 0.14)) & (
        offsets.imag.abs() < sample_uniform(count, 0.06, 0.25)
    )
    inside = (inside & sample_bernoulli(count, probability)).view(count, 1, size, size)
    fill = per_image(sample_uniform(count, 0, 255)) + 15 * sample_smooth_noise(count, size, 8)
    return torch.where(inside, fill.clamp(0, 255), crops)


def draw_opaque_glasses(crops: Tensor, faces: CropBatch, selected: Tensor) -> Tensor:
    """Draw two opaque lenses and a bridge on the `selected` faces. Most are dark, and some are mirrored."""
    count, size = len(crops), crops.shape[-1]
    points = faces.to_crop(get_pixel_grid(size)) - sample_points(count, 0.01)
    x, y = points.real.abs() - sample_uniform(count, 0.19, 0.23), points.imag - sample_uniform(count, -0.1, -0.06)
    exponent = sample_uniform(count, 2, 5)
    radius = (
        (x / sample_uniform(count, 0.13, 0.21)).abs() ** exponent
        + (y / sample_uniform(count, 0.08, 0.15)).abs() ** exponent
    ) ** (1 / exponent)
    bridge = torch.minimum(sample_uniform(count, 0, 0.03) - (y + 0.04).abs(), 0.47 - points.real.abs())
    opacity = (torch.maximum((1 - radius) * 0.12, bridge) * size + 0.5).clamp(0, 1) * selected
    level = torch.where(sample_bernoulli(count, 0.8), sample_uniform(count, 0, 50), sample_uniform(count, 50, 220))
    reflection = per_image(sample_uniform(count, 0, 1) ** 3 * 40) * sample_smooth_noise(count, size, 12)
    return crops.lerp((per_image(level) + reflection).clamp(0, 255), opacity.view(crops.shape))
