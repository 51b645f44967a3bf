"""Builds a model and its inputs together, runs it wholly on Pumice, and compares the results with a reference."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx.reference
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
from onnx import helper, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as MissingKernel

from support.sessions import Array, gpu_only

INF, NAN = np.inf, np.nan
INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1

# Relative and absolute. Vulkan allows exp 3 + 2|x| ULP and division 2.5, and the CPU provider's tanh, erf and sigmoid
# have absolute errors. A half may be rounded either way at its store.
TOLERANCES = {"float16": (2e-3, 1e-4), "float32": (1e-5, 2e-6), "float64": (1e-5, 2e-6)}
EXACT = (0, 0)


def normal(*shape: int, dtype: str = "float32", seed: int = 0) -> Array:
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), dtype)


def whole(*shape: int, dtype: str = "float32", seed: int = 0, most: int = 3) -> Array:
    """Small whole numbers. Their products and sums are exact in any order, so no tolerance can hide a fault."""
    least = 0 if np.dtype(dtype).kind in "ub" else -most
    return np.asarray(np.random.default_rng([seed, *shape]).integers(least, most + 1, shape), dtype)


def counting(*shape: int, dtype: str = "float32") -> Array:
    return np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)


def int64s(*values: int) -> Array:
    return np.array(values, np.int64)


@dataclass
class Weight:
    """An operand that is an initializer."""

    array: Array


class Graph:
    """`g.Add(a, b)` adds a node and returns the name of its output.

    An operand is a name, an array (a new input), a `Weight`, an int or a list (an int64 initializer), a float (a
    float32 initializer) or None (omitted).
    """

    def __init__(self, opset: int = 21) -> None:
        self.opset = opset
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: dict[str, Array] = {}
        self.weights: list[onnx.TensorProto] = []

    def __getattr__(self, op: str) -> Any:
        if not op[0].isupper():
            raise AttributeError(op)
        return lambda *operands, **attributes: self.add(op, *operands, **attributes)

    def add(self, op: str, *operands: Any, outputs: int = 1, **attributes: Any) -> Any:
        names = [f"{op}{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op, [self.name(operand) for operand in operands], names, **attributes))
        return names[0] if outputs == 1 else names

    def name(self, operand: Any) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        if isinstance(operand, np.ndarray | np.generic):
            name = f"x{len(self.inputs)}"
            self.inputs[name] = np.asarray(operand)
            return name
        if not isinstance(operand, Weight):
            operand = Weight(np.array(operand, np.float32 if isinstance(operand, float) else np.int64))
        self.weights.append(numpy_helper.from_array(np.asarray(operand.array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def model(self, outputs: str | Sequence[str], free: bool | Mapping[str, Sequence[int | str | None]]) -> bytes:
        """`free` frees every axis of the inputs, or none, or gives the declared shapes of some."""
        shapes = free if isinstance(free, Mapping) else {}
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(array.dtype),
                [None] * array.ndim if free is True else shapes.get(name, array.shape),
            )
            for name, array in self.inputs.items()
        ]
        results = [onnx.ValueInfoProto(name=name) for name in ([outputs] if isinstance(outputs, str) else outputs)]
        graph = helper.make_graph(self.nodes, "test", inputs, results, self.weights)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=10 if self.opset < 23 else 13
        ).SerializeToString()

    def check(
        self,
        outputs: str | Sequence[str],
        expected: Sequence[Array] | None = None,
        *,
        tolerance: tuple[float, float] | None = None,
        free: Sequence[bool] = (False, True),
        **options: Any,
    ) -> None:
        """Runs with fixed and then with free dimensions. Without `expected`, the reference gives the answer."""
        if expected is None:
            expected = reference(self.model(outputs, True), self.inputs)
        for is_free in free:
            actual = on_gpu(self.model(outputs, is_free), **options).run(None, self.inputs)
            assert_close(actual, expected, tolerance, f"with {'free' if is_free else 'fixed'} dimensions")


def unoptimized(options: ort.SessionOptions) -> ort.SessionOptions:
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return options


def on_gpu(source: bytes, **options: Any) -> ort.InferenceSession:
    """A session on the test's device, in which every node reaches Pumice as it was written."""
    return pumice.session(source, sess_options=unoptimized(gpu_only()), **options)


def on_cpu(source: bytes) -> ort.InferenceSession:
    return ort.InferenceSession(source, unoptimized(ort.SessionOptions()), ["CPUExecutionProvider"])


def by_specification(source: bytes, inputs: Mapping[str, Array]) -> list[Array]:
    with np.errstate(all="ignore"):
        return [np.asarray(value) for value in onnx.reference.ReferenceEvaluator(source).run(None, inputs)]


def reference(source: bytes, inputs: Mapping[str, Array]) -> list[Array]:
    """The CPU provider's answer or, for the types that it lacks, that of onnx.reference."""
    try:
        return on_cpu(source).run(None, inputs)
    except MissingKernel:
        return by_specification(source, inputs)


def assert_close(
    actual: Sequence[Array], expected: Sequence[Array], tolerance: tuple[float, float] | None = None, note: str = ""
) -> None:
    for i, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        wanted, message = np.asarray(wanted), f"output {i} {note}"
        if wanted.dtype.kind == "f":
            rtol, atol = tolerance or TOLERANCES[wanted.dtype.name]
            np.testing.assert_allclose(got, wanted, rtol, atol, err_msg=message, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=message, strict=True)


def assert_runs_match(session: ort.InferenceSession, source: bytes, *runs: Sequence[Array]) -> None:
    """Each run lists its inputs in the model's order."""
    cpu = on_cpu(source)
    for run in runs:
        inputs = dict(zip((value.name for value in cpu.get_inputs()), map(np.asarray, run), strict=True))
        assert_close(session.run(None, inputs), cpu.run(None, inputs), note=f"for {[np.shape(x) for x in run]}")


class Case:
    """One node, as a row of a table. Its operands are those of `Graph`."""

    def __init__(
        self, op: str, *operands: Any, opset: int = 21, expected: Array | list[Array] | None = None, **attributes: Any
    ) -> None:
        self.op, self.operands, self.opset, self.attributes = op, operands, opset, attributes
        self.expected = expected if expected is None or isinstance(expected, list) else [expected]

    def __str__(self) -> str:
        def describe(operand: Any) -> str:
            array = operand.array if isinstance(operand, Weight) else operand
            return f"{array.dtype}{list(array.shape)}" if isinstance(array, np.ndarray | np.generic) else str(array)

        settings = [f"{key}={value}" for key, value in self.attributes.items() if key != "value"]
        return "-".join([f"{self.op}{self.opset}", *map(describe, self.operands[:5]), *settings]).replace(" ", "")

    def build(self) -> tuple[Graph, str | list[str]]:
        graph = Graph(self.opset)
        return graph, graph.add(self.op, *self.operands, **self.attributes)

    def check(self, **settings: Any) -> None:
        graph, outputs = self.build()
        graph.check(outputs, self.expected, **settings)


def microsoft(op: str, *operands: Any, **attributes: Any) -> Case:
    return Case(op, *operands, domain="com.microsoft", **attributes)


@contextmanager
def counted() -> Iterator[dict[str, int]]:
    """Gives a dict that, after the block, holds how much each of `pumice.stats()` grew."""
    before = pumice.stats()
    growth: dict[str, int] = {}
    yield growth
    growth.update({key: value - before[key] for key, value in pumice.stats().items()})
