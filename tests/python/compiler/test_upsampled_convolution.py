"""A 3x3 convolution after a nearest doubling becomes four 2x2 convolutions of the original image."""

import numpy as np
import pytest

from support.graphs import EXACT, INF, NAN, Graph, Weight, assert_close, normal, reference, unoptimized, whole
from support.sessions import gpu_only, traced

CHANNELS = 8
PYTORCH = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def upsampled_layer(x, weight, scales=(2, 2), pads=(1, 1, 1, 1), **resize):
    g = Graph()
    large = g.Resize(x, None, Weight(np.float32([1, 1, *scales])), **resize)
    bias = Weight(whole(len(weight), dtype=x.dtype.name))
    return g, g.Abs(g.Conv(large, Weight(weight), bias, pads=list(pads), group=CHANNELS // weight.shape[1]))


def taps_when_checked(g, y, tolerance=EXACT, free=False, **settings):
    """How many taps the GEMM has for each channel."""
    session, trace = traced(g.model(y, free), unoptimized(gpu_only()), **settings)
    assert_close(session.run(None, g.inputs), reference(g.model(y, True), g.inputs), tolerance)
    (gemm,) = (each for each in trace.read()["programs"][-1]["dispatches"] if each["family"] == "gemm")
    return gemm["reduced"][0] // next(weight.dims[1] for weight in g.weights if len(weight.dims) == 4)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("free", [False, {"x0": ["n", CHANNELS, "h", "w"]}], ids=["fixed", "free"])
@pytest.mark.parametrize("resize", [{}, PYTORCH], ids=["half pixel", "asymmetric"])
def test_doubling(precision, free, resize):
    g, y = upsampled_layer(whole(2, CHANNELS, 9, 15), whole(12, CHANNELS, 3, 3), **resize)
    assert taps_when_checked(g, y, free=free, precision=precision) == 4


@pytest.mark.parametrize(
    ("geometry", "taps"),
    [
        ({"scales": (1, 2)}, 6),
        ({"scales": (3, 2)}, 6),
        ({"pads": (0, 0, 0, 0)}, 9),
        ({"pads": (1, 1, 0, 1)}, 6),
        ({"coordinate_transformation_mode": "asymmetric", "nearest_mode": "ceil"}, 9),
    ],
    ids=str,
)
def test_only_an_axis_whose_taps_meet_the_same_pixel_shrinks(geometry, taps):
    g, y = upsampled_layer(whole(1, CHANNELS, 9, 15), whole(12, CHANNELS, 3, 3), **geometry)
    assert taps_when_checked(g, y) == taps


def test_groups():
    g, y = upsampled_layer(whole(1, CHANNELS, 9, 15), whole(6, CHANNELS // 2, 3, 3))
    assert taps_when_checked(g, y) == 4


def test_infinities_and_nans_stay_in_their_windows():
    x = whole(1, CHANNELS, 9, 9)
    x[0, 1, 0, 0], x[0, 2, 4, 5], x[0, 3, 8, 2] = INF, -INF, NAN
    assert taps_when_checked(*upsampled_layer(x, 1 + abs(whole(8, CHANNELS, 3, 3)))) == 4


def test_sums_of_weights_may_pass_the_largest_half():
    g, y = upsampled_layer(whole(1, CHANNELS, 9, 15), np.full((8, CHANNELS, 3, 3), 2.0**15, "f"))
    assert taps_when_checked(g, y, precision="fp16") == 4


def test_the_weights_of_a_float16_model_are_not_rounded_again():
    g, y = upsampled_layer(normal(1, CHANNELS, 9, 15, dtype="float16"), normal(8, CHANNELS, 3, 3, dtype="float16"))
    assert taps_when_checked(g, y, tolerance=None) == 9


def test_it_is_off_without_fusion():
    g, y = upsampled_layer(whole(1, CHANNELS, 9, 15), whole(12, CHANNELS, 3, 3))
    assert taps_when_checked(g, y, disable_graph_fusion="true") == 9


def test_a_tiny_image_keeps_its_smaller_weights():
    assert taps_when_checked(*upsampled_layer(whole(1, CHANNELS, 4, 4), whole(12, CHANNELS, 3, 3))) == 9
