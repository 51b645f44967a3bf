"""The installed CMake package: `make test-package` installs it, and builds this folder against it, in build/package.

`make test-windows` does the same with the zip, in build/windows/package.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

IS_WINDOWS = sys.platform == "win32"
BUILD = Path(__file__).resolve().parents[2] / ("build/windows/package" if IS_WINDOWS else "build/package")
PREFIX = BUILD / "prefix"
HEADERS = sorted(PREFIX.glob("include/pumice/*.h"))


def output_of(*command: str | Path, **environment: str) -> str:
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def save_model(directory: Path, shape: str) -> Path:
    text = f"""<ir_version: 10, opset_import: ["": 21]>
        line (float[{shape}] x) => (float[{shape}] y) <float two = {{2}}, float one = {{1}}> {{
            twice = Mul(x, two)
            y = Add(twice, one)
        }}"""
    onnx.save(onnx.parser.parse_model(text), directory / "line.onnx")
    return directory / "line.onnx"


@pytest.mark.parametrize(("example", "expected"), [("inference", [1, 3, 5, 7, 9]), ("own_device", [3] * 5)])
def test_an_example(example: str, expected: list[int], tmp_path: Path) -> None:
    printed = output_of(BUILD / example, save_model(tmp_path, "batch, 5"))
    assert [float(line) for line in printed.split()] == expected


def test_the_graph_api_from_c() -> None:
    scores = np.exp(np.float32([[1, 2], [3, 4]]) @ np.float32([[1, 0, -1], [0, 1, 1]]))
    printed = np.float32(output_of(BUILD / "dense_layer").split()).reshape(2, 3)
    np.testing.assert_allclose(printed, scores / scores.sum(1, keepdims=True), atol=1e-6)


def test_upscaling_a_stream_of_frames(tmp_path: Path) -> None:
    frames = np.random.default_rng(0).integers(256, size=(5, 9, 14, 4), dtype=np.uint8)
    frames.tofile(tmp_path / "in.rgba")
    assert output_of(BUILD / "upscale_frames", "14", "9", tmp_path / "in.rgba", tmp_path / "out.rgba") == ""

    x = np.pad(np.float64(frames), [(0, 0), (2, 2), (2, 2), (0, 0)], "edge")
    around = x[:, :-2, 1:-1] + x[:, 2:, 1:-1] + x[:, 1:-1, :-2] + x[:, 1:-1, 2:]
    x = np.maximum(1.5 * x[:, 1:-1, 1:-1] - around / 8, 0)
    for _ in range(2):
        halves = np.stack([x[:, :-2] + 3 * x[:, 1:-1], 3 * x[:, 1:-1] + x[:, 2:]], 2) / 4
        x = halves.reshape(5, -1, *x.shape[2:]).swapaxes(1, 2)
    np.testing.assert_array_equal(np.fromfile(tmp_path / "out.rgba", np.uint8), np.round(x.clip(0, 255)).ravel())


@pytest.mark.skipif(IS_WINDOWS, reason="needs ldd")
def test_the_graph_api_needs_no_onnx_runtime() -> None:
    for example in ("dense_layer", "upscale_frames"):
        assert "libonnxruntime.so" not in output_of("ldd", BUILD / example)


def test_the_cpp_header() -> None:
    assert "[  PASSED  ]" in output_of(BUILD / "graph_test")


def test_the_c_api(tmp_path: Path) -> None:
    assert "[  PASSED  ]" in output_of(BUILD / "c_api_test", MODEL=str(save_model(tmp_path, "n")))


@pytest.mark.skipif(not IS_WINDOWS, reason="needs Windows")
def test_a_c_library_that_releases_its_session_as_the_process_ends(tmp_path: Path) -> None:
    printed = output_of(BUILD / "late_release_main", MODEL=str(save_model(tmp_path, "n")))
    result, error, late_run, last = printed.splitlines()
    assert (result, last) == ("1 3 5", "released")
    assert "no counter 'no such counter'" in error
    assert "process is exiting" in late_run


@pytest.mark.skipif(IS_WINDOWS, reason="needs the compiler")
def test_the_headers_are_c() -> None:
    vulkan = Path(os.environ["CMAKE_PREFIX_PATH"], "include")
    output_of(os.environ["CXX"], "-xc", "-std=c99", "-pedantic-errors", "-fsyntax-only", "-isystem", vulkan, *HEADERS)


@pytest.mark.skipif(IS_WINDOWS, reason="tests/windows reads the DLL's exports")
def test_only_the_api_and_onnx_runtimes_entry_points_are_exported() -> None:
    declared = set(re.findall(r"^PUMICE_API .*?(\w+)\(", "".join(map(Path.read_text, HEADERS)), re.MULTILINE))
    (library,) = PREFIX.glob("lib*/libonnxruntime_ep_pumice.so")
    symbols = output_of(
        os.environ["CXX"].replace("g++", "nm"), "--dynamic", "--defined-only", "--just-symbols", library
    )
    assert set(symbols.split()) == declared | {"CreateEpFactories", "ReleaseEpFactory"}
