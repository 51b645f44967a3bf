"""Which nodes Pumice claims, how it groups them, and what it says about the rest."""

import random

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.sessions import ADD, CPU_ONLY, assert_matches_cpu, floats, gpu_only, model, partitions, recording

X = {"x": floats(-1, 2, 3)}

SANDWICH = model(f"""
    g (float[3] x) => (float[3] y) {{
        a = Relu(x)
        [first] b = {CPU_ONLY}(a)
        [second] c = {CPU_ONLY}(b)
        y = Add(a, c)
    }}""")


def logged(capfd: pytest.CaptureFixture[str]) -> list[str]:
    return [line for line in capfd.readouterr().err.splitlines() if "Pumice leaves" in line]


@pytest.mark.smoke
def test_a_path_through_the_cpu_splits_a_partition() -> None:
    session = pumice.session(SANDWICH, sess_options=recording())
    assert partitions(session) == [["Add"], ["Relu"]]
    assert_matches_cpu(session, SANDWICH, X)


def test_cpu_nodes_to_the_side_split_nothing() -> None:
    source = model(f"""
        g (float[3] x) => (float[3] y, float[3] z, float[3] a) {{
            a = Relu(x)
            b = {CPU_ONLY}(x)
            y = Add(a, b)
            z = {CPU_ONLY}(a)
        }}""")
    session = pumice.session(source, sess_options=recording())
    assert partitions(session) == [["Add", "Relu"]]
    assert_matches_cpu(session, source, X)


def test_crossing_paths_make_no_cycle() -> None:
    source = model(f"""
        g (float[3] x) => (float[3] y, float[3] z) {{
            a = Relu(x)
            b = Sigmoid(x)
            c = {CPU_ONLY}(a)
            d = {CPU_ONLY}(b)
            y = Add(b, c)
            z = Mul(a, d)
        }}""")
    session = pumice.session(source, sess_options=recording())
    assert partitions(session) == [["Add", "Mul"], ["Relu", "Sigmoid"]]
    assert_matches_cpu(session, source, X)


@pytest.mark.parametrize("seed", range(6))
def test_random_mixtures_of_cpu_and_gpu(seed: int) -> None:
    rng = random.Random(seed)
    values, lines = ["x"], []
    for i in range(14):
        a, b = rng.choice(values[-4:]), rng.choice(values)
        lines.append(f"v{i} = " + rng.choice([f"{CPU_ONLY}({a})", f"Add({a}, {b})", f"Sub({a}, {b})"]))
        values.append(f"v{i}")
    outputs = ", ".join(f"float[3] {name}" for name in rng.sample(values[1:], 4))
    source = model(f"g (float[3] x) => ({outputs}) {{ {' '.join(lines)} }}")
    assert_matches_cpu(pumice.session(source), source, X)


def test_an_empty_tensor_crosses_between_cpu_and_gpu() -> None:
    source = model(f"g (float[n] x) => (float[n] y) {{ a = Relu(x) b = {CPU_ONLY}(a) y = Add(a, b) }}")
    assert_matches_cpu(pumice.session(source), source, {"x": floats()})


@pytest.mark.parametrize("options", [None, ort.SessionOptions()], ids=["default", "given"])
def test_one_warning_names_the_operators(options: ort.SessionOptions | None, capfd: pytest.CaptureFixture[str]) -> None:
    pumice.session(SANDWICH, sess_options=options).run(None, X)
    (warning,) = (line for line in capfd.readouterr().err.splitlines() if "[W:onnxruntime" in line)
    assert f"2 {CPU_ONLY} (" in warning
    assert "Relu" not in warning


def test_no_warning_without_fallback(capfd: pytest.CaptureFixture[str]) -> None:
    pumice.session(ADD)
    assert not logged(capfd)


def test_a_warning_when_nothing_is_claimed(capfd: pytest.CaptureFixture[str]) -> None:
    pumice.session(model(f"g (float[3] x) => (float[3] y) {{ y = {CPU_ONLY}(x) }}"))
    assert len(logged(capfd)) == 1


def test_a_local_function_is_inlined_without_a_warning(capfd: pytest.CaptureFixture[str]) -> None:
    source = model("""
        g (float[3] x) => (float[3] y) { y = local.Twice(x) }
        <domain: "local", opset_import: ["": 21]>
        Twice (a) => (b) { b = Add(a, a) }""")
    assert_matches_cpu(pumice.session(source, sess_options=gpu_only()), source, X)
    assert not logged(capfd)


def test_each_declined_node_is_logged_with_its_reason(capfd: pytest.CaptureFixture[str]) -> None:
    options = ort.SessionOptions()
    options.log_severity_level = 1
    options.add_provider_for_devices(pumice.devices()[:1], {})
    ort.InferenceSession(SANDWICH, options)
    log = capfd.readouterr().err
    for name in ("first", "second"):
        assert log.count(f"Pumice declines the {CPU_ONLY} node '{name}': ") == 1


def test_strings_stay_on_the_cpu(capfd: pytest.CaptureFixture[str]) -> None:
    source = model("g (string[2] s, float[3] x) => (string[2] t, float[3] y) { t = Identity(s) y = Relu(x) }")
    session = pumice.session(source)
    assert "element type string" in logged(capfd)[0]
    assert_matches_cpu(session, source, {"s": np.array(["a", "é"], object), **X})


def test_sequences_stay_on_the_cpu(capfd: pytest.CaptureFixture[str]) -> None:
    source = model("""
        g (float[3] x) => (float[6] y) {
            r = Relu(x)
            s = SequenceConstruct(r, x)
            c = ConcatFromSequence<axis = 0>(s)
            y = Add(c, c)
        }""")
    session = pumice.session(source)
    assert "'s' is not a dense tensor" in logged(capfd)[0]
    assert_matches_cpu(session, source, X)


def test_fallback_can_be_forbidden() -> None:
    with pytest.raises(Exception, match="fallback to CPU EP has been explicitly disabled"):
        pumice.session(SANDWICH, sess_options=gpu_only())
