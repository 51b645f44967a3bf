"""Turns a stripped model into one that computes in float16, for providers that have no option for that."""

import onnx

from benchmarks.models import stripped

ANGLES = {"Sin", "Cos"}


def to_float16(model: onnx.ModelProto) -> onnx.ModelProto:
    """With ONNX Runtime's own converter. The inputs and outputs stay float32, and the result is still stripped."""
    from onnxruntime.transformers.float16 import convert_float_to_float16

    graph = model.graph
    ends = [value.name for value in (*graph.input, *graph.output)]
    # The converter would read the stripped weights, so they pass through it as inputs.
    weights = stripped.stripped_weights(model)
    for weight in weights:
        graph.input.append(onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims))
        graph.initializer.remove(weight)
    # Positions and time steps give angles that float16 cannot resolve. PyTorch keeps those in float32 too.
    angles = stripped.ancestors(model, ANGLES)
    wide = [node.name for node in graph.node if node.op_type in ANGLES or not angles.isdisjoint(node.output)]

    half: onnx.ModelProto = convert_float_to_float16(model, keep_io_types=ends, node_block_list=wide)
    _skip_round_trips(half.graph)
    del half.graph.input[len(half.graph.input) - len(weights) :]
    for weight in weights:
        weight.data_type = onnx.TensorProto.FLOAT16
    half.graph.initializer.extend(weights)
    return half


def _skip_round_trips(graph: onnx.GraphProto) -> None:
    """The converter casts to float16 and back between two nodes that it leaves in float32."""
    sources = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Cast"}
    wide = {value.name for value in graph.value_info if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT}
    for node in graph.node:
        for place, name in enumerate(node.input):
            if name in wide and (original := sources.get(sources.get(name, ""))) in wide:
                node.input[place] = original
