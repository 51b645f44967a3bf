"""Folders with spaces, other scripts, and more than the 260 characters to which Windows holds a plain path."""

import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest
from onnxruntime_ep_pumice._trace import Trace

from support.graphs import counting
from support.sessions import ADD, gpu_only, parse, run_script
from support.systems import IS_WINDOWS

pytestmark = pytest.mark.smoke

MIB = 2**20


@pytest.fixture(params=[1, 20], ids=["short", "long"])
def folder(request, tmp_path):
    path = tmp_path.joinpath(*["Пемза, 軽石 and 🌋"] * request.param)
    unlimited(path).mkdir(parents=True)
    return path


def unlimited(path):
    """Python itself needs this spelling, unless Windows is set to allow long paths."""
    return Path(rf"\\?\{path}") if IS_WINDOWS else path


def shaders_compiled(cache_dir, **environment):
    code = f"""
        x = np.ones(2, np.float32)
        assert pumice.session(ADD, cache_dir={str(cache_dir)!a}).run(None, {{"a": x, "b": x}})[0].tolist() == [2, 2]
        print(pumice.stats()["shaders_compiled"])
    """
    return int(run_script(code, **environment).stdout)


def test_the_cache_and_the_dump(folder):
    store = unlimited(folder / "cache" / "pumice-shaders-1")
    cold = shaders_compiled(folder / "cache", PUMICE_DUMP=str(folder / "dump"))
    assert any(unlimited(folder / "dump").glob("*.glsl"))
    assert shaders_compiled(folder / "cache") == cold - 1

    (shader,) = store.iterdir()
    os.truncate(shader.rename(store / "stale"), 257 * MIB)
    os.utime(store / "stale", (1e9, 1e9))
    assert shaders_compiled(folder / "cache") == cold
    assert list(store.iterdir()) == [shader]


def test_external_weights_that_pumice_reads_itself(folder):
    proto = parse("""g (bool c, float[600] x) => (float[600] y) {
        y = If(c) <then_branch = t () => (float[600] a) { a = Add(x, w) },
                   else_branch = e () => (float[600] b) { b = Sub(w, x) }>
    }""")
    x = counting(600)
    weight = onnx.numpy_helper.from_array(x, "w")
    unlimited(folder / "вес.bin").write_bytes(weight.raw_data)
    onnx.external_data_helper.set_external_data(weight, "вес.bin", 0, x.nbytes)
    weight.ClearField("raw_data")
    proto.graph.initializer.append(weight)
    unlimited(folder / "model.onnx").write_bytes(proto.SerializeToString())

    try:
        ort.InferenceSession(unlimited(folder / "model.onnx"), providers=["CPUExecutionProvider"])
    except Exception:
        pytest.skip("ONNX Runtime itself cannot follow this path here")
    session = pumice.session(unlimited(folder / "model.onnx"))
    np.testing.assert_array_equal(session.run(None, {"c": np.array(True), "x": x})[0], 2 * x)


def tuning_folder():
    options = gpu_only()
    trace = Trace(options)
    session = pumice.session(ADD, sess_options=options)
    assert session.get_providers()[0] == pumice.get_ep_name()
    return Path(trace.read()["tuning_file"]).parent


def test_the_users_cache_folder(folder, monkeypatch):
    monkeypatch.setenv("LOCALAPPDATA" if IS_WINDOWS else "XDG_CACHE_HOME", str(folder))
    tuning_folder().mkdir(parents=True)
    assert unlimited(folder / "pumice" / "pumice-tuning").is_dir()
