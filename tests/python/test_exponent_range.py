"""fp32 means fp32: no path may trade its range or its 24 bits for speed."""

import numpy as np
import pytest
from graph_support import Graph, Weight, normal, on_gpu


@pytest.mark.parametrize("op", ["MatMul", "Conv"])
def test_products_are_accurate_over_the_whole_exponent_range(op: str) -> None:
    # Each row has a scale of its own. The results stay clear of the subnormals, which a GPU may flush.
    exponents = np.arange(-110, 121, 5)
    x = (normal(len(exponents), 300) * 2.0 ** exponents[:, None]).astype(np.float32)
    weight = normal(300, 40)
    g = Graph()
    y = g.MatMul(x, Weight(weight)) if op == "MatMul" else g.Conv(x[:, :, None], Weight(weight.T[:, :, None].copy()))

    (actual,) = on_gpu(g.model(y, False)).run(None, g.inputs)

    exact = x.astype(np.float64) @ weight.astype(np.float64)
    errors = np.linalg.norm(actual.reshape(exact.shape) - exact, axis=1) / np.linalg.norm(exact, axis=1)
    assert errors.max() < 1e-6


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
