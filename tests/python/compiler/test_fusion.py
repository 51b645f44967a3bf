"""Small graphs on which a pass could mix values up."""

from collections.abc import Callable

import numpy as np
import pytest
from onnx import numpy_helper

from support.graphs import EXACT, Graph, Weight, counting, int64s, whole


def an_output_is_read_later(g: Graph) -> list[str]:
    product = g.MatMul(whole(5, 4), Weight(whole(4, 6)))
    return [g.Add(g.Relu(product), product), product, g.Identity(product), g.Transpose(product)]


def parts_are_used_out_of_order(g: Graph) -> list[str]:
    a, _, c = g.Split(g.Abs(whole(4, 9)), [3, 3, 3], axis=1, outputs=3)
    return [c, g.Sub(c, a), a]


def a_product_meets_its_own_transpose(g: Graph) -> list[str]:
    product = g.MatMul(whole(6, 4), whole(4, 6))
    return [g.Sub(product, g.Transpose(product))]


def a_row_statistic_is_read_down_the_columns(g: Graph) -> list[str]:
    x = g.name(whole(6, 6))
    return [g.Sub(x, g.ReduceSum(x, [1], keepdims=0))]


def each_statistic_depends_on_the_last(g: Graph) -> list[str]:
    x = g.name(whole(5, 12))
    for op in ("ReduceSum", "ReduceMax", "ReduceMin"):
        x = g.Abs(g.Sub(x, g.add(op, g.Mul(x, 2.0), [1])))
    return [x, g.ReduceSum(g.Mul(x, g.ReduceMax(x, [0])), [0])]


def a_result_is_an_index(g: Graph) -> list[str]:
    product = g.Cast(g.MatMul(whole(5, 2, most=1), whole(2, 3, most=1)), to=7)
    return [g.Gather(counting(3), product), g.Gather(counting(4), g.ReduceMax(whole(7, 5, dtype="int64"), [1]))]


def folded_weights_differ_only_in_their_formula(g: Graph) -> list[str]:
    x, w = g.name(whole(3, 9, 9)), g.name(Weight(whole(9, 9, seed=1)))
    forms = [w, g.Transpose(w), g.Neg(w), g.ReduceMax(w, [0]), g.ReduceMin(w, [0]), g.ReduceMin(w, [1])]
    return [g.Add(x, form) for form in forms]


def a_convolution_of_constants(g: Graph) -> list[str]:
    folded = g.Conv(Weight(whole(1, 3, 5, 5)), Weight(whole(2, 3, 3, 3)))
    return [g.Add(whole(1, 2, 3, 3), folded)]


def a_convolution_of_channels_padded_with_zeros(g: Graph) -> list[str]:
    padded = g.Concat(whole(1, 3, 5, 5), g.ConstantOfShape([1, 2, 5, 5]), axis=1)
    return [g.Conv(padded, Weight(whole(2, 5, 3, 3)), pads=[1] * 4)]


def a_product_with_a_filled_operand(g: Graph) -> list[str]:
    twos = g.ConstantOfShape([5, 5], value=numpy_helper.from_array(np.float32([2])))
    return [g.MatMul(whole(5, 5), twos), g.MatMul(twos, whole(5, 5)), g.MatMul(twos, twos)]


def both_operands_are_scaled(g: Graph) -> list[str]:
    x = g.Mul(whole(5, 5), 0.5)
    return [g.Gemm(x, g.Div(whole(5, 5, seed=1), 4.0), x), g.MatMul(x, x)]


def a_gather_inside_a_concat(g: Graph) -> list[str]:
    """Past its own piece, the Gather would find an index out of range."""
    indices = g.Slice(int64s(1, 0, 99, 99), [0], [2])
    return [g.Concat(g.Gather(counting(2, 40), indices), counting(2, 40), axis=0)]


def a_long_chain(g: Graph) -> list[str]:
    a, b = g.name(whole(7)), g.name(whole(7, seed=1))
    for _ in range(150):
        a, b = b, g.Sub(g.Abs(b), a)
    return [b]


def a_long_chain_of_views(g: Graph) -> list[str]:
    x = g.name(counting(210))
    for size in (2, 3, 5, 7, 6, 35, 10, 21, 14, 15) * 2:
        x = g.Transpose(g.Reshape(x, [size, -1]))
    return [x]


GRAPHS = [
    an_output_is_read_later,
    parts_are_used_out_of_order,
    a_product_meets_its_own_transpose,
    a_row_statistic_is_read_down_the_columns,
    each_statistic_depends_on_the_last,
    a_result_is_an_index,
    folded_weights_differ_only_in_their_formula,
    a_convolution_of_constants,
    a_convolution_of_channels_padded_with_zeros,
    a_product_with_a_filled_operand,
    both_operands_are_scaled,
    a_gather_inside_a_concat,
    a_long_chain,
    a_long_chain_of_views,
]


@pytest.mark.parametrize("build", GRAPHS)
def test_fused(build: Callable[[Graph], list[str]]) -> None:
    g = Graph()
    g.check(build(g), tolerance=EXACT)


@pytest.mark.parametrize("build", GRAPHS[:8])
def test_unfused(build: Callable[[Graph], list[str]]) -> None:
    g = Graph()
    g.check(build(g), tolerance=EXACT, free=[False], disable_graph_fusion=True)
