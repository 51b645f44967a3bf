"""The hub's MiniLM after ONNX Runtime's transformer optimiser, wholly on Pumice."""

import os

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.sessions import gpu_only


@pytest.mark.skipif(bool(os.environ.get("HF_HUB_OFFLINE")), reason="needs the hub")
def test_minilm_with_fused_operators() -> None:
    # Machines that run offline need not have these.
    from huggingface_hub import hf_hub_download
    from onnxruntime.transformers.fusion_options import FusionOptions
    from onnxruntime.transformers.optimizer import optimize_model

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    fusions = FusionOptions("bert")
    fusions.enable_shape_inference = False  # It needs SymPy, and changes nothing here.
    model = optimize_model(path, "bert", 12, 384, fusions, opt_level=0).model
    fused = {node.op_type for node in model.graph.node if node.domain == "com.microsoft"}
    assert fused >= {"Attention", "BiasGelu", "EmbedLayerNormalization", "SkipLayerNormalization"}
    session = pumice.session(model.SerializeToString(), sess_options=gpu_only())

    tokens = np.random.default_rng(0).integers(1000, 30000, (2, 19))
    mask = np.ones_like(tokens)
    mask[-1, -3:] = 0
    inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}
    expected = ort.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, inputs)
    np.testing.assert_allclose(session.run(None, inputs)[0], expected[0], rtol=0, atol=1e-4)
