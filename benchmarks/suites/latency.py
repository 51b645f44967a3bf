"""Checks and times Pumice on the workloads, and with --peers, PyTorch on CUDA beside it (see harness/peers.py).

A time is the median of many runs from host arrays to a host array, after a warm-up. For Pumice that is a plain
`session.run`, with CPU fallback off. Every result is checked against ONNX Runtime's CPU provider, before and after
it is timed. Each cell of the table has its own process. They are prepared side by side, and then timed one at a time
while the rest are idle. Creation and first-run times therefore include some contention, unless --jobs is 1.

ONNX Runtime's WebGPU plugin has its default options, so the nodes that it lacks run on the CPU. Its CUDA provider is
timed in several set-ups (see harness/cuda_provider.py), and the fastest that is right counts. Each group of workloads
has its own means. A workload with free axes is compared with the same model at fixed shapes, which is timed with it,
and not with the peers.
"""

import argparse
import os
import statistics
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.harness import contender, cuda_provider, results
from benchmarks.harness.process import ChildProcess, in_fresh_process
from benchmarks.harness.provider import WEBGPU, Provider
from benchmarks.harness.reference import ERROR_LIMITS, fill_and_expect
from benchmarks.harness.report import print_table
from benchmarks.harness.results import Cell
from benchmarks.models import files
from benchmarks.models.workloads import GROUPS, WORKLOADS, add_workloads_argument, expand_groups, groups_among

# Each with a precision, in the order in which they are usually ready.
TORCH_PEERS = [("graph", "fp32"), ("graph", "fp16"), ("compiled", "fp16")]
TORCH_ENGINES = list(dict.fromkeys(engine for engine, _ in TORCH_PEERS))
WEBGPU_PEER = (WEBGPU.name, "fp32")
CUDA_PEER = ("cuda", "fp16")


def plan(
    workloads: list[str], provider: Provider, precisions: list[str], peers: list[str], webgpu: bool, cuda: bool
) -> list[Cell]:
    twins = {name: twin for name in workloads if (twin := WORKLOADS[name].fixed_twin)}
    own = dict.fromkeys([*workloads, *twins.values()])
    compared = [name for name in workloads if name not in twins]
    cells = [Cell(name, provider.name, precision) for precision in precisions for name in own]
    if webgpu:
        cells += [Cell(name, *WEBGPU_PEER) for name in compared]
    if cuda:
        cells += [Cell(name, set_up, "fp16") for set_up in cuda_provider.SET_UPS for name in compared]
    for engine, precision in TORCH_PEERS:
        if engine in peers and precision in precisions:
            cells += [Cell(name, engine, precision) for name in compared if WORKLOADS[name].architecture]
    return cells


def runs_on_torch(cell: Cell) -> bool:
    return (cell.engine, cell.precision) in TORCH_PEERS


def create_contender(cell: Cell, provider: Provider) -> contender.Contender:
    workload = WORKLOADS[cell.workload]
    if cell.engine in cuda_provider.SET_UPS:
        return cuda_provider.CudaSession(cell.workload, cell.engine)
    if not runs_on_torch(cell):
        engine = WEBGPU if cell.engine == WEBGPU.name else provider
        return contender.OrtSession(engine, files.filled_model(cell.workload), workload.inputs(), cell.precision)
    assert workload.architecture
    return contender.cuda_graph(workload.architecture, workload.inputs(), cell.precision, cell.engine == "compiled")


