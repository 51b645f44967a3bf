"""Runs every variant of the GEMM, attention and Reduce kernels against NumPy, on ragged sizes and between guard bytes.

The cost models choose only a few variants on any one device. Here the trace lists them all, and `pumice.debug.variant`
forces each in turn, so a new tile or block is covered as soon as it is in its table.

A shader takes lavapipe seconds to compile. So only every third GEMM tile and attention block runs, and the tiles of a
strategy take turns with its operand types and with split-K. With PUMICE_TEST_ALL_VARIANTS=1 each runs, and for every
type, with split-K and without. Set that after changing a table or a skeleton.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pytest
from onnxruntime_ep_pumice._trace import ALL_VARIANTS, Record

from support.attention import TOLERANCES, hidden, masked_attention
from support.devices import (
    ARCHITECTURES,
    COOPMAT,
    OPAQUE,
    OTHER_LAYOUTS,
    OWN_LAYOUT,
    PACKED_HALVES,
    WIDENED_HALVES,
    device_in_use,
    on_devices,
    require_matrix_units,
)
from support.graphs import EXACT, INF, Case, Graph, Weight, assert_close, normal, unoptimized, whole
from support.plans import gemm_strategy, split_k_of, strategy_of, tile_of
from support.quantized import codes, matmul_nbits
from support.sessions import Array, gpu_only, traced

pytestmark = pytest.mark.isolated(PUMICE_GUARD_BYTES="1")

RUNS_ALL = os.environ.get("PUMICE_TEST_ALL_VARIANTS") == "1"
STEP = 1 if RUNS_ALL else 3


@dataclass
class Problem:
    """A graph that has one dispatch of the kernel `family`, and its result by NumPy."""

    family: str
    graph: Graph
    output: str
    expected: Array
    tolerance: tuple[float, float] = EXACT
    precision: str = "fp32"

    def run(self, variant: str | None = None) -> Record:
        """Checks the result, and returns the dispatch."""
        options = unoptimized(gpu_only())
        if variant:
            options.add_session_config_entry("pumice.debug.variant", variant)
        session, trace = traced(self.graph.model(self.output, False), options, precision=self.precision)
        trace.record(variants=ALL_VARIANTS)
        assert_close(session.run(None, self.graph.inputs), [self.expected], self.tolerance)
        (program,) = trace.read()["programs"]
        (dispatch,) = (each for each in program["dispatches"] if each["family"] == self.family)
        return dispatch

    @cached_property
    def variants(self) -> list[str]:
        return [each["variant"] for each in self.run()["variants"]]


def check_variants(trials: Sequence[tuple[str, Sequence[Problem]]]) -> None:
    """Runs each variant on the first of its problems that offers it, and reports all those that fail."""
    failures = []
    for variant, problems in trials:
        problem = next(problem for problem in problems if variant in problem.variants)
        try:
            assert problem.run(variant)["variant"] == variant
        except Exception as error:
            operator = problem.graph.nodes[-1].op_type
            failures.append(f"{variant}, for {operator} in {problem.precision} to {problem.expected.shape}: {error}")
    assert not failures, "\n".join(failures)


def device_with(strategy: str) -> str:
    """NVIDIA's table, and its layout, real or emulated. With many units, every tile is offered with split-K."""
    if plain := {
        "simt": "no_matrix,architecture=hopper",
        "simt_packed": PACKED_HALVES,
        "simt_half": WIDENED_HALVES,
    }.get(strategy):
        return f"{plain},many_units"
    require_matrix_units()
    if strategy in ("coopmat", "mma_opaque"):
        return f"{COOPMAT},architecture=hopper,many_units"
    return "many_units" if gemm_strategy("fp32") == "bf16x3" else "emulated_mma,many_units"


def gemm(case: Case, precision: str, tolerance: tuple[float, float] = EXACT) -> Problem:
    return Problem("gemm", *case.build(), *case.expected, tolerance, precision)


def whole_numbers(precision: str, m: int, n: int, k: int, is_weight: bool = True) -> Problem:
    a, b = whole(m, k), whole(k, n, seed=1)
    return gemm(Case("MatMul", a, Weight(b) if is_weight else b, expected=a @ b), precision)


def all_24_bits(m: int, n: int, k: int) -> Problem:
    """Without the last 8 bits of an operand, the worst sums would miss this tolerance."""
    a, b = normal(m, k), normal(k, n, seed=1)
    expected = np.float32(np.float64(a) @ np.float64(b))
    return gemm(Case("MatMul", a, Weight(b), expected=expected), "fp32", (0, 3e-6 * k**0.5))


def int8(m: int, n: int, k: int) -> Problem:
    """The kernel counts K in words of four bytes. The last word is not full."""
    a, b = codes(m, 4 * k - 1), codes(4 * k - 1, n, dtype="int8")
    return gemm(Case("MatMulInteger", a, Weight(b), expected=np.int32(np.float64(a) @ b)), "fp32")


