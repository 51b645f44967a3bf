"""Gated activations and recurrent cells, which are computed in the epilogue of one GEMM."""

import numpy as np
import pytest

from support.devices import COOPMAT, DEFAULT, PACKED_HALVES, on_devices
from support.graphs import EXACT, Graph, Weight, normal, whole
from support.plans import plan_of

DEPTH = 24


def families(g: Graph, outputs: str | list[str], **options: object) -> list[str]:
    return [each["family"] for each in plan_of(g, outputs, **options)["dispatches"]]


def linear(g: Graph, x: str, columns: int) -> str:
    seed = len(g.nodes)
    return g.Add(g.MatMul(x, Weight(whole(DEPTH, columns, seed=seed, most=1))), Weight(whole(columns, seed=seed)))


def of_slices(g: Graph, x: str, units: int) -> str:
    value, gate = g.Split(linear(g, x, 2 * units), axis=-1, num_outputs=2, outputs=2)
    return g.Mul(value, g.Relu(gate))


def of_products(g: Graph, x: str, units: int) -> str:
    return g.Mul(g.Relu(linear(g, x, units)), linear(g, x, units))


@on_devices(DEFAULT, "emulated_mma", COOPMAT, PACKED_HALVES)
@pytest.mark.parametrize(("gated", "rows", "units"), [(of_slices, 37, 36), (of_products, 1, 21)])
def test_a_gated_activation_is_one_dispatch(gated, rows: int, units: int) -> None:
    g = Graph()
    y = gated(g, g.name(whole(1, rows, DEPTH)), units)
    g.check(y, tolerance=EXACT, free=[False], precision="fp16")
    assert families(g, y, precision="fp16") == ["gemm"]


@pytest.mark.parametrize("gated", [of_slices, of_products])
def test_free_rows(gated) -> None:
    g = Graph()
    g.check(gated(g, g.name(whole(2, 9, DEPTH)), 8), tolerance=EXACT, free=[{"x0": ["batch", "rows", DEPTH]}])


def test_a_gate_that_has_another_reader_is_stored() -> None:
    g = Graph()
    x = g.name(whole(5, DEPTH))
    gate = g.Relu(linear(g, x, 8))
    g.check([g.Mul(gate, linear(g, x, 8)), g.Neg(gate)], tolerance=EXACT, free=[False])


def test_gates_of_gates() -> None:
    g = Graph()
    value, gate = g.Split(of_products(g, g.name(whole(5, DEPTH)), 16), axis=-1, num_outputs=2, outputs=2)
    g.check(g.Sub(value, gate), tolerance=EXACT, free=[False])


@pytest.mark.parametrize(
    ("op", "gates", "attributes", "dispatches"),
    [("RNN", 1, {}, 1), ("LSTM", 4, {}, 1), ("GRU", 3, {"linear_before_reset": 1}, 1), ("GRU", 3, {}, 2)],
)
def test_dispatches_in_a_time_step(op: str, gates: int, attributes: dict[str, int], dispatches: int) -> None:
    """A GRU that resets first has two products, of which the second needs all of the first."""

    def count(steps: int) -> int:
        g = Graph()
        weights = [Weight(normal(2, gates * 12, size) / np.float32(3)) for size in (5, 12)]
        y = g.add(op, normal(steps, 6, 5), *weights, hidden_size=12, direction="bidirectional", **attributes)
        g.check(y, tolerance=(1e-4, 1e-5), free=[False])
        return len(families(g, y))

    assert count(3) - count(2) == dispatches
