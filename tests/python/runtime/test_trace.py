"""The journal, which `pumice explain` and `pumice profile` read."""

import itertools

import numpy as np
import pytest

from support.sessions import ADD, CPU_ONLY, floats, journalled, model, parse

LAYERS = parse(f"""
    layers (float[n, 2] x) => (float[n, 3] y) <float[2, 3] w = {{1, 2, 3, 4, 5, 6}}> {{
        product = MatMul(x, w)
        positive = Relu(product)
        soft = Softmax<axis = 0>(positive)
        y = {CPU_ONLY}(soft)
    }}""")
LAYERS.graph.node[0].name = 'a "quoted"\nnäme'


def test_it_tells_what_runs_where_and_in_which_memory():
    session, journal = journalled(LAYERS.SerializeToString())
    for _ in range(2):
        session.run(None, {"x": np.ones((5, 2), np.float32)})
    contents = journal.read()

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
    assert journal.read()["runs"] == []


def test_timed_runs_give_the_same_results_and_a_time_for_each_dispatch():
    session, journal = journalled(LAYERS.SerializeToString())
    inputs = {"x": floats(1, -2, 3, 0.5).reshape(2, 2)}
    expected = session.run(None, inputs)
    journal.record(times=True)
    np.testing.assert_array_equal(session.run(None, inputs), expected)
    ends = journal.read()["runs"][1]["dispatch_ends_us"]
    assert len(ends) == 2 and all(a <= b for a, b in itertools.pairwise([0, *ends]))


def test_a_value_that_is_read_back_starts_a_stage():
    session, journal = journalled(model("find (float[n] x) => (int64[1, m] y) { y = NonZero(x) }"))
    session.run(None, {"x": floats(1, 0, 2)})
    assert [program["stage"] for program in journal.read()["programs"]] == [0, 1]


def test_it_ends_with_its_session():
    session, journal = journalled(ADD)
    del session
    with pytest.raises(ValueError, match="no open session"):
        journal.read()
