"""precision=fp16 keeps a GEMM in fp32 for a reader that needs its digits, even in a later stage, partition or graph."""

import numpy as np
import onnxruntime as ort
import pytest

from support.graphs import assert_close, normal, on_cpu, unoptimized
from support.sessions import model, traced

# Each takes `p` to `q` unchanged, past something that ends a program.
CROSSINGS = {
    "stage": "q = Compress<axis = 0>(p, all)",
    "another's stage": "n = NonZero(all) rows = Squeeze(n) q = Gather(p, rows)",
    "cpu node": "q = ai.onnx.ml.Scaler<scale = [1.0], offset = [0.0]>(p)",
    "if": """top = ReduceMax<keepdims = 0>(p) c = Greater(top, zero)
             q = If(c) <then_branch = t () => (float[4, 8] a) { a = Identity(p) },
                        else_branch = e () => (float[4, 8] b) { b = Neg(p) }>""",
    "loop": """q = Loop(once, , p) <body = b (int64 i, bool c, float[4, 8] h) => (bool d, float[4, 8] k) {
                   d = Identity(c) k = Relu(h) }>""",
}
READERS = {
    "angle": "y = Sin(q)",
    "index": "whole = Cast<to = 7>(q) y = Cast<to = 1>(whole)",
    "logarithm": "l = Log(q) y = Mul(l, large)",
}
SAMPLE = np.float32(np.abs(normal(4, 8)) * 3000 + 2049)


def run_in_half(body: str) -> list[str]:
    """Checks the result, and gives the operand types of the GEMMs."""
    identity = ", ".join(map(str, np.eye(8).flat))
    source = model(f"""g (float[4, 8] x, bool[4] all) => (float[?, ?] y)
        <float[8, 8] eye = {{{identity}}}, float zero = {{0}}, float large = {{100}}, int64 once = {{1}}>
        {{ {body} }}""")
    session, trace = traced(source, unoptimized(ort.SessionOptions()), precision="fp16")
    inputs = {"x": SAMPLE, "all": np.ones(4, bool)}
    assert_close(session.run(None, inputs), on_cpu(source).run(None, inputs), (1e-6, 4e-3))
    dispatches = [dispatch for program in trace.read()["programs"] for dispatch in program["dispatches"]]
    return [dispatch["operands"] for dispatch in dispatches if dispatch["operands"]]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("crossing", CROSSINGS)
def test_a_reader_after_the_gemm_s_program(crossing: str, reader: str) -> None:
    assert set(run_in_half(f"p = MatMul(x, eye) {CROSSINGS[crossing]} {READERS[reader]}")) == {"float32"}


@pytest.mark.parametrize("crossing", ["stage", "cpu node", "if"])
def test_other_readers_leave_it_in_half(crossing: str) -> None:
    body = f"p = MatMul(x, eye) {CROSSINGS[crossing]} top_p = ArgMax<axis = 1>(q) y = Cast<to = 1>(top_p)"
    assert set(run_in_half(body)) == {"float16"}


def test_an_angle_that_a_loop_hands_to_its_next_iteration() -> None:
    run_in_half("""thrice = Constant<value_int = 3>()
        z, y = Loop(thrice, , x, x) <body = b (int64 i, bool c, float[4, 8] h, float[4, 8] u) =>
            (bool d, float[4, 8] k, float[4, 8] v) { d = Identity(c) v = Sin(h) k = MatMul(h, eye) }>""")


def test_a_spectrum_whose_filter_bank_is_in_a_later_stage() -> None:
    body = f"p = MatMul(x, eye) {CROSSINGS['stage']} e = Mul(q, q) m = MatMul(e, eye) y = Log(m)"
    assert run_in_half(body) == ["float32"] * 2
