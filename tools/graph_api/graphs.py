"""Builds graphs from NumPy's arrays and ONNX's nodes, and runs them."""

import ctypes
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p, c_float, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import AttributeProto, helper, numpy_helper

from .library import Attribute, Binding, Handle, HostArray, Layout, Node, Option, Shape, ValueInfo, call, counted

Array = npt.NDArray[Any]
OMITTED = -1

# A PumiceAttributeKind has the number of its AttributeType in ONNX, but for these.
_KINDS = {AttributeProto.INT: 1, AttributeProto.FLOAT: 2, AttributeProto.INTS: 6, AttributeProto.FLOATS: 7}


def raw(array: Array) -> bytes:
    return numpy_helper.from_array(np.asarray(array)).raw_data


def from_raw(data: bytes, element: int, shape: Sequence[int]) -> Array:
    """`data` may be longer than it needs to be."""
    size = len(raw(np.zeros(shape, helper.tensor_dtype_to_np_dtype(element))))
    return numpy_helper.to_array(onnx.TensorProto(dims=shape, data_type=element, raw_data=data[:size]))


class Plan:
    def __init__(self, executable: Handle, inputs: Sequence[Layout], outputs: Sequence[Layout]) -> None:
        results = counted(Layout, outputs) if outputs else (None, c_size_t(0))
        self.handle = Handle("Plan", "CreatePlan", executable, *counted(Layout, inputs), *results)
        size = c_uint64()
        call("GetTemporaryBytes", self.handle, byref(size))
        self.temporary_bytes = size.value

    def output_shape(self, output: int) -> tuple[int, ...]:
        shape = Shape()
        call("GetOutputShape", self.handle, c_size_t(output), byref(shape))
        return shape.as_tuple()

    def record(
        self, commands: c_void_p, inputs: Sequence[Binding], outputs: Sequence[Binding], temporary: Binding
    ) -> Handle:
        bindings = *counted(Binding, inputs), *counted(Binding, outputs), byref(temporary)
        return Handle("Recording", "Record", self.handle, commands, *bindings)


class Executable:
    def __init__(self, graph: Handle, outputs: Sequence[int], options: Mapping[str, object]) -> None:
        given = [Option(key.encode(), str(value).encode()) for key, value in options.items()]
        self.handle = Handle("Executable", "Compile", graph, *counted(c_int32, outputs), *counted(Option, given))

    def run(self, inputs: Sequence[Array], like: Sequence[Array]) -> list[Array]:
        """Each output has the type and the room of its array in `like`, and the shape that the run gives it."""
        arrays = [*inputs, *(np.zeros_like(each) for each in like)]
        buffers = [ctypes.create_string_buffer(data, len(data)) for data in map(raw, arrays)]
        views = [
            HostArray(ctypes.addressof(b), len(b), Shape.of(x.shape)) for b, x in zip(buffers, arrays, strict=True)
        ]
        outputs = counted(HostArray, views[len(inputs) :])
        call("Run", self.handle, *counted(HostArray, views[: len(inputs)]), *outputs)
        return [
            from_raw(buffer.raw, helper.np_dtype_to_tensor_dtype(array.dtype), output.shape.as_tuple())
            for buffer, array, output in zip(buffers[len(inputs) :], like, outputs[0], strict=True)
        ]

    def plan(self, inputs: Sequence[Layout], outputs: Sequence[Layout] = ()) -> Plan:
        return Plan(self.handle, inputs, outputs)


class Graph:
    def __init__(self, opset: int = 21) -> None:
        self.handle = Handle("Graph", "CreateGraph", opset)
        self.named: dict[str, int] = {"": OMITTED}  # For ONNX's nodes.

    def input(self, dtype: npt.DTypeLike, shape: Sequence[int], names: Sequence[str] = ()) -> int:
        value, element = c_int32(), helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        free = counted(c_char_p, [name.encode() for name in names])[0] if names else None
        call("AddInput", self.handle, element, byref(Shape.of(shape)), free, byref(value))
        return value.value

    def constant(self, array: Array) -> int:
        value, element, data = c_int32(), helper.np_dtype_to_tensor_dtype(array.dtype), raw(array)
        call("AddConstant", self.handle, element, byref(Shape.of(array.shape)), data, c_size_t(len(data)), byref(value))
        return value.value

    def node(self, op: str, *inputs: int, name: str = "", **attributes: Any) -> int:
        return self._add(helper.make_node(op, [], ["y"], name, **attributes), inputs)[0]

    def add_onnx(self, graph: onnx.GraphProto) -> list[int]:
        """Its inputs must be in `named`. Returns its outputs."""
        self.named |= {tensor.name: self.constant(numpy_helper.to_array(tensor)) for tensor in graph.initializer}
        for node in graph.node:
            inputs = [self.named[name] for name in node.input]
            outputs = self._values_of(node.attribute[0]) if node.op_type == "Constant" else self._add(node, inputs)
            self.named |= {name: value for name, value in zip(node.output, outputs, strict=False) if name}
        return [self.named[value.name] for value in graph.output]

    def describe(self, value: int) -> ValueInfo:
        info = ValueInfo()
        call("DescribeValue", self.handle, value, byref(info))
        return info

    def compile(self, *outputs: int, **options: object) -> Executable:
        return Executable(self.handle, outputs, options)

    def _add(self, node: onnx.NodeProto, inputs: Sequence[int]) -> list[int]:
        arrays = [self._values_of(attribute) for attribute in node.attribute]
        attributes = [
            Attribute(each.name.encode(), _KINDS.get(each.type, each.type), ctypes.addressof(array), len(array))
            for each, array in zip(node.attribute, arrays, strict=True)
        ]
        op = f"{node.domain}.{node.op_type}".removeprefix(".").encode()
        described = Node(op, *counted(c_int32, inputs), *counted(Attribute, attributes), node.name.encode())
        outputs = counted(c_int32, [0] * (1 + max(i for i, name in enumerate(node.output) if name)))
        call("AddNode", self.handle, byref(described), *outputs)
        return list(outputs[0])

    def _values_of(self, attribute: AttributeProto) -> Any:
        value = helper.get_attribute_value(attribute)
        if attribute.type == AttributeProto.TENSOR:
            return counted(c_int32, [self.constant(numpy_helper.to_array(value))])[0]
        if attribute.type == AttributeProto.GRAPH:
            return counted(c_int32, self.add_onnx(value))[0]
        kind = AttributeProto.AttributeType.Name(attribute.type).removesuffix("S")
        element = {"INT": c_int64, "FLOAT": c_float, "STRING": c_char_p}[kind]
        return counted(element, value if isinstance(value, list) else [value])[0]


def from_onnx(model: onnx.ModelProto, inputs: Mapping[str, Array]) -> tuple[Graph, list[int]]:
    """The graph, with inputs of the fixed shapes of these, and its outputs."""
    graph = Graph(next(opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx")))
    graph.named |= {name: graph.input(array.dtype, array.shape) for name, array in inputs.items()}
    return graph, graph.add_onnx(model.graph)
