"""The operators that are attention as a whole, in the default domain and in com.microsoft."""

from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from support.graphs import (
    INF,
    NAN,
    Case,
    Graph,
    Weight,
    assert_close,
    by_specification,
    counted,
    int64s,
    microsoft,
    normal,
    on_cpu,
    on_gpu,
    reference,
)
from support.plans import dispatches_of, gemm_strategy, plan_of
from support.quantized import codes, scales
from support.sessions import Array

TOLERANCE = (1e-5, 1e-5)


def int32s(*values: Any) -> Array:
    return np.array(values, np.int32)


def three(*shapes: tuple[int, ...], dtype: str = "float32") -> list[Array]:
    return [normal(*shape, seed=seed, dtype=dtype) for seed, shape in enumerate(shapes)]


def check_once(case: Case, expected: list[Array] | None = None) -> None:
    """Free dimensions are the harder case, and each shader takes long to compile."""
    g, outputs = case.build()
    g.check(outputs, expected, tolerance=TOLERANCE, free=[True])


Q, K, V = three((2, 4, 3, 8), (2, 2, 5, 8), (2, 2, 5, 6))
PAST = [normal(2, 2, 4, 8), normal(2, 2, 4, 6)]
BLIND = np.arange(5) < np.arange(3)[:, None]
STANDARD = [
    Case("Attention", Q, K, V, BLIND, opset=23, outputs=4, qk_matmul_output_mode=3),
    Case("Attention", Q, K, V, normal(4, 3, 7), *PAST, opset=24, outputs=3, is_causal=1, softcap=2.0),
    Case("Attention", Q, K, V, None, None, None, int64s(2, 5), opset=25, is_causal=1, left_window_size=1),
    Case("Attention", *three((1, 3, 12), (1, 4, 6), (1, 4, 2)), opset=23, q_num_heads=4, kv_num_heads=2, scale=0.1),
    Case("Attention", Q, K, V, None, PAST[0][:, :, :0], PAST[1][:, :, :0], opset=23, outputs=3),
    Case("Attention", *(x.astype("float64") for x in (Q, K, V, normal(5))), opset=23),
    Case("Attention", Q[:, :, :0], K, V, opset=23),
]


@pytest.mark.parametrize("case", STANDARD, ids=str)
def test_attention(case: Case) -> None:
    g, outputs = case.build()
    check_once(case, by_specification(g.model(outputs, True), g.inputs))


def test_a_nan_passes_unless_it_is_in_padding() -> None:
    query, key, value = Q.copy(), K.copy(), V.copy()
    query[1, 0, 2, 0] = NAN
    g = Graph(24)
    source = g.model(g.Attention(query, key, value, None, None, None, int64s(0, 3)), False)
    (expected,) = by_specification(source, g.inputs)
    assert np.isnan(expected).sum() == 6
    key[:, :, 3:], value[:, :, 3:] = INF, NAN
    assert_close(on_gpu(source).run(None, g.inputs), [expected], TOLERANCE)


X, WEIGHTS, BIAS = normal(2, 3, 6), Weight(normal(6, 24) / 2), Weight(normal(24))
PADDING = int32s([1, 1, 0], [0, 1, 1])
SEPARATE = three((2, 3, 8), (2, 5, 8), (2, 5, 12))
CACHES = three((2, 2, 4, 4), (2, 2, 4, 4))
MULTI_HEAD = [
    microsoft("Attention", X, WEIGHTS, BIAS, int32s(2, 3), num_heads=2, qkv_hidden_sizes=[6, 6, 12], scale=0.3),
    microsoft("Attention", X, WEIGHTS, BIAS, int32s(3, 2, 1, 0), None, normal(1, 2, 3, 3), num_heads=2),
    microsoft("Attention", X, WEIGHTS, BIAS, PADDING, num_heads=4, mask_filter_value=-2.0),
    microsoft("Attention", X, WEIGHTS, BIAS, None, normal(2, 2, 2, 5, 4), num_heads=2, unidirectional=1, outputs=2),
    microsoft("MultiHeadAttention", *SEPARATE, normal(28), (normal(2, 3, 5) > 0).astype("int32"), num_heads=2),
    microsoft("MultiHeadAttention", SEPARATE[0], *CACHES, normal(24), int32s(3, 1), num_heads=2),
    microsoft(
        "MultiHeadAttention",
        *three((2, 3, 8), (2, 3, 8), (2, 3, 8)),
        *[None, None, normal(2, 1, 3, 7)],
        *three((2, 2, 4, 4), (2, 2, 4, 4)),
        num_heads=2,
        unidirectional=1,
        outputs=3,
    ),
]


