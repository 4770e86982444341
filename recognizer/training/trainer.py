"""The training loop: one for every preset, resumable, and on a GPU when there is one."""

import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from recognizer.errors import InputError
from recognizer.training import checkpoints
from recognizer.training.checkpoints import load_network, migrate_checkpoint, transfer_weights
from recognizer.training.config import LEARNING_RATE_SCALE_KEY, PRESETS, build_network, get_training_config
from recognizer.training.datasets.see import is_see
from recognizer.training.networks.face import FaceNet
from recognizer.training.networks.layers import Network
from recognizer.training.networks.seen import SeenNet
from recognizer.training.tasks.base import TrainingData
from recognizer.training.tasks.emotion import EmotionTask

SAVE_INTERVAL_S = 60
TEACHER_PRESETS = {"look": ("proposal",)} | dict.fromkeys(
    ("face", "seen", "teacher"), ("teacher", "face", "bottleneck")
)
"""The presets that can teach each kind of model."""

type ProgressCallback = Callable[[float, int, float], None]
"""Receives the fraction done, the step and the loss."""


def get_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@dataclass(frozen=True)
class TrainingRun:
    """One run of `hci train`. A field that is None takes the preset's value."""

    preset: str
    data: TrainingData
    checkpoint_path: Path
    steps: int | None = None
    minutes: float = math.inf
    """The schedule is compressed if `steps` would take longer than this."""
    batch_size: int | None = None
    learning_rate: float | None = None
    seed: int = 0
    model_config: Mapping[str, Any] = field(default_factory=dict)
    initial_checkpoint: Path | None = None
    teacher_paths: Sequence[Path] = ()
    """Teachers' checkpoints, or one `.npz` file of stored teacher outputs."""
    head_only: bool = False

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that must match for an interrupted run to resume. Checkpoints store these keys."""
        datasets, initial, teachers = (
            sorted(path.resolve().name for path in paths if path)
            for paths in (self.data.paths, [self.initial_checkpoint], self.teacher_paths)
        )
        options = {
            "--from": initial,
            "--teacher": teachers,
            "--shape": dict(self.model_config),
            "--refit": self.data.refit,
        }
        return {
            "preset": self.preset,
            "dataset": datasets,
            "--seed": self.seed,
            "--head-only": self.head_only,
        } | options

    def load_progress(self) -> dict[str, Any]:
        """Return the step and seconds reached, and after an interruption the optimizer's state too."""
        if not (path := self.checkpoint_path).exists():
            return {"step": 0, "seconds": 0.0}
        state: dict[str, Any] | None = checkpoints.read(path).get("unfinished")
        if not state:
            raise InputError(f"{path} is a finished run: choose another --name, with --from to build on it")
        for name, value in self.identity.items():
            if state.get("identity", {}).get(name) != value:
                raise InputError(
                    f"{path} is an unfinished run with another {name}: repeat its command, or change --name"
                )
        return state

    def create_output_directory(self) -> None:
        """Fail before training, and not after it, if the checkpoint cannot be written."""
        (directory := self.checkpoint_path.parent).mkdir(parents=True, exist_ok=True)
        if not os.access(directory, os.W_OK):
            raise InputError(f"cannot write in {directory}: choose another --out")

    def create_network(self) -> Network:
        initial = self.initial_checkpoint
        if self.head_only and not (initial and PRESETS[self.preset].kind in ("face", "seen")):
            raise InputError("--head-only fine-tunes a face CNN or SEEN: give its checkpoint with --from")
        if self.checkpoint_path.exists():
            return load_network(self.checkpoint_path).network
        if initial is None:
            return build_network(self.preset, self.model_config)
        if self.preset == "seen" and isinstance(face := load_network(initial).network, FaceNet):
            seen = build_network(self.preset, self.model_config)
            assert isinstance(seen, SeenNet)
            return transfer_weights(face, seen)
        trained = load_network(initial, self.model_config)
        if trained.preset != self.preset:
            raise InputError(
                f"{initial} is not of the {self.preset} preset: fine-tune it with `hci train {trained.preset}`"
            )
        return trained.network if self.head_only else migrate_checkpoint(trained)

    def attach_teachers(self, device: torch.device) -> TrainingData:
        """Return `data` with the teachers, or their stored outputs, of `teacher_paths`."""
        kind, paths, teachers = PRESETS[self.preset].kind, self.teacher_paths, []
        if kind == "look" and len(paths) > 1:
            raise InputError("look learns from one proposal network: give --teacher once")
        allowed_presets = () if any(map(is_see, self.data.paths)) else TEACHER_PRESETS.get(kind, ())
        if "teacher" in allowed_presets and [path.suffix for path in paths] == [".npz"]:
            return replace(self.data, teacher_outputs_path=paths[0])
        for path in paths:
            trained = load_network(path)
            if trained.preset not in allowed_presets:
                raise InputError(f"{path}, a {trained.preset} network, cannot teach {self.preset} on this data")
            teachers.append(trained.network.to(device))
        return replace(self.data, teachers=teachers)


