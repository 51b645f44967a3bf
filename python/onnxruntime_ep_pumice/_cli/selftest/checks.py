"""The checks, from the simplest kernels to the most demanding.

Sizes are ragged, so that the last tile or vector is part full. A check with no tolerance must be exact.
"""

from dataclasses import replace

from . import answers
from .trial import Check

# What a check may need of the device's description, and why it is skipped without.
LACKS = {
    "float16": "no fp16",
    "float16_arithmetic": "fp16 in memory only",
    "float16_dot_product": "no dot product of halves",
    "float64": "no float64",
    "storage8": "no 8-bit storage",
    "subgroup_size": "no subgroups",
    "preserves_nan": "the driver does not promise to keep NaN and infinity",
    "rounds_half_to_even": "the driver does not promise to round fp16 to nearest even",
    "matrix": "no matrix units",
    "int8_matrix": "no matrix units for int8",
    "mma_layout": "the layout of the matrix units is unknown",
    "fast_bfloat16": "no fast bfloat16 on the matrix units",
}

_GEMM = r"\w+ fragments="  # Of whichever strategy the device uses.
_SPLIT_K = r".* split_k=(?!1\b)"
_NO_MATRIX_UNITS = {"disable_metacommands": "true"}
_BYTES = ("storage8",)
_SUBGROUPS = ("subgroup_size",)


def _fp16(check: Check, *needs: str, tolerance: tuple[float, float] | None = None) -> Check:
    """The check with precision=fp16."""
    return replace(
        check,
        name=f"{check.name}-fp16",
        needs=("float16", *check.needs, *needs),
        options={**check.options, "precision": "fp16"},
        tolerance=tolerance or check.tolerance,
    )


def _in_both_precisions(check: Check, fp16_tolerance: tuple[float, float] | None = None) -> list[Check]:
    return [replace(check, name=f"{check.name}-fp32"), _fp16(check, tolerance=fp16_tolerance)]


def _gemm_in_both_precisions(check: Check) -> list[Check]:
    """Without matrix units a product may keep short sums in fp16, so there its numbers are smaller."""
    fp32, fp16 = _in_both_precisions(check)
    return [fp32, replace(fp16, fill=answers.small)]


def _arithmetic(element: str, *needs: str) -> Check:
    graph = f"""({element}[37, 53] a, {element}[53] b) => (s, p, m, l) {{
        s = Add(a, b)  p = Mul(a, b)  m = Max(a, b)  l = Less(a, b) }}"""
    return Check(f"map-{element}", "map", graph, answers.arithmetic, needs=(*needs, *_BYTES))


