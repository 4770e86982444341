"""End-to-end demo of the recognizer, a behavior, a hub and a client. README.md describes the bundled clip."""

import threading
import webbrowser
from collections.abc import Callable
from pathlib import Path

import hci
from behaviors import Behavior
from hci.auth import generate_token
from hci.protocol import Disconnected, HubMessage
from hci.sources import CLIP as CLIP
from recognizer.errors import InputError

BEHAVIOR = Path(__file__).with_name("behavior.yaml")
SOURCE_LABEL = "Demonstration: a clip of a person who does not exist"
CLOSING_MESSAGE = (
    "That was a demonstration, and no evidence of accuracy.\n"
    "For your own face: `hci demo --browser`, or `hci serve --preview` and `hci dashboard` beside it."
)
MIN_EMOTION_CHANGES = 3


def run_dashboard(source: str = str(CLIP)) -> None:
    """Loop `source` in the dashboard until the user quits."""
    from hci.dashboard import Dashboard

    with _create_hub(source, interactive=True) as hub:
        app = Dashboard(hub.url, hub.token, label=SOURCE_LABEL)
        if (error := app.run()) or app.return_code:
            raise error or SystemExit(app.return_code)


def print_events(source: str = str(CLIP)) -> None:
    """Play `source` once and print its events. Raise `InputError` if there are too few for a working installation."""
    change_count = action_count = 0
    with _create_hub(source, interactive=False) as hub, hci.connect(hub.url, hub.token) as client:
        print(f"{SOURCE_LABEL}, played through a hub at {hub.url}", flush=True)
        for message in client:
            if message.type == "disconnected":
                break  # the hub's `__exit__` raises the error that stopped it
            change_count += message.type == "emotion.changed" and None not in (message.emotion, message.previous)
            action_count += message.type == "action"
            if description := _describe_message(message):
                print(f"{message.t:5.1f} s  {message.type:16} {description}", flush=True)
    if change_count < MIN_EMOTION_CHANGES or not action_count:
        raise InputError(
            f"the clip gave only {change_count} changes of emotion and {action_count} actions: run `hci doctor`"
        )


def _create_hub(source: str, *, interactive: bool) -> hci.Hub:
    """Return an isolated hub that writes no files: it has an ephemeral port and a generated token."""
    behaviors = [Behavior.load(BEHAVIOR)]
    return hci.Hub(
        source, behaviors=behaviors, port=0, token=generate_token(), wait=True, loop=interactive, preview=interactive
    )


def _describe_message(message: HubMessage | Disconnected) -> str | None:
    if message.type == "emotion.changed":
        return f"{message.emotion} ({message.confidence:.0%})" if message.emotion else "unsure"
    if message.type == "gesture":
        return message.name
    if message.type == "state.changed":
        return f"{message.previous} -> {message.state}: {message.reason}"
    if message.type == "action":
        return f'{message.name}: "{message.data["text"]}"'
    if message.type == "person.entered" or message.type == "person.left":
        return f"person {message.person}"
    return None


def open_browser(url: str, on_failure: Callable[[], object]) -> None:
    """Open `url` in the default browser, in a thread, since `webbrowser.open` can block until the browser exits."""
    threading.Thread(target=lambda: webbrowser.open(url) or on_failure(), name="hci-browser", daemon=True).start()
