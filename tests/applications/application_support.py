"""Runs an application on the CPU provider and on Pumice, and says how far apart the results are."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"

# Relative, in the L2 norm, for a whole float32 model.
ROUNDING = 1e-4


@contextmanager
def replacing_the_cpu() -> Iterator[None]:
    """Sessions that ask for the CPU in this block get Pumice. At least one of them must run."""
    programs = pumice.stats()["programs_built"]
    with mock.patch.dict(os.environ):  # Later child processes should not inherit the drop-in.
        pumice.drop_in(replace_cpu=True)
        try:
            yield
        finally:
            pumice.drop_in(replace_cpu=False)
    assert pumice.stats()["programs_built"] > programs


def on_cpu(model: str | Path | bytes) -> ort.InferenceSession:
    return ort.InferenceSession(model, providers=["CPUExecutionProvider"])


def wholly_on_pumice(model: str | Path | bytes) -> ort.InferenceSession:
    """Raises if any node is left to the CPU."""
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return pumice.session(model, sess_options=options)


@contextmanager
def counted(label: str) -> Iterator[dict[str, int]]:
    """Prints how much the counters grew in the block, and leaves that in the dict that it gives."""
    before, growth = pumice.stats(), {}
    yield growth
    growth.update({key: pumice.stats()[key] - before[key] for key in ("programs_built", "shaders_compiled", "waits")})
    print(f"\n{label}: {growth}", end="")


def distance(label: str, actual, expected) -> float:
    assert np.shape(actual) == np.shape(expected)
    value = float(np.linalg.norm(np.subtract(actual, expected)) / np.linalg.norm(expected))
    print(f"\n  {label}: {value:.1e}", end="")
    return value


def run_example(name: str, *arguments: object) -> str:
    return subprocess.check_output([sys.executable, EXAMPLES / f"{name}.py", *map(str, arguments)], text=True)
