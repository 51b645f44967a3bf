"""The verbs of the `pumice` command, and its errors."""

import itertools
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import onnxruntime_ep_pumice
import pytest

from support.command import COMMAND, W1, W2, layers, save, save_layers, spawn, weight
from support.sessions import CPU_ONLY, run_script

pytestmark = pytest.mark.smoke

MODEL_VERBS = ["run", "bench", "check", "explain", "profile"]
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
MIXED = f"""mixed (float[batch, 4] x) => (float[batch, 4] y) {{
    positive = Relu(x)
    bit = {CPU_ONLY}(positive)
    y = Neg(bit)
}}"""


def test_importing_the_package_loads_none_of_the_commands_libraries():
    run_script("""
        import sys
        assert not {"click", "huggingface_hub", "onnx", "PIL", "rich"} & set(sys.modules)
    """)


def test_devices(pumice):
    facts = onnxruntime_ep_pumice.devices()[0].ep_metadata
    table = spawn("devices").text
    assert facts["name"] in table and facts["driver"] in table and "iB" in table and "Matrix" in table
    first = pumice("devices", "--json").json["devices"][0]
    assert (first["name"], first["memory_bytes"]) == (facts["name"], int(facts["memory_bytes"]))
    assert first["cooperative_matrix"] is (facts["cooperative_matrix"] == "1")


@pytest.mark.parametrize("arguments", [["devices"], ["exec", "--", "true"]], ids=["devices", "exec"])
def test_without_a_driver_it_says_what_to_install(arguments, tmp_path):
    missing = str(tmp_path / "no_driver.json")
    assert "install" in spawn(*arguments, VK_DRIVER_FILES=missing, VK_ICD_FILENAMES=missing).error.lower()


def test_run(pumice):
    x = weight(5, 4)
    np.save("x.npy", x)
    result = spawn("run", save_layers(), "-i", "x.npy", "-o", "y.npy")
    assert result.text.splitlines()[1].split()[:4] == ["y", "float32", "[5,", "3]"]
    assert result.err == ""
    np.testing.assert_allclose(np.load("y.npy"), layers(x), rtol=1e-5, atol=1e-5)

    summary = pumice("run", "model.onnx", "-i", "x.npy", "--json").json["outputs"]["y"]
    np.testing.assert_allclose([summary["min"], summary["max"]], [layers(x).min(), layers(x).max()], rtol=1e-5)


def test_run_tells_of_values_that_are_not_finite(pumice):
    save("f (float[n] x) => (float[n] y) { zero = Sub(x, x) y = Div(zero, zero) }")
    assert "32 NaN or infinite values" in pumice("run", "model.onnx").text
    assert pumice("run", "model.onnx", "--json").json["outputs"]["y"]["first"] == [None] * 4


def test_bench(pumice):
    result = pumice("bench", save_layers(), "--dim", "batch=6", "--runs", 20, "--json").json
    assert result["inputs"]["x"]["shape"] == [6, 4]
    for times in (result["pumice"], result["cpu"]):
        assert times["runs"] == 20 and times["creation_ms"] > 0 and times["first_run_ms"] > 0
        assert 0 < times["median_ms"] <= times["p90_ms"] <= times["p99_ms"]
    assert result["pumice"]["device_bytes"] >= W1.nbytes + W2.nbytes
    assert result["speedup"] == pytest.approx(result["cpu"]["median_ms"] / result["pumice"]["median_ms"])

    table = pumice("bench", "model.onnx", "--runs", 3, "--no-cpu").text
    assert "Median" in table and "Device memory" in table and "CPU" not in table


def test_explain_shows_fusion_and_memory(pumice):
    (partition,) = pumice("explain", save_layers(), "--dim", "batch=5", "--json").json["partitions"]
    (program,) = partition["programs"]
    fused = [[node["name"] for node in dispatch["nodes"]] for dispatch in program["dispatches"]]
    assert fused == [["make_hidden", "make_positive"], ["make_y"]]
    assert [tensor["shape"] for tensor in program["intermediates"]] == [[5, 8]]

    text = pumice("explain", "model.onnx", "--all").text
    assert "3 of 3 nodes as 2 kernels" in text and "MatMul, Relu" in text and "float32[1, 8]" in text


def test_explain_says_why_a_node_was_declined(pumice):
    result = pumice("explain", save(MIXED), "--json").json
    (declined,) = result["declined"]
    assert (declined["name"], declined["op_type"], len(result["partitions"])) == ("make_bit", CPU_ONLY, 2)
    assert any(
        "make_bit" in line and declined["reason"] in line for line in pumice("explain", "model.onnx").text.split("\n")
    )
    assert "The CPU runs 1 node (Binarizer)" in pumice("run", "model.onnx").err


def test_explain_shows_stages(pumice):
    save("f (float[n] x) => (int64[1, m] y) { y = NonZero(x) }")
    (partition,) = pumice("explain", "model.onnx", "--json").json["partitions"]
    assert [program["stage"] for program in partition["programs"]] == [0, 1]
    for program in partition["programs"]:
        assert program["dispatches"][0]["nodes"] == partition["nodes"]


