"""Operators that move elements or make them from sizes, and so must be exact."""

import itertools

import numpy as np
import pytest
from onnx import numpy_helper

from support.graphs import (
    EXACT,
    INT64_MAX,
    INT64_MIN,
    NAN,
    Case,
    Graph,
    Weight,
    counting,
    int64s,
    on_gpu,
    whole,
)
from support.sessions import floats

X = counting(2, 3, 4)
BIG = counting(3, 5, dtype="int64") + 2**60
RANK_9 = counting(2, 1, 3, 2, 1, 2, 2, 1, 3)
EMPTY = counting(2, 0, 3)

RESHAPES = [
    Case("Identity", X, opset=7),
    Case("Identity", Weight(BIG)),
    Case("Reshape", X, [4, -1], opset=7),
    Case("Reshape", X, int64s(0, 2, -1, 3), opset=13),
    Case("Reshape", counting(1, 1), []),
    Case("Reshape", counting(), [1, -1]),
    Case("Reshape", EMPTY, [0, 6], allowzero=1, opset=14),
    Case("Reshape", EMPTY, [-1, 3]),
    Case("Flatten", X, opset=7),
    Case("Flatten", X, axis=0, opset=9),
    Case("Flatten", X, axis=-1, opset=11),
    Case("Flatten", X, axis=3),
    Case("Flatten", counting(), axis=0),
    Case("Squeeze", counting(1, 3, 1, 2), opset=7),
    Case("Squeeze", counting(1, 3, 1, 2), axes=[-2], opset=11),
    Case("Squeeze", counting(1, 3, 1), int64s(2, 0), opset=13),
    Case("Squeeze", counting(1, 1)),
    Case("Unsqueeze", X, axes=[4, 0], opset=7),
    Case("Unsqueeze", counting(), axes=[-1], opset=11),
    Case("Unsqueeze", X, int64s(-1, 1), opset=13),
    Case("Transpose", X, opset=7),
    Case("Transpose", counting(4, 8, 16, dtype="float16"), perm=[1, 0, 2]),
    Case("Transpose", counting(4, 8, dtype="uint8")),
    Case("Transpose", RANK_9, perm=[8, 0, 5, 2, 7, 1, 3, 6, 4]),
    Case("Transpose", EMPTY),
    Case("Transpose", counting()),
    Case("Expand", counting(3, 1), [2, 1, 4], opset=8),
    Case("Expand", BIG, int64s(1)),
    Case("Expand", counting(), int64s(2, 3)),
    Case("Expand", counting(3, 1), int64s(3, 0)),
    Case("Expand", X, []),
    Case("DepthToSpace", counting(2, 8, 2, 3), blocksize=2, opset=7),
    Case("DepthToSpace", counting(1, 18, 2, 3), blocksize=3, mode="CRD", opset=11),
    Case("DepthToSpace", counting(1, 18, 3, 1), blocksize=3, mode="DCR"),
]

SLICES = [
    Case("Slice", X, starts=[1, -2], ends=[1000, 3], opset=7),
    Case("Slice", X, starts=[1], ends=[-1], axes=[2], opset=9),
    Case("Slice", X, [0, 1], [1, INT64_MAX], opset=10),
    Case("Slice", X, [-1, 0], [INT64_MIN, 3], [-1, 1], [-1, 2], opset=11),
    Case("Slice", X, np.int32([3]), np.int32([0]), np.int32([2]), np.int32([-2])),
    Case("Slice", X, [1], [INT64_MAX], [2], [INT64_MAX], expected=X[:, :, 1:2]),
    Case("Slice", X, [2], [INT64_MIN], [2], [INT64_MIN], expected=X[:, :, 2:3]),
    Case("Slice", X, [2], [1], [1]),
    Case("Slice", EMPTY, [-1], [INT64_MIN], [1], [-1]),
    Case("Slice", counting(3, 16, dtype="float16"), [1], [9], [1]),
    Case("Concat", X, counting(2, 1, 4), axis=1, opset=7),
    Case("Concat", counting(2, 3), counting(2, 0), Weight(counting(2, 5)), axis=-1, opset=11),
    Case("Concat", counting(0, 2), counting(0, 3), axis=1),
    Case("Concat", BIG, axis=0),
    Case("Concat", counting(2, 8, dtype="float16"), -counting(2, 8, dtype="float16"), axis=1),
    Case("Concat", X > 5, X < 9, axis=2),
    Case("Split", X, axis=2, outputs=2, opset=7),
    Case("Split", X, axis=-1, split=[1, 3], outputs=2, opset=11),
    Case("Split", X, int64s(2, 0, 1), axis=1, outputs=3, opset=13),
    Case("Split", counting(7, 2), num_outputs=3, outputs=3, opset=18),
    Case("Split", EMPTY, [1, 2], axis=2, outputs=2),
]

