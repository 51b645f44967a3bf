"""precision=fp16 narrows activations, but not the sums that grow far beyond them."""

import numpy as np
import pytest
from graph_support import Graph, Weight, whole

TOLERANCE = (2e-3, 2e-3)


def activation(g: Graph, x: np.ndarray) -> str:
    """A convolution that changes nothing, after which values count as activations."""
    return g.Conv(x, Weight(np.eye(x.shape[1], dtype="f")[:, :, None, None]))


def test_the_mean_of_a_large_plane() -> None:
    g = Graph()
    g.check(g.GlobalAveragePool(activation(g, np.full((1, 8, 256, 256), 20, "f"))), precision="fp16")


def test_the_norm_of_a_large_plane() -> None:
    g = Graph()
    x = activation(g, 10 * whole(1, 2, 512, 256))
    y = g.InstanceNormalization(x, Weight(np.ones(2, "f")), Weight(np.zeros(2, "f")))
    g.check(y, tolerance=TOLERANCE, precision="fp16")


@pytest.mark.parametrize(("op", "length"), [("ReduceSumSquare", 16), ("ReduceSum", 1024)])
def test_sums_over_a_reshaped_row(op: str, length: int) -> None:
    g = Graph()
    rows = g.Reshape(activation(g, np.full((1, 2, 1, 2048), 100, "f")), [-1, length])
    total = g.add(op, rows, [1])
    g.check(g.Div(rows, total), tolerance=(2e-3, 0), precision="fp16")


def test_the_passes_of_a_fourier_transform() -> None:
    g = Graph()
    spectrum = g.Reshape(activation(g, np.full((1, 2, 64, 64), 300, "f")), [1, 4096, 2])
    impulse = np.zeros((1, 4096, 2), "f")
    impulse[0, 0] = 300
    g.check(g.DFT(spectrum, inverse=1), [impulse], tolerance=TOLERANCE, precision="fp16")
