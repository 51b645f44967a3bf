"""fp32 means fp32: no path may trade its range or its 24 bits for speed."""

import numpy as np
import pytest

from support.devices import on_devices
from support.graphs import EXACT, INF, NAN, Case, Graph, Weight, normal, on_gpu, whole
from support.plans import gemm_strategy, plan_of, strategies_in
from support.sessions import Array

# The emulated devices multiply with bf16x3, in different tiles.
on_each_strategy = on_devices("default", "emulated_mma,few_units", "emulated_mma,many_units")


def run(g: Graph, output: str) -> Array:
    (actual,) = on_gpu(g.model(output, False)).run(None, g.inputs)
    assert strategies_in(plan_of(g, output)) == {gemm_strategy("fp32")}
    return actual


def product(x: Array, weight: Array) -> Array:
    g = Graph()
    return run(g, g.MatMul(x, Weight(weight)))


def scaled(values: Array, exponents: Array | int) -> Array:
    return (values * 2.0**exponents).astype(np.float32)


def clear_of_zero(*shape: int, seed: int = 0) -> Array:
    """Magnitudes from 1 to 2, with all 24 bits in use."""
    random = np.random.default_rng(seed)
    return (random.uniform(1, 1.999, shape) * random.choice([-1, 1], shape)).astype(np.float32)


@on_each_strategy
@pytest.mark.parametrize("op", ["MatMul", "Conv"])
def test_gemms_are_accurate_over_the_whole_exponent_range(op: str) -> None:
    # Each row has a scale of its own. The results stay clear of the subnormals, which a GPU may flush.
    exponents = np.arange(-110, 121, 5)
    x = scaled(normal(len(exponents), 300), exponents[:, None])
    weight = normal(300, 40)
    g = Graph()
    y = g.MatMul(x, Weight(weight)) if op == "MatMul" else g.Conv(x[:, :, None], Weight(weight.T[:, :, None].copy()))

    actual = run(g, y)

    exact = x.astype(np.float64) @ weight.astype(np.float64)
    errors = np.linalg.norm(actual.reshape(exact.shape) - exact, axis=1) / np.linalg.norm(exact, axis=1)
    assert errors.max() < 1e-6


@on_each_strategy
@pytest.mark.parametrize("reach", [20, 100, 126])
def test_tiny_operands_count_beside_huge_ones(reach: int) -> None:
    exponents = np.linspace(-reach, reach, 64).round()
    x, weight = scaled(clear_of_zero(9, 64), exponents), scaled(clear_of_zero(64, 36, seed=1), -exponents[:, None])
    exact = x.astype(np.float64) @ weight.astype(np.float64)
    assert np.abs(product(x, weight) - exact).max() < 1e-6 * np.abs(exact).max()


@on_each_strategy
def test_every_bit_passes_through_a_permutation() -> None:
    values = scaled(clear_of_zero(254, 40), np.arange(-126, 128)[:, None])
    permutation = np.eye(40, dtype=np.float32)[::-1].copy()
    np.testing.assert_array_equal(product(values, permutation), values[:, ::-1])
    np.testing.assert_array_equal(product(permutation, values.T.copy()), values.T[::-1])


def test_a_long_sum_does_not_drift() -> None:
    """Matrix units truncate, which over thousands of terms of one sign would add up."""
    x, weight = np.abs(clear_of_zero(5, 4096)), np.abs(clear_of_zero(4096, 32, seed=1))
    ratios = product(x, weight) / (x.astype(np.float64) @ weight.astype(np.float64))
    assert abs(ratios.mean() - 1) < 3e-7


@on_each_strategy
@pytest.mark.parametrize("k", [40, 1100])
def test_infinities_and_nans_reach_only_their_own_sums(k: int) -> None:
    x, weight = whole(21, k), whole(k, 37, seed=1)
    x[2, 5], x[20, -1], x[7, 0], x[7, 1], x[11, 3] = INF, -INF, INF, INF, NAN
    weight[9, 36], weight[-2, 4] = -INF, NAN
    with np.errstate(invalid="ignore"):
        expected = (x[:, :, None] * weight).sum(axis=1)
    case = Case("MatMul", x, Weight(weight), expected=expected)
    case.check(tolerance=EXACT)
    assert strategies_in(plan_of(*case.build())) == {gemm_strategy("fp32")}


@pytest.mark.parametrize("length", [7, 5000])
def test_a_scaled_mask_cancels_exactly(length: int) -> None:
    """Fused with the scale, x - max(x) would leave the product's rounding error, which is near 1e30 here."""
    g = Graph()
    scaled = g.Mul(np.full((2, length), np.finfo("f").min), 0.1)
    spelled_out = g.Exp(g.Sub(scaled, g.ReduceMax(scaled, [1])))
    g.check([g.Softmax(scaled), spelled_out], [np.full((2, length), 1 / length, "f"), np.ones((2, length), "f")])


@pytest.mark.parametrize("length", [7, 5000])
def test_the_largest_of_a_formula_is_found_again(length: int) -> None:
    x = np.random.default_rng(0).permuted(np.tile(np.arange(length, dtype="f"), (50, 1)), axis=1) + np.float32(1 / 3)
    g = Graph()
    g.check(g.ArgMax(g.Add(g.Mul(x, 0.7), normal(50, 1)), axis=1, keepdims=0), [x.argmax(axis=1)])
