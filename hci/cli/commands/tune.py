"""`hci tune`."""

import gc
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from hci.cli.options import Analyzers, CustomCuesOption, OverwriteOption, SingleUser
from hci.console import print_error
from recognizer.errors import InputError

DEFAULT_MAX_FALSE_ALARMS = 1.0


def tune(
    behavior: Annotated[Path, Argument(help="A behaviour file.")],
    recordings: Annotated[list[Path], Argument(metavar="RECORDING...", help="From `hci record` or `hci analyze`.")],
    labels: Annotated[Path, Option(metavar="CSV", help="When each action should fire: file,start,end,action.")],
    max_false_alarms: Annotated[
        float | None,
        Option(min=0, max=1e6, metavar="N", help="Per hour; by default 1. If given and not met, the exit status is 1."),
    ] = None,
    action: Annotated[str | None, Option(help="Tune only this action. By default, each labelled one.")] = None,
    transition: Annotated[
        int | None, Option(min=1, metavar="N", help="The transition to tune, as `hci diagram` numbers it.")
    ] = None,
    thresholds: Annotated[str | None, Option(metavar="A,B,…", help="The thresholds to try, as 0.4,0.5,0.6.")] = None,
    durations: Annotated[str | None, Option(metavar="A,B,…", help="The durations to try, as 1,2,5,1min.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the tuned behaviour to this file.")] = None,
    report: Annotated[Path | None, Option(metavar="OUT.html", help="Write a page that plots the trade-off.")] = None,
    overwrite: OverwriteOption = False,
    analyzer: Analyzers = None,
    custom_cues: CustomCuesOption = None,
    single_user: SingleUser = False,
    progress: Annotated[bool, Option(help="Show progress on standard error.")] = True,
) -> None:
    """Measure a behaviour's recall and false alarms on labelled recordings, and find its best settings."""
    from behaviors import Behavior
    from hci.analysis.progress import ProgressReporter
    from hci.output_files import OutputFile, check_outputs
    from hci.plugins import load_vocabulary
    from hci.tuning.html_report import format_html
    from hci.tuning.summary import format_text, format_yaml
    from hci.tuning.tuner import TuningOptions, tune_behavior
    from recognizer.script.parser import parse_seconds
    from recognizer.vocabulary import parse_level

    definition = Behavior.load(behavior, warn=print_error)
    options = TuningOptions(
        load_vocabulary(analyzer, custom_cues),
        DEFAULT_MAX_FALSE_ALARMS if max_false_alarms is None else max_false_alarms,
        action=action,
        transition_number=transition,
        thresholds=_parse_values("--thresholds", thresholds, parse_level),
        durations=_parse_values("--durations", durations, parse_seconds),
        single_user=single_user,
        show_progress=progress,
    )
    unique_recordings = list({path.resolve(): path for path in recordings}.values())
    check_outputs(filter(None, (output, report)), [behavior, labels, *recordings, *filter(None, [custom_cues])])
    yaml_file, html_file = (path and OutputFile(path, overwrite=overwrite) for path in (output, report))
    gc.freeze()  # otherwise each chunk of messages triggers a scan of all the imported modules
    with closing(ProgressReporter(progress=progress)) as reporter:
        result = tune_behavior(definition, unique_recordings, labels, options, reporter)
    if html_file:
        with html_file.temporary_path() as path:
            path.write_text(format_html(result), encoding="utf-8", errors="replace")
    if yaml_file and result.tuned_behavior:
        with yaml_file.temporary_path() as path:
            path.write_text(format_yaml(result.tuned_behavior), encoding="utf-8")
    print(format_text(result), flush=True)
    if yaml_file and not result.tuned_behavior:
        raise InputError(f"{output} was not written: no setting meets the limit")
    raise Exit(int(max_false_alarms is not None and not result.meets_limit))


def _parse_values(flag: str, text: str | None, parse: Callable[[str], float]) -> list[float]:
    try:
        return [parse(item) for item in text.split(",")] if text else []
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None