@pytest.mark.parametrize("case", MULTI_HEAD, ids=str)
def test_multi_head_attention(case: Case) -> None:
    check_once(case)


def on_the_cpu(case: Case) -> list[Array]:
    g, outputs = case.build()
    return reference(g.model(outputs, False), g.inputs)


@pytest.mark.parametrize("packed", [2, 3])
def test_packed_inputs(packed: int) -> None:
    """The CPU provider has only separate ones."""
    parts = three((2, 3, 8), (2, 3, 8), (2, 3, 8))
    stacked = np.stack([part.reshape(2, 3, 2, 4) for part in parts[-packed:]], axis=3)
    case = microsoft("MultiHeadAttention", *parts[: 3 - packed], stacked, num_heads=2)
    check_once(case, on_the_cpu(microsoft("MultiHeadAttention", *parts, num_heads=2)))


def test_beams_in_a_cache_of_fixed_size() -> None:
    inputs, caches = three((2, 1, 8), (2, 1, 8), (2, 1, 8)), three((2, 2, 6, 4), (2, 2, 6, 4))
    sources, absent = int32s([[1, 0, 1, 9, 9, 9], [0, 0, 1, 9, 9, 9]]), [None] * 3
    followed = [np.stack([cache[sources[0, :, t], :, t] for t in range(3)], axis=2) for cache in caches]
    output, *grown = on_the_cpu(microsoft("MultiHeadAttention", *inputs, *absent, *followed, num_heads=2, outputs=3))
    presents = [cache.copy() for cache in caches]
    for present, whole in zip(presents, grown, strict=True):
        present[:, :, 3] = whole[:, :, 3]
    case = microsoft("MultiHeadAttention", *inputs, *absent, *caches, int32s(3), sources, num_heads=2, outputs=3)
    check_once(case, [output, *presents])


def tables(length: int, pairs: int) -> list[Array]:
    angles = np.arange(length)[:, None] * 10000 ** (-np.arange(pairs) / pairs)
    return [np.float32(np.cos(angles)), np.float32(np.sin(angles))]


def test_attention_that_rotates_with_a_cache_of_fixed_size_and_a_square_mask() -> None:
    """The CPU provider has none of these, so they are spelled out."""
    past, mask = normal(2, 2, 2, 7, 4), (normal(2, 1, 7, 7) > -0.5).astype("int32")
    g = Graph()
    query, key, value = g.Split(g.Add(g.MatMul(X, WEIGHTS), BIAS), axis=2, num_outputs=3, outputs=3)
    query, key = (g.RotaryEmbedding(x, [2], *tables(7, 2), domain="com.microsoft") for x in (query, key))
    masks, used = [mask[:, 0, 2:5, :5].copy(), None], past[:, :, :, :2].copy()
    outputs = g.MultiHeadAttention(
        query, key, value, None, *masks, *used, num_heads=2, domain="com.microsoft", outputs=3
    )
    output, *caches = reference(g.model(outputs, False), g.inputs)
    settings = {"num_heads": 2, "do_rotary": 1, "past_present_share_buffer": 1, "outputs": 2}
    case = microsoft("Attention", X, WEIGHTS, BIAS, mask, past, None, int32s(2), **settings)
    check_once(case, [output, np.concatenate([np.stack(caches), past[:, :, :, 5:]], axis=3)])


def grouped(
    tokens: int, lengths: list[int], held: int | None, *more: Any, packed: bool = False, **settings: Any
) -> Case:
    """Four query heads and two key heads of 16. `lengths` include the new tokens, and the cache has `held` places."""
    batch = len(lengths)
    fresh = three((batch, tokens, 64), (batch, tokens, 32), (batch, tokens, 32))
    inputs = [np.concatenate(fresh, axis=2), None, None] if packed else fresh
    past = [None, None] if held is None else three((batch, 2, held, 16), (batch, 2, held, 16))
    sizes = [int32s(*lengths) - 1, np.int32(max(lengths))]
    settings = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3} | settings
    return microsoft("GroupQueryAttention", *inputs, *past, *sizes, *more, **settings)


