"""Answers a question with SmolLM2 on the GPU, a token at a time.

Run `python examples/generate_text.py "Why does pumice float?"`. It needs `safetensors` and `tokenizers` 1.0 or later,
and downloads the model (270 MB) on first use.
"""

import argparse
import itertools
import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime_ep_pumice as pumice
from decoder import Builder, generate, llama  # type: ignore[import-not-found]
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
END_OF_TURN = 2
CAPACITY = 1024


def smollm2(dtype: str, four_bits: bool) -> onnx.ModelProto:
    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_bytes())
    weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    model: onnx.ModelProto = llama(Builder(lambda name, _: weights[name], dtype, four_bits), config, CAPACITY)
    return model


def chat_prompt(question: str) -> str:
    return f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"


def main() -> None:
    parser = argparse.ArgumentParser(description="Answers a question with a small language model.")
    parser.add_argument("question")
    parser.add_argument("--tokens", type=int, default=200, help="the most to write")
    parser.add_argument("--dtype", choices=["float32", "float16"], default="float32")
    parser.add_argument("--four-bits", action="store_true", help="quantise the weights")
    arguments = parser.parse_args()

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    prompt = tokenizer.encode(chat_prompt(arguments.question)).ids
    if len(prompt) > CAPACITY:
        parser.error(f"the question has {len(prompt)} tokens, and the cache holds {CAPACITY}")
    session = pumice.session(smollm2(arguments.dtype, arguments.four_bits).SerializeToString())

    answer: list[int] = []
    shown = 0
    for (token,) in itertools.islice(generate(session, np.array([prompt]), CAPACITY), arguments.tokens):
        if token == END_OF_TURN:
            break
        answer.append(token)
        # A token may end in the middle of a character.
        text = tokenizer.decode(answer).rstrip("\N{REPLACEMENT CHARACTER}")
        print(text[shown:], end="", flush=True)
        shown = len(text)
    print()


if __name__ == "__main__":
    main()
