"""Cuts a run of consecutive nodes out of a model, as a model of its own."""

import graphlib
import heapq
from collections.abc import Iterable, Sequence

import numpy as np
import onnx

from .job import Values
from .model import bodies_of


class Slicer:
    """The model's nodes in the order that they run. Those that compute constants stand apart, as weights do."""

    def __init__(self, model: onnx.ModelProto, fed: Iterable[str]) -> None:
        self._model = model
        self.constants = {tensor.name for tensor in model.graph.initializer} - set(fed)
        self.constants |= {tensor.values.name for tensor in model.graph.sparse_initializer}
        self._constant_nodes: list[onnx.NodeProto] = []
        self.nodes: list[onnx.NodeProto] = []
        for node in in_order(list(model.graph.node)):
            if reads(node) <= self.constants:
                self._constant_nodes.append(node)
                self.constants.update(node.output)
            else:
                self.nodes.append(node)
        self._reads = list(map(reads, self.nodes))

    def live_at(self, position: int) -> set[str]:
        """What the nodes from `position` on read, and the model's outputs."""
        return {value.name for value in self._model.graph.output}.union(*self._reads[position:])

    def written(self, start: int, stop: int) -> list[str]:
        return [name for node in self.nodes[start:stop] for name in node.output if name]

    def cut(self, start: int, stop: int, values: Values, outputs: Sequence[str]) -> tuple[bytes, Values]:
        """A model of `nodes[start:stop]`, and those of `values` that it takes."""
        whole = self._model.graph
        needed = set(outputs).union(*self._reads[start:stop])
        nodes = self.nodes[start:stop]
        for node in reversed(self._constant_nodes):
            if not needed.isdisjoint(node.output):
                nodes.insert(0, node)
                needed |= reads(node)
        feeds = {name: values[name] for name in sorted(needed - self.constants - set(self.written(start, stop)))}

        part = onnx.ModelProto(
            ir_version=max(self._model.ir_version, 4),  # Before 4, an initializer had to be an input too.
            opset_import=self._model.opset_import,
            functions=self._model.functions,
        )
        # The model's own inputs keep their free dimensions, since those decide which kernels run.
        declared = {value.name: value for value in whole.input}
        graph = part.graph
        graph.name = whole.name
        graph.node.extend(nodes)
        graph.input.extend(declared.get(name) or described(name, value) for name, value in feeds.items())
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        graph.initializer.extend(tensor for tensor in whole.initializer if tensor.name in needed & self.constants)
        graph.sparse_initializer.extend(tensor for tensor in whole.sparse_initializer if tensor.values.name in needed)
        return part.SerializeToString(), feeds


def reads(node: onnx.NodeProto) -> set[str]:
    """A node's inputs, and what its bodies take from the graph around them."""
    names = set(node.input)
    for body in bodies_of(node):
        own = {value.name for value in body.input} | {tensor.name for tensor in body.initializer}
        own.update(*(inner.output for inner in body.node))
        names |= {value.name for value in body.output}.union(*map(reads, body.node)) - own
    return names - {""}


def in_order(nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """ORT accepts nodes in any order. A valid order is kept."""
    writers = {name: index for index, node in enumerate(nodes) for name in node.output}
    sorter = graphlib.TopologicalSorter(
        {index: [writers[name] for name in reads(node) if name in writers] for index, node in enumerate(nodes)}
    )
    sorter.prepare()
    ready: list[int] = []
    ordered = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        ordered.append(nodes[ready[0]])
        sorter.done(heapq.heappop(ready))
    return ordered


def described(name: str, value: object) -> onnx.ValueInfoProto:
    element_type = onnx.helper.np_dtype_to_tensor_dtype
    if isinstance(value, np.ndarray):
        return onnx.helper.make_tensor_value_info(name, element_type(value.dtype), value.shape)
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        return onnx.helper.make_tensor_sequence_value_info(name, element_type(value[0].dtype), None)
    raise ValueError(f"the type of {name!r} cannot be told from its value")
