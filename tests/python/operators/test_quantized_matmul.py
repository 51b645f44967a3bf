"""Quantised MatMul and Conv. Their sums are exact, so they are compared with NumPy's, bit for bit."""

import itertools

import numpy as np
import pytest

from support.graphs import EXACT, Case, Graph, Weight, by_specification, microsoft, normal, reference
from support.plans import plan_of
from support.quantized import codes, scales
from support.sessions import Array

SIGNS = list(itertools.product(["uint8", "int8"], repeat=2))


def centered(x: Array, zero_point: Array) -> Array:
    return x.astype(np.int32) - zero_point


def convolved(x: Array, w: Array, **settings: object) -> Array:
    """In float64, where these sums are exact."""
    g, output = Case("Conv", np.float64(x), np.float64(w), **settings).build()
    return np.int32(by_specification(g.model(output, False), g.inputs)[0])


def requantized(sums: Array, scale: Array, zero_point: Array) -> Array:
    limits = np.iinfo(zero_point.dtype)
    return np.clip(np.round(np.float32(sums) * scale) + zero_point, limits.min, limits.max).astype(zero_point.dtype)


@pytest.mark.parametrize(("left", "right"), SIGNS)
@pytest.mark.parametrize("is_weight", [False, True])
def test_matmul_integer(left: str, right: str, is_weight: bool) -> None:
    a, za, b, zb = codes(2, 9, 48, dtype=left), codes(dtype=left), codes(48, 35, dtype=right), codes(35, dtype=right)
    rhs = Weight if is_weight else np.asarray
    expected = centered(a, za) @ centered(b, zb)
    Case("MatMulInteger", a, rhs(b), za, rhs(zb), expected=expected).check(free=[not is_weight])


@pytest.mark.parametrize("k", [0, 1, 3, 6, 21, 1030])
def test_a_k_that_does_not_fill_a_word(k: int) -> None:
    a, za, b = codes(5, k), codes(5), codes(k, 7, dtype="int8")
    Case("MatMulInteger", a, Weight(b), za, expected=centered(a, za[:, None]) @ b).check(free=[False])


def test_sums_beyond_a_float() -> None:
    a, b = np.full((5, 4099), 255, np.uint8), np.full((4099, 3), -127, np.int8)
    case = Case("MatMulInteger", a, b, expected=np.full((5, 3), -255 * 127 * 4099, np.int32))
    case.check(free=[True])
    case.check(free=[False], disable_metacommands=True)
    case.check(free=[False], disable_graph_fusion=True)


CONVOLUTIONS = [
    ((2, 16, 7, 6), (9, 16, 3, 3), {"pads": [1, 0, 2, 1]}),
    ((1, 3, 11, 9), (8, 3, 5, 5), {"pads": [2] * 4, "strides": [2, 2]}),
    ((1, 20, 5, 5), (33, 20, 1, 1), {}),
    ((1, 12, 9), (6, 6, 3), {"group": 2, "dilations": [2], "auto_pad": "SAME_UPPER"}),
    ((1, 8, 6, 6), (8, 1, 3, 3), {"group": 8, "pads": [1] * 4}),
]


@pytest.mark.parametrize(("convolution", "signs"), list(zip(CONVOLUTIONS, itertools.cycle(SIGNS))), ids=str)
def test_convolution(convolution: tuple, signs: tuple[str, str]) -> None:
    image, kernel, settings = convolution
    x, zx = codes(*image, dtype=signs[0]), codes(dtype=signs[0], seed=1)
    w, zw = codes(*kernel, dtype=signs[1]), codes(kernel[0], dtype=signs[1])
    per_channel = (-1,) + (1,) * (len(image) - 2)
    sums = convolved(centered(x, zx), centered(w, zw.reshape(*per_channel, 1)), **settings)
    Case("ConvInteger", x, Weight(w), zx, Weight(zw), expected=sums, **settings).check(free=[True])

    sx, sw, sy, bias = scales(), scales(kernel[0]), np.float32(0.9), np.int32(codes(kernel[0], dtype="int16"))
    expected = requantized(sums + bias.reshape(per_channel), (sx * sw / sy).reshape(per_channel), zx)
    operands = map(Weight, (sx, zx, w, sw, zw, sy, zx, bias))
    Case("QLinearConv", x, *operands, expected=expected, **settings).check(free=[False])


def test_channels_last() -> None:
    x, w, zero = codes(1, 8, 5, 6), codes(4, 8, 3, 3), np.uint8(120)
    expected = requantized(convolved(centered(x, zero), centered(w, zero)), np.float32(1 / 1024), zero)
    operands = (x.transpose(0, 2, 3, 1).copy(), 0.5, zero, Weight(w), 0.25, zero, 128.0, zero)
    microsoft("QLinearConv", *operands, channels_last=1, expected=expected.transpose(0, 2, 3, 1)).check(free=[False])


