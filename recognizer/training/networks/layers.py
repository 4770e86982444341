"""Building blocks that the networks share."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recognizer.emotions import EMOTIONS

type LayerSpecs = Sequence[Sequence[int]]
"""Rows of (channels, stride)."""


class Network(nn.Module):
    """A network that stores its constructor arguments in `shape`, so that a checkpoint can rebuild it."""

    def __init__(self, **shape: Any) -> None:
        super().__init__()
        self.shape = shape

    def freeze_all_but_head(self) -> None:
        """Freeze all layers but the emotion classifier. A whole network overfits to a few people."""
        self.requires_grad_(False).eval()
        for module in self.modules():
            if isinstance(module, nn.Linear) and module.out_features == len(EMOTIONS):
                module.requires_grad_(True)

    def get_learning_rate_scale(self, parameter_name: str) -> float:
        """Return the factor on the learning rate for one parameter."""
        return 1.0


def normalize_contrast(images: Tensor) -> Tensor:
    """Standardize each of [N, C, H, W] images. A constant image becomes all zeros.

    This is part of each exported graph, so training and inference use the same normalization.
    """
    centered = images - images.mean((2, 3), keepdim=True)
    return centered / torch.sqrt((centered * centered).mean((2, 3), keepdim=True) + 4.0)


def compute_local_contrast(images: Tensor) -> Tensor:
    """Return the tanh of each pixel's log ratio to its 7×7 neighborhood.

    A ratio is the same on dark and light skin, in a shadow, and before a bright window.
    """
    logs = (images + 3).log() * 4
    return (logs - F.avg_pool2d(logs, 7, 1, 3, count_include_pad=False)).tanh()


def normalize_input(images: Tensor, local: bool) -> Tensor:
    """Return the first layer's input for [N, 1, H, W] images: global contrast, and with `local` local contrast too."""
    whole = normalize_contrast(images)
    return torch.cat([whole, compute_local_contrast(images)], 1) if local else whole


def build_conv_block(
    inputs: int, outputs: int, stride: int = 1, *, kernel: int = 3, groups: int = 1, relu: bool = True
) -> nn.Sequential:
    """Convolution, batch norm and ReLU."""
    layers = [
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
    ]
    return nn.Sequential(*layers, *[nn.ReLU()] * relu)


def build_conv_stack(plan: LayerSpecs, inputs: int = 1) -> nn.Sequential:
    """One 3×3 convolution per row of the plan."""
    before = [inputs, *(channels for channels, _ in plan)]
    return nn.Sequential(*(build_conv_block(a, b, stride) for a, (b, stride) in zip(before, plan, strict=False)))


def compute_output_side(size: int, plan: LayerSpecs) -> int:
    """Return the side of the feature map after the layers of `plan`, for an input of side `size`."""
    for _, stride in plan:
        size = -(-size // stride)
    return size
