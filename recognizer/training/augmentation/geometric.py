"""Batched random crops. Everything runs on the training device, so that data loading never stalls a GPU.

Points are complex. Image and crop coordinates run from -0.5 to 0.5, as in `recognizer.geometry`.
"""

from dataclasses import dataclass
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from recognizer.geometry import ALIGNMENT_MATRIX, EYE_SHIFT, EYE_SIZE

DISPLACEMENT_GRID_SIZE = 16
"""Side of the coarse grid on which a displacement field is defined."""


def sample_uniform(count: int, low: float, high: float) -> Tensor:
    """Return [count, 1] uniform random numbers. Like every sample here, they are on torch's default device."""
    return torch.empty(count, 1).uniform_(low, high)


def sample_log_uniform(count: int, low: float, high: float) -> Tensor:
    return low * (high / low) ** torch.rand(count, 1)


def sample_bernoulli(count: int, probability: Tensor | float) -> Tensor:
    return torch.rand(count, 1) < probability


def sample_points(count: int, deviation: float) -> Tensor:
    """Return [count, 1] normally distributed points around zero."""
    return torch.view_as_complex(torch.randn(count, 1, 2) * deviation)


def sample_indices(cumulative_weights: Tensor, count: int) -> Tensor:
    """Return `count` indices, each with a probability proportional to its weight."""
    positions = torch.rand(count, dtype=cumulative_weights.dtype) * cumulative_weights[-1]
    return torch.searchsorted(cumulative_weights, positions, right=True).clamp(max=len(cumulative_weights) - 1)


def get_pixel_grid(size: int) -> Tensor:
    """Return the [1, size²] pixel centers of a crop."""
    return _build_pixel_grid(size, torch.empty(0).device)


@cache
def _build_pixel_grid(size: int, device: torch.device) -> Tensor:
    steps = (torch.arange(size, device=device) + 0.5) / size - 0.5
    return torch.complex(steps.expand(size, -1), steps[:, None].expand(-1, size)).reshape(1, -1)


@cache
def _get_alignment_matrix(device: torch.device) -> Tensor:
    return torch.tensor(ALIGNMENT_MATRIX, dtype=torch.complex64, device=device)


@dataclass(frozen=True)
class CropBatch:
    """One square crop per image: [N, 1] centers, top-edge vectors and horizontal flips."""

    center: Tensor
    axis: Tensor
    mirror: Tensor

    @classmethod
    def from_squares(cls, center: Tensor, axis: Tensor) -> CropBatch:
        return cls(center, axis + 0j, torch.zeros_like(center, dtype=torch.bool))

    @classmethod
    def from_landmarks(cls, landmarks: Tensor) -> CropBatch:
        """Return the aligned face crops for [N, 5] landmarks."""
        fitted = (landmarks[:, :, None] * _get_alignment_matrix(landmarks.device)).sum(1)
        return cls.from_squares(fitted[:, :1], fitted[:, 1:])

    @classmethod
    def from_eye_landmarks(cls, landmarks: Tensor, use_right_eye: Tensor) -> CropBatch:
        """Return the crop of the eye on the image's left, or where `use_right_eye` the other eye's mirrored crop."""
        face = cls.from_landmarks(landmarks)
        eye = torch.where(use_right_eye, landmarks[:, 1:2], landmarks[:, :1])
        center = cls(eye, face.axis, use_right_eye).to_image(torch.full_like(eye, EYE_SHIFT))
        return cls(center, face.axis * EYE_SIZE, use_right_eye)

    def _apply_mirror(self, points: Tensor) -> Tensor:
        x = torch.where(self.mirror, -points.real, points.real)
        return torch.complex(x, points.imag.expand(len(self.axis), -1))

    def to_image(self, points: Tensor) -> Tensor:
        return self.center + self.axis * self._apply_mirror(points)

    def to_crop(self, points: Tensor) -> Tensor:
        return self._apply_mirror((points - self.center) / self.axis)

    def transform_landmarks(self, landmarks: Tensor) -> Tensor:
        """Return [N, 5] landmarks in crop coordinates, with left and right exchanged in a mirrored crop."""
        points = self.to_crop(landmarks)
        swapped = torch.cat([points[:, :2].flip(1), points[:, 2:3], points[:, 3:].flip(1)], 1)
        return torch.where(self.mirror, swapped, points)

    def scale_by(self, factor: Tensor | float) -> CropBatch:
        return CropBatch(self.center, self.axis * factor, self.mirror)

    def jitter(self, shift: float, zoom: float, rotation: float, strength: Tensor | float = 1) -> CropBatch:
        """Perturb the crops. The standard deviations are in crop widths, log size and radians."""
        count = len(self.axis)
        log_scale, angle = torch.randn(count, 1) * zoom * strength, torch.randn(count, 1) * rotation * strength
        center = self.center + self.axis * sample_points(count, shift) * strength
        return CropBatch(center, self.axis * torch.polar(log_scale.exp(), angle), self.mirror)

    def relative_to(self, parents: CropBatch) -> CropBatch:
        """Treat these crops as given in the coordinates of the unmirrored `parents`, and return them in the images."""
        return CropBatch(parents.to_image(self.center), parents.axis * self.axis, self.mirror)

    def random_flip(self) -> CropBatch:
        return CropBatch(self.center, self.axis, self.mirror ^ sample_bernoulli(len(self.axis), 0.5))

    def select_where(self, condition: Tensor, other: CropBatch) -> CropBatch:
        """Return these crops where `condition` holds, and `other` elsewhere."""
        pairs = (self.center, other.center), (self.axis, other.axis), (self.mirror, other.mirror)
        return CropBatch(*(torch.where(condition, first, second) for first, second in pairs))

    def extract(
        self, images: Tensor, size: int, borders: Tensor | None = None, displacement: Tensor | None = None
    ) -> Tensor:
        """Return [N, C, size, size] crops of [N, H, W] or [N, C, H, W] images: `extract_crop` for a batch.

        `borders` [N, 2, 2] gives the lowest and highest x and y at which each image is treated as ending.
        `displacement` [N, DISPLACEMENT_GRID_SIZE²] is added to the sampling positions, in crop coordinates.
        """
        steps = get_pixel_grid(2 * size)[:, : 2 * size].real
        top_row = self.center + self.axis * torch.where(self.mirror, -steps, steps)
        grid = torch.view_as_real(2 * top_row)[:, None] + torch.view_as_real(2j * self.axis * steps)[:, :, None]
        if displacement is not None:
            field = torch.view_as_real(2 * self.axis * self._apply_mirror(displacement))
            field = field.unflatten(1, (DISPLACEMENT_GRID_SIZE, -1)).permute(0, 3, 1, 2)
            grid += F.interpolate(field, 2 * size, mode="bilinear").permute(0, 2, 3, 1)
        if borders is not None:
            for axis in (0, 1):
                grid[..., axis].clamp_(*(2 * borders[:, :, axis, None, None]).unbind(1))
        channels = images[:, None] if images.ndim == 3 else images
        return F.avg_pool2d(F.grid_sample(channels.float(), grid, padding_mode="border", align_corners=False), 2)


