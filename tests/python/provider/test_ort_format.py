"""Models in ONNX Runtime's own format, where it inserts no copies between providers and applies no overrides."""

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.sessions import CPU_ONLY, assert_matches_cpu, floats, model, parse, run_script, traced

X = floats(-1, 2, -3, 4)
HEAD = "g (float[n] x, int64 k, bool c) => (float[n] y) <float[1] w = {3}>"


def loop(body: str, start: str = "x", result: str = "y") -> str:
    return f"""{result} = Loop(k, , {start}) <body = b (int64 i, bool go, float[n] h) => (bool on, float[n] o) {{
        on = Identity(go) {body} }}>"""


def branch(then: str, otherwise: str, result: str = "y") -> str:
    return f"""{result} = If(c) <then_branch = t () => (float[n] p) {{ {then} }},
        else_branch = e () => (float[n] q) {{ {otherwise} }}>"""


# Each graph, and the operators that must run on the GPU.
GRAPHS = {
    "before a CPU node": (f"a = Neg(x) y = {CPU_ONLY}(a)", {"Neg"}),
    "around a CPU node": (
        f"a = Abs(x) b = Sub(a, w) d = {CPU_ONLY}(b) e = Add(d, b) y = Mul(e, a)",
        {"Abs", "Sub", "Mul"},
    ),
    "an input for both, CPU first": (f"a = {CPU_ONLY}(x) y = Add(a, x)", {"Add"}),
    "an input for both, CPU last": (f"a = Neg(x) b = {CPU_ONLY}(a) d = {CPU_ONLY}(x) y = Sub(b, d)", {"Neg", "Sub"}),
    "one value twice": (f"a = Mul(x, x) y = {CPU_ONLY} <threshold = 5.0> (a)", {"Mul"}),
    "too many inputs": (f"a = Neg(x) s = Sum({', '.join('a' * 20)}) y = {CPU_ONLY}(s)", {"Neg"}),
    "an outer weight in a loop": (loop("o = Mul(h, w)"), {"Mul"}),
    "around a loop": (
        f"a = Neg(x) s = Abs(x) {loop('o = Add(h, s)', 'a', 'z')} y = Mul(z, w)",
        {"Neg", "Abs", "Add", "Mul"},
    ),
    "a CPU node in a loop": (
        loop(f"a = Mul(h, w) d = {CPU_ONLY}(a) f = {CPU_ONLY}(h) o = Sum(a, d, f, x)"),
        {"Mul", "Sum"},
    ),
    "a condition from the GPU": (
        """y = Loop(, c, x) <body = b (int64 i, bool go, float[n] h) => (bool on, float[n] o) {
            on = Less(i, k) o = Mul(h, w) }>""",
        {"Less", "Mul"},
    ),
    "an If": (branch("p = Mul(x, w)", "q = Sub(x, w)"), set()),
    "an If before a CPU node": (
        f"v = Neg(x) {branch('p = Mul(v, w)', 'q = Sub(v, w)', 'a')} y = {CPU_ONLY}(a)",
        {"Neg"},
    ),
    "an If after a CPU node": (f"v = {CPU_ONLY}(x) {branch('p = Mul(v, w)', 'q = Sub(v, w)')}", set()),
    "an If in a loop": (loop(branch("p = Mul(h, w)", "q = Sub(h, w)", "o")), set()),
    "branches with the same names": (
        branch(
            f"a = Elu <alpha = 3.0> (x) p = {CPU_ONLY} <threshold = -1.0> (a)",
            f"a = Elu(x) q = {CPU_ONLY} <threshold = -1.0> (a)",
        ),
        {"Elu"},
    ),
    "a Scan": (
        """a = Neg(x) y = Scan(a) <num_scan_inputs = 1, body = b (float h) => (float o) {
            v = Mul(h, w) o = ReduceSum <keepdims = 0> (v) }>""",
        {"Neg", "Mul"},
    ),
}


def converted(source: bytes, folder) -> str:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = path = str(folder / "model.ort")
    ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return path


@pytest.mark.parametrize("name", GRAPHS)
def test_cpu_nodes_and_control_flow(name, tmp_path):
    body, on_gpu = GRAPHS[name]
    source = model(f"{HEAD} {{ {body} }}")
    converted(source, tmp_path)
    session, trace = traced((tmp_path / "model.ort").read_bytes())
    operators = {node["op"] for partition in trace.read()["partitions"] for node in partition["nodes"]}
    assert operators and on_gpu <= operators
    for condition in (True, False):
        assert_matches_cpu(session, source, {"x": X, "k": np.array(2), "c": np.array(condition)})


def test_a_node_that_must_go_to_the_cpu_is_reported(tmp_path):
    converted(model(f"{HEAD} {{ {GRAPHS['too many inputs'][0]} }}"), tmp_path)
    _session, trace = traced((tmp_path / "model.ort").read_bytes())
    assert {node["op"]: node["reason"] for node in trace.read()["declined"]}[
        "Sum"
    ] == "its tensors must be in host memory"


def test_device_tensors_reach_no_cpu_node(tmp_path):
    text = (
        f"g (float[4] x) => (float[4] a, float[4] y) {{ a = Neg(x) b = {CPU_ONLY}(a) d = {CPU_ONLY}(x) y = Sub(b, d) }}"
    )
    pumice.register()
    session = ort.InferenceSession(converted(model(text), tmp_path), providers=[pumice.get_ep_name()])
    x, a = (ort.OrtValue.ortvalue_from_numpy(X, "gpu", 0, 0) for _ in range(2))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("a", a)
    binding.bind_output("y", "gpu", 0)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(a.numpy(), -X)
    np.testing.assert_array_equal(binding.get_outputs()[1].numpy(), -np.sign(X))


@pytest.fixture
def free(tmp_path) -> str:
    proto = parse("g (float[batch, n] x) => (float[batch, n] y) { y = Relu(x) }")
    proto.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    return converted(proto.SerializeToString(), tmp_path)


def test_dims_are_fixed_and_compiled_with_the_session(free):
    session = pumice.session(free, dims={"data_batch": 2, "n": 5})
    assert session.get_inputs()[0].shape == [2, 5]
    before = pumice.stats()["programs_built"]
    x = np.arange(-5, 5, dtype=np.float32).reshape(2, 5)
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], np.maximum(x, 0))
    assert pumice.stats()["programs_built"] == before


def test_an_unknown_dimension_and_a_damaged_file(free, tmp_path):
    with pytest.raises(ValueError, match="names 'batch', 'n' and the denotations 'DATA_BATCH'"):
        pumice.session(free, dims={"m": 1})
    with pytest.raises(Exception, match="ORT model verification failed"):
        pumice.session((tmp_path / "model.ort").read_bytes()[:100], dims={"n": 1})


def test_the_drop_in_fixes_dims(free):
    run_script(f"""
        pumice.drop_in(dims={{"n": 3}})
        assert ort.InferenceSession({free!r}).get_inputs()[0].shape == ["batch", 3]
    """)
