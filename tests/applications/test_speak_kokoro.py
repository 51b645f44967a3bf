"""Kokoro, whose waveform no two implementations share.

Its vocoder reads the phase of each bin of an STFT, even of the bins that hold only rounding errors. So on the CPU
provider itself, the last bit of the style changes the samples. The two sides of the STFT are compared apart. The whole
is compared by its spectrogram, with the CPU provider around NumPy's STFT, since the errors of its own change the sound.
"""

import wave

import numpy as np
import onnx
import pytest
from application_support import ROUNDING, counted, distance, on_cpu, run_example, wholly_on_pumice
from speak_kokoro import inputs_for, model_file

TEXTS = ["Yes.", "It floats."]


def spectra(signal: np.ndarray, size: int, step: int) -> np.ndarray:
    frames = np.lib.stride_tricks.sliding_window_view(signal.astype(np.float64), size, axis=1)[:, ::step]
    return np.fft.rfft(frames * np.hanning(size + 1)[:-1])


def spectrogram(audio: np.ndarray) -> np.ndarray:
    return np.abs(spectra(audio, 512, 128))


@pytest.fixture(scope="module")
def cut_model() -> bytes:
    """It also gives the STFT's signal and result, and the nodes after that read the input `spectrum` instead."""
    model = onnx.load(model_file())
    ((signal, result),) = [(node.input[0], node.output[0]) for node in model.graph.node if node.op_type == "STFT"]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in (signal, result))
    model.graph.input.append(onnx.helper.make_tensor_value_info("spectrum", onnx.TensorProto.FLOAT, [1, None, 11, 2]))
    for node in model.graph.node:
        node.input[:] = ["spectrum" if name == result else name for name in node.input]
    return model.SerializeToString()


def with_exact_spectrum(reference, inputs: dict[str, np.ndarray], samples: int) -> dict[str, np.ndarray]:
    _, signal, _ = reference.run(None, inputs | {"spectrum": np.ones((1, samples // 5 + 1, 11, 2), np.float32)})
    exact = spectra(signal, 20, 5)
    exact[exact == 0] = 1e-20  # The model divides one part by the other.
    return inputs | {"spectrum": np.stack([exact.real, exact.imag], -1).astype(np.float32)}


def test_same_audio_from_the_same_spectrum(cut_model: bytes) -> None:
    reference, inputs = on_cpu(cut_model), inputs_for(TEXTS[0])
    inputs = with_exact_spectrum(reference, inputs, on_cpu(model_file()).run(None, inputs)[0].size)
    expected_audio, _, expected_spectrum = reference.run(None, inputs)
    audio, _, spectrum = wholly_on_pumice(cut_model).run(None, inputs)
    assert distance("audio", audio, expected_audio) < ROUNDING
    # The signal is a sine of the pitch's running sum, thousands of radians, which magnifies the pitch's rounding.
    assert distance("spectrum", spectrum, expected_spectrum) < 100 * ROUNDING


def test_same_length_and_sound(cut_model: bytes) -> None:
    reference, cpu, session = on_cpu(cut_model), on_cpu(model_file()), wholly_on_pumice(model_file())
    for i, text in enumerate(TEXTS):
        inputs = inputs_for(text)
        with counted(f"Kokoro, {text!r}") as growth:
            (audio,) = session.run(None, inputs)
        (on_cpu_alone,) = cpu.run(None, inputs)
        assert audio.shape == on_cpu_alone.shape
        expected = spectrogram(reference.run(None, with_exact_spectrum(reference, inputs, audio.size))[0])
        theirs = distance("spectrogram of the CPU provider alone", spectrogram(on_cpu_alone), expected)
        assert distance("spectrogram", spectrogram(audio), expected) < theirs
        assert i == 0 or growth["programs_built"] == 0


def test_example(tmp_path) -> None:
    run_example("speak_kokoro", TEXTS[0], "--output", tmp_path / "speech.wav")
    with wave.open(str(tmp_path / "speech.wav")) as file:
        assert 0.5 < file.getnframes() / file.getframerate() < 3
        assert np.frombuffer(file.readframes(-1), np.int16).std() > 100
