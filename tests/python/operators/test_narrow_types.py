"""bfloat16, the 8-bit floats and the types that share a byte, against the ml_dtypes package."""

import ml_dtypes
import numpy as np
import pytest
from onnx.helper import np_dtype_to_tensor_dtype

from support import any_type
from support.graphs import INF, NAN, Graph, Weight, on_gpu, whole

FLOATS = ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]


def check(g: Graph, outputs: list[str], expected: list[np.ndarray]) -> None:
    source = g.model(outputs, True)
    for actual, wanted in zip(any_type.run(on_gpu(source), g.inputs), expected, strict=True):
        assert actual.dtype == wanted.dtype
        np.testing.assert_array_equal(actual.astype(float), wanted.astype(float), strict=True)


def every_value(name: str) -> np.ndarray:
    dtype = np.dtype(getattr(ml_dtypes, name))
    bits = (ml_dtypes.iinfo if "int" in name else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits).astype(f"u{dtype.itemsize}").view(dtype)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FLOATS)
def test_every_value_and_every_tie(name: str) -> None:
    values = every_value(name)
    real = values.astype(np.float32)
    ties = real[:-1] / 2 + real[1:] / 2
    x = np.concatenate([real, ties, np.nextafter(ties, INF), np.nextafter(ties, -INF), np.float32([INF, -3e38, NAN])])
    x = x[~np.isnan(x)] if name.startswith("float4") else x
    largest = float(ml_dtypes.finfo(values.dtype).max)
    saturated = x if name == "bfloat16" else x.clip(-largest, largest)

    g = Graph(24)
    source, to = g.name(x), np_dtype_to_tensor_dtype(values.dtype)
    outputs = [g.Cast(values, to=1), g.Cast(source, to=to), g.Cast(source, to=to, saturate=0)]
    check(g, outputs, [real, saturated.astype(values.dtype), x.astype(values.dtype)])


@pytest.mark.parametrize("name", ["int4", "uint4", "int2", "uint2", "float8_e8m0fnu"])
def test_views_move_parts_of_bytes(name: str) -> None:
    x = np.resize(every_value(name), (19, 15))
    g = Graph(25)
    outputs = [g.Transpose(x), g.Cast(g.Transpose(Weight(x)), to=1), g.Cast(Weight(x[0, 3:4]), to=1)]
    check(g, outputs, [x.T, x.T.astype(np.float32), x[0, 3:4].astype(np.float32)])


def test_bfloat16_is_summed_in_float32() -> None:
    a, b = whole(5, 700).astype(ml_dtypes.bfloat16), whole(700, 6).astype(ml_dtypes.bfloat16)
    g = Graph()
    product = a.astype(np.float32) @ b.astype(np.float32)
    check(g, [g.Relu(g.MatMul(a, Weight(b)))], [product.clip(0).astype(a.dtype)])
