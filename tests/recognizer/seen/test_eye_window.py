import numpy as np
import pytest

from recognizer import EMOTIONS, InputError, SeenModel
from recognizer.arrays import EVENT
from recognizer.geometry import CropTransform
from recognizer.seen.eye_inference import FRAME_S, NO_EVENT, EyeWindow


def make_filled_window(frames_apart):
    """Return an E4-S3 window after 30 frames, each as bright as its number and with one event in that column."""
    window = EyeWindow(32, 4, 3)
    for last in range(frames_apart, 31, frames_apart):
        events = [((i - 0.5) * FRAME_S, i, 0, i % 8 == 6) for i in range(last - frames_apart + 1, last + 1)]
        window.add(last * FRAME_S, np.full((32, 32), last, np.uint8), np.array(events, EVENT))
    return window


@pytest.mark.parametrize("frames_apart", [1, 2, 6])
def test_e4_s3_window_is_independent_of_frame_rate(frames_apart):
    window = make_filled_window(frames_apart)
    events = window.render_event_frames()
    assert window.get_intensity_frames()[:, 0, 0].tolist() == [18, 30]
    assert np.argwhere(events != NO_EVENT).tolist() == [[0, 0, 18], [1, 0, 22], [2, 0, 26], [3, 0, 30]]
    assert events[events != NO_EVENT].tolist() == [0, 255, 0, 255]


def test_sensor_events_are_cropped_to_the_eye():
    window = EyeWindow(8, 1, 0)
    square = [(1, x, y, True) for x in range(40, 48) for y in range(20, 28)]
    window.add(1, np.zeros((8, 8), np.uint8), np.array(square, EVENT))
    (frame,) = window.render_event_frames(((60, 80), CropTransform.from_rectangle(40, 20, 16, 16)))
    assert (frame[:4, :4] == 255).all()
    assert (frame[4:] == NO_EVENT).all()


def test_bundled_seen_depends_on_frames_and_events_of_any_size():
    model, random = SeenModel(), np.random.default_rng(0)
    frames = random.integers(0, 256, (2, 15, 15), np.uint8).repeat(6, 1).repeat(6, 2)
    quiet, busy = np.full((4, 90, 90), NO_EVENT, np.uint8), random.choice(np.uint8([0, 127, 255]), (4, 90, 90))
    scores = model.scores(frames, quiet)
    assert (scores.shape, scores.sum()) == ((len(EMOTIONS),), pytest.approx(1))
    assert not np.allclose(scores, model.scores(frames, busy))
    assert not np.allclose(scores, model.scores(255 - frames, quiet))
    with pytest.raises(InputError, match=r"uint8 \[4, height, width\]"):
        model.scores(frames, quiet[:3])