def train_network(run: TrainingRun, report_progress: ProgressCallback) -> dict[str, float]:
    """Train, resuming from the run's checkpoint if it is unfinished, and return the validation metrics.

    `report_progress` is called after the first step, and then about once a second.
    """
    config = get_training_config(run.preset, run.data.paths, fine_tuning=run.initial_checkpoint is not None)
    config = replace(
        config,
        batch_size=run.batch_size or config.batch_size,
        learning_rate=config.learning_rate if run.learning_rate is None else run.learning_rate,
    )
    state = run.load_progress()
    run.create_output_directory()
    torch.manual_seed(run.seed + state["step"])
    torch.backends.cudnn.benchmark = True
    device = get_device()
    network, data = run.create_network(), run.attach_teachers(device)
    temperature = load_network(run.initial_checkpoint).temperature if run.initial_checkpoint else 1.0
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if device.type == "cuda" and run.preset != "teacher":
        network.compile(dynamic=False)
    optimizer = config.create_optimizer(network)
    if "optimiser" in state:
        optimizer.load_state_dict(state["optimiser"])
    use_bfloat16 = device.type == "cuda" or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    autocast = torch.autocast(device.type, torch.bfloat16, enabled=use_bfloat16 and config.mixed_precision)

    def save_checkpoint(is_finished: bool) -> None:
        if not all(weight.half().isfinite().all() for weight in network.parameters()):
            raise InputError(f"training diverged by step {step}: retry with a --rate below {config.learning_rate:g}")
        progress = {
            "step": step,
            "seconds": time.monotonic() - started_at,
            "optimiser": optimizer.state_dict(),
            "identity": run.identity,
        }
        checkpoints.save(run.checkpoint_path, run.preset, network, None if is_finished else progress, temperature)

    with device:
        task = config.task(network.train(), data)
        if run.head_only:
            network.freeze_all_but_head()
        total_steps = run.steps or config.count_steps(task)
        step, started_at = state["step"], time.monotonic() - state["seconds"]
        reported_at, saved_at = -math.inf, time.monotonic()
        try:
            while (fraction_done := max(step / total_steps, (time.monotonic() - started_at) / 60 / run.minutes)) < 1:
                for group in optimizer.param_groups:
                    group["lr"] = config.get_learning_rate(step, fraction_done) * group[LEARNING_RATE_SCALE_KEY]
                with autocast:
                    loss = task.compute_loss(config.batch_size)
                optimizer.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(network.parameters(), config.max_grad_norm)
                optimizer.step()
                step += 1
                if step == state["step"] + 1:  # compilation time does not count toward `minutes`
                    started_at = time.monotonic() - state["seconds"]
                if (now := time.monotonic()) > saved_at + SAVE_INTERVAL_S:
                    save_checkpoint(is_finished=False)
                    saved_at = now
                if now > reported_at + 1:
                    report_progress(fraction_done, step, loss.item())
                    reported_at = now
        except KeyboardInterrupt:
            save_checkpoint(is_finished=False)
            raise
        network.eval()
        with torch.no_grad(), torch.compiler.set_stance("force_eager"), autocast:
            metrics = task.compute_validation_metrics()
            if isinstance(task, EmotionTask):
                temperature = metrics["temperature"] = task.fit_temperature(temperature)
        save_checkpoint(is_finished=True)
    return {"steps": step} | metrics
