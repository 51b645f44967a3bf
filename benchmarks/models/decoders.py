"""Language models of well-known shapes, with weights from a seed, for the verb `decoding`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

from benchmarks.models import stripped
from benchmarks.models.workloads import Array
from examples import decoder
from examples.decoder import Builder

Config = Mapping[str, Any]  # With the keys of a Llama checkpoint's config.json.

CAPACITY = 1024  # Of the key-value cache, in tokens.
GPT2 = {"num_hidden_layers": 12, "hidden_size": 768, "vocab_size": 50257, "num_attention_heads": 12}
LLAMA_1B = {
    "num_hidden_layers": 16,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "vocab_size": 128256,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "rope_theta": 500000.0,
    "rms_norm_eps": 1e-5,
}


def seeded(name: str, shape: tuple[int, ...]) -> Array:
    noise = stripped.noise(name, shape)
    return noise / np.float32(np.sqrt(shape[1])) if len(shape) == 2 else 1 + noise / 10


def gpt2(config: Config, dtype: str) -> onnx.ModelProto:
    b = Builder(seeded, dtype)
    width, heads, vocabulary = config["hidden_size"], config["num_attention_heads"], config["vocab_size"]

    def normalize(x: str, name: str) -> str:
        return b.add("LayerNormalization", x, b.parameter(f"{name}.gain", width), b.parameter(f"{name}.bias", width))

    def linear(x: str, name: str, outputs: int, inputs: int) -> str:
        return b.add("Add", b.linear(x, name, outputs, inputs), b.parameter(f"{name}.bias", outputs))

    count = b.add("Squeeze", b.add("Shape", "tokens", start=1))
    offsets = b.add("Range", b.add("Sub", np.array(1), count), np.array(1), np.array(1))
    positions = b.add("Add", b.add("CastLike", "last", offsets), offsets)
    x = b.add("Add", b.embed("tokens", "words", vocabulary, width), b.embed(positions, "places", CAPACITY, width))
    for n in range(config["num_hidden_layers"]):
        packed = linear(normalize(x, f"{n}.first"), f"{n}.in", 3 * width, width)
        y = b.attend([packed, "", ""], heads, heads, width // heads)
        x = b.add("Add", x, linear(y, f"{n}.out", width, width))
        y = b.add("Gelu", linear(normalize(x, f"{n}.second"), f"{n}.up", 4 * width, width), approximate="tanh")
        x = b.add("Add", x, linear(y, f"{n}.down", width, 4 * width))
    newest = normalize(b.add("Gather", x, np.array([-1]), axis=1), "final")
    return b.finish(b.linear(newest, "words", vocabulary, width))


def llama_4bit(config: Config, dtype: str) -> onnx.ModelProto:
    return decoder.llama(Builder(seeded, dtype, four_bits=True), config, CAPACITY)
