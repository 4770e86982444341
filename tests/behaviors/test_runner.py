import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from behaviors import Behavior, Runner, Signal
from behaviors.runner import MAX_TRANSITIONS_PER_MESSAGE
from behaviors.snapshot import RunnerMemory
from behaviors.testing import generate_script_messages, play, run_script
from recognizer.errors import InputError
from recognizer.messages import PersonLeft, Tick
from recognizer.script import play_script
from tests.behaviors.samples import (
    TUTOR,
    get_first_fire_time,
    make_behavior,
    make_conditional_behavior,
    quick_settings,
    script_strategy,
    summarize_decisions,
)

BUSY = make_behavior(
    "{calm: , upset: {on_enter: soothe}, gone: {on_exit: welcome}}",
    "{from: calm, to: upset, when: {emotion: [sad, angry], share: 50%, window: 4}, cooldown: 3}",
    "{from: upset, to: calm, when: {any: [{not: sad, for: 1}, {after: 3}]}}",
    "{from: '*', to: gone, when: {absent: true, for: 1}}",
    "{from: gone, to: calm, when: {present: true}}",
    "{from: '*', when: happy, do: cheer}",
)


def process_messages(runner, messages):
    return [decision for message in messages for decision in runner.update(message)]


def test_tutor_cooldown_limits_hints_to_one_per_minute():
    outcome = play(Behavior.parse(TUTOR), "neutral 5, angry 4, signal answered, sad 60, absent 11, happy 1")
    assert summarize_decisions(outcome.messages) == [
        (8, "needs_help"),
        (8, "!offer_hint"),
        (9, "working"),
        (68, "needs_help"),
        (68, "!offer_hint"),
        (79, "away"),
        (80, "working"),
    ]
    assert outcome.messages[1].data == {"text": "Want a hint?"}
    assert (outcome.messages[0].previous, outcome.messages[0].behavior) == ("working", "tutor")


def test_transition_runs_exit_then_own_then_entry_actions():
    behavior = make_behavior(
        "{a: {on_enter: never, on_exit: bye}, b: {on_enter: hi}}", "{from: a, to: b, do: [one, two]}"
    )
    assert summarize_decisions(play(behavior, "sad 1").messages) == [
        (0, "!bye"),
        (0, "b"),
        (0, "!one"),
        (0, "!two"),
        (0, "!hi"),
    ]


@pytest.mark.parametrize(("order", "winner"), [(1, "b"), (-1, "c")])
def test_first_matching_transition_wins(order, winner):
    transitions = ["{from: '*', to: b, when: {signal: go}}", "{from: a, to: c, when: {signal: go}}"][::order]
    assert play(make_behavior("[a, b, c]", *transitions), "sad 1, signal go").states == [winner]


def test_transition_in_cooldown_is_skipped():
    hint, wait = "{from: a, when: {signal: ask}, cooldown: 5, do: hint}", "{from: a, when: {signal: ask}, do: wait}"
    assert play(make_behavior("[a]", hint, wait), "signal ask, sad 4, " * 3).actions == ["hint", "wait", "hint"]


def test_timer_restarts_on_entry_except_for_wildcard_source():
    steps = ["{from: a, to: b, when: {emotion: sad, for: 2}}", "{from: b, to: c, when: {emotion: sad, for: 2}}"]
    behavior = make_behavior("[a, b, c, d]", *steps, "{from: '*', to: d, when: {emotion: sad, for: 5}}")
    assert summarize_decisions(play(behavior, "sad 20").messages) == [(2, "b"), (4, "c"), (5, "d")]


def test_window_spans_states_and_resets_when_taken():
    upset = "{from: b, to: b, when: {emotion: sad, share: 50%, window: 10}, do: help}"
    behavior = make_behavior("[a, b]", "{from: a, to: b, when: {after: 4}}", upset)
    assert summarize_decisions(play(behavior, "sad 12").messages) == [
        (4, "b"),
        (5, "b"),
        (5, "!help"),
        (10, "b"),
        (10, "!help"),
    ]


