"""An If runs inside a partition. Other control flow stays with ONNX Runtime, around partitions of its bodies."""

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.sessions import CPU_ONLY, assert_matches_cpu, floats, gpu_only, model, partitions, recording

X = floats(-1, 2, 3)

needs_fused_if = pytest.mark.skipif(ort.__version__.startswith("1.26."), reason="this ORT cannot fuse an If")

WHOLE_IFS = {
    "reads_a_graph_input": """
        g (bool c, float[3] x) => (float[3] y) {
            y = If(c) <then_branch = t () => (float[3] a) { a = Relu(x) },
                       else_branch = e () => (float[3] b) { b = Add(x, x) }>
        }""",
    "reads_its_partition": """
        g (bool c, float[3] x) => (float[3] y) {
            r = Relu(x)
            z = If(c) <then_branch = t () => (float[3] a) { a = Mul(r, x) },
                       else_branch = e () => (float[3] b) { b = Sub(r, x) }>
            y = Add(z, r)
        }""",
    "has_its_condition_on_the_gpu": """
        g (bool c, float[3] x) => (float[3] y) {
            d = Identity(c)
            y = If(d) <then_branch = t () => (float[3] a) { a = Relu(x) },
                       else_branch = e () => (float[3] b) { b = Add(x, x) }>
        }""",
    "follows_another_if": """
        g (bool c, float[3] x) => (float[3] y) {
            d = If(c) <then_branch = t () => (bool no) { no = Constant<value = bool {0}>() },
                       else_branch = e () => (bool yes) { yes = Constant<value = bool {1}>() }>
            y = If(d) <then_branch = u () => (float[3] a) { a = Relu(x) },
                       else_branch = v () => (float[3] b) { b = Add(x, x) }>
        }""",
    "reads_constants": """
        g (bool c, float[3] x) => (float[3] y) <float[3] outer = {1, 2, 3}> {
            y = If(c) <
                then_branch = t () => (float[3] a) <float[3] k = {4, 5, 6}> { s = Add(x, outer) a = Mul(s, k) },
                else_branch = e () => (float[3] a) <float[3] k = {7, 8, 9}> { s = Sub(x, outer) a = Mul(s, k) }>
        }""",
    "returns_a_constant": """
        g (bool c, float[3] x) => (float[3] y, float[3] z) {
            y, z = If(c) <
                then_branch = t () => (float[3] a, float[3] b) {
                    a = Constant<value = float[3] {1, 2, 3}>()
                    b = Identity(x)
                },
                else_branch = e () => (float[3] a, float[3] b) { a = Relu(x) b = Add(a, x) }>
        }""",
    "nested": """
        g (bool c, float[3] x) => (float[3] y) <float[3] outer = {1, 2, 3}> {
            y = If(c) <
                then_branch = t () => (float[3] a) <float[3] middle = {4, 5, 6}> {
                    r = Relu(x)
                    a = If(c) <then_branch = tt () => (float[3] v) { u = Mul(x, outer) v = Add(u, middle) },
                               else_branch = te () => (float[3] v) { v = Sub(r, middle) }>
                },
                else_branch = e () => (float[3] a) { r = Add(x, outer) a = Relu(r) }>
        }""",
}


@pytest.mark.smoke
@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("name", WHOLE_IFS)
def test_an_if_runs_without_the_cpu(name: str, optimize: bool) -> None:
    source = model(WHOLE_IFS[name])
    options = gpu_only()
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = pumice.session(source, sess_options=options)
    for condition in (True, False):
        assert_matches_cpu(session, source, {"c": np.array(condition), "x": X})


@needs_fused_if
def test_an_if_does_not_split_its_partition() -> None:
    session = pumice.session(model(WHOLE_IFS["reads_its_partition"]), sess_options=recording())
    assert partitions(session) == [["Add", "If", "Relu"]]


def test_an_if_waits_for_what_its_branches_read() -> None:
    source = model(f"""
        g (bool c, float[3] x) => (float[3] y) {{
            r = Relu(x)
            s = Sigmoid(x)
            h = {CPU_ONLY}(r)
            y = If(c) <then_branch = t () => (float[3] a) {{ a = Add(h, s) }},
                       else_branch = e () => (float[3] b) {{ b = Sub(h, x) }}>
        }}""")
    session = pumice.session(source, sess_options=recording())
    assert ["Relu", "Sigmoid"] in partitions(session)
    assert ["If"] in partitions(session)
    for condition in (True, False):
        assert_matches_cpu(session, source, {"c": np.array(condition), "x": X})


def test_the_branches_of_a_declined_if_are_partitioned(capfd: pytest.CaptureFixture[str]) -> None:
    source = model(f"""
        g (bool c, float[3] x) => (float[3] y) <float[3] k = {{1, 2, 3}}> {{
            r = Relu(x)
            z = If(c) <then_branch = t () => (float[3] a) {{ h = {CPU_ONLY}(r) a = Mul(h, k) }},
                       else_branch = e () => (float[3] b) {{ b = Sub(r, k) }}>
            y = Add(z, r)
        }}""")
    session = pumice.session(source, sess_options=recording())
    (warning,) = (line for line in capfd.readouterr().err.splitlines() if "Pumice" in line)
    assert "1 If (its then_branch has a Binarizer node" in warning
    assert partitions(session) == [["Add"], ["Mul"], ["Relu"], ["Sub"]]
    for condition in (True, False):
        assert_matches_cpu(session, source, {"c": np.array(condition), "x": X})


def test_the_body_of_a_loop_is_partitioned() -> None:
    source = model("""
        g (int64 n, bool c, float[3] x) => (float[3] y) <float[3] k = {1, 2, 3}> {
            r = Relu(x)
            y = Loop(n, , x) <body = b (int64 i, bool go, float[3] v) => (bool again, float[3] next) {
                again = Identity(go)
                s = Add(v, r)
                next = If(c) <then_branch = t () => (float[3] a) { a = Mul(s, k) },
                              else_branch = e () => (float[3] a) { a = Sub(s, x) }>
            }>
        }""")
    session = pumice.session(source, sess_options=recording())
    assert any("If" in operators for operators in partitions(session))
    for condition in (True, False):
        assert_matches_cpu(session, source, {"n": np.array(4), "c": np.array(condition), "x": X})


def test_the_body_of_a_scan_is_partitioned() -> None:
    source = model("""
        g (float[3] x, float[4, 3] rows) => (float[3] y, float[4, 3] sums) {
            y, sums = Scan(x, rows) <num_scan_inputs = 1,
                body = b (float[3] v, float[3] row) => (float[3] next, float[3] out) {
                    next = Add(v, row)
                    out = Relu(next)
                }>
        }""")
    session = pumice.session(source, sess_options=recording())
    assert partitions(session) == [["Add", "Relu"]]
    assert_matches_cpu(session, source, {"x": X, "rows": np.arange(12, dtype=np.float32).reshape(4, 3) - 4})
