"""`hci evaluate`."""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from hci.cli.options import ModelOption, OverwriteOption
from recognizer.errors import InputError


def evaluate(
    data: Annotated[list[Path], Argument(help="Datasets, or directories that hold them.")],
    model: ModelOption = "auto",
    split: Annotated[
        Literal["test", "validation", "train", "all"] | None,
        Option(help="By default test, or all where a shipped model reads data that has no split."),
    ] = None,
    mask: Annotated[bool, Option("--mask", help="Compare with the same faces with masks drawn on.")] = False,
    lighting: Annotated[bool, Option("--lighting", help="Compare four simulated lightings.")] = False,
    plot: Annotated[Path | None, Option(metavar="PNG", help="Draw the confusion matrices.")] = None,
    overwrite: OverwriteOption = False,
    as_json: Annotated[bool, Option("--json", help="Print a line of JSON for each dataset.")] = False,
) -> None:
    """Measure a model on labelled photos or clips."""
    from hci.output_files import OutputFile
    from hci.plugins import load_model
    from recognizer.text import escape_control_characters
    from recognizer.training.datasets.discovery import find_datasets
    from recognizer.training.evaluation.confusion_plot import save_confusion_plot
    from recognizer.training.evaluation.formatting import format_report
    from recognizer.training.evaluation.report import Evaluation

    if plot and plot.suffix.lower() != ".png":
        raise InputError(f"--plot {plot}: the name must end in .png")
    if model.lower().endswith((".pt", ".pth")):
        raise InputError(f"{model} is a checkpoint: give the .onnx file beside it, or make one with `hci convert`")
    evaluation, reports = Evaluation(load_model(model), split, mask, lighting, _track_progress), []
    datasets = find_datasets(*data)
    inputs = (item.media for dataset in datasets for item in dataset.items if isinstance(item.media, Path))
    output = OutputFile(plot, inputs, overwrite=overwrite) if plot else None
    for report in evaluation.evaluate_datasets(datasets):
        reports.append(report)
        for note in report["notes"]:
            print(escape_control_characters(f"{report['dataset']}: {note}"), file=sys.stderr)
        print(json.dumps(report) if as_json else format_report(report) + "\n", flush=True)
    if not any(report.get("count", 1) for report in reports):
        raise InputError("nothing was scored" + (f": try a --split other than {split}" if split else ""))
    if output:
        with output.temporary_path() as temporary_path:
            save_confusion_plot(reports, temporary_path)


def _track_progress[T](items: Sequence[T], name: str) -> Iterable[T]:
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import track

    return track(items, escape(name), console=Console(stderr=True), transient=True, refresh_per_second=2)
