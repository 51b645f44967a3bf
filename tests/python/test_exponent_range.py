"""fp32 means fp32: no path may trade its range or its 24 bits for speed."""

import numpy as np
import pytest
from graph_support import Graph, Weight, normal, on_gpu


@pytest.mark.parametrize("op", ["MatMul", "Conv"])
def test_products_are_accurate_over_the_whole_exponent_range(op: str) -> None:
    # Each row has a scale of its own. The results stay clear of the subnormals, which a GPU may flush.
    exponents = np.arange(-110, 121, 5)
    x = (normal(len(exponents), 300) * 2.0 ** exponents[:, None]).astype(np.float32)
    weight = normal(300, 40)
    g = Graph()
    y = g.MatMul(x, Weight(weight)) if op == "MatMul" else g.Conv(x[:, :, None], Weight(weight.T[:, :, None].copy()))

    (actual,) = on_gpu(g.model(y, False)).run(None, g.inputs)

    exact = x.astype(np.float64) @ weight.astype(np.float64)
    errors = np.linalg.norm(actual.reshape(exact.shape) - exact, axis=1) / np.linalg.norm(exact, axis=1)
    assert errors.max() < 1e-6
