"""A norm of each head takes the rotary embedding and the update of the KV cache that follow it."""

import numpy as np
import pytest

from support.graphs import Graph, Weight, int64s, normal
from support.plans import dispatches_of, plan_of

BATCH, TOKENS, HEADS, SIZE = 2, 3, 2, 32
POSITIONS = int64s(4, 5, 6, 0, 1, 2).reshape(BATCH, TOKENS)


def tables(width: int, dtype: str = "float32") -> list[Weight]:
    return [Weight(function(normal(9, width // 2)).astype(dtype)) for function in (np.cos, np.sin)]


def normalised(
    g: Graph, norm: str = "RMSNormalization", dtype: str = "float32", tokens: int = TOKENS, seed: int = 0
) -> str:
    """As genai's builder writes it."""
    heads = g.Reshape(normal(BATCH, tokens, HEADS * SIZE, dtype=dtype, seed=seed), Weight(int64s(0, -1, SIZE)))
    normed = g.add(norm, heads, Weight(normal(SIZE, dtype=dtype, seed=seed + 1)))
    return g.Reshape(normed, Weight(int64s(0, -1, HEADS * SIZE)))


@pytest.mark.parametrize(
    ("norm", "dtype", "width", "interleaved", "dispatches"),
    [
        ("RMSNormalization", "float32", SIZE, 0, 1),
        ("RMSNormalization", "float16", SIZE // 4, 0, 1),
        ("LayerNormalization", "float32", SIZE // 2, 1, 1),
        ("RMSNormalization", "float32", 24, 0, 2),  # Past the rotated part, a partner's place would leave the head.
    ],
)
def test_a_rotation(norm: str, dtype: str, width: int, interleaved: int, dispatches: int) -> None:
    g = Graph(23)
    settings = {"num_heads": HEADS, "rotary_embedding_dim": width, "interleaved": interleaved}
    output = g.RotaryEmbedding(normalised(g, norm, dtype), *tables(width, dtype), POSITIONS, **settings)
    g.check(output, tolerance=(4e-3, 4e-3) if dtype == "float16" else (1e-5, 1e-5))
    assert len(plan_of(g, output)["dispatches"]) == dispatches


def test_keys_go_straight_to_the_cache() -> None:
    """A token is decoded for sequences of different lengths."""
    g = Graph(23)
    fresh = normalised(g, tokens=1), normalised(g, tokens=1, seed=2), normal(BATCH, 1, HEADS * SIZE, seed=4)
    caches = [normal(BATCH, HEADS, 7, SIZE, seed=seed) for seed in (5, 6)]
    settings = {"domain": "com.microsoft", "num_heads": HEADS, "kv_num_heads": HEADS, "do_rotary": 1}
    outputs = g.GroupQueryAttention(
        *fresh, *caches, np.int32([7, 3]), np.int32(8), *tables(SIZE), outputs=3, **settings
    )
    g.check(outputs, tolerance=(1e-5, 1e-5))
    norms = [each for each in plan_of(g, outputs)["dispatches"] if any("RMSNorm" in node for node in each["nodes"])]
    assert len(norms) == 2 and all(any("GroupQueryAttention" in node for node in each["nodes"]) for each in norms)


def test_a_partner_in_another_head_is_left_alone() -> None:
    g = Graph(23)
    x = normalised(g)
    output = g.Sub(x, g.Slice(x, *(Weight(int64s(n)) for n in (-1, -999, 2, -1))))
    g.check(output, tolerance=(1e-5, 1e-5))
    assert len(dispatches_of(plan_of(g, output), "map")) == 1
