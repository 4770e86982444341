import pytest

from hci.analysis.drawing import EMOTION_COLORS
from hci.analysis.image_outputs import BAND_WIDTH, LEFT, MAX_PEOPLE, ROW_HEIGHT, TOP, draw_timeline
from tests.hci.analysis.frames import make_spans

STATE_BY_COLOR = {color: state for state, color in EMOTION_COLORS.items()}


def get_quarter_states(image, row):
    return [
        STATE_BY_COLOR[tuple(image[TOP + ROW_HEIGHT * row + 5, LEFT + BAND_WIDTH * eighth // 8])]
        for eighth in (1, 3, 5, 7)
    ]


@pytest.mark.parametrize("unit", [0.04, 1, 900, 86_400])
def test_timeline_has_colored_band_per_person(unit):
    frames = [{1: "sad"}, {1: None, 2: "happy"}, {2: "happy"}, {}]
    image = draw_timeline(make_spans({index * unit: frame for index, frame in enumerate(frames)}, "été\n写真.mp4"))
    assert get_quarter_states(image, 0) == ["sad", "unsure", "happy", "absent"]
    assert get_quarter_states(image, 1) == ["sad", "unsure", "absent", "absent"]
    assert get_quarter_states(image, 2) == ["absent", "happy", "happy", "absent"]


def test_photo_state_fills_band():
    assert get_quarter_states(draw_timeline(make_spans({0: {1: "fear"}})), 1) == ["fear"] * 4


def test_crowd_timeline_shows_longest_present_people():
    image = draw_timeline(make_spans({t: {t + 1: "sad", 1000: "happy"} for t in range(200)}))
    assert image.shape[0] < TOP + ROW_HEIGHT * (MAX_PEOPLE + 4)
    assert get_quarter_states(image, MAX_PEOPLE) == ["happy"] * 4


def test_gap_is_drawn_as_unseen():
    frames = {start + index / 10: {1: "happy"} for start in (0, 30) for index in range(100)}
    assert get_quarter_states(draw_timeline(make_spans(frames)), 1) == ["happy", "unseen", "unseen", "happy"]
