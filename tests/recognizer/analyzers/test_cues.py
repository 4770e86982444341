"""Cues on synthetic sights."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recognizer.analyzers.chain import AnalyzerChain, AnalyzerConfig
from recognizer.analyzers.signal_filters import PeakDetector
from recognizer.models.selection import Ensemble
from recognizer.settings import Settings
from tests.sights import interpolate, make_sight, simulate_sights

CONFIG = AnalyzerConfig(Ensemble.from_spec("auto"), Settings(), None, (), [])


def analyze_segments(chain, *segments, start_time=0):
    """Return the cues at the end of each (seconds, arguments of `make_sight`) segment."""
    results, t = [], start_time
    for seconds, arguments in segments:
        for _ in range(round(10 * seconds)):
            chain.analyze_frame(sight := make_sight(t := t + 0.1, 0.1, **arguments))
        results.append(sight.cues)
    return results


def compute_jaw_opening(t):
    """Return the `mouth_open` movement for three syllables a second, from 1 s to 4 s."""
    return 0.2 * math.sin(3 * math.pi * min(max(t - 1, 0), 3)) ** 2


def test_talking_is_active_in_speech_and_ends_soon_after():
    sights = simulate_sights(6, lambda t: {"mouth_open": compute_jaw_opening(t)})
    assert all(sight.cues["talking"] >= 0.5 for sight in sights if 1.6 < sight.t < 4)
    assert all(sight.cues["talking"] < 0.5 for sight in sights if not 1 < sight.t < 5)


@pytest.mark.parametrize(("amplitude", "expected"), [(25, False), (0, True)])
def test_lip_oscillation_is_talking_unless_head_rotation_explains_it(amplitude, expected):
    def get_arguments(t):
        phase = math.sin(2 * math.pi * 0.7 * t)
        return {"yaw": amplitude * phase, "pucker": (0.3 - 0.25 * abs(phase)) ** 2}

    assert any(sight.cues["talking"] >= 0.5 for sight in simulate_sights(5, get_arguments)) == expected


def test_hidden_eyes_omit_eyes_closed_and_do_not_affect_attention():
    movements = {"eyes_closed": 0.9, "gaze_left": 0.9}
    hidden, visible = (simulate_sights(1, lambda t, h=h: movements | {"eyes_hidden": h})[-1] for h in (True, False))
    assert "eyes_closed" not in hidden.cues and hidden.cues["attention"] == 1
    assert visible.cues["eyes_closed"] > 0.5 > visible.cues["attention"]


@pytest.mark.parametrize("screen", [{"yaw": 32}, {"yaw": -20, "gaze_left": 0.4}, {"pitch": 30}])
def test_calibration_moves_attention_from_camera_to_screen(screen):
    chain = AnalyzerChain(CONFIG, closeup=False)
    [before] = analyze_segments(chain, (1, screen))
    chain.calibrate()
    at_screen, at_camera = analyze_segments(chain, (3, screen), (1, {}), start_time=1)
    [inherited] = analyze_segments(AnalyzerChain(CONFIG, False, chain.baselines), (1, screen))
    assert max(before["attention"], at_camera["attention"]) < 0.5 < min(at_screen["attention"], inherited["attention"])


@pytest.mark.parametrize(("name", "neutral", "peak"), [("frown", 0.05, 0.3), ("brow_raise", 0.6, 0.05)])
def test_frown_and_upset_that_grow_over_a_minute_are_active(name, neutral, peak):
    def get_arguments(t):
        return {name: interpolate(t, (4, neutral), (64, peak)), "logits": {"angry": interpolate(t, (4, 0), (64, 7))}}

    sights = simulate_sights(66, get_arguments, fps=3)
    assert all(sights[12].cues[cue] < 0.2 and sights[-1].cues[cue] >= 0.5 for cue in ("frown", "upset"))


def test_raised_brows_that_relax_give_no_lasting_frown():
    sights = simulate_sights(10, lambda t: {"brow_raise": 0.6 if t < 3 else 0.05}, fps=5)
    assert sights[-1].cues["frown"] < 0.5


@pytest.mark.parametrize(
    ("movements", "expected"),
    [({"eyes_closed": 0.7}, False), ({"eyes_closed": 0.7, "mouth_stretch": 0.1}, True), ({}, True)],
    ids=["yawn", "crying", "shout"],
)
def test_negative_face_with_wide_mouth_is_upset_unless_it_is_a_yawn(movements, expected):
    arguments = {"mouth_open": 0.6, "logits": {"angry": 9}} | movements
    sights = simulate_sights(6, lambda t: arguments if 3 < t < 5 else {})
    assert any(sight.cues["upset"] >= 0.5 for sight in sights if sight.t > 3.5) == expected


@pytest.mark.parametrize(("emotion", "expected"), [("happy", True), ("neutral", True), ("sad", False)])
def test_stretched_lips_are_a_smile_unless_face_is_negative(emotion, expected):
    sights = simulate_sights(1, lambda t: {"smile": 0.85, "logits": {emotion: 9}})
    assert (sights[-1].cues["smile"] >= 0.5) == expected


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 3), st.floats(-50, 50)), max_size=60))
def test_extremum_has_minimum_depth_and_bounded_width(samples):
    detector, t = PeakDetector(4), 0
    for gap, value in samples:
        if extremum := detector.update(t := t + gap, value):
            assert extremum.depth >= 4 <= extremum.sign * (extremum.value - value)
            assert extremum.t <= t and -1e-9 <= extremum.width <= 2
