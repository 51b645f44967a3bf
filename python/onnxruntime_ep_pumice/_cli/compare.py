"""How far one provider's outputs are from another's."""

import dataclasses
import math

import numpy as np
import onnx

from . import console
from .job import Job, Values, as_arrays
from .model import element_types
from .signature import Array

FP32_TOLERANCE = 1e-3
FP16_TOLERANCE = 5e-2

# A value this large that both sides have exactly is taken for a fill value, such as a mask's. It is left out of the
# tensor's typical size.
_SMALLEST_FILL = 1e4


@dataclasses.dataclass(frozen=True)
class Comparison:
    error: float  # The largest of any element. It is infinite where no tolerance could excuse it.
    problem: str | None  # None if the tensors match.


def default_tolerance(job: Job) -> float:
    has_float16 = onnx.TensorProto.FLOAT16 in element_types(job.model.proto)
    return FP16_TOLERANCE if has_float16 or job.precision == "fp16" else FP32_TOLERANCE


def compare_all(actual: Values, expected: Values, tolerance: float) -> dict[str, Comparison]:
    ours, theirs = as_arrays(actual), as_arrays(expected)
    alone = Comparison(math.inf, "only one provider gives it")
    return {
        name: compare(ours[name], theirs[name], tolerance) if name in ours and name in theirs else alone
        for name in theirs | ours
    }


def all_match(comparisons: dict[str, Comparison]) -> bool:
    return not any(comparison.problem for comparison in comparisons.values())


def distance(actual: Array, expected: Array) -> float:
    """The largest error, with integers measured as floats are."""
    if expected.dtype.kind not in "OSU":
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    return compare(actual, expected, math.inf).error


def compare(actual: Array, expected: Array, tolerance: float) -> Comparison:
    """An element's error is its difference over the sum of its own size and the tensor's root mean square."""
    if actual.shape != expected.shape:
        return Comparison(math.inf, f"the shape is {console.shape(actual.shape)}, not {console.shape(expected.shape)}")
    if expected.dtype.kind != "f":
        count = np.count_nonzero(actual != expected)
        return Comparison(math.inf, f"{count:,} of {actual.size:,} differ") if count else Comparison(0, None)

    actual, expected = actual.astype(np.float64).ravel(), expected.astype(np.float64).ravel()
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    for values, problem in ((actual, "are NaN or infinite on Pumice"), (expected, "should be NaN or infinite")):
        if count := np.count_nonzero(~same & ~np.isfinite(values)):
            return Comparison(math.inf, f"{count:,} of {values.size:,} {problem}")
    if same.all():
        return Comparison(0, None)

    telling = expected[~same | (np.abs(expected) < _SMALLEST_FILL)]
    typical = float(np.hypot.reduce(telling, initial=0)) / math.sqrt(telling.size)  # Squares could overflow.
    errors = np.abs(actual[~same] - expected[~same]) / (np.abs(expected[~same]) + (typical or 1))
    count = np.count_nonzero(errors > tolerance)
    return Comparison(float(errors.max()), f"{count:,} of {actual.size:,} are beyond the tolerance" if count else None)