@pytest.mark.parametrize(
    ("keys", "times"),
    [
        ("when: happy", [0, 6]),
        ("when: happy, to: a", [0, 6]),
        ("when: happy, cooldown: 2", [0, 2, 4, 6]),
        ("when: {emotion: happy, for: 2}", [2]),
        ("when: {emotion: happy, for: 2}, to: a", [2, 4.5]),
        ("when: {emotion: happy, for: 1}, cooldown: 2", [1, 3, 5, 7]),
        ("when: {after: 2}", [2]),
        ("when: {after: 2}, to: a", [2, 4, 6]),
    ],
)
def test_transition_without_state_change_latches(keys, times):
    outcome = play(
        make_behavior("[a]", f"{{from: a, do: cheer, {keys}}}"), "happy 3, unsure 0.5, happy 1.5, sad 1, happy 1"
    )
    assert [t for t, label in summarize_decisions(outcome.messages) if label == "!cheer"] == times


def test_transition_into_own_source_state_fires_once():
    assert play(make_behavior("[a, b]", "{from: [a, b], to: b, when: happy, do: cheer}"), "happy 2").actions == [
        "cheer"
    ]


def test_signal_causes_one_transition_and_is_not_queued():
    steps = ["{from: a, to: b, when: {signal: go}}", "{from: b, to: c, when: {signal: go}}"]
    assert play(make_behavior("[a, b, c]", *steps), "sad 1, signal go, sad 5").states == ["b"]
    assert get_first_fire_time("{signal: go, emotion: happy}", "sad 1, signal go, happy 5") is None


def test_simultaneous_timeout_does_not_consume_signal():
    runner = Runner(
        make_behavior("[a, b, c]", "{from: a, to: b, when: {after: 1}}", "{from: a, to: c, when: {signal: go}}")
    )
    assert summarize_decisions(process_messages(runner, [Tick(t=0), Signal(t=1.05, name="go")])) == [(1.1, "c")]


def test_signal_for_other_behavior_is_ignored():
    runner = Runner(make_conditional_behavior("{signal: go}"))
    assert runner.update(Signal(t=1, name="go", behavior="other")) == []
    assert summarize_decisions(runner.update(Signal(t=2, name="go", behavior="test"))) == [(2, "after")]


def test_transition_cycle_terminates_within_message():
    runner = Runner(make_behavior("[a, b, c]", "{from: a, to: b}", "{from: b, to: c}", "{from: c, to: a}"))
    assert summarize_decisions(runner.update(Tick(t=0))) == [(0, "b"), (0, "c")]
    long = make_behavior(str(list(range(30))), *(f"{{from: {n}, to: {n + 1}}}" for n in range(29)))
    assert len(Runner(long).update(Tick(t=0))) == MAX_TRANSITIONS_PER_MESSAGE


def test_bystanders_are_ignored():
    runner = Runner(make_conditional_behavior("{any: [angry, {absent: true}]}"))
    [calm, angry] = [next(m for m in play_script(text) if m.type == "reading") for text in ("happy 1", "angry 1")]
    bystander = angry.model_copy(update={"person": 2, "primary": False})
    assert process_messages(runner, [calm, bystander, PersonLeft(t=0.9, person=2), Tick(t=0.9)]) == []


def test_start_between_frames_is_not_treated_as_absence():
    messages = [Tick(t=99.98), *(m for m in play_script("happy 2", start=100) if m.type != "person.left")]
    assert process_messages(Runner(make_conditional_behavior("{absent: true}")), messages) == []


@pytest.mark.parametrize(
    ("more", "expected"),
    [("", ["offer_hint"]), ("reset_on_new_person: yes", ["offer_hint", "offer_hint"])],
)
def test_new_person_restarts_only_with_reset_option(more, expected):
    outcome = play(Behavior.parse(TUTOR + more), "sad 4, absent 1, sad 4")
    assert outcome.actions == expected
    assert ("a new person" in [message.reason for message in outcome.messages]) == bool(more)


