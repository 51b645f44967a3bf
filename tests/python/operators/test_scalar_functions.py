"""Scalar functions over their whole range, against NumPy in higher precision."""

import math

import numpy as np
import pytest

from support.graphs import EXACT, INF, NAN, Case, Graph, int64s

FUNCTIONS = {
    **{name: getattr(np, name.lower()) for name in ["Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh", "Exp", "Log"]},
    **{f"A{name}": getattr(np, f"arc{name}") for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    "Erf": np.vectorize(math.erf),
    "Softplus": lambda x: np.logaddexp(x, 0),
}


def wide_range(dtype: str) -> np.ndarray:
    most = np.finfo(dtype).maxexp - 4
    sizes = [np.exp2(np.linspace(-most, most, 300)), np.linspace(0, 4, 301), 1 + np.geomspace(1e-7, 0.1, 20)]
    sizes = np.concatenate([*sizes, 1 - np.geomspace(1e-7, 0.1, 20), np.linspace(4, 80, 40), [np.pi, INF, NAN]])
    return np.concatenate([sizes, -sizes]).astype(dtype)


@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-5), ("float64", 1e-13)])
@pytest.mark.parametrize("op", FUNCTIONS)
def test_function(op: str, dtype: str, error: float) -> None:
    x = wide_range(dtype)
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[op](x.astype(np.longdouble)).astype(dtype)
    # The sine of the float64 nearest to pi is 1e-16, which is known here to 1e-22.
    near_zero = 1e-21 if op in ("Sin", "Tan") else np.finfo(dtype).tiny
    Case(op, x, expected=expected).check(tolerance=(error, near_zero), free=[False])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_remainders_are_exact(dtype: str) -> None:
    a = np.array([5.3, -5.3, 6, 1e30, -3e37, 1e-20, 0, INF, NAN], dtype)[:, None]
    b = np.array([3, -3, 0.1, 1e-25, 7e29, 0, INF, -INF], dtype)
    with np.errstate(all="ignore"):
        Case("Mod", a, b, fmod=1, expected=np.fmod(a, b)).check(tolerance=EXACT, free=[False])
        Case("Mod", a, b, opset=28, expected=np.mod(a, b)).check(tolerance=EXACT, free=[False])


def test_powers_of_doubles() -> None:
    a, b = np.array([-2, -1, 0, 0.3, 1, 10, INF, NAN])[:, None], np.array([-3, -0.5, 0, 2, 2.5, 101, INF, NAN])
    with np.errstate(all="ignore"):
        Case("Pow", a, b, expected=a**b).check(tolerance=(1e-13, 0), free=[False])


def test_a_quotient_that_is_rounded_is_exact() -> None:
    divisors = np.arange(1, 400, dtype=np.float32)
    multiples = divisors * np.arange(1, 60, dtype=np.float32)[:, None]
    g = Graph()
    by_constant = g.Cast(g.Div(49 * divisors, 49.0), to=7)
    g.check(
        [g.Floor(g.Div(multiples, divisors)), g.Round(g.Div(multiples, 2 * divisors)), by_constant], tolerance=EXACT
    )


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32", "int64", "uint64"])
def test_bit_operations(dtype: str) -> None:
    limits = np.iinfo(dtype)
    a = np.array([limits.min, limits.max, limits.max // 3, 5, limits.min + 7], dtype)[:, None]
    b = np.array([0, 1, limits.bits - 1, limits.bits, 100, limits.min], dtype)
    g = Graph(28)
    x, y = g.name(a), g.name(b)
    outputs = [g.BitwiseAnd(x, y), g.BitwiseOr(x, y), g.BitwiseXor(x, y), g.BitwiseNot(x)]
    outputs += [g.BitShift(x, y, direction="LEFT"), g.BitShift(x, y, direction="RIGHT")]
    g.check(outputs, [a & b, a | b, a ^ b, ~a, a << b, a >> b], free=[False])


def test_integer_norms_round_down_exactly() -> None:
    x = np.stack([int64s(3, 4), int64s(2**31, 0), int64s(2**31 - 1, 65535), int64s(0, 0), int64s(1, -1)])
    expected = int64s(*(math.isqrt(int(a) ** 2 + int(b) ** 2) for a, b in x))
    Case("ReduceL2", x, [1], keepdims=0, expected=expected).check()
