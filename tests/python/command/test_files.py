"""The command's inputs and outputs: arrays, images, and values that it makes up."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from support.command import save, weight

pytestmark = pytest.mark.smoke

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
DIFFERENCE = "f (float[n, 2] a, float[n, 2] b) => (float[n, 2] y) { y = Sub(a, b) }"
A, B = weight(3, 2), weight(3, 2, scale=5)


@pytest.fixture
def received(pumice):
    """What a model with one input of this type is given."""

    def call(type, *arguments):
        save(f"f ({type} x) => ({type} y) {{ y = Identity(x) }}")
        assert pumice("run", "model.onnx", *arguments, "-o", "y.npy").text
        return np.load("y.npy")

    return call


@pytest.mark.parametrize(
    "inputs",
    [
        ["a.npy", "b=1.NPY"],
        ["b = b=1.NPY", "a.npy"],
        ["named.npz"],
        ["ordered.npz"],
        ["b=named.npz", "a.npy"],
        ["b.pb", "a.npy"],
    ],
)
def test_arrays_find_their_inputs(pumice, inputs):
    np.save("a.npy", np.asfortranarray(A.astype(">f8")))
    with Path("b=1.NPY").open("wb") as file:
        np.save(file, B)
    np.savez("named.npz", b=B, a=A)
    np.savez("ordered.npz", A, B)
    onnx.save_tensor(onnx.numpy_helper.from_array(B, "b"), "b.pb")
    inputs = ["./b=1.NPY" if text == "b=1.NPY" else text for text in inputs]
    assert pumice("run", save(DIFFERENCE), *(f"--input={text}" for text in inputs), "-o", "y.pb").text
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(onnx.load_tensor("y.pb")), A - B, strict=True)


def test_spare_arrays_get_a_note(pumice):
    np.savez("named.npz", b=B, label=np.array([{}]), a=A)
    np.savez("ordered.npz", A, B, A)
    for file, note in [("named.npz", "Ignoring 'label' in named.npz"), ("ordered.npz", "Ignoring an array in ordered")]:
        result = pumice("run", save(DIFFERENCE), "-i", file, "-o", "y.npy")
        assert result.text and note in result.err
        np.testing.assert_array_equal(np.load("y.npy"), A - B)
    assert "Ignoring" not in pumice("run", "model.onnx", "-i", "a=named.npz").err


def test_a_given_input_sizes_the_generated_ones(pumice):
    np.save("a.npy", A)
    result = pumice("run", save(DIFFERENCE), "-i", "a.npy", "--json")
    assert (result.json["inputs"]["b"]["shape"], result.err) == ([3, 2], "")


def test_a_missing_batch_axis_is_added(received):
    np.save("x.npy", [1, 2])
    np.testing.assert_array_equal(received("int32[n, 2]", "-i", "x.npy"), np.array([[1, 2]], np.int32), strict=True)


@pytest.mark.parametrize(
    ("type", "array", "message"),
    [
        ("int64[n]", [0.5], "do not fit"),
        ("uint8[n]", [-1], "do not fit"),
        ("float16[n]", [1e6], "do not fit"),
        ("float[n]", [1j], "do not fit"),
        ("float[n]", ["1"], "do not fit"),
        ("float[n]", [{}], "cannot read the NumPy file"),
        ("float[n, 2]", [[1, 2, 3]], "has the shape [1, 3], but 'x' is [n, 2]"),
    ],
)
def test_an_array_that_does_not_fit(pumice, type, array, message):
    np.save("x.npy", array)
    assert message in pumice("run", save(f"f ({type} x) => ({type} y) {{ y = Identity(x) }}"), "-i", "x.npy").error


def test_files_that_cannot_be_read(pumice):
    save("f (float[n, 3, h, w] x) => (float[n, 3, h, w] y) { y = Neg(x) }")
    np.save("x.npy", A)
    np.savez("x.npz", x=A)
    onnx.save_tensor(onnx.numpy_helper.from_array(A), "x.pb")
    Image.fromarray(PIXELS).save("x.png")
    for file in map(Path, ["x.npy", "x.npz", "x.pb", "x.png"]):
        file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
        assert file.name in pumice("run", "model.onnx", "-i", file).error
    Path("x.csv").write_text("1,2\n")
    assert "not an .npy, .npz, .pb or image file" in pumice("run", "model.onnx", "-i", "x.csv").error
    Image.fromarray(A).save("x.tif")
    assert "floating-point pixels" in pumice("run", "model.onnx", "-i", "x.tif").error
    np.savez("x.npz", X=A)
    assert "no input 'X'; its inputs are 'x'" in pumice("run", "model.onnx", "-i", "x.npz").error


def test_several_outputs(pumice):
    model = onnx.load(save("f (float[n] x) => (float[n] file, float[n] y) { file = Neg(x) y = Identity(x) }"))
    model.graph.output[1].name = model.graph.node[1].output[0] = "a/b:0"
    onnx.save(model, "model.onnx")
    assert pumice("run", "model.onnx", "-o", "all.NPZ", "-o", "file=one.npy").text
    with np.load("all.NPZ") as outputs:
        np.testing.assert_array_equal(outputs["file"], -outputs["a/b:0"])
        np.testing.assert_array_equal(outputs["file"], np.load("one.npy"))
    assert "its outputs are 'file', 'a/b:0'" in pumice("run", "model.onnx", "-o", "z=z.npy").error
    assert "can hold one output" in pumice("run", "model.onnx", "-o", "z.npy").error
    assert "given twice" in pumice("run", "model.onnx", "-o", "file=z.npz", "-o", "a/b:0=./z.npz").error
    assert "use .npy" in pumice("run", "model.onnx", "-o", "z.txt").error
    assert "not an image" in pumice("run", "model.onnx", "-o", "file=z.png").error


@pytest.mark.parametrize(
    ("type", "expected"),
    [
        ("float[n, 3, h, w]", PIXELS.transpose(2, 0, 1)[None] / 255),
        ("float[n, c, h, w]", PIXELS.transpose(2, 0, 1)[None] / 255),
        ("float[n, h, w, channels]", PIXELS[None] / 255),
        ("float[2, 6, 10, 3]", np.stack([PIXELS] * 2) / 255),
        ("uint8[h, w, 3]", PIXELS),
        ("uint8[n, 1, h, w]", np.asarray(Image.fromarray(PIXELS).convert("L"))[None, None]),
        ("uint8[n, h, w]", np.asarray(Image.fromarray(PIXELS).convert("L"))[None]),
        ("uint8[1, 4, 5, 3]", np.asarray(Image.fromarray(PIXELS).resize((5, 4), Image.Resampling.BILINEAR))[None]),
    ],
)
def test_an_image_takes_the_models_layout(received, type, expected):
    Image.fromarray(PIXELS).save("x.PNG")
    actual = received(type, "-i", "x.PNG")
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize("mean", ["0.1,0.2,0.3", "[0.1, 0.2, 0.3]", "1/10 .2 3e-1"])
def test_scale_and_mean_are_undone_for_an_output_image(received, mean):
    Image.fromarray(PIXELS).save("x.png")
    colours = ["--scale", "1 / 128", "--mean", mean, "--std", "0.5", "--bgr"]
    actual = received("float[n, 3, h, w]", "-i", "x.png", *colours, "-o", "y.png")
    np.testing.assert_allclose(actual[0].transpose(1, 2, 0), (PIXELS[..., ::-1] / 128 - [0.1, 0.2, 0.3]) * 2, atol=1e-6)
    np.testing.assert_array_equal(Image.open("y.png"), PIXELS)


def test_images_as_cameras_and_editors_save_them(received):
    exif = Image.Exif()
    exif[0x0112] = 6  # The orientation: turn it clockwise to show it.
    Image.fromarray(np.rot90(PIXELS)).save("turned.png", exif=exif)
    Image.fromarray(PIXELS).quantize(256).save("palette.png")
    Image.fromarray(PIXELS).convert("RGBA").save("alpha.png")
    Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257).save("deep.png")
    for file in ("turned.png", "palette.png", "alpha.png"):
        np.testing.assert_array_equal(received("uint8[h, w, 3]", "-i", file), PIXELS)
    np.testing.assert_array_equal(received("uint8[h, w]", "-i", "deep.png"), PIXELS[..., 0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--mean", "0,5"], "decimal mark"), (["--std", "0"], "cannot be 0"), (["--scale", "1/0"], "not a number")],
)
def test_colours_that_make_no_sense(pumice, arguments, message):
    Image.fromarray(PIXELS).save("x.png")
    save("f (float[n, 3, h, w] x) => (float[n, 3, h, w] y) { y = Neg(x) }")
    assert message in pumice("run", "model.onnx", "-i", "x.png", *arguments).error


def test_generated_values_follow_the_seed(received):
    first, again, other = (received("float[n, 8]", "--shape", "x=[3, 8]", "--seed", seed) for seed in (1, 1, 2))
    assert first.shape == (3, 8)
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_generated_indices_and_masks_are_valid(pumice):
    text = """decoder (
        int64[batch, sequence] tokens, int32[batch, sequence] position_ids, int64[batch, total_sequence] attentionMask,
        float[batch, 2, past_sequence, 4] past, int64[batch] lengths, int64[64] columns, float[batch, 8] variance
    ) => (
        int64[m] flat, int32[batch, sequence] positions, int64[batch, total_sequence] mask, int64[batch] sizes,
        int64[64] picks, float[m, 4] embedded, float[m, 64] picked, float[batch, 8] deviation
    ) <int64[1] any = {-1}> {
        flat = Reshape(tokens, any)
        embedded = Gather(table, flat)
        squashed = Tanh(embedded)
        picked = Gather<axis = 1>(squashed, columns)
        deviation = Sqrt(variance)
        positions = Identity(position_ids)
        mask = Identity(attentionMask)
        sizes = Identity(lengths)
        picks = Identity(columns)
    }"""
    result = pumice("run", save(text, table=weight(5, 4)), "--dim", "sequence=50,past_sequence=7", "-o", "all.npz")
    assert result.text and "Assuming batch=1, total_sequence=57" in result.err
    with np.load("all.npz") as outputs:
        assert set(outputs["flat"]) == set(range(5)) and set(outputs["picks"]) == set(range(4))
        assert outputs["positions"].tolist() == [list(range(50))]
        assert outputs["mask"].tolist() == [[1] * 57]
        assert outputs["sizes"].tolist() == [50]
        assert np.isfinite(outputs["deviation"]).all()
