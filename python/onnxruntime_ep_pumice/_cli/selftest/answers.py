"""The values that the checks feed, and their known answers by NumPy. Floats arrive here as float64."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.random import Generator

from ..signature import Array

Shape = tuple[int, ...]
Type = np.dtype[Any]


def whole(random: Generator, shape: Shape, dtype: Type) -> Array:
    """Integers take their whole range. Floats are whole numbers whose sums are exact in fp32, but not in fp16."""
    if dtype.kind in "iu":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return random.integers(-30, 30, shape, endpoint=True)


def small(random: Generator, shape: Shape, _: Type) -> Array:
    """Also indices into an axis of three or more."""
    return random.integers(-3, 3, shape)


def signs(random: Generator, shape: Shape, _: Type) -> Array:
    return random.integers(-1, 1, shape, endpoint=True)


def far_from_one(random: Generator, shape: Shape, dtype: Type) -> Array:
    """Small whole numbers, with a third of the rows scaled by 2^-24 and a third by 2^13. All are exact in fp16."""
    thirds = 3 * np.arange(shape[0]) // shape[0]
    return np.asarray(small(random, shape, dtype) * np.exp2([-24.0, 0, 13])[thirds, None])


def quarters(random: Generator, shape: Shape, dtype: Type) -> Array:
    return small(random, shape, dtype) * 0.75


def positive(random: Generator, shape: Shape, _: Type) -> Array:
    """Whole numbers whose products are exact in fp32."""
    return random.integers(1, 4096, shape)


def normal(random: Generator, shape: Shape, _: Type) -> Array:
    return random.standard_normal(shape)


def one_far_ahead(random: Generator, shape: Shape, _: Type) -> Array:
    """Rows whose softmax is exactly a one and zeros."""
    return np.asarray(200 * np.eye(shape[-1])[random.integers(shape[-1], size=shape[:-1])])


def halves(random: Generator, shape: Shape, _: Type) -> Array:
    """Normal values that lose nothing in fp16."""
    return random.standard_normal(shape).astype(np.float16)


def powers_of_two(random: Generator, shape: Shape, _: Type) -> Array:
    return np.exp2(random.integers(-5, -2, shape).astype(np.float64))


def past_float16(random: Generator, shape: Shape, dtype: Type) -> Array:
    """Whole numbers, of which one is too large for fp16."""
    values = whole(random, shape, dtype)
    values.flat[random.integers(values.size)] = 1 << 17
    return values


def special(random: Generator, shape: Shape, _: Type) -> Array:
    return random.choice([np.nan, np.inf, -np.inf, 0, 1, -2], shape)


def with_outliers(random: Generator, shape: Shape, dtype: Type) -> Array:
    """Positive numbers, a few of which are huge, infinite or NaN."""
    values = positive(random, shape, dtype).astype(dtype)
    values.flat[random.choice(values.size, 12)] = 4 * [1e20, np.inf, np.nan]
    return values


def near_ties(random: Generator, shape: Shape, _: Type) -> Array:
    """Floats at the middle between two halves, and next to it. A few are at the edges of fp16's range."""
    below = random.integers(0, 0x7BFF, shape, np.uint16)
    ties = (below.view(np.float16).astype(np.float32) + (below + 1).view(np.float16)) / 2
    ties.flat[:32], ties.flat[32:64] = 65520, 2.0**-25
    nudged = ties.view(np.int32) + random.integers(-1, 2, shape, np.int32)
    return np.asarray(nudged.view(np.float32) * random.choice([-1, 1], shape))


def arithmetic(a: Array, b: Array) -> tuple[Array, ...]:
    return a + b, a * b, np.maximum(a, b), a < b


def unfused(a: Array, b: Array, c: Array) -> tuple[Array, ...]:
    """A driver that fuses the multiply-add, or regroups the sum, gives other bits."""
    a, b, c = (x.astype(np.float32) for x in (a, b, c))
    return a * b + c, (a + b) - a


def exact_inverses(a: Array, b: Array) -> tuple[Array, ...]:
    """A GPU's own division and square root may miss these by a unit in the last place."""
    return a * b / b, np.sqrt(a * a)


def functions(x: Array) -> tuple[Array, ...]:
    return np.exp(x), np.log(np.abs(x)), np.sin(x), np.tanh(x), _sigmoid(x), np.vectorize(math.erf)(x), np.abs(x) ** x


def with_nan(a: Array, b: Array) -> tuple[Array, ...]:
    return *arithmetic(a, b), np.isnan(a - b), np.isinf(a / b), np.maximum(a, 0)


def rounded_to_half(x: Array) -> tuple[Array, ...]:
    return x.astype(np.float16), x.astype(np.float16)


def transposed(x: Array, tail: Array) -> tuple[Array, ...]:
    return x.T, np.concatenate([x, tail], 1)


