"""Unchanged onnxruntime-genai programs under `pumice exec`, against the same programs on the CPU provider."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnx
import pytest

from benchmarks.models.decoders import DECODERS, SeededBuilder, seeded
from benchmarks.models.genai import save_for_genai
from support.command import spawn
from support.devices import second_device
from support.sessions import ADD

pytest.importorskip("onnxruntime_genai")

SMALL = {"hidden_size": 64, "intermediate_size": 32, "vocab_size": 90, "num_attention_heads": 4}
CONFIG = DECODERS["llama-1b-4bit"].changed(**SMALL, num_key_value_heads=2, num_hidden_layers=2).config
POSITIONS = 64

PRELUDE = """
import json, sys, numpy as np, onnxruntime_genai as og
FOLDER, PROMPT = sys.argv[1], np.int32([5, 9, 33, 70, 7, 12])

def start(model, **search):
    parameters = og.GeneratorParams(model)
    parameters.set_search_options(**({"min_length": 40, "max_length": 40} | search))
    return og.Generator(model, parameters)

def more(generator, count):
    for _ in range(count):
        generator.generate_next_token()
    return generator.get_logits().ravel().tolist()

def submits():
    pumice = sys.modules.get("onnxruntime_ep_pumice")
    return pumice.stats()["submits"] if pumice else 0

def answer(model):
    generator = start(model)
    generator.append_tokens(PROMPT)
    return more(generator, 3)
"""


class Hybrid(SeededBuilder):
    """Its first layer has a short convolution in place of attention, as LFM2's does."""

    def attend(self, parts, *rest):
        if self.caches:
            return super().attend(parts, *rest)
        self.caches = {"past.0": ["batch", 64, 2], "past.1": []}
        x = self.add("Transpose", parts[0], perm=[0, 2, 1])
        self.nodes.append(
            onnx.helper.make_node(
                "CausalConvWithState",
                [x, self.constant("taps", seeded("taps", (64, 1, 3))), "", "past.0"],
                ["mixed", "present.0"],
                domain="com.microsoft",
            )
        )
        return self.add("Transpose", "mixed", perm=[0, 2, 1])

    def finish(self, logits):
        model = super().finish(logits)
        del model.graph.input[4], model.graph.output[2]
        return model


def save(folder: Path, provider: str | None = None, kind: str = "dense") -> Path:
    config = CONFIG | ({"num_experts": 4, "num_experts_per_tok": 2} if kind == "experts" else {})
    builder = (Hybrid if kind == "hybrid" else SeededBuilder)(seeded, "float32", True, "batch", config=config)
    decoder = {"session_options": {"provider_options": [{provider: {}}] if provider else []}}
    if provider == "webgpu":
        decoder["session_options"]["provider_options"] = [
            {provider: {"enableGraphCapture": "1", "validationMode": "basic", "enableRobustness": "0"}}
        ]
    save_for_genai(DECODERS["llama-1b-4bit"].graph(builder, config, POSITIONS), config, POSITIONS, folder, **decoder)
    if kind == "hybrid":
        file = folder / "genai_config.json"
        described = json.loads(file.read_text())
        own = described["model"]["decoder"]
        own |= {"layer_types": ["conv", "full_attention"], "conv_cache_size": 2}
        own["inputs"]["past_conv_names"], own["outputs"] = "past.%d.key", {"present_conv_names": "present.%d.key"}
        described["model"]["type"] = "lfm2"
        file.write_text(json.dumps(described))
    return folder


@pytest.fixture
def execute(tmp_path):
    """Runs a program, and gives the JSON that it prints. Without flags it runs on the CPU, with no Pumice."""

    def call(code, folder, *flags, **environment):
        script = tmp_path / "program.py"
        script.write_text(PRELUDE + textwrap.dedent(code))
        command = [sys.executable, script, folder]
        if not flags:
            return json.loads(subprocess.run(command, capture_output=True, check=True).stdout), ""
        result = spawn("exec", *flags, *command, **environment)
        return json.loads(result.text), result.err

    return call


def assert_same(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, 1e-4, 1e-4)


