"""Times the models of five applications on the inputs that the verb `record` saved, against the CPU provider.

After ten sizes of warm-up, each run is timed when it first comes, and then repeated. The speed-up compares the sums of
the first times. The stall is the 95th percentile, over the runs with a new size, of the first time over the repeat's.
The limits are meant for a GPU. It needs no network, and none of the applications' packages.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnxruntime

from benchmarks.harness import timing
from benchmarks.harness.provider import CPU, Provider
from benchmarks.harness.reference import ERROR_LIMITS, relative_error
from benchmarks.harness.report import Figure, check_each
from benchmarks.models import files
from benchmarks.models.recordings import APPLICATIONS, Recording, Run, Source
from benchmarks.models.workloads import Array

# Rounding errors decide Kokoro's samples, so only its lengths can be compared.
CHAOTIC = {"kokoro"}

MIN_SPEED_UP = 5
MAX_STALL = 2
COMPARED_ELEMENTS = 1 << 16


@dataclass
class Timed:
    run: Run
    is_new_size: bool
    first_ms: float
    repeat_ms: float
    growth: Counter[str]  # Of the counters, in the first time.
    shape: tuple[int, ...]  # Of the first output.
    sample: Array


def prepare(session: onnxruntime.InferenceSession, inputs: dict[str, Any], kept: set[str]) -> Callable[[], list[Any]]:
    """A run that gives arrays, but leaves the outputs named in `kept` on the GPU."""
    if not kept and all(isinstance(value, np.ndarray) for value in inputs.values()):
        return partial(session.run, None, inputs)
    names = [output.name for output in session.get_outputs()]

    def run_bound() -> list[Any]:
        binding = session.io_binding()
        for name, value in inputs.items():
            (binding.bind_cpu_input if isinstance(value, np.ndarray) else binding.bind_ortvalue_input)(name, value)
        for name in names:
            binding.bind_output(name, "gpu" if name in kept else "cpu")
        session.run_with_iobinding(binding)
        outputs = zip(names, binding.get_outputs(), strict=True)
        return [value if name in kept else value.numpy() for name, value in outputs]

    return run_bound


def replay(recording: Recording, provider: Provider, precision: str, bind: bool) -> Iterator[Timed]:
    sessions = {name: provider.open(files.filled_model(name), precision) for name in {r.model for r in recording.runs}}
    last_reader = {source: number for number, run in enumerate(recording.runs) for source in run.sources().values()}
    carried: dict[Source, Any] = {}
    seen: set[str] = set()
    for number, run in enumerate(recording.runs):
        session = sessions[run.model]
        names = [output.name for output in session.get_outputs()]
        inputs = run.own_inputs() | {name: carried[source] for name, source in run.sources().items()}
        call = prepare(session, inputs, {name for name in names if bind and (number, name) in last_reader})

        before = provider.stats()
        outputs, first_ms = timing.timed(call)
        growth = provider.stats() - before
        repeat_ms = first_ms if provider is CPU else timing.timed(call)[1]  # The reference takes long enough once.
        if number == recording.warm_up_runs - 1:
            timing.repeat_for(timing.WARM_UP_MS, call)

        output = outputs[0] if isinstance(outputs[0], np.ndarray) else outputs[0].numpy()
        sample = output.ravel()[:: 1 + output.size // COMPARED_ELEMENTS].copy()
        yield Timed(run, run.size not in seen, first_ms, repeat_ms, growth, output.shape, sample)
        seen.add(run.size)
        carried |= {(number, name): value for name, value in zip(names, outputs, strict=True)}
        carried = {source: value for source, value in carried.items() if last_reader.get(source, 0) > number}


def agreement(application: str, ours: list[Timed], theirs: list[Timed], precision: str) -> list[Figure]:
    # A predicted length that is within rounding of a whole number may fall on either side.
    pairs = [(a.sample, b.sample) for a, b in zip(ours, theirs, strict=True) if a.shape == b.shape]
    figures = [
        Figure("runs whose length differs from the CPU's", len(ours) - len(pairs), len(ours) // 10),
        Figure("runs that are not finite", sum(not np.isfinite(each.sample).all() for each in ours), 0),
    ]
    if application not in CHAOTIC:
        worst = max((relative_error(*pair) for pair in pairs), default=np.inf)
        figures.append(Figure("worst error", worst, ERROR_LIMITS[precision]))
    return figures


def measure(application: str, provider: Provider, precision: str, bind: bool) -> list[Figure]:
    recording = Recording.load(application)
    ours = list(replay(recording, provider, precision, bind))
    theirs = list(replay(recording, CPU, "fp32", bind=False))
    figures = agreement(application, ours, theirs, precision)

    ours, theirs = ours[recording.warm_up_runs :], theirs[recording.warm_up_runs :]
    for model in dict.fromkeys(each.run.model for each in ours):
        for label, timings in (("a repeat", ours), ("the CPU provider", theirs)):
            repeats = [each.repeat_ms for each in timings if each.run.model == model]
            figures.append(Figure(f"{model}: mean ms of {label}", float(np.mean(repeats))))
    new = [each for each in ours if each.is_new_size]
    growth = sum((each.growth for each in ours), Counter[str]())
    return [
        *figures,
        Figure("new sizes", len(new)),
        Figure("runs that compiled something", sum(each.growth["shaders_compiled"] > 0 for each in ours)),
        Figure("programs built", growth["programs_built"]),
        Figure("shaders compiled", growth["shaders_compiled"]),
        Figure("waits for each run", growth["waits"] / len(ours)),
        Figure("median extra ms for a new size", float(np.median([each.first_ms - each.repeat_ms for each in new]))),
        Figure("stall", float(np.percentile([each.first_ms / each.repeat_ms for each in new], 95)), MAX_STALL),
        Figure(
            "speed-up", sum(each.first_ms for each in theirs) / sum(each.first_ms for each in ours), least=MIN_SPEED_UP
        ),
    ]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--applications", nargs="+", choices=APPLICATIONS, default=APPLICATIONS)
    parser.add_argument("--precision", choices=ERROR_LIMITS, default="fp32")
    parser.add_argument("--bind", action="store_true", help="keep on the GPU the outputs that later runs read")
    Provider.add_arguments(parser)


def main(arguments: argparse.Namespace) -> bool:
    provider = Provider.from_arguments(arguments)
    if arguments.bind and provider.name == "cpu":
        raise SystemExit("--bind needs Pumice")
    settings = (provider, arguments.precision, arguments.bind)
    return check_each({name: partial(measure, name, *settings) for name in arguments.applications})