def test_forget_resets_state_and_cooldowns():
    runner = Runner(Behavior.parse(TUTOR))
    list(run_script(runner, "sad 4"))
    assert [(move.state, move.reason) for move in runner.forget()] == [("working", "asked to forget")]
    assert "sad" not in json.dumps(runner.snapshot())
    assert summarize_decisions(process_messages(runner, play_script("sad 4", start=4, first_person=2)))[-1] == (
        7,
        "!offer_hint",
    )


def test_waiting_for_describes_transitions_and_progress():
    assert play(Behavior.parse(TUTOR), "sad 2").waiting_for == [
        "angry or sad for 3 s → needs_help (2.0 s so far)",
        "absent for 10 s → away",
    ]
    assert "(cooling down for 59 s)" in play(Behavior.parse(TUTOR), "sad 4, signal answered").waiting_for[0]


def test_mutating_action_data_does_not_change_behavior():
    behavior = make_behavior("[a]", "{from: a, do: {name: show, data: {lines: [x]}}}")
    play(behavior, "sad 1").messages[0].data["lines"].clear()
    assert play(behavior, "sad 1").messages[0].data == {"lines": ["x"]}


def restart_from_snapshot(behavior, script):
    runner = Runner(behavior)
    list(run_script(runner, script))
    runner = Runner(behavior, json.loads(json.dumps(runner.snapshot())))
    return Runner(behavior, runner.snapshot())  # as when a second reconnect follows at once


@pytest.mark.parametrize("start", [0, 5000])
def test_cooldown_survives_clock_restart(start):
    runner = restart_from_snapshot(Behavior.parse(TUTOR + "reset_on_new_person: true"), "sad 13, signal answered")
    assert (runner.state, runner.reason) == ("working", "signal answered")
    messages = [Tick(t=start), Tick(t=start + 1.9), *play_script("sad 55", start=start + 2, first_person=7)]
    assert summarize_decisions(process_messages(runner, messages)) == [
        (start + 50, "needs_help"),
        (start + 50, "!offer_hint"),
    ]


def test_time_in_state_and_latch_survive_restart():
    behavior = make_behavior(
        "[a, b]", "{from: a, when: {present: true}, do: greet}", "{from: a, to: b, when: {after: 5}}"
    )
    assert summarize_decisions(run_script(restart_from_snapshot(behavior, "happy 3"), "absent 1, happy 5")) == [
        (2, "b")
    ]


def test_person_after_absence_across_restart_is_new():
    runner = restart_from_snapshot(Behavior.parse(TUTOR + "reset_on_new_person: true"), "sad 4, absent 1")
    assert [move.reason for move in run_script(runner, "happy 1")] == ["a new person"]


@pytest.mark.parametrize(
    "change",
    [
        {"version": 3},
        {"fallback_state": "nowhere"},
        {"transitions": {"9": {"ready_at": 1}}},
        {"transitions": {"0": {"ready_at": float("nan")}}},
        {"entered_at": 1},
        {"state": "nowhere"},
        {"behavior": "other"},
        {"version": 1, "cooldowns": {"9": 1}},
        {"version": 1, "cooldowns": {"0": float("nan")}},
        {"version": 1, "in_state": -1},
        {"version": 1, "spent": "all"},
    ],
)
def test_mismatched_snapshot_is_rejected(change):
    behavior = Behavior.parse(TUTOR)
    with pytest.raises(InputError, match=r"^snapshot: "):
        Runner(behavior, Runner(behavior).snapshot() | change)


@quick_settings
@given(script_strategy, st.floats(0, 1))
def test_runner_from_memory_makes_same_decisions(script, fraction):
    messages = list(generate_script_messages(BUSY, script))
    cut, first = int(fraction * len(messages)), Runner(BUSY)
    process_messages(first, messages[:cut])
    second = Runner.remembering(BUSY, RunnerMemory.model_validate_json(first.memory().model_dump_json()))
    assert process_messages(second, messages[cut:]) == process_messages(first, messages[cut:])