@pytest.mark.parametrize("flags", [[], ["--all"]])
def test_explain_shows_a_loops_body_once(pumice, flags):
    save("""growing (float[n, 4] x) => (float[m, 4] y) <int64 trips = {5}, bool go = {1}> {
        y = Loop(trips, go, x) <body = body (int64 i, bool more, float[k, 4] rows) => (bool again, float[l, 4] longer) {
            again = Identity(more)
            bent = Sin(rows)
            longer = Concat<axis = 0>(bent, x)
        }>
    }""")
    text = pumice("explain", "model.onnx", *flags).text
    assert text.count("Memory:") == 1 and "It runs 5 times" in text and "[5, 4]" in text
    (partition,) = pumice("explain", "model.onnx", *flags, "--json").json["partitions"]
    (program,) = partition["programs"]
    assert (program["runs"], program["variants"]) == (5, 5)
    assert f"as {len(program['dispatches'])} kernel" in text


def test_explain_lists_pins(pumice):
    save("f (float[n, 3] x, int64[1] axes) => (float[a, b] y) { y = ReduceSum(x, axes) }")
    assert "Pinned" in pumice("explain", "model.onnx").text


@pytest.mark.parametrize("verb", ["explain", "profile"])
def test_a_model_that_runs_wholly_on_the_cpu(pumice, verb):
    save(f"f (float[n] x) => (float[n] y) {{ y = {CPU_ONLY}(x) }}")
    assert {"explain": "0 of 1 node", "profile": "no work"}[verb] in pumice(verb, "model.onnx").text


def test_profile(pumice):
    model = onnx.load(save_layers())
    model.graph.node[0].name = name = 'a "[bold]name"\n\x1b[2J'
    onnx.save(model, "model.onnx")
    flags = ["--dim", "batch=64", "--runs", 3, "--option", "disable_metacommands=1"]
    result = pumice("profile", "model.onnx", *flags, "--trace", "trace.json", "--json").json

    kernels, peaks = result["kernels"], result["peaks"]
    assert sorted(kernel["flops"] for kernel in kernels) == [2 * 64 * 8 * 3, 2 * 64 * 4 * 8]
    assert kernels[0]["microseconds"] >= kernels[1]["microseconds"] > 0
    for kernel in kernels:
        least = max(kernel["flops"] / peaks["flops"], kernel["bytes"] / peaks["bytes"])
        assert kernel["roofline"] == pytest.approx(1e6 * least / kernel["microseconds"])

    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event.get("cat") == "gpu"]
    assert [event["name"] for event in slices] == ["MatMul, Relu", "MatMul"] * 3
    assert slices[0]["args"]["nodes"] == [name, "make_positive"]
    assert all(a["ph"] == "X" and 0 <= a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(slices))

    table = pumice("profile", "model.onnx", "--runs", 1).text
    assert r'a "[bold]name"\n\x1b[2J and 1 more' in table and "Roofline" in table and "GB/s" in table


def test_profile_judges_plain_attention_by_the_plain_peak(pumice):
    save("""f (float[1, 2, 32, 16] q, float[1, 2, 16, 32] k, float[1, 2, 32, 16] v) => (float[1, 2, 32, 16] y) {
        scores = MatMul(q, k)
        weights = Softmax(scores)
        y = MatMul(weights, v)
    }""")
    result = spawn("profile", "model.onnx", "--runs", 1, "--json", PUMICE_NARROW_PROFILE="no_float16").json
    assert [kernel["primitive"] for kernel in result["kernels"]] == ["attention"]
    assert result["peaks"].keys() == {"flops", "bytes"}


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_progress_shows_only_on_a_terminal(pumice):
    assert pumice("bench", save_layers(), "--dim", "batch=1", "--runs", 1, "--no-cpu").err == ""
    reader, terminal = os.openpty()
    command = [*COMMAND, "bench", "model.onnx", "--runs", "1", "--no-cpu", "--json"]
    output = subprocess.check_output(command, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    assert json.loads(output)["cpu"] is None
    assert b"Timing Pumice" in os.read(reader, 65536)
    os.close(reader)
    os.close(terminal)


@pytest.mark.skipif(bool(os.environ.get("HF_HUB_OFFLINE")), reason="needs the hub")
def test_a_model_from_the_hub(pumice):
    result = pumice("run", "hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx", "--dim", "sequence_length=5", "--json").json
    assert result["outputs"]["last_hidden_state"]["shape"] == [1, 5, 384]
    assert result["cpu_nodes"] == 0


@pytest.mark.parametrize("dim", ["batch=3", " batch = 3 ", "data_batch=3", "DATA_BATCH=+3", "batch=3,batch=3"])
def test_a_dimension_by_name_or_denotation(pumice, dim):
    model = onnx.load(save_layers())
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    onnx.save(model, "model.onnx")
    assert pumice("run", "model.onnx", "--dim", dim, "--json").json["outputs"]["y"]["shape"] == [3, 3]


def test_a_device_by_number_or_name(pumice):
    names = [device.ep_metadata["name"] for device in onnxruntime_ep_pumice.devices()]
    for device in ["0", names[0].upper()] if names.count(names[0]) == 1 else ["0"]:
        assert pumice("run", save_layers(), "--device", device, "--json").json["device"] == names[0]


@pytest.mark.parametrize("verb", MODEL_VERBS)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dim", "bach=2"], "no free dimension 'bach'; its inputs have the names 'batch'"),
        (["--dim", "batch"], "NAME=VALUE"),
        (["--dim", "batch=-1"], "not a whole number"),
        (["--dim", "batch=1,000"], "not a whole number"),
        (["--dim", "batch=1", "--dim", "batch=2"], "two values"),
        (["--input", "z=x.npy"], "no input 'z'; its inputs are 'x'"),
        (["--shape", "x=2x5"], "[2, 5], but 'x' is [batch, 4]"),
        (["--precision", "fp8"], "fp32, fp16"),
        (["--device", "99"], "its devices are"),
        (["--device", "no such GPU"], "matches 0 devices"),
        (["--option", "colour=red"], "no option 'colour'"),
        (["--jsno"], "--json"),
    ],
)
def test_a_wrong_flag(pumice, verb, arguments, message):
    np.save("x.npy", weight(2, 4))
    assert message in pumice(verb, save_layers(), *arguments).error


