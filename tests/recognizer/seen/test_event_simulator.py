import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays

from benchmarks.events import compare_with_real_events, load_pendulum
from recognizer.arrays import EVENT
from recognizer.seen.event_simulator import CONTRAST_THRESHOLD, DARK_OFFSET, EventSimulator


def make_flat_image(level, shape=(2, 3)):
    return np.full(shape, level, np.uint8)


def to_threshold_units(gray):
    return np.log(np.asarray(gray, float) + DARK_OFFSET) / CONTRAST_THRESHOLD


def test_first_and_unchanged_images_produce_no_events():
    simulator = EventSimulator()
    for t in (0, 1):
        events = simulator.step(t, make_flat_image(90))
        assert (events.dtype, len(events)) == (EVENT, 0)


@pytest.mark.parametrize(("before", "after"), [(40, 200), (200, 40), (0, 255)])
def test_pixel_fires_once_per_threshold_crossed(before, after):
    simulator = EventSimulator()
    image = make_flat_image(before)
    simulator.step(2.0, image)
    image[1, 2] = after
    events = simulator.step(3.0, image)
    change = abs(to_threshold_units(after) - to_threshold_units(before))
    assert events["t"] == pytest.approx(2 + np.arange(1, int(change) + 1) / change, abs=0.01)
    assert set(events[["x", "y", "on"]].tolist()) == {(2, 1, after > before)}


def test_slow_and_sudden_changes_produce_equal_event_counts():
    slow, sudden = EventSimulator(), EventSimulator()
    sudden.step(0, make_flat_image(20))
    assert (
        sum(len(slow.step(level, make_flat_image(level))) for level in range(20, 241))
        == len(sudden.step(1, make_flat_image(240)))
        > 0
    )


@settings(derandomize=True, deadline=None, max_examples=60)
@given(arrays(np.uint8, (5, 4, 7)))
def test_events_are_sorted_and_reconstruct_image_within_one_threshold(video):
    simulator, reconstruction = EventSimulator(), to_threshold_units(video[0])
    for t, image in enumerate(video):
        events = simulator.step(t, image[:, ::-1].copy()[:, ::-1])  # any layout in memory
        assert (np.diff(events["t"]) >= 0).all()
        assert ((t - 1 < events["t"]) & (events["t"] <= t)).all()
        np.add.at(reconstruction, (events["y"], events["x"]), np.where(events["on"], 1, -1))
        assert np.abs(reconstruction - to_threshold_units(image)).max() < 1.02


def test_simulated_event_frames_match_real_camera(shared):
    agreement, count_ratio = compare_with_real_events(load_pendulum(shared), CONTRAST_THRESHOLD, DARK_OFFSET)
    assert agreement > 0.6
    assert 0.8 < count_ratio < 1.25
