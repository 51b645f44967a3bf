"""What precision=fp16 leaves in fp32, or scales, before any run."""

import numpy as np
import pytest

from support.graphs import (
    Graph,
    Weight,
    assert_close,
    counted,
    counting,
    int64s,
    normal,
    on_gpu,
    reference,
    unoptimized,
    whole,
)
from support.sessions import gpu_only, traced

TOLERANCE = (2e-3, 2e-3)


def activation(g: Graph, x: np.ndarray) -> str:
    """A convolution that changes nothing, after which values count as activations."""
    return g.Conv(x, Weight(np.eye(x.shape[1], dtype="f")[:, :, None, None]))


def test_the_mean_of_a_large_plane() -> None:
    g = Graph()
    g.check(g.GlobalAveragePool(activation(g, np.full((1, 8, 256, 256), 20, "f"))), precision="fp16")


def test_the_norm_of_a_large_plane() -> None:
    g = Graph()
    x = activation(g, 10 * whole(1, 2, 512, 256))
    y = g.InstanceNormalization(x, Weight(np.ones(2, "f")), Weight(np.zeros(2, "f")))
    g.check(y, tolerance=TOLERANCE, precision="fp16")


@pytest.mark.parametrize(("op", "length"), [("ReduceSumSquare", 16), ("ReduceSum", 1024)])
def test_sums_over_a_reshaped_row(op: str, length: int) -> None:
    g = Graph()
    rows = g.Reshape(activation(g, np.full((1, 2, 1, 2048), 100, "f")), [-1, length])
    total = g.add(op, rows, [1])
    g.check(g.Div(rows, total), tolerance=(2e-3, 0), precision="fp16")


def test_the_passes_of_a_fourier_transform() -> None:
    g = Graph()
    spectrum = g.Reshape(activation(g, np.full((1, 2, 64, 64), 300, "f")), [1, 4096, 2])
    impulse = np.zeros((1, 4096, 2), "f")
    impulse[0, 0] = 300
    g.check(g.DFT(spectrum, inverse=1), [impulse], tolerance=TOLERANCE, precision="fp16")


def precision_of(g: Graph, outputs: str | list[str], tolerance: float = 2e-3) -> tuple[set[str], list[str]]:
    """Checks a model that analysis alone must get right. Gives the reasons for fp32, and its GEMMs' operand types."""
    source = g.model(outputs, False)
    session, trace = traced(source, unoptimized(gpu_only()), precision="fp16")
    with counted() as growth:
        actual = session.run(None, g.inputs)
    assert growth["programs_built"] == 0
    for got, wanted in zip(actual, reference(source, g.inputs), strict=True):
        assert_close([got], [wanted], (tolerance, tolerance * np.abs(wanted).max()))
    (program,) = trace.read()["programs"]
    operands = [dispatch["operands"] for dispatch in program["dispatches"] if dispatch["operands"]]
    return {entry["reason"] for entry in program["kept_wide"]}, operands


def weights(rows: int, columns: int, gain: float = 1, seed: int = 0) -> Weight:
    return Weight(np.float32(normal(rows, columns, seed=seed) * gain / rows**0.5))


def test_an_ordinary_network_is_all_halves() -> None:
    g = Graph()
    hidden = g.Gelu(g.MatMul(g.LayerNormalization(normal(8, 64), Weight(np.ones(64, "f"))), weights(64, 96)))
    assert precision_of(g, g.MatMul(hidden, weights(96, 32))) == (set(), ["float16"] * 2)


def test_a_table_that_meets_no_matmul() -> None:
    g = Graph()
    rows = g.Gather(Weight(counting(1 << 14, 4)), int64s(513, 9001, 16383))
    precision_of(g, rows, tolerance=0)


def test_a_table_of_angles() -> None:
    g = Graph()
    angles = g.Gather(Weight(counting(4096, 1) * np.float32(0.9 ** counting(32))), int64s(4095, 2001, 3333))
    precision_of(g, g.MatMul(g.Sin(angles), weights(32, 8)))


