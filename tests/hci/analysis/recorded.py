"""Hub recordings generated from scripts."""

import json
from heapq import merge

from behaviors.replay import HEADER
from recognizer.script import play_script


def make_recorded_run(script, *lines, name="a", start=0.0, **hello):
    """Return one run of a hub as dictionaries, with `lines` merged in by time."""
    messages = (message.model_dump(mode="json") for message in play_script(script, fps=10, start=start))
    return [{"type": "hello", "t": start, "run": name, **hello}, *merge(messages, lines, key=lambda line: line["t"])]


def make_signal(t, name, **fields):
    return {"type": "signal", "t": t, "name": name, **fields}


def save_recording(path, *runs):
    lines = [line for run in runs for line in run]
    path.write_text("\n".join([HEADER, *(json.dumps(line | {"seq": n}) for n, line in enumerate(lines)), ""]))
    return str(path)
