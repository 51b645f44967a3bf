"""The random operators: their distributions, and what repeats."""

import numpy as np
import pytest

from support.graphs import Graph, on_gpu

COUNT = 40_000
# Five standard deviations of a mean of COUNT values whose own is 1.
SLACK = 5 / COUNT**0.5


def draws(g: Graph, outputs: str | list[str], runs: int = 1) -> list[list[np.ndarray]]:
    session = on_gpu(g.model(outputs, True))
    return [session.run(None, g.inputs) for _ in range(runs)]


def test_seeded_runs_repeat_in_another_session_and_differ_within_one() -> None:
    g = Graph()
    output = g.RandomNormal(shape=[50], seed=3.0)
    (first, second), again = draws(g, output, 2), draws(g, output, 2)
    np.testing.assert_array_equal([first, second], again)
    assert not np.isin(first[0], second[0]).any()


def test_unseeded_nodes_and_sessions_differ() -> None:
    g = Graph()
    x = g.name(np.zeros(20, np.float64))
    outputs = [g.RandomUniformLike(x), g.RandomUniformLike(x)]
    assert np.unique([draws(g, outputs), draws(g, outputs)]).size == 80


def test_every_reader_sees_the_same_draw() -> None:
    g = Graph()
    noise = g.RandomUniformLike(np.zeros((9, 9), np.float32))
    [[total, turned]] = draws(g, [g.ReduceSum(noise, keepdims=0), g.Transpose(noise)])
    assert total == pytest.approx(turned.sum())


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_uniform_and_normal(dtype: str) -> None:
    g = Graph()
    x = g.name(np.zeros(COUNT, dtype))
    [[uniform, normal]] = draws(
        g, [g.RandomUniformLike(x, seed=1.0), g.RandomNormalLike(x, mean=2.0, scale=3.0, seed=2.0)]
    )
    assert uniform.dtype == normal.dtype == dtype
    assert 0 <= uniform.min() <= uniform.max() < 1
    np.testing.assert_allclose(np.histogram(uniform, 8, (0, 1))[0] / COUNT, 1 / 8, atol=SLACK / 3)
    z = (normal.astype(float) - 2) / 3
    np.testing.assert_allclose(
        [z.mean(), z.std(), (abs(z) < 1).mean(), z[1:] @ z[:-1] / COUNT], [0, 1, 0.6827, 0], atol=SLACK
    )


def test_bernoulli_multinomial_and_dropout() -> None:
    g = Graph()
    odds = np.float32([[0.1, 0, 0.6, 0.3], [0, 0, 0, 1]])
    with np.errstate(divide="ignore"):
        classes = g.Multinomial(np.log(odds) + 500, sample_size=COUNT, seed=1.0)
    coins = g.Bernoulli(np.tile(odds, (COUNT, 1, 1)), seed=1.0)
    dropped = g.Dropout(np.ones(COUNT, np.float32), np.float32(0.75), np.True_, seed=1, outputs=2)
    [[classes, coins, values, mask]] = draws(g, [classes, coins, *dropped])
    for shares in (np.array([np.bincount(row, minlength=4) / COUNT for row in classes]), coins.mean(0)):
        np.testing.assert_allclose(shares, odds, atol=SLACK / 2)
        assert not shares[odds == 0].any()
    assert mask.mean() == pytest.approx(0.25, abs=SLACK / 2)
    np.testing.assert_array_equal(values, mask * 4)
