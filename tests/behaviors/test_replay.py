import json

import pytest

from behaviors import Behavior, Runner, Signal
from behaviors.replay import HEADER, Checkpoint, replay_recording
from behaviors.testing import run_script
from recognizer.errors import InputError
from recognizer.script import play_script
from tests.behaviors.samples import TUTOR, summarize_decisions

HINT = [(3, "needs_help"), (3, "!offer_hint")]


def make_lines(script, **options):
    return [message.model_dump_json() for message in play_script(script, **options)]


def make_hello(run):
    return json.dumps({"type": "hello", "t": 0, "run": run})


@pytest.fixture
def replay_lines(tmp_path):
    def replay_lines(*lines, text=TUTOR, end="\n", encoding="utf-8"):
        (tmp_path / "run.jsonl").write_bytes(end.join(lines).encode(encoding))
        return list(replay_recording(Behavior.parse(text), tmp_path / "run.jsonl"))

    return replay_lines


def test_behavior_restarts_for_each_analyzed_file(replay_lines):
    decisions = replay_lines(*make_lines("sad 4"), *make_lines("angry 4"), *make_lines("angry 4"))
    assert summarize_decisions(decisions) == HINT * 3
    assert [decision.source for decision in decisions[::2]] == ["script:sad 4", "script:angry 4", "script:angry 4"]


def test_bom_crlf_and_blank_lines_are_accepted(replay_lines):
    assert (
        summarize_decisions(
            replay_lines(HEADER, "", make_hello("a"), *make_lines("sad 4"), "", end="\r\n", encoding="utf-8-sig")
        )
        == HINT
    )


def test_truncated_last_line_and_unknown_types_are_skipped(replay_lines):
    assert (
        summarize_decisions(
            replay_lines(HEADER, make_hello("a"), '{"type":"novel"}', *make_lines("sad 4"), '{"type":"read')
        )
        == HINT
    )


def test_hub_restart_restarts_behavior_and_reconnect_does_not(replay_lines):
    runs = [
        make_hello("a"),
        *make_lines("sad 4"),
        make_hello("a"),
        *make_lines("sad 4", start=5),
        make_hello("b"),
        *make_lines("sad 4"),
    ]
    assert summarize_decisions(replay_lines(HEADER, *runs)) == HINT * 2


def make_late_recording(app=None):
    runner = Runner(Behavior.parse(TUTOR))
    list(run_script(runner, "sad 4"))
    checkpoint = Checkpoint.of(runner, 4, app).model_dump_json()
    answers = [
        Signal(t=4, name="answered", behavior="tutor", app=signal_app).model_dump_json() for signal_app in (99, app)
    ]
    return [HEADER, make_hello("a"), checkpoint, *answers, *make_lines("sad 60", start=4)]


@pytest.mark.parametrize("app", [None, 7])
def test_checkpoint_restores_state_and_cooldown(replay_lines, app):
    decisions = replay_lines(*make_late_recording(app))
    assert summarize_decisions(decisions) == [(4, "working"), (63, "needs_help"), (63, "!offer_hint")]
    assert {decision.app for decision in decisions} == {app}


def test_edited_behavior_inherits_only_state(replay_lines):
    decisions = replay_lines(*make_late_recording(), text=TUTOR.replace("for: 3", "for: 5"))
    assert summarize_decisions(decisions) == [(4, "working"), (9, "needs_help"), (9, "!offer_hint")]


def test_behavior_without_checkpoint_runs_from_start(replay_lines):
    assert summarize_decisions(replay_lines(*make_late_recording(), text=TUTOR.replace("tutor", "new"))) == [
        (7, "needs_help"),
        (7, "!offer_hint"),
    ]


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        ([], "nothing to replay"),
        (["source,t,emotion"], "line 1: not a message"),
        ([HEADER, '{"type":"tick"', '{"type":"tick","t":1}'], "line 2: not a message"),
        (['{"type":"tick","t":"soon"}'], "line 1: tick.t: "),
        (['{"type":"recording","version":2}'], "reads version 1, not 2: upgrade"),
    ],
)
def test_invalid_recording_reports_cause(replay_lines, content, expected_text):
    with pytest.raises(InputError, match=expected_text):
        replay_lines(*content)
