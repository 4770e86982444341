"""Training presets: for each, the network, its task, and the optimizer and schedule."""

import inspect
import json
import math
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, override

import torch

from recognizer.errors import InputError
from recognizer.models.output_layout import CLOSEUP_OUTPUT_COUNT, REFINEMENT_OUTPUT_COUNT
from recognizer.training.datasets.see import is_see
from recognizer.training.networks.detector import ProposalNet, RefinementNet
from recognizer.training.networks.face import FaceNet, RegionNets
from recognizer.training.networks.layers import Network
from recognizer.training.networks.seen import SeenNet
from recognizer.training.networks.teacher import Teacher
from recognizer.training.tasks.base import Task
from recognizer.training.tasks.detection import CloseupTask, ProposalTask
from recognizer.training.tasks.face import FaceTask, RegionTask, TeacherTask
from recognizer.training.tasks.refinement import RefinementTask
from recognizer.training.tasks.see import SeeTask
from recognizer.training.tasks.seen import EyeTask

WARMUP_STEPS = 100
FINE_TUNING_RATE_SCALE = 0.2
LEARNING_RATE_SCALE_KEY = "pace"
"""Key of a parameter group's factor on the learning rate. Unfinished checkpoints store it."""


@dataclass(frozen=True)
class TrainingConfig:
    """AdamW with gradient clipping. The learning rate warms up, then decays linearly to zero."""

    task: type[Task]
    length: int
    """In epochs for a task that has a length, and otherwise in steps."""
    batch_size: int = 512
    learning_rate: float = 4e-3
    weight_decay: float = 0.05
    mixed_precision: bool = True
    max_grad_norm: float = 2.0

    def count_steps(self, task: Task) -> int:
        return math.ceil(self.length * len(task) / self.batch_size) if isinstance(task, Sized) else self.length

    def create_optimizer(self, network: Network) -> torch.optim.Optimizer:
        """Group parameters by learning rate scale. Weight decay applies only to kernels and matrices."""
        groups: dict[tuple[float, bool], list[torch.Tensor]] = {}
        for name, parameter in network.named_parameters():
            groups.setdefault((network.get_learning_rate_scale(name), parameter.ndim > 1), []).append(parameter)
        options = [
            {"params": parameters, LEARNING_RATE_SCALE_KEY: scale, "weight_decay": self.weight_decay * is_matrix}
            for (scale, is_matrix), parameters in groups.items()
        ]
        return torch.optim.AdamW(options, betas=(0.9, 0.98), fused=True)

    def get_learning_rate(self, step: int, fraction_done: float) -> float:
        return self.learning_rate * min((step + 1) / WARMUP_STEPS, 1 - fraction_done)


class PaperTrainingConfig(TrainingConfig):
    """SEEN's published schedule: SGD with momentum, at a learning rate that decays by 6% each epoch."""

    @override
    def create_optimizer(self, network: Network) -> torch.optim.Optimizer:
        group = {"params": network.parameters(), LEARNING_RATE_SCALE_KEY: 1.0}
        return torch.optim.SGD([group], momentum=0.9, weight_decay=self.weight_decay)

    @override
    def get_learning_rate(self, step: int, fraction_done: float) -> float:
        return self.learning_rate * 0.94 ** int(fraction_done * self.length)


@dataclass(frozen=True)
class Preset:
    kind: str
    """The role of the exported model."""
    network: type[Network]
    model_config: Mapping[str, Any]
    """The network's arguments. Checkpoints and ONNX metadata store these keys."""
    training: TrainingConfig


# Layer specifications are (channels, stride).
FACE_LAYERS = [(16, 1), (48, 2), (48, 1), (96, 2), (96, 1), (128, 2), (160, 1), (192, 1), (192, 1)]
BOTTLENECK_LAYERS = [(32, 2), (32, 1), (64, 2), (64, 1), (64, 1), (64, 1), (128, 2), (128, 1), (128, 1), (128, 1)]
REFINEMENT_LAYERS = [(16, 2), (32, 1), (48, 2), (48, 1), (64, 2), (64, 1), (96, 2)]
CLOSEUP_LAYERS = [(16, 2), (32, 1), (48, 2), (48, 1), (64, 2), (64, 2)]
_ALL_ATTRIBUTES = {"movements": True, "blendshapes": True}
_COMPACT_SEEN = {"size": 48, "stem": 16, "plan": FACE_LAYERS[1:6], "normalised": True, "copy": False, "lean": True}
_PROPOSAL = {"plan": [(16, 2), (32, 2), (48, 2), (48, 1)], "context": 64, "local": True}
_REFINEMENT = {"plan": REFINEMENT_LAYERS, "size": 48, "outputs": REFINEMENT_OUTPUT_COUNT, "local": True}
_CLOSEUP = {"plan": CLOSEUP_LAYERS, "size": 32, "outputs": CLOSEUP_OUTPUT_COUNT}

