"""`--analyzer`, and a custom cue end to end through the library, a hub and `hci analyze`."""

import csv
import json
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

import hci
from hci.auth import get_home_directory
from hci.demo import CLIP
from hci.local import Local
from hci.plugins import load_analyzers, load_vocabulary
from recognizer import Recognizer, Settings
from recognizer.errors import InputError
from recognizer.sources import open_source
from tests.analyzers import SQUINT, Squint
from tests.behaviors.samples import make_behavior
from tests.hubs import HubProcess, collect_messages, connect_to_hub, create_local_hub, wait_for_message
from tests.media import run_ffmpeg

CUSTOM_BEHAVIOR = make_behavior(
    "[a]", "{from: a, when: {gesture: wink}, do: winked}", "{from: a, when: {cue: squint, for: 1}, do: squinted}"
)
MODULE = """\
from __future__ import annotations
from dataclasses import dataclass
from mine_too import MEANING

@dataclass
class Mine:
    cues = {"mine": MEANING}
    count: int = 0
"""


@pytest.fixture(autouse=True)
def user_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    Path("own.json").write_text(json.dumps(CUSTOM_BEHAVIOR.to_dict()))
    Path("mine.py").write_text(MODULE)
    Path("mine_too.py").write_text("MEANING = 'Mine.'")
    Path("broken.py").write_text("x = 1\nimport nowhere_at_all")


def run_hci(*arguments):
    return subprocess.run([sys.executable, "-m", "hci", *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("spec", ["mine:Mine", "mine.py:Mine", "./mine.py:Mine"])
def test_analyzer_is_imported_from_working_directory(spec):
    assert load_vocabulary([spec, spec]).cues["mine"] == "Mine."


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("mine.py", "as squint.py:Squint"),
        ("gone.py:Mine", "no such file"),
        ("gone.away:Mine", "no such module"),
        ("mine.py:Min", "there is no Min in it: use Mine"),
        ("mine.py:MEANING", "declares its cues"),
        ("broken.py:Mine", "broken.py, line 2: ModuleNotFoundError: No module named 'nowhere_at_all'"),
    ],
)
def test_invalid_analyzer_spec_reports_cause(spec, expected):
    with pytest.raises(InputError, match=f"^--analyzer {spec}: .*{expected}"):
        load_analyzers([spec])


def test_settings_file_cannot_load_analyzer():
    Path("trap.py").write_text("open('ran', 'w')")
    (get_home_directory() / "settings.toml").write_text('[check]\nanalyzer = ["trap.py:Trap"]')
    result = run_hci("check", "own.json")
    assert (result.returncode, Path("ran").exists()) == (1, False)
    assert "give --analyzer" in result.stderr


@pytest.mark.parametrize(
    "command",
    [["check", "own.json"], ["replay", "own.json", "--script", "neutral 1"], ["serve", "--behavior", "own.json"]],
)
def test_command_rejects_cue_without_its_analyzer(command):
    result = run_hci(*command, *(["--source", "script:neutral 0.1", "--port", "0"] if command[0] == "serve" else []))
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "unknown" in result.stderr


def test_check_accepts_analyzer_names():
    assert "cues: squint; gestures: wink" in run_hci("check", "own.json", "--analyzer", SQUINT).stdout


def test_analyzer_drives_local_behavior():
    local, recognizer, decisions = Local(CUSTOM_BEHAVIOR), Recognizer(analyzers=[Squint]), []
    with open_source(str(CLIP)) as source:
        for frame in islice(source, round(3 * source.fps)):
            decisions += local.update(recognizer.process(frame.image, frame.t))
    assert [decision.name for decision in decisions][:2] == ["winked", "squinted"]


def test_analyzer_drives_hub_and_client_behaviors():
    with HubProcess(CLIP, "--wait", "--analyzer", SQUINT, "--behavior", "own.json") as hub:
        with hub.connect(app=True, behavior=CUSTOM_BEHAVIOR) as app:
            messages = collect_messages(app, "action", name="squinted", app=app.hello.client)
        with pytest.raises(hci.HubError, match="did you mean 'squint'"):
            hub.connect(behavior=make_behavior("[a]", "{from: a, when: {cue: sqint}, do: x}")).run()
    assert app.hello.vocabulary.cues["squint"] == Squint.cues["squint"]
    actions = [(message.name, message.app is None) for message in messages if message.type == "action"]
    assert actions == [("winked", True), ("winked", False), ("squinted", True), ("squinted", False)]


def test_analyzer_runs_only_after_consent():
    settings = Settings(mode="by-consent")
    with create_local_hub(str(CLIP), analyzers=[Squint], settings=settings) as hub, connect_to_hub(hub) as client:
        before = [message for _ in range(30) for message in collect_messages(client, "reading")]
        client.consent(True)
        wait_for_message(client, "gesture", name="wink")
        assert "squint" in wait_for_message(client, "reading").cues
    assert not [message for message in before if message.type == "gesture" or getattr(message, "cues", None)]


def test_analyzer_output_appears_in_analyze_and_replay():
    run_ffmpeg("-i", CLIP, "-t", 3, "-preset", "ultrafast", "a.mp4")
    analyze = ("analyze", "a.mp4", "--analyzer", SQUINT)
    rows = list(csv.DictReader(run_hci(*analyze, "--format", "csv").stdout.splitlines()))
    assert float(rows[-1]["squint"]) > 0.9
    assert sum("wink" in row["gesture"] for row in rows) == 1
    total = json.loads(run_hci(*analyze, "--summary").stdout.splitlines()[0])
    assert (total["wink_count"], total["squint_s"]) == (1, pytest.approx(2.3, abs=0.4))
    run_hci(*analyze, "-o", "a.jsonl")
    replayed = run_hci("replay", "own.json", "a.jsonl").stdout.splitlines()
    assert [json.loads(line)["name"] for line in replayed][:2] == ["winked", "squinted"]
