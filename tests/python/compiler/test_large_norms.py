"""Norms whose rows are large parts of an image. They take their statistics in parts, and fuse with what follows."""

import numpy as np
import pytest

from support.graphs import INF, Case, Graph, Weight, assert_close, assert_runs_match, counted, normal, on_gpu, reference
from support.plans import dispatches_of, plan_of
from support.sessions import Array

CHANNELS = 24


def pointwise(g: Graph, x: object, offset: float = 0) -> str:
    """Leaves its result channels last."""
    weights = normal(CHANNELS, CHANNELS, 1, 1, seed=1) * np.float32(CHANNELS**-0.5)
    return g.Conv(x, Weight(weights), Weight(normal(CHANNELS, seed=2) + np.float32(offset)))


def as_exported(g: Graph, x: str, groups: int) -> str:
    """PyTorch's GroupNorm."""
    ones = np.ones(groups, np.float32)
    rows = g.InstanceNormalization(g.Reshape(x, [0, groups, -1]), Weight(ones), Weight(0 * ones))
    gain, bias = (Weight(normal(CHANNELS, 1, 1, seed=seed)) for seed in (3, 4))
    return g.Add(g.Mul(g.Reshape(rows, g.Shape(x)), gain), bias)


def group_norm(g: Graph, x: str, groups: int) -> str:
    gain, bias = (Weight(normal(CHANNELS, seed=seed)) for seed in (3, 4))
    if groups == CHANNELS:
        return g.InstanceNormalization(x, gain, bias)
    return g.GroupNormalization(x, gain, bias, num_groups=groups)


def block(norm, groups: int, x: Array, offset: float = 0) -> tuple[Graph, str]:
    g = Graph()
    y = norm(g, pointwise(g, x, offset), groups)
    return g, pointwise(g, g.Mul(y, g.Sigmoid(y)))


@pytest.mark.parametrize(("norm", "groups"), [(as_exported, 4), (group_norm, 8), (group_norm, CHANNELS)])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("fp16", 1e-2)])
def test_a_norm_and_its_activation_are_three_dispatches(norm, groups: int, precision: str, tolerance: float) -> None:
    g, output = block(norm, groups, normal(2, CHANNELS, 83, 101))
    g.check(output, tolerance=(tolerance, tolerance), free=[False], precision=precision)
    program = plan_of(g, output, precision=precision)
    parts, _ = dispatches_of(program, "reduce")
    assert parts["variant"].split()[1:3] == ["across", "x8" if precision == "fp16" else "x4"]
    families = [each["family"] for each in program["dispatches"]]
    assert families[families.index("reduce") :] == ["reduce", "reduce", "map", "gemm"]


def test_one_program_takes_every_size_of_image() -> None:
    g, output = block(as_exported, 4, normal(1, CHANNELS, 2, 2))
    source = g.model(output, {"x0": ["n", CHANNELS, "height", "width"]})
    session = on_gpu(source)
    with counted() as growth:
        images = [[normal(n, CHANNELS, *size)] for n, *size in [(2, 5, 7), (2, 90, 130), (3, 33, 2)]]
        assert_runs_match(session, source, *images)
    assert growth["programs_built"] <= 1


def exactly_normalized(x: Array) -> Array:
    wide = np.float64(x)
    with np.errstate(invalid="ignore"):
        return np.float32((wide - wide.mean((2, 3), keepdims=True)) / np.sqrt(wide.var((2, 3), keepdims=True) + 1e-5))


def test_a_large_mean_a_slope_and_an_infinity() -> None:
    """Squares would cancel in the first channel. In the second, all the variance is between the parts."""
    x = normal(1, 4, 100, 100)
    x[0, 0] += 1000
    x[0, 1] = np.arange(100)[:, None]
    x[0, 2, 99, 99] = INF
    ones = np.ones(4, np.float32)
    Case("InstanceNormalization", x, ones, 0 * ones, expected=exactly_normalized(x)).check(tolerance=(0, 2e-4))


@pytest.mark.parametrize(("offset", "widens"), [(20, False), (300, True)])
def test_halves_with_a_large_mean_are_widened(offset: float, widens: bool) -> None:
    g, output = block(as_exported, 4, normal(1, CHANNELS, 64, 64), offset)
    source = g.model(output, False)
    with counted() as growth:
        actual = on_gpu(source, precision="fp16").run(None, g.inputs)
    assert_close(actual, reference(source, g.inputs), (2e-2, 2e-2))
    assert (growth["programs_built"] > 1) == widens
