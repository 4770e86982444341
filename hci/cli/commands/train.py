"""`hci train`."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from recognizer.errors import InputError


def train(
    preset: Annotated[
        str, Argument(help="face, bottleneck, regions, seen, paper, teacher, proposal, look or closeup.")
    ],
    data: Annotated[list[Path], Argument(help="Datasets, or directories that hold them.")],
    out: Annotated[Path, Option(help="Directory for NAME.pt and NAME.onnx.")] = Path("runs"),
    name: Annotated[str | None, Option(help="The files' name; by default the preset's.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Batches to learn from.")] = None,
    minutes: Annotated[float, Option(min=0.01, help="Finish the schedule within this time.")] = float("inf"),
    batch: Annotated[int | None, Option(min=16, help="Examples per batch.")] = None,
    rate: Annotated[float | None, Option(min=0, help="Peak learning rate.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32, help="Seeds the first weights and the batches.")] = 0,
    shape: Annotated[str, Option(help='JSON that changes the network, such as {"steps": 7, "skip": 1}.')] = "{}",
    start: Annotated[
        Path | None, Option("--from", help="A checkpoint to fine-tune, at a fifth of the usual rate.")
    ] = None,
    teacher: Annotated[
        list[Path] | None, Option(help="A checkpoint to distill from (repeatable), or an .npz of stored outputs.")
    ] = None,
    refit: Annotated[bool, Option(help="Learn from the validation clips too.")] = False,
    head_only: Annotated[bool, Option(help="With --from: train only the last layer. Best with few people.")] = False,
) -> None:
    """Train a model. An interrupted run resumes when you repeat the command."""
    overrides = _parse_shape(shape)

    from recognizer.training import trainer
    from recognizer.training.config import PRESETS
    from recognizer.training.tasks.base import TrainingData
    from recognizer.training.trainer import TrainingRun

    if preset not in PRESETS:
        raise InputError(f"unknown preset {preset!r}: use one of {', '.join(PRESETS)}")
    checkpoint, model = (out / f"{name or preset}.{extension}" for extension in ("pt", "onnx"))
    teachers = teacher or []
    run = TrainingRun(
        preset,
        TrainingData(data, refit),
        checkpoint,
        steps,
        minutes,
        batch,
        rate,
        seed,
        overrides,
        start,
        teachers,
        head_only,
    )
    if model.exists():
        run.load_progress()  # which has a better message for a finished run
        raise InputError(f"{model} is there already: choose another --name, or move it away")
    try:
        with _show_progress_bar(preset) if sys.stderr.isatty() else nullcontext(_ProgressLogger()) as report:
            metrics = trainer.train_network(run, report)
    except KeyboardInterrupt:
        print("Stopped. Repeat the command to resume.", file=sys.stderr)
        raise
    try:
        print(_export_model(checkpoint, PRESETS[preset].kind, model), file=sys.stderr)
    finally:
        print(json.dumps({key: round(value, 4) for key, value in metrics.items()}))


def _export_model(checkpoint: Path, kind: str, model: Path) -> str:
    """Write the model where there can be one, and say what the run has left."""
    from recognizer.training.checkpoints import load_network

    if kind == "teacher":
        return f"Wrote {checkpoint}."
    try:
        from recognizer.training.export import export_model

        trained = load_network(checkpoint)
        export_model(trained.network, kind, model, temperature=trained.temperature)
    except ModuleNotFoundError as error:
        return f"Wrote {checkpoint}. With {error.name} installed, `hci convert` makes {model}."
    return f"Wrote {checkpoint} and {model}."


def _parse_shape(text: str) -> dict[str, Any]:
    try:
        if isinstance(shape := json.loads(text), dict):
            return shape
    except ValueError:
        pass
    raise InputError(f"""--shape {text!r} is not a JSON object: write it as in '{{"steps": 7, "skip": 1}}'""")


class _ProgressLogger:
    """Progress for a log: a line for each tenth of the run, and at least one in five minutes."""

    tenth, printed = -1, 0.0

    def __call__(self, done: float, step: int, loss: float) -> None:
        if int(done * 10) > self.tenth or time.monotonic() > self.printed + 300:
            self.tenth, self.printed = int(done * 10), time.monotonic()
            print(f"{done:4.0%} step {step} loss {loss:.3f}", file=sys.stderr)


@contextmanager
def _show_progress_bar(preset: str) -> Iterator[Callable[[float, int, float], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), refresh_per_second=2, transient=True) as bar:
        task = bar.add_task("Reading the data", total=None)
        yield lambda done, step, loss: bar.update(
            task, total=1, completed=done, description=f"{preset}: step {step}, loss {loss:.3f}"
        )
