"""Times language models, with weights from a seed: the prompt, and then each token at a context of 512.

The first tokens of a two-layer model of the same shape are checked against the CPU provider.
"""

import argparse
import itertools
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from benchmarks import models, skeleton
from benchmarks.provider import CPU, Provider
from benchmarks.report import Figure, check_each
from benchmarks.timing import timed
from benchmarks.workloads import Array
from examples.decoder import Builder, generate, llama

CONTEXT = 512
TIMED_TOKENS = 100
CAPACITY = 1024
LLAMA_1B = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "vocab_size": 128256,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "rope_theta": 500000.0,
    "rms_norm_eps": 1e-5,
}


def seeded(name: str, shape: tuple[int, ...]) -> Array:
    noise = skeleton.noise(name, shape)
    return noise / np.float32(np.sqrt(shape[1])) if len(shape) == 2 else 1 + noise / 10


def gpt2(dtype: str, layers: int = 12) -> onnx.ModelProto:
    b, width, heads, vocabulary = Builder(seeded, dtype), 768, 12, 50257

    def normalize(x: str, name: str) -> str:
        return b.add("LayerNormalization", x, b.parameter(f"{name}.gain", width), b.parameter(f"{name}.bias", width))

    def linear(x: str, name: str, outputs: int, inputs: int) -> str:
        return b.add("Add", b.linear(x, name, outputs, inputs), b.parameter(f"{name}.bias", outputs))

    count = b.add("Squeeze", b.add("Shape", "tokens", start=1))
    offsets = b.add("Range", b.add("Sub", np.array(1), count), np.array(1), np.array(1))
    positions = b.add("Add", b.add("CastLike", "last", offsets), offsets)
    x = b.add("Add", b.embed("tokens", "words", vocabulary, width), b.embed(positions, "places", CAPACITY, width))
    for n in range(layers):
        y = b.attend([linear(normalize(x, f"{n}.first"), f"{n}.in", 3 * width, width), "", ""], heads, heads, 64)
        x = b.add("Add", x, linear(y, f"{n}.out", width, width))
        y = b.add("Gelu", linear(normalize(x, f"{n}.second"), f"{n}.up", 4 * width, width), approximate="tanh")
        x = b.add("Add", x, linear(y, f"{n}.down", width, 4 * width))
    newest = normalize(b.add("Gather", x, np.array([-1]), axis=1), "final")
    return b.finish(b.linear(newest, "words", vocabulary, width))


def llama_1b(dtype: str, layers: int = 16) -> onnx.ModelProto:
    return llama(Builder(seeded, dtype, four_bits=True), LLAMA_1B | {"num_hidden_layers": layers}, CAPACITY)


# With the most milliseconds that a token may take on an H100.
MODELS: dict[str, tuple[Callable[..., onnx.ModelProto], float]] = {
    "gpt2": (gpt2, 1.0),
    "llama-1b-4bit": (llama_1b, 1.2),
}


def prompt_of(length: int) -> list[int]:
    return [int(token) for token in np.random.default_rng(0).integers(50000, size=length)]


def wrong_tokens(provider: Provider, model: Path) -> int:
    answers = [
        list(itertools.islice(generate(each.open(model, "fp32"), prompt_of(8), CAPACITY, each.memory), 8))
        for each in (provider, CPU)
    ]
    return sum(mine != theirs for mine, theirs in zip(*answers, strict=True))


def measure(provider: Provider, name: str, dtype: str) -> list[Figure]:
    build, limit = MODELS[name]
    wrong = wrong_tokens(provider, models.stored(name, build("float32", layers=2)))
    session = provider.open(models.stored(name, build(dtype)), "fp32")
    for _ in range(3):  # The earlier rounds compile, and raise the clocks.
        tokens = generate(session, prompt_of(CONTEXT), CAPACITY, provider.memory)
        prompt_ms, *token_ms = (timed(tokens.__next__)[1] for _ in range(1 + TIMED_TOKENS))
    return [
        Figure("wrong tokens", wrong, 0),
        Figure("ms for a token", statistics.median(token_ms), limit),
        Figure("prompt tokens a second", 1e3 * CONTEXT / prompt_ms),
        Figure("device MiB", provider.stats()["device_bytes"] / 2**20),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--dtype", choices=["float16", "float32"], default="float16")
    Provider.add_arguments(parser)
    arguments = parser.parse_args()
    provider = Provider.from_arguments(arguments)
    return (
        0 if check_each({name: partial(measure, provider, name, arguments.dtype) for name in arguments.models}) else 1
    )


if __name__ == "__main__":
    sys.exit(main())
