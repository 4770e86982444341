"""The one-screen examples, run as users run them."""

import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from pythonosc.osc_packet import OscPacket

from tests.hubs import TIMEOUT_S, HubProcess

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, **options):
    result = subprocess.run([sys.executable, EXAMPLES / name], capture_output=True, text=True, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_examples_fit_one_screen_and_are_documented():
    manual = (EXAMPLES.parent / "docs/apps.md").read_text(encoding="utf-8")
    for path in EXAMPLES.glob("*.py"):
        assert len(path.read_text(encoding="utf-8").splitlines()) <= 40
        assert path.name in manual


@pytest.mark.parametrize(("gestures", "expected"), [("blink, nod", "Playing"), ("shake, nod", "Stopping")])
def test_nod_confirms_and_shake_declines(gestures, expected):
    with HubProcess(f"script:neutral 0.2, {gestures}, neutral 0.2", "--wait") as hub:
        assert expected in run_example("nod_to_confirm.py", env=hub.environment)


def test_game_lowers_level_after_three_lost_lives():
    command = [sys.executable, EXAMPLES / "game_that_eases_off.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with HubProcess("script:neutral 600") as hub, subprocess.Popen(command, env=hub.environment, **pipes) as game:
        print("0\n0\n0", file=game.stdin, flush=True)
        assert next(line for line in game.stdout if "Down" in line).startswith("Down to level 3: signal died 3 times")
        game.communicate()
    assert game.returncode == 0


def test_hands_free_switch_moves_with_head_and_selects_with_mouth():
    command = [sys.executable, EXAMPLES / "hands_free_switch.py"]
    script = "script:neutral 0.1, yaw=20 0.5, jawOpen=0.8 0.7, yaw=-20 0.5, neutral 60"
    with (
        HubProcess(script, "--wait") as hub,
        subprocess.Popen(command, env=hub.environment, stdout=subprocess.PIPE, text=True) as app,
    ):
        lines = [app.stdout.readline().strip() for _ in range(4)]
        app.terminate()
    assert lines == ["> Yes", "> I need help", "Selected: I need help", "> Yes"]


def test_osc_bridge_sends_blendshapes_and_head_angles():
    with (
        socket.socket(type=socket.SOCK_DGRAM) as receiver,
        HubProcess("script:jawOpen=0.75 yaw=12.5 60", "--wait", "--blendshapes") as hub,
    ):
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(TIMEOUT_S)
        command = [sys.executable, EXAMPLES / "osc_bridge.py", str(receiver.getsockname()[1])]
        with subprocess.Popen(command, env=hub.environment) as bridge:
            try:
                packet = OscPacket(receiver.recv(65_536))
            finally:
                bridge.terminate()
    values = {item.message.address: item.message.params for item in packet.messages}
    assert (values["/face/jawOpen"], values["/face/yaw"], values["/face/eyeBlinkLeft"]) == ([0.75], [12.5], [0])


def test_custom_analyzer_detects_person_at_frame_edge():
    assert re.fullmatch(r"18\.\d s: please move to the middle \(off_center.*\)\n", run_example("own_analyzer.py"))


def test_own_capture_loop_reports_upset_and_nod():
    lines = re.findall(r"s: (.*)", run_example("own_frames.py"))
    assert [line for line in lines if line != "blink"] == ["upset", "no longer upset", "nod"]
