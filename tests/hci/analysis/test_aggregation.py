from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hci.analysis.aggregation import STATES
from tests.hci.analysis.frames import make_spans


def get_state_seconds(spans):
    return {row["person"]: {s: row[f"{s}_s"] for s in STATES if row[f"{s}_s"]} for row in spans.summarize_people()}


def test_state_seconds_follow_frame_timestamps():
    spans = make_spans({0: {1: "neutral"}, 0.5: {1: "happy"}, 3.5: {1: None}, 4: {}, 5: {}})
    assert get_state_seconds(spans)[1] == {"neutral": 0.5, "happy": 3, "unsure": 0.5, "absent": 2}
    assert [(row["duration_s"], row["readings"], row["mostly"]) for row in spans.summarize_people()] == [
        (6, 3, "happy")
    ] * 2


def test_primary_row_follows_primary_person():
    spans = make_spans({0: {1: "sad", 2: "happy"}, 1: {2: "happy"}, 2: {}, 3: {3: "sad"}})
    assert get_state_seconds(spans) == {
        "primary": {"sad": 2, "happy": 1, "absent": 1},
        1: {"sad": 1, "absent": 3},
        2: {"happy": 2, "absent": 2},
        3: {"sad": 1, "absent": 3},
    }


def test_empty_scene_counts_as_absent():
    (row,) = make_spans({0: {}, 1: {}}).summarize_people()
    assert (row["person"], row["mostly"], row["absent_s"], row["neutral_s"]) == ("primary", "absent", 2, 0)


def test_photo_has_zero_seconds_and_dominant_emotion():
    row = make_spans({0: {1: "happy"}}).summarize_people()[1]
    assert (row["duration_s"], row["happy_s"], row["readings"], row["mostly"]) == (0, 0, 1, "happy")


def test_constant_emotion_is_one_span():
    assert len(make_spans({index / 30: {1: "happy"} for index in range(300)}).people[1]) == 1


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.floats(0.01, 1), st.dictionaries(st.integers(1, 3), st.sampled_from(["happy", "sad", None]))),
        min_size=2,
        max_size=20,
    )
)
def test_row_seconds_sum_to_duration(frames):
    gaps, people = zip(*frames, strict=True)
    spans = make_spans(dict(zip(accumulate(gaps[:-1], initial=0), people, strict=True)))
    lengths = [*gaps[:-1], gaps[-2]]
    for key, row in get_state_seconds(spans).items():
        assert sum(row.values()) == pytest.approx(sum(lengths), abs=0.005)
        if key != "primary":
            happy = sum(length for length, frame in zip(lengths, people, strict=True) if frame.get(key) == "happy")
            assert row.get("happy", 0) == pytest.approx(happy, abs=0.001)


@pytest.mark.parametrize("gap", [1.5, 5, 600])
def test_gap_counts_as_neither_emotion_nor_absence(gap):
    times = [index / 10 + start for start in (0, 1 + gap, 2 + 2 * gap) for index in range(10)]
    spans = make_spans({t: {1: "happy"} for t in times})
    assert get_state_seconds(spans)[1] == {"happy": 3}
    assert (spans.unseen, spans.duration) == pytest.approx((2 * gap, 3 + 2 * gap))
