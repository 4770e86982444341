"""`hci enroll`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hci.cli import options
from hci.console import print_error
from recognizer.errors import InputError
from recognizer.text import escape_control_characters

if TYPE_CHECKING:
    from recognizer.emotions import Emotion
    from recognizer.pipeline import Recognizer
    from recognizer.profiles.fitting import EmotionExamples


def enroll(
    out: Annotated[Path, Argument(metavar="OUT.json", help="The profile to write.")],
    source: Annotated[
        str, Option(help="A camera's index, a stream's URL, davis[:SERIAL], a video, or a directory of media files.")
    ] = "0",
    expressions: Annotated[
        str | None,
        Option(metavar="happy,angry", help="Learn only these, and neutral. By default all, or a directory's."),
    ] = None,
    ca_file: options.CaFileOption = None,
    model: options.ModelOption = "auto",
    region: options.Region = None,
    eye: options.Eye = None,
    rotate: options.Rotate = None,
    overwrite: options.OverwriteOption = False,
) -> None:
    """Learn one person's expressions in a minute, as a profile for --profile. No image is kept."""
    from hci.enrollment.capture import check_capture_arguments
    from hci.enrollment.validation_report import format_validation, is_acceptable
    from hci.output_files import OutputFile
    from hci.plugins import load_model
    from recognizer.pipeline import Recognizer
    from recognizer.profiles.fitting import cross_validate_profile, fit_profile
    from recognizer.profiles.profile import NETWORK_TITLES

    check_capture_arguments(out, source)
    requested = _parse_expressions(expressions) if expressions is not None else []
    output = OutputFile(out, [source, model], overwrite=overwrite)
    recognizer = Recognizer(
        load_model(model), settings=options.build_recognizer_settings(region=region, eye=eye, rotate=rotate)
    )
    examples = _collect_examples(source, ca_file, recognizer, requested)
    profile = fit_profile(examples, recognizer.model_signatures)
    validation = cross_validate_profile(examples, recognizer.model_signatures)
    print(*format_validation(validation), sep="\n", flush=True)
    if not is_acceptable(validation):
        raise InputError("these expressions cannot be told apart, so nothing was saved: make each one stronger")
    with output.temporary_path(private=True) as temporary_path:
        temporary_path.write_text(profile.model_dump_json(), encoding="utf-8")
    if profile.untaught:
        print(f"Not enrolled, and so left to the models: {', '.join(profile.untaught)}.")
    networks = " and ".join(NETWORK_TITLES[network] for network in profile.parts)
    print(
        escape_control_characters(f"Saved {out}, for {networks}. Give it to `hci serve` or `hci analyze` as --profile.")
    )


def _parse_expressions(expressions: str) -> list[Emotion]:
    from recognizer.emotions import EMOTIONS, parse_emotion

    requested = {"neutral", *map(parse_emotion, expressions.replace(",", " ").split())}
    if len(requested) < 2:
        raise InputError("--expressions needs at least one besides neutral, as in happy,angry")
    return [emotion for emotion in EMOTIONS if emotion in requested]


def _collect_examples(
    source: str, ca_file: Path | None, recognizer: Recognizer, requested: list[Emotion]
) -> EmotionExamples:
    if os.path.isdir(source):  # noqa: PTH112 (never raises; opening the source reports the error)
        from hci.enrollment.capture import read_examples
        from hci.enrollment.labeled_files import find_emotion_files

        return read_examples(find_emotion_files(Path(source), print_error, requested), recognizer, print_error)
    from hci.enrollment.interactive import EMOTION_PROMPTS, record_examples

    prompts = {emotion: text for emotion, text in EMOTION_PROMPTS.items() if emotion in requested or not requested}
    return record_examples(source, ca_file, recognizer, prompts)