def quantized_weights(
    bits: int, m: int, n: int, k: int, precision: str = "fp16", most: int = 3, block: int = 32
) -> Problem:
    return gemm(matmul_nbits(whole(m, k, most=most), n, bits, block, "packed"), precision)


def overflowing_halves(m: int, n: int, k: int) -> Problem:
    """Only the tiles that hold the last row leave the range of fp16."""
    a, b = whole(m, k), whole(k, n, seed=1)
    a[-1] *= 2**13
    return gemm(Case("MatMul", a, Weight(b), expected=a @ b), "fp16")


OPERAND_TYPES = {
    "simt": [partial(whole_numbers, "fp32"), partial(quantized_weights, 4, precision="fp32"), int8],
    "simt_half": [partial(whole_numbers, "fp16"), partial(quantized_weights, 8)],
    "simt_packed": [overflowing_halves, partial(quantized_weights, 4, most=1)],
    "coopmat": [partial(whole_numbers, "fp16", is_weight=False), partial(quantized_weights, 4, block=16), int8],
    "mma": [partial(whole_numbers, "fp16"), partial(quantized_weights, 4), partial(quantized_weights, 8)],
    "bf16x3": [all_24_bits],
}
# M, N and K. The first exceeds every tile along M and N. The second does so along K, and is long enough for split-K.
WIDE = 197, 261, 165
LONG = 37, 45, 2101


def trials_of_a_tile(tile: str, turn: int, typed: list[list[Problem]]) -> list[tuple[str, list[Problem]]]:
    """For each operand type, the tile without split-K and with one of its splits. `turn` chooses among the splits."""
    unsplit, split = [], []
    for problems in typed:
        variants = sorted((each for each in problems[-1].variants if tile_of(each) == tile), key=split_k_of)
        unsplit += [(variant, problems) for variant in variants[:1]]
        if splits := variants[1:]:
            split.append((splits[turn % len(splits)], problems))
    return unsplit + split


