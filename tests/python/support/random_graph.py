"""Seeded random graphs, each with inputs of several sizes.

Inputs are small whole numbers, so most results are exact. Every value carries a bound on its magnitude and on its
error, which gives each output its own tolerance, and keeps inexact values away from comparisons and casts.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from support.graphs import INT64_MAX, INT64_MIN, Graph, Weight, whole
from support.sessions import Array

RUNS = 3
LARGEST_EXACT_HALF = 2048
MOST_ELEMENTS = 20_000

# The size of an axis in each run.
Size = tuple[int, ...]


def fixed(size: int) -> Size:
    return (size,) * RUNS


def is_fixed(*sizes: Size) -> bool:
    return all(size == fixed(size[0]) for size in sizes)


def each(function: Callable[..., int], *sizes: Size) -> Size:
    return tuple(function(*(size[run] for size in sizes)) for run in range(RUNS))


def product(*sizes: Size) -> Size:
    return each(lambda *values: math.prod(values), *sizes)


ONE = fixed(1)


@dataclass(frozen=True)
class Value:
    name: str
    shape: list[Size]
    dtype: str = "float32"
    bound: float = 3
    error: float = 0

    @property
    def rank(self) -> int:
        return len(self.shape)


class Unsuitable(Exception):
    """The chosen operator does not suit the chosen value."""


def need(condition: object) -> None:
    if not condition:
        raise Unsuitable


class RandomGraph:
    def __init__(self, seed: int, more_operators: Sequence[Callable[["RandomGraph", Value], Value]] = ()) -> None:
        self.more_operators = [partial(operator, self) for operator in more_operators]
        self.random = random.Random(seed)
        self.choose = self.random.choice
        self.g = Graph()
        self.options = self.choose([{}] * 6 + [{"precision": "fp16"}] * 3 + [{"disable_graph_fusion": True}])
        self.free_share = self.choose([0, 0.3, 0.6])
        self.shapes: dict[str, list[Size]] = {}
        self.values = [self.input([self.size() for _ in range(self.choose([1, 2, 3, 3, 4, 4, 4]))])]
        read = self.grow(self.random.randint(4, 18))
        self.outputs = [value for value in self.values[1:] if value.name not in read or self.chance(0.1)]
        self.random.shuffle(self.outputs)

    def model(self) -> bytes:
        def declared(size: Size) -> int | str | None:
            return size[0] if is_fixed(size) else str(size) if size[0] % 2 else None

        shapes = {name: [declared(size) for size in shape] for name, shape in self.shapes.items()}
        return self.g.model([value.name for value in self.outputs], shapes)

    def inputs(self, run: int) -> dict[str, Array]:
        return self.g.inputs | {
            name: whole(*(size[run] for size in shape), dtype=self.g.inputs[name].dtype.name, seed=seed)
            for seed, (name, shape) in enumerate(self.shapes.items(), 100 * run)
        }

    def grow(self, count: int) -> set[str]:
        """Adds values, and returns the names that nodes read."""
        views = [self.transpose, self.merge, self.divide, self.expand, self.slice, self.concat, self.split, self.gather]
        heavy = [self.reduce, self.centre, self.normalize, self.pool, *[self.matmul, self.convolve] * 2]
        operators = [
            *views,
            *heavy,
            self.transpose,
            self.unary,
            self.cast,
            self.where,
            *[self.binary] * 3,
            *self.more_operators,
        ]
        while len(self.values) <= count:
            x = self.values[-1] if self.chance(0.8) else self.choose(self.values)
            nodes, inputs, weights = len(self.g.nodes), len(self.g.inputs), len(self.g.weights)
            try:
                self.values.append(self.stored(self.choose(operators)(x), x))
            except Unsuitable:
                del self.g.nodes[nodes:], self.g.weights[weights:]
                for name in list(self.g.inputs)[inputs:]:
                    del self.g.inputs[name]
                    self.shapes.pop(name, None)
        return {name for node in self.g.nodes if node.op_type != "Shape" for name in node.input}

    def stored(self, y: Value, x: Value) -> Value:
        """Allows for the rounding of `y`, and for that of the operands and sums that it came from."""
        need(y.rank <= 6 and max(product(*y.shape)) <= MOST_ELEMENTS and y.bound <= LARGEST_EXACT_HALF)
        is_half = "precision" in self.options or "float16" in (x.dtype, y.dtype)
        error = y.error and y.error + y.bound * (2**-9 if is_half else 2**-19)
        need(error < 0.25)
        return replace(y, error=error)

    # Choices.

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def size(self) -> Size:
        sizes = [1, 2, 3, 4, 4, 5, 6, 8, 8, 9, 12, 16]
        return tuple(self.random.choices(sizes, k=RUNS)) if self.chance(self.free_share) else fixed(self.choose(sizes))

    def axis(self, x: Value) -> int:
        need(x.rank)
        return self.random.randrange(x.rank)

    def input(self, shape: list[Size], dtype: str = "float32") -> Value:
        name = self.g.name(np.zeros((), dtype))
        self.shapes[name] = shape
        return Value(name, shape, dtype)

    def weight(self, shape: list[Size], dtype: str) -> Value:
        array = whole(*(size[0] for size in shape), dtype=dtype, seed=len(self.g.weights))
        return Value(self.g.name(Weight(array)), shape, dtype)

    def operand(self, shape: list[Size], dtype: str) -> Value:
        """An earlier value, a weight, something that folds to one, or a new input."""
        need(max(product(*shape)) <= MOST_ELEMENTS)
        earlier = [value for value in self.values if (value.shape, value.dtype) == (shape, dtype)]
        if earlier and self.chance(0.7):
            return self.choose(earlier)
        if not is_fixed(*shape) or self.chance(0.4):
            return self.input(shape, dtype)
        if self.chance(0.7):
            return self.weight(shape, dtype)
        if self.chance(0.3):
            fill = numpy_helper.from_array(np.array([self.choose([0, 2])], dtype))
            return Value(self.g.ConstantOfShape([size[0] for size in shape], value=fill), shape, dtype)
        return Value(self.g.Abs(self.g.Transpose(self.weight(shape[::-1], dtype).name)), shape, dtype)

    def broadcast_operand(self, x: Value) -> Value:
        if x.rank and self.chance(0.1):
            positions = self.g.Range(0, self.g.Gather(self.g.Shape(x.name), -1), 1)
            return Value(self.g.CastLike(positions, x.name), x.shape[-1:], x.dtype, max(x.shape[-1]))
        shape = x.shape if self.chance(0.5) else x.shape[self.random.randint(0, x.rank) :]
        # A free axis may broadcast in some runs only.
        shape = [each(lambda n: self.choose([n, n, 1]), s) if self.chance(self.free_share / 3) else s for s in shape]
        return self.operand([ONE if self.chance(0.15) else size for size in shape], x.dtype)

    def sizes_of(self, x: Value, *parts: Any) -> str:
        """A shape, as exporters compute it. A part is a list of sizes, or a range of the axes of `x`."""
        pieces = [self.g.Shape(x.name, start=p.start, end=p.stop) if isinstance(p, range) else p for p in parts]
        return self.g.Concat(*pieces, axis=0)

    # Elementwise operators.

    def unary(self, x: Value) -> Value:
        op = self.choose(["Neg", "Abs", "Clip"] + ["Relu", "Tanh", "Sigmoid"] * x.dtype.startswith("float"))
        if op == "Clip":
            return replace(x, name=self.g.Clip(x.name, *(Weight(np.array(v, x.dtype)) for v in (-2, 3))), bound=3)
        y = replace(x, name=self.g.add(op, x.name))
        return replace(y, bound=1, error=x.error + 1e-6) if op in ("Tanh", "Sigmoid") else y

    def cast(self, x: Value) -> Value:
        dtype = self.choose(["float32", "float32", "float16", "int32", "int64"])
        need(dtype != x.dtype and (x.error == 0 or dtype.startswith("float")))
        return replace(x, name=self.g.Cast(x.name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))), dtype=dtype)

    def binary(self, x: Value) -> Value:
        op, y = self.choose(["Add", "Sub", "Mul", "Max", "Min"]), self.broadcast_operand(x)
        name = self.g.add(op, *self.random.sample([x.name, y.name], 2))
        if op == "Mul":
            return replace(x, name=name, bound=x.bound * y.bound, error=x.bound * y.error + y.bound * x.error)
        return replace(x, name=name, bound=x.bound + y.bound, error=x.error + y.error)

    def where(self, x: Value) -> Value:
        limit, y = self.broadcast_operand(x), self.broadcast_operand(x)
        need(x.error == limit.error == 0)
        name = self.g.Where(self.g.Less(x.name, limit.name), y.name, x.name)
        return replace(x, name=name, bound=max(x.bound, y.bound), error=y.error)

    # Views.

    def transpose(self, x: Value) -> Value:
        need(x.rank >= 2)
        perm = self.random.sample(range(x.rank), x.rank)
        return replace(x, name=self.g.Transpose(x.name, perm=perm), shape=[x.shape[axis] for axis in perm])

    def merge(self, x: Value) -> Value:
        """Joins two axes, or swaps their sizes without moving an element."""
        need(x.rank >= 2)
        i = self.random.randrange(x.rank - 1)
        swaps = self.chance(0.4)
        middle = [range(i + 1, i + 2), range(i, i + 1)] if swaps else [[-1]]
        sizes = [x.shape[i + 1], x.shape[i]] if swaps else [product(*x.shape[i : i + 2])]
        name = self.g.Reshape(x.name, self.sizes_of(x, range(i), *middle, range(i + 2, x.rank)))
        return replace(x, name=name, shape=[*x.shape[:i], *sizes, *x.shape[i + 2 :]])

    def divide(self, x: Value) -> Value:
        i = self.axis(x)
        common = math.gcd(*x.shape[i])
        factor = self.choose([n for n in range(1, common + 1) if common % n == 0])
        step = self.choose([1, -1])
        sizes = [fixed(factor), each(lambda n: n // factor, x.shape[i])][::step]
        name = self.g.Reshape(x.name, self.sizes_of(x, range(i), [factor, -1][::step], range(i + 1, x.rank)))
        return replace(x, name=name, shape=[*x.shape[:i], *sizes, *x.shape[i + 1 :]])

    def expand(self, x: Value) -> Value:
        i, size = self.random.randint(0, x.rank), self.choose([1, 2, 4])
        name = self.g.Expand(self.g.Unsqueeze(x.name, [i]), [size] + [1] * (x.rank - i))
        return replace(x, name=name, shape=[*x.shape[:i], fixed(size), *x.shape[i:]])

    def resized(self, x: Value, name: str, axis: int, size: Size) -> Value:
        need(min(size) > 0)
        return replace(x, name=name, shape=[*x.shape[:axis], size, *x.shape[axis + 1 :]])

    def slice(self, x: Value) -> Value:
        i, step = self.axis(x), self.choose([1, 1, 2, 3, -1, -2])
        start = self.choose([0, 1, 4, -2] if step > 0 else [-1, 3, 100])
        end = self.choose([INT64_MAX, -1, 4, 8] if step > 0 else [INT64_MIN, 0, -5])
        size = each(lambda n: len(range(n)[start:end:step]), x.shape[i])
        return self.resized(x, self.g.Slice(x.name, [start], [end], [i], [step]), i, size)

    def concat(self, x: Value) -> Value:
        i = self.axis(x)
        y = self.operand([*x.shape[:i], self.choose([x.shape[i], self.size()]), *x.shape[i + 1 :]], x.dtype)
        name = self.g.Concat(*self.random.sample([x.name, y.name], 2), axis=i)
        joined = self.resized(x, name, i, each(lambda a, b: a + b, x.shape[i], y.shape[i]))
        return replace(joined, bound=max(x.bound, y.bound), error=max(x.error, y.error))

    def split(self, x: Value) -> Value:
        i = self.axis(x)
        need(min(x.shape[i]) >= 2)
        first, second = self.g.Split(x.name, axis=i, num_outputs=2, outputs=2)
        if all(size % 2 == 0 for size in x.shape[i]):
            second = self.g.Sub(first, second)
            x = replace(x, bound=2 * x.bound, error=2 * x.error)
        return self.resized(x, second, i, each(lambda n: n // 2, x.shape[i]))

    def gather(self, x: Value) -> Value:
        i = self.axis(x)
        shape = [self.size() for _ in range(self.choose([0, 1, 1, 2]))]
        least = min(x.shape[i])
        indices = self.g.Clip(self.operand(shape, "int64").name, -least, least - 1)
        return replace(x, name=self.g.Gather(x.name, indices, axis=i), shape=[*x.shape[:i], *shape, *x.shape[i + 1 :]])

    # Reductions and products.

    def reduce(self, x: Value, keepdims: bool = False) -> Value:
        axes = sorted({self.axis(x), self.axis(x)})
        op = self.choose(["ReduceSum", "ReduceMax", "ReduceMin"] + ["ReduceMean"] * x.dtype.startswith("float"))
        keepdims = keepdims or self.chance(0.5)
        shape = [ONE if i in axes else size for i, size in enumerate(x.shape) if keepdims or i not in axes]
        y = replace(x, name=self.g.add(op, x.name, axes, keepdims=int(keepdims)), shape=shape)
        count = max(product(*(x.shape[i] for i in axes)))
        if op == "ReduceSum":
            return replace(y, bound=count * x.bound, error=count * x.error)
        return replace(y, error=x.error + 1e-6) if op == "ReduceMean" else y

    def centre(self, x: Value) -> Value:
        statistic = self.stored(self.reduce(x, keepdims=True), x)
        name = self.g.Sub(x.name, statistic.name)
        return replace(x, name=name, bound=x.bound + statistic.bound, error=x.error + statistic.error)

    def normalize(self, x: Value) -> Value:
        need(x.dtype.startswith("float"))
        i = self.axis(x)
        if self.chance(0.5):
            return replace(x, name=self.g.Softmax(x.name, axis=i), bound=1, error=2 * x.error + 1e-5)
        # An epsilon of 1 keeps the division from magnifying errors.
        scale = self.operand(x.shape[i:], x.dtype)
        need(scale.error == 0 and x.bound < 100)
        bound = scale.bound * min(2 * x.bound, math.sqrt(max(product(*x.shape[i:]))))
        name = self.g.LayerNormalization(x.name, scale.name, axis=i, epsilon=1.0)
        return replace(x, name=name, bound=bound, error=2 * (scale.bound + bound) * (x.error + 1e-6 * x.bound))

    def sum_of_products(self, name: str, shape: list[Size], x: Value, y: Value, terms: Size) -> Value:
        need(x.dtype.startswith("float"))
        error = x.bound * y.error + y.bound * x.error
        return Value(name, shape, x.dtype, max(terms) * x.bound * y.bound, max(terms) * error)

    def matmul(self, x: Value) -> Value:
        need(x.rank >= 2)
        *batch, rows, columns = x.shape
        own_batch = [self.choose([size, ONE]) for size in batch] if self.chance(0.4) else []
        if self.chance(0.2):
            name = self.g.MatMul(x.name, self.g.Transpose(x.name, perm=[*range(len(batch)), x.rank - 1, x.rank - 2]))
            return self.sum_of_products(name, [*batch, rows, rows], x, x, columns)
        size = self.size()
        if self.chance(0.3):
            y = self.operand([*own_batch, size, rows], x.dtype)
            return self.sum_of_products(self.g.MatMul(y.name, x.name), [*batch, size, columns], x, y, rows)
        y = self.operand([*own_batch, columns, size], x.dtype)
        return self.sum_of_products(self.g.MatMul(x.name, y.name), [*batch, rows, size], x, y, columns)

    def window(self, x: Value, dilates: bool) -> tuple[dict[str, list[int]], list[Size]]:
        need(3 <= x.rank <= 5 and x.dtype.startswith("float"))
        kernel, strides, dilations, before, after, sizes = [], [], [], [], [], []
        for size in x.shape[2:]:
            kernel.append(self.choose([1, 2, 3]))
            strides.append(self.choose([1, 1, 2]))
            dilations.append(self.choose([1, 1, 2]) if dilates else 1)
            before.append(self.random.randrange(kernel[-1]))
            after.append(self.random.randrange(kernel[-1]))
            slack = before[-1] + after[-1] - (kernel[-1] - 1) * dilations[-1] - 1
            need(min(size) + slack >= 0)
            sizes.append(tuple((n + slack) // strides[-1] + 1 for n in size))
        return {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": before + after}, sizes

    def convolve(self, x: Value) -> Value:
        window, sizes = self.window(x, dilates=True)
        need(is_fixed(x.shape[1]))
        channels = x.shape[1][0]
        groups = self.choose([1, 1, channels, math.gcd(channels, 2)])
        outputs = fixed(groups * self.choose([1, 1, 3, 4, 8]))
        w = self.operand([outputs, fixed(channels // groups), *map(fixed, window["kernel_shape"])], x.dtype)
        name = self.g.Conv(x.name, w.name, group=groups, **window)
        return self.sum_of_products(name, [x.shape[0], outputs, *sizes], x, w, product(*w.shape[1:]))

    def pool(self, x: Value) -> Value:
        window, sizes = self.window(x, dilates=False)
        shape = [*x.shape[:2], *sizes]
        if self.chance(0.5):
            return replace(x, name=self.g.MaxPool(x.name, **window), shape=shape)
        name = self.g.AveragePool(x.name, count_include_pad=self.choose([0, 1]), **window)
        return replace(x, name=name, shape=shape, error=x.error + 1e-6)
