"""The ways in which an attention kernel divides its keys, where some threads get no key or only masked ones."""

import math
import re

import numpy as np
import pytest
from onnxruntime_ep_pumice._trace import Record

from support.attention import LOWEST, TOLERANCES, hidden, masked_attention, operands
from support.devices import on_devices
from support.graphs import INF, assert_close, reference
from support.plans import dispatches_of, plan_of
from support.sessions import gpu_only, traced


def check_both_masks(precision: str, *sizes: int) -> Record:
    """Returns the dispatch."""
    for hiding in (-INF, LOWEST):
        g, output = masked_attention(*sizes, hiding)
        g.check(output, tolerance=TOLERANCES[precision], free=[False], precision=precision)
    (dispatch,) = dispatches_of(plan_of(g, output, precision=precision), "attention")
    return dispatch


@pytest.mark.parametrize(
    ("device", "precision"),
    [("many_units", "fp32"), ("no_mma_layout,many_units", "fp16"), ("emulated_mma,many_units", "fp16")],
    indirect=["device"],
)
def test_flash_decoding_splits_a_growing_number_of_keys(precision: str) -> None:
    g, output = masked_attention(2, 3, 5, 8, 24, -INF)
    source = g.model(output, {"x0": [2, 2, "keys", 8], "x2": [3, "keys"], "x3": [2, 2, "keys", 24]})
    session, trace = traced(source, gpu_only(), precision=precision)
    splits = []
    for keys in (5, 70, 1100, 5000):
        query, key, value = operands(3, keys, 8, 24)
        mask = hidden(3, keys)
        mask[2] = np.arange(keys) % 3 == 1
        inputs = {"x0": key, "x1": query, "x2": mask, "x3": value}
        assert_close(session.run(None, inputs), reference(source, inputs), TOLERANCES[precision])
        (dispatch,) = dispatches_of(trace.read()["programs"][0], "attention")
        assert "decoding" in dispatch["variant"]
        # Each of the 4 heads has 3 queries, which a workgroup may take together.
        queries = int(re.search(r"queries=(\d+)", dispatch["variant"])[1])
        splits.append(dispatch["groups"] / (4 * math.ceil(3 / queries)))
    assert splits[0] == 1 < splits[-1]


@on_devices("emulated_mma,many_units")
@pytest.mark.parametrize(("keys", "slices"), [(33, 2), (150, 4)])
def test_the_subgroups_of_an_mma_block_divide_its_keys(keys: int, slices: int) -> None:
    variant = check_both_masks("fp16", 1, 19, keys, 8, 24)["variant"]
    assert {"mma", f"key_slices={slices}"} <= set(variant.split())


@on_devices("many_units", "minimum_limits,many_units")
def test_single_precision_takes_several_blocks() -> None:
    sizes = [(1, 19, 9, 8), (1, 19, 150, 24), (1, 35, 35, 72), (40, 130, 33, 8)]
    variants = {check_both_masks("fp32", *size, 20)["variant"] for size in sizes}
    assert len(variants) > 1 and all("simt" in variant for variant in variants)
