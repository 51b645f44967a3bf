"""How `pumice check` decides which side is off."""

import numpy as np
import onnx
import pytest
from onnxruntime_ep_pumice._cli.job import Job
from onnxruntime_ep_pumice._cli.model import graphs_in
from onnxruntime_ep_pumice._cli.one_node import OneNode

from support.command import plant_fault, save, weight

pytestmark = pytest.mark.smoke

RANDOM = np.random.default_rng(0)
CODES = RANDOM.integers(0, 256, (16, 2, 16), np.uint8)
NBITS = "com.microsoft.MatMulNBits<K = 64, N = 16, bits = 4, block_size = 32, accuracy_level = 4>"


def save_nbits():
    text = f"""f (float[4, 64] x) => (float[4, 16] y) {{
        product = {NBITS}(x, codes, scales)
        bent = Cos(product)
        y = Neg(bent)
    }}"""
    return save(text, codes=CODES, scales=weight(16, 2, scale=0.1))


def assert_cpu_is_off(result, operator):
    verdict = result.json["verdict"]
    assert (result.status, result.json["matches"], result.json["divergence"]) == (0, True, None)
    assert (verdict["off"], verdict["inexact_on_cpu"] and verdict["inexact_on_cpu"]["op_type"]) == ("cpu", operator)
    for name, error in verdict["cpu_errors"].items():
        assert error is None or error > result.json["tolerance"]
        assert result.json["outputs"][name]["error"] < result.json["tolerance"] / 10


def test_activations_that_the_cpu_quantises(pumice):
    assert_cpu_is_off(pumice("check", save_nbits(), "--json"), "MatMulNBits")
    text = pumice("check", "model.onnx").text
    assert "CPU provider first loses accuracy at MatMulNBits 'make_product'" in text and "diverges" not in text


def test_a_quantised_lstm(pumice):
    text = """f (float[5, 1, 6] x) => (float[5, 1, 1, 4] y) {
        y = com.microsoft.DynamicQuantizeLSTM<hidden_size = 4>(x, w, r, , , , , , w_scale, w_zero, r_scale, r_zero)
    }"""
    codes = {name: np.int8(weight(1, k, 16, scale=15)) for name, k in (("w", 6), ("r", 4))}
    # Both by column: ONNX Runtime 1.26 refuses this model if only one is.
    scales = {"w_scale": 0.02 + abs(weight(1, 16, scale=0.01)), "r_scale": np.full((1, 16), 0.03, np.float32)}
    save(text, **codes, **scales, w_zero=np.zeros((1, 16), np.int8), r_zero=np.zeros((1, 16), np.int8))
    assert_cpu_is_off(pumice("check", "model.onnx", "--json"), "DynamicQuantizeLSTM")


def test_inside_branches_loops_and_functions(pumice):
    text = f"""f (float[4, 64] x) => (float[3, 4, 16] y) <int64 trips = {{3}}, bool go = {{1}}> {{
        last, y = Loop(trips, go, x) <
            body = body (int64 i, bool more, float[4, 64] a) => (bool again, float[4, 64] b, float[4, 16] row) {{
                again = Identity(more)
                b = local.Bend(a)
                row = If(more) <
                    then_branch = yes () => (float[4, 16] p) {{ p = {NBITS}(b, codes, scales) }},
                    else_branch = no () => (float[4, 16] q) {{ q = MatMul(b, w) }}
                >
            }}
        >
    }}
    <domain: "local", opset_import: ["": 21]>
    Bend (u) => (v) {{ v = Sin(u) }}"""
    model = onnx.load(save(text, codes=CODES, scales=weight(16, 2), w=weight(64, 16)))
    # The CPU provider takes its shortcut only with weights of the node's own graph.
    (branch,) = (graph for graph in graphs_in(model.graph) if graph.name == "yes")
    branch.initializer.extend(model.graph.initializer.pop(-3 + taken) for taken in range(2))
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights", size_threshold=100)
    assert_cpu_is_off(pumice("check", "model.onnx", "--json"), "MatMulNBits")


