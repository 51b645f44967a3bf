import numpy as np
import pytest

from support.graphs import EXACT, INF, Case, Graph, Weight, whole
from support.plans import plan_of


def case(x, w, bias=None, **attributes):
    return Case("ConvTranspose", whole(*x), Weight(whole(*w)), Weight(whole(bias)) if bias else None, **attributes)


CASES = [
    case((2, 8, 3, 4), (8, 8, 2, 2), 8, strides=[2, 2]),
    case((1, 3, 4, 5), (3, 2, 3, 3), opset=7),
    case((1, 3, 4, 5), (3, 5, 4, 3), 5, strides=[2, 3], pads=[1, 0, 2, 1], output_padding=[1, 2]),
    case((1, 4, 7), (4, 3, 3), 6, strides=[3], dilations=[2], group=2),
    case((1, 4, 7), (4, 1, 2), strides=[4], group=4),
    case((1, 2, 2, 3, 2), (2, 3, 2, 3, 2), strides=[2, 1, 2], kernel_shape=[2, 3, 2]),
    case((1, 2, 3, 4), (2, 2, 3, 4), strides=[2, 3], auto_pad="SAME_UPPER"),
    case((1, 2, 3, 4), (2, 2, 3, 4), strides=[2, 3], auto_pad="SAME_LOWER"),
    case((1, 2, 3, 4), (2, 2, 3, 3), strides=[2, 2], auto_pad="VALID"),
    case((1, 2, 3, 3), (2, 2, 3, 3), 2, strides=[3, 2], output_shape=[10, 6]),
    case((1, 2, 0, 3), (2, 3, 3, 2), 3),
    case((1, 4, 0), (4, 1, 3), 2, strides=[2], group=2),
]


@pytest.mark.parametrize("conv", CASES, ids=str)
def test_conv_transpose(conv):
    conv.check(tolerance=EXACT)


@pytest.mark.parametrize("conv", CASES[:3], ids=str)
def test_conv_transpose_in_half_precision(conv):
    conv.check(tolerance=EXACT, free=[False], precision="fp16")


@pytest.mark.parametrize("conv", CASES, ids=str)
def test_weights_that_are_inputs(conv):
    x, weight, bias = conv.operands
    Case(conv.op, x, weight.array, bias, **conv.attributes).check(tolerance=EXACT, free=[True])


@pytest.mark.parametrize(("kernel", "stride", "dilation"), [(4, 2, 1), (3, 2, 1), (1, 3, 1), (2, 1, 3), (3, 3, 2)])
@pytest.mark.parametrize("culprit", ["input", "constant weight", "weight"])
def test_an_infinity_spoils_only_what_it_reaches(kernel, stride, dilation, culprit):
    x, weight = abs(whole(1, 2, 4, 3)) + 1, abs(whole(2, 3, kernel, 2)) + 1
    (x if culprit == "input" else weight)[0, 1, -1, 0] = INF
    expected = np.zeros((1, 3, 3 * stride + (kernel - 1) * dilation + 1, 6), np.float32)
    for i, j, k, m in np.ndindex(4, 3, kernel, 2):
        products = x[0, :, i, j, None] * weight[:, :, k, m]
        expected[0, :, i * stride + k * dilation, 2 * j + m] += products.sum(0)
    operand = weight if culprit == "weight" else Weight(weight)
    conv = Case("ConvTranspose", x, operand, strides=[stride, 2], dilations=[dilation, 1], expected=expected)
    conv.check(tolerance=EXACT, free=[False])


def test_the_phases_of_a_kernel_that_the_stride_divides_are_columns_of_one_gemm():
    g = Graph()
    weight = g.DequantizeLinear(Weight(whole(8, 5, 4, 4, dtype="int8")), 0.5)
    dispatches = plan_of(g, g.ConvTranspose(whole(1, 8, 6, 6), weight, strides=[2, 2]))["dispatches"]
    assert [each["kept"] for each in dispatches if each["reduced"]] == [[1, 7 * 7, 2 * 2 * 5]]
