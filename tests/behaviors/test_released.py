"""Each directory in `released/` was written by the release that it is named after. Do not regenerate the files."""

import json
from pathlib import Path

import pytest

from behaviors import Behavior, Runner
from behaviors.replay import replay_recording
from behaviors.testing import run_script
from tests.behaviors.samples import summarize_decisions

RELEASED = Path(__file__).with_name("released")


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_recording_from_checkpoint_replays_with_timers(release):
    coach, recording = Behavior.load(RELEASED / release / "coach.yaml"), RELEASED / release / "coach.jsonl"
    lines = [json.loads(line) for line in recording.read_text().splitlines()]
    live = [line for line in lines if line["type"] in ("action", "state.changed")]
    assert len(live) == 3
    assert [decision.model_dump() for decision in replay_recording(coach, recording)] == live


@pytest.mark.parametrize(("release", "signal_count"), [("0.1.0", 1), ("0.2.0", 2)])
def test_snapshot_keeps_state_and_cooldown(release, signal_count):
    coach = Behavior.load(RELEASED / release / "coach.yaml")
    runner = Runner(coach, json.loads((RELEASED / release / "snapshot.json").read_text()))
    script = f"angry 1, {'signal answered, ' * signal_count}angry 9"
    assert summarize_decisions(run_script(runner, script)) == [(1, "calm"), (8, "upset"), (8, "!hint")]
