"""`hci new`, and the app that it writes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from behaviors import Behavior
from hci.cli.commands.new import new
from hci.demo import CLIP
from recognizer import InputError


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def test_generated_app_runs_and_its_tests_pass():
    assert "python app.py" in run_python("-m", "hci", "new", "my coach").stdout
    assert "3 passed" in run_python("-m", "pytest", cwd="my coach", env=os.environ | {"PYTEST_ADDOPTS": ""}).stdout
    app = run_python("my coach/app.py", "--source", "script:sad 3.2, nod, neutral 0.2")
    assert (app.returncode, app.stderr) == (0, "")
    assert "(upset for 3.0 s)" in app.stdout and "Here is a tip" in app.stdout
    missing = run_python("my coach/app.py", "--source", "none.mp4")
    assert (missing.returncode, missing.stderr) == (1, "none.mp4: no such file\n")


def test_demo_clip_triggers_every_starter_action():
    new("coach")
    replayed = run_python("-m", "hci", "analyze", CLIP).stdout
    Path("clip.jsonl").write_text(replayed)
    decisions = run_python("-m", "hci", "replay", "coach/behavior.yaml", "clip.jsonl").stdout
    assert all(text in decisions for text in ("Hello!", "Would you like", '"name":"help"', "Goodbye"))


@pytest.mark.parametrize(
    ("directory", "name"),
    [("1e3", "1e3"), ("null", "null"), ("apps/Café #1: x", "Café-1-x"), ("+", "app"), ("x" * 99, "x" * 64)],
)
def test_behavior_name_is_derived_from_directory_name(directory, name):
    new(directory)
    assert Behavior.load(Path(directory, "behavior.yaml")).name == name


def test_directory_with_only_hidden_files_is_accepted():
    Path(".venv").mkdir()
    new(".")
    assert Path("app.py").exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("mine", "not an empty directory"),
        ("mine/app.py", "not an empty directory"),
        ("mine/app.py/x", "cannot"),
        ("", "empty"),
    ],
)
def test_existing_files_are_not_overwritten(name, cause):
    Path("mine").mkdir()
    Path("mine/app.py").write_text("precious")
    with pytest.raises(InputError, match=cause):
        new(name)
    assert [path.read_text() for path in Path().rglob("*.*")] == ["precious"]