_MAPS = [
    Check(
        "map-rounding",
        "map",
        """(float[4100] a, float[4100] b, float[4100] c) => (y, z) {
        p = Mul(a, b)  y = Add(p, c)  s = Add(a, b)  z = Sub(s, a) }""",
        answers.unfused,
        answers.normal,
    ),
    Check(
        "map-division",
        "map",
        "(float[4100] a, float[4100] b) => (q, r) { p = Mul(a, b)  q = Div(p, b)  s = Mul(a, a)  r = Sqrt(s) }",
        answers.exact_inverses,
        answers.positive,
    ),
    Check(
        "map-functions",
        "map",
        """(float[4099] x) => (e, l, s, t, g, f, p) {
        a = Abs(x)  e = Exp(x)  l = Log(a)  s = Sin(x)  t = Tanh(x)  g = Sigmoid(x)  f = Erf(x)  p = Pow(a, x) }""",
        answers.functions,
        answers.normal,
        tolerance=(2e-6, 5e-7),
    ),
    Check(
        "map-nan",
        "map",
        """(float[1001] a, float[1001] b) => (s, p, m, l, n, i, r) {
        s = Add(a, b)  p = Mul(a, b)  m = Max(a, b)  l = Less(a, b)
        d = Sub(a, b)  n = IsNaN(d)  q = Div(a, b)  i = IsInf(q)  r = Relu(a) }""",
        answers.with_nan,
        answers.special,
        needs=("preserves_nan", *_BYTES),
    ),
    Check(
        "map-cast-to-float16",
        "map",
        "(float[20000] x) => (h, y) { h = Cast<to = 10>(x)  y = Cast<to = 1>(h) }",
        answers.rounded_to_half,
        answers.near_ties,
        needs=("float16", "rounds_half_to_even"),
    ),
    replace(_arithmetic("float16", "float16"), fill=answers.halves),
    replace(_arithmetic("double", "float64"), fill=answers.normal),
    _arithmetic("int8"),
    _arithmetic("int64"),
    Check(
        "map-transpose",
        "map",
        "(float[m, n] x, float[m, 3] tail) => (t, c) { t = Transpose(x)  c = Concat<axis = 1>(x, tail) }",
        answers.transposed,
        runs=({"m": 132, "n": 260}, {"m": 67, "n": 33}),
    ),
    Check(
        "map-64-bit-indices",
        "map",
        """(float[70001, 1] a, float[1, 70003] b) => (y)
        <int64[1] first = {0}, int64[1] last = {4900280003}, int64[1] step = {9999991}, int64[1] flat = {-1}> {
        s = Add(a, b)  f = Reshape(s, flat)  y = Slice(f, first, last, first, step) }""",
        answers.sparse_sample,
    ),
    Check(
        "map-gather",
        "map",
        "(float[50, 132] w, int64[77] indices) => (y) { y = Gather(w, indices) }",
        answers.gathered,
        fills={"indices": answers.small},
    ),
    Check(
        "map-scatter",
        "map",
        """(float[9, 21] x, int64[40, 21] indices, float[40, 21] updates) => (y) {
        y = ScatterElements<reduction = "add">(x, indices, updates) }""",
        answers.scattered,
        fills={"indices": answers.small},
    ),
]

_ROW_STATISTICS = """(float[{}] x) => (s, i) <int64[1] axes = {{1}}> {{
    s = ReduceSum<keepdims = 0>(x, axes)  i = ArgMax<axis = 1, keepdims = 0>(x) }}"""
_SOFTMAX = Check(
    "reduce-softmax",
    "reduce",
    "(float[5, 2052] x) => (y) { y = Softmax(x) }",
    answers.softmax,
    answers.normal,
    tolerance=(1e-5, 0),
)
_REDUCTIONS = [
    Check("reduce-rows", "reduce along", _ROW_STATISTICS.format("131, 1031"), answers.row_statistics, is_heavy=True),
    Check("reduce-long-rows", "reduce", _ROW_STATISTICS.format("2, 300001"), answers.row_statistics),
    Check(
        "reduce-columns",
        "reduce across",
        "(float[1031, 132] x) => (y) <int64[1] axes = {0}> { y = ReduceSum<keepdims = 0>(x, axes) }",
        answers.column_sums,
    ),
    Check(
        "reduce-nan",
        "reduce",
        "(float[300, 5] x) => (y) <int64[1] axes = {1}> { y = ReduceMax<keepdims = 0>(x, axes) }",
        answers.row_maxima,
        answers.special,
        needs=("preserves_nan",),
    ),
    replace(_SOFTMAX, is_heavy=True),
    replace(
        _SOFTMAX,
        name="reduce-free-sizes",
        graph="(float[m, n] x) => (y) { y = Softmax(x) }",
        runs=({"m": 37, "n": 301}, {"m": 40, "n": 277}),
    ),
    Check(
        "reduce-layer-norm",
        "reduce",
        "(float[67, 384] x, float[384] wg, float[384] wb) => (y) { y = LayerNormalization(x, wg, wb) }",
        answers.layer_norm,
        answers.normal,
        tolerance=(1e-5, 1e-5),
    ),
    Check(
        "reduce-windows",
        "reduce",
        """(float[2, 12, 19, 23] x, float[12, 1, 3, 3] w) => (y) { c = Conv<pads = [1, 1, 1, 1], group = 12>(x, w)
        y = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]>(c) }""",
        answers.depthwise_then_pooled,
    ),
]