@quick_settings
@given(script_strategy)
def test_state_changes_are_chained_ordered_and_respect_cooldowns(script):
    outcome = play(BUSY, script)
    moves = [message for message in outcome.messages if message.type == "state.changed"]
    assert [move.previous for move in moves] + [outcome.state] == ["calm", *outcome.states]
    assert [message.t for message in outcome.messages] == sorted(message.t for message in outcome.messages)
    upset = [move.t for move in moves if move.state == "upset"]
    assert all(later - earlier > 2.999 for earlier, later in pairwise(upset))


SUSTAINED_CONDITIONS = [
    "{emotion: sad, for: 3}",
    "{cue: upset, for: 3}",
    "{not: happy, for: 3}",
    "{emotion: sad, share: 50%, window: 6}",
    "{all: [{emotion: sad, for: 3}, {facing: true}]}",
    "{any: [{emotion: sad, for: 3}, {masked: true, for: 1}]}",
]


def make_hint_behavior(when):
    return make_behavior("[a]", f"{{from: a, when: {when}, do: hint}}")


@pytest.mark.parametrize("when", SUSTAINED_CONDITIONS)
def test_latched_transition_refires_only_after_full_duration(when):
    outcome = play(make_hint_behavior(when), "sad 30, unsure 1, sad 29, happy 10, sad 2, happy 10, sad 60")
    assert summarize_decisions(outcome.messages) == [(3, "!hint"), (85, "!hint")]


@pytest.mark.parametrize("when", [*SUSTAINED_CONDITIONS, "{present: true, for: 3}"])
def test_reconnect_does_not_release_latch(when):
    assert list(run_script(restart_from_snapshot(make_hint_behavior(when), "sad 5"), "sad 20")) == []


def test_absence_stays_latched_and_negated_timer_releases_latch():
    assert (
        list(run_script(restart_from_snapshot(make_hint_behavior("{absent: true, for: 3}"), "absent 20"), "absent 20"))
        == []
    )
    outcome = play(make_hint_behavior("{not: {emotion: sad, for: 3}}"), "sad 20, happy 1")
    assert summarize_decisions(outcome.messages) == [(0, "!hint"), (20, "!hint")]


def generate_messages_with_gap(script, gap):
    """Yield the script's messages twice, with the same person and no message between."""
    for start in (0, gap + 2):
        yield from (m for m in play_script(script, start=start) if m.type != "person.left")


@pytest.mark.parametrize("gap", [3, 60, 600])
@pytest.mark.parametrize(
    ("when", "script"),
    [
        ("{emotion: happy, for: 3}", "happy 2"),
        ("{cue: smile, for: 3}", "happy 2"),
        ("{not: {gesture: blink}, for: 3}", "happy 2"),
        ("{emotion: happy, share: 50%, window: 9}", "happy 2"),
        ("{present: true, for: 3}", "happy 2"),
        ("{absent: true, for: 3}", "absent 2"),
    ],
)
def test_timestamp_gap_does_not_advance_timers(when, script, gap):
    assert process_messages(Runner(make_conditional_behavior(when)), generate_messages_with_gap(script, gap)) == []
    assert get_first_fire_time(when, script.replace("2", "5")) in (3, 4.5)


@pytest.mark.parametrize("fps", [0.25, 1, 2])
def test_low_frame_rate_is_not_treated_as_gap(fps):
    readings = (message for message in play_script("happy 20", fps=fps) if message.type == "reading")
    assert summarize_decisions(
        process_messages(Runner(make_conditional_behavior("{emotion: happy, for: 8}")), readings)
    ) == [(8, "after")]


@pytest.mark.parametrize(("away", "state"), [(0, "needs_help"), (2, "needs_help"), (3, "working"), (10, "working")])
def test_person_after_long_outage_is_new_across_second_reconnect(away, state):
    behavior = Behavior.parse(TUTOR + "reset_on_new_person: true")
    runner = restart_from_snapshot(behavior, "sad 4")
    runner.was_away(away)
    runner = Runner(behavior, runner.snapshot())
    list(run_script(runner, "neutral 1"))
    assert runner.state == state
