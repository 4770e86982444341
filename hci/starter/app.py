"""Offers help to someone who looks upset. behavior.yaml says when to act, and `handle_action` acts.

Run `python app.py` for the bundled clip, or `python app.py --source 0` for your webcam.
"""

import argparse
import secrets
import sys
from pathlib import Path

import hci
from behaviors import Action
from recognizer import InputError, Settings

BEHAVIOR = Path(__file__).with_name("behavior.yaml")


def handle_action(action: Action) -> None:
    """Put your own code here. An action has the name and the data that behavior.yaml gives it."""
    if action.name == "help":
        text = "Here is a tip: take it one step at a time."
    else:
        text = action.data.get("text", action.name)
    print(f"{action.t:5.1f} s  {text}  ({action.reason})", flush=True)


def run_app(source: str) -> None:
    """Start a hub for this app alone, and follow it until the source ends."""
    settings = Settings(single_user=True)  # whoever sits here is one person, even after stepping away
    with (
        hci.Hub(source, settings=settings, port=0, token=secrets.token_hex(), wait=True) as hub,
        hci.connect(hub.url, hub.token, behavior=BEHAVIOR) as client,
    ):
        print(f"Watching {hub.source}. Ctrl-C stops.", flush=True)
        for message in client:
            if message.type == "action":
                handle_action(message)
            elif message.type == "disconnected":
                break  # leaving the hub raises the error that stopped it, if any


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", default="demo", help='demo, a webcam such as 0, a video, or "script:sad 4, nod"')
    try:
        run_app(parser.parse_args().source)
    except InputError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass
