"""Arithmetic, comparisons, logic, casts and activations."""

import math

import numpy as np
import pytest
from onnx import helper

from support.graphs import EXACT, INF, INT64_MAX, INT64_MIN, NAN, Case, Graph, Weight, int64s, normal, whole
from support.sessions import floats

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
TYPES = ["bool", *INTEGERS, "float16", "float32", "float64"]

X = 3 * normal(3, 7)
SPECIAL = floats(NAN, INF, -INF, 0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 1e-4, -1e-4, 0.24, 0.26, 1.01, 20, -20, 1e4)

UNARY = {
    "Abs": np.abs,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Erf": np.vectorize(math.erf),
    "Exp": np.exp,
    "Floor": np.floor,
    "Log": np.log,
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
    "Relu": lambda x: np.maximum(x, 0),
    "Round": np.round,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sin": np.sin,
    "Sqrt": np.sqrt,
    "Tanh": np.tanh,
}


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("op", UNARY)
def test_functions_of_special_values(op: str, dtype: str) -> None:
    x = np.concatenate([SPECIAL, X.ravel()]).astype(dtype)
    with np.errstate(all="ignore"):
        expected = UNARY[op](x.astype(np.float64)).astype(dtype)
    # Some GPUs round an overflow to the largest half.
    kept = np.isfinite(expected) | ~np.isfinite(x) | (x <= 0) | (dtype == "float32")
    Case(op, x[kept], expected=expected[kept]).check(free=[dtype == "float16"])


@pytest.mark.parametrize("op", ["Erf", "Log", "Sin", "Tanh"])
def test_small_results_keep_their_relative_accuracy(op: str) -> None:
    x = (np.geomspace(1e-6, 0.5, 41) + (op == "Log")).astype(np.float32)
    expected = UNARY[op](x.astype(np.float64)).astype(np.float32)
    Case(op, x, expected=expected).check(tolerance=(1e-5, 0), free=[False])


@pytest.mark.parametrize("op", ["Sin", "Cos"])
def test_large_angles(op: str) -> None:
    x = (np.geomspace(0.5, 3e38, 200) * np.resize([1, -1], 200)).astype(np.float32)
    Case(op, x, expected=UNARY[op](x.astype(np.float64)).astype(np.float32)).check(free=[False])


BINARY = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Min": np.minimum,
    "Max": np.maximum,
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
}


@pytest.mark.parametrize("op", BINARY)
def test_every_pair_of_special_values(op: str) -> None:
    x = floats(NAN, INF, -INF, 0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 7.25)
    with np.errstate(all="ignore"):
        Case(op, x[:, None], x, expected=BINARY[op](x[:, None], x)).check()


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_and_lose_no_bits(dtype: str) -> None:
    limits = np.iinfo(dtype)
    a = np.array([limits.min + 1, limits.max, limits.max - 1, limits.max // 3, 0, 1, 7, limits.min // 5], dtype)[
        :, None
    ]
    b = np.array([limits.max, limits.max - 1, 1, 3, -7 if limits.min else 7], dtype)
    g = Graph()
    x, y = g.name(a), g.name(b)
    # Each result is widened before it is stored, so that it must wrap by itself.
    results = {g.Cast(g.add(op, x, y), to=7): BINARY[op](a, b).astype(np.int64) for op in ("Add", "Mul", "Less")}
    results |= {g.add(op, x, y): BINARY[op](a, b) for op in ("Sub", "Max", "Equal")}
    results[g.Div(x, y)] = (a - np.fmod(a, b)) // b
    results[g.Abs(x)] = np.abs(a)
    g.check(list(results), list(results.values()), free=[False])


def test_doubles_keep_their_precision() -> None:
    g = Graph()
    total = g.Add(whole(9, dtype="float64"), 2**-40 * whole(9, dtype="float64", seed=1))
    g.check([total, g.Floor(g.Mul(total, Weight(np.float64(2**39))))], tolerance=EXACT)


def test_whole_powers_of_whole_numbers_are_exact() -> None:
    Case("Pow", floats(2, 3, -5, 7, 10)[:, None], floats(1, 2, 3, 4, 7)).check(tolerance=EXACT, free=[False])


@pytest.mark.parametrize("source", TYPES)
def test_cast_to_every_type(source: str) -> None:
    x = np.array([0, 1, 2.75, 100.5, 127, 0.25, 64]).astype(source)
    g = Graph()
    name = g.name(x)
    # The casts share a shader, and each is visible in the sum.
    casts = [g.Cast(g.Cast(name, to=helper.np_dtype_to_tensor_dtype(np.dtype(to))), to=1) for to in TYPES]
    expected = np.concatenate([x.astype(to).astype(np.float32) for to in TYPES])
    stored = TYPES[(TYPES.index(source) + 5) % len(TYPES)]
    outputs = [g.Concat(*casts, axis=0), g.CastLike(name, np.zeros(1, stored))]
    g.check(outputs, [expected, x.astype(stored)], tolerance=EXACT, free=[False])


def test_a_cast_to_half_rounds_even_when_it_is_cast_back() -> None:
    x = floats(2049, 2051, 65519, 65520, -1e9, 1e-8, 2**-25, 1.5 * 2**-24, 1 + 2**-11, 0.1, NAN, INF, 1e-5)
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[:-1] + halves[1:]) / 2
    x = np.concatenate([x, halves, ties, -ties, np.nextafter(ties, 0), np.nextafter(ties, INF)])
    g = Graph()
    with np.errstate(over="ignore"):
        g.check(g.Cast(g.Cast(x, to=10), to=1), [x.astype(np.float16).astype(np.float32)], tolerance=EXACT)


