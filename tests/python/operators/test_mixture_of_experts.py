"""MoE and QMoE, against the CPU provider and against their definition."""

from typing import Any

import numpy as np
import pytest

from support.devices import COOPMAT, DEFAULT, OPAQUE, on_devices
from support.graphs import EXACT, NAN, Case, Weight, assert_close, microsoft, normal, on_cpu, on_gpu, whole
from support.plans import dispatches_of, plan_of
from support.quantized import codes, scales, unpacked

EXPERTS, WIDTH, INNER = 6, 64, 32
TOLERANCE = (2e-5, 2e-5)
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}


def mixture(tokens: int, **settings: Any) -> Case:
    outputs = 2 * INNER if "swiglu_fusion" in settings else INNER
    layers = (
        normal(EXPERTS, outputs, WIDTH),
        normal(EXPERTS, outputs),
        normal(EXPERTS, WIDTH, INNER),
        normal(EXPERTS, WIDTH),
    )
    weights = [Weight(layer / np.float32(8)) for layer in layers]
    return microsoft("MoE", normal(1, tokens, WIDTH), normal(tokens, EXPERTS), *weights, **({"k": 2} | settings))


def quantized(tokens: int, bits: int, block: int, has_zero_points: bool = False, *more: Any, **settings: Any) -> Case:
    operands, zero_points = [], []
    for outputs, inputs in [(2 * INNER, WIDTH), (WIDTH, INNER)]:
        blocks = (EXPERTS, outputs, inputs // block) if block else (EXPERTS, outputs)
        layer = (
            codes(EXPERTS, outputs, inputs * bits // 8),
            scales(*blocks, near=2.0**-bits / 4),
            normal(EXPERTS, outputs),
        )
        operands += map(Weight, layer)
        zero_points.append(Weight(codes(*blocks[:-1], -(-blocks[-1] * bits // 8))) if has_zero_points else None)
    # The CPU provider's QMoE normalises the routing weights whatever the attribute says.
    settings = (
        {"k": 2, "expert_weight_bits": bits, "normalize_routing_weights": 1}
        | ({"block_size": block} if block else {})
        | SWIGLU
        | settings
    )
    rest = [None] * 3 + zero_points + [None, *more]
    return microsoft("QMoE", normal(tokens, WIDTH), normal(tokens, EXPERTS), *operands, *rest, **settings)


CASES = [
    mixture(1),
    mixture(9, activation_type="gelu", normalize_routing_weights=1, k=3),
    mixture(5, activation_type="silu", k=1),
    mixture(3, **SWIGLU, activation_alpha=1.702, activation_beta=1.0, swiglu_limit=0.7),
    quantized(1, 4, 32),
    quantized(7, 4, 16, True),
    quantized(2, 8, 0),
    quantized(4, 2, 32),
    quantized(3, 4, 32, False, abs(normal(3, EXPERTS, seed=1))),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_against_the_cpu(case: Case) -> None:
    case.check(tolerance=TOLERANCE, free=[False])


def test_equal_logits_and_any_number_of_tokens() -> None:
    g, output = mixture(3).build()
    source = g.model(output, {"x0": [1, "tokens", WIDTH], "x1": ["tokens", EXPERTS]})
    session, cpu = on_gpu(source), on_cpu(source)
    for tokens in (3, 1, 40):
        inputs = {"x0": normal(1, tokens, WIDTH), "x1": whole(tokens, EXPERTS, most=1)}
        assert_close(session.run(None, inputs), cpu.run(None, inputs), TOLERANCE)
    assert session.run(None, {"x0": normal(1, 0, WIDTH), "x1": normal(0, EXPERTS)})[0].shape == (1, 0, WIDTH)


@on_devices(DEFAULT, "emulated_mma", COOPMAT, OPAQUE, "no_matrix")
@pytest.mark.parametrize("tokens", [1, 37])
def test_four_bits_in_half_precision_read_only_the_chosen_experts(tokens: int) -> None:
    """The sums are exact. Expert 2 is never chosen, and its scales would spoil them."""
    x = whole(tokens, WIDTH, dtype="float16", most=1)
    logits = normal(tokens, EXPERTS, dtype="float16") - np.float16(99) * (np.arange(EXPERTS) == 2)
    packed = codes(EXPERTS, INNER, WIDTH // 2), codes(EXPERTS, WIDTH, INNER // 2, seed=1)
    gains = [np.full((*each.shape[:2], each.shape[2] // 16), 0.25, "float16") for each in packed]
    for each in gains:
        each[2] = NAN
    first, second = ((unpacked(each, 4) - 8.0)[logits.argmax(1)] / 4 for each in packed)
    hidden = np.maximum(np.einsum("tk,tnk->tn", x, first), 0)
    expected = np.einsum("tk,tnk->tn", hidden, second).astype("float16")

    layers = [Weight(packed[0]), Weight(gains[0]), None, Weight(packed[1]), Weight(gains[1])]
    case = microsoft("QMoE", x, logits, *layers, k=1, block_size=32, normalize_routing_weights=1, expected=expected)
    case.check(tolerance=EXACT, free=[False])
    if tokens == 1:
        assert len(dispatches_of(plan_of(*case.build()), "gemm")) == 2


@on_devices(DEFAULT, "emulated_mma", "no_matrix")
@pytest.mark.parametrize("tokens", [1, 37])
def test_activations_beyond_float16(tokens: int) -> None:
    """Every other token's gate times its linear part is 512 * 512."""
    x = np.zeros((tokens, WIDTH), "float16")
    x[::2, 0], x[1::2, 0] = 512, 32
    layers = np.ones((EXPERTS, 2 * INNER, WIDTH), "float16"), np.full((EXPERTS, WIDTH, INNER), 2**-10, "float16")
    expected = np.float16(np.float32(x[:, [0] * WIDTH]) ** 2 * INNER / 2**10)
    operands = x, normal(tokens, EXPERTS, dtype="float16"), Weight(layers[0]), None, Weight(layers[1])
    microsoft("MoE", *operands, k=1, normalize_routing_weights=1, **SWIGLU, expected=expected).check(free=[False])


def test_the_shapes_of_older_models() -> None:
    x, logits = normal(3, WIDTH), normal(3, EXPERTS)
    first, second = Weight(normal(EXPERTS, WIDTH, INNER) / 8), Weight(normal(EXPERTS, INNER, WIDTH) / 8)
    microsoft("MoE", x, logits, first, None, second, k=2).check(tolerance=TOLERANCE, free=[False])
    # As inputs, since the CPU provider misreads these shapes when it packs constants.
    first = codes(EXPERTS, WIDTH, INNER), Weight(scales(EXPERTS, 2 * INNER, near=2**-6))
    second = codes(EXPERTS, INNER, WIDTH // 2), Weight(scales(EXPERTS, WIDTH, near=2**-6))
    case = microsoft("QMoE", x, logits, *first, None, *second, k=2, normalize_routing_weights=1, **SWIGLU)
    case.check(tolerance=TOLERANCE, free=[False])


def test_one_block_for_a_row_needs_no_block_size() -> None:
    first = Weight(codes(EXPERTS, 2 * INNER, WIDTH // 2)), Weight(scales(EXPERTS, 2 * INNER, 1, near=2**-6))
    second = Weight(codes(EXPERTS, WIDTH, INNER // 2)), Weight(scales(EXPERTS, WIDTH, 1, near=2**-6))
    operands = normal(3, WIDTH), normal(3, EXPERTS), *first, None, *second
    microsoft("QMoE", *operands, k=2, normalize_routing_weights=1, **SWIGLU).check(tolerance=TOLERANCE, free=[False])


def test_a_third_layer_and_the_sparse_mixer() -> None:
    """As Phi-3.5-MoE has them. The CPU provider lacks both."""
    x, logits = normal(5, WIDTH), 1 + normal(5, EXPERTS) / np.float32(50)
    gate, down, up = (
        normal(EXPERTS, *shape, seed=i) / np.float32(8)
        for i, shape in enumerate([(INNER, WIDTH), (WIDTH, INNER), (INNER, WIDTH)])
    )
    expected = np.zeros_like(x)
    for token, scores in enumerate(logits.copy()):
        for _ in range(2):
            expert = scores.argmax()
            is_near = scores[expert] - scores <= 0.02 * np.maximum(abs(logits[token]), scores[expert])
            opened = gate[expert] @ x[token]
            hidden = opened / (1 + np.exp(-opened)) * (up[expert] @ x[token])
            expected[token] += down[expert] @ hidden / np.exp(scores[is_near] - scores[expert]).sum()
            scores[expert] = -np.inf
    layers = [Weight(gate), None, Weight(down), None, Weight(up)]
    case = microsoft("MoE", x, logits, *layers, k=2, activation_type="silu", use_sparse_mixer=1, expected=expected)
    case.check(tolerance=TOLERANCE, free=[False])


def test_more_choices_than_experts() -> None:
    with pytest.raises(Exception, match="k is 7, with 6 experts"):
        mixture(2, k=7, expected=normal(1)).check()
