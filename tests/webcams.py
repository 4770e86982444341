"""Chromium with a fake webcam."""

import shutil
from contextlib import contextmanager

import cv2
import pytest
from playwright.sync_api import sync_playwright

from tests.faces import get_clip_frame


@contextmanager
def launch_chromium(*flags):
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield lambda *extra_flags: playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*flags, *extra_flags]
        )


def make_webcam_flags(emotion, directory):
    """Return the flags for a 640×480 webcam that shows a static face."""
    video_path = directory / "webcam.mjpeg"
    video_path.write_bytes(cv2.imencode(".jpg", get_clip_frame(emotion))[1].tobytes() * 3)
    return "--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={video_path}"


NO_WEBCAM = "--use-fake-device-for-media-stream=device-count=0"


def open_page(browser, **options):
    """Return a page that collects console errors and uncaught exceptions in `console_errors`."""
    page = browser.new_context(**options).new_page()
    page.set_default_timeout(60_000)
    page.console_errors = []
    page.on("console", lambda message: message.type == "error" and page.console_errors.append(message.text))
    page.on("pageerror", lambda error: page.console_errors.append(str(error)))
    return page
