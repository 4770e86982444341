import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import hci
from behaviors import Behavior
from behaviors.replay import replay_recording
from hci.recording.jsonl import record_hub
from recognizer.errors import InputError
from tests.hubs import HINTS, TOGGLE, connect_to_hub, create_local_hub, wait_for_message, wait_until

RECORD = "import sys, pathlib, hci.recording.jsonl as j; j.record_hub(pathlib.Path(sys.argv[1]), *sys.argv[2:])"
RESTLESS = {
    "name": "restless",
    "states": ["calm", "upset"],
    "transitions": [
        {"from": "calm", "to": "upset", "when": {"emotion": "sad", "for": 0.15}, "cooldown": 0.45, "do": ["hint"]},
        {"from": "upset", "to": "calm", "when": {"any": [{"signal": "flip"}, {"absent": True}]}},
    ],
}


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_recording_started_mid_run_replays_to_live_decisions(tmp_path):
    path, shared, app_behavior = (
        tmp_path / "run.jsonl",
        Behavior.parse(RESTLESS),
        Behavior.parse(RESTLESS | {"name": "mine"}),
    )
    with (
        create_local_hub("script:sad 0.4, neutral 0.1, absent 0.1", behaviors=[shared], loop=True) as hub,
        connect_to_hub(hub, behavior=app_behavior) as app,
        ThreadPoolExecutor() as pool,
    ):
        wait_for_message(app, "action")
        recording = pool.submit(record_hub, path, hub.url, hub.token)
        wait_until(path.exists)
        for step in range(3):
            wait_for_message(app, "action", behavior="mine")
            app.signal("flip")
            if step == 1:
                app.signal("flip", behavior="restless")
                app.control("forget")
        wait_for_message(app, "action", behavior="restless")
        hub.stop()
        wait_for_message(app, "disconnected")
        app.close()
        with create_local_hub("script:absent 0.1", port=hub.port, token=hub.token):
            assert recording.result(60) == len(read_lines(path)) - 1
    assert {"signal", "forget", "tick", "disconnected"} <= {line["type"] for line in read_lines(path)}
    for behavior in (shared, app_behavior):
        decided = (line for line in read_lines(path) if line["type"] in ("action", "state.changed"))
        live = [(line["t"], line["type"], line["reason"]) for line in decided if line["behavior"] == behavior.name]
        assert len(live) >= 4
        assert [(decision.t, decision.type, decision.reason) for decision in replay_recording(behavior, path)] == live


def test_existing_file_is_kept_and_failed_connection_creates_no_file(tmp_path):
    existing_file = tmp_path / "kept.jsonl"
    existing_file.write_text("precious")
    with create_local_hub() as hub:
        with pytest.raises(InputError, match="--overwrite"):
            record_hub(existing_file, hub.url, hub.token)
        with pytest.raises(hci.WrongToken):
            record_hub(tmp_path / "new.jsonl", hub.url, "wrong")
        with pytest.raises(hci.WrongToken):
            record_hub(existing_file, hub.url, "wrong", overwrite=True)
    assert (list(tmp_path.iterdir()), existing_file.read_text()) == ([existing_file], "precious")


def test_time_limit_applies_after_hub_stops(tmp_path):
    with ThreadPoolExecutor() as pool:
        with create_local_hub() as hub:
            recording = pool.submit(record_hub, tmp_path / "run.jsonl", hub.url, hub.token, 2)
            wait_until((tmp_path / "run.jsonl").exists)
        assert recording.result(60) == len(read_lines(tmp_path / "run.jsonl")) - 1


def test_killed_recorder_keeps_received_messages(tmp_path):
    path = tmp_path / "run.jsonl"
    with create_local_hub("script:sad 600", behaviors=[Behavior.parse(HINTS)]) as hub:
        recorder = subprocess.Popen([sys.executable, "-c", RECORD, path, hub.url, hub.token])
        wait_until(lambda: path.exists() and '"action"' in path.read_text())
        recorder.kill()
        recorder.wait()
    assert [decision.type for decision in replay_recording(Behavior.parse(HINTS), path)] == ["state.changed", "action"]


@pytest.mark.skipif(os.name != "posix", reason="a limit on file size stands in for a full disk")
def test_full_disk_reports_cause_and_keeps_complete_lines(tmp_path):
    path = tmp_path / "run.jsonl"
    code = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)); " + RECORD
    with create_local_hub(behaviors=[Behavior.parse(TOGGLE)]) as hub:
        result = subprocess.run([sys.executable, "-Bc", code, path, hub.url, hub.token], capture_output=True, text=True)
    assert f"file too large; the {len(read_lines(path)) - 1} messages before that are saved" in result.stderr
    assert path.read_text().endswith("}\n")
