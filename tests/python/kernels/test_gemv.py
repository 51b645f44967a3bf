"""Products of a few rows and a packed weight that skip the matrix units, and tiles that read the same weight."""

import numpy as np
import pytest

from support.devices import COOPMAT, OPAQUE, XE2, on_devices
from support.graphs import EXACT, Case, Graph, Weight, assert_close, unoptimized, whole
from support.plans import plan_of, strategies_in
from support.quantized import matmul_nbits
from support.sessions import gpu_only, traced

WEIGHTS = [
    Case("MatMul", whole(1, 1024), Weight(whole(1024, 64))),
    Case("MatMul", whole(3, 301), Weight(whole(301, 45))),
    Case("MatMul", whole(4, 7), Weight(whole(7, 1))),
    Case("Gemm", whole(2, 76), Weight(whole(9, 76)), Weight(whole(9)), transB=1),
    Case("MatMul", whole(3, 2, 40), Weight(whole(3, 40, 37))),
    Case("Conv", whole(1, 5, 3, 3), Weight(whole(35, 5, 3, 3)), pads=[1] * 4, strides=[2, 2]),
]
CODES = [
    matmul_nbits(whole(1, 512), 70, 4, 32),
    matmul_nbits(whole(3, 200), 37, 4, 16, "packed", has_bias=True),
    matmul_nbits(whole(2, 300), 33, 4, 128, "packed"),
    matmul_nbits(whole(1, 96, dtype="float16", most=1), 40, 4, 32, "packed"),
    matmul_nbits(whole(4, 80), 35, 8, 16, "packed"),
    matmul_nbits(whole(1, 200), 5, 8, 64),
]


def check_gemv(case: Case, precision: str) -> None:
    case.check(tolerance=EXACT, free=[False], precision=precision)
    assert strategies_in(plan_of(*case.build(), precision=precision)) == {"gemv"}


@on_devices("no_matrix")
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("case", WEIGHTS, ids=str)
def test_a_weight_of_floats(case: Case, precision: str) -> None:
    check_gemv(case, precision)


@on_devices("no_matrix")
@pytest.mark.parametrize("case", CODES, ids=str)
def test_a_quantised_weight(case: Case) -> None:
    check_gemv(case, "fp32")


@on_devices(COOPMAT, OPAQUE)
@pytest.mark.parametrize("case", WEIGHTS[1:5] + CODES[1:5], ids=str)
def test_beside_matrix_units_of_unknown_layout(case: Case) -> None:
    check_gemv(case, "fp16")


@on_devices("no_float16_arithmetic,no_subgroups,minimum_limits")
def test_on_the_least_device() -> None:
    check_gemv(WEIGHTS[1], "fp16")
    check_gemv(CODES[3], "fp32")


@pytest.mark.parametrize(
    ("device", "precision"),
    [("no_matrix", "fp32"), ("no_matrix", "fp16"), (COOPMAT, "fp16"), ("emulated_mma", "fp32"), (XE2, "fp16")],
    indirect=["device"],
)
def test_one_packed_weight_serves_a_prompt_and_its_tokens(precision: str) -> None:
    prompt = whole(21, 160, most=1)
    case = matmul_nbits(prompt, 37, 4, 32, "packed")
    g, output = case.build()
    session, trace = traced(g.model(output, {"x0": ["rows", 160]}), unoptimized(gpu_only()), precision=precision)
    for rows in (21, 1, 3, 0):
        assert_close(session.run(None, {"x0": prompt[:rows]}), [case.expected[0][:rows]], EXACT)
    tiled, one, few = (strategies_in(program) for program in trace.read()["programs"][:3])
    assert one == few == {"gemv"} != tiled


@on_devices("no_matrix")
def test_a_row_is_not_rounded_to_fp16() -> None:
    x = np.float32([[1 + 2**-20, 2**20, -(2**20), 0]])
    g = Graph()
    weight = np.float32([[1, 0], [0, 1], [0, 0.5], [1, 1]])
    g.check(g.MatMul(x, Weight(weight)), [x @ weight], tolerance=EXACT, free=[False], precision="fp16")