def test_turns_rewinding_batches_and_beams(execute, tmp_path):
    code = """
        model = og.Model(FOLDER)
        generator = start(model)
        generator.append_tokens(PROMPT)
        results = [more(generator, 4)]
        before = submits()
        results.append(more(generator, 8))
        each_token = (submits() - before) / 8
        generator.rewind_to(9)
        generator.append_tokens(PROMPT[:3])
        results += [more(generator, 2), generator.get_sequence(0).tolist()]

        batch = start(model, batch_size=2)
        batch.append_tokens(np.stack([PROMPT, PROMPT[::-1]]))
        results.append(more(batch, 4))
        beams = start(model, num_beams=3, min_length=12, max_length=12)
        beams.append_tokens(PROMPT)
        while not beams.is_done():
            beams.generate_next_token()
        print(json.dumps([model.device_type, each_token, *results, beams.get_sequence(0).tolist()]))
    """
    (_, _, *expected), _ = execute(code, save(tmp_path / "cpu"))
    (device, each_token, *actual), log = execute(code, save(tmp_path / "dml", "dml"), "--")
    assert (device, each_token, log) == ("WebGPU", 1, "")
    assert_same(actual, expected)


@pytest.mark.parametrize("kind", ["experts", "hybrid"])
def test_other_architectures(execute, tmp_path, kind):
    """The second answer gets the first one's memory, and a hybrid model takes its new state to be zeros."""
    code = "model = og.Model(FOLDER); print(json.dumps([answer(model), answer(model), submits() > 0]))"
    folder = save(tmp_path / kind, kind=kind)
    (*actual, has_used_gpu), log = execute(code, folder, "--replace-cpu", "--")
    assert has_used_gpu and log == ""  # A node on the CPU would be warned of.
    assert_same(actual, execute(code, folder)[0][:2])


def test_which_models_it_serves_beside_pythons_own_onnx_runtime(execute, tmp_path):
    code = f"""
        import onnxruntime as ort
        session = ort.InferenceSession({ADD!r})
        config = og.Config(FOLDER)
        models = [og.Model(config), og.Model(config)]
        config.clear_providers()
        models.append(og.Model(config))
        config.append_provider("DML")
        models.append(og.Model(config))
        results = []
        for model in models:
            results.append(answer(model))
            for each in (session, ort.InferenceSession({ADD!r})):
                assert each.run(None, {{"a": np.float32([1]), "b": np.float32([2])}}) == [3]
        print(json.dumps([[model.device_type for model in models], *results]))
    """
    (devices, *results), log = execute(code, save(tmp_path / "model", "webgpu"), "--")
    assert devices == ["WebGPU", "WebGPU", "CPU", "WebGPU"] and "--replace-cpu" in log
    assert_same(results, [results[2]] * 4)


def test_it_does_not_stand_in_beside_the_webgpu_provider(execute, tmp_path):
    pytest.importorskip("onnxruntime_ep_webgpu")
    code = """
        import onnxruntime_ep_webgpu
        og.register_execution_provider_library("theirs", onnxruntime_ep_webgpu.get_library_path())
        model = og.Model(FOLDER)
        print(json.dumps([model.device_type, answer(model), submits() > 0]))
    """
    (device, logits, has_used_gpu), log = execute(code, save(tmp_path / "dml", "dml"), "--")
    assert device == "CPU" and has_used_gpu and "WebGPU provider is present" in log
    assert_same([logits], [execute(code, save(tmp_path / "cpu"))[0][1]])


def test_a_release_that_is_too_old(execute, tmp_path):
    code = """
        og.__version__ = "0.9.2"
        try:
            og.Model(FOLDER)
        except RuntimeError as error:
            print(json.dumps(str(error)))
    """
    assert "or later, and this is 0.9.2" in execute(code, save(tmp_path / "dml", "dml"), "--")[0]


def test_two_devices(execute, tmp_path):
    """Under its own name Pumice is handed both. As the stand-in, its one device is the one that is asked for."""
    code = """
        import onnxruntime_ep_pumice as pumice
        assert len(pumice.devices()) > 1
        results = [answer(og.Model(FOLDER))]
        og.Model.__init__ = og.Model.__init__.__wrapped__
        og.register_execution_provider_library("own", pumice.get_library_path())
        for options in ({}, {"deviceId": "1"}):
            config = og.Config(FOLDER)
            config.clear_providers()
            config.append_provider(pumice.get_ep_name())
            for key, value in options.items():
                config.set_provider_option(pumice.get_ep_name(), key, value)
            results.append(answer(og.Model(config)))
        print(json.dumps(results))
    """
    results, _ = execute(code, save(tmp_path / "dml", "dml"), "--device", "1", "--", **second_device(tmp_path))
    assert_same(results, execute("print(json.dumps([answer(og.Model(FOLDER))] * 3))", save(tmp_path / "cpu"))[0])
