"""The GPUs that the shims imitate, and how to start Python on one."""

import dataclasses
import os
import sys
from pathlib import Path

from .common import LAYER, LAYERS, LIBRARIES, READY, ROOT, SetUpError


@dataclasses.dataclass(frozen=True)
class Driver:
    manifest: str  # NAME_icd.json
    shim: str  # libNAME_noop_drm_shim.so
    chip_variable: str | None  # Tells the shim which chip to imitate, if it knows several.


RADV = Driver("radeon", "amdgpu", "AMDGPU_GPU_ID")
ANV = Driver("intel", "intel", "INTEL_STUB_GPU_PLATFORM")
NVK = Driver("nouveau", "nouveau", "NOUVEAU_CHIPSET")
HONEYKRISP = Driver("asahi", "asahi", None)

GPUS = {
    "polaris": (RADV, "polaris10"),
    "renoir": (RADV, "renoir"),
    "rdna2": (RADV, "navi21"),
    "rdna3": (RADV, "navi31"),
    "rdna4": (RADV, "gfx1201"),
    "iris_xe": (ANV, "tgl"),
    "arc_a": (ANV, "dg2"),
    "battlemage": (ANV, "bmg"),
    "pascal": (NVK, "134"),
    "ampere": (NVK, "172"),
    "m1": (HONEYKRISP, ""),
}
# The probe of the matrix units' layout cannot run, so these GPUs are told theirs.
MMA_LAYOUTS = {"rdna3": "rdna3", "rdna4": "rdna4", "battlemage": "xe2", "ampere": "hopper"}


def python_on(gpu: str, *arguments: str | Path) -> tuple[list[str], dict[str, str]]:
    """The command and the environment that run this Python with `gpu` as the only Vulkan device."""
    if not READY.exists():
        raise SetUpError("run `make test-drivers` first.")
    driver, chip = GPUS[gpu]
    # The drivers may need a newer C library than the machine's, and a C library works only with its own loader. The
    # environment's libdrm, which Python would find first, may be too old for them.
    preloaded = [
        LIBRARIES / name for name in (f"lib{driver.shim}_noop_drm_shim.so", "libdrm.so.2", "libdrm_amdgpu.so.1")
    ]
    loader = [LIBRARIES / "ld-linux-x86-64.so.2", "--library-path", LIBRARIES, "--preload"]
    command = [*loader, ":".join(map(str, preloaded)), sys.executable, *arguments]
    environment = os.environ | {
        "VK_DRIVER_FILES": str(ROOT / "usr" / "share" / "vulkan" / "icd.d" / f"{driver.manifest}_icd.json"),
        "VK_LAYER_PATH": str(LAYERS),
        "VK_INSTANCE_LAYERS": LAYER,
        "MESA_SHADER_CACHE_DISABLE": "true",
        # Percent of the shim's 4 GiB. Intel's driver would offer half, and hangs if none is left for itself.
        "ANV_SYS_MEM_LIMIT": "80",
    }
    if gpu in MMA_LAYOUTS:
        environment.setdefault("PUMICE_NARROW_PROFILE", f"mma_layout={MMA_LAYOUTS[gpu]}")
    if driver.chip_variable:
        environment[driver.chip_variable] = chip
    return list(map(str, command)), environment