def measure_all(cells: list[Cell], provider: Provider, jobs: int, timeout_s: float) -> None:
    processes: dict[Cell, ChildProcess] = {}

    def prepare(cell: Cell) -> None:
        with cell.recording_failure():
            processes[cell] = ChildProcess(timeout_s)
            if not runs_on_torch(cell):
                expected[cell.workload].result()  # Its job also fills the model.
            if cell.engine in cuda_provider.SET_UPS:
                halves[cell.workload].result()
            processes[cell].call(partial(contender.prepare, partial(create_contender, cell, provider)))

    with ThreadPoolExecutor(jobs) as pool:
        names = dict.fromkeys(cell.workload for cell in cells)
        expected = {name: pool.submit(in_fresh_process, partial(fill_and_expect, name)) for name in names}
        on_cuda = dict.fromkeys(cell.workload for cell in cells if cell.engine in cuda_provider.SET_UPS)
        halves = {name: pool.submit(in_fresh_process, partial(files.filled_model, name, half=True)) for name in on_cuda}
        slowest_first = sorted(cells, key=lambda cell: cell.engine != "compiled")
        prepared = {cell: pool.submit(prepare, cell) for cell in slowest_first}
        # Tuning takes the GPU for one cell at a time, while later cells are still compiling on the CPU.
        for cell in cells:
            prepared[cell].result()
            if cell.failure is None:
                with cell.recording_failure():
                    processes[cell].call(contender.tune)

    for number, cell in enumerate(cells):
        if cell.failure is None:
            with cell.recording_failure():
                measure = partial(contender.measure, expected[cell.workload].result(), follows_work=number > 0)
                cell.measurement = processes[cell].call(measure)
                # The tables come only at the end, and a run that is cut short should not lose everything.
                print(
                    f"{cell.workload}, {cell.column}: {cell.measurement.median_ms:.3f} ms", file=sys.stderr, flush=True
                )
                if cell.measurement.error >= ERROR_LIMITS[cell.precision]:
                    cell.failure = f"the relative error is {cell.measurement.error:.2g}"
    # Not earlier, because a process that is ending keeps the driver busy.
    for process in processes.values():
        process.close()


def print_details(cells: list[Cell], provider: Provider) -> None:
    measured = [(cell, cell.measurement) for cell in cells if cell.measurement and cell.engine == provider.name]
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
    rows = []
    for group, workloads in groups_among({cell.workload for cell in cells}).items():
        for engine, precision in [CUDA_PEER, WEBGPU_PEER, *TORCH_PEERS]:
            peer = f"{engine} {precision}"
            if ratios := results.speed_ratios(cells, f"{provider.name} {precision}", peer, workloads):
                mean = statistics.geometric_mean(ratios.values())
                lowest, name = min((ratio, name) for name, ratio in ratios.items())
                count = f"{len(ratios)} of {len(GROUPS[group])} {group}"
                rows.append([peer, f"{mean:.2f}x", f"{lowest:.2f}x ({name})", count])
    if rows:
        print_table([f"Speed of {provider.name} over", "Geometric mean", "Lowest", "Workloads"], rows)


def print_cost_of_free_shapes(cells: list[Cell], provider: Provider) -> None:
    rows = []
    for precision in ERROR_LIMITS:
        times = results.times_ms(cells, f"{provider.name} {precision}")
        for name, free in times.items():
            if (twin := WORKLOADS[name].fixed_twin) and (fixed := times.get(twin)):
                rows.append([name, precision, f"{free:.3f}", f"{fixed:.3f}", f"{free / fixed:.2f}x"])
    if rows:
        print_table(["Workload", "Precision", "Free ms", "Fixed ms", "Time over fixed"], rows)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_workloads_argument(parser, default=["standard"])
    parser.add_argument("--precision", nargs="+", choices=ERROR_LIMITS, default=list(ERROR_LIMITS))
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=TORCH_ENGINES,
        help="also time PyTorch on CUDA: in a CUDA graph, compiled in one, or by default both",
    )
    parser.add_argument("--webgpu", action="store_true", help="also time ONNX Runtime's WebGPU plugin, in fp32")
    parser.add_argument("--cuda", action="store_true", help="also time ONNX Runtime's CUDA provider, in fp16")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure to this file")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many cells to prepare at once")
    parser.add_argument("--timeout", type=float, default=300, metavar="SECONDS", help="for each phase of a cell")
    Provider.add_arguments(parser)


def main(arguments: argparse.Namespace) -> bool:
    provider = Provider.from_arguments(arguments)
    workloads = expand_groups(arguments.workloads)
    peers = [] if arguments.peers is None else arguments.peers or TORCH_ENGINES
    cells = plan(workloads, provider, arguments.precision, peers, arguments.webgpu, arguments.cuda)
    measure_all(cells, provider, arguments.jobs, arguments.timeout)
    if set_ups := [cell for cell in cells if cell.engine in cuda_provider.SET_UPS]:
        print_times(set_ups)
        cells = [cell for cell in cells if cell not in set_ups] + results.fastest(set_ups, CUDA_PEER[0])

    failed = [cell for cell in cells if cell.failure is not None]
    for cell in failed:
        print(f"FAILED {cell.workload}, {cell.column}: {textwrap.shorten(cell.failure or '', 300)}")
    print_details(cells, provider)
    print_times(cells)
    print_speed_ratios(cells, provider)
    print_cost_of_free_shapes(cells, provider)
    if arguments.json:
        results.save(cells, arguments.json)
    return not failed
