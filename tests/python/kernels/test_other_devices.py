"""The paths that only other GPUs take. A process reads PUMICE_NARROW_PROFILE once, so each test starts its own."""

from pathlib import Path

import numpy as np
import onnxruntime_ep_pumice as pumice
import pytest
from onnxruntime_ep_pumice._trace import Trace

from compiler import test_norm_folding as norms
from compiler.test_attention_fusion import LOWEST, TOLERANCE, TOLERANCES, hidden, operands, scores
from operators.test_block_quantized import WEIGHTS, check_in_half_precision, product
from operators.test_block_quantized import test_a_tied_embedding_is_stored_once as check_tied_codes
from operators.test_matmul_and_conv import test_a_tied_embedding_is_stored_once as check_tied_floats
from precision import test_exponent_range as ranges
from support.graphs import (
    EXACT,
    INF,
    NAN,
    Case,
    Graph,
    Weight,
    assert_close,
    counting,
    normal,
    on_gpu,
    reference,
    whole,
)
from support.quantized import codes, plan_of
from support.sessions import floats, gpu_only, has_matrix_units, run_script

FREE_KEYS = {"x0": [2, 2, "keys", 8], "x2": [3, "keys"], "x3": [2, 2, "keys", 24]}


def each_kernel() -> None:
    for case in [
        Case("Softmax", normal(3, 1000)),
        Case("LayerNormalization", normal(5, 72), normal(72)),
        Case("ReduceSum", whole(900, 8), [0]),
        Case("NonZero", whole(50, 50)),
        Case("Sum", *(whole(5, seed=seed) for seed in range(20))),
        Case("MatMul", whole(2, 300), whole(300, 12)),
        Case("MatMul", whole(2, 1024), Weight(whole(1024, 9))),
        Case("Conv", whole(1, 3, 9, 9), Weight(whole(5, 3, 3, 3)), pads=[1] * 4),
    ]:
        case.check(free=[False])
    Case("MatMul", whole(70, 9), whole(9, 70)).check(tolerance=EXACT, free=[True])


def irregular_kernels() -> None:
    for case in [
        Case("TopK", normal(2, 2500), [1100], outputs=2),
        Case("CumSum", whole(2, 5000), 1),
        Case("ScatterElements", whole(4, 3), whole(50, 3, dtype="int64"), whole(50, 3), reduction="add"),
        Case("GRU", normal(3, 2, 5), Weight(normal(1, 12, 5)), Weight(normal(1, 12, 4)), hidden_size=4),
    ]:
        case.check(free=[False])


def quantised_products() -> None:
    a, b = codes(9, 50), codes(50, 12, dtype="int8")
    Case("MatMulInteger", a, Weight(b), expected=a.astype(np.int32) @ b).check(free=[False])
    product(whole(1, 256), 9, 4, 32).check(free=[False])


def half_precision() -> None:
    Case("MatMul", whole(19, 24), Weight(whole(24, 9))).check(tolerance=EXACT, free=[False], precision="fp16")


def half_precision_layers() -> None:
    for case in [
        Case("Conv", whole(1, 3, 9, 7), Weight(whole(35, 3, 3, 3)), pads=[1] * 4),
        Case("MatMul", whole(2, 2051), Weight(whole(2051, 9))),
    ]:
        case.check(tolerance=EXACT, free=[False], precision="fp16")
    g = Graph()
    query, key, value = operands(19, 70, 8, 8)
    output = g.MatMul(g.Softmax(g.Where(hidden(19, 70), -INF, scores(g, query, key, 8))), value)
    g.check(output, tolerance=TOLERANCE, free=[False], precision="fp16")


def packed_codes() -> None:
    for weight in WEIGHTS[:-1]:
        check_in_half_precision(17, *weight)
    product(whole(3, 96), 7, 4, 32, "packed").check(tolerance=EXACT, free=[True], precision="fp16")
    g = Graph()
    weights = g.DequantizeLinear(
        Weight(codes(40, 9, dtype="int8")), Weight(2.0 ** -counting(9)), Weight(whole(9, dtype="int8"))
    )
    g.check(g.MatMul(whole(5, 40), weights), tolerance=EXACT, free=[False], precision="fp16")
    g = Graph()
    huge = g.DequantizeLinear(Weight(whole(40, 9, dtype="int8")), Weight(np.full(9, 1024, np.float32)))
    g.check(g.MatMul(whole(5, 40), huge), tolerance=EXACT, free=[False], precision="fp16")
    (dispatch,) = plan_of(*product(whole(1, 64, dtype="float16"), 8, 4, 32).build())["dispatches"]
    assert dispatch["variant"].startswith("quads") or not has_matrix_units()
    check_tied_codes(4)
    check_tied_codes(8)


