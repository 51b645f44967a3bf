"""Speaks a text with Piper on the GPU, into a WAV file.

Run `python examples/speak_piper.py [TEXT]`. It needs `piper-tts`, and downloads the voice (64 MB) on first use.
"""

import argparse
import wave

import onnxruntime_ep_pumice as pumice
from huggingface_hub import hf_hub_download
from piper import PiperVoice

REPOSITORY = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def load_voice() -> PiperVoice:
    return PiperVoice.load(hf_hub_download(REPOSITORY, VOICE), hf_hub_download(REPOSITORY, f"{VOICE}.json"))


def main() -> None:
    parser = argparse.ArgumentParser(description="Speaks a text with Piper.")
    parser.add_argument("text", nargs="?", default="Some stones float on water.")
    parser.add_argument("-o", "--output", default="speech.wav")
    arguments = parser.parse_args()

    pumice.drop_in(replace_cpu=True)  # Piper opens its own session, and asks for the CPU.
    with wave.open(arguments.output, "wb") as file:
        load_voice().synthesize_wav(arguments.text, file)
        print(f"{arguments.output}: {file.getnframes() / file.getframerate():.1f} s of speech")


if __name__ == "__main__":
    main()
