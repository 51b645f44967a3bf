"""Concats whose inputs are stored straight into their results. Whole numbers keep every sum exact."""

import numpy as np
import pytest

from support.graphs import EXACT, Graph, Weight, assert_runs_match, on_gpu, whole
from support.plans import dispatches_of, plan_of

FREE_IMAGE = {"x0": ["n", 8, "height", "width"]}


def conv(g: Graph, x: object, inputs: int, outputs: int, side: int = 1) -> str:
    weights = whole(outputs, inputs, side, side, seed=len(g.nodes), most=1)
    return g.Clip(g.Conv(x, Weight(weights), pads=[side // 2] * 4), -2.0, 2.0)


def image() -> np.ndarray:
    return whole(2, 8, 5, 7)


def copies(g: Graph, outputs: str | list[str], **options: object) -> int:
    """Also checks the results."""
    g.check(outputs, tolerance=EXACT, free=[False], **options)
    return len(dispatches_of(plan_of(g, outputs, **options), "map"))


def dense_block(g: Graph, is_nested: bool) -> str:
    layers = [conv(g, image(), 8, 16)]
    joined = layers[0]
    for channels in (16, 24, 32):
        layers.append(conv(g, joined, channels, 8, side=3 if channels == 24 else 1))
        joined = g.Concat(*([joined, layers[-1]] if is_nested else layers), axis=1)
    return g.Add(conv(g, joined, 40, 16), layers[0])


@pytest.mark.parametrize(("is_nested", "precision"), [(False, "fp16"), (True, "fp32")])
def test_a_dense_block_copies_nothing(is_nested: bool, precision: str) -> None:
    g = Graph()
    assert copies(g, dense_block(g, is_nested), precision=precision) == 0


def test_free_sizes() -> None:
    g = Graph()
    source = g.model(dense_block(g, False), FREE_IMAGE)
    assert_runs_match(on_gpu(source), source, *([whole(n, 8, *size)] for n, *size in [(1, 3, 3), (2, 1, 9), (0, 2, 2)]))


def test_branches_still_run_side_by_side() -> None:
    g = Graph()
    x = conv(g, image(), 8, 8)
    short, long = conv(g, x, 8, 8), conv(g, conv(g, x, 8, 16), 16, 8)
    y = conv(g, g.Concat(long, short, conv(g, x, 8, 24), axis=1), 40, 8)
    assert copies(g, y) == 0
    assert [each["level"] for each in plan_of(g, y)["dispatches"]] == [0, 1, 1, 1, 2, 3]


def test_the_halves_of_a_split_are_one_part() -> None:
    """As in YOLO's C2f."""
    g = Graph()
    left, right = g.Split(conv(g, image(), 8, 16), axis=1, num_outputs=2, outputs=2)
    assert copies(g, conv(g, g.Concat(left, right, g.Add(conv(g, right, 8, 8), right), axis=1), 24, 8)) == 0


def test_only_the_parts_that_cannot_move_are_copied() -> None:
    g = Graph()
    x = conv(g, image(), 8, 8)
    enlarged = g.Expand(conv(g, whole(2, 8, 5, 1), 8, 8), [2, 8, 5, 7])
    shared = g.Concat(x, conv(g, x, 8, 8), enlarged, axis=1)
    other = g.Concat(conv(g, x, 8, 8), x, axis=1)
    assert copies(g, [conv(g, shared, 24, 8), conv(g, other, 16, 8)]) == 2  # Of `x` once, and of `enlarged`.


def test_neighbours_that_cannot_move_are_one_copy() -> None:
    g = Graph()
    product = g.MatMul(whole(8, 16), Weight(whole(16, 16)))
    assert copies(g, g.Concat(whole(8, 8), whole(8, 24), g.Neg(whole(8, 8, seed=1)), product, axis=1)) == 1


def test_parts_that_would_break_vectors_stay_apart() -> None:
    g = Graph()
    x = g.name(image())
    assert copies(g, conv(g, g.Concat(conv(g, x, 8, 8), conv(g, x, 8, 3), axis=1), 11, 8)) == 1


@pytest.mark.parametrize("axis", [0, 1])
def test_an_output_with_a_part_that_is_read_again(axis: int) -> None:
    g = Graph()
    first = g.Relu(g.MatMul(whole(8, 16), Weight(whole(16, 16))))
    second = g.MatMul(first, Weight(whole(16, 16, seed=1)))
    assert copies(g, g.Concat(second, first, axis=axis)) == 0


def test_a_part_that_vanishes_in_fp16_is_widened() -> None:
    g = Graph()
    x = g.name(whole(8, 16))
    tiny = g.Mul(g.MatMul(x, Weight(whole(16, 16))), 2.0**-30)
    joined = g.Concat(tiny, g.Relu(g.MatMul(x, Weight(whole(16, 16, seed=1)))), axis=1)
    magnifying = np.concatenate([whole(16, 8) * np.float32(2**30), np.zeros((16, 8), np.float32)])
    g.check(g.MatMul(joined, Weight(magnifying)), tolerance=EXACT, free=[False], precision="fp16")
