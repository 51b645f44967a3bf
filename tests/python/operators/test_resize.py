"""Resize and Upsample."""

import itertools
from fractions import Fraction
from math import ceil, floor

import numpy as np
import pytest

from support.graphs import (
    EXACT,
    INF,
    NAN,
    Case,
    Graph,
    Weight,
    assert_close,
    assert_runs_match,
    by_specification,
    counted,
    counting,
    int64s,
    normal,
    on_gpu,
    whole,
)

X = normal(2, 3, 5, 7)
TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = {
    "floor": floor,
    "ceil": ceil,
    "round_prefer_floor": lambda x: ceil(x - Fraction(1, 2)),
    "round_prefer_ceil": lambda x: floor(x + Fraction(1, 2)),
}
# Coordinates that are floats have errors of a few ULP, which neighbours that differ by 4 or 5 multiply.
TOLERANCE = (1e-5, 1e-5)


def scales(*values: float) -> Weight:
    return Weight(np.float32(values))


def check_all(g: Graph, outputs: list[str], **settings: object) -> None:
    g.check(outputs, by_specification(g.model(outputs, True), g.inputs), **settings)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_modes_and_transforms(mode: str, transform: str) -> None:
    g = Graph()
    x = g.name(X)
    requests = [(scales(1, 1, 2, 0.75),), (scales(1, 1, 0.73, 1.37),), (None, [2, 3, 1, 12])]
    outputs = [g.Resize(x, None, *given, mode=mode, coordinate_transformation_mode=transform) for given in requests]
    # onnx.reference is a pixel out where rounding puts a symmetric coordinate just beside a whole number.
    expected = None if transform == "half_pixel_symmetric" else by_specification(g.model(outputs, True), g.inputs)
    g.check(outputs, expected, tolerance=TOLERANCE, free=[TRANSFORMS.index(transform) % 2 == 0])


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("transform", ["half_pixel", "align_corners", "asymmetric"])
def test_nearest_ties_are_exact(transform: str, rounding: str) -> None:
    """The last pair's products need more than 32 bits."""
    g = Graph()
    output = g.Resize(
        counting(1), None, None, int64s(1), nearest_mode=rounding, coordinate_transformation_mode=transform
    )
    session = on_gpu(g.model(output, {"x0": ["size"]}))
    for size, wanted in [(26, 64), (14, 6), (20, 6), (3, 21), (9, 13), (82, 2), (7, 7), (60002, 45001)]:
        places = np.arange(wanted)[:: max(wanted // 300, 1)]
        coordinate = {
            "half_pixel": lambda i, a=size, b=wanted: Fraction((2 * i + 1) * a - b, 2 * b),
            "align_corners": lambda i, a=size, b=wanted: Fraction(i * (a - 1), b - 1),
            "asymmetric": lambda i, a=size, b=wanted: Fraction(i * a, b),
        }[transform]
        expected = np.clip([ROUNDINGS[rounding](coordinate(int(i))) for i in places], 0, size - 1)
        (actual,) = session.run(None, {"x0": counting(size), "x1": int64s(wanted)})
        np.testing.assert_array_equal(actual[places], expected)


def test_a_long_signal_keeps_exact_fractions() -> None:
    g = Graph()
    check_all(g, [g.Resize(normal(70001), None, None, [100003], mode="linear")])


@pytest.mark.parametrize(("mode", "excludes"), list(itertools.product(["linear", "cubic"], [0, 1])))
def test_antialiasing(mode: str, excludes: int) -> None:
    g = Graph()
    x = g.name(normal(1, 2, 13, 17))
    requests = [(scales(1, 1, 0.3, 0.5),), (None, [1, 2, 20, 3])]
    outputs = [g.Resize(x, None, *given, mode=mode, antialias=1, exclude_outside=excludes) for given in requests]
    check_all(g, outputs, tolerance=TOLERANCE, free=[excludes == 1])


CROP = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
BY_SPECIFICATION = [
    Case("Resize", X, None, None, [9, 4], axes=[3, -2], mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1),
    Case("Resize", X, None, None, [8, 8], axes=[2, 3], mode="linear", keep_aspect_ratio_policy="not_larger"),
    Case("Resize", X, None, None, [3, 3], axes=[2, 3], keep_aspect_ratio_policy="not_smaller"),
    Case("Resize", X, None, None, [3, 4, 2, 9], mode="linear"),
    Case("Resize", normal(1, 2, 3, 4, 3), None, scales(1, 1, 2, 1.5, 3), mode="linear"),
    Case("Resize", X, np.float32([0.2, -0.3, 0.9, 1.2]), None, [5, 8], axes=[2, 3], mode="linear", **CROP),
    Case("Resize", X, np.float64([0.9, 0.3, 0.2, 0.6]), None, [3, 1], axes=[2, 3], **CROP),
    Case("Resize", X.astype("float16"), None, scales(1, 1, 2, 2), mode="cubic"),
    Case("Resize", X.astype("float64"), None, scales(1, 1, 0.7, 2), mode="linear"),
    Case("Resize", whole(4, 5, dtype="uint8", most=255), None, scales(2, 2), mode="cubic"),
    Case("Resize", whole(4, 5, dtype="int8", most=127), None, scales(2, 4), mode="linear"),
    Case("Resize", X[:0], None, scales(1, 1, 2, 2), mode="linear"),
    Case("Resize", X, None, scales(1, 1, 0.1, 2), mode="linear", antialias=1),
]


@pytest.mark.parametrize("case", BY_SPECIFICATION, ids=str)
def test_against_the_specification(case: Case) -> None:
    g, output = case.build()
    check_all(g, [output], tolerance=None if case.operands[0].dtype == "float16" else TOLERANCE)


LARGE = counting(2, 2, dtype="int64") + 2**60
SPECIAL = np.float32([[NAN, INF], [-INF, 1]])
NOTHING = Weight(np.float32([]))
CASES = [
    Case("Upsample", X, scales=[1.0, 1.0, 2.0, 1.7], opset=7),
    Case("Upsample", X, np.float32([1, 1, 3, 1.5]), mode="linear", opset=9),
    Case("Resize", X, scales(1, 1, 0.6, 1.7), opset=10),
    Case("Resize", X, scales(1, 1, 0.5, 2), mode="linear", opset=10),
    Case("Resize", X, NOTHING, NOTHING, [2, 3, 3, 9], coordinate_transformation_mode="tf_half_pixel_for_nn", opset=11),
    Case("Resize", counting(1, 10), None, scales(1, 0.7)),
    Case("Resize", LARGE, None, scales(1, 2), expected=LARGE.repeat(2, 1)),
    Case("Resize", SPECIAL, None, scales(2, 1), expected=SPECIAL.repeat(2, 0)),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_old_versions_and_odd_values(case: Case) -> None:
    case.check(tolerance=TOLERANCE if case.attributes.get("mode") else EXACT)


def test_scales_may_change_between_runs() -> None:
    g = Graph()
    source = g.model(g.Resize(X, None, np.float32([1, 1, 2, 2]), mode="linear"), True)
    runs = [(X, np.float32([1, 1, *pair])) for pair in [(2, 2), (4, 0.5), (1, 2), (2, 2)]]
    assert_runs_match(on_gpu(source), source, *runs)


def test_sizes_made_from_a_shape_need_one_program() -> None:
    g = Graph()
    x = g.name(X)
    doubled = g.Resize(x, None, None, g.Mul(g.Shape(x), [1, 1, 2, 2]), mode="linear")
    source = g.model([doubled, g.Resize(x, None, scales(1, 1, 1.27, 0.83))], True)
    session = on_gpu(source)
    with counted() as growth:
        for shape in [(2, 3, 5, 7), (1, 4, 9, 6), (3, 2, 4, 11)]:
            inputs = {"x0": normal(*shape)}
            assert_close(session.run(None, inputs), by_specification(source, inputs), TOLERANCE)
    assert growth["programs_built"] == 1


def test_between_convolutions() -> None:
    g = Graph()
    y = g.Conv(whole(1, 4, 5, 6), Weight(whole(8, 4, 1, 1)))
    both = g.Concat(*(g.Resize(y, None, scales(1, 1, 2, 2), mode=mode) for mode in ("nearest", "linear")), axis=1)
    g.check(g.Conv(both, Weight(whole(4, 16, 3, 3)), pads=[1] * 4), tolerance=EXACT, free=[True])
