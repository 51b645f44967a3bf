"""Operators that read an image at coordinates or in regions that come from data, and those that crop or fold one."""

import itertools

import numpy as np
import pytest

from support.graphs import (
    INF,
    NAN,
    Case,
    Graph,
    Weight,
    assert_runs_match,
    by_specification,
    counted,
    counting,
    int64s,
    normal,
    on_gpu,
    whole,
)

X = normal(2, 3, 6, 7)
GRID = 1.3 * normal(2, 4, 5, 2)
PADDINGS = ["zeros", "border", "reflection"]
# Coordinates have errors of a few ULP, which neighbours that differ by 4 or 5 multiply.
TOLERANCE = (1e-5, 2e-5)


@pytest.mark.parametrize(("mode", "padding"), list(itertools.product(["nearest", "linear", "cubic"], PADDINGS)))
def test_grid_sample(mode: str, padding: str) -> None:
    g = Graph()
    x, grid = g.name(X), g.name(GRID)
    outputs = [g.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=aligns) for aligns in (0, 1)]
    g.check(outputs, tolerance=TOLERANCE, free=[padding != "border"])


@pytest.mark.parametrize("padding", PADDINGS)
def test_wild_coordinates_stay_inside_the_image(padding: str) -> None:
    wild = np.float32([INF, -INF, 3e38, -3e38, 2**31, -(2**31), 1e9, NAN])
    grid = np.stack([wild, np.zeros_like(wild)], axis=-1)[None, None]
    g = Graph()
    x, at = g.name(np.full((1, 1, 3, 3), 5, np.float32)), g.name(grid)
    outputs = [g.GridSample(x, at, mode=mode, padding_mode=padding) for mode in ("linear", "cubic", "nearest")]
    for actual, of_nan in zip(on_gpu(g.model(outputs, False)).run(None, g.inputs), (NAN, NAN, 5), strict=True):
        np.testing.assert_array_equal(actual.ravel(), [0 if padding == "zeros" else 5] * 7 + [of_nan])


def deformed(x: np.ndarray, weight: np.ndarray, output: tuple[int, ...], groups: int = 1) -> list[object]:
    """The input, the weights and offsets in quarters of a pixel, which keep every sum exact."""
    entries = groups * len(output) * int(np.prod(weight.shape[2:]))
    return [x, Weight(weight), whole(len(x), entries, *output, most=9) / 4]


