"""One buffer that is bound as an input and as an output, where a CPU node or control flow splits the graph."""

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.sessions import CPU_ONLY, floats, model, parse

HEAD = "g (float[4] s, float[4] x, int64 k, bool c) => (float[4] next, float[4] y) <float one = {1}>"
SPLIT = f"t = Relu(next) b = {CPU_ONLY}(t)"


def loop(body: str) -> str:
    return f"""t = Relu(next) y = Loop(k, , t) <body = b (int64 i, bool go, float[4] h) => (bool on, float[4] o) {{
        on = Identity(go) {body} }}>"""


# `next` replaces `s`.
GRAPHS = {
    "a later partition": f"next = Add(s, one) {SPLIT} y = Mul(b, s)",
    "both values later": f"next = Add(s, one) {SPLIT} y = Sum(b, s, s, next)",
    "a writer that does not read it": f"next = Neg(x) {SPLIT} y = Add(b, s)",
    "two partitions later": f"next = Add(s, one) {SPLIT} d = Sub(b, x) e = {CPU_ONLY}(d) y = Add(e, s)",
    "a CPU node": f"next = Sub(s, one) b = {CPU_ONLY}(s) y = Add(b, next)",
    "a partition in a loop": f"next = Add(s, one) {loop('o = Sum(h, s, s, next)')}",
    "a loop alone": f"next = Neg(x) {loop('o = Add(h, s)')}",
    "CPU nodes in a loop": f"next = Neg(s) {loop(f'p = {CPU_ONLY}(s) q = {CPU_ONLY}(next) o = Sum(h, p, p, q)')}",
    "the new value on the CPU in a loop": f"next = Neg(s) {loop(f'q = {CPU_ONLY}(next) o = Sum(h, s, q)')}",
    "a loop before the writer": f"""z = Loop(k, , x) <body = b (int64 i, bool go, float[4] h) =>
        (bool on, float[4] o) {{ on = Identity(go) o = Add(h, s) }}> next = Sub(z, s) {SPLIT} y = Add(b, s)""",
    "a branch": f"""next = Add(s, one) y = If(c) <else_branch = e () => (float[4] q) {{ q = Neg(s) }},
        then_branch = t () => (float[4] p) {{ b = {CPU_ONLY}(next) p = Add(b, s) }}>""",
    "a branch that writes": f"""next = If(c) <else_branch = e () => (float[4] q) {{ q = Neg(s) }},
        then_branch = t () => (float[4] p) {{ p = Add(s, one) }}> {SPLIT} y = Add(b, s)""",
}


def on_device(array):
    return ort.OrtValue.ortvalue_from_numpy(array, "gpu", 0, 0)


@pytest.mark.parametrize("mode", ["ORT_SEQUENTIAL", "ORT_PARALLEL"])
@pytest.mark.parametrize("name", GRAPHS)
def test_later_readers_see_the_input(name, mode):
    source = model(f"{HEAD} {{ {GRAPHS[name]} }}")
    options = ort.SessionOptions()
    options.execution_mode = getattr(ort.ExecutionMode, mode)
    options.inter_op_num_threads = 2
    session = pumice.session(source, sess_options=options)
    reference = ort.InferenceSession(source, providers=["CPUExecutionProvider"])
    inputs = {"s": floats(1, -2, 3, 0.5), "x": floats(-5, 6, -7, 8), "k": np.array(2), "c": np.array(True)}

    binding, state = session.io_binding(), on_device(inputs["s"])
    for key, array in inputs.items():
        binding.bind_cpu_input(key, array)
    binding.bind_ortvalue_input("s", state)
    binding.bind_ortvalue_output("next", state)
    binding.bind_output("y", "cpu")
    for _ in range(3):
        inputs["s"], y = reference.run(None, inputs)
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(binding.get_outputs()[1].numpy(), y)
        np.testing.assert_array_equal(state.numpy(), inputs["s"])


def test_an_output_that_covers_part_of_an_input():
    session = pumice.session(
        model(f"""g (float[12] s, float[4] x) => (float[4] next, float[12] y) {{
            next = Neg(x) t = ReduceMax(next) b = {CPU_ONLY}(t) y = Add(b, s) }}""")
    )
    s = np.arange(12, dtype=np.float32)
    binding, state = session.io_binding(), on_device(s)
    binding.bind_ortvalue_input("s", state)
    binding.bind_cpu_input("x", floats(-9, -9, -9, -9))
    binding.bind_output("next", "gpu", 0, np.float32, [4], state.data_ptr() + 16)
    binding.bind_output("y", "cpu")
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(binding.get_outputs()[1].numpy(), s + 1)
    np.testing.assert_array_equal(state.numpy(), np.where(s // 4 == 1, 9, s))


def test_a_state_that_nothing_reads_later_is_not_saved():
    proto = parse(f"""g (float[1, 64, 4] past, float[1, 1, 4] token, int64[1] at, float[1, 1, 4] x)
            => (float[1, 64, 4] present, float[1, 1, 4] y) <int64[1] axis = {{1}}> {{
            present = TensorScatter(past, token, at) t = ReduceSum(present, axis) b = {CPU_ONLY}(t) y = Add(b, x) }}""")
    proto.opset_import[0].version = 24
    session = pumice.session(proto.SerializeToString())
    binding, cache = session.io_binding(), on_device(np.zeros((1, 64, 4), np.float32))
    for name, array in {"token": floats(1, -2, 3, -4), "x": floats(5, 5, 5, 5)}.items():
        binding.bind_cpu_input(name, array.reshape(1, 1, 4))
    binding.bind_cpu_input("at", np.array([7]))
    binding.bind_ortvalue_input("past", cache)
    binding.bind_ortvalue_output("present", cache)
    binding.bind_output("y", "cpu")
    before = pumice.stats()["submits"]
    session.run_with_iobinding(binding)
    assert pumice.stats()["submits"] - before == 2  # One for each partition.
    np.testing.assert_array_equal(binding.get_outputs()[1].numpy().ravel(), floats(6, 5, 6, 5))
