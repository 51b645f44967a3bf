"""Where a tensor's values go in a model, and which shapes the model reveals without being run."""

import collections
import functools
from collections.abc import Collection, Iterator

import onnx

from .model import graphs_in

Shape = tuple[int, ...]

# The first output of each holds only values of the first input.
MOVES = {"Cast", "Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Tile"}
MOVES |= {"Transpose", "Unsqueeze"}
# The output of each has the shape of the first input.
_CONVERSIONS = {"Cast", "DequantizeLinear", "Identity"}
_SYMMETRIC = {"Add", "Concat", "Mul"}


class Dataflow:
    """It covers the bodies of nodes too."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self.nodes = [node for graph in graphs_in(model.graph) for node in graph.node]
        self.writers = {name: node for node in self.nodes for name in node.output if name}
        self._readers: dict[str, list[tuple[onnx.NodeProto, int]]] = collections.defaultdict(list)
        for node in self.nodes:
            for position, name in enumerate(node.input):
                self._readers[name].append((node, position))
        self._stored = {t.name: tuple(t.dims) for graph in graphs_in(model.graph) for t in graph.initializer}

    def uses(self, name: str, through: Collection[str] = MOVES) -> Iterator[tuple[onnx.NodeProto, int]]:
        """The nodes that read a tensor, directly or through those operators, with the position of each reading."""
        pending, seen = [name], {name, ""}
        while pending:
            for node, position in self._readers[pending.pop()]:
                yield node, position
                if node.op_type in through and (position == 0 or node.op_type in _SYMMETRIC):
                    pending += set(node.output) - seen
                    seen.update(node.output)

    def origin(self, name: str) -> str:
        """The tensor before any change of type."""
        while name in self.writers and self.writers[name].op_type in _CONVERSIONS:
            name = self.writers[name].input[0]
        return name

    def shape(self, name: str) -> Shape:
        """A size that is not known is 0, and a tensor of unknown rank has no sizes."""
        return self._stored.get(self.origin(name)) or self._inferred.get(name, ())

    @functools.cached_property
    def _inferred(self) -> dict[str, Shape]:
        return {
            value.name: tuple(max(dim.dim_value, 0) for dim in value.type.tensor_type.shape.dim)
            for graph in graphs_in(onnx.shape_inference.infer_shapes(self._model).graph)
            for value in (*graph.input, *graph.value_info, *graph.output)
        }
