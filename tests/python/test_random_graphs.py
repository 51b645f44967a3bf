"""Random graphs against the CPU provider. PUMICE_TEST_SEEDS=100:600 runs other seeds, and more."""

import os

import pytest
from graph_support import assert_close, on_cpu, on_gpu
from random_graph import RUNS, RandomGraph
from random_steps import STEPS

SEEDS = range(*map(int, os.environ.get("PUMICE_TEST_SEEDS", "200").split(":")))
# In these, a load in a branch that no thread takes has an address before its tensor. It crashed lavapipe.
UNTAKEN_LOADS = [6277, 6349, 9309, 9453]


@pytest.mark.parametrize("seed", dict.fromkeys([*UNTAKEN_LOADS, *SEEDS]))
def test_random_graph(seed: int) -> None:
    graph = RandomGraph(seed, STEPS if seed % 2 else ())
    source = graph.model()
    session, cpu = on_gpu(source, **graph.options), on_cpu(source)
    for run in range(RUNS):
        inputs = graph.inputs(run)
        for value, actual, expected in zip(
            graph.outputs, session.run(None, inputs), cpu.run(None, inputs), strict=True
        ):
            # Either side may be off by the bound.
            assert_close([actual], [expected], (0, 2 * value.error), f"{value} in run {run}")
