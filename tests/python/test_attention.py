"""Attention, spelled out as exporters write it. In half precision it becomes one kernel."""

from pathlib import Path

import numpy as np
import onnxruntime_ep_pumice as pumice
import pytest
from graph_support import INF, Graph, Weight, assert_close, normal, on_gpu, reference
from provider_support import Array

LOWEST = float(np.finfo(np.float32).min)
# Operands, weights and the result are each rounded to 11 bits, and scores and values are of the order of 1.
TOLERANCE = (4e-3, 4e-3)


def operands(queries: int, keys: int, depth: int, width: int, heads: int = 2, dtype: str = "float32") -> list[Array]:
    shapes = [(queries, depth), (keys, depth), (keys, width)]
    return [normal(2, heads, *shape, seed=seed).astype(np.float16).astype(dtype) for seed, shape in enumerate(shapes)]


def scores(g: Graph, query: object, key: object, depth: int, dtype: str = "float32") -> str:
    return g.Mul(g.MatMul(query, g.Transpose(key, perm=[0, 1, 3, 2])), Weight(np.array(depth**-0.5, dtype)))


def hidden(queries: int, keys: int) -> Array:
    """Row 0 sees nothing, row 1 only the last key, and the others a growing prefix."""
    mask = np.arange(keys) > 7 * np.arange(queries)[:, None]
    mask[0] = True
    mask[1] = np.arange(keys) < keys - 1
    return mask


class Checker:
    def __init__(self, dump: Path) -> None:
        self.dump = dump

    def __call__(self, g: Graph, output: str, *, matches: bool = True, free: object = False, **options: object) -> None:
        source = g.model(output, free)
        actual = on_gpu(source, precision="fp16", **options).run(None, g.inputs)
        assert_close(actual, reference(source, g.inputs), TOLERANCE)
        if pumice.devices()[0].ep_metadata["cooperative_matrix"] == "1":
            assert matches == any("\nattention (" in file.read_text() for file in self.dump.glob("*.ir"))


@pytest.fixture
def check(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Checker:
    """Compares with the CPU provider, and reads from the dump whether the Attention kernel ran."""
    monkeypatch.setenv("PUMICE_DUMP", str(tmp_path))
    return Checker(tmp_path)


@pytest.mark.parametrize("sizes", [(1, 77, 16, 16), (37, 5, 13, 21), (9, 33, 8, 72)], ids=str)
def test_odd_lengths_and_heads(sizes: tuple[int, int, int, int], check: Checker) -> None:
    g = Graph()
    query, key, value = operands(*sizes)
    check(g, g.MatMul(g.Softmax(scores(g, query, key, sizes[2])), value))


def test_a_row_masked_by_minus_infinity_is_nan(check: Checker) -> None:
    g = Graph()
    query, key, value = operands(12, 70, 8, 8)
    masked = g.Where(hidden(12, 70), -INF, scores(g, query, key, 8))
    check(g, g.MatMul(g.Softmax(masked), value))


def test_a_model_that_replaces_those_nans(check: Checker) -> None:
    g = Graph()
    query, key, value = operands(12, 70, 8, 8)
    weights = g.Softmax(g.Add(scores(g, query, key, 8), np.where(hidden(12, 70), -INF, 0).astype(np.float32)))
    check(g, g.MatMul(g.Where(g.IsNaN(weights), 0.0, weights), value))


@pytest.mark.parametrize("matches", [True, False])
@pytest.mark.parametrize("mask_is_input", [False, True])
def test_a_row_masked_by_the_lowest_float_is_uniform(mask_is_input: bool, matches: bool, check: Checker) -> None:
    g = Graph()
    query, key, value = operands(12, 70, 8, 8)
    mask = hidden(12, 70)
    bias = mask * np.float32(LOWEST) if mask_is_input else g.Mul(g.Cast(mask, to=1), LOWEST)
    output = g.MatMul(g.Softmax(g.Add(scores(g, query, key, 8), bias)), value)
    check(g, output, matches=matches, disable_metacommands=not matches)


def test_grouped_heads_with_free_lengths(check: Checker) -> None:
    g = Graph()

    def repeated(x: Array) -> str:
        return g.Reshape(g.Expand(g.Unsqueeze(x, [2]), [1, 1, 3, 1, 1]), [2, 6, -1, 8])

    query = g.name(operands(5, 1, 8, 8, heads=6)[0])
    key, value = map(repeated, operands(1, 41, 8, 8)[1:])
    heads = g.MatMul(g.Softmax(scores(g, query, key, 8)), value)
    output = g.Reshape(g.Transpose(heads, perm=[0, 2, 1, 3]), [0, 0, -1])
    check(g, output, free={"x0": [2, 6, "queries", 8], "x1": [2, 2, "keys", 8], "x2": [2, 2, "keys", 8]})


def test_a_half_precision_model_with_a_single_precision_softmax(check: Checker) -> None:
    g = Graph()
    query, key, value = operands(7, 9, 16, 8, dtype="float16")
    weights = g.Softmax(g.Cast(scores(g, query, key, 16, "float16"), to=1))
    check(g, g.MatMul(g.Cast(weights, to=10), value))


def test_a_softmax_over_the_queries_is_not_attention(check: Checker) -> None:
    g = Graph()
    query, key, value = operands(8, 8, 8, 8)
    check(g, g.MatMul(g.Softmax(scores(g, query, key, 8), axis=2), value), matches=False)


def test_extra_scores_do_not_make_the_kernel_read_extra_keys(check: Checker) -> None:
    g = Graph()
    query, key, _ = operands(8, 8, 8, 8)
    padded = g.Concat(scores(g, query, key, 8), normal(2, 2, 8, 1), axis=3)
    check(g, g.MatMul(g.Softmax(padded), normal(2, 2, 9, 8)), matches=False)
