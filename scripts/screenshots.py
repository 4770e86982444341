"""Regenerate the screenshots in docs/images/. Each shows a real app on a real hub that plays the demo clip.

    python -m scripts.screenshots [NAME]...

It requires tmux, chromium and the DejaVu fonts, and takes about a minute.
"""

import io
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import hci
from hci import auth
from hci.demo.browser_hub import BrowserDemoHub
from recognizer.settings import Mode, Settings
from scripts.terminal import TmuxTerminal

IMAGE_DIRECTORY = Path(__file__).parents[1] / "docs" / "images"
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


@contextmanager
def run_hub(mode: Mode = "emotion") -> Iterator[tuple[hci.Hub, dict[str, str]]]:
    """Yield a hub that starts playback when the app connects, and the environment variables that point to it."""
    settings = Settings(mode=mode)
    with hci.Hub("demo", settings=settings, port=0, token=auth.generate_token(), wait=True, loop=True) as hub:
        yield hub, os.environ | {"HCI_URL": hub.url, "HCI_TOKEN": auth.derive_app_token(hub.token)}


def capture_dashboard() -> Image.Image:
    with TmuxTerminal("-m", "hci", "demo", size=(150, 32)) as terminal:
        terminal.wait_for_text("HAPPY", "confirm", "nod")
        return terminal.take_screenshot()


def capture_tutor() -> Image.Image:
    with run_hub() as (hub, env), TmuxTerminal("-m", "examples.tutor", size=(92, 26), env=env) as terminal:
        terminal.wait_for_text("● ")
        with hci.connect(hub.url, hub.token) as operator:
            next(message for message in operator if message.type == "state.changed" and message.state == "at_ease")
        terminal.send_keys("3/5", "Enter")
        terminal.wait_for_text("Would you like a hint?")
        terminal.send_keys("F1")
        terminal.wait_for_text("Gave a hint", "Would you like an easier step?", "✓ Right")
        return terminal.take_screenshot()


def capture_assistant() -> Image.Image:
    with run_hub() as (_, env), TmuxTerminal("-m", "examples.assistant", size=(92, 34), env=env) as terminal:
        terminal.wait_for_text("appears surprised")
        terminal.send_keys("My camera shows nothing", "Enter")
        terminal.wait_for_text("checking in")
        terminal.send_keys("yes please", "Enter")
        terminal.wait_for_text("one step at a time")
        return terminal.take_screenshot()


def capture_kiosk() -> Image.Image:
    command = [sys.executable, "-m", "examples.kiosk", "--port", "0"]
    with (
        run_hub("by-consent") as (_, env),
        sync_playwright() as playwright,
        subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            assert server.stdout
            url = re.findall(r"http://\S+#token=", server.stdout.readline())[0]
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
            page = browser.new_page(viewport={"width": 1280, "height": 800})
            page.goto(url + env["HCI_TOKEN"])
            page.click("#agree")
            page.wait_for_selector("#simple-view[aria-pressed=true]")
            return Image.open(io.BytesIO(page.screenshot(animations="disabled")))
        finally:
            server.terminate()


def capture_browser() -> Image.Image:
    with BrowserDemoHub("127.0.0.1", 0, None, None) as hub, sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        page = chromium.new_page(viewport={"width": 1100, "height": 1120})
        page.goto(hub.page_url)
        page.wait_for_selector("#notice")
        page.evaluate("document.querySelector('#notice').hidden = true")
        page.wait_for_selector("[aria-current]:has-text('helping')")
        page.wait_for_selector("#conditions li")
        return Image.open(io.BytesIO(page.screenshot()))


CAPTURE_FUNCTIONS = {
    "dashboard": capture_dashboard,
    "tutor": capture_tutor,
    "assistant": capture_assistant,
    "kiosk": capture_kiosk,
    "browser": capture_browser,
}


def main() -> None:
    IMAGE_DIRECTORY.mkdir(exist_ok=True)
    for name in sys.argv[1:] or CAPTURE_FUNCTIONS:
        path = IMAGE_DIRECTORY / f"{name}.png"
        image = CAPTURE_FUNCTIONS[name]().convert("RGB")
        image.save(path, optimize=True)
        print(f"{path}: {path.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
