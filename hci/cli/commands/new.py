"""`hci new`."""

import json
import os
import re
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from typer import Argument

from recognizer.errors import InputError
from recognizer.text import escape_control_characters

STARTER_FILES = {
    "behavior.yaml": "when to act",
    "app.py": "what to do then",
    "test_behavior.py": "tests that need no camera",
}
NEXT_STEPS = """
Next:
  cd {directory}
  python app.py                 # on the bundled clip
  python app.py --source 0      # on your webcam
  pip install pytest && pytest"""


def new(name: Annotated[str, Argument(metavar="NAME", help="A new or empty directory.")]) -> None:
    """Write a small app that runs at once: a behaviour, a script with its own hub, and tests."""
    from hci.output_files import translate_os_errors

    if not name.strip():
        raise InputError("the name is empty: give one, as in `hci new coach`")
    directory = Path(name)
    with translate_os_errors(directory):
        # Hidden files, such as .git and .venv, do not count.
        if os.path.lexists(directory) and (not directory.is_dir() or any(directory.glob("[!.]*"))):
            raise InputError(f"{name} exists, and is not an empty directory: choose another name")
        directory.mkdir(parents=True, exist_ok=True)
        for file in STARTER_FILES:
            text = files("hci").joinpath("starter", file).read_text(encoding="utf-8")
            (directory / file).write_text(
                text.replace("name: starter", f"name: {_format_behavior_name(directory)}"), encoding="utf-8"
            )
    print(
        escape_control_characters(f"Wrote {directory}:"),
        *(f"  {file:18}{purpose}" for file, purpose in STARTER_FILES.items()),
        sep="\n",
    )
    print(
        NEXT_STEPS.format(directory=escape_control_characters(shlex.quote(name) if os.name == "posix" else f'"{name}"'))
    )


def _format_behavior_name(directory: Path) -> str:
    """Return a behaviour name derived from the directory's name, quoted so that YAML reads it as a string."""
    return json.dumps("-".join(re.findall(r"\w+", directory.resolve().name))[:64] or "app", ensure_ascii=False)
