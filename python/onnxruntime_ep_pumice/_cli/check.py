"""`pumice check`"""

import dataclasses
import math

import click
import numpy as np
import onnx

from . import console, kept_wide
from .compare import FP16_TOLERANCE, FP32_TOLERANCE, Comparison, all_match, compare_all, default_tolerance
from .divergence import Divergence, Search
from .evaluator import Evaluator, NotEvaluable, Rounding
from .job import Job, Values, as_arrays, note_cpu_nodes, run, verb
from .model import element_types
from .observed import Observed
from .verdict import Off, Verdict, judge

_MISMATCH = 1


@verb("check")
@click.option(
    "--tolerance",
    type=click.FloatRange(0, 1e6),
    metavar="X",
    help=f"The largest error allowed. [default: {FP32_TOLERANCE}, or {FP16_TOLERANCE} with fp16]",
)
def command(job: Job, as_json: bool, tolerance: float | None) -> int:
    """Compare a model's outputs with the CPU provider's.

    On a mismatch, a more exact evaluation says which side is off. If it is Pumice, name the first node that diverges,
    and exit with the status 1.
    """
    has_float16 = onnx.TensorProto.FLOAT16 in element_types(job.model.proto)
    if tolerance is None:
        tolerance = default_tolerance(job)
    if math.isnan(tolerance):
        raise ValueError("--tolerance must be a number")

    with console.working("Running on Pumice and on the CPU"):
        reference, observed = job.reference(), Observed(lambda options: job.on_pumice(options=options), job.options())
        ours, theirs = run(observed.session, job.feeds), run(reference, job.feeds)
        comparisons = compare_all(ours, theirs, tolerance)
        disputed = [name for name, comparison in comparisons.items() if comparison.problem]
        if disputed and not all_match(compare_all(run(reference, job.feeds), theirs, tolerance)):
            raise ValueError("the model is random: two runs on the CPU disagree, so there is nothing to compare with")
    cpu_nodes = note_cpu_nodes(observed.session)
    wide = kept_wide.by_reason(observed.read())
    del reference, observed
    for name, array in as_arrays(theirs).items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            console.note(f"On the CPU, {name!r} has NaN or infinite values, which may hide a difference.")

    verdict = _verdict(job, ours, theirs, disputed, tolerance) if disputed else None
    off = verdict and verdict.off
    matches = not disputed or off is Off.CPU
    if verdict:
        comparisons |= verdict.pumice
    if not as_json:
        _show_outputs(comparisons, verdict)
        if wide:
            kept_wide.show(wide)
            console.say()
        if verdict:
            _describe_verdict(verdict, f"to {tolerance:g}, {job.where}")
        elif matches:
            console.say(f"Pumice matches the CPU provider to {tolerance:g}, {job.where}.", "green")

    divergence = None
    if not matches and off is not Off.NEITHER:
        divergence = _search(job, theirs, verdict, tolerance, has_float16)
        if not as_json:
            _describe(divergence)

    if as_json:
        result = {
            "cpu_nodes": cpu_nodes,
            "tolerance": tolerance,
            "outputs": {name: dataclasses.asdict(comparison) for name, comparison in comparisons.items()},
            "kept_wide": wide,
            "matches": matches,
            "verdict": verdict and _verdict_as_json(verdict),
            "divergence": divergence and _divergence_as_json(divergence),
        }
        console.print_json(job.summary() | result)
    return 0 if matches else _MISMATCH


def _verdict(job: Job, ours: Values, theirs: Values, disputed: list[str], tolerance: float) -> Verdict | None:
    try:
        with console.working("Evaluating the model in float64"):
            return judge(job, ours, theirs, disputed, tolerance)
    except NotEvaluable as error:
        console.note(f"Either side may be the inexact one: {error} cannot be evaluated by itself, to settle that.")
        return None


