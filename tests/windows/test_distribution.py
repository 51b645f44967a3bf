"""What the wheel and the zip for Windows hold. `make test-windows` builds them, and runs this on Linux."""

import zipfile

import pytest

from tools.windows.common import DIST, only
from tools.windows.package import names_in

DLL = "onnxruntime_ep_pumice.dll"
BUNDLED = ["fmt", "glslang", "libstdc++", "nlohmann_json", "vulkan-memory-allocator", "winpthreads", "xxhash"]


@pytest.fixture(params=["whl", "zip"])
def archive(request):
    with zipfile.ZipFile(only(DIST, f"*win_amd64.{request.param}")) as opened:
        yield opened


@pytest.fixture
def library(archive, tmp_path):
    (name,) = [name for name in archive.namelist() if name.endswith((".dll", ".so"))]
    assert name.endswith(f"/{DLL}")
    return archive.extract(name, tmp_path)


def test_the_wheel_is_under_15_mb():
    assert only(DIST, "*-py3-none-win_amd64.whl").stat().st_size < 15_000_000


def test_it_carries_the_notices(archive):
    notices = [name for name in archive.namelist() if "/licenses/" in name and not name.endswith("/")]
    assert [package for package in BUNDLED if not any(package in name for name in notices)] == []


def test_the_library_needs_only_what_windows_has(library):
    needed = {name.lower() for name in names_in("imports", library) if not name.startswith("api-ms-win-crt-")}
    assert needed == {"advapi32.dll", "kernel32.dll"}


def test_only_the_api_and_onnx_runtimes_entry_points_are_exported(library):
    others = {name for name in names_in("exports", library) if not name.startswith("Pumice")}
    assert others == {"CreateEpFactories", "ReleaseEpFactory"}
