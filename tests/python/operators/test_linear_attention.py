"""Linear attention over one token, a few, and prompts, which it takes in chunks, against its recurrence in float64."""

import numpy as np
import pytest

from support.devices import DEFAULT, on_devices
from support.graphs import Array, Case, assert_close, counted, microsoft, normal, on_gpu
from support.plans import plan_of

RULES = ["linear", "gated", "delta", "gated_delta"]
STATES, KEY_SIZE, VALUE_SIZE = 4, 16, 8
TOLERANCE = (2e-5, 2e-5)


def operands(tokens: int, queries: int = 2, keys: int = 2, batch: int = 2) -> dict[str, Array]:
    """Each is [batch, token, head, ...]."""
    key = normal(batch, tokens, keys, KEY_SIZE, seed=1)
    return {
        "query": normal(batch, tokens, queries, KEY_SIZE) / 4,
        "key": key / np.linalg.norm(key, axis=-1, keepdims=True),
        "value": normal(batch, tokens, STATES, VALUE_SIZE, seed=2),
        "state": normal(batch, STATES, KEY_SIZE, VALUE_SIZE, seed=3),
        "decay": -abs(normal(batch, tokens, STATES, 1, seed=4)) / 40,
        "beta": np.tanh(abs(normal(batch, tokens, STATES, 1, seed=5))),
    }


def recurrence(query, key, value, state, decay, beta) -> list[Array]:
    heads = max(query.shape[2], STATES)
    query, key = query.repeat(heads // query.shape[2], 2), key.repeat(STATES // key.shape[2], 2)
    state, outputs = np.float64(state), []
    for t in range(query.shape[1]):
        if decay is not None:
            state = state * np.exp(np.float64(decay[:, t, :, :, None]))
        written = value[:, t]
        if beta is not None:
            written = beta[:, t] * (written - np.einsum("bhk,bhkv->bhv", key[:, t], state))
        state = state + np.einsum("bhk,bhv->bhkv", np.float64(key[:, t]), written)
        outputs.append(np.einsum("bhk,bhkv->bhv", query[:, t], state.repeat(heads // STATES, 1)) / KEY_SIZE**0.5)
    return [np.stack(outputs, 1).reshape(*query.shape[:2], -1).astype(query.dtype), state.astype(query.dtype)]


def case(given: dict[str, Array], rule: str = "gated_delta") -> Case:
    given = given | {name: None for name, word in [("decay", "gated"), ("beta", "delta")] if word not in rule}
    flat = [x if x is None or name == "state" else x.reshape(*x.shape[:2], -1) for name, x in given.items()]
    heads = {"q_num_heads": given["query"].shape[2], "kv_num_heads": STATES}
    return microsoft("LinearAttention", *flat, update_rule=rule, outputs=2, expected=recurrence(**given), **heads)


@pytest.mark.parametrize("tokens", [1, 150])
@pytest.mark.parametrize("rule", RULES)
def test_each_rule(rule: str, tokens: int) -> None:
    case(operands(tokens), rule).check(tolerance=TOLERANCE, free=[False])


def test_queries_that_share_a_state() -> None:
    case(operands(70, queries=8, keys=4)).check(tolerance=TOLERANCE, free=[True])


def test_one_session_takes_every_length() -> None:
    g, outputs = case(operands(3)).build()
    free = {name: [2, "tokens", x.shape[2]] for name, x in g.inputs.items() if x.ndim == 3}
    session = on_gpu(g.model(outputs, free))
    with counted() as growth:
        for tokens in (5, 1, 11, 12, 63, 64, 65, 128, 200):
            each = case(operands(tokens))
            assert_close(session.run(None, each.build()[0].inputs), each.expected, TOLERANCE)
    assert growth["programs_built"] == 3


def test_decoding_waits_at_one_barrier() -> None:
    assert [dispatch["level"] for dispatch in plan_of(*case(operands(1)).build())["dispatches"]] == [0, 1, 1]


def test_a_chunk_waits_at_two_barriers() -> None:
    short, long = (plan_of(*case(operands(tokens)).build())["dispatches"][-1]["level"] for tokens in (128, 256))
    assert long - short == 2 * 2


@pytest.mark.parametrize("beta", [1, 2])
def test_a_repeated_key(beta: int) -> None:
    """The worst case for the triangular system: all of its elements are as large as they can be."""
    given = operands(150)
    given["key"][:] = np.eye(KEY_SIZE)[3]
    given["decay"][:], given["beta"][:] = 0, beta
    case(given).check(tolerance=(1e-4, 1e-4), free=[False])


@pytest.mark.parametrize("log_decay", [-1e6, -np.inf])
def test_a_token_that_forgets_everything(log_decay: float) -> None:
    given = operands(150)
    given["decay"][:, [0, 5, 63, 100]] = log_decay
    case(given).check(tolerance=TOLERANCE, free=[False])


def test_a_decay_for_each_channel() -> None:
    case(operands(20) | {"decay": -abs(normal(2, 20, STATES, KEY_SIZE))}).check(tolerance=TOLERANCE, free=[False])


@pytest.mark.parametrize("bias_shape", [(STATES,), (STATES, KEY_SIZE)])
def test_gated_delta_net(bias_shape: tuple[int, ...]) -> None:
    """A bias for each channel makes the decay differ between channels."""
    given, log_rate, bias = operands(70), normal(STATES) - 3, normal(*bias_shape)
    raw = normal(2, 70, STATES, seed=6)
    decay = -np.exp(log_rate)[:, None] * np.logaddexp(0, raw[..., None] + bias.reshape(STATES, -1))
    output, state = recurrence(**given | {"decay": decay})
    query, key, value, past, _, beta = given.values()
    inputs = query, key, value, None, raw, beta[..., 0], past.swapaxes(2, 3).copy(), log_rate, bias
    expected = [output.reshape(value.shape), state.swapaxes(2, 3)]
    net = microsoft("GatedDeltaNet", *inputs, gate_activation="qwen", outputs=2, expected=expected)
    net.check(tolerance=TOLERANCE, free=[False])


def test_float16() -> None:
    case({name: np.float16(x) for name, x in operands(150).items()}).check(tolerance=(2e-3, 2e-3), free=[False])


@on_devices(DEFAULT, "emulated_mma")
def test_half_precision() -> None:
    each = case(operands(150))
    g, outputs = each.build()
    for actual, expected in zip(
        on_gpu(g.model(outputs, True), precision="fp16").run(None, g.inputs), each.expected, strict=True
    ):
        assert np.linalg.norm(actual - expected) < 2e-3 * np.linalg.norm(expected)
