"""Pumice's device tensors beside other kinds of GPU memory."""

import importlib.util

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.sessions import ADD, floats, run_script

needs_webgpu = pytest.mark.skipif(not importlib.util.find_spec("onnxruntime_ep_webgpu"), reason="no WebGPU plugin")
WEBGPU = """
        import onnxruntime_ep_webgpu
        def register_webgpu():
            ort.register_execution_provider_library("webgpu", onnxruntime_ep_webgpu.get_library_path())
        def add_on_device(a):
            session = pumice.session(ADD)
            binding = session.io_binding()
            binding.bind_cpu_input("a", a)
            binding.bind_cpu_input("b", a)
            binding.bind_output("sum", "gpu", 0)
            session.run_with_iobinding(binding)
            return session, binding
        a = np.arange(4, dtype=np.float32)
"""


def test_dlpack_is_refused_for_device_tensors_only():
    pumice.register()
    on_device = ort.OrtValue.ortvalue_from_numpy(floats(1, 2), "gpu", 0, 0)
    for export in (on_device.__dlpack__, on_device.__dlpack_device__, on_device._ortvalue.to_dlpack):
        with pytest.raises(BufferError, match="Vulkan memory"):
            export()
    assert ort.OrtValue.ortvalue_from_numpy(floats(1, 2)).__dlpack_device__() == (1, 0)


def test_gpu_memory_that_is_not_pumices_names_the_clash():
    session, a = pumice.session(ADD), floats(1, 2)
    binding = session.io_binding()
    binding.bind_input("a", "gpu", 0, np.float32, [2], a.ctypes.data)
    binding.bind_cpu_input("b", a)
    binding.bind_output("sum")
    with pytest.raises(Exception, match="WebGPU provider's tensors clash"):
        session.run_with_iobinding(binding)


@needs_webgpu
def test_they_work_if_pumice_is_registered_before_webgpu():
    run_script(f"""{WEBGPU}
        pumice.register()
        register_webgpu()
        assert (ort.OrtValue.ortvalue_from_numpy(a, "gpu", 0, 0).numpy() == a).all()
        session, binding = add_on_device(a)
        assert (binding.get_outputs()[0].numpy() == 2 * a).all()
    """)


@needs_webgpu
def test_the_error_names_the_clash_if_webgpu_is_first():
    run_script(f"""{WEBGPU}
        register_webgpu()
        session, binding = add_on_device(a)
        (total,) = binding.get_outputs()
        for use in (
            total.numpy,
            lambda: total.update_inplace(a),
            lambda: ort.copy_tensors([total], [ort.OrtValue.ortvalue_from_numpy(a.copy())]),
            lambda: session.run(None, {{"a": ort.OrtValue.ortvalue_from_numpy(a, "gpu", 0, 0), "b": a}}),
        ):
            np.testing.assert_raises_regex(Exception, "(?s)clash.*WebGPU|WebGPU.*clash", use)
        assert (binding.copy_outputs_to_cpu()[0] == 2 * a).all()
        del total, binding, use
    """)