def test_requantised_products() -> None:
    a, za, sa = codes(6, 40), np.uint8(131), scales()
    b, zb, sb = codes(40, 12, dtype="int8"), codes(12, dtype="int8") // 8, scales(12)
    sums, sy, zy, bias = (
        centered(a, za) @ centered(b, zb),
        np.float32(0.3),
        np.uint8(99),
        np.int32(codes(12, dtype="int16")),
    )
    Case("QLinearMatMul", a, sa, za, b, sb, zb, sy, zy, expected=requantized(sums, sa * sb / sy, zy)).check()

    operands = (a.T.copy(), sa, za, Weight(b.T.copy()), Weight(sb), Weight(zb), Weight(bias))
    settings = {"transA": 1, "transB": 1, "alpha": 0.5}
    scale = np.float32(0.5) * sa * sb
    microsoft("QGemm", *operands, sy, zy, **settings, expected=requantized(sums + bias, scale / sy, zy)).check(
        free=[False]
    )
    microsoft("QGemm", *operands, **settings, expected=np.float32(sums + bias) * scale).check(free=[False])


# With uint8 weights, the CPU provider's sums are exact on every processor.
WEIGHT = Weight(codes(24, 72))


@pytest.mark.parametrize(
    "case",
    [
        microsoft("MatMulIntegerToFloat", codes(5, 24), WEIGHT, scales(), scales(72), codes(), codes(72), normal(72)),
        microsoft("MatMulIntegerToFloat", codes(2, 5, 24), codes(2, 24, 3), scales(1), scales(2, 1, 3)),
        microsoft("DynamicQuantizeMatMul", normal(2, 5, 24), WEIGHT, Weight(scales(72)), Weight(codes(72)), normal(72)),
        microsoft("DynamicQuantizeMatMul", normal(24), WEIGHT, scales()),
        microsoft("MatMulInteger16", codes(5, 9, dtype="int16"), codes(9, 3, dtype="int16")),
        microsoft(
            "QAttention", codes(2, 5, 24), WEIGHT, normal(72), scales(near=0.003), scales(72, near=0.003),
            np.int32([5, 3]), np.uint8(128), np.full(72, 127, np.uint8), num_heads=3,
        ),
    ],
    ids=str,
)  # fmt: skip
def test_against_the_cpu(case: Case) -> None:
    case.check(tolerance=(1e-5, 1e-5), free=[False])


def dequantized_weight(g: Graph, *shape: int, axis: int) -> str:
    """Its scales are powers of two, so that the float graph is exact too."""
    scale = np.float32(2.0 ** -np.random.default_rng(0).integers(6, 9, shape[axis]))
    zero_points = np.zeros(shape[axis], np.int8)
    return g.DequantizeLinear(Weight(codes(*shape, dtype="int8")), Weight(scale), Weight(zero_points), axis=axis)


def through_codes(g: Graph, x: str, scale: float) -> tuple[str, str]:
    quantized = g.QuantizeLinear(x, scale, Weight(np.uint8(7)))
    return quantized, g.DequantizeLinear(quantized, scale, Weight(np.uint8(7)))


def test_each_layer_of_a_qdq_graph_is_one_kernel() -> None:
    g = Graph()
    x = g.DequantizeLinear(codes(1, 32, 6, 6), 1 / 16, Weight(np.uint8(120)))
    _, first = through_codes(g, g.Relu(g.Conv(x, dequantized_weight(g, 64, 32, 1, 1, axis=0))), 0.25)
    bias = g.DequantizeLinear(Weight(np.int32(codes(64, dtype="int16"))), 1 / 1024)
    _, second = through_codes(g, g.Conv(first, dequantized_weight(g, 64, 64, 3, 3, axis=0), bias, pads=[1] * 4), 2.0)
    output, _ = through_codes(g, g.Relu(g.Add(first, second)), 2.0)
    g.check(output, tolerance=EXACT)

    plan = plan_of(g, output)
    assert [dispatch["primitive"] for dispatch in plan["dispatches"]] == ["contract", "contract"]
    assert plan["weight_bytes"] < 1.1 * (64 * 32 + 64 * 64 * 9)


def test_qdq_products_of_activations_and_transposed_convolutions() -> None:
    g = Graph()
    a, b = (g.DequantizeLinear(codes(2, 9, 12, seed=seed), 0.125, Weight(np.uint8(100 + seed))) for seed in (1, 2))
    scores = g.MatMul(a, g.Transpose(b, perm=[0, 2, 1]))
    spread = g.ConvTranspose(a, dequantized_weight(g, 9, 5, 3, axis=1), strides=[2])
    g.check([scores, g.MatMul(g.Transpose(a, perm=[0, 2, 1]), b), spread], tolerance=EXACT, free=[False])


def test_a_scale_along_the_depth_stays_inside_the_sum() -> None:
    g = Graph()
    a = g.DequantizeLinear(codes(7, 16), 0.125, Weight(np.uint8(100)))
    g.check(g.MatMul(a, dequantized_weight(g, 16, 8, axis=0)), tolerance=EXACT, free=[False])


@pytest.mark.parametrize("rows", [1, 9])
def test_quantised_weights_of_a_float_product_stay_quantised(rows: int) -> None:
    g = Graph()
    output = g.MatMul(normal(rows, 128), g.Transpose(dequantized_weight(g, 96, 128, axis=0)))
    g.check(output, reference(g.model(output, False), g.inputs), tolerance=(1e-5, 1e-5))
    plan = plan_of(g, output)
    assert len(plan["dispatches"]) == 1
    assert plan["weight_bytes"] < 1.1 * 96 * 128
