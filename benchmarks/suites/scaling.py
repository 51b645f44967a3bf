"""Checks that the time to the first result, and the memory that it takes, grow no faster than the graph.

Each size has a fresh process in which the device is already open. The time is that of the first run, and that spent
inside Pumice while the session opens. ONNX Runtime's own part of the opening is left out: it is quadratic in the number
of weights.
"""

import argparse
import itertools
import resource
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
from onnxruntime_ep_pumice._trace import Trace

from benchmarks.harness.process import in_fresh_process
from benchmarks.harness.reference import ERROR_LIMITS, relative_error
from benchmarks.harness.report import print_table
from benchmarks.harness.timing import timed
from benchmarks.models.blocks import BLOCKS, WIDTH, stacked, unoptimised
from benchmarks.models.pieces import PIECES, Feeds, of_pieces

NODES = 2_000, 20_000
COUNTS = 100, 1_000
RATIO_LIMIT = 12
NOISE_MIB = 16

Build = Callable[[int], tuple[onnx.ModelProto, Feeds]]


@dataclass(frozen=True)
class FirstResult:
    ms: float
    mib: float  # By which the peak of the process's memory rose.
    shaders: int
    error: float


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def of_blocks(block: str, nodes: int) -> tuple[onnx.ModelProto, Feeds]:
    return stacked(block, nodes), {"x": np.random.default_rng(0).standard_normal((4, WIDTH), np.float32)}


def first_result(build: Build, size: int) -> FirstResult:
    pumice.session(stacked("views", 1).SerializeToString())
    built, inputs = build(size)
    model = built.SerializeToString()
    options = unoptimised(gpu_only=True)
    trace = Trace(options)
    mib_before, shaders_before = peak_mib(), pumice.stats()["shaders_compiled"]
    session = pumice.session(model, sess_options=options)
    opening_ms = trace.read()["opening_us"] / 1e3
    outputs, run_ms = timed(lambda: session.run(None, inputs))
    mib, shaders = peak_mib() - mib_before, pumice.stats()["shaders_compiled"] - shaders_before
    expected = ort.InferenceSession(model, unoptimised(), ["CPUExecutionProvider"]).run(None, inputs)
    return FirstResult(opening_ms + run_ms, mib, shaders, max(map(relative_error, outputs, expected)))


def check(name: str, build: Build, sizes: tuple[int, int]) -> list[str]:
    small, large = (in_fresh_process(partial(first_result, build, size)) for size in sizes)
    error = max(small.error, large.error)
    is_linear = large.ms <= RATIO_LIMIT * small.ms and large.mib <= RATIO_LIMIT * max(small.mib, NOISE_MIB)
    return [
        name,
        f"{small.ms:.0f}, {large.ms:.0f}",
        f"{large.ms / small.ms:.1f}",
        f"{small.mib:.0f}, {large.mib:.0f}",
        f"{small.shaders}, {large.shaders}",
        f"{error:.1e}",
        "ok" if is_linear and error < ERROR_LIMITS["fp32"] else "FAILED",
    ]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--blocks", nargs="*", choices=BLOCKS, default=list(BLOCKS))
    parser.add_argument("--pieces", nargs="*", choices=PIECES, default=list(PIECES))


def main(arguments: argparse.Namespace) -> bool:
    columns = ["ms", "ratio", "MiB", "shaders", "error", "Result"]
    blocks = (check(block, partial(of_blocks, block), NODES) for block in arguments.blocks)
    pieces = (
        check(f"{graph}, {'free' if is_free else 'fixed'}", partial(of_pieces, graph, is_free=is_free), COUNTS)
        for graph, is_free in itertools.product(arguments.pieces, (False, True))
    )
    rows = print_table([f"{NODES[0]:,} and {NODES[1]:,} nodes", *columns], blocks)
    rows += print_table([f"{COUNTS[0]:,} and {COUNTS[1]:,} pieces", *columns], pieces)
    return all(row[-1] == "ok" for row in rows)