def test_a_tiny_table_before_a_norm() -> None:
    g = Graph()
    rows = g.Gather(Weight(normal(1024, 64) * np.float32(np.tile([[1], [1e-7]], (512, 1)))), int64s(0, 1, 2, 3))
    precision_of(g, g.MatMul(g.LayerNormalization(rows, Weight(np.ones(64, "f")), epsilon=1e-20), weights(64, 8)))


def test_angles_from_a_matmul() -> None:
    g = Graph()
    features = g.Cos(g.MatMul(normal(16, 3) * 100, weights(3, 32)))
    assert precision_of(g, g.MatMul(features, weights(32, 8))) == ({"it is an angle"}, ["float32", "float16"])


def test_coordinates_from_a_matmul() -> None:
    width = 3000
    line = np.stack([np.linspace(-1, 1, width), np.zeros(width), np.ones(width)], -1, dtype="f")[None, None]
    g = Graph()
    grid = g.MatMul(line, Weight(np.eye(3, 2, dtype="f")))
    precision_of(g, g.GridSample(counting(1, 1, 1, width) % 2, grid, align_corners=1))


def test_indices_from_a_matmul() -> None:
    g = Graph()
    places = g.MatMul(np.eye(64, dtype="f"), Weight(counting(64, 1) * 101 + 2049))
    precision_of(g, g.Cast(places, to=7), tolerance=0)


def test_a_matmul_that_is_matched() -> None:
    g = Graph()
    places = counting(64, 1) * 101 + 2049
    precision_of(g, g.Cast(g.Equal(g.MatMul(np.eye(64, dtype="f"), Weight(places)), Weight(places)), to=1), tolerance=0)


def test_a_way_round_the_matmuls_keeps_its_digits() -> None:
    g = Graph()
    positions = g.Add(g.Mul(normal(8, 32), normal(8, 32, seed=1)), normal(8, 32, seed=2))
    source = g.model([g.Sub(positions, 0.5), g.MatMul(positions, weights(32, 8))], False)
    assert_close(on_gpu(source, precision="fp16").run(None, g.inputs)[:1], reference(source, g.inputs)[:1])


def test_a_value_that_is_compared_and_multiplied() -> None:
    g = Graph()
    x = g.Add(g.MatMul(np.eye(32, dtype="f"), Weight(np.ones((32, 32), "f"))), Weight(counting(32) / 2**16))
    reasons, operands = precision_of(g, [g.ArgMax(x, axis=1), g.MatMul(x, weights(32, 8))])
    assert (reasons, operands) == ({"it is compared or quantised"}, ["float16"] * 2)


def test_a_log_spectrum_keeps_its_quiet_bins() -> None:
    """The transform, the power and the filter bank are wide. The network after the logarithm is not."""
    phases = 2 * np.pi * counting(64, 1) * counting(16) / 64
    sound = np.float32(100 * np.cos(phases[:, 3]) + 0.05 * normal(4, 64))
    g = Graph()
    parts = [g.MatMul(sound, Weight(np.float32(wave(phases)))) for wave in (np.cos, np.sin)]
    power = g.Add(*(g.Mul(part, part) for part in parts))
    bands = g.Log(g.Max(g.MatMul(power, Weight(np.repeat(np.eye(8, dtype="f"), 2, 0))), 1e-10))
    reasons, operands = precision_of(g, g.MatMul(bands, weights(8, 8)))
    assert reasons == {"it is on its way to a logarithm"}
    assert operands[-1] == "float16" and set(operands[:-1]) == {"float32"}


@pytest.mark.parametrize("hidden", [-1e4, float(np.finfo("f").min)])
def test_a_mask_that_is_an_input(hidden: float) -> None:
    g = Graph()
    scores = g.Add(
        g.MatMul(whole(2, 8), Weight(whole(8, 4) / 16)), np.float32([[0, 0, 1, 1], [1] * 4]) * np.float32(hidden)
    )
    precision_of(g, g.MatMul(g.Softmax(scores), weights(4, 8)))


