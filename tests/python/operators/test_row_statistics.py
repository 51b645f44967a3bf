"""Arg-extrema, running sums, composite reductions, and the norms over channels."""

import numpy as np
import pytest

from support.graphs import INF, NAN, Case, counting, int64s, normal, whole
from support.sessions import floats

TIES = whole(3, 300, 4)
ROWS = floats(1, NAN, 2, INF, INF, 1, -INF, -INF, -INF, 1000, 999, -1000).reshape(4, 3)
IMAGE = normal(2, 12, 5, 3)


def group_norm(x, groups, scale, bias):
    rows = x.astype(np.float64).reshape(len(x), groups, -1)
    y = (rows - rows.mean(-1, keepdims=True)) / np.sqrt(rows.var(-1, keepdims=True) + 1e-5)
    return np.float32(y.reshape(x.shape) * scale[:, None, None] + bias[:, None, None])


CASES = [
    Case("ArgMax", TIES, axis=1, opset=7),
    Case("ArgMax", TIES, axis=-2, keepdims=0, select_last_index=1),
    Case(
        "ArgMin",
        whole(5, 9, dtype="int8", most=127),
        axis=1,
        expected=whole(5, 9, dtype="int8", most=127).argmin(1, keepdims=True),
    ),
    Case("ArgMin", 2**55 - counting(2, 7, dtype="int64"), axis=1, keepdims=0, expected=int64s(6, 6)),
    Case("ArgMax", ROWS, axis=1, keepdims=0, expected=ROWS.argmax(1)),
    Case("ArgMax", normal(1, 3)),
    Case("CumSum", TIES, 1, opset=11),
    Case("CumSum", TIES, np.int64(-2), exclusive=1, reverse=1),
    Case("CumSum", 2**55 + counting(1, 5, dtype="int64"), 0, exclusive=1),
    Case("CumSum", whole(0, 3), 0),
    Case("ReduceL1", whole(4, 9, dtype="int32"), axes=[1], opset=7),
    Case("ReduceL2", normal(4, 9), [0]),
    Case("ReduceL2", np.full((2, 100), 300, np.float16), [1], expected=np.full((2, 1), 3000, np.float16)),
    Case("ReduceSumSquare", whole(4, 9), keepdims=0),
    Case("ReduceLogSum", np.abs(normal(4, 9)), [-1]),
    Case("ReduceLogSumExp", ROWS, [1], keepdims=0, expected=floats(NAN, INF, -INF, 1000.3132617)),
    Case("ReduceLogSumExp", normal(2, 0), [1], keepdims=0, expected=floats(-INF, -INF)),
    Case("InstanceNormalization", normal(2, 3, 7), normal(3), normal(3, seed=1), epsilon=0.01, opset=7),
    Case(
        "GroupNormalization",
        IMAGE,
        normal(12),
        normal(12, seed=1),
        num_groups=3,
        expected=group_norm(IMAGE, 3, normal(12), normal(12, seed=1)),
    ),
    Case(
        "GroupNormalization",
        IMAGE,
        normal(3),
        normal(3, seed=1),
        num_groups=3,
        opset=18,
        expected=group_norm(IMAGE, 3, normal(3).repeat(4), normal(3, seed=1).repeat(4)),
    ),
    Case("RMSNormalization", normal(2, 3, 9), normal(9), axis=1, opset=23),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_operator(case: Case) -> None:
    case.check()
