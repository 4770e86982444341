"""`hci check`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

from hci.cli.options import Analyzers, CustomCuesOption
from hci.console import print_error
from recognizer.errors import InputError
from recognizer.text import escape_control_characters


def check(
    behaviors: Annotated[list[Path] | None, Argument(help="Behaviour files.", show_default=False)] = None,
    schema: Annotated[bool, Option("--schema", help="Print the JSON Schema of behaviour files instead.")] = False,
    analyzer: Analyzers = None,
    custom_cues: CustomCuesOption = None,
) -> None:
    """Check behaviour files for errors."""
    import json

    from behaviors import Behavior
    from behaviors.schema import build_json_schema
    from hci.plugins import load_vocabulary

    if schema == bool(behaviors):
        raise InputError("give either behaviour files to check, or --schema")
    if schema:
        echo(json.dumps(build_json_schema(), indent=2))
    failed, vocabulary = False, load_vocabulary(analyzer, custom_cues)
    for path in behaviors or ():
        try:
            behavior = Behavior.load(path, vocabulary, warn=print_error)
        except InputError as error:
            print_error(error)
            failed = True
        else:
            names = {
                "states": list(behavior.states),
                "cues": [name for kind, name in behavior.named if kind == "cue"],
                "gestures": [name for kind, name in behavior.named if kind == "gesture"],
                "blendshapes": behavior.blendshapes,
                "signals": behavior.signals,
                "actions": behavior.actions,
            }
            summary = "; ".join(f"{kind}: {', '.join(values)}" for kind, values in names.items() if values)
            echo(escape_control_characters(f"{path}: ok ({summary})"))
    raise Exit(int(failed))
