"""Checks and times Pumice on the workloads, and with --peers, PyTorch on CUDA beside it (see peers.py).

A time is the median of many runs from host arrays to a host array, after a warm-up. For Pumice that is a plain
`session.run`, with CPU fallback off. Every result is checked against ONNX Runtime's CPU provider, before and after
it is timed. Each cell of the table has its own process. They are prepared side by side, and then timed one at a time
while the rest are idle. Creation and first-run times therefore include some contention, unless --jobs is 1.
"""

import argparse
import json
import os
import statistics
import sys
import textwrap
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from benchmarks import contender, models
from benchmarks.provider import Provider
from benchmarks.reference import ERROR_LIMITS, Reference
from benchmarks.report import print_table
from benchmarks.worker import Worker, in_fresh_process
from benchmarks.workloads import STANDARD_WORKLOADS, WORKLOADS, Array

# Each with a precision, in the order in which they are usually ready.
PEERS = [("graph", "fp32"), ("graph", "fp16"), ("compiled", "fp16")]


@dataclass(eq=False)
class Cell:
    workload: str
    engine: str
    precision: str
    measurement: contender.Measurement | None = None
    failure: str | None = None

    @property
    def column(self) -> str:
        return f"{self.engine} {self.precision}"

    @property
    def is_peer(self) -> bool:
        return (self.engine, self.precision) in PEERS

    @contextmanager
    def recording_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failure = str(error)
            print(f"{self.workload}, {self.column}:\n{traceback.format_exc()}", file=sys.stderr, flush=True)


def plan(workloads: list[str], provider: Provider, precisions: list[str], peers: bool) -> list[Cell]:
    cells = [Cell(name, provider.name, precision) for precision in precisions for name in workloads]
    for engine, precision in PEERS:
        if peers and precision in precisions:
            cells += [Cell(name, engine, precision) for name in workloads if WORKLOADS[name].architecture]
    return cells


def expected_output(workload: str) -> Array:
    return Reference(models.filled_model(workload))(WORKLOADS[workload].inputs())


def create_contender(cell: Cell, provider: Provider) -> contender.Contender:
    workload = WORKLOADS[cell.workload]
    if not cell.is_peer:
        return contender.OrtSession(provider, models.filled_model(cell.workload), workload.inputs(), cell.precision)
    assert workload.architecture
    return contender.cuda_graph(workload.architecture, workload.inputs(), cell.precision, cell.engine == "compiled")


def measure_all(cells: list[Cell], provider: Provider, jobs: int, timeout_s: float) -> None:
    workers: dict[Cell, Worker] = {}

    def prepare(cell: Cell) -> None:
        with cell.recording_failure():
            workers[cell] = Worker(timeout_s)
            if not cell.is_peer:
                expected[cell.workload].result()  # Its job also fills the model.
            workers[cell].call(partial(contender.prepare, partial(create_contender, cell, provider)))

    with ThreadPoolExecutor(jobs) as pool:
        names = dict.fromkeys(cell.workload for cell in cells)
        expected = {name: pool.submit(in_fresh_process, partial(expected_output, name)) for name in names}
        slowest_first = sorted(cells, key=lambda cell: cell.engine != "compiled")
        prepared = {cell: pool.submit(prepare, cell) for cell in slowest_first}
        # Tuning takes the GPU for one cell at a time, while later cells are still compiling on the CPU.
        for cell in cells:
            prepared[cell].result()
            if cell.failure is None:
                with cell.recording_failure():
                    workers[cell].call(contender.tune)

    for cell in cells:
        if cell.failure is None:
            with cell.recording_failure():
                cell.measurement = workers[cell].call(partial(contender.measure, expected[cell.workload].result()))
                if cell.measurement.error >= ERROR_LIMITS[cell.precision]:
                    cell.failure = f"the relative error is {cell.measurement.error:.2g}"
    # Not earlier, because a process that is ending keeps the driver busy.
    for worker in workers.values():
        worker.close()


def print_details(cells: list[Cell]) -> None:
    measured = [(cell, cell.measurement) for cell in cells if cell.measurement and not cell.is_peer]
    if measured:
        print_table(
            ["Workload", "Precision", "error", *(name.replace("_", " ") for name in measured[0][1].details)],
            [
                [cell.workload, cell.precision, f"{result.error:.1e}", *(f"{x:.0f}" for x in result.details.values())]
                for cell, result in measured
            ],
        )


def print_times(cells: list[Cell]) -> None:
    columns = list(dict.fromkeys(cell.column for cell in cells))
    rows: dict[str, dict[str, str]] = {}
    for cell in cells:
        time = f"{cell.measurement.median_ms:.3f}" if cell.measurement else ""
        rows.setdefault(cell.workload, {})[cell.column] = time if cell.failure is None else f"FAILED {time}".strip()
    print_table(
        ["Milliseconds", *columns],
        [[name, *(row.get(column, "") for column in columns)] for name, row in rows.items()],
    )


def print_speed_ratios(cells: list[Cell], provider: Provider) -> None:
    times = {
        (cell.engine, cell.precision, cell.workload): cell.measurement.median_ms
        for cell in cells
        if cell.measurement and cell.failure is None
    }
    rows = []
    for engine, precision in PEERS:
        ratios = {
            name: times[engine, precision, name] / times[provider.name, precision, name]
            for name in WORKLOADS
            if (engine, precision, name) in times and (provider.name, precision, name) in times
        }
        if ratios:
            mean = statistics.geometric_mean(ratios.values())
            lowest, name = min((ratio, name) for name, ratio in ratios.items())
            rows.append([f"{engine} {precision}", f"{mean:.2f}x", f"{lowest:.2f}x ({name})", str(len(ratios))])
    if rows:
        print_table([f"Speed of {provider.name} over", "Geometric mean", "Lowest", "Workloads"], rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(STANDARD_WORKLOADS))
    parser.add_argument("--precision", nargs="+", choices=ERROR_LIMITS, default=list(ERROR_LIMITS))
    parser.add_argument("--peers", action="store_true", help="also time PyTorch on CUDA, in the same precisions")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure to this file")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many cells to prepare at once")
    parser.add_argument("--timeout", type=float, default=300, metavar="SECONDS", help="for each step of a cell")
    Provider.add_arguments(parser)
    arguments = parser.parse_args()

    provider = Provider.from_arguments(arguments)
    cells = plan(arguments.workloads, provider, arguments.precision, arguments.peers)
    measure_all(cells, provider, arguments.jobs, arguments.timeout)

    failed = [cell for cell in cells if cell.failure is not None]
    for cell in failed:
        print(f"FAILED {cell.workload}, {cell.column}: {textwrap.shorten(cell.failure or '', 300)}")
    print_details(cells)
    print_times(cells)
    print_speed_ratios(cells, provider)
    if arguments.json:
        arguments.json.write_text(json.dumps([asdict(cell) for cell in cells], indent=2))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
