"""Reductions, norms and pooling."""

import numpy as np
import pytest

from support.graphs import EXACT, INF, NAN, Case, Graph, Weight, counting, int64s, normal, whole
from support.sessions import floats

X = np.round(64 * normal(3, 4, 5)) / 64  # Its sums are exact in any order.
EMPTY = normal(2, 0, 3)
SPECIAL = floats(1, NAN, 2, INF, INF, 1, -INF, -INF, -INF, INF, -INF, 0).reshape(4, 3)
BIG = 2**55 + counting(3, 5, dtype="int64")

REDUCTIONS = [
    Case("ReduceSum", X, axes=[0, 2], opset=7),
    Case("ReduceSum", X, axes=[-1], keepdims=0, opset=11),
    Case("ReduceSum", X, int64s(1), opset=13),
    Case("ReduceSum", X, keepdims=0),
    Case("ReduceSum", X, int64s(), noop_with_empty_axes=1),
    Case("ReduceSum", normal(), keepdims=0),
    Case("ReduceSum", BIG, [0], expected=BIG.sum(0, keepdims=True)),
    Case("ReduceSum", whole(2, 1, 3, 2, 1, 2, 2, 1, 3), [0, 3, 4, 8]),
    Case("ReduceSum", whole(3, 70001), [1]),
    Case("ReduceSum", whole(3001, 12), [0]),
    Case("ReduceSum", normal(5, 33, dtype="float64"), [1]),
    Case("ReduceSum", EMPTY, [1]),
    Case("ReduceSum", EMPTY, [2]),
    Case("ReduceSum", SPECIAL, [1], keepdims=0, expected=floats(NAN, INF, -INF, NAN)),
    Case("ReduceMean", X, axes=[1], opset=7),
    Case("ReduceMean", X, axes=[-1, 0], keepdims=0, opset=13),
    Case("ReduceMean", whole(4, 7, dtype="int32", most=100), [1], opset=18),
    Case("ReduceMean", np.full((2, 4096), 1000, np.float16), [1], expected=np.full((2, 1), 1000, np.float16)),
    Case("ReduceMax", X, axes=[1], opset=7),
    Case("ReduceMax", whole(5, 37, dtype="int8", most=60) - np.int8(61), axes=[1], opset=12),
    Case("ReduceMax", -1 - np.abs(normal(3, 131)), [1], opset=18),
    Case("ReduceMax", BIG, [1], expected=BIG[:, -1:]),
    Case("ReduceMax", X > 1, [2], opset=20),
    Case("ReduceMax", SPECIAL, [1], keepdims=0, expected=floats(NAN, INF, -INF, INF)),
    Case("ReduceMax", EMPTY, [1], expected=np.full((2, 1, 3), -INF, np.float32)),
    Case("ReduceMin", X, opset=11),
    Case("ReduceMin", whole(37, 8, dtype="uint8", most=255), [0]),
    Case("ReduceMin", X > -1, [2]),
    Case("ReduceMin", SPECIAL, [1], keepdims=0, expected=floats(NAN, 1, -INF, -INF)),
    Case("ReduceMin", EMPTY.astype(np.int32), [1], expected=np.full((2, 1, 3), 2**31 - 1, np.int32)),
    Case("ReduceProd", X, axes=[2], opset=7),
    Case("ReduceProd", int64s(3**13, 3**13, -(3**13)), expected=int64s(-(3**39))),
    Case("ReduceProd", EMPTY, [1], expected=np.ones((2, 1, 3), np.float32)),
    Case("GlobalAveragePool", normal(2, 3, 7, 5), opset=7),
    Case("GlobalAveragePool", normal(1, 8, 2, 3, 4), opset=22),
    Case("GlobalMaxPool", X, opset=7),
]


def statistics(*shape: int, dtype: str = "float32") -> list[np.ndarray]:
    """A scale, a bias, a mean and a variance."""
    return [normal(*shape, dtype=dtype, seed=seed) for seed in range(3)] + [1 + np.abs(normal(*shape, dtype=dtype))]


NORMS = [
    Case("Softmax", X, opset=7),
    Case("Softmax", X, axis=0, opset=11),
    Case("Softmax", X, opset=13),
    Case("Softmax", X, axis=1),
    Case("Softmax", normal(3, 1)),
    Case("Softmax", normal(2, 1000) + 10000),
    Case("Softmax", normal(2, 40, dtype="float16")),
    Case("Softmax", EMPTY, axis=1),
    Case("Softmax", floats(0, -INF, -INF, -INF, NAN, 0).reshape(3, 2), expected=np.float32([[1, 0], *[[NAN] * 2] * 2])),
    Case("LogSoftmax", X, opset=7),
    Case("LogSoftmax", X, axis=-2, opset=11),
    Case("LogSoftmax", 100 * X, axis=0),
    Case("LayerNormalization", X, normal(5), opset=17),
    Case("LayerNormalization", X, Weight(normal(4, 5)), Weight(normal(4, 5, seed=1)), axis=1, epsilon=0.5, outputs=3),
    Case("LayerNormalization", X, normal(3, 4, 5, seed=1), axis=0, outputs=2),
    Case("LayerNormalization", normal(3, 384), normal(384), normal(384, seed=1)),
    Case("LayerNormalization", normal(3, 1), normal(1), normal(1, seed=1)),
    Case("LayerNormalization", 1000 * normal(2, 64, dtype="float16"), normal(64, dtype="float16"), outputs=3),
    Case("LayerNormalization", normal(0, 4), normal(4)),
    Case("BatchNormalization", normal(2, 3, 4, 5), *map(Weight, statistics(3)), opset=7),
    Case("BatchNormalization", X, *statistics(4, 5), spatial=0, opset=7),
    Case("BatchNormalization", normal(5, 3), *statistics(3), epsilon=0.5, opset=9),
    Case("BatchNormalization", X.astype("float64"), *statistics(4, dtype="float64"), opset=14),
    Case("BatchNormalization", X, *statistics(4), training_mode=1, momentum=0.75, outputs=3, opset=15),
]

