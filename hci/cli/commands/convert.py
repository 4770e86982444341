"""`hci convert`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from hci.cli.options import OverwriteOption
from recognizer.errors import InputError


def convert(
    checkpoint: Annotated[Path, Argument(help="Made by `hci train`, or by SEEN's authors.")],
    out: Annotated[Path, Argument(metavar="OUT.onnx", help="The model to write.")],
    precision: Annotated[Literal["float", "int8"], Option(help="float is exact; int8 is faster and close.")] = "float",
    setting: Annotated[
        str | None, Option(metavar="En-Sk", help="SEEN's window. The authors' files do not say: E4-S3 is assumed.")
    ] = None,
    data: Annotated[list[Path] | None, Option(help="A dataset on which to calibrate int8.")] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Turn a checkpoint into a model that runs without torch."""
    from hci.output_files import OutputFile

    if out.suffix.lower() != ".onnx":
        raise InputError(f"{out} does not end in .onnx: give the checkpoint first, and then the model to write")
    if data and precision != "int8":
        raise InputError("--data is for calibration: add --precision int8, or leave it out")
    output = OutputFile(out, [checkpoint], overwrite=overwrite)
    from recognizer.training.checkpoints import load_network, parse_setting
    from recognizer.training.export import export_model
    from recognizer.training.export.quantization import sample_training_examples
    from recognizer.training.tasks.base import TrainingData

    trained = load_network(checkpoint)
    if setting and trained.kind != "seen":
        raise InputError(f"--setting is for SEEN, but {checkpoint} is a {trained.preset} network")
    if setting:
        trained = load_network(checkpoint, parse_setting(setting))
    network, kind = trained.network, trained.kind
    if kind == "teacher":
        raise InputError(f"{checkpoint} is a teacher, which only `hci train --teacher` uses")
    examples = sample_training_examples(network, kind, TrainingData(data)) if data else None
    with output.temporary_path() as temporary_path:
        export_model(
            network, kind, temporary_path, precision=precision, temperature=trained.temperature, examples=examples
        )
    window = ", E{steps}-S{skip}".format_map(network.shape) if kind == "seen" else ""
    print(f"{out}: {trained.preset}{window}, {precision}, {out.stat().st_size / 1e6:.1f} MB")
