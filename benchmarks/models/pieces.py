"""Graphs that are one operator of many pieces, or one short pattern repeated, for the verb `scaling`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper

from benchmarks.models.blocks import WIDTH, Builder

Feeds = dict[str, np.ndarray[Any, Any]]


class PieceBuilder(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.feeds: Feeds = {}

    def input(self, *shape: int) -> str:
        name = f"x{len(self.feeds)}"
        self.feeds[name] = self._random.standard_normal(shape, np.float32)
        return name


def slices(b: PieceBuilder, count: int) -> list[str]:
    x, start, end = b.input(count + 50), b.integers(1), b.integers(2**63 - 1)
    for _ in range(count):
        x = b.node("Slice", x, start, end)
    return [b.node("Relu", x)]


def equal_concat(b: PieceBuilder, count: int) -> list[str]:
    return [b.node("Concat", *(b.input(2, 7) for _ in range(count)), axis=1)]


def unequal_concat(b: PieceBuilder, count: int) -> list[str]:
    widths = np.random.default_rng(0).integers(2, 50, count).tolist()
    return [b.node("Concat", *(b.input(2, width) for width in widths), axis=1)]


def split(b: PieceBuilder, count: int) -> list[str]:
    names = [f"y{i}" for i in range(count)]
    b.nodes.append(helper.make_node("Split", [b.input(count, WIDTH)], names, num_outputs=count))
    return names


def unrolled_cell(b: PieceBuilder, count: int) -> list[str]:
    x, state, states = b.input(count, 4, WIDTH), b.input(1, 4, WIDTH), []
    input_weight, state_weight = b.weight(WIDTH, WIDTH), b.weight(WIDTH, WIDTH)
    for iteration in range(count):
        fresh = b.node("MatMul", b.node("Gather", x, b.integers(iteration)), input_weight)
        state = b.node("Tanh", b.node("Add", fresh, b.node("MatMul", state, state_weight)))
        states.append(state)
    return [b.node("Concat", *states, axis=0)]


def scatters(b: PieceBuilder, count: int) -> list[str]:
    x, row = b.input(count, WIDTH), b.input(WIDTH)
    for place in range(count):
        x = b.node("ScatterND", x, b.integers(place), row)
    return [x]


PIECES: dict[str, Callable[[PieceBuilder, int], list[str]]] = {
    graph.__name__: graph for graph in (slices, equal_concat, unequal_concat, split, unrolled_cell, scatters)
}


def of_pieces(graph: str, count: int, is_free: bool) -> tuple[onnx.ModelProto, Feeds]:
    """With every axis of the inputs free, or none."""
    b = PieceBuilder()
    outputs = [onnx.ValueInfoProto(name=name) for name in PIECES[graph](b, count)]
    inputs = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * x.ndim if is_free else x.shape)
        for name, x in b.feeds.items()
    ]
    built = helper.make_graph(b.nodes, graph, inputs, outputs, b.weights)
    return helper.make_model(built, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), b.feeds
