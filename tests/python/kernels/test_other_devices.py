"""Each kind of kernel on devices with the least that Pumice accepts: small limits, few features, other subgroups."""

import numpy as np
import onnxruntime_ep_pumice as pumice
import pytest
from onnx import TensorProto

from support.attention import LOWEST, TOLERANCE, masked_attention
from support.devices import ARCHITECTURES, on_devices
from support.graphs import EXACT, INF, NAN, Case, Graph, Weight, counting, normal, on_gpu, whole
from support.plans import dispatches_of, plan_of, split_k_of
from support.quantized import codes, matmul_nbits
from support.sessions import floats

REGULAR = [
    Case("Softmax", normal(3, 1000)),
    Case("LayerNormalization", normal(5, 72), normal(72)),
    Case("ReduceSum", whole(900, 8), [0]),
    Case("NonZero", whole(50, 50)),
    Case("Sum", *(whole(5, seed=seed) for seed in range(20))),
    Case("MatMul", whole(2, 300), whole(300, 12)),
    Case("MatMul", whole(2, 1024), Weight(whole(1024, 9))),
    Case("Conv", whole(1, 3, 9, 9), Weight(whole(5, 3, 3, 3)), pads=[1] * 4),
]
IRREGULAR = [
    Case("TopK", normal(2, 2500), [1100], outputs=2),
    Case("CumSum", whole(2, 5000), 1),
    Case("ScatterElements", whole(4, 3), whole(50, 3, dtype="int64"), whole(50, 3), reduction="add"),
    Case("GRU", normal(3, 2, 5), Weight(normal(1, 12, 5)), Weight(normal(1, 12, 4)), hidden_size=4),
]
A, B = codes(9, 50), codes(50, 12, dtype="int8")
QUANTIZED = [
    Case("MatMulInteger", A, Weight(B), expected=A.astype(np.int32) @ B),
    matmul_nbits(whole(1, 256), 9, 4, 32),
]
X = floats(NAN, -INF, 1, -1)
WITH_NAN = [
    Case("Relu", X, expected=floats(NAN, 0, 1, 0)),
    Case("Min", X[:, None], X, expected=np.minimum(X[:, None], X)),
    Case("ReduceMax", X, expected=floats(NAN)),
    Case("IsNaN", X),
]


def check_each(cases: list[Case]) -> None:
    for case in cases:
        print(case)  # pytest shows it if the check fails.
        case.check(free=[False])


def check_gemm_of_free_sizes() -> None:
    Case("MatMul", whole(70, 9), whole(9, 70)).check(tolerance=EXACT, free=[True])


def check_gemm_in_half_precision() -> None:
    Case("MatMul", whole(19, 24), Weight(whole(24, 9))).check(tolerance=EXACT, free=[False], precision="fp16")


@on_devices("minimum_limits")
class TestWithinTheMinimumLimits:
    @pytest.mark.parametrize("case", REGULAR + IRREGULAR + QUANTIZED, ids=str)
    def test_case(self, case: Case) -> None:
        case.check(free=[False])

    def test_gemm(self) -> None:
        check_gemm_of_free_sizes()
        check_gemm_in_half_precision()

    def test_more_than_65535_workgroups(self) -> None:
        """First each has 128 threads with one element apiece, and then each has one matrix of a batch."""
        g = Graph()
        g.check(g.Add(counting(2897, 1, dtype="uint8"), whole(2899, dtype="uint8")), free=[False])
        Case("MatMul", whole(65_539, 5, 2), whole(65_539, 2, 1, seed=1)).check(tolerance=EXACT, free=[False])


@on_devices("architecture=none")
def test_the_tests_know_every_architecture() -> None:
    with pytest.raises(Exception, match=f"there are {', '.join(ARCHITECTURES)}(?![,\\w])"):
        REGULAR[0].check(free=[False])