def _search(
    job: Job, on_cpu: Values, verdict: Verdict | None, tolerance: float, has_float16: bool
) -> Divergence | None:
    """The CPU provider is the quicker reference, but if it is off too, every trial with it would fail."""
    exact = verdict.exact if verdict and verdict.off is Off.BOTH else None

    def reference(part: bytes, feeds: Values) -> Values:
        if exact:
            return Evaluator(job, Rounding.DECLARED).run(onnx.load_from_string(part), feeds)
        return run(job.reference(part), feeds)

    with console.progress("Looking for the first node that diverges") as show:
        return Search(job, reference, exact or on_cpu, tolerance, show).find(has_float16)


def _show_outputs(comparisons: dict[str, Comparison], verdict: Verdict | None) -> None:
    headings = ["Output", ">Error", "Result"]
    rows = {name: [name, f"{each.error:.2g}", each.problem or "matches"] for name, each in comparisons.items()}
    if verdict:
        headings.insert(2, ">CPU's error")
        for name, row in rows.items():
            row.insert(2, f"{verdict.cpu[name].error:.2g}" if name in verdict.cpu else "")
    console.table(headings, rows.values())
    console.say()


def _describe_verdict(verdict: Verdict, how_near: str) -> None:
    match verdict.off:
        case Off.CPU:
            console.say(f"Pumice matches a more exact evaluation {how_near}.", "green")
            why = (
                "leaves out roundings that the model asks for" if verdict.cpu_skips_roundings else "is the inexact one"
            )
            console.say(f"The CPU provider differs, and {why}.")
        case Off.PUMICE:
            console.say("Pumice is off: a more exact evaluation agrees with the CPU provider.")
        case Off.BOTH:
            console.say("Both providers are off from a more exact evaluation.")
        case Off.NEITHER:
            noise = f"rounding alone gives errors of {verdict.noise:.2g}"
            console.say(f"Neither provider can be blamed: in this model, with these inputs, {noise}.", "yellow")
            console.say("Pumice's are of that size. Check with real inputs, or raise --tolerance.")
    if verdict.inexact_on_cpu and verdict.off is not Off.PUMICE:
        console.say(f"The CPU provider first loses accuracy at {_label(verdict.inexact_on_cpu)}.")


def _describe(divergence: Divergence | None) -> None:
    if divergence is None:
        console.say("No node shows the difference when the model is taken apart.", "red")
        return
    doubt = "" if divergence.is_certain else ", or one before it: the model cannot be cut there"
    console.say(f"The first node that diverges is {_label(divergence.node)}{doubt}.", "red")
    if overflow := divergence.overflow:
        console.say(f"It overflows: {overflow.tensor!r} is float16 in the model, and passes 65,504.")
    first, last = divergence.window[0], divergence.window[-1]
    nodes = f"the {len(divergence.window)} nodes from {_label(first)} to " if len(divergence.window) > 1 else ""
    console.say(f"With only {nodes}{_label(last)} on Pumice, the outputs are still wrong.")


def _label(node: onnx.NodeProto) -> str:
    return f"{node.op_type} {node.name!r}" if node.name else f"the {node.op_type} that writes {node.output[0]!r}"


def _node_as_json(node: onnx.NodeProto) -> dict[str, object]:
    return {"name": node.name, "op_type": node.op_type, "outputs": list(node.output)}


def _verdict_as_json(verdict: Verdict) -> dict[str, object]:
    return {
        "off": verdict.off,
        "cpu_errors": {name: comparison.error for name, comparison in verdict.cpu.items()},
        "inexact_on_cpu": verdict.inexact_on_cpu and _node_as_json(verdict.inexact_on_cpu),
        "noise": verdict.noise if verdict.off is Off.NEITHER else None,
    }


def _divergence_as_json(divergence: Divergence) -> dict[str, object]:
    return {
        "node": _node_as_json(divergence.node),
        "is_certain": divergence.is_certain,
        "overflow": divergence.overflow and dataclasses.asdict(divergence.overflow),
        "window": list(map(_node_as_json, divergence.window)),
    }
