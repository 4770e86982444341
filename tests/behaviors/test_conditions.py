import pytest
from hypothesis import given
from hypothesis import strategies as st

from behaviors import Runner, When
from behaviors.conditions import build_condition
from behaviors.conditions.temporal import WINDOW_RESOLUTION
from behaviors.context import EvaluationContext
from behaviors.testing import play, run_script
from recognizer.messages import Tick
from tests.behaviors.samples import get_first_fire_time, make_conditional_behavior, quick_settings, script_strategy

UPSET = "{emotion: [angry, sad], share: 60%, window: 20}"


@pytest.mark.parametrize(
    ("when", "script", "expected"),
    [
        ("{emotion: sad}", "neutral 2, sad 1", 2),
        ("sad", "happy 2, angry 1", None),
        ("{emotion: sad, for: 3}", "neutral 5, sad 3", 8),
        ("{emotion: sad, for: 3}", "neutral 5, sad 2.9, neutral 0.2, sad 2.9", None),
        ("{emotion: [angry, sad], for: 3}", "angry 2, sad 2", 3),
        ("{emotion: sad, confidence: 70%}", "sad 60% 2, sad 70% 1", 2),
        ("{emotion: sad, confidence: 0.7, for: 2}", "sad 1.5, sad 50% 0.5, sad 3", 4),
        ("{absent: true, for: 10}", "absent 12", 10),
        ("{absent: true, for: 10}", "happy 1, absent 9, happy 1, absent 10", 21),
        ("{absent: true}", "absent 1", 0.5),
        ("{absent: false}", "absent 2, unsure 1", 2),
        ("{present: true, for: 2}", "sad 1, unsure 5", 2),
        ("{facing: false, for: 2}", "neutral 1, neutral turned 1, unsure turned 2", 3),
        ("{facing: false}", "neutral 1, absent 3", None),
        ("{masked: true}", "happy 1, happy masked 1", 1),
        ("{masked: false, emotion: happy}", "happy masked 1, sad 1, happy 1", 2),
        ("{after: 4}", "absent 5", 4),
        ("{emotion: sad, for: 2, after: 5}", "sad 9", 5),
        ("{signal: go}", "absent 1, signal go", 1),
        ("{signal: [go, run], emotion: sad, for: 2}", "sad 1, signal go, sad 2, signal run", 3),
        ("{all: [{emotion: sad, for: 2}, {facing: false, for: 1}]}", "sad 1.5, sad turned 3", 2.5),
        ("{any: [{emotion: sad, for: 2}, {absent: true, for: 1}]}", "sad 1, absent 3", 2),
        ("{any: [{facing: false}, {absent: true}], for: 5}", "happy 1, happy turned 3, absent 9", 6),
        ("{not: happy, for: 2}", "happy 1, sad 1, neutral 2", 3),
        (UPSET, "sad 30", 12),
        (UPSET, "sad 6, happy 8, angry 9", 20),
        (UPSET, "sad 6, happy 9, angry 15", 27),
        (UPSET, "sad 5, happy 5, " * 6, None),
        ("{absent: true, share: 50%, window: 10}", "sad 1, absent 3, sad 1, absent 3", 7),
        ("{not: {emotion: happy, share: 50%, window: 10}}", "sad 9", 5),
    ],
)
def test_condition_first_holds_at_expected_time(when, script, expected):
    assert get_first_fire_time(when, script) == expected


@pytest.mark.parametrize(
    ("when", "script", "expected"),
    [
        ("{not: happy}", "unsure 9", None),
        ("{not: happy}", "absent 9", None),
        ("{not: {emotion: happy, for: 2}}", "unsure 9", None),
        ("{not: {emotion: happy, share: 50%, window: 4}}", "unsure 9", None),
        ("{not: {any: [happy, sad]}}", "unsure 9", None),
        ("{absent: true}", "unsure 9", None),
        ("{emotion: sad, for: 3}", "sad 2, unsure 1.5, sad 5", 4.5),
        ("{emotion: sad, for: 3}", "sad 1, unsure 2, sad 1, unsure 2, sad 5", 7),
        ("{emotion: sad, for: 3}", "sad 2, unsure 2.5, sad 5", 7.5),
        ("{not: happy, for: 3}", "sad 2, unsure 1, sad 5", 4),
        (UPSET, "sad 11, unsure 30", None),
    ],
)
def test_unsure_matches_neither_emotion_nor_absence(when, script, expected):
    assert get_first_fire_time(when, script) == expected


