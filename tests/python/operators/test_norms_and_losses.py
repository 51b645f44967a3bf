"""Lp pools, normalisations without parameters, Hardmax and the losses."""

import numpy as np
import pytest

from support.graphs import INF, NAN, Case, Graph, by_specification, int64s, normal, whole

X = normal(2, 5, 6, 7)
LOUD = (300 + 50 * normal(1, 5, 4, 4)).astype("float16")
SCORES = 3 * normal(4, 5, 3)
LABELS = np.abs(whole(4, 3, dtype="int64", most=4))
WEIGHTS = np.abs(normal(5)) + 0.5


def standardized(x: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    wide = x.astype(np.float64)
    return ((wide - wide.mean(axes, keepdims=True)) / wide.std(axes, keepdims=True)).astype(x.dtype)


CASES = [
    Case("LpPool", X, kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 2, 1], p=3, opset=7),
    Case("LpPool", X[0], kernel_shape=[3], strides=[2], dilations=[2], p=1),
    Case("LpPool", X, kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1),
    Case("LpPool", X[None], kernel_shape=[2, 2, 3], strides=[2, 1, 3], auto_pad="SAME_LOWER"),
    Case("LpPool", np.zeros((1, 1, 2), np.float32), kernel_shape=[2], p=3),
    Case("GlobalLpPool", X, p=3),
    Case(
        "GlobalLpPool", LOUD, expected=np.sqrt((LOUD.astype(float) ** 2).sum((2, 3), keepdims=True)).astype("float16")
    ),
    Case("LRN", X, size=3, alpha=0.5, beta=0.6, bias=2.0, opset=7),
    Case("LRN", X, size=21),
    Case("LpNormalization", X, axis=1, p=1),
    Case("LpNormalization", np.float32([[0, 0], [3, -4]])),
    Case("LpNormalization", np.float32([[3e30, 4e30], [3e-30, 4e-30]]), expected=np.float32([[0.6, 0.8]] * 2)),
    Case("MeanVarianceNormalization", X),
    Case("MeanVarianceNormalization", X, axes=[1, -1], opset=9),
    Case("MeanVarianceNormalization", X, across_channels=1, normalize_variance=0, opset=7),
    Case("MeanVarianceNormalization", X, opset=7),
    Case("MeanVarianceNormalization", LOUD, expected=standardized(LOUD, (0, 2, 3))),
    Case("MeanVarianceNormalization", np.ones((2, 1, 2, 2), np.float32), expected=np.zeros((2, 1, 2, 2), np.float32)),
    Case("SimplifiedLayerNormalization", X, normal(6, 7), axis=2, epsilon=0.1, outputs=2),
    Case("Hardmax", whole(3, 4, 5), axis=1),
    Case("Hardmax", whole(3, 4, 5), opset=11),
    Case("Hardmax", np.float32([[-INF, -INF], [1, NAN]]), expected=np.float32([[1, 0], [0, 1]])),
    Case("Hardmax", whole(2, 0)),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_operator(case: Case) -> None:
    case.check()


MANY = np.zeros(70000, np.int64)
BY_SPECIFICATION = [
    Case("LRN", X[0], size=4, alpha=1.0),
    Case("LRN", LOUD, size=5),
    Case("NegativeLogLikelihoodLoss", SCORES, LABELS),
    Case("NegativeLogLikelihoodLoss", SCORES, LABELS.astype("int32"), WEIGHTS, reduction="none", ignore_index=2),
    Case("NegativeLogLikelihoodLoss", np.float32([[-INF, 1], [2, 3]]), int64s(-100, 1), ignore_index=-100),
    Case("NegativeLogLikelihoodLoss", np.full((len(MANY), 1), -2, np.float16), MANY),
    Case("SoftmaxCrossEntropyLoss", SCORES, LABELS, WEIGHTS, ignore_index=1, outputs=2),
    Case("SoftmaxCrossEntropyLoss", 1000 + SCORES[..., 0], LABELS[:, 0].copy(), reduction="sum"),
]


def test_a_confident_guess_keeps_its_tiny_loss() -> None:
    scores, loss = np.float32([[0, -20, -20], [0, -3, -INF]]), np.log1p([2 * np.exp(-20), np.exp(-3)])
    g = Graph()
    outputs = [g.SoftmaxCrossEntropyLoss(scores, int64s(0, 0), reduction="none"), g.LogSoftmax(scores)]
    g.check(outputs, [np.float32(loss), np.float32(scores - loss[:, None])], tolerance=(1e-5, 0), free=[False])


def test_statistics_have_the_stash_type() -> None:
    x = np.float64([[3, 4]])
    inverse = 1 / np.sqrt([[12.5]])
    settings = {"stash_type": 11, "epsilon": 0.0, "outputs": 2, "expected": [x * inverse, inverse]}
    Case("SimplifiedLayerNormalization", x, np.ones(2), **settings).check(free=[False])


@pytest.mark.parametrize("case", BY_SPECIFICATION, ids=str)
def test_against_the_specification(case: Case) -> None:
    g, outputs = case.build()
    g.check(outputs, by_specification(g.model(outputs, True), g.inputs))
