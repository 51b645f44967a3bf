"""Attention skips the blocks of keys that a mask hides. NaNs among those keys' values show that it never reads them."""

import numpy as np
import pytest

from support.attention import LOWEST, TOLERANCES, scores
from support.devices import COOPMAT, DEFAULT, on_devices
from support.graphs import INF, NAN, Graph, Weight, assert_close, normal, on_gpu, reference
from support.plans import dispatches_of, plan_of
from support.sessions import Array

QUERIES, KEYS, HEAD = 20, 1100, 8  # Fewer queries would get the decoding kernel.
UNSEEN = np.r_[:256, 1024:KEYS]  # Whole blocks, for every variant but decoding's.


def window(queries: int) -> Array:
    """Each query sees 40 keys, further on than those of the query before."""
    first = np.linspace(500, 700, queries, dtype=int)[:, None]
    return (np.arange(KEYS) < first) | (np.arange(KEYS) >= first + 40)


def attend(g: Graph, queries: int, mask, dtype: str = "float32", keys: int = KEYS) -> tuple[str, Array]:
    query, key, value = (normal(1, 2, n, HEAD, seed=i, dtype=dtype) for i, n in enumerate([queries, keys, keys]))
    products = g.MatMul(query, g.Transpose(key, perm=[0, 1, 3, 2]))
    return g.MatMul(g.Softmax(mask(products)), value), value


def check(g: Graph, output: str, value: Array, unseen: Array, precision: str = "fp32", free: object = False) -> None:
    source = g.model(output, free)
    expected = reference(source, g.inputs)
    value[:, :, unseen] = NAN
    tolerance = TOLERANCES["fp16" if value.dtype == np.float16 else precision]
    assert_close(on_gpu(source, precision=precision).run(None, g.inputs), expected, tolerance)


@on_devices(DEFAULT, "emulated_mma", COOPMAT, "no_matrix")
def test_each_kernel_skips_what_a_tensor_hides() -> None:
    g = Graph()
    output, value = attend(g, 70, lambda x: g.Add(x, window(70) * np.float32(LOWEST)))
    check(g, output, value, UNSEEN, "fp16")


MASKS = {
    "constant": lambda g, x: g.Add(x, Weight(np.where(window(QUERIES), -INF, 0).astype(np.float32))),
    "replacing": lambda g, x: g.Where(window(QUERIES), LOWEST, g.Mul(x, 0.5)),
    "scaled": lambda g, x: g.Div(g.Sub(x, g.Mul(g.Cast(window(QUERIES), to=1), 1e38)), 2.0),
}


@pytest.mark.parametrize("name", MASKS)
def test_ways_to_write_a_mask(name: str) -> None:
    g = Graph()
    check(g, *attend(g, QUERIES, lambda x: MASKS[name](g, x)), UNSEEN)


def test_the_mask_of_a_float16_model() -> None:
    g = Graph()
    output, value = attend(g, QUERIES, lambda x: g.Add(x, window(QUERIES) * np.float16(-65504)), "float16")
    check(g, output, value, UNSEEN)


def test_one_query_with_free_lengths() -> None:
    g = Graph()
    output, value = attend(g, 1, lambda x: g.Add(x, (np.arange(4200) >= 30) * np.float32(LOWEST)), keys=4200)
    keys = [1, 2, "keys", HEAD]
    check(g, output, value, np.r_[2048:4200], free={"x1": keys, "x2": ["keys"], "x3": keys})


@pytest.mark.parametrize("fill", [LOWEST, -INF])
def test_a_row_that_is_masked_throughout_keeps_all_of_its_keys(fill: float) -> None:
    is_hidden = window(QUERIES)
    is_hidden[4] = True
    g = Graph()
    check(g, *attend(g, QUERIES, lambda x: g.Add(x, np.where(is_hidden, fill, 0).astype(np.float32))), np.r_[:0])


def test_a_finite_penalty_that_a_score_outweighs_hides_nothing() -> None:
    g = Graph()
    check(g, *attend(g, QUERIES, lambda x: g.Add(g.Mul(x, 1e6), window(QUERIES) * np.float32(-1e5))), np.r_[:0])


def test_layers_share_one_search_and_a_bias_of_each_head_gets_none() -> None:
    g = Graph()
    mask, x = g.name(window(KEYS)[:300, :300] * np.float32(LOWEST)), g.name(normal(1, 2, 300, HEAD))
    for bias in (mask, mask, normal(1, 2, 300, 300)):
        x = g.MatMul(g.Softmax(g.Add(scores(g, x, x, HEAD), bias)), x)
    program = plan_of(g, x)
    assert (len(dispatches_of(program, "attention")), len(dispatches_of(program, "reduce"))) == (3, 1)
