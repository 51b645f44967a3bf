"""With unified memory, as an integrated GPU has, the host writes and reads tensors in place."""

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.driver import Driver
from support.graphs import Graph, Weight, on_gpu, whole

pytestmark = pytest.mark.isolated(PUMICE_NARROW_PROFILE="unified_memory")

LARGE = 5 << 18  # Floats. With staging, so many would go in chunks.


def adder(**options) -> tuple[ort.InferenceSession, str, np.ndarray, np.ndarray]:
    x, w = whole(LARGE), whole(LARGE, seed=1)
    g = Graph()
    session = on_gpu(g.model(g.Add(x, Weight(w)), False), **options)
    (name,) = g.inputs
    return session, name, x, w


@pytest.mark.parametrize("options", [{}, {"memory_limit": 1 << 26}], ids=["shared pool", "own pool"])
def test_nothing_is_staged_or_copied(options: dict, driver: Driver) -> None:
    session, name, x, w = adder(**options)
    submits = pumice.stats()["submits"]
    for scale in range(3):
        np.testing.assert_array_equal(session.run(None, {name: scale * x})[0], scale * x + w)
    calls = driver.take_calls()
    assert "vkCmdDispatch" in calls and "vkCmdCopyBuffer" not in calls
    assert "vkGetFenceStatus" not in calls, "it sleeps, since spinning would take power from the GPU"
    assert pumice.stats()["submits"] == submits + 3
    assert pumice.stats()["staging_bytes"] < 1024


def test_the_host_and_the_gpu_take_turns_on_a_device_tensor() -> None:
    session, name, x, w = adder()
    tensor = ort.OrtValue.ortvalue_from_numpy(x, "gpu", 0, 0)
    binding = session.io_binding()
    binding.bind_ortvalue_input(name, tensor)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, tensor)
    for count in (1, 2):
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(tensor.numpy(), x + count * w)
    tensor.update_inplace(-w)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(tensor.numpy(), np.zeros_like(w))


def test_a_lost_device_gives_no_stale_bytes(driver: Driver) -> None:
    session, name, x, _ = adder()
    tensor = ort.OrtValue.ortvalue_from_numpy(x, "gpu", 0, 0)
    driver.lose_device_in("vkQueueSubmit")
    with pytest.raises(Exception, match="device was lost"):
        session.run(None, {name: x})
    with pytest.raises(Exception, match="lost"):
        tensor.numpy()