TABLES, NO_TABLES = tables(12, 8), [None, None]
GROUPED = [
    grouped(5, [5, 5], None, *TABLES, do_rotary=1, packed=True),
    grouped(1, [7, 3], 6, *TABLES, do_rotary=1, rotary_interleaved=1, softcap=1.5),
    grouped(1, [4, 6], 9, local_window_size=2, scale=0.1),
    grouped(3, [7], 4, *TABLES, int64s(9, 2, 5)[None], normal(1, 4, 3, 7), do_rotary=1),
    grouped(3, [3, 3], 0, *TABLES, int64s(4, 5, 6, 4, 5, 6).reshape(2, 3), do_rotary=1, smooth_softmax=1),
    grouped(2, [5], 3, *NO_TABLES, None, None, normal(4), qk_output=2, outputs=4),
    grouped(3, [5], 2, local_window_size=2, qk_output=1, outputs=4),
    grouped(3, [3], None, causal=0),
]


@pytest.mark.parametrize("case", GROUPED, ids=str)
def test_group_query_attention(case: Case) -> None:
    check_once(case)


@pytest.mark.parametrize(
    ("case", "tokens"),
    [
        (grouped(4, [2, 4], 6, *TABLES, do_rotary=1, local_window_size=1), [2, 4]),
        (grouped(3, [5, 2, 6], 9, *TABLES, *[None] * 7, int32s(2, 0, 3), do_rotary=1), [2, 0, 3]),
    ],
    ids=["prompt", "chunk"],
)
def test_padded_tokens(case: Case, tokens: list[int]) -> None:
    """What the padding gives is unspecified, but must not be NaN, which would spread."""
    g, outputs = case.build()
    source = g.model(outputs, True)
    actual, expected = on_gpu(source).run(None, g.inputs), reference(source, g.inputs)
    assert np.isfinite(actual[0]).all()
    for entry, length in enumerate(case.operands[5] + 1):
        parts = [np.s_[entry, : tokens[entry]], np.s_[entry, :, :length], np.s_[entry, :, :length]]
        assert_close(
            *([x[part] for x, part in zip(side, parts, strict=True)] for side in (actual, expected)), TOLERANCE
        )


def test_a_padding_token_may_have_any_position() -> None:
    ids = int64s(2, 3, 4, 5, 0, 1, -1, 99).reshape(2, 4)
    g, outputs = grouped(4, [6, 2], 8, *TABLES, ids, *[None] * 6, int32s(4, 2), do_rotary=1).build()
    source = g.model(outputs, True)
    actual, expected = on_gpu(source).run(None, g.inputs)[0], reference(source, g.inputs)[0]
    assert_close([actual[0], actual[1, :2]], [expected[0], expected[1, :2]], TOLERANCE)


def test_normalised_queries_and_keys() -> None:
    """The CPU provider lacks the norms, so it is given their results."""
    weights = three((16,), (16,))
    plain = grouped(2, [5], 3, *TABLES, do_rotary=1)
    heads = [x.reshape(1, 2, -1, 16) for x in plain.operands[:2]]
    normed = [x * w / np.sqrt((x * x).mean(-1, keepdims=True) + 0.5) for x, w in zip(heads, weights, strict=True)]
    plain.operands = (*(x.reshape(1, 2, -1) for x in normed), *plain.operands[2:])
    check_once(grouped(2, [5], 3, *TABLES, *[None] * 5, *weights, do_rotary=1, qk_norm_epsilon=0.5), on_the_cpu(plain))


