"""End-to-end tests of `hci demo --browser` in Chromium."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from hci.demo.browser_hub import BrowserDemoHub
from tests.hubs import wait_until
from tests.webcams import NO_WEBCAM, launch_chromium, make_webcam_flags, open_page

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the stub browser is a shell script")


@pytest.fixture(scope="module")
def demo_url(tmp_path_factory):
    """The URL that the command passes to the default browser."""
    directory = tmp_path_factory.mktemp("demo")
    (directory / "browser").write_text(
        f'#!/bin/sh\necho "$1" > {directory}/partial && mv {directory}/partial {directory}/opened\n'
    )
    (directory / "browser").chmod(0o700)
    env = os.environ | {"BROWSER": str(directory / "browser"), "HCI_HOME": str(directory / "home")}
    with subprocess.Popen(
        [sys.executable, "-m", "hci", "demo", "--browser"], env=env, stdout=subprocess.PIPE
    ) as process:
        try:
            printed_url = process.stdout.readline().decode().split()[-1]
            wait_until((directory / "opened").exists)
            assert (directory / "opened").read_text().strip() == printed_url
            yield printed_url
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0 and not (directory / "home").exists()


@pytest.fixture
def launch():
    with launch_chromium() as launch:
        yield launch


def expect_text(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text, timeout=60_000)


def test_webcam_readings_are_displayed_and_behavior_edits_apply_live(demo_url, launch, tmp_path):
    page = open_page(launch(*make_webcam_flags("happy", tmp_path)), permissions=["camera"])
    page.goto(demo_url)
    expect_text(page, "#source-label", "Your camera")
    expect_text(page, "#emotion", "happy")
    expect_text(page, "#cues", "smile")
    expect_text(page, "#gestures", "nod")
    expect_text(page, "[aria-current]", "watching")
    expect_text(page, "#conditions", "upset for 2 s")
    expect_text(page, "#actions", "cheer")
    page.fill("#editor", page.input_value("#editor").replace('"Stuck?"', '"Stuck?'))
    expect_text(page, "#editor-status", "line 15: a quote is not closed")
    expect(page.locator("#line-numbers .error")).to_have_text("15")
    definition = "name: mine\nstates: [plain, <b>glad</b>]\n"
    definition += "transitions: [{from: plain, to: <b>glad</b>, when: {cue: smile}, do: wave}]"
    page.fill("#editor", definition.replace("smile", "smlie"))
    expect_text(page, "#editor-status", "did you mean 'smile'")
    expect_text(page, "[aria-current]", "watching")
    page.fill("#editor", definition)
    expect_text(page, "[aria-current]", "<b>glad</b>")
    expect_text(page, "#reason", "smile")
    expect_text(page, "#actions", "wave")
    page.reload()
    expect(page.locator("#editor")).to_have_value(definition)
    readme = (Path(__file__).parents[3] / "README.md").read_text(encoding="utf-8")
    page.fill("#editor", re.search(r"```yaml\n(.*?)```", readme, re.DOTALL)[1])
    expect_text(page, "[aria-current]", "working")
    assert page.console_errors == []


def test_each_page_has_own_session_and_camera_starts_once_permitted(demo_url, launch, tmp_path):
    pages = {}
    for emotion, permissions in ("happy", ["camera"]), ("neutral", []):
        (tmp_path / emotion).mkdir()
        browser = launch(*make_webcam_flags(emotion, tmp_path / emotion), "--deny-permission-prompts")
        pages[emotion] = open_page(browser, permissions=permissions)
        pages[emotion].goto(demo_url)
    expect_text(pages["neutral"], "#notice", "Permission to use the camera was refused")
    pages["neutral"].context.grant_permissions(["camera"])
    expect_text(pages["neutral"], "#source-label", "Your camera")
    expect(pages["neutral"].locator("#notice")).to_be_hidden()
    for emotion, page in pages.items():
        expect_text(page, "#emotion", emotion)


def test_stopped_and_restarted_hub_are_reported_and_new_address_recovers(launch, tmp_path):
    page = open_page(launch(*make_webcam_flags("happy", tmp_path)), permissions=["camera"])
    with BrowserDemoHub("127.0.0.1", 0, None, None) as hub:
        page.goto(hub.page_url)
        expect_text(page, "#editor-status", "Running.")
    expect_text(page, "#editor-status", "Not running")
    expect_text(page, "#overlay", "Not connected")
    with BrowserDemoHub("127.0.0.1", hub.port, None, None) as restarted_hub:
        expect_text(page, "#overlay", "incomplete or old")
        expect(page.locator("#overlay code")).to_have_text("hci demo --browser")
        assert not re.search("`|hci token|Running", page.inner_text("body"))
        page.goto(restarted_hub.page_url)
        expect_text(page, "#editor-status", "Running.")
        expect_text(page, "#emotion", "happy")


def test_missing_camera_falls_back_to_clip_and_page_fits_phone_viewport(demo_url, launch):
    page = open_page(launch(NO_WEBCAM), permissions=["camera"], viewport={"width": 320, "height": 640})
    page.goto(demo_url)
    expect_text(page, "#notice", "No camera was found")
    expect_text(page, "#source-label", "a person who does not exist")
    expect_text(page, "#actions", "greet")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert page.console_errors == []
    page.goto(demo_url.partition("#")[0])
    expect_text(page, "#overlay", "Open the whole address")
