"""Embeds a few sentences with MiniLM on the GPU, and finds the two that are closest in meaning.

Run `python examples/embed_sentences.py`, or give it sentences of your own as arguments. It needs `huggingface_hub` and
`tokenizers` 1.0 or later, and downloads the model (90 MB) on first use.
"""

import argparse
import itertools
import sys
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "Pumice is a volcanic rock that is light enough to float.",
    "The train to Lisbon leaves at nine.",
    "She is learning to play the cello.",
    "Some stones from volcanoes do not sink in water.",
    "Add the garlic once the onions are soft.",
]


def tokenize(sentences: Sequence[str]) -> dict[str, npt.NDArray[np.int64]]:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.padding = Padding()  # To the longest sentence: Pumice runs at any length.
    encodings = tokenizer.compile().encode_batch(list(sentences))
    return {
        "input_ids": np.array([each.ids for each in encodings], np.int64),
        "attention_mask": np.array([each.attention_mask for each in encodings], np.int64),
        "token_type_ids": np.array([each.type_ids for each in encodings], np.int64),
    }


def embed(session: ort.InferenceSession, tokens: dict[str, npt.NDArray[np.int64]]) -> npt.NDArray[np.float64]:
    """A unit vector for each sentence, in the direction of the mean of its tokens' states."""
    (states,) = session.run(None, tokens)
    sums = (states * tokens["attention_mask"][..., np.newaxis]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def describe(device: ort.OrtEpDevice) -> str:
    facts = device.ep_metadata
    if facts["kind"] != "software":
        return f"{facts['name']}, {facts['driver']}"
    driver = "lavapipe" if "llvmpipe" in facts["name"] else facts["driver"]
    return f"{facts['name']}. No GPU was found, so this is the software driver {driver}, which runs on the CPU."


def main() -> None:
    parser = argparse.ArgumentParser(description="Finds the two sentences that are closest in meaning.")
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    sentences = parser.parse_args().sentences
    if len(sentences) < 2:
        parser.error("give at least two sentences")

    model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    try:
        session = pumice.session(model)
    except RuntimeError as error:
        sys.exit(str(error))

    tokens = tokenize(sentences)
    vectors = embed(session, tokens)
    expected = embed(ort.InferenceSession(model, providers=["CPUExecutionProvider"]), tokens)

    similarity = vectors @ vectors.T
    first, second = max(itertools.combinations(range(len(sentences)), 2), key=lambda pair: similarity[pair])
    difference = np.linalg.norm(vectors - expected) / np.linalg.norm(expected)
    print(f"Closest pair (cosine similarity {similarity[first, second]:.2f}):")
    print(f"  {sentences[first]}\n  {sentences[second]}")
    print(f"Device: {describe(pumice.devices()[0])}")
    print(f"Difference from the CPU provider (relative L2): {difference:.1e}")


if __name__ == "__main__":
    main()
