"""`pumice check`, and its search for the first node that diverges."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime_ep_pumice
import pytest
from onnxruntime_ep_pumice._cli.compare import compare

from support.command import plant_fault, save, save_layers, spawn, weight
from support.sessions import floats
from support.systems import IS_WINDOWS

pytestmark = pytest.mark.smoke

needs_fp16 = pytest.mark.skipif(onnxruntime_ep_pumice.devices()[0].ep_metadata["float16"] != "1", reason="needs fp16")
# Shaders for matrix units take a software driver long to compile, and change nothing here.
FP16 = ["--precision", "fp16", "--option", "disable_metacommands=1"]


def save_overflow():
    """`large` passes 65,504, but only in a register. What is stored in fp16 is `positive`."""
    text = """overflow (float[batch, 8] x) => (float[batch, 8] y) <float gain = {60000}> {
        first = MatMul(x, w)
        bent = Tanh(first)
        second = MatMul(bent, w)
        large = Mul(second, gain)
        positive = Abs(large)
        third = MatMul(positive, small)
        y = Add(third, bent)
    }"""
    return save(text, w=weight(8, 8), small=weight(8, 8, scale=1e-3))


def names(group):
    return [node["name"] for node in group["nodes"]]


def test_a_model_that_matches(pumice):
    result = pumice("check", save_layers(), "--dim", "batch=7", "--json")
    assert (result.status, result.json["matches"], result.json["divergence"]) == (0, True, None)
    assert result.json["outputs"]["y"]["error"] < 1e-5
    assert "matches the CPU provider" in pumice("check", save_overflow()).text


@needs_fp16
def test_it_shows_what_an_overflow_made_wide(pumice):
    result = spawn("check", save_overflow(), "--dim", "batch=8", *FP16)
    assert "matches the CPU provider" in result.text
    assert "Kept wide because" in result.text and "overflowed" in result.text
    assert pumice("check", "model.onnx", "--json").json["kept_wide"] == []


@needs_fp16
@pytest.mark.parametrize("verb", ["check", "explain"])
def test_what_is_kept_wide_is_grouped_by_reason(pumice, verb):
    np.save("x.npy", weight(2, 4, scale=1e6))
    groups = pumice(verb, save_layers(), "-i", "x.npy", *FP16, "--json").json["kept_wide"]
    assert any("overflowed" in group["reason"] for group in groups)
    lines = pumice(verb, "model.onnx", "-i", "x.npy", *FP16).text.splitlines()
    for group in groups:
        (line,) = (line for line in lines if group["reason"] in line)
        assert int(line.split()[0]) == len(set(names(group))) and names(group)[0] in line


@needs_fp16
def test_explain_counts_the_gemms_in_fp16(pumice):
    text = pumice("explain", save_layers(), "--dim", "batch=64", *FP16).text
    assert "In fp16: 2 of 2 products" in text and "Kept wide" not in text


@needs_fp16
def test_an_overflow_in_a_float16_model(pumice):
    text = """half (float16[batch, 8] x) => (float16[batch, 8] y) {
        positive = Abs(x)
        large = MatMul(positive, w)
        y = MatMul(large, small)
    }"""
    save(text, w=np.full((8, 8), 30000, np.float16), small=np.full((8, 8), 1e-3, np.float16))
    result = pumice("check", "model.onnx", "--option", "disable_metacommands=1", "--json")
    assert (result.status, result.json["divergence"]["node"]["name"]) == (1, "make_large")
    assert result.json["divergence"]["overflow"]["tensor"] == "large"


@needs_fp16
def test_rounding_is_not_called_an_overflow(pumice):
    assert pumice("check", save_layers(), *FP16).status == 0
    result = pumice("check", "model.onnx", *FP16, "--tolerance", "1e-5", "--json")
    assert (result.status, result.json["divergence"]["overflow"]) == (1, None)
    assert result.json["divergence"]["node"]["name"] == "make_hidden"


def test_a_fault_that_needs_two_nodes_together(pumice, monkeypatch):
    """Stands in for a wrong fusion: Cos becomes Sin, but only where Pumice also has the Neg before it."""
    text = """tangle (float[n, 4] x) => (float[n, 4] y, float[4] fixed) {
        y = Add(chosen, a)
        fixed = Exp(w)
        a = Mul(x, fixed)
        parts = SplitToSequence(a)
        b = ConcatFromSequence<axis = 0>(parts)
        c = Neg(b)
        d = Cos(c)
        total = ReduceSum<keepdims = 0>(x)
        always = Equal(total, total)
        chosen = If(always) <
            then_branch = yes () => (float[n, 4] p) { p = Add(d, fixed) },
            else_branch = no () => (float[n, 4] q) { q = Neg(x) }
        >
    }"""
    # As in the hub's cache, the weights are external and both files are links.
    for directory in ("blobs", "snapshot"):
        Path(directory).mkdir()
    model = onnx.load(save(text, w=weight(4)))
    onnx.save(model, "blobs/model.onnx", save_as_external_data=True, location="data", size_threshold=0)
    for file in ("model.onnx", "data"):
        if IS_WINDOWS:  # There a link takes a privilege, and the hub does without.
            Path("blobs", file).rename(Path("snapshot", file))
        else:
            Path("snapshot", file).symlink_to(Path("..", "blobs", file))
    assert pumice("check", "snapshot/model.onnx").status == 0

    def spoil(nodes):
        if {"make_c", "make_d"} <= nodes.keys():
            nodes["make_d"].op_type = "Sin"

    plant_fault(monkeypatch, spoil)
    result = pumice("check", "snapshot/model.onnx", "--dim", "n=3", "--json").json
    assert [output["problem"] is None for output in result["outputs"].values()] == [False, True]
    assert (result["verdict"]["off"], result["divergence"]["node"]["name"]) == ("pumice", "make_d")
    assert [node["name"] for node in result["divergence"]["window"]] == ["make_c", "make_d"]


def test_a_random_model_cannot_be_checked(pumice):
    save("f (float[n] x) => (float[n] y, float[n] noise) { y = Tanh(x) noise = RandomNormalLike(x) }")
    assert "the model is random" in pumice("check", "model.onnx", "--dim", "n=999", "--tolerance", 0).error


@pytest.mark.parametrize(
    ("actual", "expected", "matches"),
    [
        (floats(1, 1e-7), floats(1, 0), True),
        (floats(np.nan, np.inf, 1), floats(np.nan, np.inf, 1), True),
        (floats(), floats(), True),
        (np.array([1e300, 1.0001e300]), np.array([1e300, 1e300]), True),
        (np.array([1e300, 2e300]), np.array([1e300, 1e300]), False),
        (floats(-3e38, 2), floats(-3e38, 1), False),
        (floats(2e-20), floats(1e-20), False),
        (floats(np.nan, 1), floats(1, 1), False),
        (floats(-np.inf), floats(np.inf), False),
        (floats(1), floats(np.nan), False),
        (floats(1, 1), floats(1), False),
        (np.array([2**60 + 1]), np.array([2**60]), False),
    ],
)
def test_what_counts_as_a_match(actual, expected, matches):
    assert (compare(actual, expected, 1e-3).problem is None) == matches
