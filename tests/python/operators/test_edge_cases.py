"""Valid models at the edge of what their operators define, and zeros that stand beside infinities."""

import numpy as np
import pytest

from support.graphs import (
    INF,
    NAN,
    Case,
    Graph,
    Weight,
    assert_close,
    assert_runs_match,
    counting,
    int64s,
    microsoft,
    on_gpu,
    reference,
    whole,
)

SHORT = counting(1, 2, 1, 5) + 1
CODES = [9 * SHORT.astype(np.uint8), 0.5, Weight(np.uint8(1)), 0.5, Weight(np.uint8(0))]
OVERHANGS = {"kernel_shape": [2, 2], "strides": [2, 2]}
ONLY_PADDING = {"kernel_shape": [2], "dilations": [3], "pads": [1, 1]}
REGION = np.float32([[0, 0, 0, 2, 2]])

AS_ON_THE_CPU = [
    Case("MaxPool", SHORT, **OVERHANGS, outputs=2),
    Case("MaxPool", SHORT, kernel_shape=[2, 2]),
    Case("MaxPool", SHORT, kernel_shape=[4, 2], strides=[2, 2], ceil_mode=1),
    Case("MaxPool", whole(0, 1, 0), kernel_shape=[1]),
    Case("MaxPool", whole(1, 1, 2), **ONLY_PADDING, outputs=2),
    Case("LpPool", SHORT, **OVERHANGS),
    Case("AveragePool", SHORT, **OVERHANGS),
    Case("AveragePool", SHORT, **OVERHANGS, count_include_pad=1, opset=11),
    Case("AveragePool", SHORT, kernel_shape=[4, 2], strides=[3, 3], pads=[1, 0, 0, 0], count_include_pad=1, opset=19),
    Case("AveragePool", whole(1, 1, 2), **ONLY_PADDING),
    microsoft("QLinearAveragePool", *CODES, **OVERHANGS, count_include_pad=1),
    microsoft("QLinearAveragePool", *CODES, **OVERHANGS, count_include_pad=1, ceil_mode=1),
    Case("DeformConv", SHORT, whole(3, 2, 2, 2), whole(1, 8, 1, 2) / 4, strides=[2, 2]),
    Case("Conv", whole(1, 2, 0, 3), whole(2, 2, 2, 2), whole(2), pads=[1] * 4),
    Case("RoiAlign", whole(1, 2, 0, 3), REGION[:, 1:] + 2, int64s(0), expected=np.zeros((1, 2, 1, 1), np.float32)),
    Case("MaxRoiPool", whole(1, 2, 3, 0), REGION, pooled_shape=[2, 1]),
    Case("ArgMax", whole(0, 0), axis=1),
    Case("Split", whole(4, 2), int64s(), outputs=2, opset=13),
    Case("NegativeLogLikelihoodLoss", whole(0, 5), int64s()),
    Case("Resize", SHORT, None, None, [1, 2, 2, 9], coordinate_transformation_mode="tf_crop_and_resize", mode="linear"),
    Case("DFT", whole(2, 0, 1)),
    Case("DFT", whole(1, 1, 2), onesided=1, inverse=1),
    Case("STFT", whole(1, 8, 2), 2, None, 4),
    microsoft("RotaryEmbedding", whole(2, 3, 0), int64s(0), whole(9, 2), whole(9, 2)),
]


@pytest.mark.parametrize("case", AS_ON_THE_CPU, ids=str)
def test_as_on_the_cpu(case):
    case.check()


def test_one_session_pools_axes_shorter_and_longer_than_the_window():
    g = Graph()
    source = g.model(g.MaxPool(whole(1, 1, 9), kernel_shape=[5], strides=[2]), True)
    session = on_gpu(source)
    assert_runs_match(session, source, *([counting(1, 1, n)] for n in (9, 4, 2, 5, 3, 6)))
    with pytest.raises(Exception, match="a window of 5 does not fit in a padded size of 1"):
        session.run(None, {"x0": whole(1, 1, 1)})  # The output's size would be negative.


def grid_of_centres(size):
    return np.float32(np.stack(np.meshgrid(*[np.linspace(-1, 1, size)] * 2), -1)[None])


BLENDS = [
    ("Resize", [None, None, [1, 1, 17, 17]], {"mode": "linear", "coordinate_transformation_mode": "align_corners"}),
    ("Resize", [None, None, [1, 1, 18, 18]], {"mode": "cubic", "coordinate_transformation_mode": "asymmetric"}),
    ("Resize", [None, None, [1, 1, 6, 6]], {"mode": "linear", "antialias": 1}),
    ("GridSample", [grid_of_centres(9)], {"align_corners": 1}),
    ("DeformConv", [np.ones((1, 1, 2, 2), np.float32), np.zeros((1, 8, 8, 8), np.float32)], {}),
    ("RoiAlign", [np.float32([[0, 0, 9, 9]]), int64s(0)], {"output_height": 9, "output_width": 9}),
]


@pytest.mark.parametrize(("op", "operands", "attributes"), BLENDS, ids=[op for op, _, _ in BLENDS])
def test_a_tap_of_no_weight_is_not_read(op, operands, attributes):
    """The outputs that a pixel reaches are those that the CPU provider changes when the pixel does."""
    x, impulse = whole(1, 1, 9, 9), np.zeros((1, 1, 9, 9), np.float32)
    impulse[0, 0, 3, 4] = 1
    g = Graph()
    source = g.model(g.add(op, x, *operands, **attributes), False)
    (clean,), (response,) = (reference(source, g.inputs | {"x0": image}) for image in (x, impulse))
    session = on_gpu(source)
    for spoiler in (INF, NAN):
        (y,) = session.run(None, g.inputs | {"x0": np.where(impulse, np.float32(spoiler), x)})
        np.testing.assert_array_equal(np.isfinite(y), response == 0)
        assert_close([y[response == 0]], [clean[response == 0]])
