"""Transcribes up to 30 seconds of English with Whisper on the GPU, through Optimum.

Run `python examples/transcribe.py [WAV]`. Without a file it has Piper speak a sentence first. It needs
`optimum-onnx` and `piper-tts`, and on first use downloads Whisper (151 MB) and exports it.
"""

import argparse
import io
import wave
from pathlib import Path
from typing import IO

import numpy as np
import numpy.typing as npt
import onnxruntime_ep_pumice as pumice
from huggingface_hub import cached_assets_path, hf_hub_download
from optimum.exporters.onnx import main_export
from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
from piper import PiperVoice, SynthesisConfig
from transformers import WhisperProcessor

REPOSITORY = "openai/whisper-tiny"
SAMPLE_RATE = 16_000


def exported() -> Path:
    folder = cached_assets_path("pumice", REPOSITORY)
    if not (folder / "decoder_model_merged.onnx").exists():
        main_export(REPOSITORY, folder, task="automatic-speech-recognition-with-past", do_validation=False)
    return folder


def read_wav(source: str | IO[bytes]) -> npt.NDArray[np.float64]:
    with wave.open(source) as file:
        if file.getsampwidth() != 2:
            raise ValueError("the WAV file must have 16-bit samples")
        samples = np.frombuffer(file.readframes(-1), np.int16).reshape(-1, file.getnchannels()).mean(axis=1) / 32768
        length = len(samples) * SAMPLE_RATE // file.getframerate()
    return np.asarray(np.fft.irfft(np.fft.rfft(samples), length) * length / len(samples))


def spoken(text: str) -> npt.NDArray[np.float64]:
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", name + suffix) for suffix in ("", ".json")))
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        voice.synthesize_wav(text, file, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return read_wav(io.BytesIO(buffer.getvalue()))


class Transcriber:
    def __init__(self, folder: Path) -> None:
        self.processor = WhisperProcessor.from_pretrained(folder)
        self.model = ORTModelForSpeechSeq2Seq.from_pretrained(folder, use_merged=True)

    def tokens(self, audio: npt.NDArray[np.float64]) -> list[int]:
        features = self.processor(audio, sampling_rate=SAMPLE_RATE, return_tensors="pt", return_attention_mask=True)
        return list(self.model.generate(**features, language="en", task="transcribe")[0].tolist())

    def text(self, tokens: list[int]) -> str:
        return str(self.processor.decode(tokens, skip_special_tokens=True)).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description="Transcribes English speech with Whisper.")
    parser.add_argument("wav", nargs="?")
    path = parser.parse_args().wav
    audio = read_wav(path) if path else spoken("Some stones float on water.")
    folder = exported()

    pumice.drop_in(replace_cpu=True)  # Optimum opens its own sessions, and asks for the CPU.
    transcriber = Transcriber(folder)
    print(transcriber.text(transcriber.tokens(audio)))


if __name__ == "__main__":
    main()
