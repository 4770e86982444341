"""`hci replay`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

from hci.cli.options import Analyzers, CustomCuesOption, SingleUser
from hci.console import print_error
from recognizer.errors import InputError


def replay(
    behavior: Annotated[Path, Argument(help="A behaviour file.")],
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[FILE.jsonl]...", help="From `hci record` or `hci analyze`.", show_default=False),
    ] = None,
    script: Annotated[str | None, Option(help="Such as 'neutral 5, sad 4, signal answered, absent 12'.")] = None,
    analyzer: Analyzers = None,
    custom_cues: CustomCuesOption = None,
    single_user: SingleUser = False,
) -> None:
    """Run a behaviour with no camera, and print its messages as JSON lines."""
    import behaviors.replay
    from behaviors import Behavior, Decision
    from behaviors.testing import run_script
    from hci.plugins import load_vocabulary

    def print_decision(decision: Decision) -> None:
        echo(decision.model_dump_json(ensure_ascii=True))

    if (script is None) != bool(files):
        raise InputError("give either a .jsonl file from `hci record` or `hci analyze`, or --script")
    definition, vocabulary = Behavior.load(behavior, warn=print_error), load_vocabulary(analyzer, custom_cues)
    if script is not None:
        for decision in run_script(behaviors.Runner(definition), script, vocabulary, single_user=single_user):
            print_decision(decision)
    failed = False
    for path in files or ():
        try:
            for decision in behaviors.replay.replay_recording(definition, path, vocabulary, single_user=single_user):
                print_decision(decision)
        except InputError as error:
            print_error(error)
            failed = True
    raise Exit(int(failed))
