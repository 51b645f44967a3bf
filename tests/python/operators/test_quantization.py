"""Quantising and dequantising, and the com.microsoft operators that do both around a float one."""

import numpy as np
import onnx
import pytest

from support import any_type
from support.graphs import (
    INF,
    NAN,
    Case,
    Graph,
    Weight,
    assert_close,
    by_specification,
    microsoft,
    normal,
    on_gpu,
    reference,
)
from support.quantized import codes, scales

X = normal(3, 10, 8) * 3
U8, I8 = np.uint8, np.int8


def parameters(dtype: str, *shape: int, seed: int = 0) -> tuple[Weight, Weight]:
    return Weight(scales(*shape, seed=seed)), Weight(codes(*shape, dtype=dtype, seed=seed + 1))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
@pytest.mark.parametrize(
    ("shape", "settings"),
    [((), {}), ((1,), {"axis": 0}), ((10,), {}), ((8,), {"axis": -1}), ((3, 3, 8), {"block_size": 4})],
    ids=str,
)
def test_round_trip(dtype: str, shape: tuple[int, ...], settings: dict[str, int]) -> None:
    g = Graph()
    quantized = g.QuantizeLinear(X, *parameters(dtype, *shape), **settings)
    g.check([quantized, g.DequantizeLinear(quantized, *parameters(dtype, *shape), **settings)], free=[len(shape) < 2])


@pytest.mark.parametrize(
    "case",
    [
        Case("QuantizeLinear", X, scales(10), opset=13),
        Case("QuantizeLinear", X, scales(), output_dtype=onnx.TensorProto.INT8),
        Case("QuantizeLinear", X.astype(np.float16), np.float16(0.03), I8(-3)),
        Case("QuantizeLinear", X[:0], scales(), U8(3), opset=10),
        # Ties go to even before the zero point is added, and 49 / 98 is a tie.
        Case("QuantizeLinear", np.float32([-147, -49, 49, 147, 245, 1e30, -1e30, INF, -INF]), 98.0, I8(1)),
        Case("QuantizeLinear", np.float32([NAN]), 1.0, U8(7), expected=U8([0])),
        Case("DequantizeLinear", codes(9, dtype="int32"), scales(9), axis=0),
        Case("DequantizeLinear", codes(4, 8), scales(dtype="float16"), U8(200)),
        Case("DequantizeLinear", codes(4, 8), Weight(scales(8)), Weight(np.full(8, 9, U8))),
        Case("DynamicQuantizeLinear", X, outputs=3),
        Case("DynamicQuantizeLinear", -abs(normal(70_001)), outputs=3),
        Case("DynamicQuantizeLinear", np.zeros(5, "f"), outputs=3),
        microsoft("QuantizeLinear", X, *parameters("int8", 8), axis=2),
        microsoft("QuantizeLinear", X, *parameters("uint16", 1), axis=2),
        microsoft("DequantizeLinear", codes(4, 8), *parameters("uint8", 4), axis=0),
        microsoft("DequantizeLinear", codes(4, 8), *parameters("uint8", 1), axis=1),
        microsoft("DequantizeLinear", codes(8, dtype="int32"), Weight(scales(1))),
    ],
    ids=str,
)
def test_operator(case: Case) -> None:
    case.check()


@pytest.mark.parametrize("name", ["INT4", "UINT4", "INT2", "FLOAT8E4M3FN", "FLOAT8E5M2", "FLOAT8E4M3FNUZ"])
def test_codes_that_numpy_lacks(name: str) -> None:
    g = Graph(25)
    scale = Weight(scales(3, 10, 3, near=0.01 if "FLOAT" in name else 0.7))
    quantized = g.QuantizeLinear(X[..., :7], scale, axis=2, block_size=3, output_dtype=getattr(onnx.TensorProto, name))
    source = g.model([quantized, g.DequantizeLinear(quantized, scale, axis=2, block_size=3)], False)
    for actual, expected in zip(
        any_type.run(on_gpu(source), g.inputs), by_specification(source, g.inputs), strict=True
    ):
        np.testing.assert_array_equal(actual.astype("f"), expected.astype("f"))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("QuantizeLinear", X, scales(9), name="q"), "'q'.*9 and 10"),
        (Case("DequantizeLinear", codes(4, 8), scales(8), codes(4), name="d"), "'d'.*4 and 8"),
        (Case("DequantizeLinear", codes(4, 8), scales(4, 3), block_size=4, name="d"), "'d'.*the scale.*3 and 2"),
        (Case("DequantizeLinear", codes(4, 8), scales(4, 8), name="d"), "'d'.*rank 1"),
        (microsoft("DequantizeLinear", codes(4, 8), scales(8), name="d"), "'d'.*without an axis"),
    ],
    ids=str,
)
def test_a_scale_that_does_not_fit(case: Case, message: str) -> None:
    g, output = case.build()
    with pytest.raises(Exception, match=message):
        on_gpu(g.model(output, True)).run(None, g.inputs)


