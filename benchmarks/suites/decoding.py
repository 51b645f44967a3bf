"""Times language models, with weights from a seed: the prompt, and then each token after it.

The first tokens of a two-layer model of the same shape are checked against the CPU provider.
"""

import argparse
import itertools
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx

from benchmarks.harness.provider import CPU, Provider
from benchmarks.harness.report import Figure, check_each
from benchmarks.harness.timing import timed
from benchmarks.models import files
from benchmarks.models.decoders import CAPACITY, GPT2, LLAMA_1B, Config, gpt2, llama_4bit
from examples.decoder import generate


@dataclass(frozen=True)
class Decoder:
    build: Callable[[Config, str], onnx.ModelProto]
    config: Config
    token_limit_ms: float  # Meant for an H100.


MODELS = {"gpt2": Decoder(gpt2, GPT2, 1.0), "llama-1b-4bit": Decoder(llama_4bit, LLAMA_1B, 1.2)}


def prompt_of(length: int, model: Decoder) -> list[int]:
    return [int(token) for token in np.random.default_rng(0).integers(model.config["vocab_size"], size=length)]


def wrong_tokens(provider: Provider, name: str, model: Decoder) -> int:
    file = files.stored(name, model.build({**model.config, "num_hidden_layers": 2}, "float32"))
    answers = [
        list(itertools.islice(generate(each.open(file, "fp32"), prompt_of(8, model), CAPACITY, each.memory), 8))
        for each in (provider, CPU)
    ]
    return sum(mine != theirs for mine, theirs in zip(*answers, strict=True))


def measure(provider: Provider, name: str, model: Decoder, dtype: str, context: int, timed_tokens: int) -> list[Figure]:
    wrong = wrong_tokens(provider, name, model)
    session = provider.open(files.stored(name, model.build(model.config, dtype)), "fp32")
    for _ in range(3):  # The first two passes compile, and raise the clocks.
        tokens = generate(session, prompt_of(context, model), CAPACITY, provider.memory)
        prompt_ms, *token_ms = (timed(tokens.__next__)[1] for _ in range(1 + timed_tokens))
    return [
        Figure("wrong tokens", wrong, 0),
        Figure("ms for a token", statistics.median(token_ms), model.token_limit_ms),
        Figure("prompt tokens a second", 1e3 * context / prompt_ms),
        Figure("device MiB", provider.stats()["device_bytes"] / 2**20),
    ]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--dtype", choices=["float16", "float32"], default="float16")
    parser.add_argument("--context", type=int, default=512, help="the length of the prompt")
    parser.add_argument("--tokens", type=int, default=100, help="how many to time after the prompt")
    Provider.add_arguments(parser)


def main(arguments: argparse.Namespace) -> bool:
    if arguments.context + arguments.tokens > CAPACITY:
        raise SystemExit(f"the prompt and the timed tokens must fit a cache of {CAPACITY}")
    provider = Provider.from_arguments(arguments)
    settings = arguments.dtype, arguments.context, arguments.tokens
    cases = {name: partial(measure, provider, name, MODELS[name], *settings) for name in arguments.models}
    return check_each(cases)
