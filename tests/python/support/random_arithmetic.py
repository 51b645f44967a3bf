"""Seeded random graphs that probe rounding: inexact values, extreme constants and scales, and half precision.

Every value carries an interval for each element, worked out from the inputs alone, by `intervals`.
Tensors are [batch, rows, columns], and no operator mixes the entries of a batch, so each run takes the first few.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from onnx import TensorProto, helper

from support import intervals
from support.graphs import Graph, Weight
from support.intervals import Interval, corners
from support.random_graph import Unsuitable, need
from support.sessions import Array

BATCH = 3
LARGEST_HALF = 65504
HALF_ROUNDING = 2.0**-11
HALF_UNDERFLOW = 2.0**-25  # The error of rounding to a subnormal half, and the most that rounds to 0.

SIZES = [1, 3, 4, 8, 16, 17, 32, 64]
ORDINARY = [1, -1, 2, 3, 0.5, 0.7, 0.1, -1.3, 10, 255]
EXTREME = {
    "float16": [1e-4, 1e-3, 300, 2048, -1e4],
    "float32": [1e-30, 1e-12, 1e-8, 1e-5, 300, 1e5, 2**24, -1e9, 1e12, 1e30],
}
SCALES = {"float16": [1e-2, 30], "float32": [1e-12, 1e-9, 1e-7, 1e-3, 300, 3e4, 1e6]}
ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Max": np.maximum, "Min": np.minimum}


@dataclass(frozen=True)
class Value:
    name: str
    bounds: Interval
    dtype: str
    is_repeatable: bool = True  # No sum and no optional rounding lies before it, so fusion may not change a bit.

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.bounds.low.shape)


def maybe_narrowed(x: Interval) -> Interval:
    """What `precision=fp16` may store. It must notice an overflow, and a tensor that vanishes whole."""
    if x.magnitude.max() <= HALF_UNDERFLOW:
        return x.widened(HALF_ROUNDING)
    halves = x.map(lambda v: v.clip(-LARGEST_HALF - 15, LARGEST_HALF + 15)).rounded("float16")
    overflows = intervals.absolute(x).low > LARGEST_HALF + 16
    return x.join(Interval(np.where(overflows, x.low, halves.low), np.where(overflows, x.high, halves.high)))


def as_half_operand(x: Interval, is_weight: bool) -> Interval:
    """It may be scaled before it is rounded. A weight is, if it would otherwise lose its digits."""
    peak = x.magnitude.max()
    underflow = min(HALF_UNDERFLOW, peak * HALF_ROUNDING) if is_weight or peak <= HALF_UNDERFLOW else HALF_UNDERFLOW
    return x.widened(HALF_ROUNDING, max(underflow, peak * HALF_UNDERFLOW) if is_weight else underflow)


class RandomArithmetic:
    def __init__(self, seed: int) -> None:
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.choose = self.random.choice
        self.g = Graph(23)
        dtype, self.options = [("float32", {}), ("float16", {}), ("float32", {"precision": "fp16"})][seed % 3]
        self.is_free = self.chance(0.4)
        self.compares_unfused = self.chance(0.5)
        self.outputs: list[Value] = []
        # Whether a product may yet follow, so that `precision=fp16` may narrow what is made.
        self.narrows = bool(self.options)

        with np.errstate(all="ignore"):
            self.values = [self.input(self.data((BATCH, self.choose(SIZES[:6]), self.choose(SIZES[1:])), dtype))]
            elementwise = [*[self.constants] * 3, *[self.function, self.combine] * 2, self.select, self.cast]
            others = [self.transpose, self.reduce, self.normalize, self.mask, self.look_up, self.cut]
            products = [self.matmul, self.matmul, self.gated, self.scaled_product, self.convolve, self.attend]
            if not self.narrows:  # While the intervals are still points.
                self.grow([self.constants, self.constants, self.combine, self.cut], self.random.randint(0, 2))
            self.grow(elementwise + others + products * (1 + 2 * self.narrows), self.random.randint(1, 3))
            if self.narrows:
                self.grow([*products, self.log_spectrum], 1)
            self.narrows = False
            self.grow(elementwise + others, self.random.randint(0, 2))
        read = {name for node in self.g.nodes for name in node.input}
        # Later operators blur a point, so the last one is an output too.
        points = [x for x in self.values if np.array_equal(x.bounds.low, x.bounds.high)]
        ends = {x.name for x in [self.values[-1], *points[-1:]]}
        self.outputs += [x for x in self.values[1:] if x.name not in read or x.name in ends or self.chance(0.1)]
        self.random.shuffle(self.outputs)

    def model(self) -> bytes:
        shapes = {name: ["batch", *x.shape[1:]] for name, x in self.g.inputs.items() if self.is_free}
        return self.g.model([x.name for x in self.outputs], shapes)

    def batches(self) -> list[int]:
        return [1, BATCH, 2] if self.is_free else [BATCH, BATCH]

    def inputs(self, batch: int) -> dict[str, Array]:
        return {name: x[:batch] for name, x in self.g.inputs.items()}

    def grow(self, operators: list[Callable[[Value], Value]], count: int) -> None:
        meetings = [*[self.top_k] * 3, self.maximum, self.copy, self.argmax, self.shifted, self.in_bfloat16]
        for _ in range(50 * count):
            x = self.values[-1] if self.chance(0.8) else self.choose(self.values)
            nodes, inputs, weights = len(self.g.nodes), dict(self.g.inputs), len(self.g.weights)
            try:
                y = self.choose(operators)(x)
                # A wide interval would let anything pass.
                need(np.median(y.bounds.high - y.bounds.low) <= 0.1 * np.median(y.bounds.magnitude))
            except Unsuitable:
                del self.g.nodes[nodes:], self.g.weights[weights:]
                self.g.inputs = inputs
                continue
            self.values.append(y)
            if self.chance(0.8 if y.dtype == "float16" else 0.2):
                self.outputs.append(self.choose(meetings)(y))
            if (count := count - 1) == 0:
                return

    # Operands and results.

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def data(self, shape: tuple[int, ...], dtype: str) -> Array:
        """Normal or whole, and at times far from 1 or from 0. The entries of a batch may differ in scale."""
        if self.chance(0.25):
            return self.numbers.integers(-4, 5, shape).astype(dtype)
        values = self.numbers.standard_normal(shape)
        if self.chance(0.1):
            return (values + self.choose([30, 2000])).astype("float16").astype(dtype)
        if self.chance(0.4):
            values[self.choose([0, 0, 1]) :] *= self.choose(SCALES[dtype])
        return values.astype(dtype)

    def stored(self, name: str, bounds: Interval, dtype: str, is_repeatable: bool) -> Value:
        """Allows for a rounding to fp16, which a compiler may leave out."""
        if dtype == "float16":
            bounds = bounds.join(bounds.rounded("float16"))
        elif self.narrows and dtype == "float32":
            bounds = maybe_narrowed(bounds)
        need(np.isfinite(bounds.magnitude).all())
        return Value(name, bounds, dtype, is_repeatable and dtype != "float16" and not self.narrows)

    def node(self, op: str, operands: list[Value], bounds: Interval, sums: bool = False, **attributes: object) -> Value:
        name = self.g.add(op, *(x.name for x in operands), **attributes)
        return self.stored(name, bounds, operands[-1].dtype, not sums and all(x.is_repeatable for x in operands))

    def input(self, array: Array) -> Value:
        return self.stored(self.g.name(array), Interval.point(array), array.dtype.name, True)

    def weight(self, values: Array | float, dtype: str) -> Value:
        array = np.asarray(values, dtype)
        return self.stored(self.g.name(Weight(array)), Interval.point(array), dtype, True)

    def like(self, x: Value) -> Value:
        earlier = [y for y in self.values if (y.shape, y.dtype) == (x.shape, x.dtype)]
        if earlier and self.chance(0.5):
            return self.choose(earlier)
        if self.chance(0.5):
            return self.input(self.data(x.shape, x.dtype))
        return self.weight(self.data(x.shape[-1:], x.dtype), x.dtype)

    def apply(self, op: str, a: Value, b: Value | float) -> Value:
        b = b if isinstance(b, Value) else self.weight(b, a.dtype)
        if op == "Div":
            return self.node(op, [a, b], intervals.quotient(a.bounds, b.bounds))
        if op == "Mul" and a.name == b.name:
            return self.node(op, [a, b], intervals.square(a.bounds))
        return self.node(op, [a, b], corners(ARITHMETIC[op], a.bounds, b.bounds).rounded())

    # Elementwise operators.

    def constants(self, x: Value) -> Value:
        """A chain that a compiler might regroup, though it cancels, absorbs an epsilon or passes through an extreme."""
        ops = self.choose([["Add", "Sub"], ["Mul", "Mul", "Div"], ["Add", "Sub", "Mul", "Div"]])
        for _ in range(self.random.randint(1, 3)):
            an_element = -x.bounds.low.flat[0]
            x = self.apply(self.choose(ops), x, self.choose(self.choose([ORDINARY, EXTREME[x.dtype], [an_element]])))
        return x

    def combine(self, x: Value) -> Value:
        return self.apply(self.choose([*ARITHMETIC, "Add", "Mul", "Div"]), *self.random.sample([x, self.like(x)], 2))

    def positive(self, x: Value) -> Value:
        x = self.apply("Mul", x, x) if self.chance(0.5) else self.node("Abs", [x], intervals.absolute(x.bounds))
        return self.apply(self.choose(["Add", "Max"]), x, self.choose([1, *EXTREME[x.dtype][:2]]))

    def function(self, x: Value) -> Value:
        op = self.choose(["Relu", "Neg", "Exp", "Sigmoid", "Log", "Sqrt", "Reciprocal", "Pow"])
        if op in ("Log", "Sqrt", "Reciprocal", "Pow") and x.bounds.low.min() <= 0:
            x = self.positive(x)
        if op == "Pow":
            exponent = self.weight(self.choose([2, 3, 0.5, -0.5, 1.5]), x.dtype)
            return self.node(op, [x, exponent], corners(np.power, x.bounds, exponent.bounds).within_ulps(2.5 + 4.5))
        functions: dict[str, Callable[[Interval], Interval]] = {
            "Relu": lambda v: v.map(lambda each: np.maximum(each, 0)),
            "Neg": lambda v: v.map(np.negative),
            "Exp": intervals.exp,
            "Sigmoid": intervals.sigmoid,
            "Log": intervals.log,
            "Sqrt": intervals.root,
            "Reciprocal": lambda v: intervals.quotient(Interval.point(1), v),
        }
        return self.node(op, [x], functions[op](x.bounds))

    def select(self, x: Value) -> Value:
        limit, other = self.like(x), self.like(x)
        surely, maybe = x.bounds.high < limit.bounds.low, x.bounds.low < limit.bounds.high
        outcomes = [corners(lambda a, b, c=c: np.where(c, a, b), other.bounds, x.bounds) for c in (surely, maybe)]
        condition = replace(limit, name=self.g.Less(x.name, limit.name))
        return self.node("Where", [condition, other, x], outcomes[0].join(outcomes[1]))

    def cast(self, x: Value) -> Value:
        dtype = "float16" if x.dtype == "float32" else "float32"
        name = self.g.Cast(x.name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
        return self.stored(name, x.bounds, dtype, x.is_repeatable)

    def cut(self, x: Value) -> Value:
        """Adds a whole number that comes from a root, a power or a quotient. An error of one ULP would change it."""
        need(not self.narrows)
        n = self.numbers.integers(1, 12 if x.dtype == "float16" else 250, x.shape).astype(float)
        k, exponents = self.choose([3, 7, 10, 49]), n % (4 if x.dtype == "float16" else 8)
        op, operands, result = self.choose(
            [
                ("Sqrt", [n**2], n),
                ("Pow", [n**2, 0.5], n),
                ("Pow", [n**2, 1.5], n**3),
                ("Pow", [-n, 3], -(n**3)),
                ("Pow", [self.choose([2, 3, 10]), exponents], None),
                ("Div", [n * k, k], n),
                ("Div", [n * (n + 1), n + 1], n),
            ]
        )
        names = [self.g.name(v.astype(x.dtype) if np.ndim(v) else Weight(np.array(v, x.dtype))) for v in operands]
        name = self.g.add(op, *names)
        if (rounding := self.choose(["Floor", "Ceil", "Cast"])) == "Cast":
            name = self.g.CastLike(self.g.Cast(name, to=self.choose([TensorProto.INT32, TensorProto.INT64])), x.name)
        else:
            name = self.g.add(rounding, name)
        exact = Interval.point(np.power(*operands) if result is None else result)
        return self.apply("Add", x, self.stored(name, exact, x.dtype, True))

    def look_up(self, x: Value) -> Value:
        """Adds rows of a large table, whose digits matter."""
        table = self.weight(self.numbers.uniform(0, 6e3, (2048, x.shape[-1])), x.dtype)
        rows = self.numbers.integers(0, 2048, x.shape[:-1])
        name = self.g.Gather(table.name, rows)
        return self.apply("Add", x, self.stored(name, table.bounds.map(lambda v: v[rows]), x.dtype, True))

    # Operators over rows.

    def transpose(self, x: Value) -> Value:
        return self.node("Transpose", [x], x.bounds.map(lambda v: v.swapaxes(1, 2)), perm=[0, 2, 1])

    def reduce(self, x: Value) -> Value:
        """Puts a statistic of each row back into the row."""
        op = self.choose(["ReduceSum", "ReduceMean", "ReduceMax"])
        bounds = {
            "ReduceSum": intervals.total(x.bounds),
            "ReduceMean": intervals.mean(x.bounds),
            "ReduceMax": x.bounds.map(lambda v: v.max(-1, keepdims=True)),
        }[op]
        statistic = self.stored(self.g.add(op, x.name, [-1]), bounds, x.dtype, op == "ReduceMax" and x.is_repeatable)
        return self.apply(self.choose(["Sub", "Mul"]), x, statistic)

    def normalize(self, x: Value) -> Value:
        centres, epsilon = self.chance(0.5), float(np.float32(self.choose([1e-12, 1e-6, 1e-5])))
        gain = self.weight(self.data(x.shape[-1:], x.dtype), x.dtype)
        bounds = corners(np.multiply, intervals.normalized(x.bounds, epsilon, centres), gain.bounds).rounded()
        op = "LayerNormalization" if centres else "RMSNormalization"
        y = self.node(op, [x, gain], bounds, sums=True, epsilon=epsilon)
        return self.matmul(y) if self.narrows and self.chance(0.5) else y

    def mask(self, x: Value, op: str | None = None) -> Value:
        """Hides some of each row, and all of some rows, in one of the ways that exporters write."""
        is_kept = self.numbers.random(x.shape) < self.numbers.choice([0, 0.7, 0.7], (*x.shape[:-1], 1))
        penalty = self.choose([np.finfo(x.dtype).min] * 2 + [-1e4])
        if self.chance(0.5):
            bias = self.input(np.where(is_kept, 0, penalty).astype(x.dtype))
        else:
            bias = self.apply("Sub", self.weight(1, x.dtype), self.input(is_kept.astype(x.dtype)))
            bias = self.apply("Mul", bias, penalty)
        x = self.apply("Add", x, bias)
        op = op or self.choose(["Softmax", "Softmax", "Exp", "Sigmoid"])
        function = {"Softmax": intervals.softmax, "Exp": intervals.exp, "Sigmoid": intervals.sigmoid}[op]
        return self.node(op, [x], function(x.bounds), sums=op == "Softmax")

    # Products.

    def product(
        self, op: str, function: Callable[[Array, Array], Array], a: Value, b: Value, terms: int, **attributes: object
    ) -> Value:
        left, right = a.bounds, b.bounds
        if self.narrows or a.dtype == "float16":
            left, right = as_half_operand(left, False), as_half_operand(right, b.name.startswith("w"))
        return self.node(op, [a, b], intervals.sum_of_products(function, left, right, terms), sums=True, **attributes)

    def layer_weight(self, dtype: str, *shape: int) -> Value:
        scale = self.choose(SCALES[dtype]) if self.chance(0.4) else 0.25
        array = (self.numbers.standard_normal(shape) * scale).astype(dtype)
        return Value(self.g.name(Weight(array)), Interval.point(array), dtype)

    def matmul(self, x: Value) -> Value:
        k, columns = x.shape[-1], self.choose(SIZES[1:])
        if self.chance(0.2):
            return self.product("MatMul", np.matmul, x, self.input(self.data((BATCH, k, columns), x.dtype)), k)
        return self.product("MatMul", np.matmul, x, self.layer_weight(x.dtype, k, columns), k)

    def gated(self, x: Value) -> Value:
        """Two products of one input, which may become one although their weights differ in scale."""
        k, columns = x.shape[-1], self.choose(SIZES[1:])
        a, b = (self.product("MatMul", np.matmul, x, self.layer_weight(x.dtype, k, columns), k) for _ in "ab")
        return self.apply("Mul", a, b)

    def scaled_product(self, x: Value) -> Value:
        """The scale may move into the weights, or past the sum."""
        scale = self.choose(self.choose([ORDINARY, EXTREME[x.dtype]]))
        return self.matmul(self.apply(self.choose(["Mul", "Div"]), x, scale))

    def convolve(self, x: Value) -> Value:
        def correlate(signal: Array, filters: Array) -> Array:
            windows = np.lib.stride_tricks.sliding_window_view(np.pad(signal, [(0, 0), (0, 0), (1, 1)]), 3, -1)
            return np.einsum("nclk,ock->nol", windows, filters)

        filters = self.layer_weight(x.dtype, self.choose(SIZES[:6]), x.shape[1], 3)
        return self.product("Conv", correlate, x, filters, 3 * x.shape[1], pads=[1, 1])

    def attend(self, x: Value) -> Value:
        keys, values = (self.input(self.data(x.shape, x.dtype)) for _ in range(2))
        scores = self.product("MatMul", np.matmul, x, self.transpose(keys), x.shape[-1])
        weights = self.mask(self.apply("Mul", scores, x.shape[-1] ** -0.5), "Softmax")
        return self.product("MatMul", np.matmul, weights, values, x.shape[1])

    def log_spectrum(self, x: Value) -> Value:
        """Powers on their way to a logarithm are not narrowed, since the small ones count as much as the large."""
        need(x.dtype == "float32")
        self.narrows, narrowed = False, self.narrows
        try:
            powers = self.apply("Mul", x, x)
            bank = self.weight(self.numbers.integers(0, 3, (x.shape[-1], 8)) / 2, x.dtype)
            bands = self.apply("Max", self.product("MatMul", np.matmul, powers, bank, x.shape[-1]), 1e-30)
            return self.node("Log", [bands], intervals.log(bands.bounds))
        finally:
            self.narrows = narrowed

    # Readers of one value that meet again. However `x` is rounded, their results are known.

    def known(self, name: str, x: Value, low: Array | int, high: Array | int) -> Value:
        rows = np.zeros((*x.shape[:-1], 1))
        return Value(name, Interval(rows + low, rows + high), "int64", x.is_repeatable)

    def count(self, condition: str) -> str:
        return str(self.g.ReduceSum(self.g.Cast(condition, to=TensorProto.INT64), [-1]))

    def top_k(self, x: Value) -> Value:
        k = self.random.randint(1, x.shape[-1])
        values, _ = self.g.TopK(x.name, [k], outputs=2)
        last = self.g.Slice(values, [k - 1], [k], [-1])
        if self.chance(0.5):
            return self.known(self.count(self.g.Less(x.name, last)), x, 0, x.shape[-1] - k)
        return self.known(self.count(self.g.Greater(x.name, last)), x, 0, k - 1)

    def maximum(self, x: Value) -> Value:
        largest = self.g.ReduceMax(x.name, [-1])
        if self.chance(0.5):
            return self.known(self.count(self.g.Equal(x.name, largest)), x, 1, x.shape[-1])
        picked = self.g.GatherElements(x.name, self.g.ArgMax(x.name, axis=-1), axis=-1)
        return self.known(self.count(self.g.Equal(picked, largest)), x, 1, 1)

    def shifted(self, x: Value) -> Value:
        """No comparison shows that the rounding matters."""
        largest = self.g.ReduceMax(self.g.Sub(x.name, self.g.ReduceMax(x.name, [-1])), [-1])
        return replace(self.known(largest, x, 0, 0), dtype=x.dtype)

    def in_bfloat16(self, x: Value) -> Value:
        narrow = self.g.Cast(x.name, to=TensorProto.BFLOAT16)
        return self.maximum(replace(x, name=self.g.Mul(narrow, narrow), is_repeatable=False))

    def copy(self, x: Value) -> Value:
        order = self.numbers.permutation(x.shape[-1])
        shuffled = self.g.Transpose(self.g.Gather(x.name, order.tolist(), axis=-1), perm=[0, 2, 1])
        if self.chance(0.5):  # As an output, it is stored.
            bounds = x.bounds.map(lambda v: v[..., order].swapaxes(1, 2))
            self.outputs.append(replace(x, name=shuffled, bounds=bounds))
        again = self.g.Transpose(self.g.Gather(shuffled, order.argsort().tolist(), axis=1), perm=[0, 2, 1])
        return self.known(self.count(self.g.Equal(x.name, again)), x, x.shape[-1], x.shape[-1])

    def argmax(self, x: Value) -> Value:
        may_win = x.bounds.high >= x.bounds.low.max(-1, keepdims=True)
        first, last = may_win.argmax(-1, keepdims=True), may_win[..., ::-1].argmax(-1, keepdims=True)
        return self.known(self.g.ArgMax(x.name, axis=-1), x, first, x.shape[-1] - 1 - last)
