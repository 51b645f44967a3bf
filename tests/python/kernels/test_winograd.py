"""Winograd's convolution gives what the direct one gives, and is used where it pays."""

import numpy as np
import pytest
from onnx import TensorProto

from support.devices import on_devices
from support.graphs import INF, NAN, TOLERANCES, Graph, Weight, assert_close, normal, reference, unoptimized, whole
from support.sessions import gpu_only, traced

PADDED = {"pads": [1, 1, 1, 1]}
OUTPUT_TRANSFORMS = {"transform 4x4 to 2x2": 2, "transform 6x6 to 4x4": 4}
# A model's type, its precision, and the largest tile that those may take.
FORMS = [("float32", "fp32", 2), ("float32", "fp16", 4), ("float16", "fp32", 4)]
in_each_form = pytest.mark.parametrize(("dtype", "precision", "tile"), FORMS)
# A GPU that has no matrix units, and is small enough that small images keep it busy.
SMALL_GPU = "no_matrix,few_units,architecture=hopper"


class Session:
    def __init__(self, g, outputs, tile=None, free=False, **settings):
        options = unoptimized(gpu_only())
        if tile is not None:
            options.add_session_config_entry("pumice.debug.winograd", str(tile))
        self.session, self.trace = traced(g.model(outputs, free), options, **settings)

    def run(self, inputs):
        """Also notes the last program, and the tile of each output transform in it."""
        results = self.session.run(None, inputs)
        trace = self.trace.read()
        self.program = trace["programs"][trace["runs"][-1]["program"]]
        variants = (dispatch["variant"] for dispatch in self.program["dispatches"])
        self.tiles = [OUTPUT_TRANSFORMS[variant] for variant in variants if variant in OUTPUT_TRANSFORMS]
        return results


