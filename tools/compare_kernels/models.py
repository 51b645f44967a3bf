"""The models to compile: a built-in set that reaches every kernel family and GEMM strategy, and ONNX's node cases."""

import dataclasses
import hashlib
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

_NEWEST_OPSET = 28
_NUMBERS = "?bBhHiIlLqQefd"  # NumPy's codes for the types that ONNX Runtime takes as arrays.


@dataclasses.dataclass(frozen=True)
class Model:
    name: str
    path: Path
    sizes: dict[str, int]  # Of its free dimensions.
    inputs: Path | None = None  # An .npz file. Without one, the inputs are made up.


# Graphs in ONNX's text syntax. An input whose name starts with `w` becomes a weight. A free dimension's name ends with
# the size that it is compiled at.
_GRAPHS = {
    "gemm": """(float[m512, 768] x, float[768, 1024] w, float[1024] wb) => (y) {
        p = Gemm(x, w, wb)  y = Gelu(p) }""",
    "gemm_split_k": "(float[m24, 4096] x, float[4096, 96] w) => (y) { y = MatMul(x, w) }",
    "gemm_odd_batched": "(float[3, m77, k45] a, float[3, k45, 51] b) => (y) { y = MatMul(a, b) }",
    "gemm_float16": "(float16[m200, 256] x, float16[256, 320] w) => (y) { y = MatMul(x, w) }",
    "gemm_int32": "(int32[m40, 64] a, int32[64, 48] b) => (y) { y = MatMul(a, b) }",
    "gemv": """(float[m1, 1024] x, float[1024, 512] w, float[512, 300] b) => (y) {
        p = MatMul(x, w)  y = MatMul(p, b) }""",
    "gemm_int8": "(uint8[m128, 256] x, int8[256, 192] w) => (y) { y = MatMulInteger(x, w) }",
    "gemm_qdq": """(float[m96, 256] x, int8[256, 128] w, float[128] ws) => (y) <float s = {0.05}, uint8 z = {120}> {
        q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)  b = DequantizeLinear<axis = 1>(w, ws)
        y = MatMul(a, b) }""",
    "gemm_4_bits": """(float[m64, 512] x, uint8[256, 16, 16] w, float[256, 16] ws, uint8[256, 8] wz) => (y) {
        y = com.microsoft.MatMulNBits<K = 512, N = 256, bits = 4, block_size = 32>(x, w, ws, wz) }""",
    "gemv_8_bits": """(float[m1, 512] x, uint8[256, 8, 64] w, float[256, 8] ws) => (y) {
        y = com.microsoft.MatMulNBits<K = 512, N = 256, bits = 8, block_size = 64>(x, w, ws) }""",
    "norm_before_gemms": """(float[m32, 384] x, float[384] wg, float[384] wb, float[384, 384] wq, float[384, 384] wk)
        => (y) { n = LayerNormalization(x, wg, wb)  q = MatMul(n, wq)  k = MatMul(n, wk)  y = Mul(q, k) }""",
    "convolutions": """(float[1, 3, h64, v64] x, float[32, 3, 3, 3] w, float[32] wb, float[32, 1, 3, 3] wd,
        float[64, 32, 3, 3] wc) => (y) {
        c = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, w, wb)  r = Relu(c)
        d = Conv<pads = [1, 1, 1, 1], group = 32>(r, wd)  e = Conv<pads = [1, 1, 1, 1]>(d, wc)
        p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(e)  y = GlobalAveragePool(p) }""",
    "convolution_winograd": """(float[1, 256, h90, v90] x, float[256, 256, 3, 3] wa, float[256, 256, 3, 3] wb,
        float[256] wc) => (y) { a = Conv<pads = [1, 1, 1, 1]>(x, wa)  s = Sigmoid(a)  m = Mul(a, s)
        b = Conv<pads = [1, 1, 1, 1]>(m, wb, wc)  r = Add(b, m)  y = Conv<pads = [1, 1, 1, 1]>(r, wa) }""",
    "convolution_transposed": """(float[1, 32, h20, v20] x, float[32, 16, 4, 4] w) => (y) {
        y = ConvTranspose<strides = [2, 2]>(x, w) }""",
    "convolution_int8": "(uint8[1, 32, h28, 28] x, int8[64, 32, 3, 3] w) => (y) { y = ConvInteger(x, w) }",
    "attention": """(float[2, 12, s384, 64] q, float[2, 12, s384, 64] k, float[2, 12, s384, 64] v,
        float[2, 1, s384, s384] mask) => (y) { y = Attention(q, k, v, mask) }""",
    "attention_causal": """(float[1, 8, s50, 128] q, float[1, 2, s50, 128] k, float[1, 2, s50, 128] v) => (y) {
        y = Attention<is_causal = 1>(q, k, v) }""",
    "attention_odd_heads": """(float[1, 2, s20, 40] q, float[1, 2, t1500, 40] k, float[1, 2, t1500, 24] v) => (y) {
        y = Attention(q, k, v) }""",
    "attention_decoding": """(float[1, 8, 1, 64] q, float[1, 8, t4000, 64] k, float[1, 8, t4000, 64] v) => (y) {
        y = Attention(q, k, v) }""",
    "softmax": """(float[m300, n1000] x, float[m300, 6] short) => (y, z) { y = Softmax(x)  z = LogSoftmax(short) }""",
    "reduce_columns": """(float[m700, n130] x) => (y, z) <int64[1] axes = {0}> {
        y = ReduceSum(x, axes)  z = ArgMax<axis = 1>(x) }""",
    "long_rows": """(float[2, n300000] x) => (y, z, u) <int64[1] axes = {1}, int64 axis = {1}> {
        y = ReduceMean(x, axes)  z = Softmax(x)  u = CumSum(x, axis) }""",
    "instance_norm": """(float[1, 8, h256, v256] x, float[8] wg, float[8] wb) => (y) {
        y = InstanceNormalization(x, wg, wb) }""",
    "wide_indices": """(float[m40000, 1] a, float[1, n60000] b) => (y) <int64[1] shape = {-1}> {
        s = Add(a, b)  f = Reshape(s, shape)  y = ReduceMax(f) }""",
    "maps": """(float[m256, n512] x, float[m256, 3] tail) => (t, c) {
        t = Transpose(x)  e = Erf(x)  s = Sin(e)  p = Pow(s, x)  c = Concat<axis = 1>(p, tail) }""",
    "map_types": """(double[n100] d, int8[n100] b, float16[n100] h) => (y, z, u) {
        y = Sqrt(d)  z = Add(b, b)  u = Tanh(h) }""",
    "gather_scatter": """(float[1000, 128] w, int64[n20] ids, int64[n20, 128] at, float[50, 128] x) => (y) {
        g = Gather(w, ids)  y = ScatterElements(x, at, g) }""",
    "scan": "(float[m30, n500] x) => (y) <int64 axis = {1}> { y = CumSum<reverse = 1>(x, axis) }",
    "sort": """(float[m4, n200] x, float[m4, l5000] long) => (y, i, z, j) <int64[1] k = {10}> {
        y, i = TopK(x, k)  z, j = TopK(long, k) }""",
    "lstm": """(float[s3, 2, 32] x, float[1, 256, 32] w, float[1, 256, 64] wr) => (y) {
        y = LSTM<hidden_size = 64>(x, w, wr) }""",
    "stages": "(float[n300] x) => (y) { i = NonZero(x)  y = Gather(x, i) }",
}


