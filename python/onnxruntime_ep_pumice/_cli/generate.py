"""Makes up valid inputs, from what the model does with each and from its name."""

import zlib
from collections.abc import Mapping

import numpy as np
import onnx

from .dataflow import Dataflow, Shape
from .signature import Array, Signature

SAMPLE_RATE = 16_000

# Each indexes its first input with its second.
_INDEXERS = {"Gather", "GatherBlockQuantized", "GatherElements", "GatherND", "ScatterElements", "ScatterND"}
_NEED_POSITIVE = {"Log", "Pow", "Sqrt"}


class Generator:
    def __init__(self, dataflow: Dataflow, shapes: Mapping[str, Shape], seed: int) -> None:
        self._dataflow = dataflow
        self._shapes = shapes
        self._seed = seed

    def generate(self, input: Signature) -> Array:
        # An input's values do not depend on which others are given.
        random = np.random.default_rng([self._seed, zlib.crc32(input.name.encode())])
        shape = self._shapes[input.name]
        values = self._values(input, shape, random)
        return np.array(np.broadcast_to(values, shape), input.dtype, order="C")

    def _values(self, input: Signature, shape: Shape, random: np.random.Generator) -> Array | int | str:
        words, uses = input.words, list(self._dataflow.uses(input.name))
        bound = min((self._bound(node) for node, at in uses if node.op_type in _INDEXERS and at == 1), default=None)

        if input.dtype.kind == "O":
            return "text"
        if input.is_sample_rate:
            return SAMPLE_RATE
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
            return min((size for size in padded[1:] if size > 1), default=min(padded[1:]))
        if input.dtype.itemsize == 1:
            return random.integers(np.iinfo(input.dtype).min, np.iinfo(input.dtype).max, shape, endpoint=True)
        # 1 is a valid size, count, step and divisor.
        return random.integers(1, 10, shape) if np.prod(shape) > 4 else 1

    def _bound(self, node: onnx.NodeProto) -> int:
        """How many indices are sure to be valid for an indexing node."""
        shape = self._shapes.get(self._dataflow.origin(node.input[0])) or self._dataflow.shape(node.input[0])
        axis = next((attribute.i for attribute in node.attribute if attribute.name in ("axis", "gather_axis")), 0)
        if not -len(shape) <= axis < len(shape):
            return 1
        return max(min(shape) if node.op_type.endswith("ND") else shape[axis], 1)
