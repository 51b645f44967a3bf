"""`pumice profile`"""

import collections
import json
import statistics
from collections.abc import Iterator
from pathlib import Path

import click

from .._trace import Record, timed_dispatches
from . import console
from .job import Job, note_cpu_nodes, verb
from .observed import Observed, chief, names, operators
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
    "--trace",
    "trace_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a Chrome trace, which Perfetto opens.",
)
@click.option(
    "--runs", type=click.IntRange(1), metavar="N", default=10, show_default=True, help="How many runs to time."
)
@click.option("--all", "in_full", is_flag=True, help=f"List every kernel, and not the slowest {_KERNELS_SHOWN}.")
def command(job: Job, as_json: bool, trace_file: Path | None, runs: int, in_full: bool) -> None:
    """Show each kernel's GPU time and share of the roofline."""
    if trace_file and not trace_file.expanduser().parent.is_dir():
        raise ValueError(f"cannot save {trace_file}: there is no directory {trace_file.parent}")
    traces = []
    with console.progress("Timing kernels") as show:
        show(0)
        observed = Observed(lambda options: job.on_pumice(options=options), job.options())
        observed.warm_up_and_time(job.feeds)
        for _ in range(runs):
            traces.append(observed.run(job.feeds))
            show(len(traces) / runs)
    cpu_nodes = note_cpu_nodes(observed.session)
    del observed

    if trace_file:
        document = {"traceEvents": list(_events(traces)), "displayTimeUnit": "ms", "otherData": job.summary()}
        trace_file.expanduser().write_text(json.dumps(document), encoding="utf-8")
    roofline = Roofline(job.settings)
    with console.working("Measuring the device's peaks"):
        kernels = _kernels(traces, roofline)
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


def _kernels(traces: list[Record], roofline: Roofline) -> list[Record]:
    """The median time of each kernel in a run of the model, slowest first. The iterations of a loop add up."""
    dispatches: dict[str, Record] = {}
    microseconds: dict[str, list[float]] = collections.defaultdict(lambda: [0.0] * len(traces))
    least: dict[str, float] = collections.defaultdict(float)
    for number, trace in enumerate(traces):
        for run in trace["runs"]:
            for dispatch, start, end in timed_dispatches(trace, run):
                key = json.dumps([dispatch[field] for field in ("nodes", "variant", "kept", "reduced")])
                limit, bound = roofline.limit(dispatch)
                dispatches[key] = dispatch | {"bound": bound}
                microseconds[key][number] += end - start
                least[key] += limit / len(traces)

    kernels = []
    for key, dispatch in dispatches.items():
        taken = statistics.median(microseconds[key])
        kernels.append(dispatch | {"microseconds": taken, "roofline": least[key] / taken if taken else None})
    return sorted(kernels, key=lambda kernel: -kernel["microseconds"])


def _events(traces: list[Record]) -> Iterator[Record]:
    """The Trace Event Format. The two clocks are not related, so a stage's kernels are drawn from where it starts."""
    yield {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "Pumice"}}
    for name, track in _TRACKS.items():
        yield {"ph": "M", "name": "thread_name", "pid": 1, "tid": track, "args": {"name": name}}

    origin = min((run["start_us"] for trace in traces for run in trace["runs"]), default=0)

    def event(track: str, name: str, start: float, end: float, args: Record) -> Record:
        # Eighths of a microsecond are exact in binary and in nanoseconds, so no rounding makes two events overlap.
        start, end = (round(8 * (time - origin)) / 8 for time in (start, end))
        times = {"ts": start, "dur": end - start}
        return {"ph": "X", "cat": track.lower(), "name": name, "pid": 1, "tid": _TRACKS[track], **times, "args": args}

    for number, trace in enumerate(traces):
        for run in trace["runs"]:
            program = trace["programs"][run["program"]]
            stage = f"Partition {program['partition']}, stage {program['stage']}"
            yield event("Host", stage, run["start_us"], run["start_us"] + run["wall_us"], {"run": number})
            for dispatch, start, end in timed_dispatches(trace, run):
                args = dispatch | {"nodes": [node["label"] for node in dispatch["nodes"]]}
                name = operators(dispatch["nodes"]) or dispatch["primitive"]
                yield event("GPU", name, run["start_us"] + start, run["start_us"] + end, args)
