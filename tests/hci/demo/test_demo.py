import os
import re
import shutil
import subprocess
import sys
from itertools import groupby

import pytest

from hci import demo
from recognizer.errors import InputError
from recognizer.sources import open_source
from scripts.terminal import TmuxTerminal
from tests.hubs import connect_to_hub, create_local_hub, wait_for_message


def test_bundled_clip_is_vga_at_30_fps_and_under_1_mb():
    assert demo.CLIP.stat().st_size < 1_000_000
    with open_source(str(demo.CLIP)) as source:
        assert (next(iter(source)).image.shape, source.fps) == ((480, 640, 3), 30)


def test_demo_without_tty_prints_events_and_writes_no_files(tmp_path):
    home_variables = dict.fromkeys(["HOME", "HCI_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"], str(tmp_path))
    other_hub_variables = {"HCI_URL": "ws://127.0.0.1:9/ws", "HCI_TOKEN": "not-the-demos", "PYTHONIOENCODING": "ascii"}
    command, env = [sys.executable, "-m", "hci", "demo"], os.environ | home_variables | other_hub_variables
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=env)
    assert (result.returncode, result.stderr) == (0, "")
    emotions = [name for name, _ in groupby(re.findall(r"emotion.changed +(\w+) \(", result.stdout))]
    assert emotions[:2] == ["neutral", "happy"]
    assert [name for name in emotions if name != "neutral"] == ["happy", "surprise", "angry", "sad", "happy"]
    assert re.findall(r"action +(\w+)", result.stdout) == ["greet", "offer_help", "cheer", "confirm", "say_goodbye"]
    assert re.findall(r"person\.(\w+)", result.stdout) == ["entered", "left"]
    assert re.findall(r" s  gesture +(\w+)", result.stdout)[-2:] == ["blink", "nod"]
    assert "watching -> helping: upset for 3.0 s" in result.stdout
    assert "no evidence of accuracy" in result.stdout
    assert not list(tmp_path.iterdir())


def test_demo_source_resolves_to_clip_unless_file_named_demo_exists(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with create_local_hub("demo") as hub, connect_to_hub(hub) as client:
        assert wait_for_message(client, "reading").source == "demo"
    (tmp_path / "demo").touch()
    with pytest.raises(InputError, match="demo: the file is empty"):
        create_local_hub("demo")


def test_too_few_emotion_changes_raise_input_error():
    with pytest.raises(InputError, match="only 0 changes of emotion and 1 actions"):
        demo.print_events("script:neutral 0.3")


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_demo_in_terminal_opens_dashboard_with_preview():
    with TmuxTerminal("-m", "hci", "demo") as terminal:
        terminal.wait_for_text("a person who does not exist", "Camera", "▀", "Person ", "[watching]", "Hello there!")
        terminal.send_keys("q")
        terminal.wait_for_text("no evidence of accuracy", "exit status 0")
