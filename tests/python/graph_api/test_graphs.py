"""Building graphs through the C API, and running them on the host's arrays."""

import re
from ctypes import byref, c_int32, c_size_t

import numpy as np
import onnx
import pytest

from support import node_cases
from support.graphs import assert_close, counted, int64s, normal, whole
from tools.graph_api.graphs import OMITTED, Graph, from_onnx
from tools.graph_api.library import INVALID_ARGUMENT, UNSUPPORTED, Failure, Shape, call

CASES = node_cases.sample()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_node_case(case) -> None:
    inputs, expected = node_cases.arrays_of(case)
    graph, outputs = from_onnx(onnx.load_from_string(node_cases.source_of(case)), inputs)
    node_cases.compare(case, graph.compile(*outputs).run(list(inputs.values()), expected), expected)


@pytest.mark.windows
def test_free_sizes() -> None:
    g, weight = Graph(), whole(4, 3)
    x = g.input("float32", (2, 5, 4), ["batch", "length", ""])
    y = g.node("Reshape", g.node("MatMul", x, g.constant(weight)), g.constant(int64s(-1, 3)))
    info = g.describe(y)
    assert (info.type, info.shape.as_tuple(), info.free_axes) == (onnx.TensorProto.FLOAT, (10, 3), 0b01)
    executable = g.compile(y)
    del g
    for shape in [(2, 5), (1, 1), (3, 0), (7, 9)]:
        array = whole(*shape, 4)
        assert_close(executable.run([array], [np.float32([0] * 200)]), [(array @ weight).reshape(-1, 3)])


def test_a_shape_that_depends_on_data() -> None:
    g = Graph()
    places = g.node("NonZero", g.input("float32", (5,)))
    with pytest.raises(Failure, match="depends on data") as failure:
        g.describe(places)
    assert failure.value.result == UNSUPPORTED
    executable = g.compile(g.node("Neg", places))
    assert_close(executable.run([np.float32([0, 2, 0, 3, 1])], [int64s(*[0] * 5)]), [int64s(-1, -3, -4)[None]])


def test_an_operator_of_another_domain_and_an_overflow() -> None:
    g, x, weight = Graph(), 1e5 * whole(8, 32), whole(32, 32)
    y = g.node("com.microsoft.FusedMatMul", g.input("float32", x.shape), g.constant(weight), alpha=0.5)
    assert_close(g.compile(y, precision="fp16").run([x], [x]), [x @ weight / 2])


def test_a_second_run_compiles_nothing() -> None:
    g, x = Graph(), normal(3, 4)
    executable = g.compile(g.node("Neg", g.input("float32", x.shape)))
    executable.run([x], [x])
    with counted() as growth:
        assert_close(executable.run([2 * x], [x]), [-2 * x])
    assert growth["programs_built"] == growth["shaders_compiled"] == 0


class Operands:
    def __init__(self) -> None:
        self.g = g = Graph()
        self.image, self.matrix = g.input("float32", (1, 3, 8, 8)), g.input("float32", (2, 5))
        self.weights, self.integers = g.constant(whole(4, 3, 3, 3)), g.constant(whole(2, 5, dtype="int32"))

    def choose(self, then: list[int], otherwise: list[int]) -> int:
        self.g.named |= {str(value): value for value in then + otherwise}
        first, second = (
            onnx.helper.make_graph([], "branch", [], [onnx.ValueInfoProto(name=str(value)) for value in values])
            for values in (then, otherwise)
        )
        return self.g.node("If", self.g.constant(np.array(True)), then_branch=first, else_branch=second)

    def run_on_indices(self, op: str) -> None:
        """Their number depends on data, so their type is not known as the node is added."""
        indices = self.g.node("NonZero", self.matrix)
        result = self.g.node(op, self.g.node("Transpose", indices), self.integers)
        self.g.compile(result).run([whole(1, 3, 8, 8), whole(2, 5)], [whole(200)])


