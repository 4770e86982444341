import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recognizer.analyzers.baseline import CueBaseline
from recognizer.models.fitted_parameters import CueThresholds

quick = settings(derandomize=True, max_examples=40, deadline=None)
THRESHOLDS = CueThresholds(
    population_baseline=0.05,
    population_threshold=0.35,
    margin=0.2,
    min_baseline=0.02,
    max_baseline=0.65,
    pose_slope=0.02,
)
frame_rates = st.sampled_from([3, 10, 15])


def play_segments(baseline, *segments, fps=15, is_neutral=True):
    """Return the cue at the end of each (value, seconds) or (value, seconds, pitch) segment."""
    cues, t = [], 0
    for value, seconds, *pitch in segments:
        for _ in range(round(seconds * fps)):
            cue = baseline.update(t := t + 1 / fps, value, 1j * sum(pitch), 1 / fps, is_neutral)
        cues.append(cue)
    return cues


def test_first_sample_uses_population_thresholds():
    cues = [CueBaseline(THRESHOLDS).update(0, value, 0j, 0) for value in (0, 0.05, 0.35, 0.65, 1)]
    assert cues == pytest.approx([0, 0, 0.5, 1, 1])


@quick
@given(st.floats(0.02, 0.45), frame_rates)
def test_after_warm_up_cue_is_relative_to_own_baseline(level, fps):
    neutral, frowning = play_segments(CueBaseline(THRESHOLDS), (level, 3), (level + 0.22, 120), fps=fps)
    assert neutral < 0.01
    assert frowning > 0.5


@quick
@given(st.floats(0.66, 1), frame_rates)
def test_strong_initial_expression_does_not_become_baseline(value, fps):
    initial, relaxed, repeated = play_segments(CueBaseline(THRESHOLDS), (value, 120), (0.05, 3), (value, 1), fps=fps)
    assert min(initial, repeated) > 0.5 > relaxed


@quick
@given(st.lists(st.tuples(st.floats(-1, 2), st.floats(0.4, 30)), max_size=12))
def test_baseline_stays_within_bounds_for_any_history(segments):
    strong_value = THRESHOLDS.max_baseline + THRESHOLDS.margin / 2 + 0.01
    weak_value = THRESHOLDS.min_baseline + THRESHOLDS.margin - 0.01
    *_, strong = play_segments(CueBaseline(THRESHOLDS), *segments, (strong_value, 0.1))
    *_, weak = play_segments(CueBaseline(THRESHOLDS), *segments, (weak_value, 0.1))
    assert strong > 0.5 > weak


def test_non_neutral_samples_do_not_update_baseline():
    assert play_segments(CueBaseline(THRESHOLDS), (0.02, 10), (0.3, 1), is_neutral=False)[1] < 0.5


@quick
@given(st.floats(0.02, 0.3), st.integers(10, 120), st.floats(-20, 20))
def test_slowly_growing_expression_is_not_absorbed(level, seconds, pitch):
    ramp = [(level + 0.28 * second / seconds, 1, pitch) for second in range(1, seconds + 1)]
    assert play_segments(CueBaseline(THRESHOLDS), (level, 4, pitch), *ramp, fps=5)[-1] > 0.5


@quick
@given(st.floats(15, 30), st.floats(3, 60))
def test_posture_change_gives_no_cue_and_later_expression_does(degrees, seconds_before):
    shifted = 0.05 + 0.012 * degrees
    segments = (0.05, seconds_before), (shifted, 1, -degrees), (shifted, 90, -degrees), (shifted + 0.3, 1, -degrees)
    _, moved, settled, frowning = play_segments(CueBaseline(THRESHOLDS), *segments, fps=5)
    assert max(moved, settled) < 0.3 and frowning > 0.5


@pytest.mark.parametrize("degrees", [8.5, 12, 25])
def test_posture_change_gives_no_cue_at_any_later_time(degrees):
    segments = [(0.05 + 0.018 * degrees, 5, -degrees)] * 120
    assert max(play_segments(CueBaseline(THRESHOLDS), (0.05, 4), *segments, fps=3)) < 0.3


def test_calibration_fixes_baseline_at_any_value():
    (baseline := CueBaseline(THRESHOLDS)).calibrate()
    calibrated, _, later, stronger = play_segments(baseline, (0.7, 3), (0.1, 60), (0.7, 1), (0.95, 1))
    assert calibrated == later == 0
    assert stronger > 0.5