def test_sums_of_bytes_that_saturate(pumice, monkeypatch):
    """Only processors without VNNI saturate, so a Min after the CPU provider's product stands in for that."""
    save("f (uint8[3, 8] x) => (int32[3, 4] y) { y = MatMulInteger(x, w) }", w=np.full((8, 4), 127, np.int8))
    on_cpu = Job.on_cpu

    def saturating(job, part=None, options=None):
        model = onnx.load_from_string(part or job.model.proto.SerializeToString())
        model.graph.node[0].output[0] = "sum"
        model.graph.node.append(onnx.helper.make_node("Min", ["sum", "limit"], ["y"]))
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.int32([32767]), "limit"))
        return on_cpu(job, model.SerializeToString(), options)

    monkeypatch.setattr(Job, "on_cpu", saturating)
    assert_cpu_is_off(pumice("check", "model.onnx", "--json"), "MatMulInteger")


def test_float16_roundings_that_only_the_cpu_makes(pumice):
    """The CPU provider adds in float32, and goes back to float16 to move the sums. Pumice never stores them."""
    text = """f (float16[8, 8] x) => (float16[4, 16] y) <int64[2] shape = {16, 4}> {
        shifted = Add(x, far)
        tall = Reshape(shifted, shape)
        wide = Transpose(tall)
        y = Sub(wide, far)
    }"""
    assert_cpu_is_off(pumice("check", save(text, far=np.float16([2048])), "--json"), None)


def test_float16_roundings_that_only_pumice_makes(pumice):
    text = """f (float16[8, 8] x) => (float16[8, 8] y) {
        product = MatMul(x, w)
        shifted = Add(product, far)
        y = MatMul(shifted, differences)
    }"""
    differences = np.float16(np.eye(8) - np.roll(np.eye(8), 1, 0))
    save(text, w=np.float16(weight(8, 8)), far=np.float16([2048]), differences=differences)
    assert "leaves out roundings" in pumice("check", "model.onnx", "--option", "disable_metacommands=1").text


def test_a_fault_in_pumice_behind_an_inexact_cpu(pumice, monkeypatch):
    def spoil(nodes):
        if "make_bent" in nodes:
            nodes["make_bent"].op_type = "Sin"

    plant_fault(monkeypatch, spoil)
    result = pumice("check", save_nbits(), "--json")
    assert result.status == 1 and result.json["verdict"]["off"] in ("both", "pumice")
    assert [node["name"] for node in result.json["divergence"]["window"]] == ["make_bent"]


def test_a_model_that_magnifies_rounding(pumice):
    text = """f (float[16, 256] x) => (float[16, 16] y) <float gain = {100000}> {
        product = MatMul(x, w)
        angle = Mul(product, gain)
        y = Sin(angle)
    }"""
    result = pumice("check", save(text, w=weight(256, 16)), "--json")
    assert (result.status, result.json["verdict"]["off"], result.json["divergence"]) == (1, "neither", None)
    assert "Neither provider can be blamed" in pumice("check", "model.onnx").out


def test_regrouped_arithmetic_is_not_excused_as_more_exact(pumice, monkeypatch):
    text = "f (float[8] x) => (float[8] y) <float far = {1e8}> { shifted = Add(x, far) y = Sub(shifted, far) }"

    def spoil(nodes):
        if len(nodes) == 2:
            for node in nodes.values():
                node.op_type = "Identity"
                del node.input[1]

    plant_fault(monkeypatch, spoil)
    result = pumice("check", save(text), "--json")
    assert (result.status, result.json["verdict"]["off"]) == (1, "pumice")


def test_the_reference_implementation_is_outvoted(pumice, monkeypatch):
    in_numpy = OneNode.in_numpy

    def wrong_for_neg(alone, **options):
        results = in_numpy(alone, **options)
        return {"y": results["y"] + 1} if results and "y" in results else results

    monkeypatch.setattr(OneNode, "in_numpy", wrong_for_neg)
    assert_cpu_is_off(pumice("check", save_nbits(), "--json"), "MatMulNBits")
