"""Writes a Llama-style language model as an ONNX graph, and decodes with its key-value cache on the device."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

Array = npt.NDArray[Any]
BLOCK = 32  # Weights that share a scale.
LENGTH_STEP = 128


@dataclass
class Builder:
    weight: Callable[[str, tuple[int, ...]], Array]  # By its name in the checkpoint, and its shape.
    dtype: str = "float32"
    four_bits: bool = False
    batch: int | str = 1
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: dict[str, Array] = field(default_factory=dict)
    caches: dict[str, list[int | str]] = field(default_factory=dict)

    def add(self, op: str, *inputs: str | Array, outputs: Sequence[str] = (), **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(f"constant{len(self.constants)}", x) for x in inputs]
        outputs = outputs or [f"{op}{len(self.nodes)}"]
        domain = "" if onnx.defs.has(op) else "com.microsoft"
        self.nodes.append(helper.make_node(op, names, outputs, domain=domain, **attributes))
        return outputs[0]

    def constant(self, name: str, array: Array) -> str:
        self.constants[name] = array.astype(self.dtype) if array.dtype.kind == "f" else array
        return name

    def parameter(self, name: str, *shape: int) -> str:
        """With `four_bits` a matrix is stored as codes, and its scales under a name of their own."""
        if name in self.constants:
            return name
        values = self.weight(name, shape).astype(np.float32)
        if len(shape) == 1 or not self.four_bits:
            return self.constant(name, values)
        blocks = values.reshape(len(values), -1, BLOCK)
        scales = np.take_along_axis(blocks, abs(blocks).argmax(-1, keepdims=True), -1) / -8
        codes = np.clip(np.round(blocks / np.where(scales, scales, 1)) + 8, 0, 15).astype(np.uint8)
        self.constant(f"{name}.scales", scales[..., 0])
        return self.constant(name, codes[..., ::2] | codes[..., 1::2] << 4)

    def linear(self, x: str, name: str, outputs: int, inputs: int) -> str:
        matrix = self.parameter(name, outputs, inputs)
        if self.four_bits:
            return self.add("MatMulNBits", x, matrix, f"{name}.scales", K=inputs, N=outputs, block_size=BLOCK)
        return self.add("MatMul", x, self.add("Transpose", matrix))

    def embed(self, tokens: str, name: str, vocabulary: int, width: int) -> str:
        table = self.parameter(name, vocabulary, width)
        if not self.four_bits:
            return self.add("Gather", table, tokens)
        scales = self.constants[f"{name}.scales"][..., np.newaxis]
        blocks = self.add("GatherBlockQuantized", table, tokens, scales, quantize_axis=2, block_size=BLOCK)
        return self.add("Reshape", blocks, np.array([0, 0, -1]))

    def attend(self, parts: Sequence[str], heads: int, key_heads: int, depth: int, angles: Sequence[str] = ()) -> str:
        """`parts` are the queries, keys and values, and `angles` the cosines and sines of a rotary embedding."""
        pasts = [f"past.{len(self.caches) + i}" for i in range(2)]
        self.caches |= {name: [self.batch, key_heads, "capacity", depth] for name in pasts}
        outputs = [f"attention{len(self.nodes)}", *(name.replace("past", "present") for name in pasts)]
        settings = {"num_heads": heads, "kv_num_heads": key_heads, "do_rotary": int(bool(angles))}
        return self.add("GroupQueryAttention", *parts, *pasts, "last", "bound", *angles, outputs=outputs, **settings)

    def feed_forward(self, x: str, name: str, width: int, inner: int) -> str:
        gate, up = (self.linear(x, f"{name}.{part}_proj.weight", inner, width) for part in ("gate", "up"))
        y = self.add("Mul", self.add("Mul", gate, self.add("Sigmoid", gate)), up)
        return self.linear(y, f"{name}.down_proj.weight", width, inner)

    def initializer(self, name: str, array: Array) -> onnx.TensorProto:
        return numpy_helper.from_array(array, name)

    def finish(self, logits: str) -> onnx.ModelProto:
        self.add("ArgMax", logits, axis=-1, keepdims=0, outputs=["next"])
        real = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        inputs = [
            helper.make_tensor_value_info("tokens", onnx.TensorProto.INT64, [self.batch, "count"]),
            helper.make_tensor_value_info(
                "last", onnx.TensorProto.INT32, [self.batch]
            ),  # The newest tokens' positions.
            helper.make_tensor_value_info("bound", onnx.TensorProto.INT32, []),  # Above those.
            *(helper.make_tensor_value_info(name, real, shape) for name, shape in self.caches.items()),
        ]
        outputs = ["next", *(name.replace("past", "present") for name in self.caches)]
        weights = [self.initializer(name, array) for name, array in self.constants.items()]
        graph = helper.make_graph(
            self.nodes, "decoder", inputs, [onnx.ValueInfoProto(name=x) for x in outputs], weights
        )
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=11)


def llama(b: Builder, config: Mapping[str, Any], positions: int) -> onnx.ModelProto:
    """`config` is a checkpoint's config.json. The embedding is tied, and the rotary angles are not rescaled."""
    width, inner, vocabulary = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    heads, key_heads = config["num_attention_heads"], config["num_key_value_heads"]
    depth = width // heads
    turns = np.outer(np.arange(positions), config["rope_theta"] ** -(np.arange(0, depth, 2) / depth))
    angles = [b.constant("cosines", np.cos(turns)), b.constant("sines", np.sin(turns))]

    def normalize(x: str, name: str) -> str:
        return b.add("RMSNormalization", x, b.parameter(f"{name}.weight", width), epsilon=config["rms_norm_eps"])

    x = b.embed("tokens", "model.embed_tokens.weight", vocabulary, width)
    for number in range(config["num_hidden_layers"]):
        layer = f"model.layers.{number}"
        y = normalize(x, f"{layer}.input_layernorm")
        counts = {"q": heads, "k": key_heads, "v": key_heads}
        parts = [b.linear(y, f"{layer}.self_attn.{part}_proj.weight", n * depth, width) for part, n in counts.items()]
        y = b.attend(parts, heads, key_heads, depth, angles)
        x = b.add("Add", x, b.linear(y, f"{layer}.self_attn.o_proj.weight", width, width))
        y = normalize(x, f"{layer}.post_attention_layernorm")
        x = b.add("Add", x, b.feed_forward(y, f"{layer}.mlp", width, inner))
    newest = normalize(b.add("Gather", x, np.array([-1]), axis=1), "model.norm")
    return b.finish(b.linear(newest, "model.embed_tokens.weight", vocabulary, width))


