"""Builds the wheel for Windows, and the zip for programs in C and C++."""

import re
import shutil
import sys
from pathlib import Path

from tools.mesa_drivers.common import call

from .common import CHECKOUT, DIST, PLUGIN, ROOT, TOOLCHAIN, TOOLCHAIN_FILE, afresh, only, run

LIBRARY = "onnxruntime_ep_pumice"


def build_wheel() -> None:
    definitions = {
        "CMAKE_TOOLCHAIN_FILE": TOOLCHAIN_FILE,
        "CMAKE_COMPILE_WARNING_AS_ERROR": "ON",
        "PUMICE_BUILD_TESTS": "ON",
        "PUMICE_FETCH_DEPENDENCIES": "NEVER",
        "PUMICE_FETCHED_PREFIX": TOOLCHAIN,
    }
    settings = {f"cmake.define.{name}": value for name, value in definitions.items()}
    settings |= {"build-dir": PLUGIN, "build.targets": LIBRARY}
    options = [
        "--verbose",
        "--no-deps",
        "--no-build-isolation",
        *(f"-C{key}={value}" for key, value in settings.items()),
    ]
    run(
        sys.executable, "-m", "pip", "wheel", CHECKOUT, "--wheel-dir", DIST, *options, _PYTHON_HOST_PLATFORM="win-amd64"
    )


def names_in(table: str, library: str | Path) -> list[str]:
    """The functions in a DLL's table of "exports", or the DLLs in its table of "imports"."""
    listing = call(TOOLCHAIN / "bin/llvm-readobj-22", f"--coff-{table}", library)
    return re.findall(r"^ *Name: (\S+)", listing, re.MULTILINE)


def rewrite_import_library(prefix: Path) -> None:
    """GNU ld writes one in a format of its own. Every linker reads the one that MSVC's tools write."""
    exports = PLUGIN / "exports.def"
    functions = names_in("exports", prefix / f"bin/{LIBRARY}.dll")
    exports.write_text("\n".join([f"LIBRARY {LIBRARY}.dll", "EXPORTS", *functions, ""]))
    run(TOOLCHAIN / "bin/llvm-dlltool-22", "-m", "i386:x86-64", "-d", exports, "-l", prefix / f"lib/{LIBRARY}.lib")


def build_zip() -> None:
    """Installs the same DLL again, this time as a CMake package."""
    name = "pumice-{}-win_amd64".format(only(DIST, "*win_amd64.whl").name.split("-")[1])
    prefix = afresh(ROOT / "zip") / name
    run("cmake", PLUGIN, "--log-level=WARNING", "-DSKBUILD=OFF", "-DCMAKE_INSTALL_LIBDIR=lib")
    run("cmake", "--install", PLUGIN, "--prefix", prefix, "--strip")
    shutil.copy(CHECKOUT / "LICENSE", prefix)
    rewrite_import_library(prefix)
    shutil.make_archive(str(DIST / name), "zip", prefix.parent)


def build() -> None:
    for earlier in DIST.glob("*win_amd64.*"):
        earlier.unlink()
    build_wheel()
    build_zip()
