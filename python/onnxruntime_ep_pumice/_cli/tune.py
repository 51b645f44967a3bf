"""`pumice tune`"""

import collections
import contextlib
import json
import statistics
import tempfile
import time
import uuid
from pathlib import Path

import click
import onnxruntime as ort

from .._trace import ALL_VARIANTS, Record, Trace, timed_dispatches
from . import console
from .compare import all_match, compare_all, default_tolerance
from .job import Job, note_cpu_nodes, run, verb, warm_up
from .tuner import Table, Tuner, kernels_of, table_of

_TRIAL_SECONDS = 0.1
_TRIAL_RUNS = 3
_COMPARISON_ROUNDS = 3
_LEAST_SPEEDUP = 1.01


@verb("tune")
@click.option(
    "--seconds",
    type=click.IntRange(1),
    metavar="N",
    default=600,
    show_default=True,
    help="Stop trying variants after this long, and keep the best so far.",
)
def command(job: Job, as_json: bool, seconds: int) -> None:
    """Find each kernel's fastest variant on this GPU, and keep it for later sessions.

    It holds for the sizes, precision and options that are given here.
    """
    with console.progress("Trying variants") as show:
        show(0)
        bench = _Bench(job)
        kernels = kernels_of(bench.untuned)
        winners, is_complete = Tuner(bench, kernels, show).search(_read(bench.file), seconds)
    note_cpu_nodes(bench.session)
    file = bench.file
    del bench

    with console.working("Timing the whole model"):
        before, after = _compare(job, table_of(winners))
    if before < _LEAST_SPEEDUP * after:
        winners, after = {}, before
    _store(file, table_of(winners), {key for kernel in kernels for key in kernel.keys})

    changes = [
        {
            "family": kernel.dispatch["family"],
            "dispatches": len(kernel.keys),
            "default": kernel.default,
            "variant": variant,
            "default_microseconds": kernel.time(kernel.default),
            "microseconds": kernel.time(variant),
        }
        for kernel, variant in winners.items()
    ]
    changes.sort(key=lambda change: change["microseconds"] - change["default_microseconds"])
    wrong = sorted({variant for kernel in kernels for variant in kernel.wrong})
    result = {"before_ms": before, "after_ms": after, "changes": changes, "wrong_variants": wrong}
    result |= {"complete": is_complete, "file": str(file)}
    if as_json:
        console.print_json(job.summary() | result)
    else:
        _show(result, job)


class _Bench:
    """One session, on which each table is tried in turn. Its results must match those of the default variants."""

    def __init__(self, job: Job) -> None:
        self._feeds = job.feeds
        self._tolerance = default_tolerance(job)
        options = _options(job, {})
        self._trace = Trace(options)
        self.session = job.on_pumice(options=options)
        self._expected = run(self.session, job.feeds)
        if not self.is_right({}):
            raise ValueError("the model's outputs differ from run to run, so no variant can be checked")
        warm_up(self.session, job.feeds)

        self._trace.read()
        self._trace.record(variants=ALL_VARIANTS)
        run(self.session, job.feeds)
        self.untuned = self._trace.read()
        if not self.untuned["tuning_file"]:
            raise ValueError("there is no cache folder to keep the result in; give one with --option cache_dir=DIR")
        self.file = Path(self.untuned["tuning_file"])
        # Now, so that a search is not wasted on a folder that cannot be written.
        self.file.parent.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=self.file.parent).close()

    def is_right(self, table: Table) -> bool:
        self._trace.record(trial=table)
        try:
            return all_match(compare_all(run(self.session, self._feeds), self._expected, self._tolerance))
        except Exception:
            # A driver may refuse a variant. If the default ones now fail too, the fault is another, and is raised.
            self._trace.record(trial={})
            run(self.session, self._feeds)
            return False

    def microseconds(self, table: Table) -> dict[str, float]:
        self._trace.record(times=True, trial=table)
        self._trace.read()
        runs = len(_repeat(self.session, self._feeds))
        trace = self._trace.read()
        samples = collections.defaultdict(list)
        for each in trace["runs"]:
            for dispatch, start, end in timed_dispatches(trace, each):
                samples[dispatch["tuning_key"]].append(end - start)
        # A dispatch in a loop has several samples in each run.
        return {key: statistics.median(times) * len(times) / runs for key, times in samples.items()}


def _options(job: Job, table: Table) -> ort.SessionOptions:
    options = job.options()
    options.add_session_config_entry("pumice.debug.tuning", json.dumps(table))
    return options


def _repeat(session: ort.InferenceSession, feeds: Record) -> list[float]:
    seconds: list[float] = []
    while len(seconds) < _TRIAL_RUNS or sum(seconds) < _TRIAL_SECONDS:
        start = time.perf_counter()
        session.run(None, feeds)
        seconds.append(time.perf_counter() - start)
    return seconds


def _compare(job: Job, table: Table) -> tuple[float, float]:
    """Milliseconds for a whole run, without the table and with it. Unlike in a trial, kernels then overlap."""
    medians: tuple[list[float], list[float]] = [], []
    # One session at a time, since two copies of the weights may not fit.
    for side in (0, 1, 1, 0) if table else (0,):
        session = job.on_pumice(options=_options(job, table if side else {}))
        session.run(None, job.feeds)
        warm_up(session, job.feeds)
        medians[side].extend(statistics.median(_repeat(session, job.feeds)) for _ in range(_COMPARISON_ROUNDS))
        del session
    return 1e3 * statistics.median(medians[0]), 1e3 * statistics.median(medians[1] or medians[0])


def _read(file: Path) -> Table:
    with contextlib.suppress(OSError, ValueError, AttributeError, RecursionError):
        return {key: label for key, label in json.loads(file.read_bytes()).items() if isinstance(label, str)}
    return {}


def _store(file: Path, table: Table, outdated: set[str]) -> None:
    """Other models' entries stay. A session that opens meanwhile sees the old file or the new one."""
    stored = {key: label for key, label in _read(file).items() if key not in outdated}
    draft = file.with_suffix(f".{uuid.uuid4().hex}")
    try:
        draft.write_text(json.dumps(stored | table, indent=0), encoding="utf-8")
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _show(result: Record, job: Job) -> None:
    if result["wrong_variants"]:
        console.note("These variants failed or changed the outputs, so they are not used:")
        for variant in result["wrong_variants"]:
            console.note(f"  {variant}")
        console.note("Rounding alone can change indices and counts. If the outputs hold neither, please report this.")
    if not result["complete"]:
        console.note("Time ran out before every variant was tried. --seconds gives more.")
    before, after = result["before_ms"], result["after_ms"]
    if not result["changes"]:
        console.say(f"Nothing was clearly faster than the default variants: {before:,.3f} ms, {job.where}.")
        return
    console.table(
        [">Before", ">After", ">Dispatches", "Variant"],
        (
            [f"{c['default_microseconds']:,.1f} us", f"{c['microseconds']:,.1f} us", c["dispatches"], c["variant"]]
            for c in result["changes"]
        ),
    )
    console.say()
    console.say(
        f"A run took {before:,.3f} ms and now takes {after:,.3f} ms: {before / after:.2f} times the speed, {job.where}."
    )
    console.say(f"Later sessions find that in {result['file']}.")
