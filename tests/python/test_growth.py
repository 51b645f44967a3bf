"""Shaders and working memory grow no faster than the job."""

import pytest
from graph_support import (
    EXACT,
    Graph,
    Weight,
    assert_close,
    counted,
    counting,
    normal,
    on_cpu,
    unoptimized,
    whole,
)
from provider_support import gpu_only, journalled

fixed_and_free = pytest.mark.parametrize("free", [False, True], ids=["fixed", "free"])


def run_once(g, outputs, free, tolerance=EXACT, **options):
    """Checks the results. Returns the journal's last program, with the number of new shaders."""
    source = g.model(outputs, free)
    with counted() as growth:
        session, journal = journalled(source, unoptimized(gpu_only()), **options)
        actual = session.run(None, g.inputs)
    assert_close(actual, on_cpu(source).run(None, g.inputs), tolerance)
    return journal.read()["programs"][-1] | {"shaders": growth["shaders_compiled"]}


@fixed_and_free
@pytest.mark.parametrize(("shape", "axis"), [((40, 12), 0), ((3, 200), 1), ((2, 320, 3), 1)])
def test_the_pieces_of_a_split_share_a_shader(shape, axis, free):
    g = Graph()
    sizes = [shape[axis] // 40] * 40
    assert run_once(g, g.Split(counting(*shape), sizes, axis=axis, outputs=40), free)["shaders"] <= 6


@fixed_and_free
def test_windows_onto_a_padded_tensor_share_a_shader(free):
    g = Graph()
    padded = g.Pad(counting(2, 37), [0, 25, 0, 25])
    assert run_once(g, [g.Slice(padded, [i], [i + 40], [1]) for i in range(1, 24)], free)["shaders"] <= 6


@fixed_and_free
def test_the_steps_of_an_unrolled_cell_share_their_shaders(free):
    g = Graph()
    x, h = g.name(normal(40, 5, 16)), g.name(normal(5, 16))
    w, r = (g.name(Weight(normal(16, 16, seed=seed) / 8)) for seed in (1, 2))
    for t in range(40):
        h = g.Tanh(g.Add(g.MatMul(g.Gather(x, t), w), g.MatMul(h, r)))
    assert run_once(g, h, free, (1e-4, 1e-5))["shaders"] <= 6


@fixed_and_free
@pytest.mark.parametrize("reduction", ["none", "add"])
def test_scatters_at_constant_places_share_a_shader(reduction, free):
    g = Graph()
    outputs, row = [g.name(whole(50, 6))], g.name(whole(1, 6, seed=1))
    for place in range(-15, 15):
        outputs.append(g.ScatterND(outputs[-1], [[place]], row, reduction=reduction))
    assert run_once(g, outputs[1:], free)["shaders"] <= 6
