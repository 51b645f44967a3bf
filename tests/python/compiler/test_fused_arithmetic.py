"""Fusion keeps a model's arithmetic: one value for all readers, no regrouping, and exact results where they show."""

from collections.abc import Callable

import numpy as np
import pytest
from onnx import TensorProto

from support.graphs import EXACT, INF, NAN, Case, Graph, Weight, assert_close, counting, normal, on_gpu, whole

LOWEST = float(np.finfo(np.float32).min)
Formula = Callable[[Graph, str, Callable[[float], str]], str]

# Each is inexact in a narrow type. `constant` gives a number of that type.
INEXACT: dict[str, Formula] = {
    "quotient": lambda g, x, constant: g.Div(x, constant(0.7)),
    "power": lambda g, x, constant: g.Exp(x),
    "long formula": lambda g, x, constant: g.Mul(g.Tanh(g.Add(x, constant(0.3))), x),
    "product": lambda g, x, constant: g.MatMul(x, g.Transpose(x)),
    "sum": lambda g, x, constant: g.CumSum(x, 1),
}
# Each gives, in the shape of its argument, some element of it for every row.
PICKS: dict[str, Callable[[Graph, str], str]] = {
    "top-k": lambda g, a: g.Slice(g.TopK(a, [5], outputs=2)[0], [-1], [5], [1]),
    "maximum": lambda g, a: g.ReduceMax(a, [1]),
    "masked maximum": lambda g, a: g.ReduceMax(g.Add(a, np.zeros(24, np.float16)), [1]),
    "gather": lambda g, a: g.GatherElements(a, g.ArgMin(a, axis=1), axis=1),
    "concat": lambda g, a: g.Neg(g.ReduceMin(g.Concat(g.Neg(a), g.Neg(a), axis=1), [1])),
}


@pytest.mark.parametrize("pick", PICKS)
@pytest.mark.parametrize("formula", INEXACT)
@pytest.mark.parametrize("shows_pick", [False, True])
def test_a_half_equals_its_own_copy(formula: str, pick: str, shows_pick: bool) -> None:
    g = Graph()
    a = INEXACT[formula](g, g.name(normal(24, 24, dtype="float16")), lambda value: g.name(Weight(np.float16(value))))
    picked = PICKS[pick](g, a)
    found = g.ReduceMax(g.Cast(g.Equal(a, picked), to=TensorProto.INT32), [1])
    outputs = [found, picked] if shows_pick else [found]
    assert on_gpu(g.model(outputs, False)).run(None, g.inputs)[0].all()


@pytest.mark.parametrize("to", [TensorProto.FLOAT16, TensorProto.BFLOAT16])
def test_a_narrow_value_less_its_maximum_reaches_zero(to: int) -> None:
    g = Graph()
    a = g.Mul(g.Cast(normal(16, 40), to=to), g.Cast(normal(40, seed=1), to=to))
    below = g.Cast(g.Sub(a, g.TopK(a, [1], outputs=2)[0] if to == TensorProto.FLOAT16 else g.ReduceMax(a, [1])), to=1)
    np.testing.assert_array_equal(on_gpu(g.model(below, False)).run(None, g.inputs)[0].max(1), 0)


def test_halves_are_rounded_on_their_way_to_a_cut() -> None:
    x, tenth = counting(2000, dtype="float16"), np.float16(0.1)
    g = Graph()
    g.check(g.Floor(g.Mul(g.Mul(x, Weight(tenth)), Weight(np.float16(10)))), [np.floor(x * tenth * np.float16(10))])


