"""GPU time of each kernel of a workload, read against the roofline.

Every dispatch is timed with GPU timestamps in its place in the program, behind a barrier of its own, so the sum is
somewhat above the time of a real run. With --alternatives, every tile that a kernel could have chosen is timed too,
and the table shows the best beside the cost model's choice.
"""

import argparse
import csv
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import onnxruntime_ep_pumice as pumice

from benchmarks.harness.reference import ERROR_LIMITS
from benchmarks.models.files import filled_model, scratch_folder
from benchmarks.models.workloads import WORKLOADS


@dataclass(frozen=True)
class Problem:
    kind: str
    loops: str
    flops: int
    bytes: int
    chosen: str


def profile(workload: str, precision: str, file: Path) -> None:
    file.unlink(missing_ok=True)
    os.environ["PUMICE_PROFILE"] = str(file)
    pumice.session(filled_model(workload), precision=precision).run(None, WORKLOADS[workload].inputs())


def report(file: Path) -> None:
    """Launches that solve the same problem share a line."""
    problems: dict[str, Problem] = {}
    times: dict[Problem, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with file.open(newline="") as lines:
        for row in csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE):
            round_number, launch, _, microseconds, variant, _, kept, reduced, flops, size, _ = row
            if round_number == "0":
                problems[launch] = Problem(variant.split()[0], f"{kept} / {reduced}", int(flops), int(size), variant)
            times[problems[launch]][variant].append(float(microseconds))

    chosen_total = best_total = 0.0
    for problem, variants in times.items():
        count = list(problems.values()).count(problem)
        chosen = mean(variants[problem.chosen])
        best, best_variant = min((mean(samples), variant) for variant, samples in variants.items())
        chosen_total += count * chosen
        best_total += count * best
        line = (
            f"{count:3} x {chosen:7.1f} us {problem.flops / chosen / 1e6:4.0f} TFLOP/s "
            f"{problem.bytes / chosen / 1e3:5.0f} GB/s  {problem.loops:24} {problem.chosen}"
        )
        print(line if best_variant == problem.chosen else f"{line}  (best {best:.1f} us: {best_variant})")
    print(f"{len(problems)} launches, {chosen_total:.0f} us; with the best variants {best_total:.0f} us\n")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--precision", default="fp16", choices=ERROR_LIMITS)
    parser.add_argument("--alternatives", action="store_true")
    parser.add_argument("--output", type=Path, help="a folder for the raw timings")


def main(arguments: argparse.Namespace) -> bool:
    if arguments.alternatives:
        os.environ["PUMICE_PROFILE_ALTERNATIVES"] = "1"
    folder = arguments.output or scratch_folder() / "kernels"
    folder.mkdir(parents=True, exist_ok=True)
    for workload in arguments.workloads:
        print(f"{workload}, {arguments.precision}", flush=True)
        file = folder / f"{workload}-{arguments.precision}.tsv"
        profile(workload, arguments.precision, file)
        report(file)
    return True
