"""Builds the Vulkan layers in tests/layer, and puts a process under them."""

import atexit
import ctypes
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

SOURCES = Path(__file__).parents[2] / "layer"
# Each has a source file and a fixture of its name.
LAYERS = ("driver", "transfer_queue")


def _name(layer: str) -> str:
    return f"VK_LAYER_PUMICE_{layer}"


def _variable(layer: str) -> str:
    return f"PUMICE_TEST_{layer.upper()}_LAYER"


@functools.cache
def _build(layer: str) -> Path:
    directory = Path(tempfile.mkdtemp(prefix="pumice-layer-"))
    atexit.register(shutil.rmtree, directory)
    library = directory / f"{layer}.so"
    flags = ["-std=c++20", "-Wall", "-Werror", "-shared", "-fPIC", "-isystem", Path(sys.prefix, "include")]
    subprocess.run([os.environ.get("CXX", "c++"), *flags, SOURCES / f"{layer}.cc", "-o", library], check=True)
    about = {"name": _name(layer), "type": "GLOBAL", "library_path": str(library), "description": "Pumice's tests"}
    versions = {"api_version": "1.4.0", "implementation_version": "1"}
    (directory / "layer.json").write_text(json.dumps({"file_format_version": "1.1.2", "layer": about | versions}))
    return library


def layer_environment(layers: Collection[str]) -> dict[str, str]:
    """The validation layer goes between them, where it sees the added queue and none of the injected faults."""

    def stack(variable: str, values: dict[str, str]) -> dict[str, str]:
        top_down = [values.get("driver"), os.environ.get(variable), values.get("transfer_queue")]
        return {variable: os.pathsep.join(filter(None, top_down))}

    return (
        {_variable(layer): str(_build(layer)) for layer in layers}
        | stack("VK_LAYER_PATH", {layer: str(_build(layer).parent) for layer in layers})
        | stack("VK_INSTANCE_LAYERS", {layer: _name(layer) for layer in layers})
    )


def loaded(layer: str) -> ctypes.CDLL:
    """The library of a layer that this process runs under."""
    return ctypes.CDLL(os.environ[_variable(layer)])
