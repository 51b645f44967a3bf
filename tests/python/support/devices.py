"""Makes the device a parameter of a test, so that one machine takes the paths of other GPUs.

A device is written as the session config entry `pumice.debug.device` takes it: the real one with some features hidden
or emulated, such as "no_matrix" or "emulated_mma,many_units". "default" is the real one as it is.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

DEFAULT = "default"
# These choose how the matrix units are used, so they mean nothing on a GPU that has none.
NEED_MATRIX_UNITS = {"emulated_mma", "no_mma_layout"}
# The tables of src/hardware/architectures.
ARCHITECTURES = [
    "generic",
    "hopper",
    "geforce",
    "gcn",
    "rdna2",
    "rdna3",
    "rdna4",
    "xe_lp",
    "xe_hpg",
    "xe2",
    "apple",
    "software",
]
# Matrix units of unknown layout. With lavapipe's table, all their products take `coopmat`, which compiles soonest.
COOPMAT = "no_mma_layout"
# The same with small tiles for `mma_opaque`.
OPAQUE = "no_mma_layout,architecture=generic"
# The device's own layout. lavapipe's table leaves it unused, since it is slow to compile.
OWN_LAYOUT = "architecture=hopper"
# Other vendors' matrix units, each with its own table. NVIDIA's are plain "emulated_mma".
OTHER_LAYOUTS = [f"emulated_mma={name},no_bfloat16" for name in ("rdna3", "rdna4", "xe2")]
# Its kernels for `mma` take no quantised weight.
XE2 = OTHER_LAYOUTS[-1]
# Without matrix units, halves are multiplied by packed fp16 instructions, or else by fp32 ones.
PACKED_HALVES = "no_matrix,no_float16_dot_product,architecture=hopper"
WIDENED_HALVES = "no_float16_arithmetic,architecture=apple"

_current = DEFAULT


def on_devices(*devices: str) -> pytest.MarkDecorator:
    """Runs a test once on each device. Every session whose options come from `gpu_only()` is opened on it."""
    return pytest.mark.parametrize("device", devices, indirect=True)


@pytest.fixture(autouse=True)
def device(request: pytest.FixtureRequest) -> Iterator[None]:
    with device_in_use(getattr(request, "param", DEFAULT)):
        yield


@contextmanager
def device_in_use(name: str) -> Iterator[None]:
    global _current
    if NEED_MATRIX_UNITS & {each.partition("=")[0] for each in name.split(",")}:
        require_matrix_units()
    previous, _current = _current, name
    try:
        yield
    finally:
        _current = previous


def current_device() -> str:
    return _current


def apply_current_device(options: ort.SessionOptions) -> None:
    if _current != DEFAULT:
        options.add_session_config_entry("pumice.debug.device", _current)


def require_matrix_units() -> None:
    if pumice.devices()[0].ep_metadata["cooperative_matrix"] != "1":
        pytest.skip("the GPU has no matrix units")


def second_device(folder: Path) -> dict[str, str]:
    """The environment of a process in which a copy of lavapipe makes one more device."""
    manifest = Path(os.environ.get("VK_DRIVER_FILES", ""))
    if not manifest.name.startswith("lvp_icd"):
        pytest.skip("needs lavapipe")
    driver = json.loads(manifest.read_text())
    library = (manifest.parent / driver["ICD"]["library_path"]).resolve()
    driver["ICD"]["library_path"] = str(shutil.copy(library, folder / "second.so"))
    (folder / "second.json").write_text(json.dumps(driver))
    return {"VK_DRIVER_FILES": f"{manifest}:{folder / 'second.json'}"}
