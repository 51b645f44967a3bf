"""Decides which side is off where Pumice and the CPU provider disagree."""

import dataclasses
import enum
import math
from collections.abc import Collection

import onnx

from .compare import Comparison, all_match, compare_all, distance
from .evaluator import Evaluator, Rounding
from .job import Job, Values, as_arrays
from .model import element_types

# A few evaluations are only a sample of what rounding can do.
_NOISE_MARGIN = 4


class Off(enum.StrEnum):
    CPU = enum.auto()
    PUMICE = enum.auto()
    BOTH = enum.auto()
    NEITHER = enum.auto()  # The model magnifies rounding errors so much that no provider could meet the tolerance.


@dataclasses.dataclass(frozen=True)
class Verdict:
    off: Off
    pumice: dict[str, Comparison]  # Each disputed output against the exact evaluation.
    cpu: dict[str, Comparison]
    inexact_on_cpu: onnx.NodeProto | None
    cpu_skips_roundings: bool = False  # Those to 16 bits that the model declares, and Pumice makes.
    noise: float = 0  # The largest error that rounding alone was seen to cause.
    exact: Values | None = None  # In the model's own types, unless those overflow.


def judge(job: Job, ours: Values, theirs: Values, disputed: Collection[str], tolerance: float) -> Verdict:
    """Raises NotEvaluable."""

    def evaluate(rounding: Rounding) -> tuple[Evaluator, Values]:
        evaluator = Evaluator(job, rounding)
        return evaluator, evaluator.run(job.model.proto, job.feeds)

    def against(exact: Values, values: Values) -> dict[str, Comparison]:
        comparisons = compare_all(values, exact, tolerance)
        return {name: comparisons[name] for name in disputed if name in comparisons}

    # A float16 model has two right answers, since a provider may leave out the rounding between two nodes.
    evaluator, wide = evaluate(Rounding.WIDE)
    pumice, cpu = against(wide, ours), against(wide, theirs)
    if all_match(pumice):
        return Verdict(Off.CPU, pumice, cpu, evaluator.inexact_on_cpu)
    declared: Values | None = wide
    if element_types(job.model.proto) & {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16}:
        narrow, values = evaluate(Rounding.DECLARED)
        declared = None if narrow.overflowed else values
        if declared and all_match(against(declared, ours)):
            pumice, cpu = against(declared, ours), against(declared, theirs)
            return Verdict(Off.CPU, pumice, cpu, evaluator.inexact_on_cpu, cpu_skips_roundings=True)

    samples = [evaluate(Rounding.NOISY)[1], declared or wide]
    if evaluator.inexact_on_cpu is None and declared is wide:
        samples.append(theirs)  # The CPU provider only rounds here, so its result is a sample too.
    wrong = [name for name, comparison in pumice.items() if comparison.problem]
    noise = {name: max(_distance(sample, wide, name) for sample in samples) for name in wrong}
    if all(_distance(ours, wide, name) <= _NOISE_MARGIN * noise[name] < math.inf for name in wrong):
        return Verdict(Off.NEITHER, pumice, cpu, evaluator.inexact_on_cpu, noise=max(noise.values()))
    off = Off.PUMICE if all_match(cpu) or (declared and all_match(against(declared, theirs))) else Off.BOTH
    return Verdict(off, pumice, cpu, evaluator.inexact_on_cpu, exact=declared)


def _distance(actual: Values, exact: Values, name: str) -> float:
    ours, theirs = as_arrays(actual), as_arrays(exact)
    return distance(ours[name], theirs[name]) if name in ours and name in theirs else math.inf
