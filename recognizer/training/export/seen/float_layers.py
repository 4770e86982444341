"""SEEN's layers in floating point. Tensors have the channel last."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from recognizer.training.export.graph import Graph
from recognizer.training.export.seen.folding import EVENT_ZERO, STEM_KERNEL_SIZE, Affine
from recognizer.training.networks.layers import LayerSpecs
from recognizer.training.networks.seen import MEMBRANE_DECAY, SPIKE_THRESHOLD


@dataclass(frozen=True)
class ConvWindow:
    side: int
    """Of the layer's input, as it is stored."""
    stride: int
    pads: tuple[int, int]
    """Before and after."""
    computed_indices: list[int] | None
    """The rows, and the columns, to compute; None for all."""

    def arrange_input(self, graph: Graph, x: str, zero: np.generic) -> tuple[str, dict[str, list[int]]]:
        """Return the tensor to convolve in place of `x` [N, side, side, C], and the convolution's geometry."""
        before, after = self.pads
        if self.computed_indices is None:
            return x, {"strides": [self.stride] * 2, "pads": [before, before, after, after]}
        side = before + self.side + after
        taps = np.add.outer(self.stride * np.array(self.computed_indices), range(3)).ravel()
        padded = graph("Pad", x, [0, before, before, 0, 0, after, after, 0], zero)
        pixels = graph("Reshape", padded, [0, side * side, -1])
        return graph("Gather", pixels, np.add.outer(taps * side, taps), axis=1), {"strides": [3, 3]}


def plan_windows(side: int, plan: LayerSpecs) -> list[ConvWindow]:
    """Return the window of each layer in the plan, for a first input of this side."""
    windows, stored = [], side
    for (_, stride), (_, following) in zip(plan, [*plan[1:], (0, 1)], strict=True):
        is_subsampled = stored < side
        side = -(-side // stride)
        read = {row + tap for row in range(0, side, following) for tap in (-1, 0, 1)}
        computed_indices = sorted(read.intersection(range(side)))
        step = 3 if is_subsampled else stride
        after = max(0, step * (side - 1) + 2 - stored)
        skips_unused = following > 3 and len(computed_indices) < side
        windows.append(ConvWindow(stored, step, (1, after), computed_indices if skips_unused else None))
        stored = len(computed_indices) if skips_unused else side
    return windows


CHANNEL_FIRST, CHANNEL_LAST = [0, 3, 1, 2], [0, 2, 3, 1]


def mix_scales(graph: Graph, attention_weights: str, parts: np.ndarray) -> str:
    """Weight the three scales' parts [3, ...] by their [3] attention weights."""
    mixed = graph("MatMul", attention_weights, parts.reshape(len(parts), -1))
    return graph("Reshape", mixed, parts.shape[1:]) if parts.ndim > 2 else mixed


class FloatLayers:
    def __init__(self, graph: Graph, steps: int) -> None:
        self.graph, self.steps = graph, steps
        self.drives: list[str] = []
        """Each convolution's output, in the order of the calls, for calibration."""

    def apply_frame_stem(self, levels: str, attention_weights: str, stem: Affine) -> str:
        kernel, bias = (mix_scales(self.graph, attention_weights, part) for part in (stem.kernel, stem.bias))
        return self._add_convolution(levels, kernel, bias, strides=[2, 2], pads=[STEM_KERNEL_SIZE // 2] * 4)

    def apply_event_stem(self, events: str, attention_weights: str, stem: Affine) -> str:
        levels = self.graph("Sub", self.graph("Cast", events, to=TensorProto.FLOAT), EVENT_ZERO)
        return self.apply_frame_stem(self.graph("Transpose", levels, perm=[1, 0, 2, 3]), attention_weights, stem)

    def apply_convolution(self, x: str, layer: Affine, window: ConvWindow) -> str:
        x, geometry = window.arrange_input(self.graph, x, np.float32(0))
        return self._add_convolution(
            self.graph("Transpose", x, perm=CHANNEL_FIRST), layer.kernel, layer.bias, **geometry
        )

    def _add_convolution(self, *inputs: object, **geometry: list[int]) -> str:
        self.drives.append(self.graph("Conv", *inputs, **geometry))
        return self.graph("Transpose", self.drives[-1], perm=CHANNEL_LAST)

    def apply_activation(self, drive: str, relu: bool) -> str:
        """Pass a spatial layer's output on to the next."""
        return self.graph("Relu", drive) if relu else drive

    def compute_spikes(self, drive: str) -> str:
        """Return the spikes of neurons whose potential starts at zero."""
        return self.graph("Cast", self.graph("Greater", drive, SPIKE_THRESHOLD), to=TensorProto.FLOAT)

    def integrate_neurons(self, drive: str, rank: int = 4) -> str:
        """Return the spikes of neurons over the steps, which lie along the first axis."""
        potentials, factors = self.compute_potentials(drive, rank)
        return self.graph("Cast", self.graph("Less", potentials, SPIKE_THRESHOLD * factors), to=TensorProto.FLOAT)

    def compute_potentials(self, drive: str, rank: int) -> tuple[str, np.ndarray]:
        """Return each step's potential times a factor, and those factors.

        With -1 / MEMBRANE_DECAY ** step as the factor, the leak vanishes, and the reset is one ThresholdedRelu.
        """
        factors = -(MEMBRANE_DECAY ** -np.arange(self.steps))
        shaped = factors.reshape(-1, *[1] * (rank - 1))
        first, *later = self.graph.add_split(self.graph("Mul", drive, shaped), self.steps)
        potentials = [first]
        for factor, step in zip(factors, later, strict=False):
            kept = self.graph("ThresholdedRelu", potentials[-1], alpha=SPIKE_THRESHOLD * factor)
            potentials.append(self.graph("Add", kept, step))
        return self.graph("Concat", *potentials, axis=0), shaped

    def apply_dense(self, x: str, layer: Affine) -> str:
        return self.graph("Gemm", x, layer.kernel, layer.bias, transB=1)
