"""SEEN on ordinary photos and video, with events simulated from real and synthetic motion."""

from typing import override

import torch
from torch import Tensor

from recognizer.models.output_layout import MOVEMENTS
from recognizer.seen.event_simulator import CONTRAST_THRESHOLD
from recognizer.seen.eye_inference import NO_EVENT, compute_event_bounds
from recognizer.training.augmentation.eye_motion import EyeMotion, simulate_event_frames
from recognizer.training.augmentation.geometric import (
    CropBatch,
    get_pixel_grid,
    sample_bernoulli,
    sample_elastic_displacement,
    sample_image_borders,
    sample_log_uniform,
    sample_uniform,
)
from recognizer.training.augmentation.occlusion import random_erase
from recognizer.training.augmentation.photometric import random_blur, random_lighting
from recognizer.training.device_data import FaceTensors
from recognizer.training.networks.layers import Network
from recognizer.training.tasks.base import TrainingData
from recognizer.training.tasks.emotion import EmotionTask, Examples
from recognizer.training.tasks.targets import CLOSED_EYE_LABEL

FROWN, BROW_RAISE, EYES_CLOSED = map(MOVEMENTS.index, ("frown", "brow_raise", "eyes_closed"))
WEBCAM_FRACTION = 0.5
"""Fraction of the examples that have no events."""
HARSH_EXPOSURE_PROBABILITIES = 0.2, 0.55
"""Probability of badly exposed intensity frames: without events, and with them."""
FREEZE_PROBABILITY = 0.15
"""Probability that a clip's frame is shown as a photo, without its real motion."""
MAX_YAW_FOR_FAR_EYE = 25
LOW_RESOLUTION_WEIGHT = 0.6
"""Sampling weight of FER2013, which leaves about 20 pixels for an eye crop."""


class EyeTask(EmotionTask):
    def __init__(self, network: Network, data: TrainingData) -> None:
        super().__init__(network, data)
        ages = -torch.as_tensor(compute_event_bounds(network.shape["steps"], network.shape["skip"])).float()
        self._start_ages, self._end_ages = ages.unbind(1)
        self._timeline = self.faces.get_timeline()

    @override
    def get_row_weights(self) -> Tensor:
        return self.faces.has_landmarks[:, 0] * torch.where(self.faces.is_from("fer2013"), LOW_RESOLUTION_WEIGHT, 1)

    @override
    def get_calibration_rows(self, faces: FaceTensors) -> Tensor:
        return ~faces.is_tight_crop[:, 0]  # a tight crop leaves too few pixels for an eye

    def _find_history(self, faces: FaceTensors, timeline: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return [N, 2 * steps] rows: the frames before and at the end of each event frame.

        Also return the fraction of the change between those two that falls within the event frame.
        """
        first_rows = faces.get_clip_bounds(rows)[0][:, None]
        end_rows = torch.searchsorted(timeline, timeline[rows, None] - self._end_ages - 0.02).maximum(first_rows)
        start_rows = (end_rows - 1).maximum(first_rows)
        intervals = (timeline[end_rows] - timeline[start_rows]).float()
        fractions = ((self._start_ages - self._end_ages) / intervals).clamp(max=1)
        return torch.cat([start_rows, end_rows], 1), fractions[..., None, None]

    @override
    def generate_examples(self, rows: Tensor) -> tuple[list[Tensor], Examples]:
        count, faces, size = len(rows), self.faces, self.size
        yaw = faces.angles[rows, :1]
        use_right_eye = torch.where(yaw.abs() > MAX_YAW_FOR_FAR_EYE, yaw < 0, sample_bernoulli(count, 0.5))
        aligned = CropBatch.from_eye_landmarks(faces.landmarks[rows], use_right_eye)
        transforms = aligned.jitter(0.05, 0.1, 0.12, sample_uniform(count, 0.4, 1.2))
        examples = self.get_examples(rows, aligned.mirror)

        has_real_motion = examples.is_clip & ~sample_bernoulli(count, FREEZE_PROBABILITY)
        history, fractions = self._find_history(faces, self._timeline, rows)
        images = faces.images[torch.where(has_real_motion, history, rows[:, None])]
        borders = sample_image_borders(faces.get_aligned_crops(rows), 0.3)
        crops = transforms.extract(images, size, borders, sample_elastic_displacement(sample_uniform(count, 0, 0.03)))
        starts, ends = random_blur(crops, 0.3).chunk(2, 1)

        brow_position = (examples.attributes[:, FROWN] - examples.attributes[:, BROW_RAISE]).nan_to_num()[:, None]
        brow_offset = sample_uniform(count, -0.06, 0.09).clamp(min=0) * brow_position
        brow_offset += torch.randn(count, 1) * 0.015 * sample_bernoulli(count, 0.5)
        points = aligned.to_crop(transforms.to_image(get_pixel_grid(size)))
        motion = EyeMotion.from_random(points, brow_offset * ~has_real_motion, ~has_real_motion)

        has_events = ~sample_bernoulli(count, WEBCAM_FRACTION)
        events = torch.full_like(ends, NO_EVENT)
        if self.network.shape["events"]:
            boundaries = torch.cat([ends.lerp(starts, fractions), ends], 1)
            moved = motion.warp_frames(boundaries, torch.cat([self._start_ages, self._end_ages])).chunk(2, 1)
            threshold = sample_log_uniform(count, 0.6 * CONTRAST_THRESHOLD, 1.8 * CONTRAST_THRESHOLD)
            events = simulate_event_frames(moved[0], moved[1], threshold, 0.3).where(
                has_events[..., None, None], events
            )
        frame_ages = torch.cat([self._end_ages[:1], self._end_ages[-1:]])
        frames = motion.warp_frames(torch.cat([ends[:, :1], ends[:, -1:]], 1), frame_ages, is_tracked=True)
        frames = random_lighting(random_erase(frames, 0.1), torch.where(~has_events, *HARSH_EXPOSURE_PROBABILITIES))
        closure = examples.attributes[:, EYES_CLOSED]
        closure += motion.get_closure(frame_ages[1:])[:, 0] * (CLOSED_EYE_LABEL - closure).clamp(min=0)
        return [frames, events], examples

    @override
    def predict_logits(self, faces: FaceTensors, rows: Tensor) -> dict[str, Tensor]:
        """Predict without events, with the events of the real motion, and with those on overexposed frames."""
        aligned = CropBatch.from_eye_landmarks(faces.landmarks[rows], torch.zeros(len(rows), 1, dtype=torch.bool))
        history, fractions = self._find_history(faces, faces.get_timeline(), rows)
        starts, ends = aligned.extract(faces.images[history], self.size).chunk(2, 1)
        events = simulate_event_frames(
            ends.lerp(starts, fractions), ends, torch.full((len(rows), 1), CONTRAST_THRESHOLD), 0
        )
        frames = ends[:, [0, -1]]
        inputs = {"eye": (frames, torch.full_like(events, NO_EVENT)), "events": (frames, events)}
        inputs["overexposed"] = (2.2 * frames).clamp(max=255), events
        return {condition: self.network(*pair) for condition, pair in inputs.items()}
