"""An activation of a tensor that has other readers too, which its producer stores as a second result."""

import numpy as np
import pytest

from support.devices import COOPMAT, DEFAULT, PACKED_HALVES, on_devices
from support.graphs import EXACT, Graph, Weight, assert_close, normal, on_gpu, reference, whole
from support.plans import plan_of

CHANNELS = 16


def families(g: Graph, outputs: str | list[str], **options: object) -> list[str]:
    return [each["family"] for each in plan_of(g, outputs, **options)["dispatches"]]


def conv(g: Graph, x: str, gain: float = 1, **attributes: int) -> str:
    """Each output has two taps, so that whole numbers stay exact in halves."""
    weight = np.zeros((CHANNELS, CHANNELS // attributes.get("group", 1), 3), "f")
    random = np.random.default_rng(len(g.nodes))
    for row in weight.reshape(CHANNELS, -1):
        row[random.choice(row.size, 2, replace=False)] = gain, -gain
    return g.Conv(x, Weight(weight), pads=[1, 1], **attributes)


def scaled_relu(g: Graph, x: str) -> str:
    return g.Relu(g.Mul(x, Weight(whole(CHANNELS, 1, seed=len(g.nodes), most=2))))


@on_devices(DEFAULT, "emulated_mma", COOPMAT, PACKED_HALVES)
@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_a_residual_stream_and_its_activation_share_a_dispatch(precision: str) -> None:
    g = Graph()
    x = conv(g, g.name(whole(2, CHANNELS, 37)))
    for _ in range(2):
        x = g.Add(x, conv(g, scaled_relu(g, x)))
    g.check(x, tolerance=EXACT, free=[False, {"x0": ["batch", CHANNELS, "length"]}], precision=precision)
    assert families(g, x, precision=precision) == ["map", "gemm", "gemm", "gemm"]


@pytest.mark.parametrize(
    "producer",
    [
        lambda g, x: g.Add(x, whole(2, CHANNELS, 21, seed=1)),
        lambda g, x: g.MaxPool(x, kernel_shape=[3]),
        lambda g, x: conv(g, x, group=CHANNELS),
        lambda g, x: g.ReduceSum(x, [2]),
        lambda g, x: g.Softmax(x),
        lambda g, x: g.CumSum(x, 2),
        lambda g, x: g.MatMul(x, Weight(whole(21, 5))),
        lambda g, x: g.MatMul(g.ReduceSum(x, [1]), whole(21, 8)),
    ],
    ids=["map", "pooling", "depthwise", "sum", "softmax", "scan", "gemm", "gemv"],
)
def test_each_kernel_stores_further_results(producer) -> None:
    g = Graph()
    first = producer(g, g.name(whole(2, CHANNELS, 21)))
    alone = families(g, first)
    outputs = [first, g.Relu(first), g.Mul(first, 3.0)]
    g.check(outputs)
    assert families(g, outputs[:2]) == alone


def test_it_sees_the_halves_that_are_stored() -> None:
    g = Graph()
    first = g.MatMul(normal(9, 24, dtype="float16"), Weight(normal(24, 16, dtype="float16")))
    outputs = [first, g.Cast(first, to=1)]
    halves, floats = on_gpu(g.model(outputs, False)).run(None, g.inputs)
    np.testing.assert_array_equal(floats, np.float32(halves))
    assert families(g, outputs) == ["gemm"]


@pytest.mark.parametrize(("before", "within"), [(1e5, 1.0), (1.0, 1e5)], ids=["output", "side output"])
def test_either_result_may_overflow(before: float, within: float) -> None:
    g = Graph()
    x = conv(g, g.name(whole(1, CHANNELS, 40)), before)
    y = conv(g, g.Add(x, conv(g, g.Relu(g.Mul(x, within)), 1 / within)), 1 / before)
    source = g.model(y, False)
    assert_close(on_gpu(source, precision="fp16").run(None, g.inputs), reference(source, g.inputs), (4e-3, 4e-2))
