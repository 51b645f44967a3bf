"""Depthwise convolutions and pooling in strips of pixels, at each length of a strip and between guard bytes."""

import numpy as np
import pytest
from onnxruntime_ep_pumice._trace import ALL_VARIANTS

from support.graphs import EXACT, INF, Graph, Weight, assert_close, reference, unoptimized, whole
from support.plans import dispatches_of
from support.sessions import Array, gpu_only, traced

CHANNELS = 8


def channels_last(g: Graph, x: Array) -> str:
    return g.Transpose(x, perm=[0, x.ndim - 1, *range(1, x.ndim - 1)])


def depthwise(g: Graph, x: str, *kernel: int, **attributes: object) -> str:
    weights, bias = Weight(whole(CHANNELS, 1, *kernel)), Weight(whole(CHANNELS))
    return g.Relu(g.Conv(x, weights, bias, group=CHANNELS, **attributes))


WINDOWS = [
    ((5, 13), lambda g, x: depthwise(g, x, 3, 3, pads=[1] * 4)),
    ((9, 14), lambda g, x: depthwise(g, x, 7, 7, pads=[3] * 4)),
    ((7, 24), lambda g, x: depthwise(g, x, 2, 5, strides=[2, 2])),
    ((21,), lambda g, x: depthwise(g, x, 4, pads=[3, 0])),
    ((4, 11), lambda g, x: g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4, strides=[1, 2])),
]


def run(g: Graph, output: str, variant: str, free: object = False) -> dict:
    options = unoptimized(gpu_only())
    options.add_session_config_entry("pumice.debug.variant", variant)
    source = g.model(output, free)
    session, trace = traced(source, options)
    trace.record(variants=ALL_VARIANTS)
    assert_close(session.run(None, g.inputs), reference(source, g.inputs), EXACT, variant)
    (dispatch,) = dispatches_of(trace.read()["programs"][0], "reduce")
    return dispatch


@pytest.mark.isolated(PUMICE_GUARD_BYTES="1")
def test_every_strip_length() -> None:
    for size, window in WINDOWS:
        g = Graph()
        y = window(g, channels_last(g, whole(2, *size, CHANNELS)))
        strips = [each["variant"] for each in run(g, y, "")["variants"] if "stencil" in each["variant"]]
        assert len(strips) > 1
        for variant in strips:
            assert run(g, y, variant)["variant"] == variant


@pytest.mark.parametrize("width", [3, 4, 9])
def test_a_free_width_and_an_infinity_at_the_edge(width: int) -> None:
    x = whole(1, 3, width, CHANNELS)
    x[0, 0, 0, 0] = INF
    g = Graph()
    y = g.Conv(channels_last(g, x), Weight(np.ones((CHANNELS, 1, 3, 3), np.float32)), group=CHANNELS, pads=[2] * 4)
    free = {"x0": [1, "height", "width", CHANNELS]}
    assert run(g, y, "stencil pixels=4", free)["variant"] == "stencil pixels=4"


def test_a_large_image_takes_strips_by_itself() -> None:
    g = Graph()
    y = depthwise(g, channels_last(g, whole(1, 300, 300, CHANNELS)), 3, 3, pads=[1] * 4)
    assert run(g, y, "")["variant"].startswith("stencil")