def test_a_shared_sum_of_halves_does_not_overflow() -> None:
    g = Graph()
    x = g.name(np.full((2, 512), 200, np.float16))
    total = g.ReduceSum(x, [1])
    g.check(g.Add(g.Div(x, total), g.Div(g.Abs(x), total)), [np.full((2, 512), 1 / 256, np.float16)])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nodes_are_not_regrouped_or_contracted(dtype: str) -> None:
    g = Graph()
    real = np.dtype(dtype).type
    x = np.concatenate([normal(60, dtype=dtype), real([-1, 0, 1, 1e30])])
    tiny, huge, third = real(1e-20), real(np.finfo(dtype).max), real(1 / 3)
    name, weight = g.name(x), lambda value: Weight(real(value))
    with np.errstate(all="ignore"):
        formulas = {
            g.Add(g.Add(name, weight(1)), weight(tiny)): x + real(1) + tiny,
            g.Sub(g.Add(name, weight(1e20)), weight(1e20)): x + real(1e20) - real(1e20),
            g.Mul(g.Mul(name, weight(huge)), weight(tiny)): x * huge * tiny,
            g.Mul(g.Mul(name, weight(third)), weight(3)): x * third * real(3),
            g.Add(g.Mul(name, weight(third)), g.Mul(name, weight(-third))): np.zeros_like(x),
            g.Add(g.Mul(name, name), g.Neg(name)): x * x - x,
            g.Mul(g.Add(name, weight(third)), weight(7)): (x + third) * real(7),
        }
    g.check(list(formulas), list(formulas.values()), tolerance=EXACT)


@pytest.mark.parametrize("is_output", [False, True])
@pytest.mark.parametrize(("size", "first", "second"), [(1e36, 4e36, 1e12), (1e-30, 1e-35, 1e-20), (1e37, 3e38, 0.1)])
def test_divisions_by_constants_are_not_merged(size: float, first: float, second: float, is_output: bool) -> None:
    g = Graph()
    y = g.Div(g.Div(counting(4, 8) * np.float32(size), first), second)
    g.check(y if is_output else g.MatMul(y, Weight(np.eye(8, dtype="f"))), tolerance=(1e-6, 0))


def test_quotients_of_tiny_and_huge_values_are_correctly_rounded() -> None:
    a, b = np.meshgrid(*[np.float32(1.37 * 10.0 ** np.arange(-37, 38, 2))] * 2)
    with np.errstate(all="ignore"):
        is_normal = (a / b > 1e-30) & (a / b < 1e37)
    Case("Div", a[is_normal], b[is_normal]).check(tolerance=EXACT)


def test_a_division_is_not_merged_into_the_product_before_it() -> None:
    g = Graph()
    g.check(g.Div(g.MatMul(counting(12, 16), Weight(counting(16, 64) + 1)), 1e30), tolerance=(1e-6, 0))


@pytest.mark.parametrize("op", ["Exp", "Sigmoid", "Tanh", "Erf"])
def test_a_mask_is_not_merged_into_a_function(op: str) -> None:
    g = Graph()
    g.check(g.add(op, g.Mul(g.Sub(1.0, np.float32([1, 0, 1, 0])), LOWEST)))


def test_adding_zero_clears_the_sign_of_zero() -> None:
    g = Graph()
    zeros = g.name(np.float32([-0.0, 0]))
    g.check([g.Reciprocal(g.Add(zeros, 0.0)), g.Reciprocal(g.Sub(zeros, -0.0))], [np.float32([INF, INF])] * 2)


def test_a_sum_adds_the_rounded_products_of_another_node() -> None:
    g = Graph()
    x = normal(50, 1) * np.float32([1, -1])
    g.check(g.ReduceSum(g.Mul(x, normal(50, 1, seed=1)), [1]), [np.zeros((50, 1), "f")], tolerance=EXACT)


def test_a_scale_before_a_product_prevents_its_overflow() -> None:
    g = Graph()
    scaled = g.Div(g.Abs(np.full((4, 8), 1e37, "f")), 256.0)
    g.check(g.MatMul(scaled, Weight(np.full((8, 8), 100, "f"))))


