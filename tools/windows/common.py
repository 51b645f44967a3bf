"""The folders under build/windows, and the steps that fill more than one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tools.mesa_drivers.common import call

CHECKOUT = Path(__file__).resolve().parents[2]
DIST = CHECKOUT / "dist"
ROOT = CHECKOUT / "build" / "windows"
TOOLCHAIN = ROOT / "toolchain"  # The cross compiler, the headers, and the libraries that it has built.
PLUGIN = ROOT / "plugin"  # CMake's build folder.
WINE = ROOT / "wine"
TOOLCHAIN_FILE = Path(__file__).with_name("toolchain.cmake")


def afresh(folder: Path) -> Path:
    """Empties it, so that an interrupted attempt or an older version leaves nothing behind."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def run(*command: str | Path, **variables: str) -> None:
    """For a step whose output is worth watching."""
    subprocess.run(command, env=os.environ | variables, check=True)


def install_from_conda(prefix: Path, *arguments: str) -> None:
    call(sys.executable, CHECKOUT / "tools" / "conda_prefix.py", prefix, *arguments)
