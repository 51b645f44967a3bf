"""Has many threads run several models at many shapes, and checks every result and that memory stays flat.

The first quarter of the runs is the warm-up. Its peak memory is compared with the peak of the rest.
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice

from benchmarks.harness.reference import ERROR_LIMITS, relative_error
from benchmarks.harness.report import Figure, check_each
from benchmarks.harness.timing import timed
from benchmarks.models.blocks import WIDTH, stacked, unoptimised
from benchmarks.models.workloads import Array

MIB = 2**20
MODELS = ["transformer", "convolution", "fan_out"]
NODES = 18
RUNS_TOGETHER = 10
RUNS_BETWEEN_READINGS = 50
GROWTH_LIMITS = {"host": 16 * MIB, "device": 4 * MIB, "staging": 4 * MIB}


@dataclass
class Case:
    session: ort.InferenceSession
    x: Array
    expected: Array


def make_cases(shapes: int) -> list[Case]:
    """Each has a number of rows to itself, and the models take turns."""
    random = np.random.default_rng(0)
    cases = []
    for first, block in enumerate(MODELS, 1):
        model = stacked(block, NODES).SerializeToString()
        cpu = ort.InferenceSession(model, unoptimised(), ["CPUExecutionProvider"])
        session = pumice.session(model, sess_options=unoptimised(gpu_only=True))
        for rows in range(first, shapes + 1, len(MODELS)):
            x = random.standard_normal((rows, WIDTH), np.float32)
            cases.append(Case(session, x, cpu.run(None, {"x": x})[0]))
    return cases


def memory() -> dict[str, int]:
    pages, stats = int(Path("/proc/self/statm").read_text().split()[1]), pumice.stats()
    return {
        "host": pages * os.sysconf("SC_PAGESIZE"),
        "device": stats["device_bytes"],
        "staging": stats["staging_bytes"],
    }


def run_at_random(cases: list[Case], runs: int, seed: int) -> tuple[int, list[dict[str, int]]]:
    """How many results were wrong, and readings of the memory."""
    wrong, readings = 0, []
    for turn, pick in enumerate(np.random.default_rng(seed).integers(len(cases), size=runs)):
        case = cases[pick]
        (output,) = case.session.run(None, {"x": case.x})
        wrong += not relative_error(output, case.expected) < ERROR_LIMITS["fp32"]
        if turn % RUNS_BETWEEN_READINGS == 0:
            readings.append(memory())
    return wrong, readings


def soak(threads: int, runs: int, shapes: int) -> list[Figure]:
    cases = make_cases(shapes)
    with ThreadPoolExecutor(threads) as pool:

        def phase(count: int, first_seed: int) -> tuple[int, dict[str, int]]:
            seeds = range(first_seed, first_seed + threads)
            results = list(pool.map(partial(run_at_random, cases, count // threads), seeds))
            readings = [reading for _, of_thread in results for reading in of_thread]
            return sum(wrong for wrong, _ in results), {kind: max(r[kind] for r in readings) for kind in GROWTH_LIMITS}

        # Each run at the same time has its own working memory. Chance would take long to bring them all together.
        for largest in sorted(cases, key=lambda case: case.x.size)[-len(MODELS) :]:
            list(pool.map(partial(run_at_random, [largest], RUNS_TOGETHER), range(threads)))
        wrong_early, warm = phase(runs // 4, 0)
        (wrong_late, peak), milliseconds = timed(lambda: phase(runs - runs // 4, threads))

    figures = [
        Figure("wrong results", wrong_early + wrong_late, 0),
        Figure("seconds after warm-up", milliseconds / 1e3),
    ]
    for kind, limit in GROWTH_LIMITS.items():
        figures.append(Figure(f"{kind} MiB when warm", warm[kind] / MIB))
        figures.append(Figure(f"{kind} MiB of growth", (peak[kind] - warm[kind]) / MIB, limit / MIB))
    return figures


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, default=8)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--shapes", type=int, default=1_000)


def main(arguments: argparse.Namespace) -> bool:
    settings = {name: getattr(arguments, name) for name in ("threads", "runs", "shapes")}
    title = ", ".join(f"{value:,} {key}" for key, value in settings.items())
    return check_each({title: partial(soak, **settings)})
