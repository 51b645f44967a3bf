"""`pumice exec` and `drop_in()`. Each test is a process of its own, since the drop-in patches onnxruntime."""

import os
import sys
import textwrap

import onnxruntime as ort
import pytest

from support.command import spawn
from support.sessions import model, run_script
from support.systems import only_on_windows

pytestmark = pytest.mark.smoke

CHAIN = model("chain (float[n] x) => (float[n] y) { a = Softmax(x) b = Neg(a) y = Exp(b) }")

# The programs do not import Pumice. `runs_on_gpu` asks ORT where the nodes went, and checks the result.
PRELUDE = f"""
import numpy as np, onnxruntime as ort
CHAIN, X = {CHAIN!r}, np.arange(4, dtype=np.float32)
Y = np.exp(-np.exp(X) / np.exp(X).sum())
PUMICE, DML, CPU, CUDA = (name + "ExecutionProvider" for name in ("Pumice", "Dml", "CPU", "CUDA"))

def recording():
    options = ort.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return options

def runs_on_gpu(session):
    np.testing.assert_allclose(session.run(None, {{"x": X}})[0], Y, rtol=1e-5)
    return {{part.ep_name for part in session.get_provider_graph_assignment_info()}} == {{PUMICE}}

def opens_on_gpu(*arguments, **keywords):
    return runs_on_gpu(ort.InferenceSession(CHAIN, recording(), *arguments, **keywords))
"""


@pytest.fixture
def execute(tmp_path):
    def call(code, *flags, **environment):
        script = tmp_path / "program.py"
        script.write_text(PRELUDE + textwrap.dedent(code))
        result = spawn("exec", *flags, "--", sys.executable, script, **environment)
        assert result.status == 0, result.out + result.err
        return result

    return call


def test_which_sessions_it_serves(execute, tmp_path):
    result = execute(f"""
        available = ort.get_available_providers()
        assert available[:2] == [PUMICE, DML] and CPU in available and CUDA not in available
        assert ort.get_device() == "CPU"
        assert ort.InferenceSession(CHAIN).get_providers() == [PUMICE, CPU]
        assert opens_on_gpu() and opens_on_gpu([]) and opens_on_gpu(available) and opens_on_gpu([PUMICE])
        assert opens_on_gpu([CUDA, DML, CPU])
        assert not opens_on_gpu([CPU]) and not opens_on_gpu([CUDA, CPU]) and not opens_on_gpu([CPU, DML])
        assert ort.get_available_providers() == available

        saving = recording()
        saving.optimized_model_filepath = {str(tmp_path / "optimised.onnx")!r}
        assert not runs_on_gpu(ort.InferenceSession(CHAIN, saving))
    """)
    assert result.err.count("--replace-cpu") == 1


def test_a_program_for_directml(execute):
    result = execute("""
        options = recording()
        options.enable_mem_pattern = False
        options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
        options.add_session_config_entry("ep.dml.enable_graph_capture", "1")
        options.add_session_config_entry("ep.dml.enable_graph_serialization", "0")
        x = ort.OrtValue.ortvalue_from_numpy(X, "dml", 0)
        settings = {"device_id": 0, "performance_preference": "high_performance", "disable_metacommands": True}
        session = ort.InferenceSession(CHAIN, options, [(DML, settings | {"arena_extend_strategy": "0"})])
        assert runs_on_gpu(session)
        assert session.get_providers() == [DML, PUMICE, CPU] == list(session.get_provider_options())

        binding = session.io_binding()
        binding.bind_ortvalue_input("x", x)
        binding.bind_output("y", "dml")
        session.run_with_iobinding(binding)
        (y,) = binding.get_outputs()
        assert y.device_name() != "cpu"
        np.testing.assert_allclose(y.numpy(), Y, rtol=1e-5)
        binding.bind_input("x", "dml", device_id=0, element_type=X.dtype, shape=[4], buffer_ptr=x.data_ptr())
        session.run_with_iobinding(binding)
        np.testing.assert_allclose(binding.copy_outputs_to_cpu()[0], Y, rtol=1e-5)
        del binding, y  # ORT 1.26 can crash at exit if an output outlives its session.

        session.set_providers([CPU])
        assert not runs_on_gpu(session) and session.get_providers() == [CPU]
        session.set_providers([DML], [{"device_id": "0"}])
        assert runs_on_gpu(session) and session.get_providers()[0] == DML

        options = recording()
        options.add_provider(DML, {"device_id": "0"})
        assert runs_on_gpu(ort.InferenceSession(CHAIN, options))
        with np.testing.assert_raises_regex(ValueError, "device_id=99"):
            opens_on_gpu([DML], provider_options=[{"device_id": 99}])
    """)
    assert "no option 'arena_extend_strategy'" in result.err


@only_on_windows
def test_directmls_device_id_is_a_position_in_dxgis_list(execute):
    execute("""
        with np.testing.assert_raises_regex(ValueError, "DirectML's device_id=99; Windows lists 0: "):
            ort.OrtValue.ortvalue_from_numpy(X, "dml", 99)
        with np.testing.assert_raises_regex(ValueError, "no device with device_id=99"):
            opens_on_gpu([(DML, {"device_id": 0}), (PUMICE, {"device_id": 99})])
    """)