GATHERS = [
    Case("Gather", X, int64s(1, 0, 1), opset=7),
    Case("Gather", X, np.int32([[-1, 0], [2, -4]]), axis=-1, opset=11),
    Case("Gather", X, np.int64(-2), axis=1),
    Case("Gather", X, -1, axis=1),
    Case("Gather", Weight(BIG), int64s(2, -3)),
    Case("Gather", X, int64s(), axis=1),
    Case("Gather", EMPTY, int64s(), axis=1),
    Case("Gather", counting(1, 4), int64s(0, -1)),
    Case("GatherElements", X, whole(2, 5, 3, dtype="int64", most=2), axis=1, opset=11),
    Case("GatherElements", BIG, whole(2, 7, dtype="int32"), axis=-1),
    Case("GatherElements", X, whole(0, 3, 4, dtype="int64")),
    Case("GatherND", X, whole(5, 2, dtype="int64", most=1), opset=11),
    Case("GatherND", X, whole(2, 3, 1, dtype="int64", most=2), batch_dims=1, opset=12),
    Case("GatherND", X, whole(2, 3, 1, dtype="int64"), batch_dims=2),
    Case("GatherND", BIG, int64s(-1, 2)),
    Case("NonZero", whole(3, 4, 5, most=1), opset=9),
    Case("NonZero", floats(0, -0.0, NAN, 1)),
    Case("NonZero", whole(70, 99, dtype="bool", most=1)),
    Case("NonZero", np.ones(2048, np.int64) << 32),
    Case("NonZero", np.zeros((2, 3), np.int32)),
    Case("NonZero", EMPTY),
    Case("NonZero", np.float32(1)),
]

GENERATORS = [
    Case("Shape", X, opset=7),
    Case("Shape", counting(), opset=13),
    Case("Shape", EMPTY, start=1, opset=15),
    Case("Shape", RANK_9, start=-20, end=-2),
    Case("Shape", X, start=2, end=1),
    Case("Size", X, opset=7),
    Case("Size", EMPTY),
    Case("ConstantOfShape", int64s(9, 11), opset=9),
    Case("ConstantOfShape", [70], value=numpy_helper.from_array(int64s(2**53 + 1))),
    Case("ConstantOfShape", int64s(3), value=numpy_helper.from_array(np.float16([0.1]))),
    Case("ConstantOfShape", int64s(), value=numpy_helper.from_array(np.array([True]))),
    Case("ConstantOfShape", int64s(2, 0)),
    Case("Range", 0, 100, 1, opset=11),
    Case("Range", np.int64(2**60), np.int64(2**60 - 10), np.int64(-3), expected=2**60 - int64s(0, 3, 6, 9)),
    Case("Range", np.int32(5), np.int32(2), np.int32(1)),
    Case("Range", np.int16(-30000), np.int16(30000), np.int16(7000), expected=np.int16(range(-30000, 30000, 7000))),
    Case("Range", np.float32(1), np.float32(-2.1), np.float32(-0.25)),
    Case("Range", np.float64(1), np.float64(3), np.float64(0.5)),
]


@pytest.mark.parametrize("case", RESHAPES + SLICES + GATHERS + GENERATORS, ids=str)
def test_case(case: Case) -> None:
    case.check(tolerance=EXACT)


def test_concat_counts_its_axis_in_the_pieces_that_are_not_empty() -> None:
    g = Graph()
    source = g.model(g.Concat(counting(0), counting(2, 3), counting(2, 4), axis=-1), dict.fromkeys(g.inputs))
    (actual,) = on_gpu(source).run(None, g.inputs)
    np.testing.assert_array_equal(actual, np.concatenate([counting(2, 3), counting(2, 4)], axis=-1))


def test_concat_of_a_hundred_inputs() -> None:
    Case("Concat", *(whole(3, 1 + seed % 2, seed=seed) for seed in range(100)), axis=1).check(tolerance=EXACT)


@pytest.mark.parametrize("step", [1, 3, -1, -2])
def test_slice_bounds_that_arrive_at_run_time(step: int) -> None:
    g = Graph()
    session = on_gpu(g.model(g.Slice(counting(1), int64s(0), int64s(0), [0], [step]), free={"x0": ["n"]}))
    bounds = [INT64_MIN, -(2**31), -8, -7, -3, -1, 0, 1, 4, 6, 7, 8, 2**31 - 1, 2**32, INT64_MAX]
    for size, start, end in itertools.product([7, 1], bounds, bounds):
        x = counting(size)
        (actual,) = session.run(None, {"x0": x, "x1": int64s(start), "x2": int64s(end)})
        # Unlike NumPy, ONNX moves a start that is before the first element onto it, whichever way the step goes.
        assert actual.tolist() == x.tolist()[max(start, -size) : end : step], (size, start, end)
