"""Piper, whose lengths depend on data."""

import wave

import numpy as np
from application_support import ROUNDING, counted, distance, replacing_the_cpu, run_example, wholly_on_pumice
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig
from speak_piper import REPOSITORY, VOICE, load_voice

TEXTS = ["Stones float.", "The ash fell all night.", "Yes."]


def speak(voice: PiperVoice, text: str, **settings: float) -> np.ndarray:
    (sentence,) = voice.synthesize(text, SynthesisConfig(normalize_audio=False, **settings))
    return sentence.audio_float_array


def test_no_node_falls_back() -> None:
    wholly_on_pumice(hf_hub_download(REPOSITORY, VOICE))


def test_same_audio_without_noise() -> None:
    reference = load_voice()
    with replacing_the_cpu():
        voice = load_voice()
        for i, text in enumerate(TEXTS):
            with counted(f"Piper, {text!r}") as growth:
                audio = speak(voice, text, noise_scale=0, noise_w_scale=0)
            assert distance("audio", audio, speak(reference, text, noise_scale=0, noise_w_scale=0)) < ROUNDING
            assert i == 0 or growth["programs_built"] == 0

        first, second = (speak(voice, TEXTS[0], noise_w_scale=0) for _ in range(2))
        assert distance("two runs with noise", first, second) > 0.1


def test_example(tmp_path) -> None:
    run_example("speak_piper", TEXTS[0], "--output", tmp_path / "speech.wav")
    with wave.open(str(tmp_path / "speech.wav")) as file:
        assert 0.5 < file.getnframes() / file.getframerate() < 3
        assert np.frombuffer(file.readframes(-1), np.int16).std() > 1000
