"""One way of running one workload. Each has its own process, which calls `prepare`, `tune` and `measure`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from benchmarks.harness import timing
from benchmarks.harness.provider import Provider
from benchmarks.harness.reference import Expected
from benchmarks.models.workloads import Array, Inputs


class Contender(Protocol):
    def tune(self) -> None:
        """The part of the preparation that needs an idle GPU."""

    def run(self) -> Array:
        """One inference, from host arrays to a host array."""

    def details(self) -> dict[str, float]:
        """Figures other than the time of a run."""


@dataclass(frozen=True)
class Measurement:
    median_ms: float
    error: float
    details: dict[str, float]


class OrtSession:
    def __init__(self, provider: Provider, model: Path, inputs: Inputs, precision: str) -> None:
        self._provider = provider
        self._inputs = inputs
        self._session, self._creation_ms = timing.timed(lambda: provider.open(model, precision))
        _, self._first_run_ms = timing.timed(self.run)

    def tune(self) -> None:
        pass

    def run(self) -> Array:
        output: Array = self._session.run(None, self._inputs)[0]
        return output

    def details(self) -> dict[str, float]:
        before = self._provider.stats()
        self.run()
        after = self._provider.stats()
        return {
            "creation_ms": self._creation_ms,
            "first_run_ms": self._first_run_ms,
            "waits_per_run": after["waits"] - before["waits"],
            "submits_per_run": after["submits"] - before["submits"],
            "shaders_compiled": after["shaders_compiled"],
            "device_mib": after["device_bytes"] / 2**20,
            "staging_mib": after["staging_bytes"] / 2**20,
        }


def cuda_graph(architecture: str, inputs: Inputs, precision: str, compiled: bool) -> Contender:
    from benchmarks.harness import peers  # Imports PyTorch, which Pumice's processes do without.

    return peers.CudaGraph(architecture, inputs, precision, compiled)


_current: Contender


def prepare(create: Callable[[], Contender]) -> None:
    global _current
    _current = create()


def tune() -> None:
    _current.tune()


def measure(expected: Expected, follows_work: bool) -> Measurement:
    error_before = expected.error(_current.run())
    median_ms = timing.median_ms(_current.run, follows_work)
    error_after = expected.error(_current.run())
    return Measurement(median_ms, max(error_before, error_after), _current.details())
