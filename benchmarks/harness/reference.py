"""The results of ONNX Runtime's CPU provider, and how close to them a result must be."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.harness.process import in_fresh_process
from benchmarks.models import files
from benchmarks.models.workloads import WORKLOADS, Array, Inputs

ERROR_LIMITS = {"fp32": 1e-4, "fp16": 1e-2}


def relative_error(actual: Array, expected: Array) -> float:
    """The relative L2 error. A NaN makes it infinite, so that it fails every limit and wins every `max`."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        raise ValueError(f"expected {expected.dtype}{list(expected.shape)}, got {actual.dtype}{list(actual.shape)}")
    exact = expected.astype(np.float64)
    error = np.sqrt(np.square(actual - exact).sum() / np.square(exact).sum())
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))


class Reference:
    """Gives a model's output on the CPU, and keeps it on disk for the next invocation."""

    def __init__(self, model: Path) -> None:
        self._model = model

    def __call__(self, inputs: Inputs) -> Array:
        description = (self._model, self._model.stat().st_mtime_ns, {name: x.shape for name, x in inputs.items()})
        key = files.digest(repr(description).encode() + b"".join(x.tobytes() for x in inputs.values()))
        path = files.scratch_folder() / "references" / f"{key}.npy"
        output: Array = np.load(files.cached(path, lambda draft: np.save(draft, self._session.run(None, inputs)[0])))
        return output

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        # Spinning threads would take cores from the work that runs beside this.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return onnxruntime.InferenceSession(self._model, options, providers=["CPUExecutionProvider"])


def expected_output(workload: str) -> Array:
    return Reference(files.filled_model(workload))(WORKLOADS[workload].inputs())


def expected_outputs(workloads: Sequence[str]) -> dict[str, Array]:
    """Also fills the models, side by side."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outputs = pool.map(in_fresh_process, [partial(expected_output, name) for name in workloads])
        return dict(zip(workloads, outputs, strict=True))