def test_a_hundred_inputs() -> None:
    Case("Sum", *(whole(5, seed=seed) for seed in range(100))).check(tolerance=EXACT)


BITS = whole(2, 1, 5, dtype="bool", most=1), whole(3, 1, dtype="bool", most=1)
WITH_NAN = floats(NAN, -2, 0.5, 2, INF, -INF)
BIG = int64s(2**53 + 1, -(2**53) - 1, INT64_MAX, INT64_MIN, 2**32)

CASES = [
    # Broadcasting, ranks and emptiness.
    Case("Add", normal(2, 1, 5), normal(3, 1), opset=7),
    Case("Sub", normal(), normal(seed=1), opset=13),
    Case("Mul", normal(2, 1, 2, 1, 2, 1, 2, 1, 3), normal(3, 1, 2, 1, 2, 1, 2, 1), opset=14),
    Case("Div", normal(4, 8), Weight(normal(8))),
    Case("Add", normal(0, 3), normal(1, 3)),
    Case("Add", normal(2, 1), normal(0)),
    Case("Add", normal(3, 8, dtype="float16"), normal(8, dtype="float16")),
    Case("Sum", X, opset=7),
    Case("Sum", normal(3, 1), normal(4), normal(), opset=8),
    Case("Mean", normal(3, 1), normal(4), normal(2, 1, 1), expected=(normal(3, 1) + normal(4) + normal(2, 1, 1)) / 3),
    Case("Min", X, -X, normal(3, 7, seed=1), opset=7),
    Case("Max", BIG, BIG[::-1] - 1 + (BIG[::-1] == INT64_MIN), opset=12),
    # Logic.
    Case("And", *BITS, opset=7),
    Case("Or", *BITS),
    Case("Xor", *BITS),
    Case("Equal", *BITS, opset=7),
    Case("Not", BITS[0]),
    Case("IsNaN", SPECIAL, opset=9),
    Case("IsNaN", SPECIAL.astype("float16")),
    Case("IsNaN", SPECIAL.astype("float64")),
    Case("Where", BITS[0], normal(3, 1), np.float32(NAN), opset=9),
    Case("Where", BITS[0], BIG, Weight(int64s(2**53 + 3))),
    Case("Where", BITS[0], BITS[1], ~BITS[0]),
    Case("Equal", BIG, Weight(int64s(2**53))),
    # Powers.
    Case("Pow", X, 2.0, opset=7),
    Case("Pow", X, 3.0),
    Case("Pow", X, -2.0),
    Case("Pow", np.abs(X), 0.5),
    Case("Pow", X, whole(7, dtype="int64"), opset=12),
    Case("Pow", floats(-1, 1, -1), int64s(2**24 + 1, INT64_MAX, 2**40), expected=floats(-1, 1, 1)),
    Case("Pow", int64s(3, -3, 7, 2, -1), int64s(39, 3, 0, -1, -3), expected=int64s(3**39, -27, 1, 0, -1)),
    Case("Pow", np.int32([3, 5, 10, 2, 17]), floats(2, 3, 4, 0.5, 0.5)),
    Case("Pow", np.int32([4, 9, 25, 49, 100, 121, 16, 81]), floats(0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 1.5, 0.25)),
    # Casts.
    Case("Cast", floats(-2.9, -0.5, 2.9, 2**31 - 128), to=6, opset=7),
    Case("Cast", floats(-(2**62), 2**40, -3.5), to=7, opset=9),
    Case("Cast", floats(NAN, 0, -0.0, 0.1, INF), to=9, opset=13),
    Case("Cast", BIG, to=6, opset=19),
    Case("Cast", BIG, to=9),
    Case("Cast", BIG, to=11),
    Case("Cast", np.int32([-1, 200, 300, -129]), to=3),
    Case("Cast", np.int8([-1, -128, 5]), to=13),
    Case("Cast", np.uint32([2**32 - 1, 2**31]), to=7),
    Case("Cast", np.uint64([2**64 - 1, 2**63]), to=1),
    # Activations.
    Case("Relu", whole(9, dtype="int8"), opset=14),
    Case("Neg", BIG[:3]),
    Case("Clip", X, opset=7, min=-1.0, max=2.0),
    Case("Clip", X, opset=7, max=0.5),
    Case("Clip", WITH_NAN, np.float32(-1), np.float32(1), opset=11, expected=floats(NAN, -1, 0.5, 1, 1, -1)),
    Case("Clip", X, None, 1.0, opset=12),
    Case("Clip", X, 2.0, 1.0),
    Case("Clip", X),
    Case("Clip", BIG, np.int64(-(2**53)), 2**53),
    Case("Gelu", X),
    Case("Gelu", np.append(X, floats(-100, 100, 1e4)), approximate="tanh"),
    Case("HardSigmoid", X, opset=7),
    Case("HardSigmoid", X, alpha=0.5, beta=0.25, opset=22),
    Case("HardSwish", X, opset=14),
    Case("LeakyRelu", WITH_NAN, opset=7),
    Case("LeakyRelu", X, alpha=-2.0),
    Case("PRelu", normal(2, 3, 5), Weight(normal(3, 1)), opset=7),
    Case("PRelu", whole(3, 5, dtype="int32"), whole(5, dtype="int32"), opset=16),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case: Case) -> None:
    case.check()