def with_weights(graph: str) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]> g {graph}')
    random = np.random.default_rng(0)
    for value in [value for value in model.graph.input if value.name.startswith("w")]:
        shape = [axis.dim_value for axis in value.type.tensor_type.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        values = random.uniform(0.01, 0.1, shape) if dtype.kind == "f" else random.integers(0, 100, shape)
        model.graph.initializer.append(numpy_helper.from_array(values.astype(dtype), value.name))
        model.graph.input.remove(value)
    return model


def built_in(folder: Path) -> Iterator[Model]:
    for name, graph in _GRAPHS.items():
        model = with_weights(graph)
        path = folder / f"{name}-{hashlib.sha256(model.SerializeToString()).hexdigest()[:12]}.onnx"
        if not path.exists():
            onnx.save(model, path)
        free = {axis.dim_param for value in model.graph.input for axis in value.type.tensor_type.shape.dim} - {""}
        yield Model(name, path, {axis: int(axis[1:]) for axis in sorted(free)})


def node_cases(folder: Path) -> Iterator[Model]:
    """Those whose inputs NumPy can hold. ONNX's `_expanded` cases are left out: they repeat simpler operators."""
    folder = folder / f"node-cases-{onnx.__version__}"
    if not (complete := folder / "complete").exists():
        folder.mkdir(exist_ok=True)
        _save_node_cases(folder)
        complete.touch()
    for path in sorted(folder.glob("*.onnx")):
        yield Model(path.stem, path, {}, path.with_suffix(".npz"))


def _save_node_cases(folder: Path) -> None:
    from onnx.backend.test.case import node  # Slow to import.

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = node.collect_testcases("")
    for case in cases:
        if case.model is None or not case.data_sets or "_expanded" in case.name:
            continue
        arrays = case.data_sets[0][0]
        if all(isinstance(array, np.ndarray | np.generic) and array.dtype.char in _NUMBERS for array in arrays):
            # The onnx package may be newer than ONNX Runtime. Most of its newest cases are valid in an older opset too.
            for opset in case.model.opset_import:
                opset.version = min(opset.version, _NEWEST_OPSET)
            case.model.ir_version = min(case.model.ir_version, 13)
            onnx.save(case.model, folder / f"{case.name}.onnx")
            names = [value.name for value in case.model.graph.input]
            np.savez(folder / f"{case.name}.npz", allow_pickle=False, **dict(zip(names, arrays, strict=True)))
