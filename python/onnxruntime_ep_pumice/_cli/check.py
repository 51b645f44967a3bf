"""`pumice check`"""

import dataclasses
import math

import click
import numpy as np
import onnx

from . import console
from .compare import compare_all
from .divergence import HALF_MAX, Divergence, Search, reference_session
from .job import Job, as_arrays, note_cpu_nodes, run, verb
from .model import graphs_in, tensors_in

_FP32_TOLERANCE = 1e-3
_FP16_TOLERANCE = 5e-2
_MISMATCH = 1


@verb("check")
@click.option(
    "--tolerance",
    type=click.FloatRange(0, 1e6),
    metavar="X",
    help=f"The largest error allowed. [default: {_FP32_TOLERANCE}, or {_FP16_TOLERANCE} with fp16]",
)
def command(job: Job, as_json: bool, tolerance: float | None) -> int:
    """Compare a model's outputs with the CPU provider's.

    On a mismatch, name the first node that diverges, and exit with the status 1.
    """
    half = job.precision == "fp16" or _has_float16(job.model.proto)
    if tolerance is None:
        tolerance = _FP16_TOLERANCE if half else _FP32_TOLERANCE
    if math.isnan(tolerance):
        raise ValueError("--tolerance must be a number")

    with console.working("Running on Pumice and on the CPU"):
        reference, session = reference_session(job), job.on_pumice()
        expected = run(reference, job.feeds)
        comparisons = compare_all(run(session, job.feeds), expected, tolerance)
        matches = not any(comparison.problem for comparison in comparisons.values())
        if not matches and any(c.problem for c in compare_all(run(reference, job.feeds), expected, tolerance).values()):
            raise ValueError("the model is random: two runs on the CPU disagree, so there is nothing to compare with")
    cpu_nodes = note_cpu_nodes(session)
    del reference, session
    for name, array in as_arrays(expected).items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            console.note(f"On the CPU, {name!r} has NaN or infinite values, which may hide a difference.")

    if not as_json:
        rows = ([name, f"{result.error:.2g}", result.problem or "matches"] for name, result in comparisons.items())
        console.table(["Output", ">Error", "Result"], rows)
        console.say()
    divergence = None
    if not matches:
        with console.progress("Looking for the first node that diverges") as show:
            divergence = Search(job, expected, tolerance, show).find(half)

    if as_json:
        outputs = {name: dataclasses.asdict(comparison) for name, comparison in comparisons.items()}
        verdict = {"matches": matches, "divergence": divergence and _as_json(divergence)}
        console.print_json(
            job.summary() | {"cpu_nodes": cpu_nodes, "tolerance": tolerance, "outputs": outputs} | verdict
        )
    elif matches:
        console.say(f"Pumice matches the CPU provider to {tolerance:g}, {job.where}.", "green")
    else:
        _describe(divergence)
    return 0 if matches else _MISMATCH


def _has_float16(model: onnx.ModelProto) -> bool:
    nodes = (node for graph in graphs_in(model.graph) for node in graph.node)
    types = {tensor.data_type for tensor in tensors_in(model)}
    types |= {value.type.tensor_type.elem_type for value in (*model.graph.input, *model.graph.output)}
    types |= {attribute.i for node in nodes for attribute in node.attribute if attribute.name == "to"}
    return onnx.TensorProto.FLOAT16 in types


def _describe(divergence: Divergence | None) -> None:
    if divergence is None:
        console.say("Pumice differs from the CPU provider, but no node shows it when the model is taken apart.", "red")
        return
    doubt = "" if divergence.is_certain else ", or one before it: the model cannot be cut there"
    console.say(f"The first node that diverges is {_label(divergence.node)}{doubt}.", "red")
    if overflow := divergence.overflow:
        size = f"reaches {overflow.magnitude:.3g}, and fp16 ends at" if math.isfinite(overflow.magnitude) else "passes"
        console.say(f"It overflows in fp16: {overflow.tensor!r} {size} {HALF_MAX:,}.")
    first, last = divergence.window[0], divergence.window[-1]
    nodes = f"the {len(divergence.window)} nodes from {_label(first)} to " if len(divergence.window) > 1 else ""
    console.say(f"With only {nodes}{_label(last)} on Pumice, the outputs are still wrong.")


def _label(node: onnx.NodeProto) -> str:
    return f"{node.op_type} {node.name!r}" if node.name else f"the {node.op_type} that writes {node.output[0]!r}"


def _as_json(divergence: Divergence) -> dict[str, object]:
    def node(node: onnx.NodeProto) -> dict[str, object]:
        return {"name": node.name, "op_type": node.op_type, "outputs": list(node.output)}

    return {
        "node": node(divergence.node),
        "is_certain": divergence.is_certain,
        "overflow": divergence.overflow and dataclasses.asdict(divergence.overflow),
        "window": list(map(node, divergence.window)),
    }