def tensor(*shape: int, dtype: str = "uint8", seed: int = 0) -> tuple:
    return codes(*shape, dtype=dtype, seed=seed), *parameters(dtype, seed=seed + 2)


RESULT = (0.037, Weight(U8(101)))
PROBABILITY = (1 / 256, Weight(U8(0)))


@pytest.mark.parametrize(
    "case",
    [
        microsoft("QLinearAdd", *tensor(3, 1, 9), *tensor(5, 9, seed=1), *RESULT),
        microsoft("QLinearAdd", *tensor(40, dtype="int8"), *tensor(1, dtype="int8", seed=1), 0.13),
        microsoft("QLinearMul", *tensor(4, 12), *tensor(12, seed=1), *RESULT),
        microsoft("QLinearSigmoid", *tensor(300), *PROBABILITY),
        microsoft("QLinearLeakyRelu", *tensor(300), *RESULT, alpha=0.3),
        microsoft("QLinearSoftmax", *tensor(3, 4, 5), *PROBABILITY, axis=1, **{"opset_": 13}),
        microsoft("QLinearSoftmax", *tensor(3, 4, 5), *PROBABILITY, axis=1, **{"opset_": 12}),
        microsoft("QLinearConcat", *RESULT, *tensor(2, 3), *tensor(2, 8, seed=1), axis=-1),
        microsoft("QLinearWhere", normal(3, 1) > 0, *tensor(3, 8), *tensor(8, seed=1), *RESULT),
        microsoft("QLinearGlobalAveragePool", *tensor(2, 8, 3, 5), *RESULT),
        microsoft("QLinearGlobalAveragePool", *tensor(2, 3, 5, 8), *RESULT, channels_last=1),
        microsoft(
            "QLinearAveragePool", *tensor(1, 2, 7, 7), *RESULT, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 1]
        ),
        microsoft("QLinearAveragePool", *tensor(1, 7, 4), *RESULT, kernel_shape=[3], channels_last=1),
    ],
    ids=str,
)
def test_layer(case: Case) -> None:
    """The CPU provider does its float operations in another order, so a value beside a tie may round the other way."""
    g, output = case.build()
    for attribute in g.nodes[0].attribute:
        attribute.name = attribute.name.rstrip("_")
    (expected,) = reference(g.model(output, False), g.inputs)
    (actual,) = on_gpu(g.model(output, False)).run(None, g.inputs)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert abs(actual.astype(int) - expected).max() <= 1
    assert (actual != expected).mean() <= 0.02


def test_a_mean_of_codes() -> None:
    """The CPU provider lacks this one."""
    x = codes(3, 5, 7)
    expected = U8(np.round((x.astype(float) - 9).mean(axis=(0, 2)) * 0.5 / 0.75) + 4)
    microsoft("QLinearReduceMean", x, 0.5, U8(9), 0.75, U8(4), axes=[0, -1], keepdims=0, expected=expected).check()


@pytest.mark.parametrize("per_gate", [False, True])
def test_an_lstm_with_quantised_weights(per_gate: bool) -> None:
    shape = (2, 24) if per_gate else (2,)
    x, bias = normal(5, 3, 8), normal(2, 48)
    weights = [(codes(2, n, 24), scales(*shape, near=0.003, seed=n), np.full(shape, 128, U8)) for n in (8, 6)]
    (w, *w_parameters), (r, *r_parameters) = ([Weight(part) for part in parts] for parts in weights)
    settings = {"hidden_size": 6, "direction": "bidirectional", "outputs": 3}
    g, outputs = microsoft(
        "DynamicQuantizeLSTM", x, w, r, bias, *[None] * 4, *w_parameters, *r_parameters, **settings
    ).build()
    actual = on_gpu(g.model(outputs, True)).run(None, g.inputs)

    real = [np.float32((part.transpose(0, 2, 1) - 128.0) * scale.reshape(2, -1, 1)) for part, scale, _ in weights]
    plain, plain_outputs = Case("LSTM", x, *real, bias, **settings).build()
    assert_close(actual, reference(plain.model(plain_outputs, False), plain.inputs))
    # The CPU provider rounds the activations to 8 bits as well.
    assert_close(actual, reference(g.model(outputs, False), g.inputs), (0, 0.03))


def test_quantised_embeddings() -> None:
    tables = [Weight(codes(*shape, seed=seed)) for seed, shape in enumerate([(7, 12), (5, 12), (2, 12), (12,), (12,)])]
    ids, segments, mask = (
        np.int32([[4, 0, 6], [1, 1, 5]]),
        np.int32([[0, 1, 1], [1, 1, 0]]),
        np.int32([[1, 1, 0], [1, 1, 1]]),
    )
    sizes, zero_points = zip(*(parameters("uint8", seed=seed) for seed in range(5)), strict=True)
    case = microsoft("QEmbedLayerNormalization", ids, segments, *tables, mask, *sizes, *zero_points, outputs=2)
    case.check(tolerance=(1e-5, 1e-5))
