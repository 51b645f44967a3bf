"""The results of ONNX Runtime's CPU provider, and how close to them a result must be."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.harness.process import in_fresh_process
from benchmarks.models import files
from benchmarks.models.workloads import WORKLOADS, Array, Inputs

ERROR_LIMITS = {"fp32": 1e-4, "fp16": 1e-2}
SKETCH_BUCKETS = 4093  # A prime, so that a column of an image is spread over all of them.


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
        return _open_on_cpu(self._model)


def _open_on_cpu(model: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Spinning threads would take cores from the work that runs beside this.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


@dataclass(frozen=True)
class Expected:
    """An output in a few kilobytes, whatever its size."""

    shape: tuple[int, ...]
    sketch: Array

    def error(self, actual: Array) -> float:
        """The relative L2 error: exact for an output that is no larger than a sketch, and otherwise within a few %."""
        if actual.shape != self.shape:
            raise ValueError(f"expected the shape {list(self.shape)}, got {list(actual.shape)}")
        return relative_error(count_sketch(actual), self.sketch)


def count_sketch(values: Array) -> Array:
    """Sums the elements into buckets, each with a random sign.

    That is linear and nearly keeps L2 norms, so two sketches differ as much as their arrays do. Unlike a sample, it
    sees every element.
    """
    signed = values.ravel() * np.random.default_rng(0).choice(np.array([-1, 1], values.dtype), values.size)
    buckets = min(values.size, SKETCH_BUCKETS)
    sums: Array = np.pad(signed, (0, -values.size % buckets)).reshape(-1, buckets).sum(axis=0, dtype=np.float64)
    return sums.astype(values.dtype)


def expected_output(workload: str) -> Expected:
    """Kept beside the stripped model, since the largest take the CPU a minute."""
    inputs = WORKLOADS[workload].inputs()

    def write(draft: Path) -> None:
        output = _open_on_cpu(files.filled_model(workload)).run(None, inputs)[0]
        np.savez(draft, shape=output.shape, sketch=count_sketch(output))

    key = files.digest(files.read_stripped(workload) + b"".join(x.tobytes() for x in inputs.values()))
    with np.load(files.cached(files.stripped_folder() / f"{workload}.{key}.npz", write)) as saved:
        return Expected(tuple(saved["shape"].tolist()), saved["sketch"])


def fill_and_expect(workload: str) -> Expected:
    files.filled_model(workload)
    return expected_output(workload)


def expected_outputs(workloads: Sequence[str]) -> dict[str, Expected]:
    """Also fills the models, side by side."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outputs = pool.map(in_fresh_process, [partial(fill_and_expect, name) for name in workloads])
        return dict(zip(workloads, outputs, strict=True))