MISTAKES = {
    "operator": (lambda o: o.g.node("Convolution", o.image), r"Convolution.*float32\[1, 3, 8, 8\]"),
    "few inputs": (lambda o: o.g.node("Conv", o.image), r"Conv.*input 1.*\[1, 3, 8, 8\]"),
    "no input": (lambda o: o.g.node("Relu"), r"Relu.*input 0"),
    "omitted input": (lambda o: o.g.node("Add", o.matrix, OMITTED), r"Add.*input 1"),
    "many inputs": (lambda o: o.g.node("Relu", o.image, o.image), r"Relu.*input"),
    "first type": (lambda o: o.g.node("Sigmoid", o.integers), r"Sigmoid.*int32\[2, 5\]"),
    "mixed types": (lambda o: o.g.node("Add", o.matrix, o.integers), r"Add.*input 1 is int32, and must be float32"),
    "late type": (lambda o: o.run_on_indices("MatMul"), r"MatMul.*input 1 is int32, and must be int64"),
    "branch types": (lambda o: o.choose([o.integers], [o.matrix]), r"If.*float32 and int32 for output 0"),
    "branch outputs": (lambda o: o.choose([o.matrix], []), r"If.*else_branch has 0 outputs"),
    "index type": (lambda o: o.g.node("Gather", o.image, o.matrix), r"Gather.*must be an integer"),
    "attribute": (lambda o: o.g.node("Conv", o.image, o.weights, padding=[1]), r"Conv.*'padding'"),
    "attribute kind": (lambda o: o.g.node("Conv", o.image, o.weights, group=1.0), r"Conv.*group"),
    "attribute value": (lambda o: o.g.node("Conv", o.image, o.weights, strides=[0, 1]), r"Conv.*strides"),
    "attribute length": (lambda o: o.g.node("Conv", o.image, o.weights, pads=[1]), r"Conv.*pads"),
    "missing attribute": (lambda o: o.g.node("Concat", o.image, o.image), r"Concat.*axis"),
    "size": (lambda o: o.g.node("MatMul", o.matrix, o.matrix, name="it"), r"MatMul node 'it'.*\[2, 5\], \[2, 5\]"),
    "broadcast": (lambda o: o.g.node("Mul", o.image, o.matrix), r"Mul.*\[1, 3, 8, 8\], \[2, 5\]"),
    "rank": (lambda o: o.g.node("Conv", o.matrix, o.weights), r"Conv.*\[2, 5\]"),
    "axis": (lambda o: o.g.node("Softmax", o.matrix, axis=2), r"Softmax.*axis"),
    "outputs": (lambda o: o.g._add(onnx.helper.make_node("Relu", [], ["a", "b"]), [o.image]), r"Relu.*output"),
    "value": (lambda o: o.g.node("Relu", 99), "no value 99"),
    "opset": (lambda o: Graph(99), "opset is 99"),
    "negative size": (lambda o: o.g.input("float32", (2, -1)), "negative size"),
    "huge size": (lambda o: o.g.input("float32", (2**40, 2**40)), r"2\^48"),
    "many axes": (lambda o: o.g.input("float32", (1,) * 9), "rank is 9"),
    "two examples": (lambda o: o.g.input("float32", (2, 3), ["n", "n"]), "'n' has two examples"),
    "bytes": (
        lambda o: call("AddConstant", o.g.handle, 1, byref(Shape.of([2])), b"four", c_size_t(4), byref(c_int32())),
        "has 8 bytes, and is given 4",
    ),
    "type number": (lambda o: call("AddInput", o.g.handle, 8, byref(Shape()), None, byref(c_int32())), "number 8"),
    "null": (lambda o: call("AddNode", o.g.handle, None, byref(c_int32()), c_size_t(1)), "node is null"),
    "no output": (lambda o: o.g.compile(), "needs an output"),
    "option": (lambda o: o.g.compile(o.image, precison="fp16"), "precison"),
    "run arity": (lambda o: o.g.compile(o.image).run([], [whole(1)]), "has 2 inputs, and is given 0"),
    "run shape": (lambda o: o.g.compile(o.image).run([whole(1, 3, 8, 9), whole(2, 5)], [whole(1)]), "axis 3 must be 8"),
    "run room": (lambda o: o.g.compile(o.matrix).run([whole(1, 3, 8, 8), whole(2, 5)], [whole(1)]), "needs 40"),
    "own device": (lambda o: o.g.compile(o.image).plan([]), "attached"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_reported_and_leaves_the_graph_usable(name: str) -> None:
    make, message = MISTAKES[name]
    o = Operands()
    with pytest.raises(Failure) as failure:
        make(o)
    assert re.search(message, str(failure.value)) and "internal" not in str(failure.value)
    assert failure.value.result == INVALID_ARGUMENT
    x = whole(2, 5)
    assert_close(o.g.compile(o.g.node("Neg", o.matrix)).run([whole(1, 3, 8, 8), x], [x]), [-x])
