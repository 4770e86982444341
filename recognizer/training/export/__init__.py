"""Export a trained network as the ONNX file that `recognizer.models.onnx_model` runs."""

import copy
import json
import logging
import warnings
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from onnx import ModelProto, TensorProto, helper, numpy_helper
from onnxscript import rewriter
from onnxscript.rewriter.pattern import RewriteRule
from torch import Tensor, nn

from recognizer.models.onnx_model import CHECKSUM_PLACEHOLDER, METADATA_KEY, VERSION, embed_checksum
from recognizer.training.export.graph import OPSET
from recognizer.training.export.quantization import CalibrationExamples, synthesize_examples
from recognizer.training.export.seen import build_seen_graph
from recognizer.training.networks.face import FaceNet
from recognizer.training.networks.layers import Network
from recognizer.training.networks.seen import SeenNet

MIN_FLOAT16_TENSOR_SIZE = 4096
"""Tensors with fewer values would save little, and keep their precision."""


def store_weights_as_float16(model: ModelProto, network: Network) -> None:
    """If the network came from a half-precision checkpoint, store its large weights as float16.

    ONNX Runtime folds the casts away as it loads the model.
    """
    if not all(weight.equal(weight.half().float()) for weight in network.parameters()):
        return
    for tensor in model.graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        if (
            values.dtype == np.float32
            and values.size >= MIN_FLOAT16_TENSOR_SIZE
            and abs(values).max() < np.finfo(np.float16).max
        ):
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            model.graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT))


class _Uint8Input(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).float().cpu()

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        network = self.network
        return network.compute_outputs(images.float()) if isinstance(network, FaceNet) else (network(images.float()),)


def _match_contrast_normalization(op: Any, x: Any, axes: Any, floor: Any) -> Any:
    centered = op.Sub(x, op.ReduceMean(x, axes))
    return op.Div(centered, op.Sqrt(op.Add(op.ReduceMean(op.Mul(centered, centered), axes), floor)))


def _build_instance_normalization(op: Any, x: Any, axes: Any, floor: Any) -> Any:
    one, zero = op.Constant(value_floats=[1.0]), op.Constant(value_floats=[0.0])
    return op.InstanceNormalization(x, one, zero, epsilon=floor.const_value.numpy().item())


def trace_network(network: Network, kind: str) -> ModelProto:
    """Return the float graph for uint8 images: any number of crops, or one image of any size for a proposal."""
    dim = torch.export.Dim
    dynamic_dimensions = {2: 16 * dim("rows"), 3: 16 * dim("columns")} if kind == "proposal" else {0: dim("crops")}
    size = network.shape.get("size", 64)
    images = torch.zeros(1 if kind == "proposal" else 2, 1, size, size, dtype=torch.uint8)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            _Uint8Input(network).eval(),
            (images,),
            dynamic_shapes=(dynamic_dimensions,),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    rewriter.rewrite(
        program.model, [RewriteRule(_match_contrast_normalization, _build_instance_normalization)]
    )  # `normalize_contrast`
    model = program.model_proto
    graph = model.graph
    del graph.value_info[:]
    parts: list[Any] = [model, graph, *graph.node, *graph.initializer, *graph.input, *graph.output]
    for part in parts:
        part.ClearField("metadata_props")  # stack traces, which contain local paths
        part.ClearField("doc_string")
    return model


Precision = Literal["float", "int8"]


def export_model(
    network: Network,
    kind: str,
    path: Path,
    *,
    precision: Precision = "float",
    temperature: float = 1.0,
    examples: CalibrationExamples | None = None,
) -> None:
    """Write a model atomically. int8 is calibrated on `examples`, or else on synthetic images."""
    model = _build_graph(
        network, kind, (examples or synthesize_examples(network, kind)) if precision == "int8" else None
    )
    if precision == "float" and not network.shape.get("normalised"):  # SEEN's folded norms would round, and flip spikes
        store_weights_as_float16(model, network)
    metadata = {**network.shape, "version": VERSION, "kind": kind, "temperature": temperature, "precision": precision}
    helper.set_model_props(model, {METADATA_KEY: json.dumps(metadata | {"seal": CHECKSUM_PLACEHOLDER})})
    partial_path = Path(f"{path}.partial")
    try:
        partial_path.write_bytes(embed_checksum(model.SerializeToString())[0])
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def _build_graph(network: Network, kind: str, examples: CalibrationExamples | None) -> ModelProto:
    if isinstance(network, SeenNet):
        return build_seen_graph(network, examples)
    # These take seconds to import, and SEEN needs neither.
    from recognizer.training.export.quantization import quantize_model

    pass

    model = trace_network(network, kind)
    return model if examples is None else quantize_model(model, examples)