def test_a_wrong_verb(pumice):
    assert "the verbs are devices, run" in pumice("benchmark").error


@pytest.mark.parametrize("verb", MODEL_VERBS)
def test_a_file_that_is_no_model(pumice, verb):
    whole = Path(save_layers()).read_bytes()
    for contents, message in [
        (LFS_POINTER.encode(), "is a Git LFS pointer"),
        (whole[: len(whole) // 2], "is truncated"),
        (whole[:2], "is truncated"),
        (b"<!DOCTYPE html>", "is not an ONNX model"),
        (b"", "is empty"),
    ]:
        Path("bad.onnx").write_bytes(contents)
        assert f"bad.onnx {message}" in pumice(verb, "bad.onnx").error
    assert "absent.onnx: No such file" in pumice(verb, "absent.onnx").error
    assert "'model.onnx'" in pumice(verb, ".").error
    assert "hf:owner/repo/file" in pumice(verb, "hf:owner/repo").error
    assert "is a URL" in pumice(verb, "https://example.invalid/model.onnx").error


def test_a_model_in_orts_own_format(pumice):
    text = """lookup (int64[batch, 6] tokens, bool flag) => (float[batch, 6, 8] y) {
        embedded = Gather(table, tokens)
        y = If(flag) <
            then_branch = yes () => (float[batch, 6, 8] p) { p = Tanh(embedded) },
            else_branch = no () => (float[batch, 6, 8] q) { q = Neg(embedded) }
        >
    }"""
    options = ort.SessionOptions()
    options.optimized_model_filepath = "model.ort"
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    ort.InferenceSession(save(text, table=W1), options, providers=["CPUExecutionProvider"])
    Path("model.bin").write_bytes(Path("model.ort").read_bytes())

    expected = pumice("run", "model.onnx", "--dim", "batch=3", "--json").json["outputs"]
    for file in ("model.ort", "model.bin"):
        assert pumice("run", file, "--dim", "batch=3", "--json").json["outputs"] == expected
    assert "matches the CPU provider" in pumice("check", "model.ort").text
    assert "Gather" in pumice("explain", "model.ort").text
    assert "Median" in pumice("bench", "model.ort", "--runs", 1).text
    assert "no free dimension 'bach'" in pumice("run", "model.ort", "--dim", "bach=2").error
    Path("cut.ort").write_bytes(Path("model.ort").read_bytes()[:100])
    assert "cannot read the graph in cut.ort" in pumice("run", "cut.ort").error


def test_external_data(pumice):
    onnx.save(onnx.load(save_layers()), "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    assert pumice("check", "model.onnx").status == 0
    weights = Path("weights")
    weights.write_bytes(weights.read_bytes()[:-4])
    assert "external data weights is truncated" in pumice("run", "model.onnx").error
    weights.write_text(LFS_POINTER)
    assert "weights is a Git LFS pointer" in pumice("run", "model.onnx").error
    weights.unlink()
    assert "external data of model.onnx is missing" in pumice("run", "model.onnx").error


def test_a_model_that_cannot_be_opened(pumice):
    model = onnx.load(save_layers())
    model.ir_version = 99
    onnx.save(model, "model.onnx")
    assert pumice("run", "model.onnx").error.startswith("pumice: Unsupported model IR version: 99")


def test_a_run_that_fails(pumice):
    save("f (int64[n] i) => (float[n, 8] y) { y = Gather(table, i) }", table=W1)
    np.save("i.npy", [1, 9])
    message = spawn("run", "model.onnx", "-i", "i.npy").error
    assert "make_y" in message and "PumiceExecutionProvider" not in message