PRESETS = {
    "face": Preset(
        "face", FaceNet, {"plan": FACE_LAYERS, "local": True} | _ALL_ATTRIBUTES, TrainingConfig(FaceTask, 10_000)
    ),
    "bottleneck": Preset("face", FaceNet, {"plan": BOTTLENECK_LAYERS, "widen": 3}, TrainingConfig(FaceTask, 10_000)),
    "regions": Preset("face", RegionNets, {}, TrainingConfig(RegionTask, 5000, learning_rate=2e-3)),
    "seen": Preset("seen", SeenNet, _COMPACT_SEEN | {"movements": True}, TrainingConfig(EyeTask, 10_000)),
    "paper": Preset("seen", SeenNet, {}, TrainingConfig(EyeTask, 10_000, 32, 3e-4)),
    "teacher": Preset("teacher", Teacher, _ALL_ATTRIBUTES, TrainingConfig(TeacherTask, 2500, 256, 1e-4)),
    "proposal": Preset("proposal", ProposalNet, _PROPOSAL, TrainingConfig(ProposalTask, 8000, 192)),
    "look": Preset("look", RefinementNet, _REFINEMENT, TrainingConfig(RefinementTask, 10_000, 1024)),
    "closeup": Preset("closeup", RefinementNet, _CLOSEUP, TrainingConfig(CloseupTask, 4000)),
}
SEE_TRAINING_CONFIGS = {
    "paper": PaperTrainingConfig(SeeTask, 180, 32, 0.015, 0.001, mixed_precision=False, max_grad_norm=math.inf),
    "seen": TrainingConfig(SeeTask, 180, 32, 2e-3),
}


def get_training_config(preset: str, data_paths: Sequence[Path], *, fine_tuning: bool = False) -> TrainingConfig:
    """Return the preset's configuration for this data. The SEE dataset has configurations of its own."""
    for path in data_paths:
        if not path.exists():
            raise InputError(f"no dataset at {path}")
    config = PRESETS[preset].training
    if see_paths := [path for path in data_paths if is_see(path)]:
        if preset not in SEE_TRAINING_CONFIGS:
            presets = " and ".join(SEE_TRAINING_CONFIGS)
            raise InputError(f"{see_paths[0]} shows eyes alone, so it is for the presets {presets}")
        if len(see_paths) < len(data_paths):
            fix = "train on those first, then on it with --from"
            raise InputError(f"{see_paths[0]} cannot be mixed with other datasets: {fix}")
        config = SEE_TRAINING_CONFIGS[preset]
    return replace(config, learning_rate=config.learning_rate * FINE_TUNING_RATE_SCALE) if fine_tuning else config


INTEGER_RANGES = {"steps": (1, 32), "skip": (0, 30), "widen": (0, 16), "size": (16, 256)}
DEFAULT_INTEGER_RANGE = 1, 4096


def build_network(preset: str, overrides: Mapping[str, Any]) -> Network:
    """Return an untrained network. An invalid key or value in `overrides` raises `InputError`."""
    network_class, model_config = PRESETS[preset].network, PRESETS[preset].model_config
    parameters = inspect.signature(network_class).parameters
    defaults = {name: model_config.get(name, parameter.default) for name, parameter in parameters.items()}
    for name, value in overrides.items():
        if name not in defaults:
            raise InputError(f"the shape of {preset} has no {name!r}: it has {', '.join(defaults)}")
        if expected := _describe_mismatch(value, defaults[name], *INTEGER_RANGES.get(name, DEFAULT_INTEGER_RANGE)):
            raise InputError(f"the shape's {name} is {json.dumps(value, default=str)}, expected {expected}")
    return network_class(**{**model_config, **overrides})


def _describe_mismatch(value: Any, default: Any, low: int, high: int) -> str | None:
    """Return a description of the expected value, or None if `value` is valid where `default` is."""

    def is_valid_integer(number: Any) -> bool:
        return type(number) is int and low <= number <= high

    def is_valid_layer(pair: Any) -> bool:
        return isinstance(pair, list | tuple) and len(pair) == 2 and all(map(is_valid_integer, pair))

    if type(default) is int:
        return None if is_valid_integer(value) else f"an integer from {low} to {high}"
    if isinstance(default, list | tuple):
        is_valid = isinstance(value, list | tuple) and len(value) > 0 and all(map(is_valid_layer, value))
        return None if is_valid else "rows of [channels, stride], such as [[32, 2], [64, 1]]"
    return None if type(value) is type(default) else f"a value like {json.dumps(default)}"
