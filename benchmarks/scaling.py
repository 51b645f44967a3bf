"""Checks that the time to the first result grows no faster than the graph.

Each size has a fresh process in which the device is already open. The time is that of the first run, and that spent
inside Pumice while the session opens. ONNX Runtime's own part of the opening is left out: it is quadratic in the number
of weights.
"""

import argparse
import sys
from functools import partial

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
from onnxruntime_ep_pumice._library import Journal

from benchmarks.reference import ERROR_LIMITS, relative_error
from benchmarks.report import print_table
from benchmarks.synthetic import BLOCKS, WIDTH, stacked, unoptimised
from benchmarks.timing import timed
from benchmarks.worker import in_fresh_process

SMALL, LARGE = 2_000, 20_000
RATIO_LIMIT = 12


def first_result(block: str, nodes: int) -> tuple[float, float]:
    """The milliseconds, and the error."""
    pumice.session(stacked("views", 1).SerializeToString())
    model = stacked(block, nodes).SerializeToString()
    inputs = {"x": np.random.default_rng(0).standard_normal((4, WIDTH), np.float32)}
    options = unoptimised(gpu_only=True)
    journal = Journal(options)
    session = pumice.session(model, sess_options=options)
    opening_ms = journal.read()["opening_us"] / 1e3
    (output,), run_ms = timed(lambda: session.run(None, inputs))
    cpu = ort.InferenceSession(model, unoptimised(), ["CPUExecutionProvider"])
    return opening_ms + run_ms, relative_error(output, cpu.run(None, inputs)[0])


def check(block: str) -> list[str]:
    (small, large), errors = zip(
        *(in_fresh_process(partial(first_result, block, nodes)) for nodes in (SMALL, LARGE)), strict=True
    )
    passed = large <= RATIO_LIMIT * small and all(error < ERROR_LIMITS["fp32"] for error in errors)
    figures = [f"{small:.0f}", f"{large:.0f}", f"{large / small:.1f}", f"{max(errors):.1e}"]
    return [block, *figures, "ok" if passed else "FAILED"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", nargs="+", choices=BLOCKS, default=list(BLOCKS))
    header = ["Block", f"{SMALL:,} nodes, ms", f"{LARGE:,} nodes, ms", "ratio", "error", "Result"]
    rows = print_table(header, map(check, parser.parse_args().blocks))
    return 0 if all(row[-1] == "ok" for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
