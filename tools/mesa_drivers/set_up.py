"""Fills build/mesa with the drivers, their shims and a Vulkan layer."""

import json
import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path

from .common import LAYER, LAYERS, READY, ROOT, SetUpError, call
from .debian import BACKPORTS, KEYRING, Apt, find_mirror
from .intel_shim import build_intel_shim

# The last two are for building Intel's shim.
PACKAGES = ["mesa-vulkan-drivers", "mesa-drm-shim", "libdrm-dev", "python3-mako"]


def check_machine() -> None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise SetUpError("they need Linux on x86-64.")
    if missing := [name for name in ("apt-get", "dpkg-deb", "gcc", "tar", "xz") if not shutil.which(name)]:
        raise SetUpError(f"this machine has no {', '.join(missing)}. They come from Debian, so try a Debian container.")
    if not KEYRING.exists():
        raise SetUpError("Debian's signing keys are missing. Install the package debian-archive-keyring.")


def build_layer() -> None:
    LAYERS.mkdir()
    source = Path(__file__).with_name("zeroed_buffers.cc")
    flags = ["-std=c++20", "-Wall", "-Werror", "-shared", "-fPIC", f"-isystem{sys.prefix}/include"]
    call(os.environ.get("CXX", "c++"), *flags, source, "-o", LAYERS / "zeroed_buffers.so")
    layer = {
        "name": LAYER,
        "type": "GLOBAL",
        "description": "Fills new buffers with zeros",
        "library_path": "./zeroed_buffers.so",
        "api_version": "1.4.0",
        "implementation_version": "1",
    }
    (LAYERS / "zeroed_buffers.json").write_text(json.dumps({"file_format_version": "1.1.2", "layer": layer}))


def set_up() -> None:
    """Starts afresh, so that an interrupted attempt or an older Mesa leaves nothing behind."""
    check_machine()
    mirror = find_mirror()
    shutil.rmtree(ROOT, ignore_errors=True)
    ROOT.mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir=ROOT) as downloads:
        print(f"Fetching Mesa's drivers from Debian's {BACKPORTS}", flush=True)
        apt = Apt(Path(downloads), mirror)
        apt.unpack(PACKAGES, ROOT)
        print("Building the shim for Intel's", flush=True)
        build_intel_shim(apt.upstream_source("mesa"))
    build_layer()
    READY.touch()