LINE, IMAGE, VOLUME = normal(2, 3, 11), normal(1, 4, 7, 6), normal(1, 2, 4, 5, 3)

POOLS = [
    Case("MaxPool", IMAGE - 10, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1], opset=7),
    Case("MaxPool", IMAGE, kernel_shape=[3, 2], pads=[2, 0, 0, 1], outputs=2, opset=8),
    Case("MaxPool", IMAGE, kernel_shape=[2, 3], strides=[2, 1], storage_order=1, outputs=2, opset=8),
    Case("MaxPool", LINE, kernel_shape=[3], dilations=[2], strides=[4], ceil_mode=1, opset=10),
    Case("MaxPool", IMAGE, kernel_shape=[2, 3], strides=[2, 2], auto_pad="SAME_UPPER", opset=11),
    Case("MaxPool", IMAGE, kernel_shape=[2, 3], strides=[2, 2], auto_pad="SAME_LOWER"),
    Case("MaxPool", LINE, kernel_shape=[4], strides=[3], auto_pad="VALID"),
    Case("MaxPool", whole(1, 2, 5, 5, dtype="int8") - np.int8(9), kernel_shape=[2, 2], pads=[1] * 4, opset=12),
    Case("MaxPool", whole(1, 2, 4, 5, 3, most=1), kernel_shape=[2, 2, 2], outputs=2, opset=22),
    Case("MaxPool", normal(0, 2, 5), kernel_shape=[2]),
    Case("MaxPool", np.float32([[[1, NAN, 2, 3]]]), kernel_shape=[2], expected=np.float32([[[NAN, NAN, 3]]])),
    Case("AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1, 2, 0, 1], opset=7),
    Case("AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1, 2, 0, 1], count_include_pad=1, opset=7),
    Case("AveragePool", LINE, kernel_shape=[4], strides=[3], ceil_mode=1, opset=10),
    Case("AveragePool", VOLUME, kernel_shape=[2, 3, 2], strides=[1, 2, 2], auto_pad="SAME_LOWER", opset=11),
    Case("AveragePool", IMAGE, kernel_shape=[2, 3], auto_pad="SAME_UPPER", count_include_pad=1),
    Case("AveragePool", IMAGE, kernel_shape=[2, 2], dilations=[3, 2], pads=[1, 0, 1, 1], opset=19),
    Case("AveragePool", normal(1, 8, 7, 7, dtype="float16"), kernel_shape=[7, 7], opset=22),
]


@pytest.mark.parametrize("case", REDUCTIONS + NORMS + POOLS, ids=str)
def test_case(case: Case) -> None:
    case.check()


@pytest.mark.parametrize("count_include_pad", [0, 1])
def test_the_last_window_of_ceil_mode(count_include_pad: int) -> None:
    """On one axis it passes the padding, and on the other it would start there. onnx.reference counts differently."""
    x = normal(6, 5)
    padded = np.pad(x, 1, constant_values=0 if count_include_pad else NAN)
    means = np.float32([[np.nanmean(padded[i : i + 3, j : j + 2]) for j in (0, 2, 4)] for i in (0, 2, 4, 6)])
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1, "opset": 22}
    Case(
        "AveragePool", x[None, None], count_include_pad=count_include_pad, expected=means[None, None], **window
    ).check()


def test_a_variance_does_not_cancel() -> None:
    x = np.tile(floats(4095, 4097), (2, 32))
    Case("LayerNormalization", x, np.ones(64, np.float32), epsilon=0.0, expected=x - 4096).check()


@pytest.mark.parametrize("rows", [4, 1])
def test_a_spelled_out_norm_does_not_overflow_in_half_precision(rows: int) -> None:
    x = np.tile(np.float16([-1024, 1024]), (rows, 32))
    g = Graph()
    name = g.name(x)
    centred = g.Sub(name, g.ReduceMean(name, [-1]))
    deviation = g.Sqrt(g.ReduceMean(g.Mul(centred, centred), [-1]))
    for disable_graph_fusion in (False, True):
        g.check(g.Div(centred, deviation), [x / 1024], free=[False], disable_graph_fusion=disable_graph_fusion)


def test_a_very_long_reduction() -> None:
    g = Graph()
    x = whole(4099, most=1)
    total = g.ReduceSum(g.Expand(x, [4001, 4099]), keepdims=0)
    g.check(total, [4001 * x.sum()], tolerance=EXACT)
