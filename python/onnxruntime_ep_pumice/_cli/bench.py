"""`pumice bench`"""

import time
from collections.abc import Callable

import click
import numpy as np
import onnxruntime as ort

from .. import stats
from . import console
from .job import Job, note_cpu_nodes, verb, warm_up

_TIMED_SECONDS = 2.0
_FEWEST_RUNS = 10

_TIMES = {
    "creation_ms": "Creation",
    "first_run_ms": "First run",
    "median_ms": "Median",
    "p90_ms": "90th percentile",
    "p99_ms": "99th percentile",
}


@verb("bench")
@click.option("--runs", type=click.IntRange(1), metavar="N", help="How many runs to time. [default: 2 seconds' worth]")
@click.option("--no-cpu", is_flag=True, help="Leave out the CPU provider.")
def command(job: Job, as_json: bool, runs: int | None, no_cpu: bool) -> None:
    """Time a model, beside the CPU provider.

    A run is timed from arrays on the host to arrays on the host.
    """
    session, pumice = _measure("Pumice", job.on_pumice, job, runs)
    device_bytes = stats()["device_bytes"]
    cpu_nodes = note_cpu_nodes(session)
    del session
    cpu = None if no_cpu or job.model.is_compiled else _measure("the CPU", job.on_cpu, job, runs)[1]
    speedup = cpu and cpu["median_ms"] / pumice["median_ms"]

    if as_json:
        pumice |= {"device_bytes": device_bytes}
        console.print_json(job.summary() | {"cpu_nodes": cpu_nodes, "pumice": pumice, "cpu": cpu, "speedup": speedup})
        return
    columns = {">Pumice": pumice} | ({">CPU": cpu} if cpu else {})
    rows = [[label, *(f"{column[key]:,.3f} ms" for column in columns.values())] for key, label in _TIMES.items()]
    rows.append(["Runs", *(f"{column['runs']:,}" for column in columns.values())])
    rows.append(["Device memory", console.size(device_bytes), ""][: len(columns) + 1])
    console.table(["", *columns], rows)
    if speedup:
        console.say()
        console.say(f"Pumice has {speedup:.3g} times the CPU provider's speed, {job.where}.")


def _measure(
    label: str, create: Callable[[], ort.InferenceSession], job: Job, runs: int | None
) -> tuple[ort.InferenceSession, dict[str, float]]:
    def run_once() -> float:
        start = time.perf_counter()
        session.run(None, job.feeds)
        return time.perf_counter() - start

    with console.progress(f"Timing {label}") as show:
        show(0)
        start = time.perf_counter()
        session = create()
        creation = time.perf_counter() - start
        first_run = run_once()
        warm_up(session, job.feeds)

        seconds: list[float] = []
        done = spent = 0.0
        while done < 1:
            seconds.append(run_once())
            spent += seconds[-1]
            done = len(seconds) / runs if runs else min(len(seconds) / _FEWEST_RUNS, spent / _TIMED_SECONDS)
            show(done)

    times = [creation, first_run, *np.percentile(seconds, [50, 90, 99]).tolist()]
    return session, {key: 1e3 * value for key, value in zip(_TIMES, times, strict=True)} | {"runs": len(seconds)}