@pytest.mark.parametrize("strategy", OPERAND_TYPES)
def test_gemm(strategy: str) -> None:
    with device_in_use(device_with(strategy)):
        typed = [[make(*WIDE), make(*LONG)] for make in OPERAND_TYPES[strategy]]
        # Matrix units may lack int8, which simt then multiplies.
        typed = [problems for problems in typed if strategy_of(problems[-1].variants[0]) == strategy]
        trials = []
        for number, tile in enumerate(sorted({tile_of(each) for _, long in typed for each in long.variants})[::STEP]):
            of_tile = trials_of_a_tile(tile, number // 2, typed)
            trials += of_tile if RUNS_ALL else [of_tile[number % len(of_tile)]]
        trials += [] if RUNS_ALL else of_tile[-1:]  # With split-K, whatever the turns came to.
        assert {split_k_of(variant) > 1 for variant, _ in trials} == {False, True}
        check_variants(trials)
    if len(typed) < len(OPERAND_TYPES[strategy]):
        pytest.skip(f"{strategy} passed, but on this device it does not take every operand type")


def attention(queries: int, keys: int, precision: str, depth: int = 12, width: int = 8) -> Problem:
    g, output = masked_attention(1, queries, keys, depth, width, -INF)
    key, query, _, value = map(np.float64, g.inputs.values())
    weights = np.where(hidden(queries, keys), 0, np.exp(query @ key.mT / depth**0.5))
    with np.errstate(invalid="ignore"):  # A fully masked row is NaN.
        expected = weights @ value / weights.sum(-1, keepdims=True)
    return Problem("attention", g, output, np.float32(expected), TOLERANCES[precision], precision)


@pytest.mark.parametrize(("strategy", "precision"), [("simt", "fp32"), ("mma_opaque", "fp16"), ("mma", "fp16")])
def test_attention(strategy: str, precision: str) -> None:
    """Only few queries have the flash-decoding blocks. The other blocks get more queries than the largest holds."""
    with device_in_use(device_with(strategy)):
        many, few = attention(133, 301, precision), attention(5, 4501, precision)
        variants = list(dict.fromkeys(many.variants + few.variants))
        assert {variant.split()[1] for variant in variants} == {strategy, "decoding"}
        check_variants([(variant, [many, few]) for variant in variants[::STEP]])


@pytest.mark.parametrize(("strategy", "precision"), [("simt", "fp32"), ("simt", "fp16"), ("coopmat", "fp16")])
def test_what_only_other_architectures_have(strategy: str, precision: str) -> None:
    """Each GEMM tile and attention block runs with the first table that offers it, unless the device's own does."""
    own = device_with(strategy)
    seen: set[str] = set()
    count = 0
    for device in [own, *(f"{own},architecture={name}" for name in ARCHITECTURES)]:
        with device_in_use(device):
            wide, blocks = whole_numbers(precision, *WIDE, is_weight=strategy == "simt"), attention(133, 301, precision)
            offers = {tile_of(each): (each, [wide]) for each in sorted(wide.variants, key=split_k_of, reverse=True)}
            # The tiles that a table borrows have run with their own table, so one of them will do.
            for borrowed in [name for name in offers if " from=" in name][1:]:
                del offers[borrowed]
            offers |= {each: (each, [blocks]) for each in blocks.variants if each.split()[1] != "decoding"}
            trials = [trial for name, trial in offers.items() if name not in seen]
            seen |= set(offers)
            if device != own:
                check_variants(trials[::STEP])
                count += len(trials)
    assert count > 0


LAYOUTS = [*OTHER_LAYOUTS, OPAQUE]
if RUNS_ALL:
    LAYOUTS += [OWN_LAYOUT, f"{COOPMAT},architecture=hopper", f"{COOPMAT},architecture=xe2"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_gemm_in_each_layout(layout: str) -> None:
    """lavapipe is very slow to compile its own, and large tiles of an opaque one. test_gemm.py has small cases."""
    strategy = "mma_opaque" if COOPMAT in layout else "mma"
    require_matrix_units()
    with device_in_use(f"{layout},many_units"):
        typed = [[make(*WIDE), make(*LONG)] for make in OPERAND_TYPES["mma"]]
        # Codes are packed only where a lane has whole chunks of a column.
        typed = [problems for problems in typed if strategy_of(problems[-1].variants[0]) == strategy]
        assert len(typed) >= (3 if "rdna" in layout or COOPMAT in layout else 1)
        trials = []
        tiles = sorted({tile_of(each) for each in typed[0][-1].variants})
        # Some of the smallest, with lhs shared and not.
        shared = [tile for tile in tiles if "shares_lhs" in tile]
        for number, tile in enumerate(tiles if RUNS_ALL else [shared[0], min(set(tiles) - set(shared))]):
            of_tile = trials_of_a_tile(tile, number, typed)
            trials += of_tile if RUNS_ALL else [of_tile[2 * number % len(of_tile)]]
        check_variants(trials)


@on_devices(*(f"{layout},many_units" for layout in OTHER_LAYOUTS))
def test_attention_in_each_layout() -> None:
    problem = attention(133, 301, "fp16", 24, 40)
    variants = [each for each in problem.variants if each.split()[1] == "mma"]
    sliced = [each for each in variants if "key_slices" in each]
    check_variants([(each, [problem]) for each in (variants if RUNS_ALL else [variants[-1], sliced[0]])])


@pytest.mark.parametrize(
    ("device", "precision"),
    [("default", "fp32"), ("minimum_limits", "fp32"), ("default", "fp16"), (COOPMAT, "fp16")]
    + [(layout, "fp16") for layout in ["emulated_mma", *OTHER_LAYOUTS][::STEP]],
    indirect=["device"],
)
def test_subgroups_share_a_wide_head(precision: str) -> None:
    """The last slice of the first head has no channel of a key, and only some of a value."""
    narrow_keys, widest = attention(37, 45, precision, 130, 200), attention(37, 45, precision, 300, 290)
    assert "head_slices" in widest.run()["variant"]
    sliced = [each for each in narrow_keys.variants if "head_slices" in each]
    check_variants([(each, [narrow_keys]) for each in (sliced if RUNS_ALL else sliced[-1:])])


@pytest.mark.parametrize(
    ("strategy", "bits", "rows"), [("simt", 4, 2), ("simt", 16, 1), ("mma", 4, 11), ("mma", 16, 1)]
)
def test_gemv(strategy: str, bits: int, rows: int) -> None:
    with device_in_use("no_matrix" if strategy == "simt" else device_with(strategy)):
        problem = quantized_weights(bits, rows, 45, 2101) if bits == 4 else whole_numbers("fp16", rows, 45, 2101)
        variants = [each for each in problem.variants if strategy_of(each) == "gemv"]
        assert len(variants) > 4
        check_variants([(variant, [problem]) for variant in (variants if RUNS_ALL else variants[::2])])


def softmax(*shape: int) -> Problem:
    x = normal(*shape)
    powers = np.exp(np.float64(x))
    return Problem("reduce", *Case("Softmax", x).build(), np.float32(powers / powers.sum(-1, keepdims=True)), (1e-5, 0))


def total(axis: int, *shape: int) -> Problem:
    x = whole(*shape)
    return Problem("reduce", *Case("ReduceSum", x, [axis], keepdims=0).build(), x.sum(axis))


REDUCTIONS = {
    "along rows in vectors": ("default", partial(softmax, 5, 2052)),
    "along rows without subgroups": ("no_subgroups", partial(total, 1, 131, 1031)),
    "across rows in vectors": ("default", partial(total, 0, 1031, 12)),
}


@pytest.mark.parametrize(("device", "make"), REDUCTIONS.values(), ids=REDUCTIONS, indirect=["device"])
def test_reduce(make: Callable[[], Problem]) -> None:
    problem = make()
    assert len(problem.variants) > 1
    check_variants([(variant, [problem]) for variant in problem.variants])
