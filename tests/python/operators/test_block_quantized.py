"""MatMulNBits and GatherBlockQuantized."""

import numpy as np
import onnx
import pytest

from support.devices import OPAQUE, on_devices
from support.graphs import EXACT, Case, Graph, Weight, counting, int64s, microsoft, normal, on_gpu, whole
from support.plans import plan_of, strategies_in
from support.quantized import codes, matmul_nbits, scales, unpacked
from support.sessions import Array

WEIGHTS = [
    (128, 40, 4, 32, "none"),
    (96, 7, 4, 32, "packed"),
    (75, 9, 4, 16, "real"),
    (300, 5, 4, 256, "packed"),
    (64, 12, 8, 16, "none"),
    (100, 3, 8, 64, "packed"),
    (96, 8, 2, 32, "packed"),
]


@pytest.mark.parametrize("m", [1, 11])
@pytest.mark.parametrize(("k", "n", "bits", "block", "zero_points"), WEIGHTS)
def test_matmul(m: int, k: int, n: int, bits: int, block: int, zero_points: str) -> None:
    matmul_nbits(whole(1, m, k), n, bits, block, zero_points, bits == 4).check(tolerance=EXACT, free=[m == 1])


@pytest.mark.parametrize("m", [3, 17])
@pytest.mark.parametrize(("k", "n", "bits", "block", "zero_points"), WEIGHTS)
def test_matmul_in_half_precision(m: int, k: int, n: int, bits: int, block: int, zero_points: str) -> None:
    matmul_nbits(whole(m, k, dtype="float16"), n, bits, block, zero_points).check(free=[m == 3])


@on_devices("emulated_mma")
class TestWeightsThatArePackedForMma:
    """The `mma` kernels read 4- and 8-bit weights in the order of their registers, and dequantise them there."""

    @pytest.mark.parametrize("weight", WEIGHTS[:-1], ids=str)
    def test_matmul(self, weight: tuple) -> None:
        k, *rest = weight
        case = matmul_nbits(whole(17, k, dtype="float16"), *rest)
        case.check(free=[False])
        # Zero points that are floats cannot be packed.
        assert strategies_in(plan_of(*case.build())) == {"coopmat" if "real" in weight else "mma"}

    def test_a_single_precision_model_with_free_sizes(self) -> None:
        matmul_nbits(whole(3, 96), 7, 4, 32, "packed").check(tolerance=EXACT, free=[True], precision="fp16")

    def test_a_single_token(self) -> None:
        assert strategies_in(plan_of(*matmul_nbits(whole(1, 64, dtype="float16"), 8, 4, 32).build())) == {"gemv"}

    @pytest.mark.parametrize(
        "operands",
        [
            [codes(40, 9, dtype="int8"), 2.0 ** -counting(9), whole(9, dtype="int8")],
            [whole(40, 9, dtype="int8"), np.full(9, 1024, np.float32)],
        ],
        ids=["zero points", "huge scales"],
    )
    def test_dequantize_linear(self, operands: list[Array]) -> None:
        g = Graph()
        weights = g.DequantizeLinear(*map(Weight, operands))
        g.check(g.MatMul(whole(5, 40), weights), tolerance=EXACT, free=[False], precision="fp16")


@on_devices(OPAQUE)
@pytest.mark.parametrize("weight", [WEIGHTS[0], *WEIGHTS[3:6]], ids=str)
def test_weights_in_an_opaque_layout(weight: tuple) -> None:
    """A lane takes one scale for a step of 32 codes."""
    k, n, bits, block, zero_points = weight
    case = matmul_nbits(whole(17, k, dtype="float16"), n, bits, block, zero_points)
    case.check(free=[False])
    assert strategies_in(plan_of(*case.build())) == {"mma_opaque" if block >= 32 else "coopmat"}