def test_onnxruntime_directml_is_named(pumice, monkeypatch):
    monkeypatch.setattr(ort, "__version__", "1.24.4")
    monkeypatch.setattr(ort, "get_available_providers", lambda: ["DmlExecutionProvider", "CPUExecutionProvider"])
    for arguments in (["devices"], ["exec", "--", sys.executable]):
        assert "pip uninstall onnxruntime-directml onnxruntime" in pumice(*arguments).error


def test_directmls_entries_take_effect(execute):
    execute("""
        from onnxruntime_ep_pumice._trace import Trace

        def kernels(key, value):
            options = recording()
            options.add_session_config_entry("ep.dml." + key, value)
            trace = Trace(options)
            session = ort.InferenceSession(CHAIN, options, [DML])
            assert runs_on_gpu(session)
            return sum(len(program["dispatches"]) for program in trace.read()["programs"])

        assert kernels("disable_graph_fusion", "1") > kernels("disable_graph_fusion", "0")
        assert kernels("disable_memory_arena", "1") == kernels("enable_cpu_sync_spinning", "1")
    """)


def test_flags(execute, tmp_path):
    code = """
        assert opens_on_gpu([CPU]) and opens_on_gpu([(CPU, {"arena_extend_strategy": "kSameAsRequested"})])
        assert opens_on_gpu([(DML, {"device_id": 99})])
        assert ort.OrtValue.ortvalue_from_numpy(X, "dml", 99).numpy().tolist() == X.tolist()
        session = ort.InferenceSession(CHAIN, providers=[CUDA, CPU])
        assert session.get_providers() == [PUMICE, CPU] and session.get_inputs()[0].shape == [4]
    """
    cache = tmp_path / "cache"
    result = execute(code, "--replace-cpu", "--device=0", "--dim=n=4", "--dim=m=1", f"--option=cache_dir={cache}")
    assert "no free dimension 'm'; its inputs have the names 'n'" in result.err
    assert any(cache.iterdir())


def test_flags_reach_a_program_that_calls_session(execute):
    code = """
        import onnxruntime_ep_pumice as pumice
        for options in (None, recording()):
            session = pumice.session(CHAIN, sess_options=options, device_id=99, disable_graph_fusion=0)
            assert session.get_provider_options()[PUMICE]["disable_graph_fusion"] == "1"
            assert session.get_inputs()[0].shape == [4]
    """
    execute(code, "--device=0", "--dim=n=4", "--option=disable_graph_fusion=1")


@pytest.mark.parametrize("method", ["spawn", "fork"] if os.name == "posix" else ["spawn"])
def test_it_reaches_child_processes(execute, method):
    execute(f"""
        import multiprocessing
        if __name__ == "__main__":
            assert DML in ort.get_available_providers()
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                assert pool.apply(opens_on_gpu, ([DML],))
    """)


def test_another_sitecustomize_still_runs(execute, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MARK = 'theirs'")
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    execute("import sitecustomize; assert sitecustomize.MARK == 'theirs' and opens_on_gpu()", PYTHONPATH=path)


def test_a_program_that_imports_pumice_first():
    code = f"import onnxruntime_ep_pumice as pumice\n{PRELUDE}\n"
    code += "assert opens_on_gpu() and runs_on_gpu(pumice.session(CHAIN, sess_options=recording()))\n"
    code += "assert pumice.session(CHAIN).get_providers()[0] == PUMICE"
    assert spawn("exec", sys.executable, "-c", code).text == ""


def test_the_command_keeps_its_arguments_and_status():
    code = "import sys; print(sys.argv[1:], 'onnxruntime' in sys.modules); sys.exit(7)"
    result = spawn("exec", "--", sys.executable, "-c", code, "--device", "a b", "--")
    assert (result.status, result.out, result.err) == (7, "['--device', 'a b', '--'] False\n", "")


def test_errors_of_exec(pumice):
    assert "python program.py" in pumice("exec", "--", "program.py").error
    assert "fp32, fp16" in pumice("exec", "--precision", "fp8", "--", "program.py").error
    assert "COMMAND" in pumice("exec").error


def test_nothing_is_patched_until_the_call():
    child = PRELUDE + "assert opens_on_gpu([CPU])"
    code = f"""
        import subprocess, sys
        from onnxruntime import InferenceSession
        pumice.register()
        assert DML not in ort.get_available_providers() and not opens_on_gpu()

        pumice.drop_in(precision="fp8")
        with np.testing.assert_raises_regex(ValueError, "fp32, fp16"):
            opens_on_gpu()
        pumice.drop_in()
        assert runs_on_gpu(InferenceSession(CHAIN, recording())) and not opens_on_gpu([CPU])
        pumice.drop_in(replace_cpu=True)
        assert opens_on_gpu([CPU]) and ort.get_available_providers().count(DML) == 1
        subprocess.run([sys.executable, "-c", {child!r}], check=True)
    """
    run_script(PRELUDE + textwrap.dedent(code))
