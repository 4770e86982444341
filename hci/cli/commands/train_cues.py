"""`hci train-cues`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hci.cli import options
from hci.console import print_error
from recognizer.errors import InputError
from recognizer.text import escape_control_characters

if TYPE_CHECKING:
    from recognizer.custom_cues.fitting import CueExample
    from recognizer.pipeline import Recognizer

RECORDING_S = 60


def train_cues(
    out: Annotated[Path, Argument(metavar="OUT.json", help="The cue file to write.")],
    source: Annotated[
        str, Option(help="A camera's index, a stream's URL, a video, or a directory with a subdirectory for each cue.")
    ] = "0",
    names: Annotated[
        str | None, Option(metavar="confused,bored", help="The cues to learn. For a directory, all by default.")
    ] = None,
    ca_file: options.CaFileOption = None,
    model: Annotated[str, Option(metavar="DIRECTORY", help="A model directory to use for the bundled one.")] = "face",
    region: options.Region = None,
    rotate: options.Rotate = None,
    overwrite: options.OverwriteOption = False,
) -> None:
    """Learn cues of your own from a minute of examples, as a file for --custom-cues. No image is kept."""
    from hci.enrollment.capture import check_capture_arguments
    from hci.enrollment.labeled_files import parse_cue_names
    from hci.enrollment.validation_report import describe_inseparable_cues, format_cue_validation
    from hci.output_files import OutputFile
    from hci.plugins import load_model
    from recognizer.custom_cues.fitting import cross_validate_cues, fit_custom_cues
    from recognizer.models.selection import resolve_bundle
    from recognizer.pipeline import Recognizer

    check_capture_arguments(out, source)
    requested = parse_cue_names(names.split(",")) if names is not None else []
    output = OutputFile(out, [source, model], overwrite=overwrite)
    bundle = resolve_bundle(load_model(model))
    settings = options.build_recognizer_settings(region=region, rotate=rotate)
    recognizer = Recognizer(bundle.with_parameters(bundle.parameters, "face"), settings=settings)
    if os.path.isdir(source):  # noqa: PTH112 (never raises; opening the source reports the error)
        cue_names, examples = _read_directory(Path(source), recognizer, requested)
    else:
        cue_names, examples = requested, _record_examples(source, ca_file, recognizer, requested)
    cue_file = fit_custom_cues(examples, cue_names)
    results, held_out_unit = cross_validate_cues(examples, cue_names)
    print(*format_cue_validation(results, held_out_unit), sep="\n", flush=True)
    if problem := describe_inseparable_cues(results, held_out_unit):
        raise InputError(problem)
    with output.temporary_path(private=True) as temporary_path:
        temporary_path.write_text(cue_file.model_dump_json(), encoding="utf-8")
    print(escape_control_characters(f"Saved {out}. Give it to `hci serve` or `hci analyze` as --custom-cues."))


def _read_directory(
    directory: Path, recognizer: Recognizer, requested: list[str]
) -> tuple[list[str], list[CueExample]]:
    from hci.enrollment.capture import read_example
    from hci.enrollment.labeled_files import find_cue_files
    from recognizer.custom_cues.fitting import CueExample

    names, files = find_cue_files(directory, print_error, requested)
    return names, [
        CueExample(label, person, read_example(path, recognizer, print_error))
        for path, (label, person) in files.items()
    ]


def _record_examples(source: str, ca_file: Path | None, recognizer: Recognizer, names: list[str]) -> list[CueExample]:
    from hci.enrollment.interactive import HOLD_S, MIN_ROUND_COUNT, PREPARE_S, record_examples
    from recognizer.custom_cues.fitting import NEUTRAL, CueExample

    if not names:
        raise InputError("--source is not a directory, so --names must name the cues, as in --names confused,bored")
    prompts = {NEUTRAL: "none of the cues: rest, read or talk, differently each time"}
    prompts |= dict.fromkeys(names, "show it as you would in use")
    round_count = max(MIN_ROUND_COUNT, int(RECORDING_S / (len(prompts) * (PREPARE_S + HOLD_S))))
    recorded = record_examples(source, ca_file, recognizer, prompts, round_count)
    return [CueExample(label, None, frames) for label, group in recorded.items() for frames in group]
