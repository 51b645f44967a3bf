"""Shaders and working memory grow no faster than the job."""

import functools

import pytest

from support.graphs import (
    EXACT,
    INT64_MAX,
    Graph,
    Weight,
    assert_close,
    assert_runs_match,
    counted,
    counting,
    int64s,
    normal,
    on_cpu,
    on_gpu,
    unoptimized,
    whole,
)
from support.sessions import gpu_only, traced

fixed_and_free = pytest.mark.parametrize("free", [False, True], ids=["fixed", "free"])


def run_once(g, outputs, free, tolerance=EXACT, **options):
    """Checks the results. Returns the trace's last program, with the number of new shaders."""
    source = g.model(outputs, free)
    with counted() as growth:
        session, trace = traced(source, unoptimized(gpu_only()), **options)
        actual = session.run(None, g.inputs)
    assert_close(actual, on_cpu(source).run(None, g.inputs), tolerance)
    return trace.read()["programs"][-1] | {"shaders": growth["shaders_compiled"]}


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
def test_the_iterations_of_an_unrolled_cell_share_their_shaders(free):
    g = Graph()
    x, h = g.name(normal(40, 5, 16)), g.name(normal(5, 16))
    w, r = (g.name(Weight(normal(16, 16, seed=seed) / 8)) for seed in (1, 2))
    for t in range(40):
        h = g.Tanh(g.Add(g.MatMul(g.Gather(x, t), w), g.MatMul(h, r)))
    assert run_once(g, h, free, (1e-4, 1e-5))["shaders"] <= 6


def test_iterations_that_differ_in_a_literal_share_their_shaders():
    g = Graph()
    h, table, r = g.name(normal(5, 16)), g.name(Weight(normal(40))), g.name(Weight(normal(16, 16) / 8))
    for t in range(40):
        h = g.Tanh(g.Add(g.Mul(g.MatMul(h, r), 1 + t / 100), g.Gather(table, t)))
    assert run_once(g, h, False, (1e-4, 1e-5))["shaders"] <= 6


@fixed_and_free
@pytest.mark.parametrize("reduction", ["none", "add"])
def test_scatters_at_constant_places_share_a_shader(reduction, free):
    g = Graph()
    outputs, row = [g.name(whole(50, 6))], g.name(whole(1, 6, seed=1))
    for place in range(-15, 15):
        outputs.append(g.ScatterND(outputs[-1], [[place]], row, reduction=reduction))
    assert run_once(g, outputs[1:], free)["shaders"] <= 6


@fixed_and_free
@pytest.mark.parametrize(
    "bounds",
    [
        pytest.param(lambda i: (1, INT64_MAX, 1), id="from_the_start"),
        pytest.param(lambda i: (1, -1, 1), id="from_both_ends"),
        pytest.param(lambda i: (4 * i - 900, INT64_MAX, 1) if i % 2 else (1, 900 - 4 * i, 1), id="to_lengths"),
        pytest.param(lambda i: (-2, -INT64_MAX, -1), id="backwards"),
    ],
)
def test_a_chain_of_slices_keeps_its_sizes_short(bounds, free):
    g = Graph()
    x = g.name(counting(1000))
    for start, end, step in map(bounds, range(200)):
        x = g.Slice(x, [start], [end], [0], [step])
    program = run_once(g, x, free)
    # Each turn backwards adds a term to the index, so such a chain is stored now and then.
    assert len(program["dispatches"]) <= (4 if free and step < 0 else 1)
    assert all(len(guard) < 5000 for guard in program["guards"])
    if free:
        source = g.model(x, free)
        assert_runs_match(on_gpu(source), source, *([counting(size)] for size in (401, 400, 201, 200, 3, 5000)))


def test_a_chain_of_slices_is_one_program_for_all_sizes():
    g = Graph()
    x = g.name(counting(1))
    for _ in range(100):
        x = g.Slice(x, [1], [-1])
    source = g.model(x, True)
    with counted() as growth:
        assert_runs_match(on_gpu(source), source, *([counting(size)] for size in (300, 201, 200, 7, 1)))
    assert growth["programs_built"] == 1


