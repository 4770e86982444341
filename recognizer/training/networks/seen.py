"""SEEN (Zhang et al. 2023). With its default settings this is the published network, under its checkpoint's names."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recognizer.emotions import EMOTIONS
from recognizer.models.output_layout import EYE_MOVEMENTS
from recognizer.seen.eye_inference import NO_EVENT
from recognizer.training.networks.layers import (
    LayerSpecs,
    Network,
    build_conv_block,
    compute_output_side,
    normalize_contrast,
)

MEMBRANE_DECAY, SPIKE_THRESHOLD = 0.2, 0.3
FRAME_MEAN, FRAME_DEVIATION = 0.22616537, 0.118931554
EVENT_MEAN, EVENT_DEVIATION = 0.504413, 0.06928615
SCALES = {"conv1_f2": 3, "conv1_f3": 5, "conv1_f4": 7}


def compute_spikes(potential: Tensor) -> Tensor:
    """Spike above the threshold, with a gradient of 1 within 0.5 of it."""
    spikes = (potential > SPIKE_THRESHOLD).to(potential.dtype)
    if not potential.requires_grad:
        return spikes
    ramp = potential.clamp(SPIKE_THRESHOLD - 0.5, SPIKE_THRESHOLD + 0.5)
    return spikes + (ramp - ramp.detach())


def integrate_neurons(drive: Tensor) -> tuple[Tensor, Tensor]:
    """Return spikes and potentials over [steps, ...], for u = MEMBRANE_DECAY * u * (1 - spike) + drive from u = 0."""
    potentials, spikes = [drive[0]], [compute_spikes(drive[0])]
    for step in drive[1:]:
        potentials.append(MEMBRANE_DECAY * potentials[-1] * (1 - spikes[-1]) + step)
        spikes.append(compute_spikes(potentials[-1]))
    return torch.stack(spikes), torch.stack(potentials)


class ConvBranch(Network):
    """The convolutions of one branch: three scales, their 1×1 merge, and the layers of the plan."""

    def build_layers(self, stem: int, plan: LayerSpecs) -> None:
        for name, kernel in SCALES.items():
            self.add_module(name, nn.Conv2d(3, stem, kernel, 2, kernel // 2))
        self.names = ["conv1_cat", *(f"conv{i + 2}_f2" for i in range(len(plan)))]
        self.conv1_cat = nn.Conv2d(3 * stem, stem, 1)
        for name, (inputs, _), (outputs, stride) in zip(self.names[1:], [(stem, 2), *plan], plan, strict=False):
            self.add_module(name, nn.Conv2d(inputs, outputs, 3, stride, 1))

    def get_conv(self, name: str) -> nn.Conv2d:
        layer = self.get_submodule(name)
        assert isinstance(layer, nn.Conv2d)
        return layer


class EventBranch(nn.Module):
    """A lean temporal branch, with batch norm. It gives no spikes for a window without any event, as a webcam's is.

    Of the spatial plan it has only the layers that stride, and those are narrower.
    """

    def __init__(self, stem: int, plan: LayerSpecs) -> None:
        super().__init__()
        first = build_conv_block(1, stem, 2, kernel=max(SCALES.values()), relu=False)
        *inner, (_, last) = [row for row in plan if row[1] > 1] or plan
        self.plan = [*((2 * channels // 3 or 1, stride) for channels, stride in inner), (plan[-1][0], last)]
        rows = pairwise([(stem, 2), *self.plan])
        self.layers = nn.ModuleList(
            [first, *(build_conv_block(a, b, stride, relu=False) for (a, _), (b, stride) in rows)]
        )
        nn.init.constant_(self.layers[-1].get_parameter("1.weight"), 0.1)  # starts nearly silent

    def forward(self, events: Tensor) -> Tensor:
        """Return the spikes [steps, N, features]."""
        count, steps = events.shape[:2]
        x = _standardize_events(events)
        for layer in self.layers:
            drive = layer(x).permute(0, 2, 3, 1)  # with the channel last, which matches the memory layout
            x = integrate_neurons(drive.unflatten(0, (steps, count)))[0].flatten(0, 1).permute(0, 3, 1, 2)
        return x.reshape(steps, count, -1) * (events != NO_EVENT).flatten(1).any(1, keepdim=True)


class SeenNet(ConvBranch):
    """Intensity frames [N, 2, S, S] and event frames [N, n, S, S] -> [N, 7] logits.

    `steps` and `skip` are the n and k of the paper's En-Sk. `normalised` adds contrast normalisation of the intensity
    frames, and batch norm and ReLU to the spatial branch. `copy=False` gives the temporal branch kernels of its own to
    learn, and with `lean` makes it an `EventBranch`. `events=False` leaves it out. With `movements`, the logits of the
    eye's movements follow the emotions'.
    """

    def __init__(
        self,
        size: int = 90,
        stem: int = 64,
        plan: LayerSpecs = ((256, 2), (512, 4)),
        hidden: int = 256,
        steps: int = 4,
        skip: int = 3,
        normalised: bool = False,
        copy: bool = True,
        events: bool = True,
        lean: bool = False,
        movements: bool = False,
    ) -> None:
        sizes = {"size": size, "stem": stem, "plan": plan, "hidden": hidden, "steps": steps, "skip": skip}
        parts = {"normalised": normalised, "copy": copy, "events": events, "movements": movements}
        super().__init__(**sizes, **parts, lean=lean and not copy)
        self.conv0 = nn.Conv2d(6, 3, 1)
        self.build_layers(stem, plan)
        for i in (1, 2, 3):
            layers = nn.AdaptiveAvgPool2d(1), nn.Conv2d(stem, 8, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 1, 1)
            self.add_module(f"mlp_f{i}", nn.Sequential(*layers))
        widths = [stem, *(channels for channels, _ in plan)]
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for width in widths if normalised)
        features = widths[-1] * compute_output_side(size, [(stem, 2), *plan]) ** 2
        self.fc1 = nn.Linear(features, hidden)
        self.fc1_norm = nn.BatchNorm1d(hidden) if normalised else nn.Identity()
        self.fc2 = nn.Linear(hidden, len(EMOTIONS))
        self.own = None if copy or lean else ConvBranch()
        if self.own is not None:
            self.own.build_layers(stem, plan)
        self.branch = EventBranch(stem, plan) if self.shape["lean"] else None
        if movements:
            self.movements = nn.Linear(features, len(EYE_MOVEMENTS))
            self.moving = nn.Linear(features, len(EYE_MOVEMENTS), bias=False)

    def forward(self, frames: Tensor, events: Tensor) -> Tensor:
        drive, attention = self.run_spatial_branch(frames)
        temporal = torch.zeros_like(drive).expand(events.shape[1], -1, -1)
        if self.shape["events"]:
            temporal = self.branch(events) if self.branch else self.run_temporal_branch(events, attention)
        spikes = compute_spikes(drive) + temporal
        hidden, _ = integrate_neurons(self.fc1_norm(self.fc1(spikes.flatten(0, 1))).view(*spikes.shape[:2], -1))
        logits = integrate_neurons(self.fc2(hidden).float())[1].mean(0)
        if not self.shape["movements"]:
            return logits
        # Movements use the spatial potentials. Spikes would quantize a slow movement into steps.
        return torch.cat([logits, self.movements(drive.relu()) + self.moving(temporal.mean(0))], 1)

    def standardize_frames(self, frames: Tensor) -> Tensor:
        return normalize_contrast(frames) if self.shape["normalised"] else (frames / 255 - FRAME_MEAN) / FRAME_DEVIATION

    def run_spatial_branch(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Return the spatial potentials [N, features] and the three scales' attention weights [3, N, 1, 1, 1]."""
        x = self.conv0(self.standardize_frames(frames).repeat_interleave(3, 1))
        scales = [self.get_conv(name)(x) for name in SCALES]
        attention = torch.stack([self.get_submodule(f"mlp_f{i + 1}")(x) for i, x in enumerate(scales)]).softmax(0)
        x = _concatenate_weighted(scales, attention)
        for i, name in enumerate(self.names):
            x = self.get_conv(name)(x.relu() if self.norms and i else x)
            if self.norms:
                x = self.norms[i](x)
        return x.flatten(1), attention

    def get_temporal_kernel(self, name: str) -> Tensor:
        """Return the weight copy: the spatial branch's kernel, times its batch norm's scale, with no gradient."""
        if self.own is not None:
            return self.own.get_conv(name).weight
        kernel = self.get_conv(name).weight
        if self.norms and name in self.names:
            norm = self.norms[self.names.index(name)]
            assert isinstance(norm, nn.BatchNorm2d) and norm.running_var is not None
            kernel = kernel * (norm.weight / (norm.running_var + norm.eps).sqrt()).view(-1, 1, 1, 1)
        return kernel.detach()

    def run_temporal_branch(self, events: Tensor, attention: Tensor) -> Tensor:
        """Return the temporal spikes [steps, N, features]. Each layer takes all steps as one batch."""

        def apply_kernel(name: str, x: Tensor) -> Tensor:
            return F.conv2d(
                x, self.get_temporal_kernel(name), None, self.get_conv(name).stride, self.get_conv(name).padding
            )

        count, steps = events.shape[:2]
        x = _standardize_events(events).repeat(1, 3, 1, 1)
        x = _concatenate_weighted(
            [apply_kernel(name, x) for name in SCALES], attention.detach().repeat(1, steps, 1, 1, 1)
        )
        for name in self.names:
            drive = apply_kernel(name, x)
            x = integrate_neurons(drive.reshape(steps, count, *drive.shape[1:]))[0].flatten(0, 1)
        return x.reshape(steps, count, -1)


def _standardize_events(events: Tensor) -> Tensor:
    """Standardize [N, steps, S, S] event frames, and lay all steps out as one batch."""
    return ((events / 255 - EVENT_MEAN) / EVENT_DEVIATION).transpose(0, 1).flatten(0, 1)[:, None]


def _concatenate_weighted(scales: list[Tensor], attention: Tensor) -> Tensor:
    return torch.cat([weight.to(x.dtype) * x for weight, x in zip(attention, scales, strict=True)], 1)
