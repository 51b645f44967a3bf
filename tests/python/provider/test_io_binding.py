"""Tensors that stay in device memory."""

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.sessions import ADD, CPU_ONLY, Array, floats, model, run_script


def on_gpu(array: Array, device_id: int = 0) -> ort.OrtValue:
    pumice.register()
    return ort.OrtValue.ortvalue_from_numpy(array, "gpu", device_id, 0)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float32", "int64", "float64"])
@pytest.mark.parametrize("shape", [(), (0,), (3,), (257, 5)])
def test_a_round_trip(dtype: str, shape: tuple[int, ...]) -> None:
    array = np.asarray(np.random.default_rng(0).integers(0, 3, shape), dtype)
    value = on_gpu(array)
    assert value.device_name() != "cpu"
    np.testing.assert_array_equal(value.numpy(), array)


@pytest.mark.smoke
def test_an_output_feeds_the_next_run() -> None:
    session = pumice.session(ADD)
    total, increment = on_gpu(floats(0, 0, 0)), on_gpu(floats(1, 2, 3))
    for _ in range(5):
        binding = session.io_binding()
        binding.bind_ortvalue_input("a", total)
        binding.bind_ortvalue_input("b", increment)
        binding.bind_output("sum", "gpu", 0)
        session.run_with_iobinding(binding)
        (total,) = binding.get_outputs()
        assert total.device_name() != "cpu"
    assert total.numpy().tolist() == [5, 10, 15]


def test_one_buffer_as_input_and_output() -> None:
    session = pumice.session(ADD)
    total = on_gpu(floats(1, 2, 3))
    binding = session.io_binding()
    binding.bind_ortvalue_input("a", total)
    binding.bind_cpu_input("b", floats(10, 10, 10))
    binding.bind_ortvalue_output("sum", total)
    session.run_with_iobinding(binding)
    session.run_with_iobinding(binding)
    assert total.numpy().tolist() == [21, 22, 23]


def test_a_bound_input_can_be_updated_and_the_output_is_on_the_host() -> None:
    session = pumice.session(ADD)
    x, result = on_gpu(floats(1, 2)), floats(0, 0)
    binding = session.io_binding()
    binding.bind_ortvalue_input("a", x)
    binding.bind_ortvalue_input("b", x)
    binding.bind_ortvalue_output("sum", ort.OrtValue.ortvalue_from_numpy(result))
    session.run_with_iobinding(binding)
    assert result.tolist() == [2, 4]
    x.update_inplace(floats(5, 6))
    session.run_with_iobinding(binding)
    assert result.tolist() == [10, 12]


def test_device_tensors_around_nodes_on_the_cpu() -> None:
    source = model(f"g (float[3] x) => (float[3] y) {{ a = {CPU_ONLY}(x) b = Add(a, x) y = {CPU_ONLY}(b) }}")
    session = pumice.session(source)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", on_gpu(floats(-1, 2, 0)))
    binding.bind_output("y", "gpu", 0)
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].numpy().tolist() == [0, 1, 0]


def test_copies_within_and_between_devices() -> None:
    source = on_gpu(floats(1, 2, 3))
    for device_id in range(len(pumice.devices())):
        target = on_gpu(floats(0, 0, 0), device_id)
        ort.copy_tensors([source], [target])
        assert target.numpy().tolist() == [1, 2, 3]


def test_a_copy_between_sizes_that_differ() -> None:
    with pytest.raises(Exception, match=r"(?i)size|12 bytes"):
        ort.copy_tensors([on_gpu(floats(1, 2, 3))], [on_gpu(floats(0))])


def test_a_tensor_outlives_its_session_until_exit() -> None:
    run_script("""
        session = pumice.session(ADD)
        binding = session.io_binding()
        binding.bind_cpu_input("a", np.ones(2, np.float32))
        binding.bind_cpu_input("b", np.ones(2, np.float32))
        binding.bind_output("sum", "gpu", 0)
        session.run_with_iobinding(binding)
        (total,) = binding.get_outputs()
        del binding, session
        assert total.numpy().tolist() == [2, 2]
        still_open = pumice.session(ADD)
    """)
