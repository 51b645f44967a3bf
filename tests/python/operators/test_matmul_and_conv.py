"""MatMul, Gemm and Conv, with and without matrix units.

The operands are small whole numbers, so every GEMM strategy must give exactly the CPU provider's answer.
"""

import numpy as np
import pytest

from support.devices import on_devices
from support.graphs import EXACT, INF, NAN, Case, Graph, Weight, int64s, normal, on_gpu, reference, whole
from support.plans import plan_of


def weight(*shape: int) -> Weight:
    return Weight(whole(*shape, seed=1))


def other(*shape: int) -> np.ndarray:
    return whole(*shape, seed=1)


MATRICES = [
    Case("MatMul", whole(1, 1), other(1, 1), opset=7),
    Case("MatMul", whole(33, 17), other(17, 65), opset=9),
    Case("MatMul", whole(70, 72), weight(72, 40), opset=13),
    Case("MatMul", whole(2, 19, 37), weight(37, 131)),
    Case("MatMul", weight(21, 13), whole(3, 13, 10)),
    Case("MatMul", whole(2, 1, 5, 9), other(3, 9, 7)),
    Case("MatMul", whole(3, 6, 8), weight(3, 8, 5)),
    Case("MatMul", whole(9), other(2, 9, 5)),
    Case("MatMul", whole(2, 5, 9), weight(9)),
    Case("MatMul", whole(300), other(300)),
    # GEMV with a long K, which several workgroups share.
    Case("MatMul", whole(1, 4099), weight(4099, 7)),
    Case("MatMul", whole(3, 2048), other(2048, 16)),
    Case("Gemm", whole(5, 7), weight(7, 9), weight(9), opset=7),
    Case("Gemm", whole(24, 40), other(24, 16), whole(40, 1), transA=1, alpha=0.5, beta=-2.0, opset=9),
    Case("Gemm", whole(5, 23), weight(35, 23), transB=1, opset=11),
    Case("Gemm", whole(7, 5), other(9, 7), whole(), transA=1, transB=1, opset=13),
]

CONVOLUTIONS = [
    Case("Conv", whole(1, 3, 13, 11), weight(10, 3, 7, 7), weight(10), strides=[2, 2], pads=[3] * 4, opset=7),
    Case("Conv", whole(2, 16, 5, 6), weight(24, 16, 3, 3), pads=[0, 2, 1, 0], kernel_shape=[3, 3], opset=11),
    Case("Conv", whole(2, 9, 5, 5), weight(7, 9, 1, 1), strides=[2, 3], opset=22),
    Case("Conv", whole(1, 6, 7, 7), weight(9, 2, 3, 2), other(9), group=3, dilations=[2, 3]),
    Case("Conv", whole(1, 16, 4, 4), weight(16, 8, 3, 3), group=2, pads=[1] * 4),
    Case("Conv", whole(2, 5, 12), other(4, 5, 4), strides=[3], auto_pad="SAME_UPPER"),
    Case("Conv", whole(1, 1, 8, 7), weight(3, 1, 3, 4), strides=[2, 2], auto_pad="SAME_LOWER"),
    Case("Conv", whole(1, 2, 4, 5, 6), weight(3, 2, 2, 3, 2), strides=[1, 2, 3], auto_pad="VALID"),
    Case("Conv", whole(1, 128, 3, 3), weight(8, 128, 3, 3)),
    Case("Conv", weight(1, 3, 5, 5), whole(2, 3, 2, 2), pads=[1] * 4),
    # Depthwise.
    Case("Conv", whole(2, 8, 6, 5), weight(8, 1, 3, 3), weight(8), group=8, pads=[1] * 4),
    Case("Conv", whole(1, 3, 9), weight(6, 1, 3), group=3, strides=[2], dilations=[2], pads=[3, 0]),
]

EMPTY = [
    Case("MatMul", whole(0, 4), weight(4, 3)),
    Case("MatMul", whole(3, 4), other(4, 0)),
    Case("MatMul", whole(9, 0), other(0, 9), expected=np.zeros((9, 9), np.float32)),
    Case("Gemm", whole(9, 0), weight(0, 9), other(9), expected=np.tile(other(9), (9, 1))),
    Case("Conv", whole(0, 3, 5, 5), weight(2, 3, 3, 3)),
]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("case", MATRICES + CONVOLUTIONS + EMPTY, ids=str)
def test_case(case: Case, precision: str) -> None:
    case.check(tolerance=EXACT, precision=precision)


@pytest.mark.parametrize("case", [MATRICES[1], MATRICES[3], CONVOLUTIONS[0], CONVOLUTIONS[1]], ids=str)
def test_halves_without_matrix_units(case: Case) -> None:
    case.check(tolerance=EXACT, free=[False], precision="fp16", disable_metacommands=True)


