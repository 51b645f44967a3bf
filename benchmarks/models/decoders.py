"""Language models of well-known shapes, with weights from a seed, for the verb `decoding`."""

import json
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
import onnx
from onnx import helper

from benchmarks.models import files, stripped
from benchmarks.models.workloads import Array
from examples.decoder import BLOCK, Builder, llama

Config = Mapping[str, Any]  # With the keys of a checkpoint's config.json.

_LARGEST_EMBEDDED_BYTES = 1024
_PAGE_BYTES = 4096
_DEVIATION_OF_CODES = 4.6  # Of those from -8 to 7.


def seeded(name: str, shape: tuple[int, ...]) -> Array:
    noise = stripped.noise(name, shape)
    return noise / np.float32(np.sqrt(shape[-1])) if len(shape) > 1 else 1 + noise / 10


@dataclass
class SeededBuilder(Builder):
    """Draws 4-bit codes directly, since quantising billions of floats takes minutes."""

    config: Config = field(default_factory=dict)
    data: BinaryIO | None = None  # For external data.

    def parameter(self, name: str, *shape: int) -> str:
        if name in self.constants or len(shape) == 1 or not self.four_bits:
            return super().parameter(name, *shape)
        random = np.random.default_rng(zlib.crc32(name.encode()))
        blocks = (*shape[:-1], shape[-1] // BLOCK)
        # With either sign, so that the codes' mean of -0.5 cancels.
        scales = (2 * random.random(blocks, np.float32) - 1) * (3 / shape[-1]) ** 0.5 / _DEVIATION_OF_CODES
        self.constant(f"{name}.scales", scales)
        return self.constant(name, random.bit_generator.random_raw((*blocks, BLOCK // 16)).view(np.uint8))

    def feed_forward(self, x: str, name: str, width: int, inner: int) -> str:
        experts = self.config.get("num_experts")
        if experts is None:
            return super().feed_forward(x, name, width, inner)
        router = self.constant(f"{name}.router", self.weight(f"{name}.router", (experts, width)).T)
        operands = [x, self.add("Reshape", self.add("MatMul", x, router), np.array([-1, experts]))]
        for part, shape in {"gate_up": (experts, 2 * inner, width), "down": (experts, width, inner)}.items():
            weight = self.parameter(f"{name}.experts.{part}", *shape)
            self.constants[weight] = self.constants[weight].reshape(*shape[:2], -1)
            operands += [weight, f"{weight}.scales", ""] if self.four_bits else [weight, ""]
        settings = {"k": self.config["num_experts_per_tok"], "activation_type": "swiglu", "swiglu_fusion": 1}
        settings |= {"normalize_routing_weights": 1} | ({"block_size": BLOCK} if self.four_bits else {})
        return self.add("QMoE" if self.four_bits else "MoE", *operands, **settings)

    def initializer(self, name: str, array: Array) -> onnx.TensorProto:
        if self.data is None or array.nbytes <= _LARGEST_EMBEDDED_BYTES:
            return super().initializer(name, array)
        tensor = onnx.TensorProto(name=name, dims=array.shape, data_type=helper.np_dtype_to_tensor_dtype(array.dtype))
        tensor.data_location = onnx.TensorProto.EXTERNAL
        offset = self.data.seek(-self.data.tell() % _PAGE_BYTES, 1)
        for key, value in {"location": Path(self.data.name).name, "offset": offset, "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        self.data.write(np.ascontiguousarray(array).data)
        return tensor


def gpt2(b: Builder, config: Config, positions: int) -> onnx.ModelProto:
    width, heads, vocabulary = config["hidden_size"], config["num_attention_heads"], config["vocab_size"]

    def normalize(x: str, name: str) -> str:
        return b.add("LayerNormalization", x, b.parameter(f"{name}.gain", width), b.parameter(f"{name}.bias", width))

    def linear(x: str, name: str, outputs: int, inputs: int) -> str:
        return b.add("Add", b.linear(x, name, outputs, inputs), b.parameter(f"{name}.bias", outputs))

    count = b.add("Squeeze", b.add("Shape", "tokens", start=1))
    offsets = b.add("Range", b.add("Sub", np.array(1), count), np.array(1), np.array(1))
    places = b.add("Add", b.add("Unsqueeze", b.add("CastLike", "last", offsets), np.array([1])), offsets)
    x = b.add("Add", b.embed("tokens", "words", vocabulary, width), b.embed(places, "places", positions, width))
    for n in range(config["num_hidden_layers"]):
        packed = linear(normalize(x, f"{n}.first"), f"{n}.in", 3 * width, width)
        y = b.attend([packed, "", ""], heads, heads, width // heads)
        x = b.add("Add", x, linear(y, f"{n}.out", width, width))
        y = b.add("Gelu", linear(normalize(x, f"{n}.second"), f"{n}.up", 4 * width, width), approximate="tanh")
        x = b.add("Add", x, linear(y, f"{n}.down", width, 4 * width))
    newest = normalize(b.add("Gather", x, np.array([-1]), axis=1), "final")
    return b.finish(b.linear(newest, "words", vocabulary, width))


@dataclass(frozen=True)
class Decoder:
    graph: Callable[[Builder, Config, int], onnx.ModelProto]
    config: Config
    positions: int
    four_bits: bool = False

    def changed(self, **config: Any) -> Self:
        return replace(self, config={**self.config, **config})

    def file(self, dtype: str) -> Path:
        """Its batch is the free size "batch"."""

        def write(folder: Path) -> None:
            folder.mkdir()
            with (folder / "weights.data").open("wb") as data:
                builder = SeededBuilder(seeded, dtype, self.four_bits, "batch", config=self.config, data=data)
                onnx.save(self.graph(builder, self.config, self.positions), folder / "model.onnx")

        key = files.digest(json.dumps([self.config, self.positions, self.four_bits, dtype]).encode())
        return files.cached(files.scratch_folder() / f"{self.graph.__name__}-{key}", write) / "model.onnx"

    def bytes_for_a_token(self, dtype: str, context: int) -> float:
        """The least that one sequence's step must read: the matrices that it uses, and its cache."""
        config, size = self.config, np.dtype(dtype).itemsize
        width, heads = config["hidden_size"], config["num_attention_heads"]
        keys = width // heads * config.get("num_key_value_heads", heads)
        inner = 3 * config["intermediate_size"] if "intermediate_size" in config else 8 * width
        layer = width * (2 * width + 2 * keys + inner * config.get("num_experts_per_tok", 1))
        weights = config["num_hidden_layers"] * layer + config["vocab_size"] * width
        cache = config["num_hidden_layers"] * 2 * keys * context
        return float(weights * (0.5 + size / BLOCK if self.four_bits else size) + cache * size)


def _llama_4bit(layers: int, width: int, inner: int, heads: int = 32, key_heads: int = 8, **more: int) -> Decoder:
    sizes = {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": inner, "vocab_size": 128256}
    attention = {"num_attention_heads": heads, "num_key_value_heads": key_heads, "rope_theta": 500000.0}
    return Decoder(llama, sizes | attention | {"rms_norm_eps": 1e-5} | more, 16384, four_bits=True)


DECODERS = {
    "gpt2": Decoder(
        gpt2, {"num_hidden_layers": 12, "hidden_size": 768, "vocab_size": 50257, "num_attention_heads": 12}, 1024
    ),
    "llama-1b-4bit": _llama_4bit(16, 2048, 8192),
    "llama-8b-4bit": _llama_4bit(32, 4096, 14336),
    "olmoe-7b-4bit": _llama_4bit(16, 2048, 1024, 16, 16, vocab_size=50304, num_experts=64, num_experts_per_tok=8),
}
