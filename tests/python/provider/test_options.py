"""Provider options, through `session()` and straight through ONNX Runtime."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.sessions import ADD, assert_matches_cpu, floats, gpu_only, model, run_script

INPUTS = {"a": floats(1, 2, 3), "b": floats(10, 20, 30)}


def open_directly(options: dict[str, str]) -> ort.InferenceSession:
    session_options = gpu_only()
    session_options.add_provider_for_devices(pumice.devices()[:1], options)
    return ort.InferenceSession(ADD, session_options, enable_fallback=False)


@pytest.mark.parametrize(
    "options",
    [
        {"disable_metacommands": True, "disable_graph_fusion": 1},
        {"enable_graph_capture": " TRUE ", "enable_dynamic_graph_fusion": False},
        {"precision": "FP32", "memory_limit": "2 GiB"},
        {"memory_limit": 1 << 30, "device_id": np.int64(0)},
        {"performance_preference": "High_Performance", "device_filter": " any"},
    ],
)
def test_valid_options(options: dict[str, Any]) -> None:
    assert_matches_cpu(pumice.session(ADD, sess_options=gpu_only(), **options), ADD, INPUTS)
    assert_matches_cpu(open_directly({key: str(value) for key, value in options.items()}), ADD, INPUTS)


def test_none_is_the_default() -> None:
    assert_matches_cpu(pumice.session(ADD, precision=None, device_id=None), ADD, INPUTS)


def test_the_cache_directory_may_be_a_path(tmp_path: Path) -> None:
    assert_matches_cpu(pumice.session(ADD, cache_dir=tmp_path / "Caché dir"), ADD, INPUTS)


@pytest.mark.parametrize("directory", ["~/cache", b"home/cache"])
def test_the_cache_directory_is_read_as_python_reads_a_path(directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    options = pumice.session(ADD, cache_dir=directory).get_provider_options()[pumice.get_ep_name()]
    assert Path(options["cache_dir"]) == tmp_path / "home" / "cache"


def test_the_cache_directory_is_no_switch():
    with pytest.raises(TypeError, match="cache_dir cannot be False"):
        pumice.session(ADD, cache_dir=False)


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("precission", "fp16", r"no option 'precission'.*cache_dir.*precision"),
        ("precision", "half", r"precision cannot be 'half'.*fp32, fp16"),
        ("disable_graph_fusion", "yes", r"true, false, 1, 0"),
        ("performance_preference", "fast", r"default, high_performance, minimum_power"),
        ("device_filter", "npu", r"gpu, any"),
        ("memory_limit", "lots", r"512MB"),
        ("device_id", "-1", r"whole number"),
    ],
)
def test_a_bad_option_lists_the_valid_ones(key: str, value: Any, message: str) -> None:
    with pytest.raises(ValueError, match=message):
        pumice.session(ADD, **{key: value})
    with pytest.raises(Exception, match=message):
        open_directly({key: value})


def test_half_precision_keeps_float32_at_both_ends() -> None:
    if pumice.devices()[0].ep_metadata["float16"] != "1":
        pytest.skip("the device has no fp16")
    source = model("g (float[n] a, float[n] b) => (float[n] y) { s = Add(a, b) y = Sigmoid(s) }")
    x = floats(-0.3, 0.1, 0.7)
    (y,) = pumice.session(source, precision="fp16").run(None, {"a": x, "b": x})
    np.testing.assert_allclose(y, 1 / (1 + np.exp(-2 * x)), rtol=1e-2, strict=True)


def test_half_precision_needs_a_device_that_has_it() -> None:
    code = """
        try:
            pumice.session(ADD, precision="fp16")
        except ValueError as error:
            print(error)
    """
    assert "precision=fp16 needs" in run_script(code, PUMICE_NARROW_PROFILE="no_float16").stdout
