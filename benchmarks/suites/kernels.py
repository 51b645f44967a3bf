"""Times each kernel of a workload on the GPU, and gives its rates, for reading against the roofline.

Every dispatch is timed with GPU timestamps in its place in the program, behind a barrier of its own, so the sum is
somewhat above the time of a real run. With --alternatives, the other variants that a kernel could have chosen are timed
too, and the table shows the best beside the cost model's choice.
"""

import argparse
import json
from collections import defaultdict
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
from onnxruntime_ep_pumice._trace import Record, Trace, timed_dispatches

from benchmarks.harness import timing
from benchmarks.harness.reference import ERROR_LIMITS
from benchmarks.models.files import filled_model
from benchmarks.models.workloads import GROUPS, WORKLOADS, expand_groups

USUAL_ALTERNATIVES = 14  # The cost model ranks them, and those that it ranks lower hardly ever win.


@dataclass(frozen=True)
class Variant:
    label: str
    microseconds: float
    cost: dict[str, Any] | None  # What the cost model made of it, for the verb `fit`.


@dataclass(frozen=True)
class Problem:
    """The dispatches of a workload that do the same work with the same variant. Their times are averaged."""

    dispatches: int
    kept: list[int]  # The sizes of the loops: for a GEMM, the batch, M and N.
    reduced: list[int]  # For a GEMM, K.
    flops: float
    bytes: float
    variants: list[Variant]  # The chosen one comes first.

    @property
    def best(self) -> Variant:
        return min(self.variants, key=lambda variant: variant.microseconds)


def trace_workload(workload: str, precision: str, alternatives: int) -> Record:
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    trace = Trace(options)
    session = pumice.session(filled_model(workload), sess_options=options, precision=precision)
    run = partial(session.run, None, WORKLOADS[workload].inputs())
    run()  # Compiles.
    timing.repeat_for(timing.WARM_UP_MS, run)
    trace.read()
    trace.record(times=True, variants=alternatives, variant_times=alternatives > 0)
    # To time variants, Pumice repeats each by itself within one run.
    timing.repeat_for(0 if alternatives else timing.MEASURE_MS, run)
    return trace.read()


def problem_of(timed: list[tuple[Record, float]], runs: int) -> Problem:
    """From each of its dispatches in all the runs, with the microseconds that it took."""
    samples: dict[str, list[float]] = defaultdict(list)
    costs = {}
    for dispatch, microseconds in timed:
        # If the chosen variant was also timed among the others, that time replaces this one, as the fairer to compare.
        chosen: Record = dispatch | {"microseconds": microseconds}
        for label, variant in {each["variant"]: each for each in [chosen, *dispatch.get("variants", [])]}.items():
            samples[label].append(variant["microseconds"])
            costs[label] = variant.get("cost")
    variants = [Variant(label, mean(times), costs[label]) for label, times in samples.items()]
    first, _ = timed[0]
    return Problem(len(timed) // runs, first["kept"], first["reduced"], first["flops"], first["bytes"], variants)


def problems_in(trace: Record) -> list[Problem]:
    alike: dict[str, list[tuple[Record, float]]] = defaultdict(list)
    for run in trace["runs"]:
        for dispatch, start, end in timed_dispatches(trace, run):
            key = str([dispatch[field] for field in ("variant", "kept", "reduced", "flops", "bytes")])
            alike[key].append((dispatch, end - start))
    # Each stage of a model has a run of its own in the trace.
    runs = sum(trace["programs"][run["program"]]["stage"] == 0 for run in trace["runs"])
    return [problem_of(timed, runs) for timed in alike.values()]


def print_problems(problems: list[Problem]) -> None:
    for problem in problems:
        chosen, best = problem.variants[0], problem.best
        time = max(chosen.microseconds, 1e-3)  # A coarse clock may not have ticked.
        loops = " / ".join("x".join(map(str, sizes)) for sizes in (problem.kept, problem.reduced))
        line = (
            f"{problem.dispatches:3} x {time:7.1f} us {problem.flops / time / 1e6:4.0f} TFLOP/s "
            f"{problem.bytes / time / 1e3:5.0f} GB/s  {loops:24} {chosen.label}"
        )
        print(line if best is chosen else f"{line}  (best {best.microseconds:.1f} us: {best.label})")
    count = sum(problem.dispatches for problem in problems)
    chosen_us = sum(problem.dispatches * problem.variants[0].microseconds for problem in problems)
    best_us = sum(problem.dispatches * problem.best.microseconds for problem in problems)
    print(f"{count} dispatches, {chosen_us:.0f} us; with the best variants {best_us:.0f} us\n", flush=True)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choices = [*GROUPS, *WORKLOADS]
    parser.add_argument("workloads", nargs="+", choices=choices, metavar="WORKLOAD", help=", ".join(choices))
    parser.add_argument("--precision", default="fp16", choices=ERROR_LIMITS)
    parser.add_argument("--alternatives", action="store_true", help="also time the variants that were not chosen")
    parser.add_argument("--most", type=int, default=USUAL_ALTERNATIVES, help="how many of those for each kernel")
    parser.add_argument("--output", type=Path, metavar="DIR", help="also write the times there, as JSON")


def main(arguments: argparse.Namespace) -> bool:
    alternatives = arguments.most if arguments.alternatives else 0
    for workload in expand_groups(arguments.workloads):
        print(f"{workload}, {arguments.precision}", flush=True)
        problems = problems_in(trace_workload(workload, arguments.precision, alternatives))
        print_problems(problems)
        if arguments.output:
            arguments.output.mkdir(parents=True, exist_ok=True)
            file = arguments.output / f"{workload}-{arguments.precision}.json"
            file.write_text(json.dumps([asdict(problem) for problem in problems]))
    return True
