"""Builds and controls the Vulkan layer in tests/layer, which lets a test watch the driver and make it fail."""

import atexit
import ctypes
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "layer" / "layer.cc"
NAME = "VK_LAYER_PUMICE_test"
LIBRARY_VARIABLE = "PUMICE_TEST_LAYER"


class Driver:
    """The layer's controls. layer.cc describes them."""

    @functools.cached_property
    def _layer(self) -> ctypes.CDLL:
        layer = ctypes.CDLL(os.environ[LIBRARY_VARIABLE])
        layer.memory_in_use.restype = ctypes.c_int64
        layer.take_trace.restype = ctypes.c_char_p
        return layer

    def fail_allocations(self, successes: int, failures: int) -> None:
        self._layer.fail_allocations(ctypes.c_int64(successes), ctypes.c_int64(failures))

    def lose_device_in(self, function: str) -> None:
        self._layer.lose_device_in(function.encode())

    def set_memory_capacity(self, size: int) -> None:
        self._layer.set_memory_capacity(ctypes.c_int64(size))

    def memory_in_use(self) -> int:
        return int(self._layer.memory_in_use())

    def take_trace(self) -> list[tuple[str, str]]:
        """Each function that was called since the last time, with its text."""
        lines = self._layer.take_trace().decode().split("\f")[:-1]
        return [(function, text) for function, text in (line.split("\t") for line in lines)]

    def take_calls(self) -> list[str]:
        return [function for function, _ in self.take_trace()]


@functools.cache
def layer_environment() -> dict[str, str]:
    """Builds the layer, and gives the variables that put it above any other."""
    directory = Path(tempfile.mkdtemp(prefix="pumice-layer-"))
    atexit.register(shutil.rmtree, directory)
    library = directory / "layer.so"
    flags = ["-std=c++20", "-Wall", "-Werror", "-shared", "-fPIC", "-isystem", Path(sys.prefix, "include")]
    subprocess.run([os.environ.get("CXX", "c++"), *flags, SOURCE, "-o", library], check=True)
    about = {"name": NAME, "type": "GLOBAL", "library_path": str(library), "description": "Pumice's tests"}
    versions = {"api_version": "1.4.0", "implementation_version": "1"}
    (directory / "layer.json").write_text(json.dumps({"file_format_version": "1.1.2", "layer": about | versions}))

    def first(variable: str, value: str) -> dict[str, str]:
        return {variable: os.pathsep.join(filter(None, [value, os.environ.get(variable)]))}

    return {LIBRARY_VARIABLE: str(library)} | first("VK_LAYER_PATH", str(directory)) | first("VK_INSTANCE_LAYERS", NAME)


@pytest.fixture
def driver() -> Driver:
    """For a test that is marked `isolated`. Its process then runs under the layer."""
    return Driver()