@on_devices(*(f"architecture={name}" for name in ARCHITECTURES))
def test_what_each_architecture_chooses() -> None:
    check_each(REGULAR + QUANTIZED)
    check_gemm_of_free_sizes()
    check_gemm_in_half_precision()


@on_devices("metal_barriers,many_units")
def test_split_k_with_the_fences_for_metal() -> None:
    g, output = Case("MatMul", whole(9, 2051), Weight(whole(2051, 9))).build()
    (gemm,) = dispatches_of(plan_of(g, output), "gemm")
    assert split_k_of(gemm["variant"]) > 1
    g.check(output, tolerance=EXACT, free=[False])


# The tests below hide features from a whole process. Only then is the Vulkan device created without them, so that the
# validation layer objects to a shader that uses one.


@pytest.mark.isolated(PUMICE_NARROW_PROFILE="no_subgroups,no_float_controls,no_int8_dot_product")
def test_without_optional_instructions() -> None:
    check_each(REGULAR + IRREGULAR + QUANTIZED + WITH_NAN)
    check_gemm_of_free_sizes()
    check_gemm_in_half_precision()


@pytest.mark.isolated(PUMICE_NARROW_PROFILE="no_storage8,no_storage16,no_float64")
def test_without_optional_types() -> None:
    check_each(REGULAR)
    check_gemm_of_free_sizes()
    assert pumice.devices()[0].ep_metadata["float16"] == "0"
    for dtype in ("bool", "int8", "int16", "float16", "float64"):
        g = Graph()
        with pytest.raises(Exception, match="fallback to CPU EP"):
            on_gpu(g.model(g.Transpose(whole(2, 3, dtype=dtype)), False))


@pytest.mark.isolated(PUMICE_NARROW_PROFILE="no_float16_arithmetic")
def test_with_float16_in_memory_only() -> None:
    def halves(*shape: int, seed: int = 0) -> np.ndarray:
        return whole(*shape, dtype="float16", seed=seed)

    check_each(
        [
            Case("Add", halves(3, 5), halves(5, seed=1)),
            Case("Add", halves(3, 8), halves(8, seed=1)),
            Case("Cast", floats(1 + 2**-11, 1 + 3 * 2**-11, 65519, 65520, 2**-25, NAN), to=TensorProto.FLOAT16),
            Case("Transpose", halves(6, 7)),
            Case("Gather", halves(9, 4), np.array([8, 0, 3])),
            Case("Softmax", halves(3, 100)),
            Case("MatMul", halves(19, 24), Weight(halves(24, 9))),
            Case("Conv", halves(1, 3, 9, 9), Weight(halves(5, 3, 3, 3)), pads=[1] * 4),
        ]
    )
    check_gemm_in_half_precision()
    g, output = masked_attention(2, 20, 33, 16, 16, LOWEST)
    assert dispatches_of(plan_of(g, output, precision="fp16"), "attention")
    g.check(output, tolerance=TOLERANCE, free=[False], precision="fp16")


@pytest.mark.isolated(PUMICE_NARROW_PROFILE="no_matrix")
def test_without_matrix_units() -> None:
    check_each(QUANTIZED)


def with_lanes(lanes: int) -> object:
    """Lavapipe's subgroup is one SIMD vector of the processor, usually 8 lanes. Its matrices crash at other widths."""
    variables = {"LP_NATIVE_VECTOR_WIDTH": str(32 * lanes), "PUMICE_NARROW_PROFILE": "no_matrix"}
    return pytest.param(lanes, marks=pytest.mark.isolated(**variables))


@pytest.mark.parametrize("lanes", [with_lanes(4), with_lanes(16)])
def test_other_subgroup_sizes(lanes: int) -> None:
    name = pumice.devices()[0].ep_metadata["name"]
    if "llvmpipe" not in name:
        pytest.skip("only lavapipe's subgroup size can be changed")
    assert f"{32 * lanes} bits" in name
    check_each(REGULAR + IRREGULAR + QUANTIZED)
    check_gemm_of_free_sizes()
