"""Synthetic eye motion for SEEN, and the events simulated from it."""

import cv2
import numpy as np
import pytest
import torch

from recognizer.seen.event_simulator import CONTRAST_THRESHOLD, EventSimulator
from recognizer.training.augmentation.eye_motion import EyeMotion, simulate_event_frames
from recognizer.training.augmentation.geometric import get_pixel_grid

AGES = torch.tensor([0.5, 0.25, 0.0])


@pytest.fixture(autouse=True)
def fixed_seed():
    torch.manual_seed(0)


def render_spot(center):
    return (40 + 200 * (-(((get_pixel_grid(48) - center).abs() / 0.1) ** 2)).exp()).view(1, 1, 48, 48)


def sample_motion(count, brow_offset):
    points = get_pixel_grid(48).expand(count, -1)
    return EyeMotion.from_random(points, torch.full((count, 1), brow_offset), torch.ones(count, 1, dtype=torch.bool))


def test_motion_changes_earlier_frames_but_not_the_labeled_one():
    frames, motion = render_spot(-0.2j).repeat(64, 3, 1, 1), sample_motion(64, 0.05)
    is_open = motion.get_closure(AGES[-1:])[:, 0] == 0
    assert 50 < is_open.sum() < 64
    differences = (motion.warp_frames(frames, AGES) - frames)[is_open].abs().amax((2, 3))
    assert differences[:, -1].max() < 0.01 < 10 < differences[:, 0].median()


def test_blink_covers_the_eye_and_reopens_it():
    fields = {"translation": 0j, "jitter": 0.0, "blink_age": 0.25}
    motion = sample_motion(1, 0.0)._replace(**{name: torch.tensor([[value]]) for name, value in fields.items()})
    before, closed, after = motion.warp_frames((280 - render_spot(-0.02 + 0.09j)).repeat(1, 3, 1, 1), AGES)[0]
    assert (closed < 120).sum() < 0.6 * (before < 120).sum()
    torch.testing.assert_close(before, after, atol=0.01, rtol=0)


def test_event_frames_match_simulator_polarity_and_are_empty_without_motion():
    start, end, threshold = render_spot(-0.03), render_spot(0.03), torch.full((200, 1), CONTRAST_THRESHOLD)
    frames = simulate_event_frames(start.expand(200, -1, -1, -1), end.expand(200, -1, -1, -1), threshold, 0)
    simulator = EventSimulator()
    for t, image in enumerate((start, end)):
        events = simulator.step(t, cv2.convertScaleAbs(image[0, 0].numpy()))
    assert len(events) > 100
    is_positive = frames.mean((0, 1))[events["y"].tolist(), events["x"].tolist()] > 127
    assert np.mean(is_positive.numpy() == events["on"]) > 0.95
    assert (simulate_event_frames(start, start, threshold[:1], 0) == 127).all()
