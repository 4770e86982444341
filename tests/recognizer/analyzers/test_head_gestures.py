"""Nods and shakes from synthetic head angles, with the shipped classifier."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recognizer.models.onnx_model import DEFAULT_BUNDLE
from recognizer.training.evaluation.traces import replay_traces
from tests.sights import interpolate, list_gestures, simulate_sights

quick = settings(derandomize=True, max_examples=30, deadline=None)
AXES = pytest.mark.parametrize(("axis", "name"), [("pitch", "nod"), ("yaw", "shake")])


def compute_sine(t, frequency, cycle_count=2, start=1):
    return math.sin(2 * math.pi * frequency * min(max(t - start, 0), cycle_count / frequency))


def simulate_speech(t, start, end):
    return {"mouth_open": 0.02 + 0.25 * compute_sine(t, 1.5, 1.5 * (end - start), start) ** 2}


def simulate_keyframes(axis, *points):
    return simulate_sights(points[-1][0] + 2, lambda t: {axis: interpolate(t, *points)})


@AXES
@quick
@given(st.floats(0.9, 2.5), st.floats(6, 20), st.integers(2, 6), st.sampled_from([8, 10, 15]), st.floats(-15, 15))
def test_run_of_oscillations_is_one_gesture(axis, name, frequency, amplitude, cycle_count, fps, offset):
    sights = simulate_sights(
        3 + cycle_count / frequency, lambda t: {axis: offset + amplitude * compute_sine(t, frequency, cycle_count)}, fps
    )
    assert list_gestures(sights) == [name]


@AXES
@pytest.mark.parametrize("frequency", [1, 1.7, 2.5])
def test_duration_reaches_back_to_start_of_gesture(axis, name, frequency):
    sights = simulate_sights(6, lambda t: {axis: -10 * compute_sine(t, frequency, 3, start=2)})
    assert [sight.t - sight.gesture_durations[name] for sight in sights if sight.gestures] == [
        pytest.approx(2, abs=0.3)
    ]


def test_two_dips_with_pause_are_two_nods():
    sights = simulate_keyframes("pitch", (1, 0), (1.25, -14), (1.5, 0), (3.5, 0), (3.75, -14), (4, 0))
    assert list_gestures(sights) == ["nod", "nod"]


@AXES
@pytest.mark.parametrize("speech_start", [1.4, 2, 2.3])
def test_gesture_with_short_utterance_is_reported(axis, name, speech_start):
    sights = simulate_sights(
        5, lambda t: {axis: -6 * compute_sine(t, 2, start=2)} | simulate_speech(t, speech_start, speech_start + 2 / 3)
    )
    assert list_gestures(sights) == [name]


@pytest.mark.parametrize(("speech_end", "expected"), [(0, ["nod"]), (7, [])])
def test_small_dip_is_nod_only_outside_continuous_speech(speech_end, expected):
    dip = (4, 0), (4.25, -11), (4.5, 0)
    sights = simulate_sights(6, lambda t: {"pitch": interpolate(t, *dip)} | simulate_speech(t, 0, speech_end))
    assert list_gestures(sights) == expected


@quick
@given(st.floats(0.6, 5), st.floats(8, 35), st.floats(0.15, 0.6))
def test_held_downward_look_is_not_nod(hold_s, angle, stroke_s):
    points = (1, 0), (1 + stroke_s, -angle), (1 + stroke_s + hold_s, -angle), (1 + 2 * stroke_s + hold_s, 0)
    assert list_gestures(simulate_keyframes("pitch", *points)) == []


def test_held_downward_look_with_lost_face_is_not_nod():
    sights = simulate_keyframes("pitch", (1, 0), (1.3, -20), (1.8, -20), (2.1, 0))
    visible_sights = [sight for sight in sights if not 1.1 < sight.t < 1.45]
    assert list_gestures(next(replay_traces([visible_sights], DEFAULT_BUNDLE))) == []


@quick
@given(st.floats(0, 3), st.floats(-45, 45), st.floats(0.15, 0.6))
def test_single_turn_and_return_is_not_shake(hold_s, angle, stroke_s):
    points = (1, 0), (1 + stroke_s, angle), (1 + stroke_s + hold_s, angle), (1 + 2 * stroke_s + hold_s, 0)
    assert list_gestures(simulate_keyframes("yaw", *points)) == []


@pytest.mark.parametrize(("axis", "direction"), [("yaw", 1), ("pitch", -1j)])
@quick
@given(st.floats(0.8, 3), st.floats(4, 30), st.floats(-2, 2))
def test_camera_shake_that_leaks_into_angles_is_not_gesture(axis, direction, frequency, pixels, leak):
    def get_arguments(t):
        offset = compute_sine(t, frequency, 6)
        return {axis: leak * min(pixels / 10, 1) * offset, "slid": direction * pixels * offset}

    assert list_gestures(simulate_sights(5, get_arguments)) == []


@pytest.mark.parametrize("noise", [0.5, 1, 1.5])
def test_still_head_with_noisy_angles_gives_no_gesture(noise):
    random = np.random.default_rng(0)

    def get_arguments(t):
        yaw, pitch = random.normal(0, noise, 2)
        return {"yaw": yaw, "pitch": pitch, "slid": -complex(yaw, -pitch)}  # cancels most of the rotation's translation

    assert list_gestures(simulate_sights(60, get_arguments)) == []
