"""Times language models, with weights from a seed: the prompt, and then each token after it.

First a two-layer model of the same shape generates a few tokens, and the CPU provider rates them in float32.
"""

import argparse
import itertools
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from benchmarks.harness import llama_cpp
from benchmarks.harness.provider import Provider
from benchmarks.harness.report import Figure, check_each
from benchmarks.harness.timing import timed
from benchmarks.models.decoders import DECODERS, Decoder
from benchmarks.models.genai import save_for_genai
from benchmarks.models.workloads import Array
from examples.decoder import generate

PASSES = 3  # The first compiles, and raises the clocks.
CHECKED_PROMPT, CHECKED_TOKENS = 70, 4
# How far a token's logit may be below the best, in deviations of the logits. That of a wrong kernel's is about 4.
MOST_SHORTFALL = 0.05
LEAST_GAINS = {"prompt": 1.15, "decoding": 1.5}  # Over llama.cpp.


@dataclass(frozen=True)
class Setting:
    provider: Provider
    dtype: str
    batch: int
    tokens: int

    def prompts(self, model: Decoder, length: int) -> Array:
        return np.random.default_rng(0).integers(1, model.config["vocab_size"], (self.batch, length))

    def open(self, model: Decoder) -> ort.InferenceSession:
        return self.provider.open(model.file(self.dtype), "fp32", {"batch": self.batch})

    def speeds(self, start: Callable[[], Iterator[object]], context: int) -> tuple[float, float]:
        """Tokens a second, in the prompt and after it."""
        passes = []
        for _ in range(PASSES):
            steps = start()
            prompt_ms, *token_ms = (timed(steps.__next__)[1] for _ in range(1 + self.tokens))
            passes.append((context / prompt_ms, 1 / statistics.mean(token_ms)))
            del steps
        prompt, decoding = 1e3 * self.batch * np.max(passes, 0)
        return prompt, decoding


def largest_shortfall(setting: Setting, whole: Decoder) -> float:
    model = whole.changed(num_hidden_layers=2)
    text = setting.prompts(model, CHECKED_PROMPT)
    steps = generate(setting.open(model), text, CHECKED_PROMPT + CHECKED_TOKENS, setting.provider.memory)

    file = model.file("float32")
    graph = onnx.load(file, load_external_data=False)
    graph.graph.output.add(name=graph.graph.node[-1].input[0])
    options = ort.SessionOptions()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(file.parent))
    cpu = ort.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])
    empty = {x.name: np.empty((setting.batch, x.shape[1], 0, x.shape[3]), np.float32) for x in cpu.get_inputs()[3:]}

    shortfalls = []
    for tokens in itertools.islice(steps, CHECKED_TOKENS):
        length = np.array(text.shape[1], np.int32)
        feeds = {"tokens": text, "last": np.full(setting.batch, length - 1), "bound": length}
        logits = cpu.run(None, feeds | empty)[-1][:, 0]
        shortfalls += [(row.max() - row[token]) / row.std() for row, token in zip(logits, tokens, strict=True)]
        text = np.column_stack([text, tokens])
    return float(max(shortfalls))


def through_genai(setting: Setting, model: Decoder) -> Callable[[int], Iterator[object]]:
    import onnxruntime_ep_pumice
    import onnxruntime_genai as genai

    if setting.provider.name == "pumice":
        onnxruntime_ep_pumice.drop_in(replace_cpu=True, dims=None, **({"cache_dir": ""} | setting.provider.options))
    file = model.file(setting.dtype)
    folder = save_for_genai(onnx.load(file, load_external_data=False), model.config, model.positions, file.parent)
    opened = genai.Model(str(folder))

    def start(context: int) -> Iterator[object]:
        parameters = genai.GeneratorParams(opened)
        length = context + setting.tokens + 2
        parameters.set_search_options(min_length=length, max_length=length, batch_size=setting.batch)
        generator = genai.Generator(opened, parameters)
        prompts = setting.prompts(model, context).astype(np.int32)

        def steps() -> Iterator[object]:
            generator.append_tokens(prompts)
            while True:
                yield generator.generate_next_token()

        return steps()

    return start


def directly(setting: Setting, model: Decoder) -> Callable[[int], Iterator[object]]:
    session, memory = setting.open(model), setting.provider.memory
    return lambda context: generate(session, setting.prompts(model, context), context + setting.tokens, memory)


def measure(setting: Setting, model: Decoder, contexts: list[int], genai: bool, peer: Path | None) -> list[Figure]:
    figures = [Figure("shortfall of a chosen logit", largest_shortfall(setting, model), MOST_SHORTFALL)]
    start = (through_genai if genai else directly)(setting, model)
    for context in contexts:
        ours = dict(zip(LEAST_GAINS, setting.speeds(partial(start, context), context), strict=True))
        figures += [Figure(f"{phase} at {context}, tokens a second", speed) for phase, speed in ours.items()]
        if setting.batch == 1:
            read = ours["decoding"] * model.bytes_for_a_token(setting.dtype, context)
            figures.append(Figure(f"decoding at {context}, GB/s", read / 1e9))
        if peer and model.four_bits and "num_experts" not in model.config:
            for phase, speed in zip(ours, llama_cpp.speeds(peer, model, context, setting.tokens), strict=True):
                figures.append(Figure(f"{phase} at {context}, llama.cpp", speed))
                figures.append(Figure(f"{phase} at {context}, gain", ours[phase] / speed, least=LEAST_GAINS[phase]))
    return [*figures, Figure("device MiB", setting.provider.stats()["device_bytes"] / 2**20)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--models", nargs="+", choices=DECODERS, default=["gpt2", "llama-1b-4bit"])
    parser.add_argument("--dtype", choices=["float16", "float32"], default="float16")
    parser.add_argument("--context", type=int, nargs="+", default=[512], help="the lengths of the prompts")
    parser.add_argument("--tokens", type=int, default=100, help="how many to time after a prompt")
    parser.add_argument("--batch", type=int, default=1, help="how many sequences at once")
    parser.add_argument("--genai", action="store_true", help="run through onnxruntime-genai")
    parser.add_argument("--llama-bench", type=Path, metavar="PROGRAM", help="also time llama.cpp, at a batch of 1")
    Provider.add_arguments(parser)


def main(arguments: argparse.Namespace) -> bool:
    models = {name: DECODERS[name] for name in arguments.models}
    for name, model in models.items():
        if max(arguments.context) + arguments.tokens + 2 > model.positions:
            raise SystemExit(f"the prompt and the timed tokens must fit the {model.positions} positions of {name}")
    setting = Setting(Provider.from_arguments(arguments), arguments.dtype, arguments.batch, arguments.tokens)
    rest = arguments.context, arguments.genai, arguments.llama_bench
    return check_each({name: partial(measure, setting, model, *rest) for name, model in models.items()})
