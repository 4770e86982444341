"""SEEN's weights with all consecutive linear operations folded. The network's function is unchanged."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recognizer.arrays import Floats
from recognizer.training.networks.layers import LayerSpecs, compute_output_side
from recognizer.training.networks.seen import (
    EVENT_DEVIATION,
    EVENT_MEAN,
    FRAME_DEVIATION,
    FRAME_MEAN,
    SCALES,
    ConvBranch,
    EventBranch,
    SeenNet,
)

STEM_KERNEL_SIZE = max(SCALES.values())
LEVELS_PER_DEVIATION = 30
"""Frames are scaled to this many levels per standard deviation, to fit a byte. Their third channel holds this
value, which carries `conv0`'s bias up to the image border but not into the padding."""
FRAME_ZERO = round(255 * FRAME_MEAN)
"""The gray value of level zero, unless contrast is normalized."""
EVENT_ZERO = 255 * EVENT_MEAN


@dataclass(frozen=True)
class Affine:
    """A kernel, outputs first, and its bias."""

    kernel: Floats
    bias: Floats

    @classmethod
    def from_tensors(cls, kernel: Tensor, bias: Tensor) -> Affine:
        return cls(kernel.numpy().astype(np.float32), bias.numpy().astype(np.float32))


@dataclass(frozen=True)
class FoldedBranch:
    stem: Affine
    """Per scale, its convolution and its part of `conv1_cat` as one: [3, out, in, 7, 7] and [3, out]."""
    layers: list[Affine]
    plan: LayerSpecs


@dataclass(frozen=True)
class FoldedNetwork:
    attention: tuple[Affine, Affine]
    """From the mean of the frames' levels under each of the 7×7 taps to the three scales' logits."""
    spatial: FoldedBranch
    temporal: FoldedBranch
    fc1: Affine
    """It reads features with the channel last."""
    fc2: Affine
    movements: tuple[Affine, Affine] | None
    """From the spatial potentials and from the temporal spikes, which have the channel last too."""


@torch.no_grad()
def fold_network(network: SeenNet) -> FoldedNetwork:
    network = copy.deepcopy(network).cpu().double()
    first = torch.einsum("somyx,mi->soiyx", _stack_scale_kernels(network), _fold_conv0(network))
    biases = torch.stack([_get_bias(network.get_conv(name)) for name in SCALES])
    side = compute_output_side(network.shape["size"], [(0, 2), *network.shape["plan"]])

    def to_channel_last(kernel: Tensor, bias: Tensor) -> Affine:
        return Affine.from_tensors(kernel.view(len(kernel), -1, side * side).transpose(1, 2).flatten(1), bias)

    fc1, fc2 = (
        to_channel_last(*_fold_batch_norm(network.fc1, network.fc1_norm)),
        Affine.from_tensors(*_fold_batch_norm(network.fc2)),
    )
    heads = network.shape["movements"] and tuple(
        to_channel_last(*_fold_batch_norm(h)) for h in (network.movements, network.moving)
    )
    temporal = _fold_event_branch(network.branch) if network.branch else _fold_temporal_branch(network)
    attention, spatial = _fold_attention(network, first, biases), _fold_spatial_branch(network, first, biases)
    return FoldedNetwork(attention, spatial, temporal, fc1, fc2, heads or None)


def _get_bias(layer: nn.Module) -> Tensor:
    return dict(layer.named_parameters()).get("bias", torch.zeros(len(layer.get_parameter("weight"))))


def _fold_batch_norm(layer: nn.Module, norm: nn.Module | None = None) -> tuple[Tensor, Tensor]:
    """Return a layer's kernel and bias, with the batch norm that follows it."""
    kernel, bias = layer.get_parameter("weight"), _get_bias(layer)
    if not isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d):
        return kernel, bias
    scale = norm.weight / (norm.get_buffer("running_var") + norm.eps).sqrt()
    bias = (bias - norm.get_buffer("running_mean")) * scale + norm.bias
    return kernel * scale.view(-1, *[1] * (kernel.ndim - 1)), bias


