"""Operands and masks for attention that is spelled out in MatMul and Softmax nodes."""

import numpy as np

from support.graphs import Graph, Weight, normal
from support.sessions import Array

LOWEST = float(np.finfo(np.float32).min)
# Operands, weights and the result are each rounded to 11 bits, and scores and values are of the order of 1.
TOLERANCE = (4e-3, 4e-3)
TOLERANCES = {"fp16": TOLERANCE, "fp32": (2e-6, 2e-6)}


def operands(queries: int, keys: int, depth: int, width: int, heads: int = 2, dtype: str = "float32") -> list[Array]:
    shapes = [(queries, depth), (keys, depth), (keys, width)]
    return [normal(2, heads, *shape, seed=seed).astype(np.float16).astype(dtype) for seed, shape in enumerate(shapes)]


def scores(g: Graph, query: object, key: object, depth: int, dtype: str = "float32") -> str:
    return g.Mul(g.MatMul(query, g.Transpose(key, perm=[0, 1, 3, 2])), Weight(np.array(depth**-0.5, dtype)))


def hidden(queries: int, keys: int) -> Array:
    """Row 0 sees nothing, row 1 only the last key, and the others a growing prefix."""
    mask = np.arange(keys) > 7 * np.arange(queries)[:, None]
    mask[0] = True
    mask[1] = np.arange(keys) < keys - 1
    return mask


def masked_attention(heads: int, queries: int, keys: int, depth: int, width: int, hiding: float) -> tuple[Graph, str]:
    g = Graph()
    query, key, value = operands(queries, keys, depth, width, heads)
    masked = g.Where(hidden(queries, keys), hiding, scores(g, query, key, depth))
    return g, g.MatMul(g.Softmax(masked), value)
