"""The Python module, and models on their way from ONNX Runtime into Pumice."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.sessions import ADD, assert_matches_cpu, floats, gpu_only, model, parse, run_script

INPUTS = {"a": floats(1, 2, 3), "b": floats(10, 20, 30)}


@pytest.mark.smoke
def test_names_and_library() -> None:
    assert pumice.get_ep_name() == "PumiceExecutionProvider"
    assert pumice.get_ep_names() == ["PumiceExecutionProvider"]
    assert Path(pumice.get_library_path()).is_file()


@pytest.mark.smoke
def test_a_session_is_an_ordinary_one() -> None:
    session = pumice.session(ADD, sess_options=gpu_only())
    assert type(session) is ort.InferenceSession
    assert session.get_providers()[0] == pumice.get_ep_name()
    assert_matches_cpu(session, ADD, INPUTS)


def test_a_model_may_be_a_path(tmp_path: Path) -> None:
    path = tmp_path / "модель 1.onnx"
    path.write_bytes(ADD)
    assert_matches_cpu(pumice.session(path), ADD, INPUTS)
    assert_matches_cpu(pumice.session(str(path)), ADD, INPUTS)


@pytest.mark.smoke
def test_onnx_runtimes_own_ways_to_choose_a_provider() -> None:
    pumice.register()
    assert_matches_cpu(ort.InferenceSession(ADD, gpu_only(), providers=[pumice.get_ep_name()]), ADD, INPUTS)
    options = gpu_only()
    options.add_provider_for_devices(pumice.devices()[:1], {})
    assert_matches_cpu(ort.InferenceSession(ADD, options), ADD, INPUTS)


def test_session_options_can_be_reused() -> None:
    options = gpu_only()
    pumice.session(ADD, sess_options=options, memory_limit="1g")
    with pytest.raises(RuntimeError):
        options.get_session_config_entry("ep.pumiceexecutionprovider.memory_limit")
    assert_matches_cpu(pumice.session(ADD, sess_options=options), ADD, INPUTS)


@pytest.mark.parametrize("options", [None, ort.SessionOptions()], ids=["default", "given"])
def test_opening_and_running_are_quiet(options: ort.SessionOptions | None, capfd: pytest.CaptureFixture[str]) -> None:
    pumice.session(ADD, sess_options=options, device_id=0).run(None, INPUTS)
    assert "onnxruntime" not in capfd.readouterr().err


def test_registering_twice_and_under_another_name() -> None:
    run_script("""
        ort.register_execution_provider_library("mine", pumice.get_library_path())
        count = len(ort.get_ep_devices())
        pumice.register()
        pumice.register()
        assert len(ort.get_ep_devices()) == count
        ort.unregister_execution_provider_library("mine")
        x = np.ones(2, np.float32)
        assert pumice.session(ADD).run(None, {"a": x, "b": x})[0].tolist() == [2, 2]
    """)


@pytest.mark.smoke
def test_stats() -> None:
    session = pumice.session(ADD)
    before = pumice.stats()
    assert list(before) == ["submits", "waits", "shaders_compiled", "programs_built", "device_bytes", "staging_bytes"]
    session.run(None, INPUTS)
    assert pumice.stats()["submits"] > before["submits"]


def test_inputs_and_outputs_keep_their_names() -> None:
    source = model("""
        g (float[3] c, float[3] unused, float[3] b, float[3] a) => (float[3] z, float[3] x, float[3] y) {
            x = Sub(a, b)
            y = Sub(c, x)
            z = Mul(y, a)
        }""")
    inputs = INPUTS | {"c": floats(7, 8, 9), "unused": floats(0, 0, 0)}
    assert_matches_cpu(pumice.session(source, sess_options=gpu_only()), source, inputs)


def test_external_weights_outlive_their_file(tmp_path: Path) -> None:
    weights = np.arange(4096, dtype=np.float32)
    proto = parse("g (float[4096] x) => (float[4096] y) { y = Add(x, w) }")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=True, location="weights.bin")
    session = pumice.session(tmp_path / "model.onnx", sess_options=gpu_only())
    (tmp_path / "weights.bin").write_bytes(bytes(weights.nbytes))
    np.testing.assert_array_equal(session.run(None, {"x": weights})[0], 2 * weights)


def test_an_initializer_that_is_an_input_can_be_overridden() -> None:
    source = model("g (float[3] a, float[3] b) => (float[3] y) <float[3] b = {4, 5, 6}> { y = Add(a, b) }")
    session = pumice.session(source, sess_options=gpu_only())
    assert_matches_cpu(session, source, {"a": INPUTS["a"]})
    assert_matches_cpu(session, source, INPUTS)


def test_a_partition_of_constants_alone() -> None:
    source = model("g () => (float[2] y) <float[2] k = {-1, 2}> { y = Relu(k) }")
    options = gpu_only()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    assert_matches_cpu(pumice.session(source, sess_options=options), source, {})


def test_a_tensor_attribute() -> None:
    source = model("g (int64[2] shape) => (float[h, w] y) { y = ConstantOfShape<value = float[1] {2.5}>(shape) }")
    assert_matches_cpu(pumice.session(source, sess_options=gpu_only()), source, {"shape": np.array([2, 3])})


def test_an_input_of_unknown_rank() -> None:
    source = model("g (float[] x) => (float[] y) { y = Relu(x) }")
    session = pumice.session(source, sess_options=gpu_only())
    for shape in [(), (3,), (2, 0), (2, 3, 4)]:
        assert_matches_cpu(session, source, {"x": np.full(shape, 2, np.float32)})


@pytest.mark.smoke
def test_an_error_is_raised_and_the_session_stays_on_the_gpu() -> None:
    source = model("g (float[m] a, float[n] b) => (float[k] y) { [culprit] y = Add(a, b) }")
    session = pumice.session(source)
    with pytest.raises(Exception, match="culprit"):
        session.run(None, {"a": floats(1, 2, 3), "b": floats(1, 2)})
    assert session.get_providers()[0] == pumice.get_ep_name()
    assert_matches_cpu(session, source, INPUTS)


def test_threads_share_a_session() -> None:
    session = pumice.session(ADD)

    def add(size: int) -> None:
        x = np.arange(size, dtype=np.float32)
        np.testing.assert_array_equal(session.run(None, {"a": x, "b": x})[0], 2 * x)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(100)))
