"""The operators that repeat their kernels in a loop: RNN, GRU, LSTM and Det."""

import numpy as np
import pytest

from support.graphs import Case, Graph, Weight, assert_runs_match, by_specification, counted, normal, on_gpu

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
# The CPU provider's sigmoid and tanh have absolute errors, which each time step passes on.
TOLERANCE = (1e-4, 1e-5)


def recurrent(op: str, *, full: bool = True, sizes: tuple[int, ...] = (6, 3, 5, 7), **attributes: object) -> Case:
    steps, batch, inputs, units = sizes
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    rows = GATES[op] * units
    operands = [
        normal(steps, batch, inputs),
        Weight(normal(directions, rows, inputs) / 3),
        Weight(normal(directions, rows, units) / 3),
    ]
    if full:
        lengths = np.array([steps, 2, 0][:batch], np.int32)
        operands += [Weight(normal(directions, 2 * rows)), lengths, normal(directions, batch, units)]
    if full and op == "LSTM":
        operands += [normal(directions, batch, units, seed=1), normal(directions, 3 * units)]
    return Case(op, *operands, hidden_size=units, outputs=3 if op == "LSTM" else 2, **attributes)


CASES = [
    *(recurrent(op, direction="bidirectional") for op in GATES),
    recurrent("RNN", direction="reverse", activations=["Relu"], clip=1.5, opset=7),
    recurrent("GRU", linear_before_reset=1, clip=0.8),
    recurrent("GRU", full=False, direction="reverse", sizes=(1, 1, 1, 1)),
    recurrent("LSTM", input_forget=1, clip=0.7, sizes=(4, 2, 9, 33)),
    recurrent(
        "LSTM",
        direction="bidirectional",
        activations=["HardSigmoid", "Softsign", "LeakyRelu", "sigmoid", "ScaledTanh", "Tanh"],
        activation_alpha=[0.3, 0.1, 0.9],
        activation_beta=[0.4, 1.2],
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_operator(case: Case) -> None:
    case.check(tolerance=TOLERANCE)


def test_batch_first() -> None:
    g, outputs = recurrent("LSTM", full=False, layout=1, direction="bidirectional").build()
    g.check(outputs, by_specification(g.model(outputs, False), g.inputs), tolerance=TOLERANCE, free=[True])


def test_stacked_layers_at_new_lengths_need_no_new_program() -> None:
    g = Graph()
    x = g.Tanh(normal(3, 2, 4))
    for seed in range(2):
        weights = [Weight(normal(1, 16, 4, seed=seed + offset) / 3) for offset in (0, 9)]
        x = g.Add(g.Squeeze(g.LSTM(x, *weights, hidden_size=4), [1]), x)
    source = g.model(x, {"x0": ["steps", 2, 4]})
    with counted() as growth:
        assert_runs_match(on_gpu(source), source, *([normal(steps, 2, 4)] for steps in (3, 1, 40, 8)))
    assert growth["programs_built"] == 1


def test_a_length_past_the_sequence_fails_the_run() -> None:
    g, outputs = recurrent("GRU").build()
    session = on_gpu(g.model(outputs, False))
    with pytest.raises(Exception, match=r"GRU node .*sequence_lens.*index 7"):
        session.run(None, g.inputs | {"x1": np.array([1, 7, 1], np.int32)})


@pytest.mark.parametrize(
    "x",
    [
        normal(3, 2, 9, 9),
        normal(40, 40, dtype="float64"),
        np.eye(5, dtype="f")[::-1],
        np.ones((4, 4), "f"),
        normal(2, 0, 0),
    ],
    ids=lambda x: str(x.shape),
)
def test_determinant(x: np.ndarray) -> None:
    Case("Det", x, expected=np.asarray(np.linalg.det(x.astype(float)), x.dtype)).check(tolerance=(1e-4, 0))
