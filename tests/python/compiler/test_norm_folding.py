"""An fp16 GEMM in registers also does the work of the norm before it, so that it need not wait for that norm.

On a device without such a strategy, the same graphs must give the same results with the norm left as it is.
"""

from collections.abc import Callable

import numpy as np
import pytest
from onnxruntime_ep_pumice._trace import Record

from support.devices import OPAQUE, OTHER_LAYOUTS, OWN_LAYOUT, current_device, device_in_use, on_devices
from support.graphs import Graph, Weight, assert_close, counted, normal, reference, unoptimized, whole
from support.plans import dispatches_of, gemm_strategy
from support.sessions import Array, gpu_only, traced

pytestmark = on_devices("default", "emulated_mma")

Norm = Callable[[Graph, str, int], str]


def gain(width: int) -> Weight:
    return Weight(1 + normal(width, seed=1) / 4)


def layer_norm(g: Graph, x: str, width: int) -> str:
    return g.LayerNormalization(x, gain(width), Weight(normal(width, seed=2)), epsilon=1e-12)


def rms_norm(g: Graph, x: str, width: int) -> str:
    return g.RMSNormalization(x, gain(width))


def spelled_out(g: Graph, x: str, width: int) -> str:
    centred = g.Sub(x, g.ReduceMean(x, [-1]))
    deviation = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), [-1]), 1e-5))
    return g.Add(g.Mul(g.Div(centred, deviation), gain(width)), Weight(normal(width, seed=2)))


def layer(norm: Norm, rows: int, width: int, is_residual: bool, offset: float = 3) -> tuple[Graph, list[str]]:
    """What reaches the norm is exact in fp16, so only the norm and the last MatMul round."""
    g = Graph(opset=23)
    x = g.MatMul(whole(1, rows, 8, most=1), Weight(whole(8, width)))
    x = g.Add(x, Weight(np.full(width, offset, np.float32)))
    if is_residual:
        x = g.Add(x, g.MatMul(x, Weight(whole(width, width, most=1))))
    y = norm(g, x, width)
    product = g.MatMul(y, Weight(normal(width, width) / np.float32(width**0.5)))
    return g, [product, y] if is_residual else [g.Relu(product)]


def is_folded(program: Record) -> bool:
    """Whether the last GEMM waits for no norm. A norm that has other readers still runs, at the GEMM's own level."""
    last = dispatches_of(program, "gemm")[-1]
    return all(norm["level"] >= last["level"] for norm in dispatches_of(program, "reduce"))


def check(g: Graph, outputs: list[str], outcome: str = "folded", is_free: bool = False) -> list[Array]:
    """With a GEMM in registers, the norm must be "folded", "left" alone, or folded and then "restored" by the run."""
    source = g.model(outputs, {name: [1, "rows", 8] for name in g.inputs} if is_free else False)
    with counted() as growth:
        session, trace = traced(source, unoptimized(gpu_only()), precision="fp16")
        actual = session.run(None, g.inputs)
    assert_close(actual, reference(source, g.inputs), (4e-3, 4e-3))
    (program,) = trace.read()["programs"]
    if gemm_strategy("fp16").startswith("mma"):
        assert (is_folded(program), growth["programs_built"] > 1) == (outcome == "folded", outcome == "restored")
    elif not dispatches_of(program, "gemm")[-1]["variant"].startswith("gemv"):  # That has a way of its own.
        assert not is_folded(program)
    return actual


@pytest.mark.parametrize("other", [OWN_LAYOUT, *OTHER_LAYOUTS, OPAQUE])
def test_on_matrix_units_of_other_layouts(other: str) -> None:
    norm, rows, width = (layer_norm, 37, 200) if current_device() == "default" else (rms_norm, 1, 72)
    with device_in_use(other):
        assert gemm_strategy("fp16") == ("mma_opaque" if other == OPAQUE else "mma")
        check(*layer(norm, rows, width, is_residual=False))


@pytest.mark.parametrize("norm", [layer_norm, rms_norm, spelled_out])
@pytest.mark.parametrize(
    ("rows", "width", "is_residual"), [(1, 72, False), (1, 72, True), (37, 200, True), (700, 96, False)]
)
def test_layer(norm: Norm, rows: int, width: int, is_residual: bool) -> None:
    check(*layer(norm, rows, width, is_residual), is_free=rows == 37)


def test_a_mean_far_above_the_deviation() -> None:
    check(*layer(layer_norm, 5, 256, False, offset=100), "restored")


def test_a_constant_row_gives_the_bias() -> None:
    g, outputs = layer(layer_norm, 5, 256, False, offset=7)
    g.inputs["x0"][:] = 0
    check(g, outputs, "restored")


def test_a_half_model_keeps_its_own_roundings() -> None:
    """Neighbouring halves far from 0, which only a norm of two passes tells apart."""
    g = Graph()
    x = g.MatMul(np.ones((5, 8), np.float16), Weight(np.tile(np.float16([125, 125.0625]), (8, 16))))
    y = g.LayerNormalization(x, Weight(np.ones(32, np.float16)))
    actual = check(g, [g.MatMul(y, Weight(np.eye(32, dtype=np.float16)))], "restored")
    assert_close(actual, [np.tile(np.float16([-1, 1]), (5, 16))])


def test_a_long_formula_after_the_norm() -> None:
    def doubled_and_halved(g: Graph, x: str, width: int) -> str:
        y = rms_norm(g, x, width)
        for _ in range(40):
            y = g.Mul(g.Add(y, y), 0.5)
        return y

    check(*layer(doubled_and_halved, 5, 32, False), "left")


@pytest.mark.parametrize(
    ("norm", "mean", "size", "outcome"),
    [
        ("LayerNormalization", 3000, 1, "restored"),
        ("LayerNormalization", 0, 1e-3, "folded"),
        ("RMSNormalization", 0, 1e3, "folded"),
    ],
)
def test_rows_of_any_mean_and_weights_of_any_size(norm: str, mean: float, size: float, outcome: str) -> None:
    g = Graph(opset=23)
    x = g.MatMul(whole(6, 64) * 2 + np.float32([[0]] * 5 + [[mean]]), Weight(np.eye(64, dtype="f")))
    y = g.add(norm, x, Weight(np.full(64, size, "f")))
    check(g, [g.Div(g.MatMul(y, Weight(normal(64, 64) * np.float32(size / 8))), float(size**2))], outcome)


def test_a_residual_that_overflows_only_once_it_is_summed() -> None:
    g = Graph(opset=23)
    x = g.MatMul(whole(5, 64) * 4096, Weight(np.eye(64, dtype="f")))
    y = rms_norm(g, g.Add(x, g.MatMul(x, Weight(np.eye(64, dtype="f") * 5))), 64)
    check(g, [g.MatMul(y, Weight(normal(64, 64) / 8))], "restored")
