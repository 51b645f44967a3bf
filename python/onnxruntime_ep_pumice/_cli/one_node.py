"""Runs one node by itself: as a provider would, or more exactly than either does."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx.reference import ReferenceEvaluator

from .job import Job, Values, run
from .model import attributes_of
from .signature import Array
from .slices import described

# onnx.reference walks the elements of these in Python, which is too slow for more than a few thousand.
_SLOW_IN_NUMPY = {"AveragePool", "Col2Im", "ConvTranspose", "DeformConv", "GridSample", "LpPool", "MaxPool"}
_SLOW_IN_NUMPY |= {"MaxUnpool", "NonMaxSuppression", "Resize", "RoiAlign", "ScatterElements", "ScatterND"}
_MOST_SLOW_ELEMENTS = 4096
_MATMUL_NBITS_IN_FP32 = 1  # An accuracy_level.


class OneNode:
    """Each way to run it gives the outputs by name, or None if it cannot."""

    def __init__(
        self, job: Job, opsets: Sequence[onnx.OperatorSetIdProto], node: onnx.NodeProto, inputs: Values
    ) -> None:
        self._job = job
        self._opsets = opsets
        self._node = node
        self._inputs = inputs

    def on_cpu(self) -> Values | None:
        return self._in_session(self._job.reference, self._node, self._inputs)

    def on_pumice(self) -> Values | None:
        return self._in_session(self._job.on_pumice, self._node, self._inputs)

    def in_numpy(self, *, in_float64: bool = False) -> Values | None:
        """With ONNX's reference implementation, which shares no code with either provider."""
        sizes = (value.size for value in self._inputs.values() if isinstance(value, np.ndarray))
        if self._node.op_type in _SLOW_IN_NUMPY and sum(sizes) > _MOST_SLOW_ELEMENTS:
            return None
        inputs = widened(self._inputs, np.float64) if in_float64 else self._inputs
        opsets = {"" if opset.domain == "ai.onnx" else opset.domain: opset.version for opset in self._opsets}
        try:
            graph = _graph(self._node, inputs, weights={})
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                results = ReferenceEvaluator(graph, opsets).run(None, inputs)
        except Exception:  # It lacks ORT's own operators, and some forms of the others.
            return None
        values = (np.asarray(result) if isinstance(result, np.generic) else result for result in results)
        return dict(zip((output.name for output in graph.output), values, strict=True))

    def on_cpu_without_shortcuts(self) -> Values | None:
        """In float32 at least, with activations that are not quantised and products of bytes that do not saturate."""

        def open_session(part: bytes) -> ort.InferenceSession:
            # Only at this level does ORT make signed weights unsigned, for processors without VNNI.
            return self._job.reference(part, ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED)

        return self._in_session(open_session, *_unquantised(self._node, widened(self._inputs, np.float32)))

    def _in_session(
        self, open_session: Callable[[bytes], ort.InferenceSession], node: onnx.NodeProto, inputs: Values
    ) -> Values | None:
        # Providers choose other kernels for weights, and only a weight can have a type that NumPy lacks.
        weights = {
            name: value
            for name, value in inputs.items()
            if isinstance(value, np.ndarray) and (name not in node.input[:1] or value.dtype.type.__module__ != "numpy")
        }
        feeds = {name: value for name, value in inputs.items() if name not in weights}
        try:
            graph = _graph(node, feeds, weights)
            ir_version = max(self._job.model.proto.ir_version, 4)  # Before 4, a weight had to be an input too.
            model = onnx.ModelProto(ir_version=ir_version, opset_import=self._opsets, graph=graph)
            return run(open_session(model.SerializeToString()), feeds)
        except Exception:  # There may be no kernel for these types, or no way to return them.
            return None


def is_float(value: object) -> bool:
    return isinstance(value, np.ndarray) and (value.dtype.kind == "f" or value.dtype.name == "bfloat16")


def widened(values: Values, dtype: type[np.floating[Any]]) -> Values:
    """The values, with each float that is narrower than `dtype` converted to it."""

    def widen(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(widen, value))
        return value.astype(dtype) if is_float(value) and value.itemsize < np.dtype(dtype).itemsize else value

    return {name: widen(value) for name, value in values.items()}


def _graph(node: onnx.NodeProto, inputs: Values, weights: Values) -> onnx.GraphProto:
    return onnx.GraphProto(
        name="node",
        node=[node],
        input=[described(name, value) if _has_type(value) else {"name": name} for name, value in inputs.items()],
        output=[{"name": name} for name in node.output if name],
        initializer=[onnx.numpy_helper.from_array(value, name) for name, value in weights.items()],
    )


def _has_type(value: object) -> bool:
    return isinstance(value[0] if isinstance(value, list) and value else value, np.ndarray)


def _unquantised(node: onnx.NodeProto, inputs: Values) -> tuple[onnx.NodeProto, Values]:
    """The node in a form for which the CPU provider does not round the activations to bytes."""
    attributes = attributes_of(node)
    if node.op_type == "MatMulNBits":
        attributes["accuracy_level"] = _MATMUL_NBITS_IN_FP32
        return onnx.helper.make_node(node.op_type, node.input, node.output, domain=node.domain, **attributes), inputs
    if node.op_type == "DynamicQuantizeLSTM":
        # Its inputs are an LSTM's eight, and then a scale and a zero point for each of the two weights.
        names = list(node.input)
        inputs = dict(inputs)
        for weight, scale in ((1, 8), (2, 10)):
            quantised = (inputs[node.input[position]] for position in (weight, scale, scale + 1))
            names[weight] = f"{names[weight]}, dequantised as input {weight}"
            inputs[names[weight]] = _lstm_weight(*quantised)
        lstm = onnx.helper.make_node("LSTM", names[:8], node.output, **attributes)
        return lstm, {name: inputs[name] for name in lstm.input if name}
    return node, inputs


def _lstm_weight(codes: Array, scale: Array, zero_point: Array) -> Array:
    """From `[directions, depth, gates]`, with a scale for each direction or gate, to `[directions, gates, depth]`."""
    per_gate = (len(codes), -1, 1)
    centred = codes.swapaxes(1, 2).astype(np.float32) - zero_point.reshape(per_gate)
    return np.asarray(centred * scale.reshape(per_gate))
