"""A program serves only the runs that a fresh session would have built it for, so earlier runs change no bit."""

import numpy as np
import pytest

from support.graphs import Graph, assert_runs_match, counted, normal, on_gpu, whole


@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 40_000), (40_000, 2), (300, 300)],
        [(9000, 3, 2), (3, 9000, 2), (2, 3, 9000), (3, 4, 31 * 200), (50, 60, 70)],
    ],
    ids=["rank 2", "rank 3"],
)
def test_the_parts_of_a_long_sum(shapes):
    g = Graph()
    source = g.model(g.ReduceSum(normal(*shapes[0]), keepdims=0), True)
    session = on_gpu(source)
    for shape in shapes:
        inputs = {"x0": normal(*shape)}
        assert session.run(None, inputs) == on_gpu(source).run(None, inputs)


def programs_for(source, *runs):
    session = on_gpu(source)
    with counted() as growth:
        assert_runs_match(session, source, *runs)
    return growth["programs_built"]


def test_images_of_ordinary_sizes_share_a_cut():
    g = Graph()
    source = g.model(g.ReduceSum(whole(1, 2, 3, 4), [2, 3]), True)
    assert programs_for(source, *([whole(1, 2, *size)] for size in [(200, 300), (320, 180), (48, 960)])) == 1


@pytest.mark.parametrize("stretched", [(1, 5), (5, 1)])
def test_sizes_that_are_both_1_are_equal_and_not_stretched(stretched):
    g = Graph()
    source = g.model(g.Add(whole(2), whole(2)), True)
    assert programs_for(source, *([whole(a), whole(b)] for a, b in [(1, 1), (5, 5)])) == 1
    assert programs_for(source, *([whole(a), whole(b)] for a, b in [stretched, (1, 1)])) == 2


def test_a_stretched_size_that_a_later_node_fixes():
    g = Graph()
    x = g.name(whole(2))
    source = g.model([g.Add(x, whole(2)), g.Squeeze(x, [0])], True)
    assert programs_for(source, *([whole(1), whole(n)] for n in (5, 1))) == 2


def test_a_list_that_is_short_enough_for_the_host_to_read():
    """A long list is left to the device, which takes a second stage."""
    g = Graph()
    sizes = g.Slice(np.full(2, 3), [0], [1])
    source = g.model(g.Expand(whole(1), g.Reshape(sizes, [1])), True)
    long, short = ([np.full(n, 3), whole(1)] for n in (1000, 10))
    assert programs_for(source, long, short) == programs_for(source, long) + programs_for(source, short)
