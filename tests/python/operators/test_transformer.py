"""What surrounds attention in a transformer, and com.microsoft's fused operators."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

from support.graphs import (
    INT64_MIN,
    Case,
    Graph,
    Weight,
    assert_close,
    by_specification,
    counting,
    int64s,
    microsoft,
    normal,
    on_gpu,
    reference,
    whole,
)

X, SKIP, ROWS = normal(2, 3, 12), normal(2, 3, 12, seed=1), [normal(12, seed=seed) for seed in range(3)]
IDS, SEGMENTS = np.int32([[4, 0, 6], [1, 1, 5]]), np.int32([[0, 1, 1], [1, 1, 0]])
WORDS, PLACES, KINDS = Weight(normal(7, 12)), Weight(normal(5, 12)), Weight(normal(2, 12))
GAINS = [Weight(row) for row in ROWS[:2]]
TABLES = [normal(9, 2), normal(9, 2, seed=1)]
IMAGE, KERNEL = whole(1, 4, 5, 6), Weight(whole(6, 2, 3, 2))

CASES = [
    microsoft("SkipLayerNormalization", X, SKIP, *ROWS, epsilon=0.1, outputs=4),
    microsoft("SkipLayerNormalization", X, SKIP[0], ROWS[0]),
    microsoft("SkipSimplifiedLayerNormalization", X, SKIP[:1], *ROWS[:2], outputs=4),
    microsoft("EmbedLayerNormalization", IDS, SEGMENTS, WORDS, PLACES, KINDS, *GAINS, SEGMENTS, outputs=3),
    microsoft("EmbedLayerNormalization", IDS, None, WORDS, PLACES, None, *GAINS, None, IDS[:1] % 5, outputs=2),
    microsoft("RotaryEmbedding", X, int64s(5), *TABLES),
    microsoft("RotaryEmbedding", X, IDS.astype("int64"), *TABLES, interleaved=1, num_heads=2, rotary_embedding_dim=4),
    microsoft("RotaryEmbedding", normal(2, 5, 3, 4), IDS.astype("int64"), *TABLES),
    Case("RotaryEmbedding", X, *TABLES, IDS.astype("int64"), num_heads=2, rotary_embedding_dim=4, opset=23),
    Case("RotaryEmbedding", normal(2, 1, 3, 4), normal(2, 3, 2), normal(2, 3, 2, seed=1), interleaved=1, opset=23),
    Case("TensorScatter", counting(2, 2, 5, 3), -counting(2, 2, 2, 3), int64s(3, 0), opset=24),
    Case("TensorScatter", counting(2, 5), -counting(2, 3), int64s(2**40 + 3, 4), axis=1, mode="circular", opset=24),
    Case("TensorScatter", counting(1, 3, 2), counting(1, 0, 2), opset=24),
    Case("ReverseSequence", counting(4, 3, 2), int64s(4, 0, 2)),
    Case("ReverseSequence", counting(2, 5, dtype="int64") + 2**60, int64s(1, 5), batch_axis=0, time_axis=1),
    microsoft("Gelu", X),
    microsoft("BiasGelu", X, ROWS[0]),
    microsoft("FastGelu", X, ROWS[0]),
    microsoft("QuickGelu", 30 * X, alpha=0.7),
    microsoft(
        "FusedMatMul", whole(3, 2, 4), whole(2, 5, 3), transA=1, transBatchA=1, transB=1, transBatchB=0, alpha=0.5
    ),
    microsoft("FusedMatMul", whole(3, 2, 1, 4), whole(4, 2, 1, 5), transBatchA=1, transBatchB=1),
    microsoft("TransposeMatMul", whole(3, 4), whole(3), transA=1, transB=1, expected=whole(3) @ whole(3, 4)),
    microsoft("FusedGemm", whole(3, 4), whole(5, 4), whole(5), transB=1, activation="LeakyRelu", activation_alpha=0.25),
    microsoft("FusedConv", IMAGE, KERNEL, whole(6), whole(1, 6, 3, 5), group=2, activation="Relu"),
    microsoft("FusedConv", IMAGE, KERNEL, group=2, strides=[2, 1], activation="Clip", activation_params=[-1.0, 6.0]),
    microsoft("FusedConv", IMAGE, KERNEL, group=2, activation="HardSigmoid", activation_params=[0.125, 0.25]),
    microsoft("ConvTransposeWithDynamicPads", IMAGE, whole(4, 2, 3, 3), int64s(1, 0, 2, 1), whole(2), strides=[2, 1]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_operator(case: Case) -> None:
    case.check()


def group_norm(g: Graph, x: str, activates: bool) -> str:
    y = g.GroupNormalization(g.Transpose(x, perm=[0, 3, 1, 2]), *ROWS[:2], num_groups=3)
    return g.Transpose(g.Mul(y, g.Sigmoid(y)) if activates else y, perm=[0, 2, 3, 1])


def skip_group_norm(g: Graph, skip: np.ndarray) -> list[str]:
    total = g.Sum(PIXELS, skip, ROWS[2])
    return [group_norm(g, total, True), total]


PIXELS, SCORES = normal(2, 3, 2, 12), normal(2, 3, 4, 5)
# The CPU provider lacks these, so each comes with its definition.
DEFINED: list[tuple[Case, Callable[[Graph], Any]]] = [
    (microsoft("BiasAdd", X, ROWS[0], SKIP), lambda g: g.Sum(X, ROWS[0], SKIP)),
    (microsoft("BiasSplitGelu", X, ROWS[0]), lambda g: g.Mul((X + ROWS[0])[..., :6], g.Gelu((X + ROWS[0])[..., 6:]))),
    (
        microsoft("GemmFastGelu", X, normal(12, 5), normal(5)),
        lambda g: g.Gelu(X @ normal(12, 5) + normal(5), approximate="tanh"),
    ),
    (
        microsoft("FusedMatMulActivation", X, SKIP, transB=1, alpha=0.5, activation="Softmax", activation_axis=1),
        lambda g: g.Softmax(0.5 * X @ SKIP.swapaxes(1, 2), axis=1),
    ),
    (
        microsoft("BiasSoftmax", SCORES, normal(2, 1, 1, 5), axis=3, is_inner_broadcast=1),
        lambda g: g.Softmax(SCORES + normal(2, 1, 1, 5)),
    ),
    (
        microsoft("BiasSoftmax", SCORES, normal(3, 4, 5), axis=2, is_inner_broadcast=0),
        lambda g: g.Reshape(g.Softmax((SCORES + normal(3, 4, 5)).reshape(6, 20)), [2, 3, 4, 5]),
    ),
    (
        microsoft("NhwcConv", IMAGE.transpose(0, 2, 3, 1), KERNEL.array.transpose(0, 2, 3, 1), whole(6), group=2),
        lambda g: g.Transpose(g.Conv(IMAGE, KERNEL, whole(6), group=2), perm=[0, 2, 3, 1]),
    ),
    (microsoft("GroupNorm", PIXELS, *ROWS[:2], groups=3, activation=0), lambda g: group_norm(g, PIXELS, False)),
    (
        microsoft("GroupNorm", PIXELS.transpose(0, 3, 1, 2), *ROWS[:2], groups=3, activation=1, channels_last=0),
        lambda g: g.Transpose(group_norm(g, PIXELS, True), perm=[0, 3, 1, 2]),
    ),
    (
        microsoft("SkipGroupNorm", PIXELS, *ROWS[:2], X[:, 0], ROWS[2], groups=3, activation=1, outputs=2),
        lambda g: skip_group_norm(g, X[:, :1, None]),
    ),
    (
        microsoft("SkipGroupNorm", PIXELS, *ROWS[:2], PIXELS[::-1], ROWS[2], groups=3, activation=1, outputs=2),
        lambda g: skip_group_norm(g, PIXELS[::-1]),
    ),
]


@pytest.mark.parametrize(("case", "define"), DEFINED, ids=[str(case) for case, _ in DEFINED])
def test_against_the_definition(case: Case, define: Callable[[Graph], Any]) -> None:
    definition = Graph()
    expected = reference(definition.model(define(definition), False), definition.inputs)
    g, outputs = case.build()
    g.check(outputs, expected, free=[True])


@pytest.mark.parametrize("op", ["SkipLayerNormalization", "RotaryEmbedding", "QuickGelu", "FusedMatMul"])
def test_half_precision(op: str) -> None:
    g, outputs = next(case for case in CASES if case.op == op).build()
    halves = {name: x.astype(np.float16) if x.dtype.kind == "f" else x for name, x in g.inputs.items()}
    expected = reference(g.model(outputs, False), {name: x.astype(g.inputs[name].dtype) for name, x in halves.items()})
    g.inputs = halves
    actual = on_gpu(g.model(outputs, False)).run(None, halves)
    assert_close(actual[:1], [expected[0].astype(np.float16)])


def test_a_residual_sum_may_exceed_half_precision() -> None:
    large = np.float16([[[60000, -60000]]])
    expected = np.float16([[[1, -1]]])
    microsoft("SkipLayerNormalization", large, large, np.ones(2, np.float16), expected=expected).check()


def test_an_unknown_activation_is_declined() -> None:
    g, output = microsoft("FusedGemm", whole(2, 2), whole(2, 2), activation="Reshape").build()
    with pytest.raises(Exception, match="fallback to CPU EP has been explicitly disabled"):
        on_gpu(g.model(output, False))


HEADS = [normal(1, 1, 2, 4)] * 3
ONE_TOKEN = [normal(1, 1, 8)] * 3 + [normal(1, 1, 2, 8)] * 2
# A valid node, the input that holds positions, and values that it may not hold.
POSITIONS = [
    (Case("ReverseSequence", counting(4, 2), int64s(4, 0)), "x1", [5, -1, 2**32, INT64_MIN]),
    (Case("TensorScatter", counting(1, 5, 2), counting(1, 2, 2), int64s(3), opset=24), "x2", [4, -1]),
    (microsoft("RotaryEmbedding", X, int64s(6), *TABLES), "x1", [7, -1, 2**63 - 1]),
    (microsoft("EmbedLayerNormalization", IDS, None, WORDS, PLACES, None, *ROWS[:2], outputs=2), "x0", [7, -1]),
    (Case("Attention", *HEADS, None, None, None, int64s(2), opset=24), "x3", [3, -1]),
    (Case("RoiAlign", IMAGE, np.float32([[0, 0, 3, 3]]), int64s(0)), "x2", [1, -1]),
    (Case("MaxRoiPool", IMAGE, np.float32([[0, 0, 0, 3, 3]]), pooled_shape=[1, 1]), "x1", [1, -1, np.nan, 1e30]),
    (Case("SoftmaxCrossEntropyLoss", X[0], int64s(0, 1, 2)), "x1", [12, -13]),
    (
        microsoft(
            "GroupQueryAttention", *ONE_TOKEN, np.int32([2]), np.int32(5), num_heads=1, kv_num_heads=1, outputs=3
        ),
        "x5",
        [5, 3, -1],
    ),
]


@pytest.mark.parametrize(("case", "name", "bad_values"), POSITIONS, ids=[case.op for case, *_ in POSITIONS])
def test_a_position_out_of_range(case: Case, name: str, bad_values: list[float]) -> None:
    g, outputs = case.build()
    g.nodes[0].name = "culprit"
    session = on_gpu(g.model(outputs, False))
    before = session.run(None, g.inputs)
    for value in bad_values:
        bad = g.inputs[name].copy()
        bad.flat[0] = value
        with pytest.raises(Exception, match=f"{case.op} node 'culprit'.*out of range"):
            session.run(None, g.inputs | {name: bad})
    assert_close(session.run(None, g.inputs), before)


# A valid node, and other contents for one input.
MISFITS = [
    (Case("Resize", IMAGE, None, np.float32([1, 1, 2, 2])), "x1", np.float32([1, 1, 2]), "3 scales or sizes"),
    (Case("Resize", IMAGE, None, np.float32([1, 1, 2, 2])), "x1", np.float32([1, 1, np.nan, 2]), "scale must be"),
    (Case("GridSample", IMAGE, normal(1, 2, 2, 2)), "x1", normal(1, 2, 2, 3), "grid's last size"),
    (Case("GridSample", IMAGE, normal(1, 2, 2, 2)), "x0", IMAGE[:, :, :0], "image is empty"),
    (Case("Col2Im", whole(1, 2, 4), [5], [2]), "x0", whole(1, 2, 3), "numbers of blocks"),
    (Case("DeformConv", IMAGE, whole(1, 4, 5, 6), whole(1, 60, 1, 1)), "x2", whole(1, 30, 1, 1), "of offset"),
    (Case("Attention", *HEADS, opset=23), "x1", normal(1, 1, 3, 4), "keys and of values"),
    (microsoft("MultiHeadAttention", X, X, X, num_heads=2), "x0", X[..., :11], "does not divide by 2"),
    (microsoft("SkipLayerNormalization", X, SKIP, ROWS[0]), "x2", ROWS[0][:1], "of gamma"),
    (microsoft("BiasGelu", X, ROWS[0]), "x1", ROWS[0][:5], "of the bias"),
]


@pytest.mark.parametrize(("case", "name", "misfit", "cause"), MISFITS, ids=[cause for *_, cause in MISFITS])
def test_inputs_that_do_not_fit(case: Case, name: str, misfit: np.ndarray, cause: str) -> None:
    g, outputs = case.build()
    g.nodes[0].name = "culprit"
    with pytest.raises(Exception, match=f"{case.op} node 'culprit': .*{cause}"):
        on_gpu(g.model(outputs, True)).run(None, g.inputs | {name: misfit})


@pytest.mark.parametrize(("length", "has_state"), [(5, False), (2, True), (0, True)])
def test_causal_convolution(length: int, has_state: bool) -> None:
    state = normal(2, 3, 3) if has_state else None
    g = Graph(27)
    outputs = g.CausalConvWithState(
        normal(2, 3, length), normal(3, 1, 4), normal(3), state, activation="silu", outputs=2
    )
    g.check(outputs, by_specification(g.model(outputs, True), g.inputs))
