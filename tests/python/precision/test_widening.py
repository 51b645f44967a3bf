"""Under precision=fp16, a run in which a value does not fit is repeated with that part of the model in fp32."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.graphs import INF, Graph, Weight, assert_close, counted, int64s, normal, on_cpu, on_gpu, reference, whole
from support.sessions import Array, gpu_only, traced

WIDTH = 32
EYE = np.eye(WIDTH, dtype="f")


def times(g: Graph, x: str | Array, gain: float = 1) -> str:
    """A product with an orthogonal matrix, which changes the size of a row only by `gain`."""
    return g.MatMul(x, Weight(np.float32(np.linalg.qr(normal(WIDTH, WIDTH, seed=len(g.nodes)))[0] * gain)))


def assert_near(actual: list[Array], expected: list[Array]) -> None:
    for got, wanted in zip(actual, expected, strict=True):
        assert_close([got], [wanted], (4e-3, 4e-3 * np.abs(wanted).max()))


def up_and_down(g: Graph, x: str | Array, gain: float) -> str:
    return times(g, g.Relu(times(g, x, gain)), 1 / gain)


def attention(g: Graph, x: Array) -> str:
    heads = x.reshape(1, 1, -1, WIDTH)
    return g.Attention(heads / 1e3, heads / 1e3, heads * 1e3)


def siblings(g: Graph, x: Array) -> str:
    shared = times(g, x / 1e3)
    return g.Add(times(g, times(g, shared)), times(g, times(g, shared, 1e-8), 1e8))


# Each takes rows whose elements are about 1,000.
UNFIT: dict[str, Callable[[Graph, Array], str]] = {
    "result": lambda g, x: up_and_down(g, x, 1e3),
    "behind a sigmoid": lambda g, x: g.Sigmoid(g.Div(up_and_down(g, x, 1e3), 1e3)),
    "input": lambda g, x: times(g, x * 1e3),
    "both operands": lambda g, x: g.MatMul(x * 1e3, x.T / 1e11),
    "operand's formula": lambda g, x: times(g, g.Mul(x, Weight(np.full(WIDTH, 1e3, "f")))),
    "image": lambda g, x: g.Conv(x.reshape(1, 2, -1, 8) * 1e3, Weight(normal(8, 2, 3, 3))),
    "filter": lambda g, x: g.Conv(
        g.Conv(g.Conv(x.reshape(1, 8, -1, 4), Weight(normal(8, 8, 1, 1))), Weight(99 * normal(8, 1, 2, 2)), group=8),
        Weight(normal(8, 8, 1, 1, seed=1)),
    ),
    "norm's gain": lambda g, x: times(g, g.LayerNormalization(times(g, x), Weight(np.full(WIDTH, 6e4, "f")))),
    "residual": lambda g, x: times(g, g.RMSNormalization(g.Add(times(g, x, 99), x), Weight(np.ones(WIDTH, "f")))),
    "mean before a norm": lambda g, x: times(
        g,
        g.LayerNormalization(
            g.Gemm(x / 1e3, Weight(EYE), Weight(np.full(WIDTH, 3e3, "f"))), Weight(np.ones(WIDTH, "f"))
        ),
    ),
    "row that rounds to a constant": lambda g, x: times(
        g,
        g.LayerNormalization(
            g.Gemm(x / 1e6, Weight(EYE), Weight(np.full(WIDTH, 10, "f"))), Weight(np.ones(WIDTH, "f"))
        ),
    ),
    "values": attention,
    "vanishing input": lambda g, x: times(g, x / 1e11),
    "vanishing piece": lambda g, x: g.MatMul(
        g.Concat(times(g, x / 1e3), times(g, x / 1e3, 1e-8), axis=1), Weight(np.concatenate([EYE / 1e4, EYE * 1e4]))
    ),
    "vanishing sibling": siblings,
    "vanishing result": lambda g, x: up_and_down(g, x / 1e6, 3e-5),
}


@pytest.mark.parametrize("case", UNFIT)
def test_the_result_is_right(case: str) -> None:
    g = Graph(opset=23)
    output = UNFIT[case](g, 1e3 * normal(24, WIDTH))
    for is_free in (False, True):
        source = g.model(output, is_free)
        assert_near(on_gpu(source, precision="fp16").run(None, g.inputs), reference(source, g.inputs))


@pytest.mark.parametrize("row", [0, 1234, 2999])
def test_one_overflow_among_many_values_is_noticed(row: int) -> None:
    g = Graph()
    x = np.tile(EYE[0], (3000, 1))
    x[row, [5, 9]] = 700, 800
    hidden = g.Relu(g.MatMul(x, Weight(EYE * 100)))
    g.check(g.ArgMax(g.MatMul(hidden, Weight(EYE / 100)), axis=1), free=[False], precision="fp16")


def test_what_fits_widens_nothing(capfd: pytest.CaptureFixture[str]) -> None:
    """Not an infinity, which stays one, nor zeros, nor a tensor that is only partly tiny."""
    g = Graph()
    session, trace = traced(g.model(up_and_down(g, normal(8, WIDTH), 1), False), gpu_only(), precision="fp16")
    (first,) = session.run(None, g.inputs)
    for scale in (0, np.float32([[1]] + [[1e-7]] * 7), 1e4, INF):
        session.run(None, {"x0": normal(8, WIDTH) * scale})
    np.testing.assert_array_equal(session.run(None, g.inputs)[0], first)
    assert not any(program["kept_wide"] for program in trace.read()["programs"])
    assert not capfd.readouterr().err


def test_an_infinity_hides_no_overflow_beside_it() -> None:
    g = Graph()
    x = np.float32([[INF, 1e6, 1, 1], [1, 1, 1, 1]])
    g.check(g.MatMul(g.Transpose(g.Relu(x)), g.Abs(np.float32([[1] * 8] * 2))), precision="fp16")


def test_one_warning_names_the_node_and_the_rest_stays_narrow(capfd: pytest.CaptureFixture[str]) -> None:
    g = Graph()
    grown = times(g, times(g, normal(8, WIDTH)), 1e4)
    g.nodes[-1].name = "grows"
    source = g.model(times(g, times(g, times(g, grown, 1e-4))), False)
    session, trace = traced(source, gpu_only(), precision="fp16")
    large = {"x0": 100 * g.inputs["x0"]}
    for inputs in (g.inputs, large, large, g.inputs):
        assert_near(session.run(None, inputs), reference(source, inputs))
    (warning,) = capfd.readouterr().err.splitlines()
    assert "MatMul node 'grows'" in warning and "overflowed" in warning

    program = trace.read()["programs"][-1]
    assert [dispatch["operands"] for dispatch in program["dispatches"]] == ["float16"] * 2 + ["float32"] + [
        "float16"
    ] * 2
    assert {"node": "MatMul node 'grows'", "reason": "its result overflowed fp16 in a run"} in program["kept_wide"]


def test_a_run_warns_once_for_all_of_its_stages(capfd: pytest.CaptureFixture[str]) -> None:
    g = Graph()
    source = g.model(times(g, g.Compress(times(g, 1e6 * normal(8, WIDTH)), np.ones(8, bool), axis=0)), False)
    assert_near(pumice.session(source, precision="fp16").run(None, g.inputs), reference(source, g.inputs))
    assert capfd.readouterr().err.count("repeated a run") == 1


def test_many_overflows_are_found_together() -> None:
    g = Graph()
    x = g.name(normal(8, WIDTH))
    for _ in range(12):
        x = times(g, g.LayerNormalization(times(g, g.Relu(times(g, x, 1e3)), 1e3), Weight(np.ones(WIDTH, "f"))))
        x = times(g, g.Abs(times(g, x, 2e4)), 5e-5)
    source = g.model(x, False)
    session, trace = traced(source, gpu_only(), precision="fp16")
    with counted() as growth:
        (actual,) = session.run(None, g.inputs)
    assert np.abs(actual - reference(source, g.inputs)[0]).max() < 0.1
    assert growth["programs_built"] <= 3
    operands = [dispatch["operands"] for dispatch in trace.read()["programs"][-1]["dispatches"]]
    assert operands.count("float16") >= 3 * 12


def test_a_session_widens_a_bounded_number_of_times() -> None:
    """What vanishes hides the next layer, so each attempt finds one more."""
    g = Graph()
    x = g.name(1e-9 * normal(8, WIDTH))
    for _ in range(40):
        x = g.Abs(times(g, x))
    source = g.model(x, False)
    session = on_gpu(source, precision="fp16")
    with counted() as growth:
        assert_near(session.run(None, g.inputs), reference(source, g.inputs))
    assert growth["programs_built"] <= 9


def test_a_half_model_keeps_its_own_types() -> None:
    g = Graph()
    hidden = g.MatMul(np.full((4, 8), 300, np.float16), Weight(np.full((8, 8), 300, np.float16)))
    session = on_gpu(g.model(g.MatMul(hidden, Weight(np.full((8, 8), 1e-3, np.float16))), False), precision="fp16")
    with counted() as growth:
        assert np.isposinf(session.run(None, g.inputs)[0]).all()
    assert growth["programs_built"] == 0


def on_device(array: Array) -> ort.OrtValue:
    pumice.register()
    return ort.OrtValue.ortvalue_from_numpy(array, "gpu", 0, 0)


def test_a_state_that_is_input_and_output_advances_once() -> None:
    g = Graph()
    x = g.name(100 * normal(8, WIDTH))
    output = g.Add(x, up_and_down(g, x, 1e4))
    source = g.model(output, False)
    session, state = on_gpu(source, precision="fp16"), on_device(g.inputs[x])
    binding = session.io_binding()
    binding.bind_ortvalue_input(x, state)
    binding.bind_ortvalue_output(output, state)
    session.run_with_iobinding(binding)
    assert_near([state.numpy()], reference(source, g.inputs))


def test_a_cache_that_is_updated_in_place() -> None:
    g = Graph(opset=24)
    past, token, place = g.name(np.zeros((1, 1, 4, WIDTH), "f")), g.name(normal(1, 1, 1, WIDTH)), g.name(int64s(0))
    present = g.TensorScatter(past, up_and_down(g, token, 1e4), place)
    output = g.Attention(g.Div(token, 1e4), present, present)
    source = g.model([output, present], False)
    session, cpu, cache = on_gpu(source, precision="fp16"), on_cpu(source), on_device(g.inputs[past])
    expected = [g.inputs[past]] * 2
    for iteration, size in enumerate([1, 1, 100, 1]):
        inputs = {token: size * normal(1, 1, 1, WIDTH, seed=iteration), place: int64s(iteration)}
        binding = session.io_binding()
        for name, value in inputs.items():
            binding.bind_cpu_input(name, value)
        binding.bind_ortvalue_input(past, cache)
        binding.bind_output(output, "cpu")
        binding.bind_ortvalue_output(present, cache)
        session.run_with_iobinding(binding)
        expected = cpu.run(None, inputs | {past: expected[1]})
        assert_near([binding.get_outputs()[0].numpy(), cache.numpy()], expected)


def test_an_overflow_before_a_branch_on_the_data() -> None:
    g = Graph()
    y = up_and_down(g, 1e3 * normal(8, WIDTH), 1e3)
    branches = {
        side: onnx.helper.make_graph([onnx.helper.make_node(op, [y], [op])], op, [], [onnx.ValueInfoProto(name=op)])
        for side, op in (("then_branch", "Neg"), ("else_branch", "Abs"))
    }
    chosen = g.If(g.Less(g.ReduceMax(y, keepdims=0), 1e5), **branches)
    source = g.model(up_and_down(g, chosen, 1e3), False)
    assert_near(on_gpu(source, precision="fp16").run(None, g.inputs), reference(source, g.inputs))


def test_an_index_that_an_overflow_spoils_is_no_error() -> None:
    g = Graph()
    restored = g.MatMul(g.Relu(g.MatMul(np.abs(whole(4, WIDTH)) * 1024, Weight(EYE * 1024))), Weight(EYE / 1024))
    places = g.Cast(g.Div(g.MatMul(restored, Weight(EYE)), 1024.0), to=7)
    g.check(g.Gather(normal(4), places), precision="fp16")


def test_threads_in_flight() -> None:
    g = Graph()
    source = g.model(up_and_down(g, up_and_down(g, normal(8, WIDTH), 1e2), 1e4), True)
    session, cpu = on_gpu(source, precision="fp16"), on_cpu(source)

    def run(seed: int) -> None:
        inputs = {"x0": normal(5 + seed % 3, WIDTH, seed=seed) * (1 if seed < 12 else 10 ** (seed % 5))}
        assert_near(session.run(None, inputs), cpu.run(None, inputs))

    with counted() as growth, ThreadPoolExecutor(6) as pool:
        list(pool.map(run, range(60)))
    assert growth["programs_built"] <= 10
