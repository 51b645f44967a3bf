"""Fetches the cross compiler, and builds the two libraries that conda-forge has no MinGW build of."""

import shutil
from pathlib import Path

from tools.mesa_drivers.common import call
from tools.mesa_drivers.debian import DEBIAN, KEYRING, Apt, find_mirror
from tools.mesa_drivers.set_up import check_machine

from .common import TOOLCHAIN, TOOLCHAIN_FILE, afresh, install_from_conda, only

# Pumice runs no optimiser, and reads no HLSL.
GLSLANG_OPTIONS = ["ENABLE_OPT", "ENABLE_HLSL", "ENABLE_GLSLANG_BINARIES", "ENABLE_SPVREMAPPER", "GLSLANG_TESTS"]


class ReleaseSources(Apt):
    """Has the sources of the release itself, and not only of its backports."""

    def __init__(self, folder: Path, mirror: str) -> None:
        super().__init__(folder, mirror)
        (folder / "sources.list").write_text(f"deb-src [signed-by={KEYRING}] {mirror} {DEBIAN} main\n")
        self._get("update", "--error-on=any", f"--target-release={DEBIAN}")

    def source(self, package: str) -> Path:
        self._get("source", "--download-only", "--tar-only", "--only-source", f"--target-release={DEBIAN}", package)
        shutil.unpack_archive(next(self._folder.glob(f"{package}_*.orig.tar.?z")), self._folder / package)
        return only(self._folder / package, "*")


def build_library(source: Path, *options: str) -> None:
    build = source / "build"
    release = ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CXX_FLAGS_RELEASE=-O2 -DNDEBUG"]
    places: list[str | Path] = ["-S", source, "-B", build, "--toolchain", TOOLCHAIN_FILE, "--install-prefix", TOOLCHAIN]
    call("cmake", "-GNinja", *places, *release, *options)
    call("cmake", "--build", build, "--target", "install")


def set_up() -> None:
    check_machine()
    mirror = find_mirror()
    print("Fetching MinGW from conda-forge", flush=True)
    install_from_conda(afresh(TOOLCHAIN), "headers", "windows-toolchain")

    print(f"Building glslang and GoogleTest from Debian's {DEBIAN}", flush=True)
    downloads = TOOLCHAIN / "downloads"  # The same each time, so that ccache knows the sources again.
    apt = ReleaseSources(downloads, mirror)
    glslang = apt.source("glslang")
    build_library(glslang, *(f"-D{option}=OFF" for option in GLSLANG_OPTIONS))
    shutil.copy(glslang / "LICENSE.txt", afresh(TOOLCHAIN / "share" / "licenses" / "glslang"))
    build_library(apt.source("googletest"))
    shutil.rmtree(downloads)
