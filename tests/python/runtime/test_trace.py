"""The trace, which `pumice explain` and `pumice profile` read."""

import itertools

import numpy as np
import onnxruntime as ort
import pytest
from onnxruntime_ep_pumice._trace import ALL_VARIANTS

from support.sessions import ADD, CPU_ONLY, floats, model, parse, traced

LAYERS = parse(f"""
    layers (float[n, 2] x) => (float[n, 3] y) <float[2, 3] w = {{1, 2, 3, 4, 5, 6}}> {{
        product = MatMul(x, w)
        positive = Relu(product)
        soft = Softmax<axis = 0>(positive)
        y = {CPU_ONLY}(soft)
    }}""")
LAYERS.graph.node[0].name = 'a "quoted"\nnäme'


def test_it_tells_what_runs_where_and_in_which_memory():
    session, trace = traced(LAYERS.SerializeToString())
    for _ in range(2):
        session.run(None, {"x": np.ones((5, 2), np.float32)})
    contents = trace.read()

    assert contents["opening_us"] > 0
    (partition,) = contents["partitions"]
    assert [node["op"] for node in partition["nodes"]] == ["MatMul", "Relu", "Softmax"]
    assert partition["nodes"][0]["name"] == 'a "quoted"\nnäme'
    (declined,) = contents["declined"]
    assert declined["op"] == "Binarizer" and declined["reason"]

    (program,) = contents["programs"]
    assert program["input_shapes"] == [[5, 2]]
    product, softmax = program["dispatches"]
    assert sorted(product["nodes"] + softmax["nodes"]) == sorted(node["label"] for node in partition["nodes"])
    assert (product["primitive"], product["flops"], softmax["primitive"]) == ("contract", 2 * 5 * 3 * 2, "reduce")
    (tensor,) = program["intermediates"]
    assert (tensor["producer"], tensor["shape"], tensor["bytes"]) == (0, [5, 3], 60)
    assert (tensor["first_level"], tensor["last_level"]) == (product["level"], softmax["level"])
    assert tensor["offset"] + tensor["bytes"] <= program["arena_bytes"]
    assert program["weight_bytes"] >= 24

    assert [(run["program"], run["dispatch_ends_us"]) for run in contents["runs"]] == [(0, [])] * 2
    assert trace.read()["runs"] == []


def test_timed_runs_give_the_same_results_and_a_time_for_each_dispatch():
    session, trace = traced(LAYERS.SerializeToString())
    inputs = {"x": floats(1, -2, 3, 0.5).reshape(2, 2)}
    expected = session.run(None, inputs)
    trace.record(times=True)
    np.testing.assert_array_equal(session.run(None, inputs), expected)
    ends = trace.read()["runs"][1]["dispatch_ends_us"]
    assert len(ends) == 2 and all(a <= b for a, b in itertools.pairwise([0, *ends]))


def test_a_value_that_is_read_back_starts_a_stage():
    session, trace = traced(model("find (float[n] x) => (int64[1, m] y) { y = NonZero(x) }"))
    session.run(None, {"x": floats(1, 0, 2)})
    assert [program["stage"] for program in trace.read()["programs"]] == [0, 1]


def test_it_ends_with_its_session():
    session, trace = traced(ADD)
    del session
    with pytest.raises(ValueError, match="no open session"):
        trace.read()


PRODUCT = model("product (float[40, 24] a, float[24, 40] b) => (float[40, 40] y) { y = MatMul(a, b) }")
FACTORS = {
    name: np.random.default_rng(0).standard_normal(shape, np.float32)
    for name, shape in [("a", (40, 24)), ("b", (24, 40))]
}


def product_with(entries, **recorded):
    """Checks the product in a session with these config entries. Returns its trace."""
    options = ort.SessionOptions()
    for key, value in entries.items():
        options.add_session_config_entry(f"pumice.debug.{key}", value)
    session, trace = traced(PRODUCT, options)
    trace.record(**recorded)
    np.testing.assert_allclose(session.run(None, FACTORS)[0], FACTORS["a"] @ FACTORS["b"], atol=1e-5)
    return trace.read()


def only_dispatch(contents):
    (program,) = contents["programs"]
    (dispatch,) = program["dispatches"]
    return dispatch


def test_a_variant_that_it_lists_can_be_forced():
    usual = only_dispatch(product_with({}, variants=ALL_VARIANTS))
    labels = [variant["variant"] for variant in usual["variants"]]
    assert labels[0] == usual["variant"] and len(set(labels)) == len(labels) > 1
    forced = only_dispatch(product_with({"variant": labels[-1]}))
    assert (forced["variant"], forced["groups"]) == (labels[-1], usual["variants"][-1]["groups"])
    assert "variants" not in forced


def test_timed_variants_carry_what_fitting_a_cost_model_needs():
    dispatch = only_dispatch(product_with({}, variants=2, variant_times=True))
    assert (dispatch["kept"], dispatch["reduced"], len(dispatch["variants"])) == ([1, 40, 40], [24], 2)
    for variant in dispatch["variants"]:
        assert variant["family"] == "gemm" and variant["microseconds"] > 0
        assert variant["cost"]["estimate"] > 0 and any(variant["cost"]["counts"].values())


def test_a_session_can_restrict_its_own_device():
    device = product_with({"device": "no_subgroups,few_units"})["device"]
    assert (device["subgroup_size"], device["matrix"], device["compute_units"]) == (0, None, 2)
    assert product_with({"device": "many_units"})["device"]["compute_units"] == 128
    with pytest.raises(Exception, match="no restriction of a device is named 'no_wheels'"):
        product_with({"device": "no_wheels"})
