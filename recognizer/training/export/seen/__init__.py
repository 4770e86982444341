"""SEEN as a folded ONNX graph, in float or int8."""

from typing import Any

import numpy as np
import onnxruntime
from onnx import ModelProto, TensorProto

from recognizer.emotions import EMOTIONS
from recognizer.models.output_layout import EYE_MOVEMENTS
from recognizer.seen.eye_inference import NO_EVENT
from recognizer.training.export.graph import Graph
from recognizer.training.export.quantization import CalibrationExamples
from recognizer.training.export.seen.float_layers import FloatLayers, plan_windows
from recognizer.training.export.seen.folding import (
    FRAME_ZERO,
    LEVELS_PER_DEVIATION,
    STEM_KERNEL_SIZE,
    FoldedNetwork,
    fold_network,
)
from recognizer.training.export.seen.int8_layers import IntegerLayers, QuantizationParameters
from recognizer.training.networks.seen import SeenNet

CLIPPED_FRACTION = 1e-4
"""The fraction of a spatial layer's values that may be clipped at each end."""
CLIPPED_DRIVE_FRACTION = 1e-2
"""The fraction of drives that may be clipped from below, where they only silence a neuron a little less."""
type Outputs = dict[str, list[int]]


def build_seen_graph(network: SeenNet, examples: CalibrationExamples | None) -> ModelProto:
    """Return the float graph, or with examples to calibrate on, the int8 one."""
    shape, folded = network.shape, fold_network(network)
    size, steps = shape["size"], shape["steps"]
    inputs = {"frames": [1, 2, size, size], "events": [1, steps, size, size]}
    floats = FloatLayers(Graph(), steps)
    graph, outputs = floats.graph, _write_graph(floats, folded, shape, skips_unused=examples is None)
    if examples is not None:
        quantizations = _calibrate_quantization(
            graph.build_model(inputs, dict.fromkeys(floats.drives)), examples, shape
        )
        integers = IntegerLayers(Graph(), steps, size, 128 if shape["normalised"] else FRAME_ZERO, quantizations)
        graph, outputs = integers.graph, _write_graph(integers, folded, shape, skips_unused=True)
    return graph.build_model(inputs, outputs)


def _write_graph(
    layers: FloatLayers | IntegerLayers, folded: FoldedNetwork, shape: dict[str, Any], skips_unused: bool
) -> Outputs:
    """Return the logits, the hidden neurons' mean drive, which a profile reads, and in float any movements.

    With `skips_unused`, a temporal branch that gives nothing for a window without events does not run for one.
    """
    graph, steps = layers.graph, shape["steps"]
    floats, side = FloatLayers(graph, steps), -(-shape["size"] // 2)
    levels = _normalize_frames(graph, shape["normalised"])
    attention_weights = _compute_attention(floats, levels, folded, shape["size"])

    drive = layers.apply_frame_stem(levels, attention_weights, folded.spatial.stem)
    for layer, window in zip(folded.spatial.layers, plan_windows(side, folded.spatial.plan), strict=True):
        drive = layers.apply_convolution(layers.apply_activation(drive, shape["normalised"]), layer, window)
    spatial, spikes = drive, layers.compute_spikes(drive)

    def write_with_events() -> str:
        drive = layers.apply_event_stem("events", attention_weights, folded.temporal.stem)
        for layer, window in zip(folded.temporal.layers, plan_windows(side, folded.temporal.plan), strict=True):
            drive = layers.apply_convolution(layers.integrate_neurons(drive), layer, window)
        return graph("Add", layers.integrate_neurons(drive), spikes)

    def write_without_events() -> str:
        return graph("Expand", spikes, [steps, 1, 1, 1])

    if not shape["events"]:
        both = write_without_events()
    elif skips_unused and shape["lean"]:
        both = graph.add_branches(_is_event_free("events", graph), write_without_events, write_with_events)
    else:
        both = write_with_events()

    drive = layers.apply_dense(graph("Flatten", both), folded.fc1)
    potentials, factors = floats.compute_potentials(
        floats.apply_dense(floats.integrate_neurons(drive, rank=2), folded.fc2), rank=2
    )
    logits = graph("MatMul", 1 / factors.T / steps, potentials)
    outputs = {logits: [1, len(EMOTIONS)], graph("ReduceMean", drive, [0]): [1, shape["hidden"]]}
    if folded.movements and isinstance(layers, FloatLayers):
        read = graph("Relu", spatial), graph("Sub", graph("ReduceMean", both, [0]), spikes)
        parts = (floats.apply_dense(graph("Flatten", x), head) for x, head in zip(read, folded.movements, strict=True))
        outputs[graph("Add", *parts)] = [1, len(EYE_MOVEMENTS)]
    return outputs


def _is_event_free(events: str, graph: Graph) -> str:
    ends = (graph("Equal", graph(end, events, keepdims=0), np.uint8(NO_EVENT)) for end in ("ReduceMin", "ReduceMax"))
    return graph("And", *ends)


def _normalize_frames(graph: Graph, normalised: bool) -> str:
    gray_levels = graph("Cast", "frames", to=TensorProto.FLOAT)
    if normalised:
        levels = graph("InstanceNormalization", gray_levels, [float(LEVELS_PER_DEVIATION)] * 2, [0.0] * 2, epsilon=4.0)
    else:
        levels = graph("Sub", gray_levels, float(FRAME_ZERO))
    return graph("Pad", levels, [0, 0, 0, 0, 0, 1, 0, 0], float(LEVELS_PER_DEVIATION))


def _compute_attention(floats: FloatLayers, levels: str, folded: FoldedNetwork, size: int) -> str:
    """A convolution's mean is its kernel times the mean of the image under each tap."""
    graph, (inner, outer) = floats.graph, folded.attention
    starts = np.arange(0, size, 2) - STEM_KERNEL_SIZE // 2
    under = (np.add.outer(range(STEM_KERNEL_SIZE), starts)[..., None] == np.arange(size)).mean(1)
    means = graph("Reshape", graph("MatMul", under, graph("MatMul", levels, under.T)), [1, -1])
    logits = floats.apply_dense(graph("Relu", floats.apply_dense(means, inner)), outer)
    return graph("Reshape", graph("Softmax", logits), [-1])


def _calibrate_quantization(
    model: ModelProto, examples: CalibrationExamples, shape: dict[str, Any]
) -> list[QuantizationParameters]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    rng = np.random.default_rng(0)
    runs = [
        [rng.choice(drive.ravel(), 4096) for drive in session.run(None, {"frames": frames, "events": events})]
        for frames, events in examples
    ]
    quantizations = []
    for i, (low, lower, high) in enumerate(
        np.quantile(runs, [CLIPPED_FRACTION, CLIPPED_DRIVE_FRACTION, 1 - CLIPPED_FRACTION], (0, 2)).T.tolist()
    ):
        if i < len(shape["plan"]):
            quantizations.append(QuantizationParameters.from_value_range(0 if shape["normalised"] else low, high))
        else:
            quantizations.append(QuantizationParameters.from_potential_range(lower))
    return quantizations
