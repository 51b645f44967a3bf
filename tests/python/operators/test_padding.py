"""Operators that extend, mask or spread a tensor by position."""

import numpy as np
import pytest

from support.graphs import EXACT, Case, Graph, assert_runs_match, counting, int64s, on_gpu, whole

X = counting(2, 3, 4)

CASES = [
    Case("Pad", X, pads=[0, 1, 2, 1, 0, 3], value=1.5, opset=7),
    Case("Pad", X, [0, -1, 2, 0, 2, -3], np.float32(7), opset=11),
    Case("Pad", counting(3, 4, dtype="int64") + 2**55, int64s(2, 1), np.int64(-(2**60)), [-1]),
    Case("Pad", X > 5, [1, 0, 0, 0, 0, 1]),
    Case("Pad", counting(0, 3), [1, 0, 1, 1], np.float32(2)),
    Case("Pad", X, [0, 2, 3, 1, 1, 0], mode="reflect"),
    Case("Pad", X, [0, 0, -1, 0, 0, 2], mode="reflect"),
    Case("Pad", X, [0, 7, 0, 0, 8, 0], mode="reflect", expected=np.pad(X, [(0, 0), (7, 8), (0, 0)], "reflect")),
    Case("Pad", X[:1], [2, 0, 5, 1, -1, 0], mode="edge"),
    Case("Pad", X, [0, 4, 1, 0, 7, 2], mode="wrap", expected=np.pad(X, [(0, 0), (4, 7), (1, 2)], "wrap")),
    Case("Tile", X, [2, 1, 3], opset=7),
    Case("Tile", X[:1], int64s(3, 0, 2)),
    Case("Trilu", X),
    Case("Trilu", X, np.int64(-1), upper=0),
    Case("Trilu", X[:, :1], 2),
    Case("Trilu", X, 2**40, upper=0, expected=X),
    Case("EyeLike", whole(3, 5, dtype="int32"), k=1, opset=9),
    Case("EyeLike", whole(4, 2), k=-2, dtype=7),
    Case("SpaceToDepth", counting(2, 3, 4, 6), blocksize=2, opset=7),
    Case("OneHot", int64s(0, -1, 4, -5, 2).reshape(1, 5), 4, np.float32([2, 9]), axis=1),
    Case("OneHot", int64s(1, 3), np.int64(5), int64s(0, 1), opset=9),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_operator(case: Case) -> None:
    case.check(tolerance=EXACT)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_pads_and_sizes_may_change_between_runs(mode: str) -> None:
    g = Graph()
    source = g.model(g.Pad(counting(5), int64s(1, 2), mode=mode), True)
    runs = [
        (counting(n), int64s(*pads)) for n, pads in [(5, (1, 2)), (5, (2, 0)), (7, (-2, 3)), (4, (3, 0)), (9, (0, -4))]
    ]
    assert_runs_match(on_gpu(source), source, *runs)