@pytest.mark.parametrize(("when", "expected"), [("{emotion: sad, for: 12}", 23.1), (UPSET, 23.1)])
def test_new_person_resets_timers_and_windows(when, expected):
    assert get_first_fire_time(when, "sad 11, absent 0.1, sad 13") == expected


def test_stale_reading_does_not_advance_emotion_timer():
    runner = Runner(make_conditional_behavior("{emotion: sad, for: 3}"))
    assert list(run_script(runner, "sad 1")) == []
    assert [decision for n in range(100) for decision in runner.update(Tick(t=1 + n / 10))] == []


@pytest.mark.parametrize(
    ("when", "script", "reason"),
    [
        ("{emotion: [angry, sad], for: 3}", "angry 1, happy 1, sad 4", "sad for 3.0 s"),
        ("{emotion: [angry, sad], for: 3}", "sad 1, angry 4", "angry or sad for 3.0 s"),
        ("{emotion: sad, confidence: 0.8}", "sad 1", "sad (at least 80% sure)"),
        (UPSET, "sad 13", "angry or sad for 60% of the last 20 s"),
        ("{any: [happy, {absent: true, for: 1}]}", "absent 2", "absent for 1.0 s"),
        ("{any: [happy, {masked: true}], for: 2}", "happy 1, sad masked 2", "(happy or masked) for 2.0 s"),
        ("{not: happy, after: 1, signal: [a, b]}", "sad 2, signal b", "not happy and 2.0 s in the state and signal b"),
    ],
)
def test_reason_describes_condition(when, script, reason):
    assert [message.reason for message in play(make_conditional_behavior(when), script).messages] == [reason]


def sample_script(script):
    """Return the current step's first word for each tenth of a second."""
    return [step.split()[0] for step in script.split(", ") for _ in range(round(float(step.split()[-1]) * 10))]


@quick_settings
@given(script_strategy, st.integers(1, 50))
def test_duration_matches_reference_implementation(script, required_tenths):
    held, unsure, expected = 0, 0, None
    for index, word in enumerate(sample_script(script)):
        unsure = unsure + 1 if word == "unsure" else 0
        held = held + 1 if word == "sad" else held if 0 < unsure <= 20 else 0
        if held == required_tenths:
            expected = round((index + 1) / 10, 1)
            break
    assert get_first_fire_time(f"{{emotion: sad, for: {required_tenths / 10}}}", script) == expected


@quick_settings
@given(st.lists(st.tuples(st.sampled_from(["sad", "happy", None]), st.integers(1, 400)), max_size=25))
def test_window_matches_reference_implementation(segments):
    window, context, history = build_condition(When(emotion="sad", share=0.5, window=10)), EvaluationContext(), []
    for context.emotion, hundredths in segments:
        for _ in range(hundredths):
            context.now = len(history) / 100
            window.update(context)
            history.append(context.emotion)
        assert window.seconds_in_window == pytest.approx(
            history[-1001:-1].count("sad") / 100, abs=10 / WINDOW_RESOLUTION
        )


def test_window_memory_is_bounded_under_flicker():
    window, context = build_condition(When(emotion="sad", share=0.9, window=600)), EvaluationContext()
    for frame in range(40_000):
        context.now, context.emotion = frame / 30, "sad" if frame % 2 else "happy"
        window.update(context)
    assert len(window.state.samples) <= WINDOW_RESOLUTION + 3
    assert window.seconds_in_window == pytest.approx(300, abs=1)
