"""Large copies overlap other threads' runs, on a queue of their own. The layer's queue makes a missing wait show."""

import itertools
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.driver import Driver
from support.graphs import Graph, Weight, counted, counting, on_gpu, whole
from support.sessions import ADD
from support.transfer_queue import TransferQueue

pytestmark = [pytest.mark.isolated, pytest.mark.usefixtures("transfer_queue")]

LARGE = 5 << 18  # Floats, which make two chunks.


def on_device(array: np.ndarray) -> ort.OrtValue:
    return ort.OrtValue.ortvalue_from_numpy(array, "gpu", 0, 0)


def assert_adds(session: ort.InferenceSession, count: int, seed: int = 0) -> None:
    a, b = counting(count) + seed, whole(count, seed=seed)
    np.testing.assert_array_equal(session.run(None, {"a": a, "b": b})[0], a + b)


def serve_threads(session: ort.InferenceSession) -> None:
    def serve(thread: int) -> None:
        for turn in range(12):
            assert_adds(session, LARGE + thread if (thread + turn) % 3 else 100, seed=100 * thread + turn)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(serve, range(6)))


def test_only_copies_beside_a_run_take_the_transfer_queue(transfer_queue: TransferQueue) -> None:
    session = on_gpu(ADD)
    for seed in range(2):
        assert_adds(session, LARGE, seed)
    assert transfer_queue.submissions() == 0
    serve_threads(session)
    assert transfer_queue.submissions() > 0


@pytest.mark.isolated(PUMICE_NARROW_PROFILE="no_transfer_queue")
def test_the_restriction_leaves_one_queue(transfer_queue: TransferQueue) -> None:
    serve_threads(on_gpu(ADD))
    assert transfer_queue.submissions() == 0


def test_weights_arrive_before_they_are_packed_or_read() -> None:
    x, large, small = whole(4, 1024), whole(1024, 5000), [whole(5000, seed=i) for i in range(40)]
    g = Graph()
    y = g.MatMul(x, Weight(large))
    for bias in small:
        y = g.Add(y, Weight(bias))
    with counted() as growth:
        session = on_gpu(g.model(y, False))
    assert growth["submits"] < len(small) / 2
    np.testing.assert_array_equal(session.run(None, g.inputs)[0], x @ large + sum(small))


def test_each_allocation_of_a_run_fails_in_turn(driver: Driver) -> None:
    """What a failed upload leaves in flight must not reach the next run."""
    session = on_gpu(ADD)
    assert_adds(session, LARGE)
    errors = 0
    for turn in itertools.count():
        driver.take_trace()
        driver.fail_allocations(turn, 1)
        try:
            assert_adds(session, LARGE, seed=2 * turn)
        except AssertionError:
            raise
        except Exception as error:
            assert "memory" in str(error)
            errors += 1
        driver.fail_allocations(0, 0)
        if all(text != "failed" for _, text in driver.take_trace()):
            break
        assert_adds(session, LARGE, seed=2 * turn + 1)
    assert errors > 10


@pytest.mark.parametrize("function", ["vkQueueSubmit", "vkWaitForFences"])
def test_the_device_is_lost_with_an_upload_in_flight(function: str, driver: Driver) -> None:
    session = on_gpu(ADD)
    assert_adds(session, LARGE)
    tensor = on_device(counting(LARGE))
    driver.lose_device_in(function)
    with pytest.raises(Exception, match="device was lost"):
        assert_adds(session, LARGE)
    with pytest.raises(Exception, match="lost"):
        tensor.numpy()
    del session, tensor
    assert_adds(on_gpu(ADD), LARGE)
    assert pumice.stats()["device_bytes"] == pumice.stats()["staging_bytes"] == 0


def test_the_cpp_tests_of_the_heap() -> None:
    """They reach parts of tensors, which ORT's Python API cannot."""
    program = Path(pumice.get_library_path()).resolve().with_name("pumice_tests")
    if not program.exists():
        pytest.skip("the C++ tests are built only in a checkout")
    result = subprocess.run([program, "--gtest_filter=Heap.*"], capture_output=True, text=True)
    assert result.returncode == 0 and "[       OK ] Heap." in result.stdout, result.stdout + result.stderr
