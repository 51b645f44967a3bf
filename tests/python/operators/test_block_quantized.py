"""MatMulNBits and GatherBlockQuantized."""

import numpy as np
import onnx
import pytest

from support.graphs import EXACT, Case, Graph, Weight, int64s, microsoft, normal, on_gpu, whole
from support.quantized import codes, plan_of, scales
from support.sessions import Array


def unpacked(packed: Array, bits: int) -> Array:
    parts = packed[..., None] >> np.arange(0, 8, bits) & (2**bits - 1)
    return parts.reshape(*packed.shape[:-1], -1)


def product(a: Array, columns: int, bits: int, block: int, zero_points: str = "none", has_bias: bool = False) -> Case:
    """With whole activations and scales that are powers of two, the sums are exact."""
    depth = a.shape[-1]
    blocks = -(-depth // block)
    packed = codes(columns, blocks, block * bits // 8)
    scale = (2.0 ** -np.random.default_rng(0).integers(3, 6, (columns, blocks))).astype(a.dtype)
    given = {
        "none": None,
        "packed": codes(columns, -(-blocks * bits // 8)),
        "real": whole(columns, blocks, dtype=a.dtype.name) + 2,
    }[zero_points]
    offset = 2 ** (bits - 1) if given is None else given if zero_points == "real" else unpacked(given, bits)[:, :blocks]
    weights = (unpacked(packed, bits) - np.float64(offset)[..., None]) * scale[..., None]
    bias = whole(columns, dtype=a.dtype.name)
    expected = (a @ weights.reshape(columns, -1)[:, :depth].T + bias * has_bias).astype(a.dtype)
    operands = [packed, scale, given, None, bias if has_bias else None]
    settings = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    return microsoft(
        "MatMulNBits", a, *(x if x is None else Weight(x) for x in operands), **settings, expected=expected
    )


WEIGHTS = [
    (128, 40, 4, 32, "none"),
    (96, 7, 4, 32, "packed"),
    (75, 9, 4, 16, "real"),
    (300, 5, 4, 256, "packed"),
    (64, 12, 8, 16, "none"),
    (100, 3, 8, 64, "packed"),
    (96, 8, 2, 32, "packed"),
]


@pytest.mark.parametrize("rows", [1, 11])
@pytest.mark.parametrize(("depth", "columns", "bits", "block", "zero_points"), WEIGHTS)
def test_matmul(rows: int, depth: int, columns: int, bits: int, block: int, zero_points: str) -> None:
    product(whole(1, rows, depth), columns, bits, block, zero_points, bits == 4).check(
        tolerance=EXACT, free=[rows == 1]
    )


def check_in_half_precision(rows: int, depth: int, columns: int, bits: int, block: int, zero_points: str) -> None:
    """Where fragments have the quad layout, these codes are packed."""
    product(whole(rows, depth, dtype="float16"), columns, bits, block, zero_points).check(free=[rows == 3])


@pytest.mark.parametrize("rows", [3, 17])
@pytest.mark.parametrize(("depth", "columns", "bits", "block", "zero_points"), WEIGHTS)
def test_matmul_in_half_precision(rows: int, depth: int, columns: int, bits: int, block: int, zero_points: str) -> None:
    check_in_half_precision(rows, depth, columns, bits, block, zero_points)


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
    plan = plan_of(*product(whole(1, 256), 128, 4, 64).build())
    (dispatch,) = plan["dispatches"]
    assert dispatch["variant"].startswith("reduce along x8")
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
