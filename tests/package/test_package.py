"""The installed CMake package: `make test-package` installs it, and builds this folder against it, in build/package.

`make test-windows` does the same with the zip, in build/windows/package.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import onnx
import onnx.parser
import pytest

IS_WINDOWS = sys.platform == "win32"
BUILD = Path(__file__).resolve().parents[2] / ("build/windows/package" if IS_WINDOWS else "build/package")
PREFIX = BUILD / "prefix"
HEADER = PREFIX / "include" / "pumice" / "pumice.h"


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
def test_the_header_is_c() -> None:
    vulkan = Path(os.environ["CMAKE_PREFIX_PATH"], "include")
    output_of(os.environ["CXX"], "-xc", "-std=c99", "-pedantic-errors", "-fsyntax-only", "-isystem", vulkan, HEADER)


@pytest.mark.skipif(IS_WINDOWS, reason="tests/windows reads the DLL's exports")
def test_only_the_api_and_onnx_runtimes_entry_points_are_exported() -> None:
    declared = set(re.findall(r"^PUMICE_API .*?(\w+)\(", HEADER.read_text(), re.MULTILINE))
    (library,) = PREFIX.glob("lib*/libonnxruntime_ep_pumice.so")
    symbols = output_of(
        os.environ["CXX"].replace("g++", "nm"), "--dynamic", "--defined-only", "--just-symbols", library
    )
    assert set(symbols.split()) == declared | {"CreateEpFactories", "ReleaseEpFactory"}