_TOP_100 = "(float[3, {}] x) => (y, i) <int64[1] k = {{100}}> {{ y, i = TopK(x, k) }}"
_SCANS_AND_SORTS = [
    Check("scan-sums", "scan", "(float[7, 5003] x) => (y) <int64 a = {1}> { y = CumSum(x, a) }", answers.prefix_sums),
    Check("scan-nonzero", "scan", "(float[61, 53] x) => (y) { y = NonZero(x) }", answers.nonzero, answers.small),
    Check("sort-short-rows", "sort", _TOP_100.format(201), answers.top_100),
    Check("sort-long-rows", "sort", _TOP_100.format(2501), answers.top_100, answers.normal),
]

# M and N exceed every tile.
_DENSE = """(float[197, 165] x, float[165, 261] w, float[261] wb) => (y) { p = Gemm(x, w, wb)  y = Relu(p) }"""
_BATCHED = "(float[2, 133, 77] a, float[2, 77, 141] b) => (y) { y = MatMul(a, b) }"
_LONG = "(float[37, 2101] x, float[2101, 45] w) => (y) { y = MatMul(x, w) }"
_INT8 = "(uint8[197, 659] x, int8[659, 261] w) => (y) { y = MatMulInteger(x, w) }"
_SIMT = Check("gemm-simt", "simt", _DENSE, answers.dense_layer, options=_NO_MATRIX_UNITS, is_heavy=True)
_PACKED = replace(_SIMT, name="gemm-simt-packed", kernel="simt_packed", options={}, fill=answers.small)
# Whole numbers would not show the loss of an operand's last bits. Without 8 of them, sums miss this tolerance.
_ALL_24_BITS = replace(_SIMT, name="gemm-simt-fp32", fill=answers.normal, tolerance=(2e-6, 5e-5))


def _quantized(name: str, kernel: str, rows: int, bits: int) -> Check:
    graph = f"""(float[{rows}, 512] x, uint8[133, 16, {4 * bits}] w, float[133, 16] ws, uint8[133, {2 * bits}] wz)
        => (y) {{ y = com.microsoft.MatMulNBits<K = 512, N = 133, bits = {bits}, block_size = 32>(x, w, ws, wz) }}"""
    # With 4 bits, short sums of these are exact even in fp16.
    fills = {"x": answers.signs, "ws": answers.powers_of_two}
    return Check(name, kernel, graph, answers.quantized_product, fills=fills, needs=_BYTES)