def generate(session: ort.InferenceSession, prompts: Array, capacity: int, device: str = "gpu") -> Iterator[list[int]]:
    """Gives the likeliest next token of each row of `prompts`, again and again, until the cache is full."""
    batch, start = prompts.shape
    binding = session.io_binding()
    newest = np.zeros((batch, 1), np.int64)
    binding.bind_ortvalue_output("next", ort.OrtValue.ortvalue_from_numpy(newest))  # Shares its memory.
    for cache in session.get_inputs()[3:]:
        _, heads, _, depth = cache.shape
        dtype = np.float16 if "16" in cache.type else np.float32
        # One buffer is both the past and the present, so a step writes only its own positions.
        buffer = ort.OrtValue.ortvalue_from_shape_and_type([batch, heads, capacity, depth], dtype, device, 0, 0)
        binding.bind_ortvalue_input(cache.name, buffer)
        binding.bind_ortvalue_output(cache.name.replace("past", "present"), buffer)

    def steps(tokens: Array) -> Iterator[list[int]]:
        bound = 0
        for length in range(start, capacity + 1):
            # Steps with the same bound have the same sizes, so they replay one recording.
            if length > bound:
                bound = length if length == start else min(length + -length % LENGTH_STEP, capacity)
                binding.bind_cpu_input("bound", np.array(bound, np.int32))
            binding.bind_cpu_input("tokens", tokens)
            binding.bind_cpu_input("last", np.full(batch, length - 1, np.int32))
            session.run_with_iobinding(binding)
            tokens = newest.copy()
            yield tokens[:, 0].tolist()

    return steps(prompts.astype(np.int64))
