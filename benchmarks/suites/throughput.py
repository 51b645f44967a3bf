"""Counts the runs a second of one session, from one thread and from several, and checks each thread's last result.

Each thread calls `session.run` in a loop, from host arrays to a host array. The limit is meant for a GPU.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.harness import timing
from benchmarks.harness.process import in_fresh_process
from benchmarks.harness.provider import Provider
from benchmarks.harness.reference import ERROR_LIMITS, Expected, expected_outputs
from benchmarks.harness.report import print_table
from benchmarks.models import files
from benchmarks.models.workloads import WORKLOADS, Array, add_workloads_argument, expand_groups

SMALL_WORKLOADS = ["resnet50", "efficientnet-b0", "minilm", "yolov8s-640"]
LEAST_MEAN_GAIN = 2


def runs_a_second(run: Callable[[], list[Array]], threads: int, duration_ms: float) -> tuple[float, list[Array]]:
    """Also gives each thread's last output."""
    start = time.perf_counter()

    def serve(_: int) -> tuple[int, Array]:
        count, output = 1, run()[0]
        while time.perf_counter() < start + duration_ms / 1e3:
            count, output = count + 1, run()[0]
        return count, output

    with ThreadPoolExecutor(threads) as pool:
        counts, outputs = zip(*pool.map(serve, range(threads)), strict=True)
    return sum(counts) / (time.perf_counter() - start), list(outputs)


def measure(
    provider: Provider, workload: str, precision: str, threads: list[int], expected: Expected
) -> tuple[list[float], float]:
    """The rate for each number of threads, and the worst error."""
    run = partial(provider.open(files.filled_model(workload), precision).run, None, WORKLOADS[workload].inputs())
    runs_a_second(run, max(threads), timing.WARM_UP_MS)
    rates, outputs = zip(*(runs_a_second(run, count, 2 * timing.MEASURE_MS) for count in threads), strict=True)
    return list(rates), max(expected.error(output) for each in outputs for output in each)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_workloads_argument(parser, default=SMALL_WORKLOADS)
    parser.add_argument("--precision", choices=ERROR_LIMITS, default="fp16")
    parser.add_argument(
        "--threads", type=int, nargs="+", default=[1, 2, 8], help="the gain is of the last on the first"
    )
    Provider.add_arguments(parser)


def main(arguments: argparse.Namespace) -> bool:
    provider = Provider.from_arguments(arguments)
    rows, gains, errors = [], [], []
    for name, expected in expected_outputs(expand_groups(arguments.workloads)).items():
        work = partial(measure, provider, name, arguments.precision, arguments.threads, expected)
        rates, error = in_fresh_process(work)
        gains.append(rates[-1] / rates[0])
        errors.append(error)
        rows.append([name, *(f"{rate:.0f}" for rate in rates), f"{gains[-1]:.2f}", f"{error:.1e}"])
    print_table(["Runs a second, by threads", *map(str, arguments.threads), "gain", "error"], rows)
    mean = statistics.geometric_mean(gains)
    print(f"\nThe geometric mean of the gains is {mean:.2f}, and should be at least {LEAST_MEAN_GAIN}.")
    return mean >= LEAST_MEAN_GAIN and max(errors) < ERROR_LIMITS[arguments.precision]
