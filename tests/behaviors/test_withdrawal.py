"""`Runner.withdraw`: nothing that came from the face outlasts consent."""

import json

import pytest
from hypothesis import given

from behaviors import Behavior, Runner, Signal
from behaviors.replay import HEADER, replay_recording
from behaviors.runner import WITHHELD_REASON
from behaviors.testing import run_script
from recognizer.script import play_script
from tests.behaviors.samples import TUTOR, make_behavior, quick_settings, script_strategy, summarize_decisions

KIOSK = make_behavior(
    "{start: , menu: , pay: , simple: {on_enter: simplify, on_exit: restore}, simple_pay: , staff: , away: }",
    "{from: start, to: menu, when: {signal: next}}",
    "{from: menu, to: pay, when: {signal: next}}",
    "{from: menu, to: simple, when: {any: [{cue: upset, for: 2}, {signal: simple}]}}",
    "{from: menu, to: staff, when: {head: yaw, above: 30}}",
    "{from: simple, to: simple_pay, when: {signal: next}}",
    "{from: simple, to: staff, when: {after: 10}}",
    "{from: simple, to: menu, when: {gesture: shake}}",
    "{from: staff, to: start, when: {signal: cancel}}",
    "{from: '*', to: away, when: {absent: true, for: 2}}",
)


def run_kiosk(script):
    runner = Runner(KIOSK)
    list(run_script(runner, f"signal next, {script}"))
    return runner


@pytest.mark.parametrize(
    ("script", "before", "after"),
    [
        ("sad 1", "menu", "menu"),
        ("sad 3", "simple", "menu"),
        ("sad 13", "staff", "menu"),
        ("sad 3, signal next", "simple_pay", "pay"),
        ("sad 3, shake, neutral 1, signal next", "pay", "pay"),
        ("sad 3, absent 3", "away", "away"),
        ("sad 13, signal cancel", "start", "start"),
        ("sad 1, signal simple", "simple", "simple"),
        ("yaw=40 1", "staff", "staff"),
    ],
)
def test_withdrawal_resets_only_state_that_came_from_face(script, before, after):
    live = run_kiosk(script)
    from_snapshot = Runner(KIOSK, json.loads(json.dumps(live.snapshot())))
    from_memory = Runner.remembering(KIOSK, live.memory().model_dump(mode="json"))
    for runner in (live, from_snapshot, from_memory):
        assert runner.state == before
        assert bool(runner.withdraw()) == (before != after)
        assert (runner.state, runner.withdraw()) == (after, [])


def test_withdrawal_runs_exit_actions_with_neutral_reason():
    runner = run_kiosk("sad 3")
    decisions = runner.withdraw()
    assert summarize_decisions(decisions) == [(3, "!restore"), (3, "menu")]
    assert ({decision.reason for decision in decisions}, runner.by_face) == ({"consent withdrawn"}, False)


def test_withdrawal_clears_values_timers_and_cooldowns_of_face_only():
    conditions = ("{cue: upset, for: 9}", "{emotion: sad, share: 1, window: 9}", "{blendshape: jawOpen, for: 9}")
    runner = Runner(
        make_behavior(
            "[a]",
            "{from: a, when: {present: true}, cooldown: 30, do: greet}",
            "{from: a, to: a, when: sad, cooldown: 60}",
            *(f"{{from: a, when: {when}, do: x}}" for when in conditions),
            "{from: a, to: a, when: {signal: go}}",
        )
    )
    list(run_script(runner, "sad jawOpen=1 4"))
    assert runner.withdraw() == []
    assert runner.reason == WITHHELD_REASON
    assert [status for status in runner.waiting_for() if "(" in status] == ["present → greet (cooling down for 26 s)"]
    context = runner.memory().context
    assert (context.emotion, context.confidence, context.cues, context.blendshapes) == (None, 0, {}, None)
    runner.update(Signal(t=4, name="go"))
    runner.withdraw()
    assert runner.reason == "signal go"


@pytest.mark.parametrize(("state", "expected"), [("needs_help", "working"), ("away", "away")])
def test_withdrawal_resets_version_1_snapshot_in_state_reachable_only_by_face(state, expected):
    runner = Runner(Behavior.parse(TUTOR), {"version": 1, "behavior": "tutor", "state": state})
    runner.withdraw()
    assert runner.state == expected


def test_replay_applies_recorded_withdrawal(tmp_path):
    lines = [HEADER, *(message.model_dump_json() for message in play_script("sad 4"))]
    (tmp_path / "run.jsonl").write_text("\n".join([*lines, '{"type":"consent.withdrawn","t":4,"person":1}']))
    decisions = replay_recording(Behavior.parse(TUTOR), tmp_path / "run.jsonl")
    assert summarize_decisions(decisions) == [(3, "needs_help"), (3, "!offer_hint"), (4, "working")]


@quick_settings
@given(script_strategy)
def test_state_after_withdrawal_equals_state_with_unreadable_face(script):
    tutor = Behavior.parse(TUTOR.replace("for: 10", "for: 2"))
    read, unread = Runner(tutor), Runner(tutor)
    list(run_script(read, script))
    list(run_script(unread, script.replace("sad", "unsure").replace("angry", "unsure")))
    read.withdraw()
    assert (read.state, read.waiting_for()) == (unread.state, unread.waiting_for())