def test_functions_have_the_same_bits_fused_or_not() -> None:
    g = Graph()
    x = g.Mul(normal(1000), 3.0)
    size = g.Add(g.Abs(x), 0.1)
    parts = [g.Add(g.Erf(x), 1.0), g.Exp(g.Log(size)), g.Tanh(g.Mul(x, 0.3)), g.Sin(x), g.Reciprocal(g.Sqrt(size))]
    outputs = [g.Mul(part, 1.7) for part in [*parts, g.Softplus(x), g.Gelu(x), g.Pow(size, x)]]
    fused, unfused = (on_gpu(g.model(outputs, False), disable_graph_fusion=off) for off in (False, True))
    assert_close(fused.run(None, g.inputs), unfused.run(None, g.inputs), EXACT)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_powers_that_can_be_held_are_exact(dtype: str) -> None:
    roots = np.arange(1, 64, dtype=dtype)
    pairs = [(roots**4, 0.25, roots), (roots**4, 0.75, roots**3), (roots**2, 1.5, roots**3), (roots**2, 0.5, roots)]
    pairs += [(2.0, roots * 2 - 1, 2 ** (roots * 2 - 1)), (4.0, -roots / 2, 0.5**roots), (-2.0, roots, (-2) ** roots)]
    if dtype == "float64":
        pairs.append((3.0, 33.0, np.full(63, float(3**33))))
    base, exponent, power = (
        np.concatenate([np.broadcast_to(pair[i], 63) for pair in pairs], dtype=dtype) for i in range(3)
    )
    Case("Pow", base, exponent, expected=power).check(tolerance=EXACT)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_other_powers_are_within_an_ulp(dtype: str) -> None:
    base = np.concatenate([np.exp(4 * normal(500, dtype=dtype)), 1 + normal(500, dtype=dtype) / 1000])
    exponent = np.concatenate([normal(500, dtype=dtype, seed=1) * 1.5, normal(500, dtype=dtype, seed=1) * 5000])
    exact = np.power(base.astype(np.longdouble), exponent.astype(np.longdouble))
    Case("Pow", base, exponent, expected=exact.astype(dtype)).check(tolerance=(float(np.finfo(dtype).eps), 0))


def test_powers_at_the_ends_of_the_range() -> None:
    values = np.float32([0, -0.0, 1, -1, 0.5, -0.5, 2.5, -3, 40, 41, 1e30, -1e30, INF, -INF, NAN])
    base, exponent = np.meshgrid(values, values)
    with np.errstate(all="ignore"):
        Case("Pow", base, exponent, expected=np.power(base, exponent)).check()


def test_an_integer_to_a_fractional_power() -> None:
    squares = np.arange(2, 2000, dtype=np.int64) ** 2
    Case("Pow", np.concatenate([squares, squares - 1, [20_000_001**2]]), 0.5).check()
    Case("Pow", np.int32([257**2, 299**2]), 1.5, expected=np.int32([257**3, 299**3])).check()


WHOLE = counting(1, 1999) + 1
EXACT_FUNCTIONS: dict[str, Callable[[Graph], str]] = {
    "root": lambda g: g.Sqrt(WHOLE**2),
    "quotient": lambda g: g.Div(WHOLE * 49, np.full_like(WHOLE, 49)),
    "length": lambda g: g.ReduceL2(WHOLE * np.float32([[3 / 4], [1]]), [0]),
    "sum of quotients": lambda g: g.ReduceSum(g.Div(WHOLE * np.float32([[41], [82]]), np.float32([[41]])), [0]),
    "direction": lambda g: g.LpNormalization(WHOLE, axis=0),
    "octave": lambda g: g.Div(g.Log(np.float32(2 ** counting(1, 31))), float(np.log(2))),
}


@pytest.mark.parametrize("function", EXACT_FUNCTIONS)
def test_what_is_cut_or_compared_is_exact(function: str) -> None:
    g = Graph()
    value = EXACT_FUNCTIONS[function](g)
    nearest = g.Round(value)
    g.check(
        [g.Cast(value, to=TensorProto.INT64), g.Less(value, nearest), g.Sign(g.Sub(value, nearest))], tolerance=EXACT
    )


def test_roots_quotients_and_logarithms_that_leave_the_graph_are_correctly_rounded() -> None:
    """A node on the CPU, or a later stage, may cut them."""
    x, y = np.exp(20 * normal(1000)).clip(1e-30, 1e30), 1 + np.abs(whole(1000, most=100))
    g = Graph()
    outputs = [g.Sqrt(x), g.Div(y * 7, y), g.Log(x)]
    *algebraic, logarithm = on_gpu(g.model(outputs, False)).run(None, g.inputs)
    assert_close(algebraic, [np.sqrt(x), y * 7 / y], EXACT)
    # It has 34 bits before it is rounded, so within 2^-10 of a tie it may go either way.
    ulps = np.abs(logarithm - np.log(x.astype(np.float64))) / np.spacing(np.abs(logarithm))
    assert ulps.max() <= 0.5 + 2**-10
