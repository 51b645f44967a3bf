"""The bytes that an ONNX graph needs by its own account, with float32 tensors stored in a given precision."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import onnx


@dataclass(frozen=True)
class Footprint:
    weights: int  # All the initializers.
    live: int  # The largest set of other tensors that exist at once, when the nodes run one by one in their order.


def footprint(graph: onnx.GraphProto, precision: str) -> Footprint:
    """The graph must record a fixed shape for every tensor, as PyTorch's exporter does. It may be stripped."""
    weights = {tensor.name: _bytes(tensor.data_type, tensor.dims, precision) for tensor in graph.initializer}
    types = {value.name: value.type.tensor_type for value in (*graph.input, *graph.value_info, *graph.output)}

    def size(name: str) -> int:
        tensor = types.get(name)
        if not (tensor and tensor.HasField("shape") and all(dim.HasField("dim_value") for dim in tensor.shape.dim)):
            raise ValueError(f"the graph gives no fixed shape for {name}")
        return _bytes(tensor.elem_type, [dim.dim_value for dim in tensor.shape.dim], precision)

    last_use = {name: position for position, node in enumerate(graph.node) for name in node.input}
    last_use |= {value.name: len(graph.node) for value in graph.output}
    live = {value.name: size(value.name) for value in graph.input if value.name not in weights}
    largest = 0
    for position, node in enumerate(graph.node):
        live |= {name: size(name) for name in node.output if name}
        largest = max(largest, sum(live.values()))
        live = {name: count for name, count in live.items() if last_use.get(name, position) > position}
    return Footprint(sum(weights.values()), largest)


def _bytes(data_type: int, shape: Sequence[int], precision: str) -> int:
    if data_type == onnx.TensorProto.FLOAT and precision == "fp16":
        data_type = onnx.TensorProto.FLOAT16
    return math.prod(shape) * onnx.helper.tensor_dtype_to_np_dtype(data_type).itemsize