def convolved(x, weight):
    """Padded by one, in float64."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    with np.errstate(all="ignore"):
        return np.einsum("nchwij,mcij->nmhw", windows.astype("d"), weight.astype("d"))


def assert_is_convolution(x, weight, precision, tile):
    """Each output is held to the usual tolerance, measured by the terms of its own window and by nothing else."""
    g = Graph()
    session = Session(g, g.Conv(x, Weight(weight), **PADDED), tile, precision=precision)
    (y,) = session.run(g.inputs)
    assert session.tiles == [tile]
    with np.errstate(all="ignore"):
        expected = convolved(x, weight).astype(x.dtype)
        is_finite = np.isfinite(expected)
        np.testing.assert_array_equal(y[~is_finite], expected[~is_finite])
        norms = np.sqrt(convolved(x.astype("d") ** 2, weight.astype("d") ** 2))
        errors = np.abs(y.astype("d") - expected)
    tolerance, _ = TOLERANCES["float16" if precision == "fp16" else x.dtype.name]
    np.testing.assert_array_less(errors[is_finite], (tolerance * (np.abs(expected) + norms))[is_finite] + 1e-300)
    assert y.tobytes() == session.run(g.inputs)[0].tobytes()


def residual_block(g, x):
    inner = g.PRelu(g.Conv(x, Weight(whole(8, 8, 3, 3)), Weight(whole(8)), **PADDED), Weight(whole(8, 1, 1)))
    return g.Relu(g.Add(g.Conv(inner, Weight(whole(8, 8, 3, 3, seed=1, most=1)), **PADDED), x))


def upsampled(g, x):
    tripled = g.Resize(x, None, Weight(np.float32([1, 1, 3, 3])))
    return g.DepthToSpace(g.Conv(tripled, Weight(whole(12, 8, 3, 3)), **PADDED), blocksize=2)


LAYERS = {
    "unpadded": lambda g, x: g.Conv(x, Weight(whole(5, 8, 3, 3))),
    "uneven pads": lambda g, x: g.Conv(x, Weight(whole(5, 8, 3, 3)), pads=[0, 4, 1, 2]),
    "groups": lambda g, x: g.Conv(x, Weight(whole(6, 4, 3, 3)), Weight(whole(6)), group=2, **PADDED),
    "odd channels of a view": lambda g, x: g.Conv(g.Slice(x, [1], [8], [1]), Weight(whole(1, 7, 3, 3)), **PADDED),
    "reflected": lambda g, x: g.Conv(g.Pad(x, [0, 0, 1, 1] * 2, mode="reflect"), Weight(whole(4, 8, 3, 3))),
    "three dimensions": lambda g, x: g.Conv(g.Reshape(x, [1, 4, 4, 7, -1]), Weight(whole(5, 4, 3, 3, 3)), pads=6 * [1]),
    "residual block": residual_block,
    "upsampled and shuffled": upsampled,
}


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize(("tile", "free"), [(2, True), (4, False)])
def test_layers(layer, tile, free):
    g = Graph()
    y = LAYERS[layer](g, g.name(whole(2, 8, 7, 10, most=1)))
    session = Session(g, y, tile, {"x0": ["n", 8, "h", "w"]} if free else False)
    for inputs in [g.inputs, {"x0": whole(2, 8, 7, 5, most=1)}][: 1 + free]:
        expected = reference(g.model(y, True), inputs)
        # Small tiles are exact for whole numbers.
        assert_close(session.run(inputs), expected, (0, 0 if tile == 2 else 1e-5 * np.abs(expected[0]).max()))
        assert session.tiles == [tile] * sum(node.op_type == "Conv" for node in g.nodes)


@on_devices("default", "minimum_limits,no_subgroups,no_float_controls")
def test_weights_that_arrive_with_each_run():
    g = Graph()
    y = g.Conv(whole(1, 8, 6, 6), whole(8, 8, 3, 3), **PADDED)
    session = Session(g, y, 2)
    for inputs in [g.inputs, g.inputs | {"x1": whole(8, 8, 3, 3, seed=1)}]:
        assert_close(session.run(inputs), [convolved(*inputs.values()).astype("f")], (0, 0))
        assert session.tiles == [2]


@on_devices("default", "short_submissions")
@pytest.mark.parametrize("free", [False, {"x0": [1, 8, "h", "w"]}], ids=["fixed", "free"])
def test_a_large_image_is_taken_in_bands(free):
    g = Graph()
    y = g.Conv(residual_block(g, g.name(whole(1, 8, 45, 37, most=1))), Weight(whole(3, 8, 1, 1, most=1)))
    session = Session(g, y, 2, free, memory_limit=4 << 20)
    assert_close(session.run(g.inputs), reference(g.model(y, True), g.inputs), (0, 0))
    assert session.tiles == [2] * 8


def test_only_so_many_transformed_weights_are_kept():
    g = Graph()
    y = g.name(whole(1, 32, 6, 6, most=1))
    for layer in range(3):
        y = g.Sub(g.Conv(y, Weight(whole(32, 32, 3, 3, seed=layer, most=1)), **PADDED), y)
    session = Session(g, y, 2, memory_limit=32 * 2 * (16 * 32 * 32 * 4))  # Its 32nd holds those of two layers.
    assert_close(session.run(g.inputs), reference(g.model(y, True), g.inputs), (0, 0))
    assert session.tiles == [2] * 3
    assert [dispatch["variant"] for dispatch in session.program["dispatches"]].count("transform 3x3 to 4x4") == 1


@in_each_form
def test_accuracy(dtype, precision, tile):
    assert_is_convolution(normal(1, 64, 9, 11, dtype=dtype), normal(16, 64, 3, 3, dtype=dtype), precision, tile)


def sparse(weight):
    """Half of the taps are 0, so a window's huge pixel may not count."""
    return weight * (normal(*weight.shape, seed=1) > 0)


@in_each_form
def test_infinities_and_nans_stay_in_their_windows(dtype, precision, tile):
    x = normal(1, 8, 18, 19, dtype=dtype)
    x[0, 1, 0, 0], x[0, 2, 5, 6], x[0, 7, 6, 8], x[0, 0, 12, 3], x[0, 5, 17, 18] = INF, INF, -INF, NAN, -INF
    assert_is_convolution(x, sparse(normal(8, 8, 3, 3, dtype=dtype)), precision, tile)


@in_each_form
def test_an_infinite_weight(dtype, precision, tile):
    weight = normal(8, 8, 3, 3, dtype=dtype)
    weight[2, 3, 1, 1], weight[5, 0, 2, 0] = INF, NAN
    assert_is_convolution(normal(1, 8, 18, 19, dtype=dtype), weight, precision, tile)


@in_each_form
def test_a_huge_pixel_leaves_its_neighbours_their_digits(dtype, precision, tile):
    x = normal(1, 8, 41, 41, dtype=dtype) / 64
    # At every place in a tile, and of every size from harmless up.
    x[0, 3, ::5, ::5] = np.geomspace(0.1, 1e30 if tile == 2 else 1e4, 81).reshape(9, 9)
    assert_is_convolution(x, sparse(normal(8, 8, 3, 3, dtype=dtype)), precision, tile)


