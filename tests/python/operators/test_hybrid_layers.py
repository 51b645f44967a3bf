"""The operators that onnxruntime-genai's builder writes around linear attention, and its products of narrow floats."""

from typing import Any

import ml_dtypes
import numpy as np
import pytest

from support.graphs import Case, Weight, microsoft, normal, reference, whole
from support.quantized import codes, unpacked

TOLERANCE = (2e-5, 2e-5)
X, GATE = normal(2, 3, 12), normal(2, 3, 12, seed=1)
ANGLES = normal(9, 8)
TABLES = [Weight(np.cos(ANGLES)), Weight(np.sin(ANGLES))]
POSITIONS = abs(whole(3, 2, 3, dtype="int64", most=8))


def convolution(x: np.ndarray, state: np.ndarray | None, **settings: Any) -> Case:
    return microsoft("CausalConvWithState", x, Weight(normal(6, 1, 3)), normal(6), state, outputs=2, **settings)


def linear_attention(queries: int, keys: int, state: np.ndarray | None, **settings: Any) -> Case:
    """Four heads of values."""
    heads = normal(2, 3, 8 * queries) / 3, normal(2, 3, 8 * keys, seed=1) / 3, normal(2, 3, 4 * 6)
    gates = -abs(normal(2, 3, 4)), abs(normal(2, 3, 4, seed=1)) / 3
    return microsoft(
        "LinearAttention", *heads, state, *gates, q_num_heads=queries, kv_num_heads=4, outputs=2, **settings
    )


def delta_net(leading: tuple[int, ...], *more: Any, **settings: Any) -> Case:
    heads = normal(*leading, 2, 8) / 3, normal(*leading, 2, 8, seed=1) / 3, normal(*leading, 4, 6)
    gates = -abs(normal(*leading, 4)), abs(normal(*leading, 4, seed=1)) / 3
    return microsoft("GatedDeltaNet", *heads, None, *gates, normal(2, 4, 6, 8), *more, outputs=2, **settings)


CASES = [
    microsoft("GatedAdd", X, GATE, normal(2, 3, 1)),
    microsoft("GatedRMSNorm", X, normal(4), GATE, epsilon=0.1),
    microsoft("GatedRMSNorm", X, normal(12), GATE, activation="sigmoid"),
    microsoft("LinearAttentionGate", X, normal(12), normal(12, seed=1), GATE, outputs=2),
    convolution(normal(2, 6, 5), normal(2, 6, 2), activation="silu"),
    convolution(normal(2, 6, 1), None),
    convolution(normal(2, 5, 6), normal(2, 4, 6), channels_last=1, dilation=2),
    linear_attention(4, 4, normal(2, 4, 8, 6)),
    linear_attention(2, 2, None, scale=0.5),
    linear_attention(8, 2, normal(2, 4, 8, 6)),
    delta_net((2, 3), qk_l2_norm=1),
    delta_net((6,), normal(4), normal(4, seed=1), gate_activation="qwen", beta_activation="sigmoid"),
    microsoft("MRotaryEmbedding", normal(2, 3, 32), POSITIONS, *TABLES, mrope_section=[2, 3, 3], num_heads=2),
    microsoft(
        "MRotaryEmbedding",
        normal(2, 2, 3, 24),
        POSITIONS,
        *TABLES,
        mrope_section=[3, 3, 2],
        mrope_layout=1,
        interleaved=1,
        rotary_embedding_dim=16,
        num_heads=2,
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_against_the_cpu(case: Case) -> None:
    case.check(tolerance=TOLERANCE, free=[True])


def test_a_projected_gate() -> None:
    source, weight = normal(2, 3, 5), normal(5, 1)
    microsoft("GatedAdd", X, GATE, source, weight, expected=X + GATE / (1 + np.exp(-source @ weight))).check()


@pytest.mark.parametrize("op", ["CausalConvWithState", "LinearAttention"])
def test_a_window_of_states(op: str) -> None:
    """The CPU provider has no window, so it gives each slot from a run on fewer tokens."""
    is_convolution = op == "CausalConvWithState"
    past = normal(2, 2, 6, 2) if is_convolution else normal(2, 2, 4, 8, 6)

    def case(state: np.ndarray, **settings: Any) -> Case:
        return (
            convolution(normal(2, 6, 3), state, **settings)
            if is_convolution
            else linear_attention(4, 4, state, **settings)
        )

    def first(tokens: int) -> list[np.ndarray]:
        g, outputs = case(past[-1]).build()
        axis = 2 if is_convolution else 1
        inputs = {
            name: x.take(range(tokens), axis) if x.ndim == 3 and x.shape[axis] == 3 else x
            for name, x in g.inputs.items()
        }
        return reference(g.model(outputs, True), inputs)

    (_, earlier), (output, latest) = first(2), first(3)
    case(past, state_window=2, expected=[output, np.stack([earlier, latest])]).check(tolerance=TOLERANCE, free=[False])


def test_a_weight_of_4_bit_floats() -> None:
    a, packed = whole(3, 32, dtype="float16"), codes(5, 16)
    scales = (2.0 ** whole(5, 2, most=1)).astype(ml_dtypes.float8_e4m3fn)
    weight = np.float32(unpacked(packed, 4).astype(np.uint8).view(ml_dtypes.float4_e2m1fn)) * np.float32(scales).repeat(
        16, 1
    )
    operands = Weight(packed), Weight(scales.view(np.uint8)), Weight(np.float32([0.5]))
    microsoft("MatMulBlockQuantizedFp4Weight", a, *operands, expected=np.float16(a @ weight.T / 2)).check()


def test_a_weight_of_8_bit_floats() -> None:
    a, weight, scales = whole(3, 32, dtype="float16"), whole(5, 32), 2 ** whole(5, 2, most=1)
    operands = Weight(weight.astype(ml_dtypes.float8_e4m3fn)), Weight(scales)
    expected = np.float16(a @ (weight * scales.repeat(16, 1)).T)
    microsoft("MatMulBlockQuantizedFp8Weight", a, *operands, block_size=16, expected=expected).check()
