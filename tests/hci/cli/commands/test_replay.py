"""`hci replay` and `hci check`, as commands. tests/behaviors/test_manual.py runs their plain uses."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from behaviors.schema import build_json_schema
from recognizer.script import play_script
from tests.behaviors.samples import TUTOR


@pytest.fixture(autouse=True)
def tutor_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tutor.yaml").write_text(TUTOR)


def run_hci(*arguments):
    return subprocess.run([sys.executable, "-m", "hci", *arguments], capture_output=True, text=True)


def test_missing_file_is_reported_and_other_files_replay():
    Path("sad.jsonl").write_text("\n".join(message.model_dump_json() for message in play_script("sad 4")))
    result = run_hci("replay", "tutor.yaml", "gone.jsonl", "sad.jsonl")
    assert (result.returncode, result.stderr) == (1, "hci: gone.jsonl: No such file or directory\n")
    assert [json.loads(line)["type"] for line in result.stdout.splitlines()] == ["state.changed", "action"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [([], "give either"), (["--script", "sad 4, signal answerd"], "did you mean 'answered'?")],
)
def test_invalid_arguments_print_one_line_and_no_decisions(arguments, expected):
    result = run_hci("replay", "tutor.yaml", *arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert expected in result.stderr


def test_check_continues_after_invalid_file():
    Path("bad.yaml").write_text(TUTOR.replace("sad", "sadd"))
    result = run_hci("check", "bad.yaml", "tutor.yaml")
    assert result.returncode == 1
    assert result.stderr.startswith("hci: bad.yaml, line 7: ")
    assert result.stdout.startswith("tutor.yaml: ok")


def test_check_schema_option_prints_json_schema():
    assert json.loads(run_hci("check", "--schema").stdout) == build_json_schema()
