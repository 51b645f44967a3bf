"""Measures each workload's peak device memory, from the creation of its session through a few checked runs.

The limit is the weights, plus 1.3 times the largest set of live tensors, plus 64 MiB. Both come from the ONNX graph, in
the storage precision (harness/footprint.py). Two figures are polled, so a peak shorter than a millisecond can escape:

- Pumice's `device_bytes`, the sum of its buffers, from a thread. Some versions of ONNX Runtime, such as 1.30, hold
  Python's lock while they create a session, and then this figure misses a peak that has passed by the end of that.
- NVIDIA's count of memory in use, if `nvidia-ml-py` and the driver are there, less its reading with only the device
  open. It is read from another process, and so also throughout the creation. It adds the allocator's spare room, the
  shaders and the commands. It covers the whole GPU, so nothing else may use that, and the cases run one after another.

Both must be within the limit.
"""

import argparse
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import onnx
import onnx.parser

from benchmarks.harness.footprint import footprint
from benchmarks.harness.process import ChildProcess, Result
from benchmarks.harness.provider import Provider
from benchmarks.harness.reference import ERROR_LIMITS, Expected, expected_outputs
from benchmarks.harness.report import print_table
from benchmarks.models import files
from benchmarks.models.workloads import WORKLOADS, add_workloads_argument, expand_groups

MIB = 2**20
LIVE_FACTOR = 1.3
ALLOWANCE = 64 * MIB

RUNS = 3
POLL_S = 0.001
LINGER_S = 0.05  # The session outlives its last run by this much, so that even a slow gauge sees it.

HEADER = ["MiB", "Precision", "weights", "live", "limit", "peak", "driver's peak", "error", "Result"]
TRIVIAL_MODEL = '<ir_version: 9, opset_import: ["": 20]> trivial (float[1] x) => (float[1] y) { y = Relu(x) }'

Gauge = Callable[[], int]


def open_device(provider: Provider) -> None:
    """It stays open until the process ends."""
    provider.open(files.stored("trivial", onnx.parser.parse_model(TRIVIAL_MODEL)), "fp32")


def driver_gauge() -> Gauge | None:
    """Reads how many more bytes are in use on NVIDIA's GPUs than now."""
    try:
        import pynvml  # type: ignore[import-not-found, import-untyped, unused-ignore]
    except ImportError:
        return None

    def used() -> int:
        return sum(pynvml.nvmlDeviceGetMemoryInfo(gpu).used for gpu in gpus)

    try:
        pynvml.nvmlInit()
        gpus = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
        baseline = used()
    except pynvml.NVMLError:
        return None
    return lambda: used() - baseline


def peak_during(work: Callable[[], Result], gauge: Gauge) -> tuple[Result, int]:
    done = threading.Event()

    def poll() -> int:
        peak = 0
        while not done.wait(POLL_S):
            peak = max(peak, gauge())
        return max(peak, gauge())

    with ThreadPoolExecutor(1) as pool:
        poller = pool.submit(poll)
        try:
            result = work()
        finally:
            done.set()
        return result, poller.result()


def run_workload(provider: Provider, workload: str, precision: str, expected: Expected) -> tuple[float, int]:
    """The worst error, and the peak by Pumice's count."""
    model, inputs = files.filled_model(workload), WORKLOADS[workload].inputs()

    def worst_error() -> float:
        session = provider.open(model, precision)
        error = max(expected.error(session.run(None, inputs)[0]) for _ in range(RUNS))
        time.sleep(LINGER_S)
        return error

    return peak_during(worst_error, lambda: provider.stats()["device_bytes"])


def measure(provider: Provider, workload: str, precision: str, expected: Expected) -> tuple[float, int, int | None]:
    """The worst error, and the peaks by Pumice's count and by the driver's."""
    process = ChildProcess()
    try:
        process.call(partial(open_device, provider))
        run = partial(process.call, partial(run_workload, provider, workload, precision, expected))
        if gauge := driver_gauge():
            (error, peak), driver_peak = peak_during(run, gauge)
            return error, peak, driver_peak
        return *run(), None
    finally:
        process.close(wait=True)  # Its memory would otherwise be in the next case's first reading.


def check(provider: Provider, workload: str, precision: str, expected: Expected) -> list[str]:
    """A row of the table."""
    try:
        needed = footprint(onnx.load_from_string(files.read_stripped(workload)).graph, precision)
        error, peak, driver_peak = measure(provider, workload, precision, expected)
    except (RuntimeError, ValueError):
        traceback.print_exc()
        return [workload, precision, *[""] * (len(HEADER) - 3), "FAILED"]
    limit = needed.weights + LIVE_FACTOR * needed.live + ALLOWANCE
    passed = max(peak, driver_peak or 0) <= limit and error < ERROR_LIMITS[precision]
    sizes = (needed.weights, needed.live, limit, peak, driver_peak)
    mebibytes = ["" if size is None else f"{size / MIB:.0f}" for size in sizes]
    return [workload, precision, *mebibytes, f"{error:.1e}", "ok" if passed else "FAILED"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_workloads_argument(parser, default=["standard"])
    parser.add_argument("--precision", nargs="+", choices=ERROR_LIMITS, default=list(ERROR_LIMITS))
    Provider.add_arguments(parser)


def main(arguments: argparse.Namespace) -> bool:
    provider = Provider.from_arguments(arguments)
    outputs = expected_outputs(expand_groups(arguments.workloads))
    cases = [(name, precision, expected) for precision in arguments.precision for name, expected in outputs.items()]
    rows = print_table(HEADER, (check(provider, *case) for case in cases))
    return all(row[-1] == "ok" for row in rows)
