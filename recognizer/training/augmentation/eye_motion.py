"""Synthetic head, brow and eyelid motion for an eye's last half second, and the events that a sensor would report.

Points and displacements are complex, in crop widths. An age is in seconds before the present.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from recognizer.geometry import EYE_SHIFT, EYE_SIZE
from recognizer.seen.event_simulator import DARK_OFFSET
from recognizer.training.augmentation.geometric import (
    sample_bernoulli,
    sample_log_uniform,
    sample_points,
    sample_uniform,
    warp_images,
)
from recognizer.training.augmentation.photometric import per_image

PUPIL_POSITION = -EYE_SHIFT / EYE_SIZE
BLINK_PROBABILITY = 0.12
NO_BLINK_AGE = 9.0
TRACKING_RESIDUAL = 0.15
"""Fraction of the head's translation that remains in a crop that tracks the eye."""


def get_eyelid_displacement(points: Tensor) -> Tensor:
    """Return the displacement that pulls the upper eyelid over the eye, at `points` of an aligned eye crop."""
    x, y = (points - PUPIL_POSITION).real, (points - PUPIL_POSITION).imag
    profile = torch.minimum((y + 0.15) / 0.2, (0.09 - y) / 0.04).clamp(min=0)
    return -0.125j * profile * (-((x / 0.2) ** 4)).exp()


def get_brow_displacement(points: Tensor) -> Tensor:
    """Return the displacement that raises the brow by one crop width."""
    return 1j * (-((((points - PUPIL_POSITION).imag + 0.3) / 0.2) ** 2)).exp()


class EyeMotion(NamedTuple):
    """Motion that is added to the frames of N eyes. At age 0 only a blink displaces anything."""

    brow: Tensor
    eyelid: Tensor
    """[N, 1, S²] displacements of the earlier brow and of a closed eyelid."""
    translation: Tensor
    jitter: Tensor
    end_age: Tensor
    duration: Tensor
    blink_age: Tensor
    blink_duration: Tensor

    @classmethod
    def from_random(cls, points: Tensor, brow_offset: Tensor, allows_blink: Tensor) -> EyeMotion:
        """`points` are the pixels in aligned-crop coordinates. `brow_offset` [N, 1] is how much higher the brow was."""
        count = len(points)
        blinks = allows_blink & sample_bernoulli(count, BLINK_PROBABILITY)
        return cls(
            brow=(brow_offset * get_brow_displacement(points))[:, None],
            eyelid=get_eyelid_displacement(points)[:, None],
            translation=sample_points(count, 1) * sample_log_uniform(count, 0.004, 0.1) * sample_bernoulli(count, 0.8),
            jitter=sample_log_uniform(count, 0.0005, 0.012) * sample_bernoulli(count, 0.4),
            end_age=sample_uniform(count, -0.3, 0.15).clamp(min=0),
            duration=sample_uniform(count, 0.12, 0.5),
            blink_age=torch.where(blinks, sample_uniform(count, -0.06, 0.45), NO_BLINK_AGE),
            blink_duration=sample_uniform(count, 0.07, 0.16),
        )

    def get_closure(self, ages: Tensor) -> Tensor:
        """Return [N, M] synthetic eyelid closure from 0 to 1, at M `ages`."""
        return (1.2 - ((ages - self.blink_age) / self.blink_duration) ** 2).clamp(0, 1)

    def warp_frames(self, frames: Tensor, ages: Tensor, is_tracked: bool = False) -> Tensor:
        """Apply the motion to [N, M, S, S] `frames` of M `ages`. With `is_tracked`, the crop follows the head."""
        progress = ((ages - self.end_age) / self.duration).clamp(0, 1)[..., None]
        earliest = self.brow + self.translation[..., None] * (TRACKING_RESIDUAL if is_tracked else 1)
        noise = torch.view_as_complex(torch.randn(*progress.shape, 2)) * self.jitter[..., None] * (ages[:, None] > 0)
        return warp_images(frames, self.get_closure(ages)[..., None] * self.eyelid + noise + progress * earliest)


def simulate_event_frames(starts: Tensor, ends: Tensor, threshold: Tensor, noise_probability: float) -> Tensor:
    """Return the event frames between [N, steps, S, S] images. Some examples also get background noise events.

    Sensor pixels rarely coincide with crop pixels, so some frames are resampled, which gives intermediate levels.
    """
    count, crossings = len(starts), ((ends + DARK_OFFSET) / (starts + DARK_OFFSET)).log() / per_image(threshold)
    draws = torch.rand(3, *crossings.shape)
    is_noise = draws > 1 - per_image(
        sample_bernoulli(count, noise_probability) * sample_log_uniform(count, 0.001, 0.05)
    )
    polarities = torch.where(is_noise, torch.randn_like(draws).sign(), crossings.sign() * (draws < crossings.abs()))
    upsampled = F.avg_pool2d(F.pad(polarities[0], (0, 1, 0, 1)), 2, 1)
    resampled = torch.where(per_image(sample_bernoulli(count, 0.5)), polarities.mean(0), upsampled)
    return (
        127.5 + 127.5 * polarities[0].lerp(resampled, per_image(sample_uniform(count, -0.3, 1.6).clamp(0, 1)))
    ).floor()
