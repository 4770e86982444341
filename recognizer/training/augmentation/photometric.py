"""Random lighting, blur and sensor noise. Images are float [N, C, H, W], from 0 to 255."""

import torch
import torch.nn.functional as F
from torch import Tensor

from recognizer.training.augmentation.geometric import (
    CropBatch,
    get_pixel_grid,
    sample_bernoulli,
    sample_log_uniform,
    sample_points,
    sample_uniform,
)

MIN_MEAN_LEVEL = 6
"""The lowest mean gray level to which a face is dimmed."""


def per_image(values: Tensor) -> Tensor:
    """Reshape [N, 1] values so that they broadcast over whole images."""
    return values[:, :, None, None]


def sample_smooth_noise(count: int, size: int, cell_count: int) -> Tensor:
    """Return [count, 1, size, size] noise, interpolated from `cell_count` samples a side."""
    return F.interpolate(
        torch.randn(count, 1, cell_count, cell_count), (size, size), mode="bilinear", align_corners=True
    )


def random_blur(images: Tensor, probability: float) -> Tensor:
    """Blur some images by downscaling and upscaling them."""
    count, size = len(images), images.shape[-1]
    for factor, fraction in ((2, 0.75), (3, 0.25)):
        downscaled = F.interpolate(images, size // factor, mode="area")
        strength = per_image(sample_bernoulli(count, probability * fraction) * sample_uniform(count, 0.4, 1))
        images = images.lerp(F.interpolate(downscaled, size, mode="bilinear"), strength)
    return images


def _measure_center_level(images: Tensor) -> Tensor:
    """Return the [N, 1] mean gray level of each image's central ninth."""
    center = slice(images.shape[-1] // 3, -images.shape[-1] // 3)
    return images[..., center, center].mean((1, 2, 3))[:, None]


def _limit_gains(images: Tensor, gains: Tensor) -> Tensor:
    """Return `gains`, raised where they would dim an image below `MIN_MEAN_LEVEL`."""
    return per_image(gains.maximum((MIN_MEAN_LEVEL / _measure_center_level(images)).clamp(max=1)))


def random_side_light(images: Tensor, faces: CropBatch, probability: float) -> Tensor:
    """Put one side of some faces in deep shadow."""
    count, points = len(images), faces.to_crop(get_pixel_grid(images.shape[-1]))
    gradient = torch.polar(sample_log_uniform(count, 6, 80), torch.randn(count, 1) * 0.3) * torch.randn(count, 1).sign()
    shadow = ((points - sample_points(count, 0.1)) * gradient).real.sigmoid() * sample_bernoulli(count, probability)
    return images * (1 - shadow * (1 - sample_log_uniform(count, 0.08, 0.5))).view(count, 1, *images.shape[2:])


def random_backdrop(images: Tensor, faces: CropBatch, probability: float) -> Tensor:
    """Replace the background of some heads by a plain level: a photo's border, or a window that underexposes them."""
    count, points = len(images), faces.to_crop(get_pixel_grid(images.shape[-1]))
    selected, is_window = sample_bernoulli(count, probability), sample_bernoulli(count, 0.6)
    x, y = points.real.abs(), points.imag
    exponent = torch.where(is_window, sample_uniform(count, 2, 3), sample_log_uniform(count, 3, 16))
    head = (x / sample_uniform(count, 0.42, 0.62)) ** exponent
    head = head + ((y + is_window * 0.1).abs() / sample_uniform(count, 0.5, 0.8)) ** exponent
    body_width = sample_uniform(count, 0.25, 0.4) + (y - sample_uniform(count, 0.6, 1)).clamp(min=0) * 4
    body = (x / body_width).where(is_window & (y > 0), 9)
    foreground = ((1 - torch.minimum(head ** (1 / exponent), body)) * sample_log_uniform(count, 8, 60)).clamp(0, 1)
    level = torch.where(is_window, sample_uniform(count, 170, 400), sample_uniform(count, -40, 280).clamp(min=0))
    exposed = images * _limit_gains(images, torch.where(selected & is_window, sample_log_uniform(count, 0.08, 0.6), 1))
    opacity = ((1 - foreground) * selected).view(count, 1, *images.shape[2:])
    return exposed.lerp(per_image(level).expand_as(exposed), opacity).clamp(max=255)


def random_backlight(images: Tensor, probability: float) -> Tensor:
    """Saturate the brighter parts of some images, which leaves silhouettes of arbitrary shape."""
    count = len(images)
    excess = images - images.mean((2, 3), keepdim=True) * per_image(sample_uniform(count, 0.7, 1.2))
    opacity = (excess / 10).clamp(0, 1) * per_image(sample_bernoulli(count, probability))
    return images.lerp(per_image(sample_uniform(count, 190, 255)), opacity)


def random_harsh_light(images: Tensor, faces: CropBatch, probability: float) -> Tensor:
    """Apply side light and a backdrop with `probability` each, and a bad exposure with twice that."""
    images = random_backdrop(random_side_light(images, faces, probability), faces, probability)
    return random_lighting(images, harsh_probability=2 * probability)


def random_lighting(images: Tensor, harsh_probability: Tensor | float) -> Tensor:
    """Vary gamma, shading, exposure and noise. A harsh image is overexposed, underexposed, or half of each."""
    count, size = len(images), images.shape[-1]
    is_harsh = sample_bernoulli(count, harsh_probability)
    levels = (images / 255).clamp(1e-3, 1) ** per_image(sample_log_uniform(count, 0.65, 1.6))
    shading_deviation = sample_uniform(count, 0, 0.22) + (is_harsh & sample_bernoulli(count, 0.4)) * sample_uniform(
        count, 0, 0.8
    )
    log_shading = per_image(shading_deviation) * sample_smooth_noise(count, size, 3)
    gradient = torch.polar(sample_log_uniform(count, 3, 50), sample_uniform(count, 0, 6.3))
    shadow_edge = ((get_pixel_grid(size) - sample_points(count, 0.3)) * gradient).real.sigmoid()
    has_shadow_edge = is_harsh & sample_bernoulli(count, 0.3)
    log_gain = torch.lerp(sample_uniform(count, -2, -0.3), sample_uniform(count, 0, 1.2), shadow_edge)
    levels = 255 * levels * (log_shading + (has_shadow_edge * log_gain).view(count, 1, size, size)).exp()
    harsh_gain = torch.where(
        sample_bernoulli(count, 0.5), sample_log_uniform(count, 1.1, 2.6), sample_log_uniform(count, 0.06, 0.5)
    )
    levels = levels * _limit_gains(
        levels, torch.where(is_harsh & ~has_shadow_edge, harsh_gain, sample_log_uniform(count, 0.55, 1.15))
    )
    noise_deviation = sample_uniform(count, 0, 1) ** 3 * 5 + is_harsh * sample_uniform(count, 0, 1.5)
    noise_deviation = noise_deviation.minimum(_measure_center_level(levels) / 10)
    return (levels + per_image(noise_deviation) * torch.randn_like(levels)).clamp(0, 255).round()
