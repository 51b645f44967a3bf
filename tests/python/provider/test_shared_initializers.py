"""Weights that the application supplies through `SessionOptions.add_initializer`."""

import numpy as np
import onnx
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.sessions import CPU_ONLY, floats, gpu_only, model, parse, traced

X, W = floats(1, -2, 3), floats(10, -20, 30)
VALUE = ort.OrtValue.ortvalue_from_numpy(W)
WEIGHTS = "<float[3] w = {1, 2, 3}, float[3] v = {4, 5, 6}>"
PLAIN = f"g (float[3] x) => (float[3] y) {WEIGHTS} {{ a = Mul(x, w) y = Add(a, v) }}"
WANTED = X * W + floats(4, 5, 6)


def sharing(options: ort.SessionOptions, value: ort.OrtValue = VALUE) -> ort.SessionOptions:
    options.add_initializer("w", value)
    return options


def test_the_weight_stays_in_its_partition():
    session, trace = traced(model(PLAIN), sharing(gpu_only()))
    np.testing.assert_array_equal(session.run(None, {"x": X})[0], WANTED)
    assert [partition["inputs"] for partition in trace.read()["partitions"]] == [["x"]]


def test_without_the_package_and_with_free_dimensions():
    options = sharing(gpu_only())
    options.add_provider_for_devices([pumice.devices()[0]], {})
    session = ort.InferenceSession(model(PLAIN.replace("float[3] x", "float[n] x")), options)
    np.testing.assert_array_equal(session.run(None, {"x": X})[0], WANTED)
    np.testing.assert_array_equal(session.run(None, {"x": X[:1]})[0], W + floats(4, 5, 6))


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        (f"a = Mul(x, w) b = {CPU_ONLY}(a) y = Add(b, w)", 1 + W),
        (
            """y = Loop(k, , x) <body = b (int64 i, bool go, float[3] h) => (bool on, float[3] o) {
                on = Identity(go) o = Mul(h, w) }>""",
            X * W * W,
        ),
        (
            """y = If(c) <then_branch = t () => (float[3] p) { p = Mul(x, w) },
                else_branch = e () => (float[3] q) { q = Neg(x) }>""",
            X * W,
        ),
    ],
    ids=["two partitions", "Loop", "If"],
)
def test_every_reader_sees_it(body, wanted):
    source = model(f"g (float[3] x, int64 k, bool c) => (float[3] y) {WEIGHTS} {{ {body} }}")
    session = pumice.session(source, sess_options=sharing(ort.SessionOptions()))
    np.testing.assert_array_equal(session.run(None, {"x": X, "k": np.array(2), "c": np.array(True)})[0], wanted)


def test_it_is_the_default_of_an_input():
    source = model(PLAIN.replace("float[3] x", "float[3] x, float[3] w"))
    session = pumice.session(source, sess_options=sharing(gpu_only()))
    np.testing.assert_array_equal(session.run(None, {"x": X})[0], WANTED)
    np.testing.assert_array_equal(session.run(None, {"x": X, "w": X})[0], X * X + floats(4, 5, 6))


def test_beside_external_initializers():
    proto = parse(PLAIN)
    proto.graph.initializer[1].CopyFrom(onnx.numpy_helper.from_array(X, "v"))
    onnx.external_data_helper.set_external_data(proto.graph.initializer[1], "absent.bin")
    proto.graph.initializer[1].ClearField("raw_data")
    options = sharing(gpu_only())
    options.add_external_initializers(["v"], [VALUE])
    session = pumice.session(proto.SerializeToString(), sess_options=options)
    np.testing.assert_array_equal(session.run(None, {"x": X})[0], X * W + W)


def test_the_wrong_type_is_an_error():
    integers = ort.OrtValue.ortvalue_from_numpy(np.arange(3, dtype=np.int32))
    with pytest.raises(Exception, match=r"initializer 'w' .* float32"):
        pumice.session(model(PLAIN), sess_options=sharing(gpu_only(), integers))
