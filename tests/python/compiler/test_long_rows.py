"""Rows that are long enough to be cut into parts, and transpositions that are large enough to be tiled."""

import numpy as np
import pytest

from support.graphs import EXACT, INF, Case, Graph, assert_runs_match, counting, normal, on_gpu, whole
from support.plans import plan_of

LONG = whole(2, 140_001)

CASES = [
    Case("ReduceSum", LONG, [1]),
    Case("ReduceSum", whole(40_000, 3, dtype="int64") << 40, [0], keepdims=0),
    Case("ReduceMax", -np.abs(whole(3, 37, 1000)) - 1, [1, 2]),
    Case("ReduceMax", np.full(33_000, -INF, np.float32), expected=np.float32([-INF])),
    Case("ArgMax", whole(140_001, most=90_000), select_last_index=1),
    Case("CumSum", LONG[:, :40_001], 1),
    Case("CumSum", whole(20_000, 2, dtype="int64") << 40, 0, reverse=1, exclusive=1),
    Case("CumSum", whole(700, 3), -1, exclusive=1),
    Case("CumProd", np.sign(LONG[0, :17_000] + 0.5), 0, reverse=1, opset=26),
    Case("Transpose", counting(70, 132)),
    Case("Transpose", counting(2, 33, 3, 45, dtype="int64"), perm=[0, 3, 2, 1]),
    Case("Transpose", whole(72, 65, most=999, dtype="float16")),
    Case("MatMul", whole(5, 1100, most=1000, dtype="int32"), whole(1100, 9, most=1000, dtype="int32")),
    Case("MatMul", whole(5, 7, dtype="int64") << 40, whole(7, 3, dtype="int64")),
    Case("MatMul", whole(5, 7, dtype="float64") * 2**30 + 1, whole(7, 3, dtype="float64")),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_exact(case: Case) -> None:
    case.check(tolerance=EXACT)


def test_rows_of_several_reductions() -> None:
    x = normal(1, 4, 260, 261)
    groups = x.reshape(2, -1).astype(float)
    normalized = ((groups - groups.mean(1, keepdims=True)) / np.sqrt(groups.var(1, keepdims=True) + 1e-5)).astype("f")
    ones = np.ones(4, np.float32)
    Case("GroupNormalization", x, ones, 0 * ones, num_groups=2, expected=normalized.reshape(x.shape)).check()
    weights = np.exp(LONG.astype(float))
    Case("Softmax", LONG, expected=(weights / weights.sum(1, keepdims=True)).astype("f")).check(tolerance=(1e-5, 0))


def test_one_session_takes_short_and_long_rows() -> None:
    g = Graph()
    source = g.model(g.ReduceSum(whole(2, 3), [1]), True)
    assert_runs_match(on_gpu(source), source, *([whole(2, n)] for n in (5, 32_768, 100_003, 9, 32_767)))


def test_a_row_of_short_axes_is_cut_along_several() -> None:
    g = Graph()
    total = g.ReduceSum(whole(20, 24, 28, 32))
    assert plan_of(g, total)["dispatches"][0]["kept"] == [3, 28]
    source = g.model(total, True)
    shapes = [(20, 24, 28, 32), (3, 2, 7001, 5), (5, 9001, 2, 3), (2, 3, 2, 4099)]
    assert_runs_match(on_gpu(source), source, *([whole(*shape)] for shape in shapes))
