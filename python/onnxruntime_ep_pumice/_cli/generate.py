"""Makes up valid inputs, from what the model does with each and from its name."""

import collections
import functools
import re
import zlib
from collections.abc import Iterator, Mapping

import numpy as np
import onnx

from .model import graphs_in
from .signature import Array, Signature

Shape = tuple[int, ...]

# The first output of each holds only values of the first input.
_MOVES = {"Cast", "Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Tile"}
_MOVES |= {"Transpose", "Unsqueeze"}
# The output of each has the shape of the first input.
_CONVERSIONS = {"Cast", "DequantizeLinear", "Identity"}
# Each indexes its first input with its second.
_INDEXERS = {"Gather", "GatherBlockQuantized", "GatherElements", "GatherND", "ScatterElements", "ScatterND"}
_NEED_POSITIVE = {"Log", "Pow", "Sqrt"}


class Generator:
    def __init__(self, model: onnx.ModelProto, shapes: Mapping[str, Shape], seed: int) -> None:
        self._model = model
        self._shapes = shapes
        self._seed = seed
        self._readers: dict[str, list[tuple[onnx.NodeProto, int]]] = collections.defaultdict(list)
        self._stored_shapes: dict[str, Shape] = dict(shapes)
        for graph in graphs_in(model.graph):
            self._stored_shapes |= {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
            for node in graph.node:
                for position, name in enumerate(node.input):
                    self._readers[name].append((node, position))
                if node.op_type in _CONVERSIONS and node.input[0] in self._stored_shapes:
                    self._stored_shapes[node.output[0]] = self._stored_shapes[node.input[0]]

    def generate(self, input: Signature) -> Array:
        # An input's values do not depend on which others are given.
        random = np.random.default_rng([self._seed, zlib.crc32(input.name.encode())])
        shape = self._shapes[input.name]
        values = self._values(input, shape, random)
        return np.array(np.broadcast_to(values, shape), input.dtype, order="C")

    def _values(self, input: Signature, shape: Shape, random: np.random.Generator) -> Array | int | str:
        words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", input.name).lower()))
        uses = list(self._uses(input.name))
        bound = min((self._bound(node) for node, at in uses if node.op_type in _INDEXERS and at == 1), default=None)

        if input.dtype.kind == "O":
            return "text"
        if words & {"mask", "masks"} and bound is None:
            return 1
        if input.dtype.kind == "b":
            return random.integers(2, size=shape) if np.prod(shape) > 1 else 0
        if input.dtype.kind in "iu" and words & {"position", "positions"} and shape:
            return np.arange(shape[-1]) % (bound or max(shape[-1], 1))
        if bound is not None:
            return random.integers(
                min(bound, np.iinfo(input.dtype).max if input.dtype.kind in "iu" else bound), size=shape
            )
        if input.dtype.kind not in "iu":
            # A few numbers by themselves are settings, such as a speed or a scale.
            is_setting = len(shape) < 2 and np.prod(shape) <= 4
            if is_setting or any(node.op_type in _NEED_POSITIVE and at == 0 for node, at in uses):
                return random.uniform(0.5, 1.5, shape)
            return random.standard_normal(shape, np.float32)
        if words & {"len", "lens", "length", "lengths"}:
            padded = min((other for other in self._shapes.values() if len(other) > 1), key=len, default=(1, 1))
            return min(padded[1:])
        if input.dtype.itemsize == 1:
            return random.integers(np.iinfo(input.dtype).min, np.iinfo(input.dtype).max, shape, endpoint=True)
        # 1 is a valid size, count, step and divisor.
        return random.integers(1, 10, shape) if np.prod(shape) > 4 else 1

    def _uses(self, name: str) -> Iterator[tuple[onnx.NodeProto, int]]:
        """The nodes that read a tensor's values, wherever they were moved to, with the position of each reading."""
        pending, seen = [name], {name}
        while pending:
            for node, position in self._readers[pending.pop()]:
                yield node, position
                if node.op_type in _MOVES and (position == 0 or node.op_type == "Concat"):
                    pending += set(node.output) - seen
                    seen.update(node.output)

    def _bound(self, node: onnx.NodeProto) -> int:
        """How many indices are sure to be valid for an indexing node."""
        shape = self._stored_shapes.get(node.input[0]) or self._inferred_shapes.get(node.input[0], ())
        axis = next((attribute.i for attribute in node.attribute if attribute.name in ("axis", "gather_axis")), 0)
        if not -len(shape) <= axis < len(shape):
            return 1
        return max(min(shape) if node.op_type.endswith("ND") else shape[axis], 1)

    @functools.cached_property
    def _inferred_shapes(self) -> dict[str, Shape]:
        """A size that is not known is 0."""
        return {
            value.name: tuple(dim.dim_value for dim in value.type.tensor_type.shape.dim)
            for graph in graphs_in(onnx.shape_inference.infer_shapes(self._model).graph)
            for value in graph.value_info
        }
