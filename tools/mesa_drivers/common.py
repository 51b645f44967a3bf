"""Where the drivers are kept, and how the steps that set them up fail."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2] / "build" / "mesa"
LIBRARIES = ROOT / "usr" / "lib" / "x86_64-linux-gnu"
LAYERS = ROOT / "layers"
LAYER = "VK_LAYER_PUMICE_zeroed_buffers"
READY = ROOT / ".ready"


class SetUpError(Exception):
    pass


def call(*command: str | Path, folder: Path | None = None, variables: dict[str, str] | None = None) -> str:
    """Runs one of the system's programs, without the libraries that tools/dev preloads."""
    environment = os.environ | {"LD_PRELOAD": ""} | (variables or {})
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        raise SetUpError(f"{Path(command[0]).name} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return done.stdout
