"""Evaluates a model more exactly than either provider does: each node by itself, in float64, and rounded once."""

import collections
import enum
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnx.inliner

from .compare import distance
from .job import Job, Values, as_arrays
from .model import attributes_of
from .one_node import OneNode, is_float, widened
from .slices import in_order, reads

# A float32 kernel that is further than this from the exact result does more than round.
_ROUNDING_ERROR = 1e-4
_ROUNDING_ERROR_16 = 2**-6  # Two ulps of a bfloat16.
# Another order of summation can round a few times worse than the CPU provider's.
_NOISE_GAIN = 4


class Rounding(enum.Enum):
    DECLARED = enum.auto()  # Each result has the type that the model gives it.
    WIDE = enum.auto()  # Likewise, but only a Cast rounds to 16 bits.
    NOISY = enum.auto()  # Wide, with the CPU provider's rounding errors magnified, to see what the model makes of them.


class NotEvaluable(Exception):
    """Some node cannot be run by itself."""


class Evaluator:
    def __init__(self, job: Job, rounding: Rounding) -> None:
        self._job = job
        self._rounding = rounding
        self._opsets: list[onnx.OperatorSetIdProto] = []
        self._votes: dict[str, bool] = {}
        self.inexact_on_cpu: onnx.NodeProto | None = None  # The first node at which the CPU does more than round.
        self.overflowed = False  # Whether a finite result did not fit its 16-bit type.

    def run(self, model: onnx.ModelProto, feeds: Values) -> Values:
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
        self._opsets = list(model.opset_import)
        outputs = self._graph(model.graph, feeds, outer={})
        return dict(zip((value.name for value in model.graph.output), outputs, strict=True))

    def _graph(self, graph: onnx.GraphProto, inputs: Values, outer: Mapping[str, Any]) -> list[Any]:
        """A weight stays a TensorProto until it is read, and a value is dropped after its last reader."""
        values = {**outer, **{tensor.name: tensor for tensor in graph.initializer}, **inputs}
        nodes = [(node, reads(node)) for node in in_order(list(graph.node))]
        readers = collections.Counter(name for _, names in nodes for name in names)
        readers.update(value.name for value in graph.output)
        for node, names in nodes:
            if not names <= values.keys():  # A sparse weight.
                raise NotEvaluable(f"{node.op_type} {node.name!r}")
            values |= self._node(node, {name: values[name] for name in names})
            for name in names:
                readers[name] -= 1
                if not readers[name]:
                    del values[name]
        return [self._loaded(values[value.name]) for value in graph.output]

    def _node(self, node: onnx.NodeProto, inputs: Values) -> Values:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            return {node.output[0]: node.attribute[0].t}
        if node.op_type == "If":
            branch = attributes_of(node)["then_branch" if self._loaded(inputs[node.input[0]]) else "else_branch"]
            return dict(zip(node.output, self._graph(branch, {}, inputs), strict=True))
        if node.op_type == "Loop":
            return dict(zip(node.output, self._loop(node, inputs), strict=False))
        inputs = {name: self._loaded(value) for name, value in inputs.items()}
        return self._operator(node, inputs if self._rounding is Rounding.DECLARED else widened(inputs, np.float32))

    def _loop(self, node: onnx.NodeProto, inputs: Values) -> list[Any]:
        body = attributes_of(node)["body"]
        limit, condition, *carried = (self._loaded(inputs[name]) if name else None for name in node.input)
        iterations = math.inf if limit is None else limit.item()
        condition = np.array(True) if condition is None else condition
        rows: list[list[Any]] = []
        while len(rows) < iterations and condition:
            arguments = [np.array(len(rows), np.int64), condition, *carried]
            feeds = dict(zip((value.name for value in body.input), arguments, strict=True))
            condition, *results = self._graph(body, feeds, inputs)
            carried = results[: len(carried)]
            rows.append(results[len(carried) :])
        if not rows and len(node.output) > len(carried):  # The shapes of the stacked outputs are then unknown.
            raise NotEvaluable(f"Loop {node.name!r}")
        return [*carried, *map(np.stack, zip(*rows, strict=True))]

    def _operator(self, node: onnx.NodeProto, inputs: Values) -> Values:
        alone = OneNode(self._job, self._opsets, node, inputs)
        # This also tells the outputs' types and shapes.
        usual = alone.on_cpu() or alone.in_numpy()
        if usual is None:
            raise NotEvaluable(f"{node.op_type} {node.name!r}")
        # Where floats become integers, as in QuantizeLinear, the specification says in which type to compute.
        exact = alone.in_numpy(in_float64=all(map(is_float, usual.values())))
        if exact is None or _shapes(exact) != _shapes(usual):
            exact = alone.on_cpu_without_shortcuts() or usual
        exact = {name: self._rounded(value, usual[name], node) for name, value in exact.items()}

        if not _only_rounds(usual, exact):
            if self._providers_agree(node, alone, usual, exact):
                return usual
            self.inexact_on_cpu = self.inexact_on_cpu or node
            usual = (self._rounding is Rounding.NOISY and alone.in_numpy()) or exact
        if self._rounding is Rounding.NOISY:
            return {name: _magnified(usual[name], value) for name, value in exact.items()}
        return exact

    def _providers_agree(self, node: onnx.NodeProto, alone: OneNode, on_cpu: Values, exact: Values) -> bool:
        """If they do, this node is not why their outputs differ, and ONNX's reference may be at fault."""
        kind = f"{node.op_type} {node.attribute}"
        if kind not in self._votes:
            ours = alone.on_pumice()
            self._votes[kind] = ours is not None and _only_rounds(ours, on_cpu) and not _only_rounds(ours, exact)
        return self._votes[kind]

    def _rounded(self, exact: Any, like: Any, node: onnx.NodeProto) -> Any:
        if not (isinstance(exact, np.ndarray) and isinstance(like, np.ndarray)):
            return like
        with np.errstate(all="ignore"):
            rounded = exact.astype(like.dtype)
        if is_float(like) and like.itemsize == 2 and not node.op_type.startswith("Cast"):
            self.overflowed |= bool((np.isinf(rounded) & np.isfinite(exact)).any())
        return rounded

    def _loaded(self, value: Any) -> Any:
        if not isinstance(value, onnx.TensorProto):
            return value
        if value.external_data:  # Reading it would fill in the model's own copy.
            value = onnx.TensorProto.FromString(value.SerializeToString())
        return onnx.numpy_helper.to_array(value, str(self._job.model.data_folder))


def _shapes(values: Values) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in as_arrays(values).items()}


def _only_rounds(actual: Values, exact: Values) -> bool:
    """Whether the results are as near as rounding explains. A quantised result may be off by one."""

    def is_near(ours: Any, theirs: Any) -> bool:
        if is_float(theirs):
            return distance(ours, theirs) <= (_ROUNDING_ERROR if theirs.itemsize > 2 else _ROUNDING_ERROR_16)
        if theirs.dtype in (np.int8, np.uint8):
            return bool((np.abs(ours.astype(np.int16) - theirs) <= 1).all())
        return np.array_equal(ours, theirs)

    ours, theirs = as_arrays(actual), as_arrays(exact)
    return _shapes(ours) == _shapes(theirs) and all(is_near(ours[name], theirs[name]) for name in theirs)


def _magnified(usual: Any, exact: Any) -> Any:
    if not isinstance(exact, np.ndarray) or np.shape(usual) != exact.shape:
        return exact
    if not is_float(exact):
        return usual
    with np.errstate(all="ignore"):
        noisy = exact + _NOISE_GAIN * (usual - exact)
    return np.where(np.isfinite(noisy), noisy, exact).astype(exact.dtype)