@pytest.mark.parametrize("shares_buffer", [False, True])
def test_decoding_with_the_cache_on_the_device(shares_buffer: bool) -> None:
    g, outputs = grouped(1, [2], 1, *map(Weight, TABLES), do_rotary=1).build()
    source = g.model(outputs, {name: [1, 2, "held", 16] for name in ("x3", "x4")})
    session, cpu = on_gpu(source), on_cpu(source)
    past = [g.inputs["x3"], g.inputs["x4"]]
    room = [(0, 0), (0, 0), (0, 9 if shares_buffer else 0), (0, 0)]
    caches = [ort.OrtValue.ortvalue_from_numpy(np.pad(x, room, constant_values=NAN), "gpu", 0, 0) for x in past]

    for length in range(2, 9):
        inputs = {f"x{i}": normal(*g.inputs[f"x{i}"].shape, seed=10 * length + i) for i in range(3)}
        inputs |= {"x5": int32s(length - 1), "x6": np.array(length, np.int32)}
        expected, *past = cpu.run(None, inputs | {"x3": past[0], "x4": past[1]})
        presents = caches if shares_buffer else [ort.OrtValue.ortvalue_from_numpy(0 * x, "gpu", 0, 0) for x in past]
        binding = session.io_binding()
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output(outputs[0])
        for i in range(2):
            binding.bind_ortvalue_input(f"x{3 + i}", caches[i])
            binding.bind_ortvalue_output(outputs[1 + i], presents[i])
        with counted() as growth:
            session.run_with_iobinding(binding)
        caches = presents
        assert_close([binding.get_outputs()[0].numpy()], [expected], TOLERANCE)
        assert length < 4 or growth["programs_built"] == growth["shaders_compiled"] == 0
    assert_close([cache.numpy()[:, :, :8] for cache in caches], past, TOLERANCE)
    # In a shared buffer, only the new positions are written.
    assert all(np.isnan(cache.numpy()[:, :, 8:]).all() for cache in caches)


@pytest.mark.parametrize(
    ("tokens", "bits", "mode"),
    [(1, 8, "PER_TENSOR"), (3, 8, "PER_CHANNEL"), (1, 4, "PER_CHANNEL"), (3, 4, "PER_TENSOR")],
)
def test_a_quantised_cache(tokens: int, bits: int, mode: str) -> None:
    gains = [scales(*((1,) if mode == "PER_TENSOR" else (2, 1, 16)), near=2.0 ** (2 - bits), seed=i) for i in range(2)]
    modes = {"k_quant_type": mode, "v_quant_type": mode, "kv_cache_bit_width": bits}
    case = grouped(tokens, [4 + tokens], 4, *TABLES, None, None, None, *gains, do_rotary=1, **modes)
    past = [codes(1, 2, 4, 2 * bits, dtype="int8" if bits == 8 else "uint8", seed=seed) for seed in range(2)]
    case.operands = (*case.operands[:3], *past, *case.operands[5:])
    check_once(case)


def test_a_cache_that_is_a_sliding_window() -> None:
    g, outputs = grouped(1, [1], 6, *TABLES, do_rotary=1, sliding_window_cache=1, local_window_size=4).build()
    source = g.model(outputs, {name: [1, "tokens", None] for name in ("x0", "x1", "x2")})
    sessions = on_gpu(source), on_cpu(source)
    caches = [[np.zeros((1, 2, 6, 16), np.float32)] * 2] * 2
    length = 0
    for tokens in (3, 1, 1, 1, 1, 2, 1, 1):
        length += tokens
        inputs = {f"x{i}": normal(1, tokens, width, seed=length + 20 * i) for i, width in enumerate((64, 32, 32))}
        inputs = g.inputs | inputs | {"x5": int32s(length - 1), "x6": np.array(length, np.int32)}
        results = [each.run(None, inputs | {"x3": k, "x4": v}) for each, (k, v) in zip(sessions, caches, strict=True)]
        assert_close(results[0][:1], results[1][:1], TOLERANCE)
        # Each goes on from the other's cache, so they agree on where a position lies.
        caches = [result[1:] for result in reversed(results)]


def test_scores_of_an_unknown_type_are_declined() -> None:
    g, outputs = microsoft("MultiHeadAttention", *SEPARATE, num_heads=2, outputs=4).build()
    model = onnx.load_from_string(g.model(outputs, False))
    model.graph.output[3].type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    with pytest.raises(Exception, match=r"fallback to CPU EP has been explicitly disabled|NOT_IMPLEMENTED"):
        on_gpu(model.SerializeToString())


@pytest.mark.parametrize(
    "case", [STANDARD[2], MULTI_HEAD[2], grouped(2, [5], 7, *TABLES, None, None, normal(4), do_rotary=1)], ids=str
)
def test_half_precision_is_one_kernel(case: Case) -> None:
    g, outputs = case.build()
    # Operands, weights and the result are each rounded to 11 bits.
    g.check(outputs, tolerance=(4e-3, 4e-3), free=[False], precision="fp16")
    (dispatch,) = dispatches_of(plan_of(g, outputs, precision="fp16"), "attention")
    assert dispatch["operands"] == ("float32" if gemm_strategy("fp16").startswith("simt") else "float16")
