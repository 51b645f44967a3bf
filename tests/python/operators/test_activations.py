"""Functions of one or two numbers, over arguments from tiny to huge, against their definitions in float64."""

import numpy as np
import pytest

from support.graphs import EXACT, INF, NAN, Case, int64s
from support.sessions import floats

MAGNITUDES = floats(0, 1e-20, 1e-6, 0.04, 0.06, 0.09, 0.11, 0.5, 1, 2.9, 3.1, 20, 100, 1e30)
X = np.concatenate([MAGNITUDES, -MAGNITUDES, floats(NAN)])

DEFINITIONS = [
    ("Elu", {"alpha": 2.0}, lambda x: np.where(x < 0, 2 * np.expm1(x), x)),
    ("Celu", {"alpha": 2.0}, lambda x: np.where(x < 0, 2 * np.expm1(x / 2), x)),
    ("Selu", {}, lambda x: 1.05070102 * np.where(x < 0, 1.67326319 * np.expm1(x), x)),
    ("Softplus", {}, lambda x: np.logaddexp(0, x)),
    ("Mish", {}, lambda x: x * np.tanh(np.logaddexp(0, x))),
    ("ThresholdedRelu", {"alpha": 0.5}, lambda x: np.where(x > 0.5, x, 0)),
    ("Shrink", {"lambd": 1.0, "bias": 0.25}, lambda x: np.where(np.abs(x) > 1, x - np.sign(x) / 4, 0)),
    ("Sign", {}, np.sign),
]


@pytest.mark.parametrize(("op", "attributes", "definition"), DEFINITIONS, ids=[row[0] for row in DEFINITIONS])
def test_activation(op: str, attributes: dict, definition) -> None:
    with np.errstate(all="ignore"):
        expected = np.float32(definition(np.float64(X)))
    # Only what is nearly subnormal may be off by more than its relative tolerance.
    Case(op, X, expected=expected, **attributes).check(tolerance=(1e-5, 1e-36), free=[False])


A, B = int64s(7, -7, 7, -7, 0, 6, 2**60 + 5, -(2**60) - 5), int64s(3, 3, -3, -3, 5, -3, 2**33, 2**33)


@pytest.mark.parametrize(
    "case",
    [
        Case("Mod", A, B, expected=np.mod(A, B)),
        Case("Mod", A, B, fmod=1, expected=np.fmod(A, B)),
        Case("Mod", np.int8(A[:6]), np.int8(B[:6]), opset=10),
        Case("Mod", np.uint16([65535, 9]), np.uint16([256, 10])),
        Case("Sign", np.uint8([0, 200])),
        Case("Sign", A, opset=9),
        Case("IsInf", floats(INF, -INF, NAN, 3e38), opset=10),
        Case("IsInf", floats(INF, -INF), detect_negative=0),
    ],
    ids=str,
)
def test_exact_operator(case: Case) -> None:
    case.check(tolerance=EXACT)