_GEMMS = [
    _ALL_24_BITS,
    _fp16(_SIMT),
    _fp16(replace(_SIMT, name="gemm-simt-half", kernel="simt_half", is_heavy=False)),
    _fp16(replace(_SIMT, name="gemm-simt-dot", kernel="simt_dot", options={}), "float16_dot_product"),
    _fp16(_PACKED, "float16_arithmetic"),
    # Some rows overflow its sums in fp16 and some underflow, so it must compute them again.
    _fp16(
        replace(
            _PACKED,
            name="gemm-simt-packed-range",
            graph="(float[768, 165] x, float[165, 45] w) => (y) { y = MatMul(x, w) }",
            answer=answers.product,
            fills={"x": answers.far_from_one, "w": answers.quarters},
            is_heavy=False,
        ),
        "float16_arithmetic",
    ),
    replace(_SIMT, name="gemm-simt-int8", graph=_INT8, answer=answers.product, needs=_BYTES, is_heavy=False),
    _fp16(Check("gemm-coopmat", "coopmat", _BATCHED, answers.product, is_heavy=True), "matrix"),
    Check("gemm-coopmat-int8", "coopmat", _INT8, answers.product, needs=(*_BYTES, "int8_matrix"), is_heavy=True),
    _fp16(Check("gemm-mma", "mma ", _DENSE, answers.dense_layer, is_heavy=True), "matrix", "mma_layout"),
    _fp16(Check("gemm-mma-opaque", "mma_opaque", _DENSE, answers.dense_layer, is_heavy=True), "matrix"),
    replace(
        _ALL_24_BITS, name="gemm-bf16x3", kernel="bf16x3", options={}, needs=("matrix", "mma_layout", "fast_bfloat16")
    ),
    Check("gemm-batched", _GEMM, _BATCHED, answers.product),
    # Its races show only now and then.
    *_gemm_in_both_precisions(Check("gemm-split-k", _SPLIT_K, _LONG, answers.product, runs=({},) * 20, is_heavy=True)),
    Check("gemm-int8", _GEMM, _INT8.replace("197", "21"), answers.product, needs=_BYTES),
    *_in_both_precisions(_quantized("gemm-4-bit", _GEMM, 69, 4)),
    _fp16(_quantized("gemm-8-bit", _GEMM, 69, 8)),
    *_gemm_in_both_precisions(
        Check(
            "gemm-free-sizes",
            _GEMM,
            "(float[m, k] a, float[k, n] b) => (y) { y = MatMul(a, b) }",
            answers.product,
            runs=({"m": 70, "k": 45, "n": 51}, {"m": 75, "k": 47, "n": 53}),
        )
    ),
    _fp16(
        Check(
            "gemm-after-norm",
            _GEMM,
            """(float[35, 32] x, float[32, 128] wf, float[128] wg, float[128] wb, float[128, 96] w) => (y) {
            p = MatMul(x, wf)  n = LayerNormalization(p, wg, wb)  y = MatMul(n, w) }""",
            answers.normed_product,
            answers.halves,
            fills={"x": answers.small, "wf": answers.small},
            tolerance=(2e-3, 4e-2),  # Sums are of the order of 16, and their operands are rounded to 11 bits.
        )
    ),
    _fp16(
        Check(
            "gemm-overflow",
            _GEMM,
            "(float[37, 40] x, float[40, 48] w) => (y) { y = MatMul(x, w) }",
            answers.product,
            fills={"x": answers.past_float16},
            overflows=True,
        ),
        "float16_arithmetic",  # Without it, operands may not be narrowed.
    ),
    Check("gemv-inputs", "gemv", "(float[2, 1031] a, float[1031, 300] b) => (y) { y = MatMul(a, b) }", answers.product),
    # Matrix units of unknown layout take even one row in tiles.
    *_in_both_precisions(Check("gemv-weight", f"gemv|{_GEMM}", _LONG.replace("37", "1"), answers.product)),
    *_in_both_precisions(_quantized("gemv-4-bit", f"gemv|{_GEMM}", 1, 4)),
    replace(_quantized("gemv-8-bit", "gemv", 3, 8), options=_NO_MATRIX_UNITS),
    Check(
        "gemv-norm",
        f"gemv|{_GEMM}",
        """(float[3, 200] x, float[200] wg, float[200] wb, float[200, 45] w) => (y) {
        n = LayerNormalization(x, wg, wb)  y = MatMul(n, w) }""",
        answers.product_of_norm,
        answers.normal,
        tolerance=(0, 1e-4),
    ),
    *_in_both_precisions(
        Check(
            "gemm-experts",
            _GEMM,
            """(float[37, 24] x, float[37, 5] logits, float[5, 40, 24] w, float[5, 24, 40] wd) => (y) {
            y = com.microsoft.MoE<k = 1, normalize_routing_weights = 1>(x, logits, w, , wd) }""",
            answers.experts,
            answers.signs,
            fills={"logits": answers.one_far_ahead},
        )
    ),
    Check(
        "gemm-lstm",
        f"gemv|{_GEMM}",
        "(float[6, 5, 9] x, float[1, 48, 9] w, float[1, 48, 12] wr) => (y) { y = LSTM<hidden_size = 12>(x, w, wr) }",
        answers.recurrence,
        answers.normal,
        tolerance=(0, 2e-5),
    ),
]

