"""Random graphs of two kinds. PUMICE_TEST_SEEDS=100:600 runs other seeds of both, and more."""

import os

import numpy as np
import pytest

from support.graphs import assert_close, on_cpu, on_gpu
from support.random_arithmetic import RandomArithmetic
from support.random_graph import RUNS, RandomGraph
from support.random_operators import OPERATORS

# In these, a load in a branch that no thread takes has an address before its tensor. It crashed lavapipe.
UNTAKEN_LOADS = [6277, 6349, 9309, 9453]
# These take the parity of a quotient by a free size, which NVIDIA's driver miscompiled in about half of its attempts.
PARITIES = [307, 2007]


def seeds(default: int) -> range:
    return range(*map(int, os.environ.get("PUMICE_TEST_SEEDS", str(default)).split(":")))


@pytest.mark.parametrize("seed", dict.fromkeys([*UNTAKEN_LOADS, *PARITIES, *seeds(60)]))
def test_random_graph(seed: int) -> None:
    graph = RandomGraph(seed, OPERATORS if seed % 2 else ())
    source = graph.model()
    session, cpu = on_gpu(source, **graph.options), on_cpu(source)
    for run in range(RUNS):
        inputs = graph.inputs(run)
        for value, actual, expected in zip(
            graph.outputs, session.run(None, inputs), cpu.run(None, inputs), strict=True
        ):
            # Either side may be off by the bound.
            assert_close([actual], [expected], (0, 2 * value.error), f"{value} in run {run}")


def assert_within_bounds(graph, results, batch, note):
    for value, actual in zip(graph.outputs, results, strict=True):
        low, high = value.bounds.low[:batch], value.bounds.high[:batch]
        assert (actual.shape, actual.dtype) == (low.shape, value.dtype)
        wrong = ~((low <= actual) & (actual <= high))
        assert not wrong.any(), (
            f"{value.name}, {note}, batch of {batch}: {wrong.sum()} of {wrong.size} are out of bounds. "
            f"The first is {actual[wrong][0]:.9g}, not from {low[wrong][0]:.9g} to {high[wrong][0]:.9g}"
        )


@pytest.mark.parametrize("seed", seeds(30))
def test_random_arithmetic(seed: int) -> None:
    graph = RandomArithmetic(seed)
    source = graph.model()
    session = on_gpu(source, **graph.options)
    for batch in graph.batches():
        fused = session.run(None, graph.inputs(batch))
        assert_within_bounds(graph, fused, batch, "fused")

    if graph.is_free and not graph.options:  # A session that has widened a tensor keeps it wide.
        for value, old, new in zip(graph.outputs, fused, on_gpu(source).run(None, graph.inputs(batch)), strict=True):
            np.testing.assert_array_equal(old, new, f"{value.name} depends on earlier runs")

    if graph.compares_unfused:
        unfused = on_gpu(source, disable_graph_fusion=True, **graph.options).run(None, graph.inputs(batch))
        assert_within_bounds(graph, unfused, batch, "unfused")
        for value, together, apart in zip(graph.outputs, fused, unfused, strict=True):
            if value.is_repeatable:
                np.testing.assert_array_equal(together, apart, f"{value.name} depends on fusion")