@fixed_and_free
@pytest.mark.parametrize("widths", [[4], [1, 5, 2]], ids=["equal", "unequal"])
def test_a_wide_concat_joins_its_pieces_in_groups(widths, free):
    g = Graph()
    pieces = [whole(2, widths[i % len(widths)], seed=i) for i in range(130)]
    program = run_once(g, g.Concat(*pieces, axis=1), free)
    assert 2 <= len(program["dispatches"]) <= 6
    # Vectors would repeat the search for each component, unless the pieces are known to be whole vectors.
    assert program["dispatches"][0]["variant"] == ("map x4" if widths == [4] and not free else "map x1")


CHUNK_BYTES = 4 << 20


def stacked(g, *reductions):
    return lambda chunks: [g.Concat(*map(reduce, chunks), axis=0) for reduce in reductions]


SEARCHES = {
    "maxima": lambda g: stacked(g, lambda x: g.ReduceMax(x, [1])),
    "maxima_and_places": lambda g: stacked(g, lambda x: g.ReduceMax(x, [1]), lambda x: g.ArgMax(x, axis=1)),
    "first_columns": lambda g: stacked(g, lambda x: g.Slice(x, [0], [3], [1])),
    "running_maximum": lambda g: lambda chunks: functools.reduce(g.Max, [g.ReduceMax(x, [1]) for x in chunks]),
    "running_sum": lambda g: lambda chunks: g.ReduceMax(functools.reduce(g.Add, chunks), [1]),
}


@fixed_and_free
@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.measures_memory
def test_a_search_holds_only_a_few_of_its_chunks(search, free):
    g = Graph()
    queries, keys = g.name(whole(16 * 64, 2)), g.name(whole(2, CHUNK_BYTES // 4 // 64))
    chunks = [g.MatMul(g.Slice(queries, [64 * i], [64 * i + 64]), keys) for i in range(16)]
    assert run_once(g, SEARCHES[search](g)(chunks), free)["arena_bytes"] < 8 * CHUNK_BYTES


@pytest.mark.measures_memory
def test_the_chunks_of_a_constant_table_are_not_merged():
    g = Graph()
    queries = g.name(whole(64, 2))
    maxima = [g.ReduceMax(g.MatMul(queries, Weight(whole(2, CHUNK_BYTES // 4 // 64, seed=i))), [1]) for i in range(16)]
    assert run_once(g, g.Concat(*maxima, axis=1), False)["arena_bytes"] < 4 * CHUNK_BYTES


@fixed_and_free
@pytest.mark.parametrize("reduction", ["none", "add"])
@pytest.mark.measures_memory
def test_a_chain_of_scatters_holds_only_a_few_copies(reduction, free):
    g = Graph()
    x, places, values = g.name(whole(CHUNK_BYTES // 4)), g.name(int64s(7, 0, 900)), g.name(whole(3))
    for i in range(16):
        x = g.ScatterElements(x, g.Add(places, i), values, reduction=reduction)
    assert run_once(g, x, free)["arena_bytes"] < 8 * CHUNK_BYTES


@pytest.mark.measures_memory
def test_the_schedule_follows_the_sizes_of_each_run():
    g = Graph()
    keys = g.name(whole(2, 1))
    maxima = [g.ReduceMax(g.MatMul(whole(64, 2, seed=i), keys), [1]) for i in range(6)]
    source = g.model(g.Concat(*maxima, axis=0), {keys: [2, "n"]})
    session, trace = traced(source, unoptimized(gpu_only()))
    _, *queries = g.inputs.values()
    assert_runs_match(session, source, *([whole(2, n), *queries] for n in (100, CHUNK_BYTES // 4 // 64)))
    small, large = trace.read()["programs"]
    assert small["dispatches"][-1]["level"] == 1
    assert large["arena_bytes"] < 3 * CHUNK_BYTES
