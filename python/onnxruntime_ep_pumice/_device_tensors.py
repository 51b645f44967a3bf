"""Patches what ONNX Runtime's Python layer gets wrong about Pumice's device tensors, out of any plugin's sight.

Other tensors behave as before.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import onnxruntime as ort
from onnxruntime.capi import _pybind_state as native

from . import _library

_WEBGPU_CLASH = (
    "Pumice's device tensors clash with those of a library that was registered before it, such as the WebGPU provider: "
    "both have the device type GPU and the vendor 0, and ONNX Runtime sends every copy to the first. "
    "Call onnxruntime_ep_pumice.register() first."
)

_copies_reach_pumice = False  # Once they do, no later library changes it.


@functools.cache
def patch() -> None:
    _refuse_dlpack()
    _name_the_webgpu_clash()
    _refresh_bound_inputs()


def _is_handle(pointer: int) -> bool:
    return pointer >> 62 == 1  # As in src/runtime/memory/tensor_heap.h.


def _is_ours(value: Any) -> bool:
    return isinstance(value, native.OrtValue) and value.is_tensor() and _is_handle(value.data_ptr())


def _before(owner: Any, name: str, hook: Callable[..., None]) -> None:
    """Has `hook` see the arguments of each call to a function or method, if this build of ORT has it."""
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        hook(*args, **kwargs)
        return original(*args, **kwargs)

    setattr(owner, name, staticmethod(hooked) if isinstance(vars(owner).get(name), staticmethod) else hooked)


def _refuse_dlpack() -> None:
    """ORT exports all GPU memory as CUDA's, and the consumer would follow a handle as if it were a pointer."""

    def refuse(value: Any, *_: Any, **__: Any) -> None:
        if _is_ours(value):
            raise BufferError("a tensor in Pumice's Vulkan memory cannot be exported through DLPack; use numpy()")

    def refuse_any(values: Any, *_: Any, **__: Any) -> None:
        for value in values:
            refuse(value)

    for name in ("__dlpack__", "__dlpack_device__", "to_dlpack"):
        _before(native.OrtValue, name, refuse)
    _before(native.OrtValueVector, "dlpack_at", lambda values, idx: refuse(values[idx]))
    _before(native.OrtValueVector, "to_dlpacks", refuse_any)


def _name_the_webgpu_clash() -> None:
    """The WebGPU provider would take a handle for one of its own buffers, and crash."""
    from_numpy = native.OrtValue.ortvalue_from_numpy

    def copies_reach_pumice() -> bool:
        global _copies_reach_pumice
        if not _copies_reach_pumice:
            before = _library.count_copies_offered()
            with contextlib.suppress(RuntimeError):
                from_numpy(np.empty(0, np.uint8), ort.OrtDevice.make("gpu", 0, 0)._get_c_device())
            _copies_reach_pumice = _library.count_copies_offered() > before
        return _copies_reach_pumice

    def check(*values: Any) -> None:
        if not _copies_reach_pumice and any(map(_is_ours, values)) and not copies_reach_pumice():
            raise RuntimeError(_WEBGPU_CLASH)

    def check_device(_: Any, device: Any) -> None:
        if device.device_type() == native.OrtDevice.gpu() and device.vendor_id() == 0 and not copies_reach_pumice():
            sample = None
            with contextlib.suppress(RuntimeError):  # ORT goes on to report a device that nobody has.
                sample = native.OrtValue.ortvalue_from_shape_and_type([1], np.uint8, device)
            check(sample)

    _before(native.OrtValue, "ortvalue_from_numpy", check_device)
    _before(native.OrtValue, "numpy", check)
    _before(native.OrtValue, "update_inplace", check)
    _before(native, "copy_tensors", lambda sources, targets, *_: check(*sources, *targets))


def _refresh_bound_inputs() -> None:
    """ORT downloads a device tensor as it is bound, if a CPU node reads it. Runs would miss its later changes."""

    def pending(binding: Any) -> dict[str, Callable[[Any], None]]:
        return cast("dict[str, Callable[[Any], None]]", vars(binding).setdefault("_pumice_inputs", {}))

    def note(binding: Any, name: str, bind_again: Callable[[Any], None] | None) -> None:
        if bind_again is None:
            pending(binding).pop(name, None)
        else:
            pending(binding)[name] = bind_again

    def note_value(self: Any, name: str, ortvalue: Any) -> None:
        is_ours = _is_ours(ortvalue._ortvalue)
        note(self, name, (lambda binding: bind_value(binding, name, ortvalue)) if is_ours else None)

    def note_pointer(
        self: Any, name: str, device_type: str, device_id: int, element_type: Any, shape: Any, buffer_ptr: int
    ) -> None:
        arguments = name, device_type, device_id, element_type, tuple(shape), buffer_ptr
        note(self, name, (lambda binding: bind_pointer(binding, *arguments)) if _is_handle(buffer_ptr) else None)

    def refresh(self: Any, iobinding: Any, run_options: Any = None) -> None:
        if inputs := pending(iobinding):
            for name in _host_inputs(self) & inputs.keys():
                inputs[name](iobinding)

    bind_value, bind_pointer = ort.IOBinding.bind_ortvalue_input, ort.IOBinding.bind_input
    _before(ort.IOBinding, "bind_ortvalue_input", note_value)
    _before(ort.IOBinding, "bind_input", note_pointer)
    _before(ort.IOBinding, "bind_cpu_input", lambda self, name, arr_on_cpu: note(self, name, None))
    _before(ort.IOBinding, "clear_binding_inputs", lambda self: pending(self).clear())
    _before(ort.InferenceSession, "run_with_iobinding", refresh)


def _host_inputs(session: Any) -> set[str]:
    """The inputs that a session wants in host memory."""
    if "_pumice_host_inputs" not in vars(session):
        places = zip(session.get_inputs(), session.get_input_memory_infos(), strict=False)
        session._pumice_host_inputs = {argument.name for argument, memory in places if memory.name == "Cpu"}
    return cast("set[str]", session._pumice_host_inputs)
