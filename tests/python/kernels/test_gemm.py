"""Which GEMM strategy a device gets, and the paths of each that only some sizes reach.

The operands are small whole numbers, so every result must be exact.
"""

import numpy as np
import pytest
from onnxruntime_ep_pumice._trace import Record

from support.devices import COOPMAT, OPAQUE, OTHER_LAYOUTS, OWN_LAYOUT, PACKED_HALVES, WIDENED_HALVES, on_devices
from support.graphs import EXACT, Case, Graph, Weight, counting, whole
from support.plans import dispatches_of, gemm_strategy, plan_of, split_k_of, strategies_in, strategy_of
from support.quantized import codes

CONV = Case("Conv", whole(2, 6, 9, 7), Weight(whole(34, 6, 3, 3)), pads=[1] * 4)


def run_exactly(g: Graph, output: str, precision: str, expected: list[np.ndarray] | None = None) -> Record:
    g.check(output, expected, tolerance=EXACT, free=[False], precision=precision)
    return plan_of(g, output, precision=precision)


@pytest.mark.parametrize(
    ("device", "in_fp32", "in_fp16"),
    [
        (PACKED_HALVES, "simt", "simt_packed"),
        (WIDENED_HALVES, "simt", "simt_half"),
        (f"{COOPMAT},architecture=software", "simt", "coopmat"),
        (OPAQUE, "simt", "mma_opaque"),
        (f"{OWN_LAYOUT},no_bfloat16", "simt", "mma"),
        ("emulated_mma,no_bfloat16", "simt", "mma"),  # As a GeForce is.
        ("emulated_mma", "bf16x3", "mma"),
        ("emulated_mma=rdna3", "bf16x3", "mma"),
        *((device, "simt", "mma") for device in OTHER_LAYOUTS[1:]),
    ],
    indirect=["device"],
)
def test_a_device_gets_the_best_strategy_that_it_can_run(in_fp32: str, in_fp16: str) -> None:
    for precision, strategy in [("fp32", in_fp32), ("fp16", in_fp16)]:
        assert strategies_in(run_exactly(*CONV.build(), precision)) == {strategy} == {gemm_strategy(precision)}


@on_devices(f"{COOPMAT},many_units", f"{OPAQUE},many_units", "emulated_mma,many_units")
@pytest.mark.parametrize(
    "case",
    [
        Case("MatMul", whole(19, 24), Weight(whole(24, 9))),
        Case("MatMul", whole(17, 2051), Weight(whole(2051, 9))),
        Case("Conv", whole(1, 3, 9, 7), Weight(whole(35, 3, 3, 3)), pads=[1] * 4),
    ],
    ids=str,
)
def test_half_precision_on_matrix_units(case: Case) -> None:
    program = run_exactly(*case.build(), "fp16")
    assert strategies_in(program) == {gemm_strategy("fp16")}


@on_devices("emulated_mma,few_units", "emulated_mma,many_units")
@pytest.mark.parametrize(
    "case",
    [
        Case("MatMul", whole(190, 70), Weight(whole(70, 130))),
        Case("Conv", whole(2, 6, 9, 7), Weight(whole(34, 3, 3, 3)), Weight(whole(34)), pads=[1] * 4, group=2),
    ],
    ids=str,
)
def test_single_precision_on_matrix_units(case: Case) -> None:
    assert strategies_in(run_exactly(*case.build(), "fp32")) == {"bf16x3"}


A, B = codes(9, 9000), codes(9000, 12, dtype="int8")


@on_devices("no_mma_layout,many_units", "emulated_mma,many_units")
@pytest.mark.parametrize(
    "case",
    [
        Case("MatMul", whole(9, 2051), Weight(whole(2051, 9))),
        Case("MatMulInteger", A, Weight(B), expected=A.astype(np.int32) @ B),
    ],
    ids=str,
)
def test_a_long_k_is_split_among_idle_units(case: Case) -> None:
    (gemm,) = dispatches_of(run_exactly(*case.build(), "fp32", case.expected), "gemm")
    assert split_k_of(gemm["variant"]) > 1


def test_long_rows_of_tiles_are_taken_in_bands() -> None:
    """For any tile of up to 128 by 128, the last band has fewer rows than the others."""
    run_exactly(*Case("MatMul", whole(2, 1601, 4), whole(2, 4, 3210, seed=1)).build(), "fp32")


@on_devices("emulated_mma,few_units")
@pytest.mark.parametrize("k", [768, 832, 800])
def test_k_tiles_in_pairs_or_with_a_remainder(k: int) -> None:
    """Where A goes through shared memory, the main loop takes two K tiles at a time if K is a whole number of pairs."""
    g = Graph()
    output = g.Add(g.MatMul(whole(381, k), Weight(whole(k, 120, seed=1))), whole(381, 120, seed=2))
    (gemm,) = dispatches_of(run_exactly(g, output, "fp16"), "gemm")
    assert strategy_of(gemm["variant"]) == "mma" and "shares_lhs" in gemm["variant"]


@on_devices("emulated_mma,many_units")
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_padding_of_a_tile_is_not_used_as_an_index(precision: str) -> None:
    """Past the last column the sums are 0, and the index that the epilogue computes from that is out of range."""
    g = Graph()
    sums = g.MatMul(np.ones((3, 4), np.float32), Weight(np.ones((4, 5), np.float32)))
    picked = g.Gather(Weight(counting(3)), g.Cast(g.Sub(sums, 4.0), to=7))
    g.check(picked, tolerance=EXACT, free=[False], precision=precision)
