"""Fourier transforms against NumPy's, and the tables that go with them."""

import numpy as np
import pytest

from support.graphs import Case, Graph, Weight, normal, on_gpu


def as_parts(z: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.stack([z.real, z.imag], -1).astype(dtype)


@pytest.mark.parametrize(
    ("length", "dtype"), [(1, "f"), (2, "f"), (61, "f"), (400, "f"), (4096, "f"), (67, "f"), (1009, "d"), (60, "d")]
)
def test_complex_transform(length: int, dtype: str) -> None:
    x = normal(2, length, 3, 2, dtype=dtype)
    z = x[..., 0].astype(float) + 1j * x[..., 1]
    error = 30 * np.finfo(dtype).eps * length**0.5
    Case("DFT", x, opset=17, expected=as_parts(np.fft.fft(z, axis=1), x.dtype)).check(tolerance=(0, error), free=[True])
    inverse = as_parts(np.fft.ifft(z, axis=1), x.dtype)
    Case("DFT", x, None, -3, inverse=1, expected=inverse).check(tolerance=(0, error / length), free=[False])


@pytest.mark.parametrize("length", [7, 10, 24])
def test_one_sided_transforms_pad_and_crop(length: int) -> None:
    x = normal(3, 10, 1)
    spectrum = as_parts(np.fft.rfft(x[..., 0], length), x.dtype)
    Case("DFT", x, length, onesided=1, expected=spectrum).check(free=[False])
    y = normal(3, 6, 2)
    signal = np.fft.irfft(y[..., 0] + 1j * y[..., 1], length)[..., None]
    Case("DFT", y, length, onesided=1, inverse=1, expected=signal).check(free=[False])


def spectra(signal: np.ndarray, step: int, window: np.ndarray) -> np.ndarray:
    frames = np.lib.stride_tricks.sliding_window_view(signal, len(window), axis=1)[:, ::step]
    spectrum = np.fft.fft(frames.astype(complex) * window)
    return np.float32(np.stack([spectrum.real, spectrum.imag], -1))


def test_short_time_transforms() -> None:
    x, window = normal(2, 103, 1), np.hanning(20).astype("f")
    Case("STFT", x, 5, Weight(window), expected=spectra(x[..., 0], 5, window)[:, :, :11]).check(tolerance=(1e-5, 1e-5))
    x = normal(1, 40, 2)
    expected = spectra(x[..., 0] + 1j * x[..., 1], 7, np.ones(16))
    Case("STFT", x, np.int64(7), None, 16, onesided=0, expected=expected).check(tolerance=(1e-5, 1e-5))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_every_bin_of_a_steady_frame_has_a_phase(precision: str) -> None:
    levels = np.float32([1, -0.25, 0.053, 0])
    x, window = np.repeat(levels[:, None, None], 25, axis=1), np.ones(20, "f")
    g = Graph()
    bins = g.STFT(x, 5, Weight(window))
    phase = g.Atan(g.Div(g.Gather(bins, 1, axis=3), g.Gather(bins, 0, axis=3)))
    values, phases = on_gpu(g.model([bins, phase], True), precision=precision).run(None, g.inputs)
    np.testing.assert_allclose(values, spectra(x[..., 0], 5, window)[:, :, :11], 1e-5, 1e-5)
    assert np.isfinite(phases[:3]).all()
    assert not values[3].any(), "silence stays exact"


@pytest.mark.parametrize(
    "case",
    [
        Case("HannWindow", np.int64(400), periodic=0),
        Case("HammingWindow", np.int32(9), output_datatype=11),
        Case("BlackmanWindow", 64),
        Case("MelWeightMatrix", 80, 400, 16000, 0.0, np.float32(8000)),
    ],
    ids=str,
)
def test_operator(case: Case) -> None:
    case.check(tolerance=(1e-5, 1e-5))
