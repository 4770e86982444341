"""`hci tune`, on scripted recordings."""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from behaviors import Behavior
from behaviors.replay import HEADER, replay_recording
from hci.cli import build_app
from recognizer.errors import InputError
from recognizer.script import play_script

PAGE = (Path(__file__).parents[4] / "docs/tuning.md").read_text(encoding="utf-8")
SCRIPTS = {
    "ana": "neutral 10, upset=0.55 4, neutral 16, upset=0.85 10, neutral 20, upset=0.75 1.5, neutral 28.5",
    "ben": "neutral 20, upset=0.75 12, neutral 28, upset=0.65 5, neutral 25",
    "calm": "neutral 30, upset=0.55 8, happy 22",
}


def get_code_block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def make_lines(script, source=None, start=0):
    messages = play_script(script, fps=5, start=start)
    return [message.model_copy(update={"source": source}).model_dump_json() + "\n" for message in messages]


@pytest.fixture(autouse=True)
def study_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("coach.yaml").write_text(get_code_block("yaml"))
    Path("labels.csv").write_text(get_code_block("csv"))
    for name, script in SCRIPTS.items():
        Path(f"{name}.jsonl").write_text("".join(make_lines(script, f"videos/{name}.mp4")))


def run_tune(arguments, labels=None):
    if labels is not None:
        Path("labels.csv").write_text(f"file,start,end,action\n{labels}")
    command = ["tune", "coach.yaml", "--labels", "labels.csv", *shlex.split(arguments)]
    return CliRunner().invoke(build_app("tune"), command, catch_exceptions=False)


def get_row(result, label):
    return re.split(r"\s\s+", re.search(rf"^  {label}  +(.*)", result.stdout, re.MULTILINE)[1])


def test_documented_command_prints_documented_output():
    command, _, expected = get_code_block("console").partition("\n")
    result = CliRunner().invoke(build_app("tune"), shlex.split(command)[2:], catch_exceptions=False)
    assert (result.exit_code, result.stdout) == (0, expected)


def test_tuned_behavior_replays_with_reported_scores():
    result = run_tune("ana.jsonl ben.jsonl calm.jsonl -o tuned.yaml --report tuning.html --max-false-alarms 0")
    assert get_row(result, "as written") == ["upset above 0.5, for 3", "100% (2/2)", "3.0 s", "3", "45"]
    assert get_row(result, "tuned") == ["upset above 0.7, for 3", "100% (2/2)", "3.0 s", "0", "0"]
    tuned = Behavior.load("tuned.yaml")
    decisions = {name: replay_recording(tuned, Path(f"{name}.jsonl")) for name in SCRIPTS}
    times = {name: [item.t for item in decisions[name] if item.type == "action"] for name in SCRIPTS}
    assert times == {"ana": [33], "ben": [23], "calm": []}
    assert "upset above 0.7, for 3" in Path("tuning.html").read_text()
    with pytest.raises(InputError, match="--overwrite"):
        run_tune("ana.jsonl -o tuned.yaml")


def test_unreachable_limit_prints_no_yaml_and_fails():
    result = run_tune("ben.jsonl --max-false-alarms 0", "ben.jsonl,60,65,offer_hint")
    assert (result.exit_code, "meets the limit" in result.stdout, "transitions:" in result.stdout) == (1, True, False)


def test_recordings_without_intervals_are_all_negative():
    assert get_row(run_tune("calm.jsonl", ""), "offer_hint") == ["no labels", "-", "1", "60"]


@pytest.mark.parametrize("file", ["ben.jsonl", "Ben", "ben.mp4", "videos\\ben.mp4", "./ben.jsonl"])
def test_label_may_name_recording_or_its_video(file):
    result = run_tune("ana.jsonl ben.jsonl --thresholds 0.5 --durations 3", f"{file},20,32,offer_hint")
    assert get_row(result, "offer_hint")[:3] == ["100% (1/1)", "3.0 s", "3"]


def test_multi_video_analysis_splits_into_recordings():
    Path("all.jsonl").write_text(Path("ana.jsonl").read_text() + Path("ben.jsonl").read_text())
    assert get_row(run_tune("all.jsonl", "ben.mp4,20,32,offer_hint"), "  videos/ben.mp4")[1].endswith("/1)")
    with pytest.raises(InputError, match="matches 2 recordings"):
        run_tune("all.jsonl", "all.jsonl,20,32,offer_hint")


def test_hub_recording_uses_hub_times_and_excludes_gaps():
    hello = '{"type":"hello","t":500,"run":"a"}\n'
    lines = [f"{HEADER}\n", hello, *make_lines("sad 30", start=500), *make_lines("sad 30", start=2000)]
    Path("hub.jsonl").write_text("".join(lines))
    assert get_row(run_tune("hub.jsonl", "hub.jsonl,8:20,8:30,offer_hint"), "offer_hint")[:2] == ["100% (1/1)", "3.0 s"]
    assert "of 1.0 min" in run_tune("hub.jsonl").stdout


def test_minutes_that_spreadsheet_saved_as_hours_are_recovered():
    result = run_tune("ben.jsonl --thresholds 0.5 --durations 3", "ben.jsonl,00:20:00,00:32:00,offer_hint")
    assert (get_row(result, "offer_hint")[0], "read as m:ss" in result.stderr) == ("100% (1/1)", True)


@pytest.mark.parametrize(
    ("arguments", "labels", "expected_text"),
    [
        ("ben.jsonl", "bem.jsonl,1,2,offer_hint", "line 2: unknown recording 'bem.jsonl': did you mean 'ben.jsonl'"),
        ("ben.jsonl", "ben.jsonl,200,210,offer_hint", "outside ben.jsonl, whose times run from 0.0 to 90.0 s"),
        ("gone.jsonl", "", "gone.jsonl: no such file"),
        ("labels.csv", "", "not a message"),
        ("ben.jsonl --action offer", "", "did you mean 'offer_hint'"),
        ("ben.jsonl --transition 2", "", "--transition 2: it must"),
        ("ben.jsonl --thresholds 50,60", "", "upset runs from 0 to 1"),
        ("ben.jsonl --durations soon", "", "--durations: 'soon' is not a duration"),
    ],
)
def test_invalid_input_reports_cause(arguments, labels, expected_text):
    with pytest.raises(InputError, match=expected_text):
        run_tune(arguments, labels)


def test_several_changes_are_scored_together_and_names_stay_text():
    text = get_code_block("yaml") + "  - {from: '*', when: {cue: smile, for: 30}, do: <b>cheer}\n"
    Path("coach.yaml").write_text(text)
    labels = "ben.jsonl,20,32,offer_hint\ncalm.jsonl,38,60,<b>cheer"
    result = run_tune("ben.jsonl calm.jsonl --report tuning.html", labels)
    assert re.search(r"together:\n.*\n  offer_hint +100%.* 0\n  <b>cheer +100%.* 0\n", result.stdout)
    assert "<b>" not in Path("tuning.html").read_text()
