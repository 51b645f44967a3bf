"""Seeded codes and scales, and a MatMulNBits node with its exact result."""

import numpy as np

from support.graphs import Case, Weight, microsoft, whole
from support.sessions import Array


def codes(*shape: int, dtype: str = "uint8", seed: int = 0) -> Array:
    """Over the type's whole range."""
    limits = np.iinfo(dtype)
    return np.asarray(np.random.default_rng([seed, *shape]).integers(limits.min, limits.max + 1, shape), dtype)


def scales(*shape: int, dtype: str = "float32", near: float = 0.02, seed: int = 0) -> Array:
    return np.asarray(np.random.default_rng([seed, *shape]).uniform(near / 2, near * 2, shape), dtype)


def unpacked(packed: Array, bits: int) -> Array:
    parts = packed[..., None] >> np.arange(0, 8, bits) & (2**bits - 1)
    return parts.reshape(*packed.shape[:-1], -1)


def matmul_nbits(a: Array, n: int, bits: int, block: int, zero_points: str = "none", has_bias: bool = False) -> Case:
    """With whole activations and scales that are powers of two, the sums are exact."""
    k = a.shape[-1]
    blocks = -(-k // block)
    packed = codes(n, blocks, block * bits // 8)
    scale = (2.0 ** -np.random.default_rng(0).integers(3, 6, (n, blocks))).astype(a.dtype)
    given = {
        "none": None,
        "packed": codes(n, -(-blocks * bits // 8)),
        "real": whole(n, blocks, dtype=a.dtype.name) + 2,
    }[zero_points]
    offset = 2 ** (bits - 1) if given is None else given if zero_points == "real" else unpacked(given, bits)[:, :blocks]
    weights = (unpacked(packed, bits) - np.float64(offset)[..., None]) * scale[..., None]
    bias = whole(n, dtype=a.dtype.name)
    expected = (a @ weights.reshape(n, -1)[:, :k].T + bias * has_bias).astype(a.dtype)
    operands = [packed, scale, given, None, bias if has_bias else None]
    settings = {"K": k, "N": n, "bits": bits, "block_size": block}
    return microsoft(
        "MatMulNBits", a, *(x if x is None else Weight(x) for x in operands), **settings, expected=expected
    )
