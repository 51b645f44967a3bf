"""Graphs of any length and with little arithmetic, for the benchmarks of the runtime. Each takes float[rows, WIDTH]."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

WIDTH = 16


class Builder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self._random = np.random.default_rng(0)

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        output = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def weight(self, *shape: int) -> str:
        return self._add(self._random.standard_normal(shape, np.float32) / WIDTH)

    def integers(self, *values: int) -> str:
        return self._add(np.array(values, np.int64))

    def _add(self, array: np.ndarray[Any, Any]) -> str:
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name


def elementwise(b: Builder, x: str) -> str:
    return b.node("Tanh", b.node("Add", x, b.weight(WIDTH)))


def transformer(b: Builder, x: str) -> str:
    normal = b.node("LayerNormalization", x, b.weight(WIDTH))
    queries, keys, values = (b.node("MatMul", normal, b.weight(WIDTH, WIDTH)) for _ in range(3))
    scores = b.node("Softmax", b.node("MatMul", queries, b.node("Transpose", keys)))
    return b.node("Add", x, b.node("Relu", b.node("MatMul", scores, values)))


def convolution(b: Builder, x: str) -> str:
    image = b.node("Reshape", x, b.integers(1, 4, -1, 4))
    y = b.node("Tanh", b.node("Conv", image, b.weight(4, 4, 3, 3), b.weight(4), pads=[1] * 4))
    return b.node("Reshape", b.node("Mean", image, y), b.node("Shape", x))


def fan_out(b: Builder, x: str) -> str:
    """Every block reads the graph's input."""
    return b.node("Max", x, b.node("Sigmoid", b.node("MatMul", "x", b.weight(WIDTH, WIDTH))))


def views(b: Builder, x: str) -> str:
    """They all fuse into one dispatch."""
    return b.node("Squeeze", b.node("Unsqueeze", x, b.integers(0)), b.integers(0))


BLOCKS: dict[str, Callable[[Builder, str], str]] = {
    block.__name__: block for block in (elementwise, transformer, convolution, fan_out, views)
}


def stacked(block: str, nodes: int) -> onnx.ModelProto:
    """The block again and again, each time with new weights, until there are that many nodes."""
    b, y = Builder(), "x"
    while len(b.nodes) < nodes:
        y = BLOCKS[block](b, y)
    ends = ([helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", WIDTH])] for name in ("x", y))
    graph = helper.make_graph(b.nodes, block, next(ends), next(ends), b.weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def unoptimised(gpu_only: bool = False) -> ort.SessionOptions:
    """Under these, every node reaches the provider."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(gpu_only)))
    return options
