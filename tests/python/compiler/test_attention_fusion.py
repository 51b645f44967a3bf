"""Attention, spelled out as exporters write it. It becomes one kernel."""

import numpy as np
import pytest

from support.attention import LOWEST, TOLERANCES, hidden, operands, scores
from support.graphs import INF, Graph, assert_close, normal, reference, unoptimized
from support.plans import dispatches_of, gemm_strategy
from support.sessions import Array, gpu_only, traced


class Checker:
    def __init__(self, precision: str) -> None:
        self.precision = precision

    def __call__(self, g: Graph, output: str, *, matches: bool = True, free: object = False, **options: object) -> None:
        source = g.model(output, free)
        session, trace = traced(source, unoptimized(gpu_only()), precision=self.precision, **options)
        actual = session.run(None, g.inputs)
        precision = "fp16" if actual[0].dtype == np.float16 else self.precision
        assert_close(actual, reference(source, g.inputs), TOLERANCES[precision])
        (program,) = trace.read()["programs"]
        # Attention keeps its operands in fp16 only for the matrix units.
        is_half = (
            precision == "fp16" and not options.get("disable_metacommands") and "simt" not in gemm_strategy("fp16")
        )
        operand_types = [dispatch["operands"] for dispatch in dispatches_of(program, "attention")]
        assert operand_types == (["float16" if is_half else "float32"] if matches else [])


@pytest.fixture(params=TOLERANCES)
def check(request: pytest.FixtureRequest) -> Checker:
    """Compares with the CPU provider, and reads from the trace whether the attention kernel ran."""
    return Checker(request.param)


@pytest.mark.parametrize(
    "sizes", [(1, 77, 16, 16), (37, 5, 13, 21), (9, 33, 8, 72), (70, 70, 128, 100), (20, 9, 2, 1)], ids=str
)
def test_odd_lengths_and_heads(sizes: tuple[int, int, int, int], check: Checker) -> None:
    g = Graph()
    query, key, value = operands(*sizes)
    check(g, g.MatMul(g.Softmax(scores(g, query, key, sizes[2])), value))


@pytest.mark.parametrize(("depth", "width"), [(0, 8), (8, 0)])
def test_empty_heads(depth: int, width: int, check: Checker) -> None:
    g = Graph()
    query, key, value = operands(5, 9, depth, width)
    check(g, g.MatMul(g.Softmax(scores(g, query, key, 8)), value), matches=False)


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


@pytest.mark.parametrize(
    ("depth", "fused", "on_matrix_units"),
    [(8, True, True), (8, True, False), (520, False, True)],
    ids=["fused", "fused without matrix units", "heads too large to fuse"],
)
@pytest.mark.parametrize("mask_is_input", [False, True])
def test_a_row_masked_by_the_lowest_float_is_uniform(
    mask_is_input: bool, depth: int, fused: bool, on_matrix_units: bool, check: Checker
) -> None:
    g = Graph()
    query, key, value = operands(12, 70, depth, 8)
    mask = hidden(12, 70)
    bias = mask * np.float32(LOWEST) if mask_is_input else g.Mul(g.Cast(mask, to=1), LOWEST)
    output = g.MatMul(g.Softmax(g.Add(scores(g, query, key, depth), bias)), value)
    check(g, output, matches=fused, disable_metacommands=not on_matrix_units)


@pytest.mark.parametrize("queries", [3, 40])
def test_a_mask_that_is_scaled_too_cancels_exactly(queries: int, check: Checker) -> None:
    g = Graph()
    query, key, value = operands(queries, 70, 8, 8)
    products = g.MatMul(query, g.Transpose(key, perm=[0, 1, 3, 2]))
    scaled = g.Mul(g.Add(products, g.Mul(g.Cast(hidden(queries, 70), to=1), LOWEST)), 0.3)
    check(g, g.MatMul(g.Softmax(scaled), value))


@pytest.mark.parametrize("queries", [2, 33])
def test_fp32_is_accurate_over_many_keys_and_at_any_scale(queries: int) -> None:
    query, key, value = operands(queries, 3000, 16, 8, heads=1)
    reach = np.float32(2.0) ** np.linspace(-100, 100, 16).round().astype(np.float32)
    query, key, value = query * reach, key / reach, np.abs(value) * reach[::2]
    weights = np.exp(query.astype(float) @ key.astype(float).mT / 4)
    exact = weights / weights.sum(-1, keepdims=True) @ value
    g = Graph()
    output = g.MatMul(g.Softmax(scores(g, query, key, 16)), value)
    g.check(output, [exact.astype(np.float32)], tolerance=(3e-6, 0), free=[False])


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