@on_devices("default", "emulated_mma")
@pytest.mark.parametrize("bits", [4, 8])
def test_a_tied_embedding_is_stored_once(bits: int) -> None:
    words, width = 100, 128
    table, scale = codes(words, width * bits // 8), np.float16(0.5 ** (codes(words, width // 32) % 3))
    weights = ((unpacked(table, bits) - 2 ** (bits - 1)).reshape(words, -1, 32) * scale[..., None]).reshape(words, -1)
    tokens, x = int64s(99, 0, 37), whole(2, width, dtype="float16")
    g = Graph()
    settings = {"bits": bits, "block_size": 32, "domain": "com.microsoft"}
    stored, stored_scale = g.name(Weight(table)), g.name(Weight(scale))
    blocks = g.Reshape(stored, [words, width // 32, -1])
    outputs = [
        g.GatherBlockQuantized(stored, tokens, stored_scale, **settings),
        g.MatMulNBits(x, blocks, stored_scale, K=width, N=words, **settings),
    ]
    g.check(outputs, [np.float16(weights[tokens]), np.float16(x @ weights.T)], free=[False])
    assert plan_of(g, outputs)["weight_bytes"] < 1.7 * table.nbytes


def test_matmul_against_the_cpu() -> None:
    weights = (Weight(codes(6, 2, 16)), Weight(scales(12)), Weight(codes(6)))
    settings = {"K": 64, "N": 6, "block_size": 32}
    microsoft("MatMulNBits", normal(2, 64), *weights, **settings).check(tolerance=(1e-5, 1e-5))
    reordered = Weight(np.int32(np.arange(64) // 8 % 2))
    microsoft("MatMulNBits", normal(2, 64), *weights[:2], None, reordered, **settings).check(tolerance=(1e-5, 1e-5))


def test_the_weights_stay_packed_and_a_token_is_one_reduction() -> None:
    plan = plan_of(*matmul_nbits(whole(1, 256), 128, 4, 64).build())
    (dispatch,) = plan["dispatches"]
    assert dispatch["variant"].startswith(("gemv rows=1", "gemv reduce along x8"))
    assert plan["weight_bytes"] < 1.2 * 256 * 128 / 2


def test_weights_of_the_wrong_size() -> None:
    case = microsoft("MatMulNBits", normal(2, 64), codes(6, 1, 16), scales(12), K=64, N=6, block_size=32, name="m")
    g, output = case.build()
    with pytest.raises(Exception, match=r"'m'.*size of B.*96 and 192"):
        on_gpu(g.model(output, True)).run(None, g.inputs)


def nibbles(*shape: int, signed: bool = False) -> Weight:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4 if signed else onnx.TensorProto.UINT4)
    return Weight((codes(*shape, dtype="int8" if signed else "uint8") // 16).astype(dtype))


ROWS = int64s(4, 0, -1, 2).reshape(2, 2)


@pytest.mark.parametrize(
    "case",
    [
        microsoft("GatherBlockQuantized", nibbles(5, 40), ROWS, Weight(scales(5, 3)), nibbles(5, 3), block_size=16),
        microsoft("GatherBlockQuantized", nibbles(5, 32, signed=True), ROWS, Weight(scales(5, 1, dtype="float16"))),
        microsoft(
            "GatherBlockQuantized", nibbles(32, 5, 3), np.int32(ROWS), Weight(scales(2, 5, 3)),
            gather_axis=1, quantize_axis=0, block_size=16,
        ),
        microsoft("GatherBlockQuantized", Weight(codes(5, 24)), ROWS, Weight(scales(5, 3)), block_size=16),
        microsoft(
            "GatherBlockQuantized", Weight(codes(5, 24)), ROWS, Weight(scales(5, 3)), Weight(codes(5, 2)), block_size=16
        ),
        microsoft("GatherBlockQuantized", Weight(codes(5, 32)), ROWS, Weight(scales(5, 2)), block_size=16, bits=8),
    ],
    ids=str,
)  # fmt: skip
def test_gather(case: Case) -> None:
    case.check()


def test_a_row_out_of_range_is_zeros() -> None:
    table = Weight(np.full((2, 16), 129, np.uint8))
    expected = np.float32([0, 2, 0, 0])[:, None].repeat(16, 1)
    rows = int64s(2, -2, -3, 2**32)
    microsoft("GatherBlockQuantized", table, rows, np.full((2, 1), 2, "f"), bits=8, expected=expected).check()
