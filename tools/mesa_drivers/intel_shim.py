"""Builds the drm-shim for Intel's GPUs from Mesa's source. Debian packages the other drivers' shims, but not this."""

import sys
from pathlib import Path

from .common import LIBRARIES, ROOT, call

# Mesa's own build would compile all of its utilities for this. These are the parts of src/ that the shim calls.
SOURCES = {
    "c11/impl": "threads_posix time",
    "drm-shim": "device drm_shim",
    "intel/dev": "i915/intel_device_info intel_debug intel_device_info intel_hwconfig intel_wa",
    "intel/tools": "intel_noop_drm_shim",
    "util": "anon_file futex hash_table log os_file os_misc ralloc set simple_mtx u_call_once u_debug u_process vma",
}
# What that build would find out about Linux with GCC.
MACROS = """
    _FILE_OFFSET_BITS=64 _GNU_SOURCE HAVE_ENDIAN_H HAVE_FUNC_ATTRIBUTE_VISIBILITY HAVE_LIBDRM HAVE_LINUX_FUTEX_H
    HAVE_MEMFD_CREATE HAVE_PROGRAM_INVOCATION_NAME HAVE_PTHREAD HAVE_SECURE_GETENV HAVE_STRUCT_TIMESPEC HAVE_SYSCONF
    MAJOR_IN_SYSMACROS MESA_DEBUG=0 NDEBUG PACKAGE_VERSION="shim" USE_GCC_ATOMIC_BUILTINS
"""


def build_intel_shim(mesa: Path) -> None:
    src = mesa / "src"
    dev = src / "intel" / "dev"
    mako = {"PYTHONPATH": str(ROOT / "usr" / "lib" / "python3" / "dist-packages")}
    call(sys.executable, "gen_wa_helpers.py", "mesa_defs.json", "intel_wa.h", "intel_wa.c", folder=dev, variables=mako)
    call(sys.executable, "intel_device_info_gen_h.py", "intel_device_info_gen.h", folder=dev, variables=mako)
    (src / "git_sha1.h").write_text('#define MESA_GIT_SHA1 ""\n')
    # Chips are chosen by name here, so the reader of their descriptions in JSON can decline.
    (dev / "intel_device_info_serialize.h").write_text("#define intel_device_info_from_json(path, info) false\n")

    headers = ROOT / "usr" / "include"
    call(
        "gcc",
        *("-shared", "-fPIC", "-O1", "-w", "-fvisibility=hidden", "-pthread"),
        # Dropping unused functions also drops their calls to the rest of Mesa.
        *("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections,--no-undefined,--allow-shlib-undefined"),
        *(f"-D{macro}" for macro in MACROS.split()),
        *(f"-I{folder}" for folder in (mesa / "include", src, src / "intel", dev, headers / "libdrm")),
        f"-idirafter{headers}",
        *(src / folder / f"{name}.c" for folder, names in SOURCES.items() for name in names.split()),
        *(LIBRARIES / "libdrm.so.2", "-ldl", "-lm"),
        *("-o", LIBRARIES / "libintel_noop_drm_shim.so"),
    )
