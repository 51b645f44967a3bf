import pytest
from graph_support import EXACT, Case, Weight, whole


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
]


@pytest.mark.parametrize("conv", CASES, ids=str)
def test_conv_transpose(conv):
    conv.check(tolerance=EXACT)


@pytest.mark.parametrize("conv", CASES[:3], ids=str)
def test_conv_transpose_in_half_precision(conv):
    conv.check(tolerance=EXACT, free=[False], precision="fp16")
