"""One program serves many sizes, and never a size or a shape input that it is wrong for."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.graphs import (
    EXACT,
    Graph,
    Weight,
    assert_close,
    assert_runs_match,
    counted,
    counting,
    int64s,
    on_cpu,
    on_gpu,
    whole,
)
from support.sessions import floats, model


def convolution(channels: int) -> bytes:
    """Shaders are shared within a process, so a test that counts them takes a number of channels of its own."""
    g = Graph()
    y = g.Relu(g.Conv(whole(1, 3, 1, 1), Weight(whole(channels, 3, 3, 3)), pads=[1] * 4, strides=[2, 2]))
    return g.model(y, {"x0": [1, 3, "height", "width"]})


@pytest.mark.parametrize("threads", [1, 4])
def test_a_hundred_widths_take_few_programs_and_shaders(threads: int) -> None:
    source = convolution(10 + threads)
    session, cpu = on_gpu(source), on_cpu(source)

    def check(width: int) -> None:
        inputs = {"x0": whole(1, 3, 5 + width % 7, width)}
        assert_close(session.run(None, inputs), cpu.run(None, inputs), EXACT)

    with counted() as growth, ThreadPoolExecutor(threads) as pool:
        list(pool.map(check, range(1, 101)))
    assert 1 <= growth["programs_built"] <= 4
    assert 1 <= growth["shaders_compiled"] <= 20


def test_overridden_dimensions_compile_nothing_in_a_run() -> None:
    source = convolution(9)
    session = on_gpu(source, dims={"height": 6, "width": 9})
    with counted() as growth:
        assert_runs_match(session, source, [whole(1, 3, 6, 9)])
    assert (growth["programs_built"], growth["shaders_compiled"]) == (0, 0)


def test_shape_arithmetic_submits_nothing_and_pins_nothing() -> None:
    g = Graph()
    x = g.name(whole(1, 1))
    shape = g.Shape(x)
    scaled = g.Cast(g.Floor(g.Mul(g.Cast(shape, to=1), 0.7)), to=7)
    rounded_towards_zero = g.Div(g.Sub(3, shape), 2)
    joined = g.Concat(g.Unsqueeze(g.Gather(shape, -1), [0]), g.ReduceProd(shape), [-1], axis=0)
    source = g.model([scaled, rounded_towards_zero, joined, g.Equal(g.Size(x), 12)], True)
    session = on_gpu(source)
    with counted() as growth:
        assert_runs_match(session, source, *([whole(rows, 13 - rows)] for rows in range(1, 13)))
    assert (growth["programs_built"], growth["shaders_compiled"], growth["submits"]) == (1, 0, 0)


def test_sizes_reach_kernels() -> None:
    g = Graph()
    x = g.name(whole(1, 1))
    length = g.Gather(g.Shape(x), 1)
    half = g.Slice(x, [0], g.Unsqueeze(g.Div(length, 2), [0]), [1])
    source = g.model([g.Add(x, g.Cast(g.Range(length, 0, -1), to=1)), g.Reshape(half, [-1])], True)
    session = on_gpu(source)
    with counted() as growth:
        assert_runs_match(session, source, *([whole(3, length)] for length in (5, 2, 1, 8, 33, 64)))
    assert growth["programs_built"] <= 2


def test_sizes_that_were_equal_need_not_stay_so() -> None:
    g = Graph()
    source = g.model(g.Sub(whole(1, 1), whole(1, 1)), True)
    shapes = [(3, 3, 3, 3), (2, 5, 2, 5), (1, 1, 1, 1), (1, 4, 3, 1), (3, 1, 1, 4), (3, 4, 1, 4), (0, 4, 1, 4)]
    for order in (shapes, shapes[::-1]):
        assert_runs_match(on_gpu(source), source, *([whole(*s[:2]), whole(*s[2:], seed=1)] for s in order))


def test_a_size_that_becomes_zero_within_one_program() -> None:
    g = Graph()
    tail = g.Slice(whole(5, 1), [2], [1000], [1])
    turned = g.Transpose(tail)
    pieces = g.Concat(tail, whole(5, 2), tail, axis=1)
    outputs = [g.MatMul(tail, turned), g.MatMul(turned, tail), g.ReduceSum(tail, [1]), g.Softmax(tail), pieces]
    source = g.model([*outputs, g.Flatten(turned, axis=0), g.Gather(tail, [4, 0])], {"x0": [5, "n"]})
    for order in ([6, 2, 1, 3], [2, 6]):
        assert_runs_match(on_gpu(source), source, *([whole(5, n), whole(5, 2)] for n in order))


def test_slices_of_slices_with_huge_steps() -> None:
    g = Graph()
    x = g.name(counting(1))
    for start in (2, 0):
        x = g.Slice(x, [start], [2**62], [0], [2**40])
    session = on_gpu(g.model(x, True))
    assert [session.run(None, {"x0": counting(n)})[0].tolist() for n in (9, 2, 3)] == [[2], [], [2]]


def test_a_name_does_not_make_two_sizes_equal() -> None:
    source = model("g (float[n] a, float[n] b) => (float[m] y) { y = Concat<axis = 0>(a, b) }")
    assert_runs_match(on_gpu(source), source, [whole(3), counting(3)], [whole(2), counting(5)])


def test_a_rank_that_depends_on_sizes() -> None:
    g = Graph()
    source = g.model(g.Transpose(g.Squeeze(whole(1, 1, 1))), True)
    assert_runs_match(on_gpu(source), source, *([counting(*shape)] for shape in [(2, 3, 4), (2, 1, 4), (1, 3, 1)]))


STALE = {
    "Reshape": (counting(4, 6), [(3, 8), (8, 3), (-1, 2), (0, -1), (24, 1), (3, 8)]),
    "Expand": (counting(3, 1), [(3, 2), (1, 5), (1, 1), (3, 0), (3, 2)]),
    "ReduceSum": (counting(4, 4), [(0,), (1,), (-2,)]),
    "Unsqueeze": (counting(2, 3), [(0,), (2,), (1,)]),
    "Gather": (counting(4, 3), [(0, 1), (3, -2)]),
}


@pytest.mark.parametrize("op", STALE)
def test_the_same_shapes_with_other_contents(op: str) -> None:
    x, contents = STALE[op]
    g = Graph()
    source = g.model(g.add(op, x, int64s(*contents[0])), False)
    assert_runs_match(on_gpu(source), source, *([x, int64s(*values)] for values in contents))


def test_a_shape_input_is_not_pinned() -> None:
    g = Graph()
    source = g.model(g.Mul(g.Range(0.0, np.float32(1), 0.5), g.Expand(np.float32(2), int64s(1, 1))), False)
    session = on_gpu(source)
    with counted() as growth:
        assert_runs_match(session, source, *([np.float32(n), np.float32(n), int64s(n + 1, 1)] for n in range(1, 20)))
    assert growth["programs_built"] <= 2


def branching(condition: str) -> bytes:
    return model(f"""
        g (float[n] x) => (float[m] y) <int64 three = {{3}}, float zero = {{0}}> {{
            {condition}
            z = If(c) <then_branch = t () => (float[?] a) {{ a = Concat<axis = 0>(x, x) }},
                       else_branch = e () => (float[?] b) {{ b = Neg(x) }}>
            y = Add(z, z)
        }}""")


@pytest.mark.parametrize(
    ("condition", "stages"),
    [("s = Size(x) c = Less(s, three)", 1), ("s = ReduceSum<keepdims = 0>(x) c = Less(s, zero)", 2)],
    ids=["host", "device"],
)
def test_an_if_takes_each_branch_in_turn(condition: str, stages: int) -> None:
    source = branching(condition)
    session = on_gpu(source)
    runs = [[floats(-1, -2)], [floats(1, 2, 3)], [floats(-5)], [floats(4, -1, 1, 1, 1)], [floats(1, -2)]]
    assert_runs_match(session, source, *runs)
    with counted() as growth:
        assert_runs_match(session, source, *runs)
    assert growth["programs_built"] == 0
    assert growth["submits"] <= (stages + 1) * len(runs)


def test_a_branch_that_is_not_taken_may_be_invalid() -> None:
    source = model("""
        g (float[n] x) => (float[?] y) <int64 six = {6}, int64[1] last = {5}> {
            s = Size(x)
            c = Equal(s, six)
            y = If(c) <then_branch = t () => (float[?] a) { a = Gather(x, last) },
                       else_branch = e () => (float[?] b) { b = Neg(x) }>
        }""")
    assert_runs_match(on_gpu(source), source, [counting(6)], [counting(2)], [counting(6)])


def test_the_count_of_nonzero_is_not_pinned() -> None:
    g = Graph()
    x = g.name(whole(1, 1))
    picked = g.GatherND(g.Neg(x), g.Transpose(g.NonZero(g.Greater(x, 0.0))))
    again = g.NonZero(g.Add(picked, 1.0))
    source = g.model([picked, g.ReduceSum(picked), g.Shape(picked), again, g.Abs(x)], True)
    session = on_gpu(source)
    with counted() as growth:
        assert_runs_match(session, source, *([whole(3, n)] for n in range(4, 30)), [whole(70, 90)])
    assert growth["programs_built"] <= 6
    assert_runs_match(session, source, [-counting(2, 3)], [np.ones((2, 3), np.float32)], [whole(0, 3)], [whole(3, 9)])


def test_a_shape_that_the_device_computes() -> None:
    g = Graph()
    x = g.name(counting(4, 6))
    rows = g.Cast(g.ReduceSum(np.zeros(1000, np.float32)), to=7)
    source = g.model(g.Transpose(g.Reshape(g.Neg(x), g.Concat(rows, [-1], axis=0))), False)
    runs = ([counting(4, 6), (np.arange(1000) < count).astype(np.float32)] for count in (2, 8, 0, 24, 2))
    assert_runs_match(on_gpu(source), source, *runs)


@pytest.mark.parametrize("free", [False, True])
def test_indices_past_32_bits(free: bool) -> None:
    """The expanded tensor has 2^34 elements, and is never stored."""
    rows, columns, start = 2**17 + 1, 2**17 + 3, 2**34 - 77
    a, b = counting(rows, 1, dtype="int32"), counting(columns, dtype="int32")
    g = Graph()
    picks = int64s(0, 2**31, 2**32 + 5, -1)
    outputs, expected = [], []
    for x, coordinate in [(a, lambda i: i // columns), (b, lambda i: i % columns)]:
        flat = g.Reshape(g.Expand(x, [rows, columns]), [-1])
        outputs += [g.Slice(flat, [start], [start + 100_000], [0], [1001]), g.Gather(flat, picks)]
        expected += [np.int32(coordinate(i)) for i in (start + np.arange(0, 100_000, 1001), picks % (rows * columns))]
    g.check(outputs, expected, free=[free])


def test_a_broadcast_slice_of_a_long_view() -> None:
    """The product of the two lengths is 2^32, though no tensor is large."""
    g = Graph()
    flat = g.Reshape(g.Expand(counting(2, 1), [2, 2**17]), [-1, 1])
    g.check(g.Add(g.Slice(flat, [2**17 - 1], [2**17 + 1]), counting(2**15)))


def test_a_huge_tensor_that_is_never_stored_changes_no_shader() -> None:
    g = Graph()
    x = g.name(counting(3, 5))
    repeated = g.Expand(x, int64s(2, 2, 3, 5))
    source = g.model([g.Softmax(x), g.Slice(repeated, [0, 0], [2, 2])], False)
    session = on_gpu(source)
    expected = on_cpu(source).run(None, g.inputs)
    for side in (4, 2**17):
        with counted() as growth:
            assert_close(session.run(None, g.inputs | {"x1": int64s(side, side, 3, 5)}), expected)
    assert growth["shaders_compiled"] == 0


def test_gather_at_quotients_of_64_bit_integers() -> None:
    g = Graph()
    ids = int64s(3, 2**40 + 7, -(2**41), 5 * 2**38, 2**42 - 1, -1, 2**39, 11 * 2**37)
    g.check(g.Gather(counting(40), g.Div(ids, 2**38)))