def test_a_divisor_keeps_its_epsilon() -> None:
    g = Graph()
    x = g.Relu(g.MatMul(whole(6, 16), Weight(whole(16, 16))))
    divisor = g.Add(g.Add(x, g.Relu(g.MatMul(x, Weight(whole(16, 16, most=1))))), 1e-9)
    precision_of(g, [g.MatMul(g.Div(x, divisor), weights(16, 8)), g.MatMul(divisor, weights(16, 8))])


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("tiny", [slice(None), slice(5, 6)])
def test_tiny_weights_are_scaled(tiny: slice, transposed: int) -> None:
    scales = np.ones(48, "f")
    scales[tiny] = 1e-8
    weight = weights(64, 48).array * scales
    g = Graph()
    product = g.Gemm(normal(8, 64), Weight(weight.T if transposed else weight), transB=transposed)
    assert precision_of(g, g.Div(product, Weight(scales))) == (set(), ["float16"])


@pytest.mark.parametrize(("op", "axis"), [("Conv", 0), ("ConvTranspose", 1)])
def test_a_tiny_channel_is_scaled(op: str, axis: int) -> None:
    scales = np.float32([1, 1, 1e-9, 1, 1, 1, 1, 1])
    g = Graph()
    weight = normal(8, 8, 2, 2) * np.expand_dims(scales, [i for i in range(4) if i != axis])
    precision_of(g, g.Div(g.add(op, normal(1, 8, 6, 6), Weight(weight), strides=[2, 2]), Weight(scales[:, None, None])))


@pytest.mark.parametrize("transposed", [0, 1])
def test_tiny_rows_that_meet_large_features_are_scaled(transposed: int) -> None:
    scales = np.repeat(np.float32([1, 1e-7]), 32)
    weight = weights(64, 48).array * scales[:, None]
    g = Graph()
    product = g.Gemm(normal(8, 64) / scales / 1e3, Weight(weight.T if transposed else weight), transB=transposed)
    assert precision_of(g, product) == (set(), ["float16"])


@pytest.mark.parametrize("statistic", ["ReduceMean", "ReduceMin"])
def test_a_row_that_is_centred(statistic: str) -> None:
    g = Graph()
    x = g.Add(g.MatMul(normal(16, 64), weights(64, 64)), Weight(np.full(64, 2000, "f")))
    assert precision_of(g, g.MatMul(g.Sub(x, g.add(statistic, x, [1])), weights(64, 8)))[1] == ["float16"] * 2


def test_a_weight_that_is_computed_is_scaled() -> None:
    g = Graph()
    weight = g.Mul(g.Sub(weights(32, 16), weights(32, 16, seed=1)), Weight(np.full(16, 6e4, "f")))
    precision_of(g, g.MatMul(normal(8, 32), g.Mul(weight, 100.0)))


@pytest.mark.parametrize("scale", [1e-9, 3e3])
def test_quantised_weights_are_scaled(scale: float) -> None:
    g = Graph()
    weight = g.DequantizeLinear(Weight(whole(64, 32, dtype="int8", most=127)), Weight(np.full(32, scale, "f")), axis=1)
    assert precision_of(g, g.MatMul(normal(8, 64), weight)) == (set(), ["float16"])


def test_huge_weights_stay_wide_and_the_rest_does_not() -> None:
    g = Graph()
    hidden = g.Relu(g.MatMul(normal(8, 64) / 1e6, weights(64, 64, 1e6)))
    assert precision_of(g, g.MatMul(hidden, weights(64, 8)))[1] == ["float32", "float16"]


def test_a_scale_stays_before_its_matmul() -> None:
    g = Graph()
    precision_of(g, g.Gemm(g.Div(g.Cast(np.full((8, 32), 10**6, np.int32), to=1), 128.0), weights(32, 8)))
