"""Speaks a sentence with Kokoro on the GPU, into a WAV file.

Run `python examples/speak_kokoro.py [TEXT]`. It needs `piper-tts` for its phonemes, and downloads the model (326 MB) on
first use. The style is drawn from a seed, which garbles the words: for a real voice, give a file from its `voices/`.
"""

import argparse
import json
import wave
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnxruntime_ep_pumice as pumice
from huggingface_hub import hf_hub_download
from piper.phonemize_espeak import EspeakPhonemizer

REPOSITORY = "onnx-community/Kokoro-82M-v1.0-ONNX"
SAMPLE_RATE = 24_000
STYLE_SIZE = 256
MOST_PHONEMES = 509


def model_file() -> str:
    return hf_hub_download(REPOSITORY, "onnx/model.onnx")


def inputs_for(text: str, voice: Path | None = None) -> dict[str, npt.NDArray[Any]]:
    vocabulary = json.loads(Path(hf_hub_download(REPOSITORY, "tokenizer.json")).read_bytes())["model"]["vocab"]
    sentences = EspeakPhonemizer().phonemize("en-us", text)
    ids = [vocabulary[phoneme] for sentence in sentences for phoneme in sentence if phoneme in vocabulary]
    if len(ids) > MOST_PHONEMES:
        raise ValueError(f"the text has {len(ids)} phonemes, and Kokoro takes {MOST_PHONEMES} at a time")
    if voice:  # It holds a style for each length.
        style = np.fromfile(voice, np.float32).reshape(-1, 1, STYLE_SIZE)[len(ids)]
    else:
        style = 0.03 * np.random.default_rng(0).standard_normal((1, STYLE_SIZE), np.float32)
    return {"input_ids": np.array([[0, *ids, 0]], np.int64), "style": style, "speed": np.ones(1, np.float32)}


def main() -> None:
    parser = argparse.ArgumentParser(description="Speaks a sentence with Kokoro.")
    parser.add_argument("text", nargs="?", default="Some stones float on water.")
    parser.add_argument("--voice", type=Path)
    parser.add_argument("-o", "--output", default="speech.wav")
    arguments = parser.parse_args()

    (audio,) = pumice.session(model_file()).run(None, inputs_for(arguments.text, arguments.voice))
    with wave.open(arguments.output, "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((32767 * audio / max(np.abs(audio).max(), 1)).astype(np.int16).tobytes())
    print(f"{arguments.output}: {audio.size / SAMPLE_RATE:.1f} s of speech")


if __name__ == "__main__":
    main()