REGIONS = np.float32(
    [[0, 0, 6, 5], [1.3, 2.2, 3.1, 4.9], [-9, -4, 30, 21], [4, 4, 2, 1], [20, 20, 25, 25], [2, 2, 2, 2]]
)
IMAGES = int64s(0, 1, 1, 0, 1, 0)
NUMBERED = np.column_stack([IMAGES, REGIONS]).astype(np.float32)
BINS = {"output_height": 2, "output_width": 3}
HALVES = np.float32([[[[-0.5, 0], [0, 0], [0.25, 0], [1, 0]]]])
LARGE = counting(1, 1, 1, 2, dtype="int64") + 2**60
CASES = [
    Case("GridSample", X, GRID, mode="bicubic", opset=16),
    Case("GridSample", normal(1, 2, 3, 4, 5), normal(1, 2, 3, 2, 3), padding_mode="reflection"),
    Case("GridSample", normal(1, 2, 3, 1, 5), normal(1, 2, 3, 2, 3), mode="nearest", align_corners=1),
    Case("GridSample", X.astype("float64"), GRID.astype("float64")),
    Case("GridSample", X, GRID[:, :0]),
    Case(
        "GridSample", np.uint8([[[[10, 255]]]]), HALVES, align_corners=1, expected=np.uint8([[[[71, 132, 163, 255]]]])
    ),
    Case("GridSample", LARGE, HALVES, mode="nearest", align_corners=1, expected=LARGE[..., [0, 0, 1, 1]]),
    Case("AffineGrid", normal(2, 2, 3), [2, 1, 3, 5]),
    Case("AffineGrid", normal(1, 3, 4), int64s(1, 2, 2, 3, 4), align_corners=1),
    Case("RoiAlign", X, REGIONS, IMAGES, **BINS),
    Case("RoiAlign", X, REGIONS, IMAGES, **BINS, spatial_scale=0.5, opset=10),
    Case("RoiAlign", X, REGIONS, IMAGES, **BINS, sampling_ratio=2, coordinate_transformation_mode="output_half_pixel"),
    Case("RoiAlign", -np.abs(X), REGIONS, IMAGES, **BINS, mode="max"),
    Case("RoiAlign", X, REGIONS, IMAGES, mode="max", sampling_ratio=1),
    Case("RoiAlign", X * 1e3, np.float32([[-300, -200, 100, 400]]), int64s(1)),
    Case("RoiAlign", X, REGIONS[:0], IMAGES[:0], **BINS, expected=np.zeros((0, 3, 2, 3), np.float32)),
    Case("MaxRoiPool", X, NUMBERED, pooled_shape=[2, 3]),
    Case("MaxRoiPool", X, NUMBERED, pooled_shape=[3, 1], spatial_scale=0.5),
    Case("DeformConv", *deformed(whole(2, 3, 5, 4), whole(5, 3, 3, 2), (3, 3))),
    Case(
        "DeformConv",
        *deformed(whole(1, 4, 6, 5), whole(6, 2, 2, 2), (3, 6), groups=2),
        whole(6),
        whole(1, 8, 3, 6),
        group=2,
        offset_group=2,
        strides=[2, 1],
        dilations=[2, 1],
        pads=[1, 0, 1, 2],
    ),
    Case("Col2Im", whole(2, 12, 12), [5, 5], [2, 3]),
    Case("Col2Im", whole(1, 6, 9), int64s(6, 7), [3, 2], strides=[2, 3], pads=[1, 0, 1, 1]),
    Case("Col2Im", whole(1, 4, 4), [5, 4], [2, 2], strides=[2, 1], dilations=[2, 2]),
    Case("CenterCropPad", counting(5, 4, 3), int64s(2, 7, 3)),
    Case("CenterCropPad", counting(4, 5, dtype="int64"), [8, 1], axes=[-1, 0]),
    Case("Crop", X, border=[1, 2, 3, 0], opset=7),
    Case("Crop", X, border=[1, 2, 0, 0], scale=[3, 2], opset=7),
    Case("ImageScaler", X, scale=0.5, bias=[1.0, -2.0, 3.0], opset=7),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_operator(case: Case) -> None:
    case.check(tolerance=TOLERANCE)


def test_dilated_blocks_in_three_dimensions() -> None:
    """The CPU provider misplaces these."""
    g = Graph()
    output = g.Col2Im(whole(1, 8, 8), [5, 3, 4], [2, 2, 2], strides=[2, 1, 1], dilations=[2, 1, 2])
    g.check(output, by_specification(g.model(output, False), g.inputs))


def test_deformable_convolution_in_one_dimension() -> None:
    """With whole offsets that are all the same, it is a convolution of the shifted input."""
    x, weight = whole(1, 2, 9), whole(3, 2, 3)
    plain, output = Case("Conv", np.pad(x[..., 1:], [(0, 0), (0, 0), (0, 1)]), weight).build()
    expected = by_specification(plain.model(output, False), plain.inputs)
    Case("DeformConv", x, weight, np.ones((1, 3, 7), np.float32), expected=expected).check(free=[False])


def test_larger_regions_need_no_new_program() -> None:
    g = Graph()
    source = g.model(g.RoiAlign(X, REGIONS, IMAGES, **BINS), True)
    session = on_gpu(source)
    assert_runs_match(session, source, [X, REGIONS[:2], IMAGES[:2]])
    with counted() as growth:
        assert_runs_match(session, source, [X, 2 * REGIONS[:3], IMAGES[:3]])
    assert growth["programs_built"] == 0


@pytest.mark.parametrize("op", ["RoiAlign", "MaxRoiPool"])
def test_wild_regions_leave_the_others_right(op: str) -> None:
    wild = np.float32([[0, 0, 0, 6, 5], [1, -1e30, -INF, 1e30, INF], [1, NAN, 0, 3, NAN], [0, -3e9, 1, 3e9, 2]])

    def build(rows: np.ndarray) -> tuple[Graph, str]:
        if op == "MaxRoiPool":
            return Case(op, X, rows, pooled_shape=[2, 2]).build()
        return Case(op, X, rows[:, 1:].copy(), rows[:, 0].astype(np.int64), **BINS).build()

    results = [on_gpu(g.model(output, True)).run(None, g.inputs)[0] for g, output in (build(wild), build(wild[:1]))]
    np.testing.assert_allclose(results[0][:1], results[1], *TOLERANCE)
