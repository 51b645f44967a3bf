"""Sessions that many threads run, open and close at once. `make test-tsan` runs these under ThreadSanitizer."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.driver import Driver
from support.graphs import Graph, Weight, counted, counting, normal, on_gpu, whole
from support.sessions import ADD, CPU_ONLY, assert_matches_cpu, floats, model, partitions, recording

pytestmark = pytest.mark.windows

WEIGHTS = whole(16, 16)


def together(*tasks: Callable[[int], None]) -> None:
    """Starts each on a thread of its own at the same moment, with its number."""
    start = threading.Barrier(len(tasks))

    def run(number: int) -> None:
        start.wait()
        tasks[number](number)

    with ThreadPoolExecutor(len(tasks)) as pool:
        list(pool.map(run, range(len(tasks))))


def two_stages() -> bytes:
    g = Graph()
    return g.model(g.Neg(g.NonZero(g.MatMul(whole(1, 16), Weight(WEIGHTS)))), True)


def assert_finds_nonzeros(session: ort.InferenceSession, rows: int, seed: int) -> None:
    x = whole(rows, 16, seed=seed)
    np.testing.assert_array_equal(session.run(None, {"x0": x})[0], -np.array(np.nonzero(x @ WEIGHTS)))


@pytest.mark.isolated
def test_threads_that_start_together_share_one_device(driver: Driver) -> None:
    def open_and_run(thread: int) -> None:
        assert on_gpu(ADD).run(None, {"a": floats(thread), "b": floats(1)})[0].tolist() == [thread + 1]

    together(*[open_and_run] * 8)
    assert driver.take_calls().count("vkCreateDevice") == 1


def test_sessions_run_while_others_open_and_close() -> None:
    source = two_stages()
    sessions = [on_gpu(source), on_gpu(source, memory_limit="1MB")]

    def run(thread: int) -> None:
        for turn in range(40):
            assert_finds_nonzeros(sessions[(thread + turn) % 2], 1 + turn % 7, thread)

    def churn(thread: int) -> None:
        for turn in range(8):
            assert_finds_nonzeros(on_gpu(source), 1 + turn % 7, thread)

    def transfer(thread: int) -> None:
        for turn in range(8):
            x = counting(700_000) + turn
            assert np.array_equal(ort.OrtValue.ortvalue_from_numpy(x, "gpu", 0, 0).numpy(), x)

    together(run, run, run, run, churn, churn, transfer)


def test_an_error_reaches_only_its_own_caller() -> None:
    x = counting(10, 4)
    g = Graph()
    session = on_gpu(g.model(g.Gather(x, np.array([0])), False))

    def good(thread: int) -> None:
        for turn in range(100):
            np.testing.assert_array_equal(session.run(None, {"x0": x, "x1": np.array([turn % 10])})[0], x[[turn % 10]])

    def bad(thread: int) -> None:
        for _ in range(100):
            with pytest.raises(Exception, match=f"index {100 + thread} is out of range"):
                session.run(None, {"x0": x, "x1": np.array([100 + thread])})

    together(*[good, bad] * 3)


def test_the_parallel_execution_mode() -> None:
    source = model(f"""g (float[n] x) => (float[n] y, float[n] z) {{
        a = Neg(x)  b = {CPU_ONLY}(a)  c = Add(b, x)  d = {CPU_ONLY}(c)  y = Mul(d, a)
        e = {CPU_ONLY}(x)  z = Sub(e, x)
    }}""")
    options = recording()
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.inter_op_num_threads = 3
    session = pumice.session(source, sess_options=options)
    assert len(partitions(session)) > 1
    together(*[lambda thread: assert_matches_cpu(session, source, {"x": whole(50 + thread)})] * 4)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_same_input_gives_the_same_bits(precision: str) -> None:
    """Long sums, which are split among threads and workgroups, whatever ran before and whatever runs meanwhile."""
    g = Graph()
    x = g.name(normal(2, 8192))
    source = g.model([g.MatMul(x, Weight(normal(8192, 8))), g.ReduceSum(x), g.Softmax(x), g.CumSum(x, 1)], True)

    def bits(session: ort.InferenceSession) -> list[bytes]:
        return [output.tobytes() for output in session.run(None, g.inputs)]

    first = bits(on_gpu(source, precision=precision))
    session = on_gpu(source, precision=precision)
    session.run(None, {x: normal(3, 8192)})

    def repeat(thread: int) -> None:
        for _ in range(8):
            assert bits(session) == first

    together(repeat, repeat, repeat)


def test_runs_of_different_models_share_submissions() -> None:
    def chain(layers: int) -> bytes:
        g = Graph()
        y = g.name(whole(1, 16))
        for _ in range(layers):
            y = g.Clip(g.MatMul(y, Weight(WEIGHTS)), -3.0, 3.0)
        return g.model(y, {"x0": ["rows", 16]})

    sessions = {layers: on_gpu(chain(layers)) for layers in (3, 20)}

    def run(thread: int) -> None:
        layers = (3, 20)[thread % 2]
        y = inputs = whole(100, 1 + thread % 3, 16, seed=thread)
        for _ in range(layers):
            y = np.clip(y @ WEIGHTS, -3, 3)
        # Nothing else is in the loop, so that runs overlap on a fast GPU too.
        np.testing.assert_array_equal([sessions[layers].run(None, {"x0": x})[0] for x in inputs], y)

    together(*[run] * 8)
    with counted() as growth:
        together(*[run] * 8)
    assert growth["submits"] < 8 * 100