_CONVOLUTION = "({0}[{2}] x, {1}[40, 24, 3, 3] w) => (y) {{ y = {3}<pads = [1, 1, 1, 1]>(x, w) }}"
_WINOGRAD = Check(
    "conv-winograd",
    "transform 4x4 to 2x2",
    _CONVOLUTION.format("float", "float", "2, 24, 19, 23", "Conv"),
    answers.convolution,
    config_entries={"pumice.debug.winograd": "2"},
)
_LARGE_WINOGRAD = replace(_WINOGRAD, kernel="transform 6x6 to 4x4", config_entries={"pumice.debug.winograd": "4"})
_CONVOLUTIONS = [
    *_gemm_in_both_precisions(
        Check("conv", _GEMM, _CONVOLUTION.format("float", "float", "2, 24, 19, 23", "Conv"), answers.convolution)
    ),
    Check(
        "conv-free-sizes",
        _GEMM,
        _CONVOLUTION.format("float", "float", "1, 24, h, v", "Conv"),
        answers.convolution,
        runs=({"h": 17, "v": 21}, {"h": 22, "v": 15}),
    ),
    _WINOGRAD,
    _fp16(_LARGE_WINOGRAD, tolerance=(0, 0.1)),  # Its sums are about 5,000.
    replace(
        _LARGE_WINOGRAD,
        name="conv-winograd-outliers",
        fills={"x": answers.with_outliers, "w": answers.positive},
        tolerance=(1e-4, 0),
        needs=("preserves_nan",),
    ),
    Check(
        "conv-int8",
        _GEMM,
        _CONVOLUTION.format("uint8", "int8", "1, 24, 19, 23", "ConvInteger"),
        answers.convolution,
        needs=_BYTES,
    ),
    Check(
        "conv-transposed",
        _GEMM,
        "(float[1, 16, 11, 13] x, float[16, 12, 4, 4] w) => (y) { y = ConvTranspose<strides = [2, 2]>(x, w) }",
        answers.transposed_convolution,
    ),
]

_PREFILL = Check(
    "attention",
    "attention simt",
    """(float[1, 2, 133, 64] q, float[1, 2, 301, 64] k, float[1, 2, 301, 64] v, float[133, 301] mask) => (y) {
    y = Attention(q, k, v, mask) }""",
    answers.attention,
    answers.halves,
    tolerance=(0, 1e-5),
    needs=_SUBGROUPS,
    is_heavy=True,
)
# The softmax's weights and the result are rounded to 11 bits, and values are of the order of 1.
_ATTENTION_IN_FP16 = (2e-3, 2e-3)
_ATTENTION = [
    replace(_PREFILL, name="attention-simt-fp32"),
    *(
        _fp16(
            replace(_PREFILL, name=f"attention-{kind.replace('_', '-')}", kernel=f"attention {kind} "),
            *needs,
            tolerance=_ATTENTION_IN_FP16,
        )
        for kind, needs in {"mma_opaque": ["matrix"], "mma": ["matrix", "mma_layout"]}.items()
    ),
    *_in_both_precisions(
        replace(
            _PREFILL,
            name="attention-wide-head",
            kernel="attention .* head_slices=",
            graph="""(float[1, 1, 45, 320] q, float[1, 1, 77, 320] k, float[1, 1, 77, 320] v, float[45, 77] mask)
            => (y) { y = Attention(q, k, v, mask) }""",
        ),
        _ATTENTION_IN_FP16,
    ),
    *_in_both_precisions(
        replace(
            _PREFILL,
            name="attention-causal",
            kernel="attention",
            graph="""(float[1, 4, s, 128] q, float[1, 2, s, 128] k, float[1, 2, s, 128] v) => (y) {
            y = Attention<is_causal = 1>(q, k, v) }""",
            answer=answers.causal_attention,
            runs=({"s": 77}, {"s": 90}),
            is_heavy=False,
        ),
        _ATTENTION_IN_FP16,
    ),
    *_in_both_precisions(
        replace(
            _PREFILL,
            name="attention-decoding",
            kernel="attention decoding",
            graph="""(float[1, 4, 1, 32] q, float[1, 2, 2501, 32] k, float[1, 2, 2501, 32] v) => (y) {
            y = Attention(q, k, v) }""",
        ),
        (2e-3, 2e-4),  # A mean of so many values is small.
    ),
]

CHECKS = [*_MAPS, *_REDUCTIONS, *_SCANS_AND_SORTS, *_GEMMS, *_CONVOLUTIONS, *_ATTENTION]