def folded_norms() -> None:
    norms.test_layer(norms.layer_norm, 37, 200, True)
    norms.test_layer(norms.rms_norm, 1, 72, False)
    norms.test_layer(norms.spelled_out, 700, 96, False)
    norms.test_a_mean_far_above_the_deviation()
    norms.test_a_half_model_keeps_its_own_roundings()
    norms.test_a_long_formula_after_the_norm()
    norms.test_a_constant_row_gives_the_bias()
    norms.test_rows_of_any_mean_and_weights_of_any_size()
    norms.test_a_residual_that_overflows_only_once_it_is_summed()
    for norm in (norms.layer_norm, norms.rms_norm, norms.spelled_out):
        for is_residual in (False, True):
            *_, last = plan_of(*norms.layer(norm, 3, 32, is_residual), precision="fp16")["dispatches"]
            assert last["level"] == 1 + is_residual or not has_matrix_units()


def shared_sums() -> None:
    """With many idle units, workgroups share the depth of a product, and the keys of a few queries."""
    Case("MatMul", whole(9, 2051), Weight(whole(2051, 9))).check(tolerance=EXACT, free=[False])
    a, b = codes(9, 9000), codes(9000, 12, dtype="int8")
    Case("MatMulInteger", a, Weight(b), expected=a.astype(np.int32) @ b).check(free=[False])
    split_keys("fp16")


def split_keys(precision: str = "fp32") -> None:
    g = Graph()
    query, key, value = operands(3, 5, 8, 24)
    source = g.model(g.MatMul(g.Softmax(g.Where(hidden(3, 5), -INF, scores(g, query, key, 8))), value), FREE_KEYS)
    options = gpu_only()
    journal, session = Trace(options), pumice.session(source, sess_options=options, precision=precision)
    for keys in (5, 70, 1100, 5000):
        query, key, value = operands(3, keys, 8, 24)
        mask = hidden(3, keys)
        mask[2] = np.arange(keys) % 3 == 1
        inputs = {"x0": key, "x1": query, "x2": mask, "x3": value}
        assert_close(session.run(None, inputs), reference(source, inputs), TOLERANCES[precision])
        variants = [dispatch["variant"] for dispatch in journal.read()["programs"][0]["dispatches"]]
        if has_matrix_units():
            assert any(variant.startswith("attention queries=1 ") for variant in variants)


def assert_variant(g: Graph, output: str | list[str], *words: str, precision: str = "fp16") -> None:
    variants = [dispatch["variant"] for dispatch in plan_of(g, output, precision=precision)["dispatches"]]
    if has_matrix_units():
        assert any(all(word in variant for word in words) for variant in variants), variants


def shared_keys() -> None:
    """With idle units, workers share out the keys. Some of them get none, or only hidden ones."""
    for keys, threads in [(33, 64), (150, 128)]:
        query, key, value = operands(19, keys, 8, 24, heads=1)
        for hiding in (-INF, LOWEST):
            g = Graph()
            masked = g.Where(hidden(19, keys), hiding, scores(g, query, key, 8))
            output = g.MatMul(g.Softmax(masked), value)
            g.check(output, tolerance=TOLERANCE, free=[False], precision="fp16")
        assert_variant(g, output, "attention queries=16 ", f"threads={threads}")


def plain_attention() -> None:
    """In fp32 these sizes are cut in several ways. Some workers get no keys, or only hidden ones."""
    variants = set()
    for heads, queries, keys, depth in [(1, 19, 9, 8), (1, 19, 150, 24), (1, 35, 35, 72), (40, 130, 33, 8)]:
        query, key, value = operands(queries, keys, depth, 20, heads)
        for hiding in (-INF, LOWEST):
            g = Graph()
            masked = g.Where(hidden(queries, keys), hiding, scores(g, query, key, depth))
            output = g.MatMul(g.Softmax(masked), value)
            g.check(output, tolerance=TOLERANCES["fp32"], free=[False])
        variants |= {dispatch["variant"] for dispatch in plan_of(g, output)["dispatches"]}
    assert len(variants) > 1 and all("team" in variant for variant in variants), variants


def deep_products() -> None:
    """A long loop over shared slabs takes two at a time if they pair up, and has a last part if not."""
    rows = 381
    for depth in (768, 832, 800):
        g = Graph()
        output = g.Add(g.MatMul(whole(rows, depth), Weight(whole(depth, 120, seed=1))), whole(rows, 120, seed=2))
        g.check(output, tolerance=EXACT, free=[False], precision="fp16")
        assert_variant(g, output, "shared")


def thirds() -> None:
    """fp32 on matrix units."""
    ranges.test_products_are_accurate_over_the_whole_exponent_range("Conv")
    ranges.test_tiny_operands_count_beside_huge_ones(100)
    ranges.test_every_bit_passes_through_a_permutation()
    check_tied_floats("fp32")
    ranges.test_infinities_and_nans_reach_only_their_own_sums(1100)
    for case in [
        Case("MatMul", whole(190, 70), Weight(whole(70, 130))),
        Case("Conv", whole(2, 6, 9, 7), Weight(whole(34, 3, 3, 3)), Weight(whole(34)), pads=[1] * 4, group=2),
    ]:
        case.check(tolerance=EXACT, free=[False])
        assert_variant(*case.build(), "thirds", precision="fp32")


