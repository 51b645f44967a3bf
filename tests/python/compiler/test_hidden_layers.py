"""A small perceptron of a few rows, whose hidden layer each workgroup of its last GEMV computes for itself."""

import numpy as np
import pytest

from support.devices import COOPMAT, DEFAULT, OTHER_LAYOUTS, PACKED_HALVES, on_devices
from support.graphs import EXACT, Graph, Weight, assert_close, normal, on_gpu, reference, whole
from support.plans import dispatches_of, plan_of


def count_products(g: Graph, outputs: str | list[str], **options: object) -> int:
    return len(dispatches_of(plan_of(g, outputs, **options), "gemm"))


def layer(g: Graph, x: str | np.ndarray, inputs: int, units: int, gain: float = 1) -> str:
    seed = len(g.nodes)
    return g.Gemm(x, Weight(gain * whole(inputs, units, seed=seed, most=1)), Weight(gain * whole(units, seed=seed)))


@on_devices(DEFAULT, "emulated_mma,no_bfloat16", OTHER_LAYOUTS[0], COOPMAT, PACKED_HALVES, "minimum_limits")
@pytest.mark.parametrize(
    ("rows", "inputs", "units", "columns", "precision"),
    [(1, 96, 4, 96, "fp16"), (1, 501, 21, 30, "fp16"), (3, 40, 37, 33, "fp16"), (2, 77, 10, 50, "fp32")],
)
def test_two_layers_are_one_dispatch(rows: int, inputs: int, units: int, columns: int, precision: str) -> None:
    g = Graph()
    y = layer(g, g.Relu(layer(g, whole(rows, inputs), inputs, units)), units, columns)
    g.check(y, tolerance=EXACT, free=[False, {"x0": ["rows", inputs]}], precision=precision)
    assert count_products(g, y, precision=precision) == 1


def test_squeeze_and_excite() -> None:
    g = Graph()
    x = g.name(normal(1, 48, 5, 5))
    hidden = g.Conv(g.GlobalAveragePool(x), Weight(normal(12, 48, 1, 1)), Weight(normal(12)))
    scales = g.Conv(g.Mul(hidden, g.Sigmoid(hidden)), Weight(normal(48, 12, 1, 1) / 4), Weight(normal(48)))
    y = g.Mul(x, g.Sigmoid(scales))
    g.check(y, free=[False])
    assert count_products(g, y) == 1


def test_of_three_layers_one_is_stored() -> None:
    g = Graph()
    y = layer(g, g.Relu(layer(g, g.Relu(layer(g, whole(1, 16), 16, 8)), 8, 8)), 8, 5)
    g.check(y, tolerance=EXACT, free=[False])
    assert count_products(g, y) == 2


@pytest.mark.parametrize(
    "finish",
    [
        lambda g, hidden: [layer(g, hidden, 8, 8), g.ReduceSum(hidden)],
        lambda g, hidden: [g.Add(layer(g, hidden, 8, 8), hidden)],
        lambda g, hidden: [layer(g, g.Reshape(hidden, [4, 4]), 4, 8)],
        lambda g, hidden: [layer(g, g.Slice(hidden, [-1], [-3], [0], [-1]), 8, 8)],
    ],
    ids=["another reader", "residual", "other rows", "reversed rows"],
)
def test_a_layer_that_is_read_in_another_way_is_stored(finish) -> None:
    g = Graph()
    outputs = finish(g, g.Sign(layer(g, whole(2, 16), 16, 8)))
    g.check(outputs, tolerance=EXACT, free=[False])
    assert count_products(g, outputs) == 2


def test_a_large_layer_keeps_its_dispatch() -> None:
    g = Graph()
    assert count_products(g, layer(g, g.Relu(layer(g, whole(1, 2048), 2048, 64)), 64, 8)) == 2


@on_devices(DEFAULT, "emulated_mma")
@pytest.mark.parametrize("gain", [1e4, 1e-9])
def test_a_hidden_layer_beyond_the_range_of_halves(gain: float) -> None:
    g = Graph()
    source = g.model(layer(g, g.Mul(layer(g, whole(1, 64), 64, 8), gain), 8, 16, 1 / gain), False)
    (expected,) = reference(source, g.inputs)
    assert_close(
        on_gpu(source, precision="fp16").run(None, g.inputs), [expected], (4e-3, 4e-3 * np.abs(expected).max())
    )