def sparse_sample(a: Array, b: Array) -> Array:
    rows, columns = np.divmod(np.arange(0, a.size * b.size, 9_999_991), b.size)
    return np.asarray(a[rows, 0] + b[0, columns])


def gathered(table: Array, indices: Array) -> Array:
    return np.asarray(table[indices])


def scattered(x: Array, indices: Array, updates: Array) -> Array:
    y = x.copy()
    np.add.at(y, (indices, np.arange(x.shape[1])), updates)
    return y


def row_statistics(x: Array) -> tuple[Array, ...]:
    return x.sum(1), x.argmax(1)


def column_sums(x: Array) -> Array:
    return np.asarray(x.sum(0))


def row_maxima(x: Array) -> Array:
    return np.asarray(x.max(1))


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
    return np.asarray((x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gain + bias)


def product(a: Array, b: Array) -> Array:
    # A BLAS product of float64s is exact for these integers too, and far quicker than NumPy's own.
    return np.asarray(a.astype(np.float64) @ b.astype(np.float64))


def dense_layer(x: Array, weight: Array, bias: Array) -> Array:
    return np.asarray(np.maximum(x @ weight + bias, 0))


def normed_product(x: Array, first: Array, gain: Array, bias: Array, second: Array) -> Array:
    return product(layer_norm(x @ first, gain, bias), second)


def product_of_norm(x: Array, gain: Array, bias: Array, weight: Array) -> Array:
    return product(layer_norm(x, gain, bias), weight)


def experts(x: Array, logits: Array, first: Array, second: Array) -> Array:
    chosen = logits.argmax(1)
    hidden = np.maximum(np.einsum("tk,tnk->tn", x, first[chosen]), 0)
    return np.asarray(np.einsum("tk,tnk->tn", hidden, second[chosen]))


def quantized_product(x: Array, packed: Array, scales: Array, zero_points: Array) -> Array:
    """MatMulNBits, with codes of four or eight bits."""
    columns, blocks = scales.shape
    bits = 8 * packed[0].size // x.shape[-1]

    def unpacked(array: Array) -> Array:
        return np.asarray(array[..., None] >> np.arange(0, 8, bits) & (1 << bits) - 1).reshape(columns, blocks, -1)

    weight = (unpacked(packed) - unpacked(zero_points)) * scales[..., None]
    return product(x, weight.reshape(columns, -1).T)


def convolution(x: Array, weight: Array) -> Array:
    """3x3, padded by one."""
    return np.asarray(np.einsum("nchwij,mcij->nmhw", _windows(x), weight.astype(np.float64), optimize=True))


def depthwise_then_pooled(x: Array, weight: Array) -> Array:
    y = np.einsum("nchwij,cij->nchw", _windows(x), weight[:, 0])
    return np.asarray(_windows(y, -np.inf).max((-2, -1))[..., ::2, ::2])


def transposed_convolution(x: Array, weight: Array) -> Array:
    """4x4, with a stride of two."""
    batch, _, height, width = x.shape
    y = np.zeros((batch, weight.shape[1], 2 * height + 2, 2 * width + 2))
    for i, j in itertools.product(range(4), repeat=2):
        y[..., i : i + 2 * height : 2, j : j + 2 * width : 2] += np.einsum("nchw,cm->nmhw", x, weight[..., i, j])
    return y


def attention(query: Array, key: Array, value: Array, mask: Array | float = 0) -> Array:
    key, value = (x.repeat(query.shape[1] // x.shape[1], 1) for x in (key, value))
    return product(softmax(query @ key.swapaxes(-1, -2) / math.sqrt(query.shape[-1]) + mask), value)


def causal_attention(query: Array, key: Array, value: Array) -> Array:
    return attention(query, key, value, np.triu(np.full((query.shape[2], key.shape[2]), -np.inf), 1))


def prefix_sums(x: Array) -> Array:
    return x.cumsum(1)


def nonzero(x: Array) -> Array:
    return np.array(x.nonzero())


def top_100(x: Array) -> tuple[Array, ...]:
    order = np.argsort(-x, 1, kind="stable")[:, :100]
    return np.take_along_axis(x, order, 1), order


def recurrence(x: Array, weight: Array, recurrent: Array) -> Array:
    """An LSTM's hidden state after each step."""
    hidden = cell = np.zeros((x.shape[1], recurrent.shape[-1]))
    states = []
    for step in x:
        entry, output, forget, candidate = np.split(step @ weight[0].T + hidden @ recurrent[0].T, 4, 1)
        cell = _sigmoid(forget) * cell + _sigmoid(entry) * np.tanh(candidate)
        hidden = _sigmoid(output) * np.tanh(cell)
        states.append(hidden)
    return np.array(states)[:, None]


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _windows(x: Array, padding: float = 0) -> Array:
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=padding)
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
