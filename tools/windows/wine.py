"""Sets up Wine with a Windows Python, and runs programs in it. Its Vulkan is that of tools/dev."""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from tools.mesa_drivers.common import call
from tools.mesa_drivers.debian import DEBIAN, Apt, find_mirror
from tools.mesa_drivers.set_up import check_machine

from .common import CHECKOUT, WINE, afresh, install_from_conda

_DEBIAN = WINE / "debian"
_LIBRARIES = _DEBIAN / "usr/lib/x86_64-linux-gnu"
_LOADER = _DEBIAN / "usr/lib/wine/wine64"
_SERVER = _DEBIAN / "usr/lib/wine/wineserver"
VULKAN_LOADER = _LIBRARIES / "wine/x86_64-windows/vulkan-1.dll"
PYTHON = WINE / "python" / "python.exe"
SITE_PACKAGES = PYTHON.parent / "Lib" / "site-packages"

# No installer of .NET or of a browser, no entries in the user's menus, no debugger after a crash, and no display.
_DISABLED = "mscoree,mshtml,winemenubuilder.exe,winedbg.exe,winewayland.drv,winex11.drv"
# Microsoft's own C and C++ runtime, which comes with Python. Wine's lacks functions that NumPy calls.
_MICROSOFTS = "ucrtbase,msvcp140,msvcp140_1,msvcp140_2,msvcp140_atomic_wait,vcruntime140,vcruntime140_1,concrt140"
_LONGEST_SOCKET_TIMEOUT = 2**31 // 1000  # In seconds, on Windows.


def windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def environment() -> dict[str, str]:
    ours = {
        "WINEPREFIX": str(WINE / "prefix"),
        "WINEDLLOVERRIDES": f"{_DISABLED}=d;{_MICROSOFTS}=n,b",
        "WINE_D3D_CONFIG": "renderer=no3d",  # DXGI then lists the GPU without a display to draw on.
        "LC_ALL": "C.UTF-8",  # Wine spells file names in the locale's encoding.
        "HF_HUB_DISABLE_SYMLINKS": "1",  # Wine reports success, and makes none.
    }
    for name in {"HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_ETAG_TIMEOUT"} & os.environ.keys():
        ours[name] = str(min(int(os.environ[name]), _LONGEST_SOCKET_TIMEOUT))
    return {"WINEDEBUG": "-all"} | os.environ | ours | {"LD_PRELOAD": "", "PYTHONPATH": ""}


def run(*command: str | Path, **variables: str) -> None:
    """Python cannot start with a file of Linux's as its output, so that passes through a pipe."""
    words = [windows_path(word) if isinstance(word, Path) else word for word in command]
    with subprocess.Popen(
        [_LOADER, *words],
        cwd=CHECKOUT,
        env=environment() | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        bufsize=0,
    ) as process:
        assert process.stdout
        while output := process.stdout.read(4096):
            sys.stdout.buffer.write(output)
            sys.stdout.flush()
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, words)


def _unpack_wine() -> None:
    """Wine 8 hides cooperative matrices, so this takes a later one, with the C library that it needs."""
    with tempfile.TemporaryDirectory(dir=WINE) as downloads:
        Apt(Path(downloads), find_mirror()).unpack([f"wine64/{DEBIAN}", f"libwine/{DEBIAN}"], _DEBIAN)

    # Debian's launcher of the server, and the server's path to its data, hold only for an installed Wine.
    _SERVER.with_name("wineserver64").replace(_SERVER)
    (_DEBIAN / "usr/share/wine/wine").symlink_to(".")
    interpreter = _LIBRARIES / "ld-linux-x86-64.so.2"
    libraries = f"{sys.prefix}/lib:{_LIBRARIES}"  # The first has Vulkan's loader.
    for program in (_LOADER, _SERVER):
        call("patchelf", "--set-interpreter", interpreter, "--force-rpath", "--set-rpath", libraries, program)

    # As the package's script would: Wine takes a DLL for its own by this mark, which follows the DOS header.
    zlib = bytearray((_DEBIAN / "usr/x86_64-w64-mingw32/lib/zlib1.dll").read_bytes())
    zlib[64:96] = b"Wine builtin DLL".ljust(32, b"\0")
    (_LIBRARIES / "wine/x86_64-windows/zlib1.dll").write_bytes(zlib)


def _install_python() -> None:
    install_from_conda(PYTHON.parent, "windows-python", "--windows")
    project = CHECKOUT / "pyproject.toml"
    dependencies = tomllib.loads(project.read_text(encoding="utf-8"))["project"]["dependencies"]
    where: list[str | Path] = ["--target", SITE_PACKAGES, "--platform=win_amd64", "--only-binary=:all:", "--no-compile"]
    call(sys.executable, "-m", "pip", "install", *where, *dependencies, f"--group={project}:windows")


def set_up() -> None:
    check_machine()
    afresh(WINE)
    print(f"Fetching Wine from Debian's {DEBIAN}", flush=True)
    _unpack_wine()
    print("Fetching Python for Windows, and its packages", flush=True)
    _install_python()
    # The null driver needs no display.
    run("reg", "add", r"HKCU\Software\Wine\Drivers", "/v", "Graphics", "/d", "null", "/f")
    call(_SERVER, "--wait", variables=environment())
