"""Compiling for a GPU that is only described, and tools/compare_kernels, which is built on that."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest
from onnxruntime_ep_pumice import _library
from onnxruntime_ep_pumice._trace import Trace

from support.sessions import model, run_script
from tools.compare_kernels.spirv import Shaders

ROOT = Path(__file__).parents[3]

needs_spirv_tools = pytest.mark.skipif(not shutil.which("spirv-dis"), reason="the comparison needs SPIRV-Tools")

LAYER = model("""
    layer (float[n, 2] x) => (float[n, 3] y, int64[2, m] where) <float[2, 3] w = {1, 2, 3, 4, 5, 6}> {
        product = MatMul(x, w)
        y = Softmax<axis = 0>(product)
        where = NonZero(x)
    }""")


def test_with_no_driver_a_described_device_gets_the_programs_of_the_real_one():
    x = np.zeros((5, 2), np.float32)
    x[3, 1] = 1  # The virtual device takes every count to be 1.
    options = ort.SessionOptions()
    trace = Trace(options)
    session = pumice.session(LAYER, sess_options=options)
    trace.record(sources=True)
    session.run(None, {"x": x})
    real = trace.read()["programs"]

    virtual = run_script(
        f"""
        import json
        from onnxruntime_ep_pumice._trace import Trace
        ort.register_execution_provider_library("pumice.debug.virtual", pumice.get_library_path())
        devices = [device for device in ort.get_ep_devices() if device.ep_name == pumice.get_ep_name()]
        options = ort.SessionOptions()
        options.add_provider_for_devices(devices, {{}})
        try:
            ort.InferenceSession({LAYER!r}, options, enable_fallback=False)
        except Exception as error:
            print(" ".join(str(error).split()))
        options.add_session_config_entry("pumice.debug.description", {json.dumps(_library.describe_device(0))!r})
        trace = Trace(options)
        session = ort.InferenceSession({LAYER!r}, options, enable_fallback=False)
        trace.record(sources=True)
        print([output.shape for output in session.run(None, {{"x": np.ones((5, 2), np.float32)}})])
        print(json.dumps(trace.read()["programs"]))
        """,
        VK_DRIVER_FILES="/no/such/driver.json",
    )
    refusal, shapes, programs = virtual.stdout.splitlines()
    assert "needs the config entry pumice.debug.description" in refusal
    assert shapes == "[(5, 3), (2, 1)]"
    assert [program["stage"] for program in real] == [0, 1]
    for ours, theirs in zip(json.loads(programs), real, strict=True):
        for field in ("dispatches", "weight_dispatches", "guards", "weight_bytes"):
            assert ours[field] == theirs[field]


@pytest.fixture
def baseline(tmp_path):
    """Another checkout, with the same build."""
    shutil.copytree(ROOT / "tools", tmp_path / "before/tools")
    (tmp_path / "before/python").symlink_to(Path(pumice.__file__).parents[1])
    return tmp_path / "before"


def compare(baseline, pattern):
    command = [sys.executable, "-m", "tools.compare_kernels", baseline, "-k", pattern, "--cache", baseline / "cache"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


@needs_spirv_tools
def test_the_comparison_passes_equal_builds_and_shows_what_differs(baseline):
    status, output = compare(baseline, "fp32 fixed")
    assert status == 0 and output.startswith("0 of "), output  # So no job failed, on any device.

    description = baseline / "tools/devices/h100.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"fast_bfloat16": False}))
    status, output = compare(baseline, "^(gemm|scan) h100 fp32 fixed")
    assert status == 1 and "1 of 2 jobs differ" in output, output
    assert "gemm h100 fp32 fixed" in output and "bf16x3" in output and "SPIR-V: diff" in output


@needs_spirv_tools
def test_names_and_the_order_of_functions_are_no_difference_but_a_constant_is(tmp_path):
    first = "uint twice(uint x) { return 2 * x; }"
    second = "float third(float x) { return x / 3; }"
    main = "shared float total; void main() { total = third(float(twice(gl_LocalInvocationIndex))); }"
    sources = {
        "original": f"{first} {second} {main}",
        "renamed": f"{second} {first} {main}".replace("twice", "doubled").replace("total", "sum"),
        "changed": f"{first} {second} {main}".replace("/ 3", "/ 4"),
    }
    shaders = Shaders(tmp_path, optimize=False)
    for name, source in sources.items():
        shaders.source(name).write_text(f"#version 460\nlayout(local_size_x = 8) in;\n{source}\n")
    assert shaders.fingerprint("renamed") == shaders.fingerprint("original") != shaders.fingerprint("changed")
    assert any(line.startswith("+") and line.endswith(" 4") for line in shaders.difference("original", "changed"))
