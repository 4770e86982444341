import asyncio
import shutil
import subprocess
import sys

import pytest

import hci
from behaviors import Behavior
from hci import auth, demo
from hci.dashboard import Dashboard
from scripts.terminal import TmuxTerminal
from tests.faces import get_clip_frame
from tests.hubs import HINTS, TIMEOUT_S, HubProcess, connect_to_hub, connect_to_session, create_local_hub, stream_image
from tests.screens import run_app


def run_dashboard(hub, size=(80, 24)):
    return run_app(Dashboard(hub.url, hub.token), size)


async def test_all_panels_are_readable_without_color_at_80_by_24():
    with create_local_hub("script:sad 600", behaviors=[Behavior.parse(HINTS)]) as hub:
        async with run_dashboard(hub) as user:
            await user.wait_for_text(
                *("LIVE", "SCRIPTED", "Person 1 · primary", "SAD", "▸ sad      90% ▆▆"),
                *("calm [upset]", "moved sad for 0.1 s", "waits signal answered → calm", "hint ← hints"),
                *("fps", "latency", "0 dropped", "CPU", "MB", "1 subscriber", "p pause", "c calibrate", "? help"),
                without=["Camera"],
            )


async def test_unsure_and_absent_states_have_distinct_icons():
    with create_local_hub("script:unsure 1.5, absent 1.5", loop=True) as hub:
        async with run_dashboard(hub) as user:
            await user.wait_for_text("UNSURE", "?   ?", "no clear expression", without=["▸ ", "Nobody"])
            await user.wait_for_text("Nobody in view", without=["Person"])


async def test_key_bindings_pause_resume_calibrate_and_open_help():
    with create_local_hub("script:happy 600") as hub:
        async with run_dashboard(hub) as user:
            await user.wait_for_text("HAPPY")
            await user.press("p")
            await user.wait_for_text("PAUSED", "Nothing is being read", "p resume", without=["HAPPY"])
            await user.press("p")
            await user.wait_for_text("LIVE", "HAPPY")
            await user.press("c")
            await user.wait_for_text("a script has no face", without=["Calibrating"])
            await user.press("?")
            await user.wait_for_text("An expression is not a feeling")
            await user.press("escape")
            await user.wait_for_text("HAPPY", without=["An expression"])


async def test_operator_on_push_hub_can_list_and_open_sessions():
    with create_local_hub("push", linger=0) as hub:
        async with run_dashboard(hub) as user:
            await user.wait_for_text("No sessions", "all sessions")
            with (
                connect_to_session(hub, "[ann]"),
                connect_to_session(hub, "bo", behavior=HINTS) as client,
                stream_image(client, get_clip_frame("happy")),
            ):
                await user.wait_for_text("2 connected", "▸ [ann]", "waiting", " ok ", "enter open")
                await user.press("down", "enter")
                await user.wait_for_text("session bo", "HAPPY", "[calm]", "s sessions", without=["[ann]"])
                await user.press("s")
                await user.wait_for_text("2 connected", "▸ bo", without=["HAPPY"])
                await user.press("enter")
                await user.wait_for_text("HAPPY")
            await user.wait_for_text("No sessions", without=["HAPPY"])


async def test_hub_crash_reconnects_without_sending_queued_commands():
    with HubProcess("script:happy 600") as hub:
        async with run_dashboard(hub) as user:
            await user.wait_for_text("HAPPY")
            hub.stop(kill=True)
            await user.wait_for_text("OFFLINE", "Disconnected", without=["HAPPY", "fps"])
            await user.press("p")
            await user.wait_for_text("There is no hub to pause")
            await asyncio.to_thread(hub.start, "script:sad 600")
            await user.wait_for_text("LIVE", "SAD")


async def test_ended_source_reconnects_to_next_hub():
    with create_local_hub("script:happy 0.3") as first_hub:
        async with run_dashboard(first_hub) as user:
            await user.wait_for_text("ENDED", "The source has ended")
            await asyncio.to_thread(first_hub.__exit__)
            with create_local_hub("script:sad 600", port=first_hub.port, token=first_hub.token):
                await user.wait_for_text("LIVE", "SAD")


async def test_markup_and_control_characters_from_app_are_escaped():
    action = {"name": "[/b]", "data": {"text": "[red]x\x1b[2J\u202e"}}
    markup_behavior = {
        "name": "[bold]",
        "states": ["[/]"],
        "transitions": [{"from": "[/]", "when": "sad", "do": [action]}],
    }
    with create_local_hub("script:sad 600") as hub:
        async with run_dashboard(hub, (120, 30)) as user:
            await user.wait_for_text("SAD")
            with connect_to_hub(hub, app=True, behavior=markup_behavior):
                screen = await user.wait_for_text("[bold] (app 2) [[/]]", "[/b] ← [bold]", r"[red]x\x1b[2J\u202e")
    assert "\x1b" not in screen


async def test_app_token_receives_readings_but_cannot_pause():
    with create_local_hub("script:happy 600") as hub:
        async with run_app(Dashboard(hub.url, auth.derive_app_token(hub.token))) as user:
            await user.wait_for_text("HAPPY")
            await user.press("p")
            await user.wait_for_text("pause needs the operator's token", "LIVE")


async def test_wrong_token_exits_with_wrong_token_error():
    with create_local_hub() as hub:
        async with asyncio.timeout(TIMEOUT_S):
            error = await Dashboard(hub.url, "wrong").run_async(headless=True)
    assert isinstance(error, hci.WrongToken)


async def test_terminal_resize_updates_layout():
    with create_local_hub("script:happy 600") as hub:
        async with run_dashboard(hub) as user:
            for size in (20, 6), (200, 60), (80, 24):
                await user.pilot.resize_terminal(*size)
                await user.wait_for_text(
                    "LIVE", *(["HAPPY", "surprise", "now", "Actions", "q quit"] if size[0] > 20 else [])
                )


async def test_video_source_shows_preview_with_face_box_and_accepts_calibration():
    with create_local_hub(str(demo.CLIP), preview=True, loop=True) as hub:
        async with run_dashboard(hub) as user:
            await user.wait_for_text("Camera", "▀", "┏", "┛", "Person ")
            await user.press("c")
            await user.wait_for_text("Calibrating")
            await user.press("p")
            await user.wait_for_text("No picture", without=["▀"])


def test_command_without_tty_exits_with_one_line_error():
    result = subprocess.run([sys.executable, "-m", "hci", "dashboard"], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert "needs a terminal" in result.stderr


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_command_in_tmux_exits_0_on_quit_and_1_on_wrong_token():
    with create_local_hub("script:happy 600") as hub:
        with TmuxTerminal("-m", "hci", "dashboard", "--hub", hub.url, "--token", hub.token) as terminal:
            terminal.wait_for_text("HAPPY")
            terminal.send_keys("q")
            terminal.wait_for_text("exit status 0")
        with TmuxTerminal("-m", "hci", "dashboard", "--hub", hub.url, "--token", "wrong") as terminal:
            terminal.wait_for_text("hci: the hub at", "exit status 1")


async def test_all_cues_and_recent_gestures_are_visible_at_80_by_24():
    script = "script:happy 0.5, nod, blink, blink, happy squint=0.25 5"
    with create_local_hub(script, behaviors=[Behavior.parse(HINTS)], loop=True) as hub:
        async with run_dashboard(hub) as user:
            await user.wait_for_text(
                *hub.vocabulary.cues, "▸smile  90%", " blink ×2", "nod", "surprise", "now", "waits", "q quit"
            )
