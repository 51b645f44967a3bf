"""`pumice profile`"""

import collections
import json
import statistics
from collections.abc import Iterator
from pathlib import Path

import click

from . import console
from .job import Job, note_cpu_nodes, verb
from .journal import Observed, Record, chief, names, operators, spans
from .roofline import Roofline

_KERNELS_SHOWN = 20
_PEAKS = {
    "flops": "GFLOP/s",
    "matrix_flops": "GFLOP/s on matrix units",
    "matrix_flops_float32": "GFLOP/s on matrix units in fp32",
    "matrix_flops_int8": "GOP/s on matrix units in int8",
    "bytes": "GB/s",
}
_TRACKS = {"Host": 1, "GPU": 2}


@verb("profile")
@click.option(
    "--trace", type=click.Path(dir_okay=False, path_type=Path), help="Write a Chrome trace, which Perfetto opens."
)
@click.option(
    "--runs", type=click.IntRange(1), metavar="N", default=10, show_default=True, help="How many runs to time."
)
@click.option("--all", "in_full", is_flag=True, help=f"List every kernel, and not the slowest {_KERNELS_SHOWN}.")
def command(job: Job, as_json: bool, trace: Path | None, runs: int, in_full: bool) -> None:
    """Show each kernel's GPU time and share of the roofline."""
    if trace and not trace.expanduser().parent.is_dir():
        raise ValueError(f"cannot save {trace}: there is no directory {trace.parent}")
    journals = []
    with console.progress("Timing kernels") as show:
        show(0)
        observed = Observed(lambda options: job.on_pumice(options=options), job.options())
        observed.warm_up_and_time(job.feeds)
        for _ in range(runs):
            journals.append(observed.run(job.feeds))
            show(len(journals) / runs)
    cpu_nodes = note_cpu_nodes(observed.session)
    del observed

    if trace:
        document = {"traceEvents": list(_events(journals)), "displayTimeUnit": "ms", "otherData": job.summary()}
        trace.expanduser().write_text(json.dumps(document), encoding="utf-8")
    roofline = Roofline(job.settings)
    with console.working("Measuring the device's peaks"):
        kernels = _kernels(journals, roofline)
    total = sum(kernel["microseconds"] for kernel in kernels)

    if as_json:
        result = {"cpu_nodes": cpu_nodes, "gpu_microseconds": total, "peaks": roofline.peaks, "kernels": kernels}
        console.print_json(job.summary() | result)
        return
    if not total:
        console.say("The model gives the GPU no work.")
        return
    shown = kernels if in_full else kernels[:_KERNELS_SHOWN]
    console.table(
        [">Time", ">Share", ">Roofline", "Bound", "Kernel", "Nodes"],
        (
            [
                f"{kernel['microseconds']:,.1f} us",
                f"{kernel['microseconds'] / total:.1%}",
                "" if kernel["roofline"] is None else f"{kernel['roofline']:.0%}",
                kernel["bound"],
                kernel["primitive"],
                names(kernel["nodes"], len(kernel["nodes"])) if in_full else _abridged(kernel),
            ]
            for kernel in shown
        ),
    )
    console.say()
    if len(shown) < len(kernels):
        rest = sum(kernel["microseconds"] for kernel in kernels[len(shown) :])
        console.say(f"The other {len(kernels) - len(shown):,} take {rest / total:.1%}; --all lists them.")
    console.say(f"{console.counted(len(kernels), 'kernel')}: {total:,.1f} us, {job.where}.")
    peaks = (f"{roofline.peaks[key] / 1e9:,.1f} {unit}" for key, unit in _PEAKS.items() if key in roofline.peaks)
    console.say(f"Measured peaks: {', '.join(peaks)}.")


def _abridged(kernel: Record) -> str:
    others = len(kernel["nodes"]) - 1
    return chief(kernel) + (f" and {others} more" if others > 0 else "")


def _kernels(journals: list[Record], roofline: Roofline) -> list[Record]:
    """The median time of each kernel in a run of the model, slowest first. The passes of a loop add up."""
    dispatches: dict[str, Record] = {}
    microseconds: dict[str, list[float]] = collections.defaultdict(lambda: [0.0] * len(journals))
    least: dict[str, float] = collections.defaultdict(float)
    for number, journal in enumerate(journals):
        for run in journal["runs"]:
            program = journal["programs"][run["program"]]
            for dispatch, (start, end) in zip(program["dispatches"], spans(run), strict=True):
                key = json.dumps([dispatch[field] for field in ("nodes", "variant", "kept", "reduced")])
                limit, bound = roofline.limit(dispatch)
                dispatches[key] = dispatch | {"bound": bound}
                microseconds[key][number] += end - start
                least[key] += limit / len(journals)

    kernels = []
    for key, dispatch in dispatches.items():
        taken = statistics.median(microseconds[key])
        kernels.append(dispatch | {"microseconds": taken, "roofline": least[key] / taken if taken else None})
    return sorted(kernels, key=lambda kernel: -kernel["microseconds"])


def _events(journals: list[Record]) -> Iterator[Record]:
    """The Trace Event Format. The two clocks are not related, so a stage's kernels are drawn from where it starts."""
    yield {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "Pumice"}}
    for name, track in _TRACKS.items():
        yield {"ph": "M", "name": "thread_name", "pid": 1, "tid": track, "args": {"name": name}}

    origin = min((run["start_us"] for journal in journals for run in journal["runs"]), default=0)

    def event(track: str, name: str, start: float, end: float, args: Record) -> Record:
        # Eighths are exact both in binary and in nanoseconds, so no rounding makes neighbours overlap.
        start, end = (round(8 * (time - origin)) / 8 for time in (start, end))
        times = {"ts": start, "dur": end - start}
        return {"ph": "X", "cat": track.lower(), "name": name, "pid": 1, "tid": _TRACKS[track], **times, "args": args}

    for number, journal in enumerate(journals):
        for run in journal["runs"]:
            program = journal["programs"][run["program"]]
            stage = f"Partition {program['partition']}, stage {program['stage']}"
            yield event("Host", stage, run["start_us"], run["start_us"] + run["wall_us"], {"run": number})
            for dispatch, (start, end) in zip(program["dispatches"], spans(run), strict=True):
                args = dispatch | {"nodes": [node["label"] for node in dispatch["nodes"]]}
                name = operators(dispatch["nodes"]) or dispatch["primitive"]
                yield event("GPU", name, run["start_us"] + start, run["start_us"] + end, args)
