"""Gives a decoder of examples/decoder.py the inputs, outputs and configuration that onnxruntime-genai expects."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from benchmarks.models.decoders import Config
from examples.decoder import Builder


def _cache_name(name: str) -> str:
    """From past.3 to past.1.value."""
    time, number = name.split(".")
    return f"{time}.{int(number) // 2}.{'value' if int(number) % 2 else 'key'}"


def save_for_genai(model: onnx.ModelProto, config: Config, positions: int, folder: Path, **decoder: Any) -> Path:
    """Leaves external data where it is. `decoder` adds to that part of genai_config.json. Returns the folder."""
    graph = model.graph
    renamed = {value.name: _cache_name(value.name) for value in [*graph.input[3:], *graph.output[1:]]}
    renamed |= {"tokens": "input_ids", graph.node.pop().input[0]: "logits"}
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [renamed.get(name, name) for name in names]
    for value in [*graph.input, *graph.output]:
        value.name = renamed.get(value.name, value.name)

    # As genai's builder has it, the lengths come from the mask.
    b = Builder(lambda *_: np.empty(0))
    one, axes = b.constant("mask.one", np.array(1)), b.constant("mask.axes", np.array([1]))
    b.add("ReduceSum", "attention_mask", axes, keepdims=0, outputs=["mask.sum"])
    b.add("Cast", b.add("Sub", "mask.sum", one, outputs=["mask.last"]), to=onnx.TensorProto.INT32, outputs=["last"])
    b.add("Gather", b.add("Shape", "attention_mask", outputs=["mask.shape"]), one, outputs=["mask.length"])
    b.add("Cast", "mask.length", to=onnx.TensorProto.INT32, outputs=["bound"])

    real = graph.input[3].type.tensor_type.elem_type
    mask = helper.make_tensor_value_info("attention_mask", onnx.TensorProto.INT64, ["batch", "length"])
    logits = helper.make_tensor_value_info("logits", real, ["batch", 1, config["vocab_size"]])
    inputs, outputs = [graph.input[0], mask, *graph.input[3:]], [logits, *graph.output[1:]]
    weights = [*graph.initializer, *(b.initializer(*each) for each in b.constants.items())]
    model.graph.CopyFrom(helper.make_graph([*b.nodes, *graph.node], graph.name, inputs, outputs, weights))
    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "genai.onnx")

    heads = config["num_attention_heads"]
    described = {key: config[key] for key in ("hidden_size", "num_attention_heads", "num_hidden_layers")} | {
        "filename": "genai.onnx",
        "head_size": config["hidden_size"] // heads,
        "num_key_value_heads": config.get("num_key_value_heads", heads),
        "inputs": {"past_key_names": "past.%d.key", "past_value_names": "past.%d.value"},
    }
    tokens = {"bos_token_id": 1, "eos_token_id": 0, "pad_token_id": 0, "vocab_size": config["vocab_size"]}
    whole = {"type": "llama", "context_length": positions, "decoder": described | decoder} | tokens
    search = {"past_present_share_buffer": True}
    (folder / "genai_config.json").write_text(json.dumps({"model": whole, "search": search}))
    return folder
