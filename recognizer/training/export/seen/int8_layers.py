"""SEEN's layers in 8-bit integers. Tensors have the channel last.

CPUs without VNNI add two byte products in 16 bits, with saturation, so one side of every product is kept to 7 bits.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from recognizer.arrays import Floats
from recognizer.training.export.graph import RUNTIME, Graph
from recognizer.training.export.seen.float_layers import CHANNEL_LAST, ConvWindow, mix_scales
from recognizer.training.export.seen.folding import EVENT_ZERO, STEM_KERNEL_SIZE, Affine
from recognizer.training.networks.seen import MEMBRANE_DECAY, SPIKE_THRESHOLD


@dataclass(frozen=True)
class QuantizationParameters:
    """A byte stands for `step * (byte - zero)`."""

    step: float
    zero: int

    @classmethod
    def from_value_range(cls, low: float, high: float) -> QuantizationParameters:
        """Cover a range with the bytes up to 127."""
        step = max(max(high, 0) - min(low, 0), 1e-3) / 127
        return cls(step, round(-min(low, 0) / step))

    @classmethod
    def from_potential_range(cls, low: float) -> QuantizationParameters:
        """Cover drives from `low` up to where a neuron always fires, negated, so that a spike is a `Less` test.

        The threshold falls midway between two bytes, so rounding alone never moves a drive across it.
        """
        low = min(low, -SPIKE_THRESHOLD)
        high = SPIKE_THRESHOLD - low * MEMBRANE_DECAY / (1 - MEMBRANE_DECAY)
        step = SPIKE_THRESHOLD / (max(np.floor(SPIKE_THRESHOLD * 253 / (high - low) - 0.5), 0) + 0.5)
        return cls(-step, min(int(np.ceil(high / step)) + 1, 127))

    @property
    def sign(self) -> int:
        return 1 if self.step > 0 else -1

    @property
    def inputs(self) -> tuple[float, np.uint8]:
        return abs(self.step), np.uint8(self.zero)


SPIKES = QuantizationParameters(1.0, 0)


def _compute_scales(finest: Floats, bias: Floats) -> Floats:
    """Return quantization steps, widened for near-zero kernels so that the bias still fits 32 bits."""
    steps: Floats = np.maximum(finest, 1e-12 + abs(bias) / 2**28)
    return steps


def _quantize_kernel(kernel: Floats, bias: Floats) -> tuple[Floats, Floats]:
    """Return a kernel as int8, and the step of each output."""
    steps = _compute_scales(abs(kernel).reshape(len(kernel), -1).max(1) / 127, bias)
    return (kernel.T / steps).T.round().astype(np.int8), steps


def _tile_kernels(kernels: Floats, tile: int) -> Floats:
    """Rewrite stride-2 kernels [3, out, in, 7, 7] to read 2 × `tile` neighbours as channels, and make `tile` pixels.

    On one or three channels a convolution spends most of its time collecting bytes.
    """
    scales, outputs, inputs = kernels.shape[:3]
    groups = -(-(2 * tile - 2 + STEM_KERNEL_SIZE) // (2 * tile))
    wide = np.zeros((scales, tile, outputs, inputs, STEM_KERNEL_SIZE, groups * 2 * tile), np.float32)
    for pixel in range(tile):
        wide[:, pixel, ..., 2 * pixel : 2 * pixel + STEM_KERNEL_SIZE] = kernels
    grouped = wide.reshape(scales, tile * outputs, inputs, STEM_KERNEL_SIZE, groups, 2 * tile).transpose(
        0, 1, 5, 2, 3, 4
    )
    return grouped.reshape(scales, tile * outputs, 2 * tile * inputs, STEM_KERNEL_SIZE, groups)


class IntegerLayers:
    """The same calls as `FloatLayers`. Each convolution takes the next of the `quantizations` for its output."""

    def __init__(
        self, graph: Graph, steps: int, size: int, frame_zero: int, quantizations: Iterable[QuantizationParameters]
    ) -> None:
        self.graph, self.steps, self.size = graph, steps, size
        self._frames, self._outputs = QuantizationParameters(1.0, frame_zero), iter(quantizations)
        self._quantization: dict[str, QuantizationParameters] = defaultdict(lambda: SPIKES)

    def _set_quantization(self, tensor: str, quantization: QuantizationParameters) -> str:
        self._quantization[tensor] = quantization
        return tensor

    def apply_frame_stem(self, levels: str, attention_weights: str, stem: Affine) -> str:
        pixels = self.graph("Transpose", self.graph("QuantizeLinear", levels, *self._frames.inputs), perm=CHANNEL_LAST)
        return self._apply_stem(pixels, self._frames, attention_weights, stem)

    def apply_event_stem(self, events: str, attention_weights: str, stem: Affine) -> str:
        pixels = self.graph("Reshape", events, [self.steps, self.size, self.size, 1])
        zero = round(EVENT_ZERO)
        bias = stem.bias + (zero - EVENT_ZERO) * stem.kernel.sum((2, 3, 4))
        return self._apply_stem(pixels, QuantizationParameters(1.0, zero), attention_weights, Affine(stem.kernel, bias))

    def _apply_stem(
        self, pixels: str, input_quantization: QuantizationParameters, attention_weights: str, stem: Affine
    ) -> str:
        """The images use all 8 bits, so here the kernel has 7 bits. It is mixed and rounded for each window."""
        graph, output_quantization, side = self.graph, next(self._outputs), -(-self.size // 2)
        tile = next(tile for tile in (3, 4, 2, 1) if side % tile == 0)
        kernels, biases = (
            output_quantization.sign * _tile_kernels(stem.kernel, tile),
            output_quantization.sign * np.tile(stem.bias, tile),
        )
        steps = mix_scales(graph, attention_weights, _compute_scales(abs(kernels).max((2, 3, 4)) / 64, biases))
        kernel = graph(
            "QuantizeLinear",
            mix_scales(graph, attention_weights, kernels),
            steps,
            np.zeros(biases.shape[1], np.int8),
            axis=0,
        )
        bias = graph("Cast", graph("Div", mix_scales(graph, attention_weights, biases), steps), to=TensorProto.INT32)
        columns, margin = side // tile + kernels.shape[-1] - 1, STEM_KERNEL_SIZE // 2
        pads = [0, margin, margin, 0, 0, margin, columns * 2 * tile - self.size - margin, 0]
        padded = graph("Reshape", graph("Pad", pixels, pads, np.uint8(input_quantization.zero)), [0, 0, columns, -1])
        drive = self._add_convolution(
            padded, input_quantization, (kernel, steps, bias), output_quantization, {"strides": [2, 1]}
        )
        return self._set_quantization(graph("Reshape", drive, [0, 0, side, -1]), output_quantization)

    def apply_convolution(self, x: str, layer: Affine, window: ConvWindow) -> str:
        input_quantization, output_quantization = self._quantization[x], next(self._outputs)
        kernel, steps = _quantize_kernel(layer.kernel, layer.bias / input_quantization.step)
        bias = (output_quantization.sign * layer.bias / input_quantization.step / steps).round().astype(np.int32)
        signed = (
            kernel if output_quantization.sign > 0 else self.graph("Neg", kernel)
        )  # so that the file holds a shared kernel once
        x, geometry = window.arrange_input(self.graph, x, np.uint8(input_quantization.zero))
        return self._set_quantization(
            self._add_convolution(x, input_quantization, (signed, steps, bias), output_quantization, geometry),
            output_quantization,
        )

    def _add_convolution(
        self,
        x: str,
        input_quantization: QuantizationParameters,
        weights: tuple[object, ...],
        output_quantization: QuantizationParameters,
        geometry: dict[str, list[int]],
    ) -> str:
        kernel, steps, bias = weights
        inputs = x, *input_quantization.inputs, kernel, steps, np.int8(0), *output_quantization.inputs, bias
        return self.graph("QLinearConv", *inputs, domain=RUNTIME, channels_last=1, **geometry)

    def apply_activation(self, drive: str, relu: bool) -> str:
        """Keep to 7 bits. A ReLU is implicit in the quantization range, which starts at zero."""
        return self._set_quantization(self.graph("Clip", drive, "", np.uint8(127)), self._quantization[drive])

    def compute_spikes(self, drive: str) -> str:
        quantization = self._quantization[drive]
        no_spike = np.uint8(np.ceil(quantization.zero + SPIKE_THRESHOLD / quantization.step))
        return self.graph("Cast", self.graph("Less", drive, no_spike), to=TensorProto.UINT8)

    def integrate_neurons(self, drive: str) -> str:
        graph, quantization = self.graph, self._quantization[drive]
        step, zero = quantization.inputs
        potential, *later = graph.add_split(drive, self.steps)
        spikes = [self.compute_spikes(self._set_quantization(potential, quantization))]
        for more in later:
            no_spike = spikes[-1], -1.0, np.uint8(1)  # read as 1 - spike, so a neuron that fired starts again from zero
            kept = graph("QLinearMul", potential, 1.0, zero, *no_spike, 1.0, zero, domain=RUNTIME)
            potential = graph(
                "QLinearAdd", kept, MEMBRANE_DECAY * step, zero, more, step, zero, step, zero, domain=RUNTIME
            )
            spikes.append(self.compute_spikes(self._set_quantization(potential, quantization)))
        return graph("Concat", *spikes, axis=0)

    def apply_dense(self, x: str, layer: Affine) -> str:
        """Take counts of spikes, and return floats."""
        kernel, steps = _quantize_kernel(layer.kernel, layer.bias)
        return self.graph("MatMulIntegerToFloat", x, kernel.T, 1.0, steps, "", "", layer.bias, domain=RUNTIME)