def quads_without_thirds() -> None:
    """As on a GeForce: weights are packed for the matrix units only in fp16."""
    case = Case("Conv", whole(2, 6, 9, 7), Weight(whole(34, 6, 3, 3)), pads=[1] * 4)
    for precision, variant in [("fp32", "plain"), ("fp16", "quads")]:
        case.check(tolerance=EXACT, free=[False], precision=precision)
        assert_variant(*case.build(), variant, precision=precision)


def padding_is_no_index() -> None:
    """Past the last column the sums are 0, which would be out of range here."""
    g = Graph()
    sums = g.MatMul(np.ones((3, 4), np.float32), Weight(np.ones((4, 5), np.float32)))
    picked = g.Gather(Weight(counting(3)), g.Cast(g.Sub(sums, 4.0), to=7))
    for precision in ("fp32", "fp16"):
        g.check(picked, tolerance=EXACT, free=[False], precision=precision)


def many_groups() -> None:
    """More than 65,535 workgroups, of 128 threads with an element each, and then of one product each."""
    g = Graph()
    g.check(g.Add(counting(2897, 1, dtype="uint8"), whole(2899, dtype="uint8")), free=[False])
    Case("MatMul", whole(65_539, 5, 2), whole(65_539, 2, 1, seed=1)).check(tolerance=EXACT, free=[False])


def nan_passes_through() -> None:
    x = floats(NAN, -INF, 1, -1)
    Case("Relu", x, expected=floats(NAN, 0, 1, 0)).check(free=[False])
    Case("Min", x[:, None], x, expected=np.minimum(x[:, None], x)).check(free=[False])
    Case("ReduceMax", x, expected=floats(NAN)).check(free=[False])
    Case("IsNaN", x).check(free=[False])


def narrow_types_are_declined() -> None:
    assert pumice.devices()[0].ep_metadata["float16"] == "0"
    for dtype in ("bool", "int8", "int16", "float16", "float64"):
        g = Graph()
        with pytest.raises(Exception, match="fallback to CPU EP"):
            on_gpu(g.model(g.Transpose(whole(2, 3, dtype=dtype)), False))


def script_of(checks: list) -> str:
    calls = "".join(f"tests.{check.__name__}()\n" for check in checks)
    return (
        f"import sys\nsys.path.append({str(Path(__file__).parents[1])!r})\n"
        f"import kernels.{__name__} as tests\n{calls}print('done')"
    )


@pytest.mark.parametrize(
    ("restrictions", "checks"),
    [
        ("minimum_limits", [each_kernel, irregular_kernels, quantised_products, half_precision, many_groups]),
        ("minimum_limits,many_units", [plain_attention]),
        ("many_units", [plain_attention, split_keys]),
        (
            "no_subgroups,no_float_controls,no_int8_dot_product",
            [each_kernel, irregular_kernels, quantised_products, half_precision, nan_passes_through],
        ),
        ("no_storage8,no_storage16,no_float64", [each_kernel, narrow_types_are_declined]),
        ("no_matrix", [quantised_products]),
        ("no_mma_layout,many_units", [half_precision, half_precision_layers, shared_sums]),
        ("emulated_mma,many_units", [half_precision, half_precision_layers, shared_sums, padding_is_no_index]),
        ("emulated_mma,many_units", [shared_keys]),
        ("emulated_mma,few_units", [deep_products]),
        ("emulated_mma,few_units", [thirds]),
        ("emulated_mma,many_units", [thirds]),
        ("emulated_mma,no_bfloat16", [quads_without_thirds]),
        ("emulated_mma", [packed_codes]),
        ("emulated_mma", [folded_norms]),
    ],
    ids=[
        "limits",
        "plain_attention_in_limits",
        "plain_attention",
        "instructions",
        "types",
        "dot_products",
        "opaque_fragments",
        "known_fragments",
        "known_keys",
        "known_slabs",
        "thirds",
        "shared_thirds",
        "no_thirds",
        "known_codes",
        "known_norms",
    ],
)
def test_narrowed_profile(restrictions: str, checks: list) -> None:
    assert "done" in run_script(script_of(checks), PUMICE_NARROW_PROFILE=restrictions).stdout


@pytest.mark.parametrize("lanes", [4, 16])
def test_other_subgroup_sizes(lanes: int) -> None:
    """Lavapipe's subgroup is a vector of the processor, usually of 8 lanes. Other drivers ignore the variable."""
    script = script_of([each_kernel, irregular_kernels, quantised_products])
    # Its matrices crash at any other width.
    assert (
        "done" in run_script(script, LP_NATIVE_VECTOR_WIDTH=str(32 * lanes), PUMICE_NARROW_PROFILE="no_matrix").stdout
    )