@in_each_form
def test_a_window_of_zeros_gives_zero(dtype, precision, tile):
    x = normal(1, 8, 18, 19, dtype=dtype)
    x[:, :, 3:10, 5:] = 0
    assert_is_convolution(x, normal(8, 8, 3, 3, dtype=dtype), precision, tile)


@pytest.mark.parametrize("channels", [1, 2, 7, 12, 20])
def test_a_direct_sum_takes_every_channel_once(channels):
    x = normal(1, channels, 8, 8)
    x[0, 0, 1, 1] = NAN
    assert_is_convolution(x, normal(4, channels, 3, 3), "fp32", 4)


@in_each_form
def test_transforms_do_not_overflow_where_the_sum_would_not(dtype, precision, tile):
    largest = np.finfo("float16" if precision == "fp16" else dtype).max
    x = (np.sign(normal(1, 8, 18, 19)) * largest).astype(dtype)
    assert_is_convolution(x, normal(8, 8, 3, 3, dtype=dtype) / 64, precision, tile)


def test_a_result_that_overflows_fp16_is_widened():
    g = Graph()
    large = g.Conv(1e3 * normal(1, 8, 9, 9), Weight(1e2 * normal(8, 8, 3, 3)), **PADDED)
    y = g.Conv(large, Weight(normal(8, 8, 3, 3, seed=1)), **PADDED)
    session = Session(g, y, 4, precision="fp16")
    (expected,) = reference(g.model(y, True), g.inputs)
    assert_close(session.run(g.inputs), [expected], (0, 2e-3 * np.abs(expected).max()))
    assert any("overflowed" in entry["reason"] for entry in session.program["kept_wide"])


@pytest.mark.parametrize("reader", ["fused", "apart"])
def test_a_result_that_is_compared_is_computed_directly(reader):
    g = Graph()
    count = g.Conv(np.ones((1, 8, 9, 9), "f"), Weight(np.ones((8, 8, 3, 3), "f")), **PADDED)
    outputs = [g.Cast(count, to=TensorProto.INT32), *([count] if reader == "apart" else [])]
    session = Session(g, outputs, 4)
    assert_close(session.run(g.inputs), reference(g.model(outputs, True), g.inputs), (0, 0))
    assert session.tiles == []


@pytest.mark.parametrize("attributes", [{"strides": [1, 2]}, {"dilations": [2, 1]}, {"group": 8}], ids=str)
def test_other_convolutions_are_left_alone(attributes):
    g = Graph()
    y = g.Conv(whole(1, 8, 9, 9), Weight(whole(8, 8 // attributes.get("group", 1), 3, 3)), **attributes)
    session = Session(g, y, 2)
    assert_close(session.run(g.inputs), reference(g.model(y, True), g.inputs), (0, 0))
    assert session.tiles == []


def wide_layer(channels=256, size=32):
    g = Graph()
    return g, g.Conv(normal(1, channels, size, size), Weight(normal(256, channels, 3, 3)), **PADDED)


@on_devices(SMALL_GPU)
@pytest.mark.parametrize(
    ("channels", "settings", "tiles"),
    [
        (256, {}, [2]),
        (256, {"precision": "fp16"}, [4]),
        (3, {}, []),
        (256, {"tile": 0}, []),
        (256, {"disable_graph_fusion": "true"}, []),
    ],
    ids=str,
)
def test_choice(channels, settings, tiles):
    g, y = wide_layer(channels)
    session = Session(g, y, **settings)
    session.run(g.inputs)
    assert session.tiles == tiles


@on_devices(SMALL_GPU)
def test_a_free_size_gets_the_same_bits_whatever_ran_before():
    g, y = wide_layer()
    small = {"x0": normal(1, 256, 2, 2)}
    results = []
    for order in ([g.inputs, small], [small, g.inputs]):
        session = Session(g, y, free={"x0": [1, 256, "h", "w"]})
        runs = {inputs is small: (session.run(inputs)[0].tobytes(), session.tiles) for inputs in order}
        assert (runs[True][1], runs[False][1]) == ([], [2])
        results.append(runs)
    assert results[0] == results[1]


def test_a_bad_tile_is_refused():
    with pytest.raises(Exception, match="must be 0, 2 or 4"):
        Session(*wide_layer(3), 3)