def _stack_scale_kernels(trunk: ConvBranch) -> Tensor:
    """Return the three first kernels, padded to one size."""
    return torch.stack(
        [F.pad(trunk.get_conv(name).weight, [(STEM_KERNEL_SIZE - side) // 2] * 4) for name, side in SCALES.items()]
    )


def _fold_conv0(network: SeenNet) -> Tensor:
    """Return the matrix from a pixel's three levels to `conv0`'s outputs."""
    step, offset = 1 / 255 / FRAME_DEVIATION, (FRAME_ZERO / 255 - FRAME_MEAN) / FRAME_DEVIATION
    if network.shape["normalised"]:
        step, offset = 1 / LEVELS_PER_DEVIATION, 0
    gray_levels = network.conv0.weight.view(3, 2, 3).sum(2)
    return torch.column_stack(
        [gray_levels * step, (_get_bias(network.conv0) + offset * gray_levels.sum(1)) / LEVELS_PER_DEVIATION]
    )


def _fold_attention(network: SeenNet, first: Tensor, biases: Tensor) -> tuple[Affine, Affine]:
    mlps = [list(network.get_submodule(f"mlp_f{i + 1}").children()) for i in range(len(SCALES))]
    inner, inner_bias = (
        torch.stack(parts) for parts in zip(*(_fold_batch_norm(m[1], m[2]) for m in mlps), strict=True)
    )
    outer, outer_bias = (torch.cat(parts) for parts in zip(*(_fold_batch_norm(m[4]) for m in mlps), strict=True))
    inner = inner.flatten(2)
    hidden = (inner @ first.flatten(2)).flatten(0, 1), ((inner @ biases[..., None])[..., 0] + inner_bias).flatten()
    block_diagonal = (torch.eye(len(SCALES))[..., None] * outer.flatten(1)).flatten(1)
    return Affine.from_tensors(*hidden), Affine.from_tensors(block_diagonal, outer_bias)


def _apply_merge_layer(merge: Tensor, first: Tensor) -> Tensor:
    """Apply each scale's part of `conv1_cat` to that scale's kernel or bias."""
    return torch.einsum("osm,sm...->so...", merge.reshape(len(merge), len(SCALES), -1), first)


def _fold_spatial_branch(network: SeenNet, first: Tensor, biases: Tensor) -> FoldedBranch:
    norms = list(network.norms) or [nn.Identity()] * len(network.names)
    (merge, bias), *layers = (
        _fold_batch_norm(network.get_conv(n), norm) for n, norm in zip(network.names, norms, strict=True)
    )
    stem = Affine.from_tensors(
        _apply_merge_layer(merge, first), _apply_merge_layer(merge, biases) + bias
    )  # the attention weights sum to one
    return FoldedBranch(stem, [Affine.from_tensors(*layer) for layer in layers], network.shape["plan"])


def _fold_temporal_branch(network: SeenNet) -> FoldedBranch:
    kernels = [network.get_temporal_kernel(name) for name in network.names]
    first = _stack_scale_kernels(network.own or network).sum(2, keepdim=True) / 255 / EVENT_DEVIATION
    stem = _apply_merge_layer(kernels[0], first)
    layers = [Affine.from_tensors(kernel, torch.zeros(len(kernel))) for kernel in kernels[1:]]
    return FoldedBranch(Affine.from_tensors(stem, torch.zeros(stem.shape[:2])), layers, network.shape["plan"])


def _fold_event_branch(branch: EventBranch) -> FoldedBranch:
    """Its single scale is repeated for all three, which is exact because the attention weights sum to one."""
    (kernel, bias), *layers = (_fold_batch_norm(*layer.children()) for layer in branch.layers)
    stem = (torch.stack([part] * len(SCALES)) for part in (kernel / 255 / EVENT_DEVIATION, bias))
    return FoldedBranch(Affine.from_tensors(*stem), [Affine.from_tensors(*layer) for layer in layers], branch.plan)
