"""Checkpoints: a preset's name, a network's configuration, weights and temperature, and an unfinished run's state."""

import pickle
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from recognizer.errors import InputError
from recognizer.training.config import PRESETS, build_network
from recognizer.training.networks.face import FaceNet
from recognizer.training.networks.layers import Network
from recognizer.training.networks.seen import SeenNet

VERSION = 3
"""Version 2 added `local`, `movements` and `lean` to the configuration, and version 3 `blendshapes`."""
_ADDED_OPTIONS = "local", "movements", "lean", "blendshapes"


@dataclass(frozen=True)
class TrainedNetwork:
    preset: str
    network: Network
    temperature: float

    @property
    def kind(self) -> str:
        return PRESETS[self.preset].kind


def save(
    path: Path, preset: str, network: Network, unfinished: dict[str, Any] | None = None, temperature: float = 1.0
) -> None:
    """Write a checkpoint atomically. Without the `unfinished` state of a run, weights are stored as float16."""
    weights = {
        name: (value if unfinished or not value.is_floating_point() else value.half()).cpu().contiguous()
        for name, value in network.state_dict().items()
    }
    contents = {"version": VERSION, "preset": preset, "shape": network.shape, "state_dict": weights}
    torch.save(
        contents | {"unfinished": unfinished, "temperature": temperature}, partial_path := path.with_suffix(".partial")
    )
    partial_path.replace(path)


def read(path: Path) -> dict[str, Any]:
    """Read a checkpoint without executing anything in it."""
    try:
        contents = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError, RuntimeError, EOFError, IndexError, KeyError:
        raise InputError(f"{path} is not a checkpoint, is damaged, or holds more than weights") from None
    if not isinstance(contents, dict) or "state_dict" not in contents:
        raise InputError(f"{path} is not a checkpoint: it has no state_dict")
    if contents.get("version", VERSION) > VERSION:
        raise InputError(f"{path} was made by a later release: upgrade seen-hci")
    return contents


def parse_setting(text: str) -> dict[str, int]:
    """Convert the paper's En-Sk notation to a network's `steps` and `skip`."""
    if not (match := re.fullmatch(r"e(\d+)[-_ ]?s(\d+)", text.strip().lower())):
        raise InputError(f"--setting {text}: write it as in E4-S3, which is 4 event frames with 3 skipped between them")
    return {"steps": int(match[1]), "skip": int(match[2])}


def load_network(path: Path, overrides: Mapping[str, Any] | None = None) -> TrainedNetwork:
    """Load one of our checkpoints, or one of SEEN's authors', in evaluation mode.

    `overrides` may change the parts of the configuration on which the weights do not depend.
    """
    if not path.is_file():
        raise InputError(f"no checkpoint at {path}")
    try:
        contents = read(path)
    except OSError as error:  # torch seeks to a negative offset in a truncated file
        raise InputError(f"{path} is damaged, or cannot be read: {error.strerror}") from None
    preset, weights = contents.get("preset", "paper"), contents["state_dict"]
    if preset not in PRESETS or not isinstance(weights, Mapping):
        raise InputError(f"{path} holds no network that this release knows")
    disabled_options = {option: False for option in _ADDED_OPTIONS if option in PRESETS[preset].model_config}
    network = build_network(preset, {**disabled_options, **contents.get("shape", {}), **(overrides or {})})
    weights = {str(name).removeprefix("module."): value for name, value in weights.items()}
    expected_weights = network.state_dict()
    for name in sorted({*expected_weights, *weights}):
        expected, actual = (
            list(getattr(part[name], "shape", ())) if name in part else None for part in (expected_weights, weights)
        )
        if expected != actual and not name.endswith("num_batches_tracked"):
            sizes = f"its {name} is {actual or 'missing'}, where the network has {expected or 'none'}"
            raise InputError(f"{path} does not fit the {preset} preset{' with this shape' * bool(overrides)}: {sizes}")
    network.load_state_dict(weights, strict=False)
    for name, value in network.state_dict().items():
        if not value.isfinite().all():
            raise InputError(f"{path} has NaN or infinite values in {name!r}: its training diverged")
    return TrainedNetwork(preset, network.eval(), float(contents.get("temperature") or 1.0))


@torch.no_grad()
def migrate_checkpoint(trained: TrainedNetwork) -> Network:
    """Return the network with its preset's current input channels and outputs. Existing outputs are unchanged."""
    current = PRESETS[trained.preset].model_config
    additions = {option: current[option] for option in ("local", "movements", "outputs") if option in current}
    network, old_weights = (
        build_network(trained.preset, trained.network.shape | additions),
        trained.network.state_dict(),
    )
    for name, value in network.state_dict().items():
        if name in old_weights:
            value.zero_()[tuple(map(slice, old_weights[name].shape))] = old_weights[name]
    return network


@torch.no_grad()
def transfer_weights(face: FaceNet, seen: SeenNet) -> SeenNet:
    """Initialize SEEN's spatial branch from the first layers of a plain face CNN, reading the last intensity frame.

    An eye crop covers 0.46 of a face crop with as many pixels, so after SEEN's first stride the two scales match.
    """
    layer_specs = [[seen.shape["stem"], 1], *map(list, seen.shape["plan"])]
    if (
        face.shape["widen"]
        or not seen.norms
        or layer_specs != [list(row) for row in face.shape["plan"][: len(layer_specs)]]
    ):
        raise InputError("SEEN can start only from a face CNN whose first layers have the same widths and strides")
    for name, norm, layer in zip(seen.names, seen.norms, face.body, strict=False):
        assert isinstance(layer, nn.Sequential)
        kernel, target = layer[0].state_dict()["weight"], seen.get_conv(name)
        norm.load_state_dict(layer[1].state_dict())
        if name == "conv1_cat":  # the 7×7 scale takes the upsampled 3×3 kernel, and the merge layer passes it through
            width, largest_kernel, kernel = len(kernel), seen.get_conv("conv1_f4").weight, kernel[:, :1]
            largest_kernel.mul_(0.05)[:, :1, 1:, 1:] = kernel.repeat_interleave(2, 2).repeat_interleave(2, 3) / 4
            target.weight.mul_(0.05)[:, -width:, 0, 0] = 3 * torch.eye(width)
        else:
            target.weight.copy_(kernel)
    seen.conv0.weight[0, :, 0, 0] = torch.tensor([0, 0, 0, 1, 1, 1]) / 3
    for name in ("conv0", "conv1_f4", *seen.names):
        seen.get_parameter(f"{name}.bias").zero_()
    return seen