@on_devices("emulated_mma")
def test_a_device_with_matrix_units_does_without_them() -> None:
    MATRICES[1].check(tolerance=EXACT, free=[False], precision="fp16", disable_metacommands=True)


@pytest.mark.parametrize("disable_metacommands", [False, True])
def test_a_half_precision_model_sums_in_single_precision(disable_metacommands: bool) -> None:
    """A sum in fp16 would stop growing at 2048."""
    a, b = np.ones((3, 4096), np.float16), Weight(np.ones((4096, 8), np.float16))
    case = Case("MatMul", a, b, expected=np.full((3, 8), 4096, np.float16))
    case.check(tolerance=EXACT, free=[False], disable_metacommands=disable_metacommands)


def test_single_precision_operands_are_not_rounded() -> None:
    a = 1 + whole(9, 16) * np.float32(2**-16)
    Case("MatMul", a, weight(16, 9)).check(tolerance=EXACT, free=[False])


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_nan_and_infinity_stay_in_their_rows(precision: str) -> None:
    a = np.ones((5, 11), np.float32)
    a[1, 0], a[3, 10] = NAN, INF
    Case("MatMul", a, Weight(np.ones((11, 7), np.float32))).check(tolerance=EXACT, free=[False], precision=precision)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_operands_that_are_views(precision: str) -> None:
    g = Graph()
    a = g.Transpose(g.Reshape(whole(2, 11, 24), [0, 0, 3, 8]), perm=[0, 2, 3, 1])
    b = g.Slice(other(3, 22, 10), [-1, 1], [0, 10], [1, 2], [-2, 1])
    g.check(g.Transpose(g.MatMul(a, b), perm=[0, 3, 1, 2]), tolerance=EXACT, precision=precision)


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({}, 1e-4), ({"disable_graph_fusion": True}, 1e-4), ({"precision": "fp16"}, 1e-2)],
    ids=["fp32", "unfused", "fp16"],
)
def test_a_classic_resnet_block(options: dict[str, object], tolerance: float) -> None:
    g = Graph(9)

    def convolve(x: str, inputs: int, outputs: int, size: int, stride: int = 1) -> str:
        seed = len(g.nodes)
        kernel = normal(outputs, inputs, size, size, seed=seed) / np.float32(size * inputs**0.5)
        y = g.Conv(x, Weight(kernel), pads=[size // 2] * 4, strides=[stride] * 2)
        scale, bias, mean, spread = (normal(outputs, seed=seed + i) for i in range(4))
        return g.BatchNormalization(y, *map(Weight, (scale, bias, mean, 1 + spread**2)))

    stem = g.Relu(convolve(g.name(normal(2, 3, 16, 16)), 3, 8, 7, stride=2))
    x = g.MaxPool(stem, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    y = g.Relu(g.Sum(convolve(g.Relu(convolve(x, 8, 8, 3)), 8, 16, 1), convolve(x, 8, 16, 1)))
    features = g.Reshape(g.AveragePool(y, kernel_shape=[4, 4]), [-1, 16])
    source = g.model(g.Softmax(g.Gemm(features, Weight(normal(10, 16) / 4), Weight(normal(10)), transB=1)), False)
    (actual,), (expected,) = on_gpu(source, **options).run(None, g.inputs), reference(source, g.inputs)
    assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)


def test_an_input_that_fits_half_precision_once_it_is_scaled() -> None:
    g = Graph()
    samples = np.full((2, 4), 2**17, np.float32)
    g.check(g.MatMul(g.Div(samples, 256.0), weight(4, 8)), tolerance=EXACT, free=[False], precision="fp16")


def test_rotary_angles_keep_single_precision() -> None:
    g = Graph()
    frequencies = Weight(np.float32([1, 0.1, 0.01]).reshape(1, 3, 1))
    positions = g.Cast(g.Unsqueeze(int64s(1001, 3001, 70001)[None], [1]), to=1)
    angles = g.Transpose(g.MatMul(frequencies, positions), perm=[0, 2, 1])
    both = g.Concat(angles, angles, axis=2)
    g.check([g.Cos(both), g.Sin(both)], tolerance=(0, 1e-3), precision="fp16")


@on_devices("default", "emulated_mma,few_units", "emulated_mma,many_units")
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_tied_embedding_is_stored_once(precision: str) -> None:
    table = whole(700, 96)
    tokens, x = np.array([699, 0, -3]), whole(2, 96, seed=1)
    g = Graph()
    stored = g.name(Weight(table))
    outputs = [g.Gather(stored, tokens), g.Gemm(x, stored, transB=1)]
    g.check(outputs, [table[tokens], x @ table.T], tolerance=EXACT, free=[False], precision=precision)
    stored_bytes = table.nbytes // (2 if precision == "fp16" else 1)
    assert plan_of(g, outputs, precision=precision)["weight_bytes"] < 1.2 * stored_bytes
