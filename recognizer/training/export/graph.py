"""Write an ONNX graph one operation at a time."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

OPSET, IR_VERSION = 18, 10
RUNTIME = "com.microsoft"
"""The domain of ONNX Runtime's own operations."""


class Graph:
    """Tensors are known by name. Any other input of an operation is a constant, and equal constants are stored once."""

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._numbers = itertools.count()
        self._constants: dict[object, TensorProto] = {}

    def __call__(self, operation: str, *inputs: Any, **attributes: Any) -> str:
        return self._add_node(operation, inputs, 1, attributes)[0]

    def add_split(self, tensor: str, count: int) -> list[str]:
        """Cut a tensor into equal parts along its first axis."""
        return self._add_node("Split", [tensor], count, {"num_outputs": count})

    def add_branches(self, condition: str, then: Callable[[], str], otherwise: Callable[[], str]) -> str:
        """Return the tensor of one of two functions. Only that one's operations will run."""
        branches = {}
        for name, write in (("then_branch", then), ("else_branch", otherwise)):
            first, result = len(self._nodes), write()
            branches[name] = helper.make_graph(
                self._nodes[first:], name, [], [helper.make_empty_tensor_value_info(result)]
            )
            del self._nodes[first:]
        return self("If", condition, **branches)

    def _add_node(self, operation: str, inputs: Sequence[Any], count: int, attributes: Mapping[str, Any]) -> list[str]:
        outputs = [f"{operation}{next(self._numbers)}" for _ in range(count)]
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        self._nodes.append(helper.make_node(operation, names, outputs, outputs[0], **attributes))
        return outputs

    def _add_constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        key = array.dtype, array.shape, array.tobytes()
        return self._constants.setdefault(key, numpy_helper.from_array(array, f"constant{len(self._constants)}")).name

    def build_model(
        self, inputs: Mapping[str, Sequence[int]], outputs: Mapping[str, Sequence[int] | None]
    ) -> ModelProto:
        """Return the model with these uint8 inputs and float outputs, each a name and a shape."""
        graph = helper.make_graph(
            self._nodes,
            "seen",
            [helper.make_tensor_value_info(name, TensorProto.UINT8, shape) for name, shape in inputs.items()],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in outputs.items()],
            list(self._constants.values()),
        )
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(RUNTIME, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
