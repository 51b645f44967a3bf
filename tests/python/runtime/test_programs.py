"""How many programs a session builds, which it keeps, and which runs they serve."""

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.graphs import assert_runs_match, counted, counting, normal, on_gpu, unoptimized
from support.sessions import CPU_ONLY, model, traced

needs_fused_if = pytest.mark.skipif(ort.__version__.startswith("1.26."), reason="this ORT cannot fuse an If")


def chain_of_ifs(count, shape, tested):
    """If number i adds or subtracts, as element i of the tensor `tested(i)` is positive or not."""
    body = "".join(
        f"""i{i} = Constant<value_int = {i}>() m{i} = Gather({tested(i)}, i{i}) c{i} = Greater(m{i}, zero)
            x{i + 1} = If(c{i}) <then_branch = t () => (float[?] a) {{ a = Add(x{i}, step) }},
                                 else_branch = e () => (float[?] b) {{ b = Sub(x{i}, step) }}>"""
        for i in range(count)
    )
    return model(f"""g (float[{shape}] given) => (float[?] y)
        <float zero = {{0}}, float step = {{0.0078125}}, float[2] start = {{1, 2}}> {{
            x0 = Identity({"start" if tested(0) == "given" else "given"}) {body} y = Identity(x{count})
        }}""")


@needs_fused_if
@pytest.mark.parametrize(
    ("shape", "size", "tested"),
    [
        pytest.param(300, 300, lambda i: f"x{i}", id="each_waits_for_the_last"),
        pytest.param("n", 300, lambda i: f"x{i}", id="free_size"),
        pytest.param(300, 300, lambda i: "x0", id="all_known_at_once"),
        pytest.param(16, 16, lambda i: f"x{i}", id="on_the_host"),
        pytest.param(300, 300, lambda i: "given", id="constant_results"),
    ],
)
def test_paths_share_what_follows_an_if(shape, size, tested):
    count = 10
    source = chain_of_ifs(count, shape, tested)
    with counted() as growth:
        assert_runs_match(on_gpu(source), source, *([normal(size, seed=seed)] for seed in range(60)))
    assert growth["programs_built"] <= 2 * count + 1


@needs_fused_if
def test_paths_whose_branches_give_different_sizes():
    count = 10
    body = "".join(
        f"""i{i} = Constant<value_int = {i}>() m{i} = Gather(x, i{i}) c{i} = Greater(m{i}, zero)
            y{i} = If(c{i}) <then_branch = t () => (float[?] a) {{ a = Slice(x, start, two) }},
                             else_branch = e () => (float[?] b) {{ b = Slice(x, start, three) }}>"""
        for i in range(count)
    )
    source = model(f"""g (float[300] x) => (float[?] y)
        <float zero = {{0}}, int64[1] start = {{0}}, int64[1] two = {{2}}, int64[1] three = {{3}}> {{
            {body} y = Concat<axis = 0>({", ".join(f"y{i}" for i in range(count))})
        }}""")
    with counted() as growth:
        assert_runs_match(on_gpu(source), source, *([normal(300, seed=seed)] for seed in range(60)))
    assert growth["programs_built"] <= 2 * count + 1


@needs_fused_if
def test_ifs_on_one_condition_need_one_stage():
    branches = "".join(
        f"""x{i + 1} = If(c) <then_branch = t () => (float[3] a) {{ a = Sin(x{i}) }},
                              else_branch = e () => (float[3] b) {{ b = Neg(x{i}) }}>"""
        for i in range(5)
    )
    source = model(f"g (bool c, float[3] x0) => (float[3] x5) {{ {branches} }}")
    with counted() as growth:
        assert_runs_match(on_gpu(source), source, [True, counting(3)], [False, counting(3)])
    assert growth["programs_built"] == 2


@needs_fused_if
def test_a_run_of_many_stages_keeps_its_programs_and_frees_its_tensors():
    size = 2**16
    source = chain_of_ifs(80, size, lambda i: f"x{i}")
    with counted() as opening:
        session = on_gpu(source, disable_memory_arena=True, memory_limit=16 * 4 * size)
        assert_runs_match(session, source, [normal(size)])
    with counted() as growth:
        assert_runs_match(session, source, [normal(size)])
    assert (opening["programs_built"], growth["programs_built"]) == (81, 0)


def programs_built(session, steps):
    with counted() as growth:
        for step in steps:
            assert session.run(None, {"x": counting(200), "step": np.array([step])})[0].tolist() == [0]
    return growth["programs_built"]


# Each value of a Slice's step is a program.
BOUNDS = "<int64[1] zero = {0}, int64[1] one = {1}>"


def test_the_least_recently_used_program_goes_first():
    session = on_gpu(
        model(f"g (float[n] x, int64[1] step) => (float[?] y) {BOUNDS} {{ y = Slice(x, zero, one, zero, step) }}")
    )
    assert programs_built(session, [*range(1, 65), 1, 65]) == 65
    assert (programs_built(session, [1, 3, 65]), programs_built(session, [2])) == (0, 1)


def test_the_partitions_of_a_session_share_the_bound():
    source = model(f"""g (float[n] x, int64[1] step) => (float[?] y) {BOUNDS} {{
        a = Slice(x, zero, one, zero, step) b = {CPU_ONLY}(a) y = Slice(b, zero, one, zero, step)
    }}""")
    session = pumice.session(source, sess_options=unoptimized(ort.SessionOptions()))
    assert programs_built(session, range(1, 34)) == 66
    assert (programs_built(session, [2, 33]), programs_built(session, [1])) == (0, 2)


def test_a_fixed_partition_keeps_its_only_program():
    source = model(f"""g (float[200] x, int64[1] step) => (float[?] y)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, float[1] w = {{3}}> {{
        a = Mul(x, w) b = {CPU_ONLY}(a) y = Slice(b, zero, one, zero, step)
    }}""")
    session = pumice.session(source, sess_options=unoptimized(ort.SessionOptions()))
    assert programs_built(session, range(1, 71)) == 70


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("g (float[n] a, float[n] b) => (float[?] y) { y = Concat<axis = 0>(a, b) }", id="named"),
        pytest.param(
            f"""g (float[n] a, float[m] b) => (float[?] y) <float[4] c> {{
                c = {CPU_ONLY}(b) y = Concat<axis = 0>(a, c)
            }}""",
            id="declared",
        ),
    ],
)
def test_a_run_gets_the_program_that_a_new_session_would_build(text):
    def guards_of_last(*sizes):
        session, trace = traced(model(text), unoptimized(ort.SessionOptions()))
        for size in sizes:
            (y,) = session.run(None, {"a": np.ones(4, np.float32), "b": np.ones(size, np.float32)})
            assert y.tolist() == [1] * (4 + size)
        return trace.read()["programs"][-1]["guards"]

    assert guards_of_last(7, 4) == guards_of_last(4)
