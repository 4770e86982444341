import pytest

from hci.tuning.candidates import TuningCandidate
from hci.tuning.scoring import ActionScore, choose_candidate, cross_validate, score_action

LOW, MIDDLE, HIGH = (TuningCandidate(threshold, 3) for threshold in (0.3, 0.5, 0.7))


def make_score(hit_count, false_alarm_count):
    return ActionScore(4, (1.0,) * hit_count, false_alarm_count, 3600)


def test_first_firing_in_interval_is_hit_and_firing_outside_is_false_alarm():
    score = score_action([5, 12, 15, 34, 70], [(10, 20), (30, 34), (50, 60), (10, 20)], 1800)
    assert (score.recall, score.median_delay, score.false_alarms_per_hour) == (2 / 3, 3, 4)
    assert score.repeat_count == 1


@pytest.mark.parametrize(("count", "exact_limit"), [(0, 2.996), (1, 4.744), (10, 16.962)])
def test_upper_bound_matches_poisson_table(count, exact_limit):
    assert make_score(0, count).false_alarm_upper_bound == pytest.approx(exact_limit, rel=0.01)


@pytest.mark.parametrize(("limit", "expected"), [(9, LOW), (2, MIDDLE), (0, MIDDLE)])
def test_choice_maximizes_recall_within_limit_and_never_prefers_silence(limit, expected):
    scores = {LOW: make_score(4, 9), MIDDLE: make_score(3, 1), HIGH: make_score(0, 0)}
    assert choose_candidate(scores, HIGH, limit) == expected


def test_cross_validation_chooses_without_held_out_recording():
    scores = {LOW: [make_score(4, 0), make_score(4, 6)], HIGH: [make_score(2, 0), make_score(3, 0)]}
    assert cross_validate(scores, LOW, 1) == [(HIGH, make_score(2, 0)), (LOW, make_score(4, 6))]