def sample_image_borders(faces: CropBatch, probability: float, excludes_mouth: Tensor | None = None) -> Tensor:
    """Return `borders` that crop some faces tightly, so that a replicated border does not identify the dataset.

    Where `excludes_mouth`, the image ends above the mouth.
    """
    count = len(faces.axis)
    distances = torch.empty(count, 2, 2).uniform_(0.34, 0.6) * faces.axis.abs()[:, :, None]
    distances = torch.where(sample_bernoulli(count, probability)[:, :, None], distances, 9)
    if excludes_mouth is not None:
        above_mouth = sample_uniform(count, 0.06, 0.25) * faces.axis.abs()
        distances[:, 1, 1:] = torch.where(excludes_mouth, above_mouth, distances[:, 1, 1:])
    center = torch.view_as_real(faces.center)
    return torch.cat([center - distances[:, :1], center + distances[:, 1:]], 1)


def sample_elastic_displacement(deviation: Tensor) -> Tensor:
    """Return a smooth random `displacement` of [N, 1] `deviation` crop widths, which changes a face's proportions."""
    control_points = torch.randn(len(deviation), 2, 3, 3) * deviation[:, :, None, None]
    field = F.interpolate(control_points, DISPLACEMENT_GRID_SIZE, mode="bilinear", align_corners=True).flatten(2)
    return torch.complex(field[:, 0], field[:, 1])


def _estimate_depth(points: Tensor) -> Tensor:
    """Return the depth of a generic face in an aligned crop, in crop widths in front of the eyes."""
    x, y = points.real, points.imag
    head = 0.4 * (-((x / 0.47).abs() ** 2.5) - ((y - 0.03) / 0.8) ** 2).exp()
    return head + 0.12 * (-((x / 0.1) ** 2) - ((y - 0.1) / 0.15) ** 2).exp() - 0.345


def compute_rotation_displacement(yaw: Tensor, pitch: Tensor) -> Tensor:
    """Return the `displacement` that turns an aligned frontal face by [N, 1] angles in radians, and realigns it.

    The projection of a generic depth map is inverted by damped fixed-point iteration.
    """
    grid = get_pixel_grid(DISPLACEMENT_GRID_SIZE)
    projected = grid * (0.5 * yaw.cos() + 0.5 * pitch.cos())
    source = grid.expand(len(yaw), -1)
    for _ in range(5):
        depth = _estimate_depth(source)
        x, y = (projected.real - depth * yaw.sin()) / yaw.cos(), (projected.imag + depth * pitch.sin()) / pitch.cos()
        source = source + 0.6 * (torch.complex(x, y) - source)
    return source - grid


def warp_images(images: Tensor, displacement: Tensor) -> Tensor:
    """Warp each channel of [N, C, S, S] images by its own [N, C, S²] displacement, in crop widths."""
    size = images.shape[-1]
    grid = torch.view_as_real(2 * (get_pixel_grid(size) + displacement)).view(-1, size, size, 2)
    return F.grid_sample(images.reshape(-1, 1, size, size), grid, padding_mode="border", align_corners=False).view(
        images.shape
    )


def compute_gaussian(points: Tensor, center: Tensor | complex, width: Tensor | float, height: Tensor | float) -> Tensor:
    """Return an axis-aligned Gaussian with peak 1 at `center`."""
    offsets = points - center
    return (-((offsets.real / width) ** 2) - (offsets.imag / height) ** 2).exp()
