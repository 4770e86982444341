from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recognizer import EMOTIONS
from recognizer.analyzers.emotion import ScoreSmoother, select_label
from recognizer.models.onnx_model import DEFAULT_BUNDLE
from recognizer.timing import RateLimiter
from recognizer.training.evaluation.traces import replay_traces
from tests.sights import make_sight, simulate_sights

quick = settings(derandomize=True, max_examples=60, deadline=None)
probabilities = st.lists(st.floats(0.001, 1), min_size=7, max_size=7).map(lambda odds: np.array(odds) / sum(odds))
streams = st.lists(st.tuples(st.floats(0, 2), probabilities), min_size=1, max_size=40)
methods = st.sampled_from(["mean", "vote"])


def make_scores(**scores):
    remainder = (1 - sum(scores.values())) / (7 - len(scores))
    return [scores.get(emotion, remainder) for emotion in EMOTIONS]


def find_label_changes(smoother, *segments, fps=30, start=0.0):
    """Return the time and the new label of each change, for (scores, seconds) segments."""
    changes, t, label = [], start, None
    for scores, seconds in segments:
        for _ in range(round(seconds * fps)):
            previous, t = label, t + 1 / fps
            if (label := select_label(smoother.update(t, scores), previous)) != previous:
                changes.append((t - start, label))
    return changes


def smooth_stream(smoother, stream):
    """Return the last time and scores for (gap, scores) samples."""
    t = 0
    for gap, scores in stream:
        smoothed = smoother.update(t := t + gap, scores)
    return t, smoothed


@quick
@given(streams, methods, st.floats(0.01, 5))
def test_smoothed_scores_are_probabilities(stream, method, window):
    _, scores = smooth_stream(ScoreSmoother(window, method), stream)
    assert sum(scores) == pytest.approx(1)
    assert all(0 <= score <= 1 for score in scores)


@quick
@given(streams, methods)
def test_samples_older_than_window_have_no_effect(stream, method):
    _, scores = smooth_stream(ScoreSmoother(1, method), stream + [(0.1, make_scores(sad=0.94))] * 11)
    assert scores[EMOTIONS.index("sad")] == pytest.approx(0.94 if method == "mean" else 1)


face_states = st.fixed_dictionaries(
    {
        "logits": st.dictionaries(st.sampled_from(EMOTIONS), st.floats(0, 8)),
        "pitch": st.floats(-30, 30),
        "mouth_open": st.floats(0, 0.6),
    }
)


@quick
@given(st.lists(face_states, min_size=1, max_size=20), st.integers(1, 4))
def test_label_never_contradicts_scores_in_any_speech_or_pose(states, states_per_second):
    previous = None
    for sight in simulate_sights(len(states) / states_per_second, lambda t: states[int(t * states_per_second)]):
        if label := sight.emotion:
            top_score = max(sight.scores.values())
            assert sight.scores[label] == top_score or (label == previous and 2 * sight.scores[label] > top_score)
        previous = label


@pytest.mark.parametrize(("smile", "expected"), [(0.02, {"neutral"}), (0.5, {"neutral", "sad"})])
def test_brief_change_of_logits_changes_label_only_if_face_has_moved(smile, expected):
    sights = simulate_sights(5, lambda t: {"logits": {"sad": 8 * (3 < t < 3.8)}, "smile": smile if t > 1 else 0.02})
    assert {sight.emotion for sight in sights} == expected


def test_static_face_is_classified_anew_when_image_gains_detail():
    sharp_crop = np.random.default_rng(0).integers(0, 255, (48, 48), np.uint8)
    blurred = [make_sight(index / 10, 0.1, logits={"sad": 7}) for index in range(30)]
    sharp = [replace(make_sight(3 + index / 10, 0.1, logits={"sad": 4.7}), crop=sharp_crop) for index in range(2)]
    [sights] = replay_traces([blurred + sharp], DEFAULT_BUNDLE)
    assert [sight.emotion for sight in sights[-3:]] == ["sad", "neutral", "neutral"]


def test_static_face_drops_wrong_first_label():
    sights = simulate_sights(4, lambda t: {"logits": {"sad": 7 if t < 0.5 else 4}})
    assert [label for label, _ in groupby(sight.emotion for sight in sights)] == ["sad", "neutral"]


@quick
@given(st.lists(st.floats(-0.09, 0.09), min_size=1, max_size=100))
def test_near_tie_between_two_emotions_keeps_label(offsets):
    segments = [(make_scores(neutral=0.45 + offset, sad=0.45 - offset), 1 / 30) for offset in offsets]
    changes = find_label_changes(ScoreSmoother(0.1), (make_scores(neutral=0.9), 1), *segments)
    assert [label for _, label in changes] == ["neutral"]


@pytest.mark.parametrize("method", ["mean", "vote"])
@pytest.mark.parametrize("fps", [5, 15, 60])
@pytest.mark.parametrize("start", [0, 1.8e9])
def test_change_delay_is_independent_of_frame_rate_and_brief_expression_is_ignored(method, fps, start):
    neutral, happy = make_scores(neutral=0.94), make_scores(happy=0.94)
    segments = (neutral, 2), (happy, 0.4), (neutral, 1.6), (happy, 2)
    changes = find_label_changes(ScoreSmoother(1, method), *segments, fps=fps, start=start)
    assert [label for _, label in changes] == ["neutral", "happy"]
    assert changes[1][0] == pytest.approx(4.68, abs=1 / fps + 0.01)


def test_uniform_scores_give_no_label():
    changes = find_label_changes(ScoreSmoother(0.5), (make_scores(happy=0.9), 1), (make_scores(), 1))
    assert [label for _, label in changes] == ["happy", None]


@pytest.mark.parametrize(("fps", "expected"), [(3, 30), (24, 150), (25, 150), (29.97, 150), (240, 150)])
def test_rate_limiter_holds_its_rate_at_any_frame_rate(fps, expected):
    limiter = RateLimiter(15)
    assert sum(limiter.is_due(index / fps) for index in range(round(10 * fps))) == pytest.approx(expected, abs=1)
