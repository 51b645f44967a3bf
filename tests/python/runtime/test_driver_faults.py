"""The driver runs out of memory, or loses its device. The caller gets an error and never a wrong result."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.devices import on_devices
from support.driver import Driver
from support.graphs import Graph, Weight, counted, on_gpu, whole
from support.sessions import ADD

MIB = 2**20
FOREVER = 2**62
OUT_OF_MEMORY = "out of (device |host )?memory"


def assert_adds(session: ort.InferenceSession, count: int = 3, seed: int = 0) -> None:
    a, b = whole(count, seed=seed), whole(count, seed=seed + 1)
    np.testing.assert_array_equal(session.run(None, {"a": a, "b": b})[0], a + b)


def allocations_failed(driver: Driver) -> list[str]:
    driver.fail_allocations(0, 0)
    return [function for function, text in driver.take_trace() if text == "failed"]


@pytest.mark.isolated
@pytest.mark.parametrize("cold", [True, False], ids=["from_then_on_with_a_new_device", "once_with_an_open_device"])
def test_each_allocation_fails_in_turn(cold: bool, tmp_path: Path, driver: Driver) -> None:
    """From opening a session to a download, with packed weights, two stages, a chunked upload and a disk cache."""
    x, weights, large = whole(8, 16), whole(16, 16), whole(5 * MIB // 4)
    g = Graph()
    source = g.model([g.NonZero(g.MatMul(x, Weight(weights))), g.Slice(large, [-5], [FOREVER])], True)
    expected = [np.array(np.nonzero(x @ weights)), large[-5:]]

    def assert_runs(session: ort.InferenceSession) -> None:
        for actual, wanted in zip(session.run(None, g.inputs), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)

    failed, errors = set(), 0
    if not cold:
        assert_runs(on_gpu(source, cache_dir=tmp_path))
    for turn in itertools.count():
        session = None
        driver.take_trace()
        driver.fail_allocations(turn, FOREVER if cold else 1)
        try:
            session = on_gpu(source, cache_dir=tmp_path)
            assert_runs(session)
        except AssertionError:
            raise
        except Exception as error:
            assert re.search(OUT_OF_MEMORY, str(error)), error
            errors += 1
        if not (failed_now := allocations_failed(driver)):
            break
        failed.add(failed_now[0])
        assert_runs(session or on_gpu(source, cache_dir=tmp_path))
        del session
        assert pumice.stats()["device_bytes"] == pumice.stats()["staging_bytes"] == 0, failed_now
        if cold:
            lose_the_device(driver)

    assert errors > 10
    assert not cold or failed >= {"vkCreateDevice", "vkAllocateMemory", "vkCreateComputePipelines"}
    assert failed >= {
        "vkCreateBuffer",
        "vkCreateFence",
        "vkAllocateCommandBuffers",
        "vkEndCommandBuffer",
        "vkQueueSubmit",
    }


def lose_the_device(driver: Driver) -> None:
    driver.lose_device_in("vkQueueSubmit")
    with pytest.raises(Exception, match="device was lost"):
        ort.OrtValue.ortvalue_from_numpy(np.zeros(5 * MIB, np.uint8), "gpu", 0, 0)


@pytest.mark.isolated
@pytest.mark.measures_memory
def test_a_full_device_drops_caches_and_then_names_the_sizes(driver: Driver) -> None:
    first, second = on_gpu(ADD), on_gpu(ADD, disable_memory_arena=True)
    assert_adds(first, 6 * MIB)
    driver.set_memory_capacity(driver.memory_in_use() + 20 * MIB)
    assert_adds(second, 5 * MIB)  # It fits only in the buffers that the first left idle.
    with pytest.raises(Exception, match=r"asked for 96.0 MiB; .* at most [\d.]+ MiB are available"):
        assert_adds(second, 24 * MIB)
    assert_adds(first)
    assert_adds(second, MIB)


@pytest.mark.isolated
@pytest.mark.parametrize(
    ("function", "spin"), [("vkQueueSubmit", False), ("vkWaitForFences", False), ("vkWaitForFences", True)]
)
def test_a_lost_device(function: str, spin: bool, driver: Driver) -> None:
    session, bystander = (on_gpu(ADD, enable_cpu_sync_spinning=spin) for _ in range(2))
    tensor = ort.OrtValue.ortvalue_from_numpy(whole(2 * MIB), "gpu", 0, 0)
    assert_adds(session)
    driver.lose_device_in(function)
    for doomed in (session, session, bystander):
        with pytest.raises(Exception, match="device was lost; create a new ORT session"):
            assert_adds(doomed, seed=5)
    with pytest.raises(Exception, match="lost"):
        tensor.numpy()

    fresh = on_gpu(ADD)
    assert_adds(fresh)
    binding = fresh.io_binding()
    binding.bind_ortvalue_input("a", tensor)
    binding.bind_cpu_input("b", whole(2 * MIB))
    binding.bind_output("sum")
    with pytest.raises(Exception, match="lost"):
        fresh.run_with_iobinding(binding)
    assert driver.take_calls().count("vkCreateDevice") == 2


@pytest.mark.isolated
def test_a_device_that_is_lost_under_many_threads(driver: Driver) -> None:
    session = on_gpu(ADD)

    def run_until_lost(thread: int) -> None:
        with pytest.raises(Exception, match="device was lost"):
            for turn in itertools.count():
                assert_adds(session, seed=turn)
                if (thread, turn) == (0, 20):
                    driver.lose_device_in("vkWaitForFences")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_until_lost, range(4)))
    assert_adds(on_gpu(ADD))


@pytest.mark.isolated
@pytest.mark.parametrize("spin", [True, False])
def test_spinning_or_sleeping(spin: bool, driver: Driver) -> None:
    session = on_gpu(ADD, enable_cpu_sync_spinning=spin)
    assert_adds(session)
    driver.take_trace()
    assert_adds(session)
    calls = driver.take_calls()
    assert ("vkGetFenceStatus" in calls, "vkWaitForFences" in calls) == (spin, not spin)


@on_devices("short_submissions")
@pytest.mark.parametrize("layers", [1, 12])
def test_long_work_takes_several_submissions(layers: int) -> None:
    """One GEMM that is too long for a submission by itself, or many that are too long together."""
    rows = 1200 // layers**2
    x, weights = whole(rows, 32), np.eye(32, dtype=np.float32)[::-1]
    g = Graph()
    y, expected = g.name(x), x
    for _ in range(layers):
        y, expected = g.MatMul(y, Weight(weights)), expected @ weights
    session = on_gpu(g.model(y, False))
    with counted() as growth:
        np.testing.assert_array_equal(session.run(None, g.inputs)[0], expected)
    assert growth["submits"] >= 2 * rows * 32 * 32 * layers // 2**16
