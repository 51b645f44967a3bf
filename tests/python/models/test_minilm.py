"""The hub's MiniLM, wholly on Pumice, against the CPU provider."""

import os

import numpy as np
import onnx
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.sessions import gpu_only

pytestmark = [pytest.mark.smoke, pytest.mark.skipif(bool(os.environ.get("HF_HUB_OFFLINE")), reason="needs the hub")]


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 1e-2)])
def test_minilm(precision: str, tolerance: float) -> None:
    from huggingface_hub import hf_hub_download  # Machines that run offline need not have it.

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    session = pumice.session(path, sess_options=gpu_only(), precision=precision)
    reference = ort.InferenceSession(path, providers=["CPUExecutionProvider"])

    for batch, length in [(2, 19), (1, 7)]:
        tokens = np.random.default_rng(length).integers(1000, 30000, (batch, length))
        mask = np.ones_like(tokens)
        mask[-1, -3:] = 0
        inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}
        (actual,), (expected,) = session.run(None, inputs), reference.run(None, inputs)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        assert np.linalg.norm(actual - expected) / np.linalg.norm(expected) < tolerance


def test_quantised_minilm_is_as_near_its_original_as_on_the_cpu() -> None:
    from huggingface_hub import hf_hub_download

    original, path = (
        hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{x}.onnx") for x in ("model", "model_quantized")
    )
    tokens = np.random.default_rng(0).integers(1000, 30000, (2, 19))
    inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
    exact_sums = ort.SessionOptions()
    exact_sums.add_session_config_entry("session.x64quantprecision", "1")
    (expected,) = ort.InferenceSession(original, providers=["CPUExecutionProvider"]).run(None, inputs)
    (on_cpu,) = ort.InferenceSession(path, exact_sums, providers=["CPUExecutionProvider"]).run(None, inputs)
    (actual,) = pumice.session(path, sess_options=gpu_only()).run(None, inputs)
    assert np.linalg.norm(actual - expected) < 1.5 * np.linalg.norm(on_cpu - expected)


def test_minilm_converted_to_float16() -> None:
    from huggingface_hub import hf_hub_download
    from onnxruntime.transformers.float16 import convert_float_to_float16

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    converted = convert_float_to_float16(onnx.load(path), keep_io_types=True)
    tokens = np.random.default_rng(0).integers(1000, 30000, (2, 19))
    mask = np.ones_like(tokens)
    mask[-1, -3:] = 0
    inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}
    (expected,) = ort.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, inputs)
    (actual,) = pumice.session(converted.SerializeToString(), sess_options=gpu_only()).run(None, inputs)
    assert np.linalg.norm(actual - expected) < 1e-2 * np.linalg.norm(expected)
