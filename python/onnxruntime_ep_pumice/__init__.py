"""Pumice, a Vulkan GPU execution provider for ONNX Runtime.

>>> import onnxruntime_ep_pumice as pumice
>>> outputs = pumice.session("model.onnx", precision="fp16").run(None, inputs)
"""

import os
import threading
from collections.abc import Mapping
from typing import SupportsIndex

import onnxruntime as ort

from . import _dims, _library

__all__ = ["devices", "get_ep_name", "get_ep_names", "get_library_path", "register", "session", "stats"]

_EP_NAME = "PumiceExecutionProvider"
_CPU = "CPUExecutionProvider"
_DEVICE_OPTIONS = ("device_id", "performance_preference", "device_filter")

_registration = threading.Lock()


def get_library_path() -> str:
    """The plugin's shared library, for `onnxruntime.register_execution_provider_library`."""
    return str(_library.PATH)


def get_ep_name() -> str:
    """The provider's name in ONNX Runtime."""
    return _EP_NAME


def get_ep_names() -> list[str]:
    """The names of all the library's providers. There is one."""
    return [_EP_NAME]


def register() -> None:
    """Makes Pumice known to ONNX Runtime, unless it already is. This succeeds without a GPU too."""
    with _registration:
        if _listed_devices():
            return
        try:
            ort.register_execution_provider_library(_EP_NAME, get_library_path())
        except Exception as error:
            # A library with no device leaves no trace that could be checked first.
            if "already registered" not in str(error):
                raise


def devices() -> list[ort.OrtEpDevice]:
    """Pumice's devices, fastest first. A device's position is its `device_id`, and `ep_metadata` describes it."""
    register()
    return _listed_devices()


def session(
    model: str | os.PathLike[str] | bytes,
    dims: Mapping[str, SupportsIndex] | None = None,
    sess_options: ort.SessionOptions | None = None,
    **options: str | int | os.PathLike[str] | None,
) -> ort.InferenceSession:
    """Opens a model on Pumice. The session raises on a GPU error, and never retries on the CPU.

    Args:
        model: The path of a model, or its bytes.
        dims: Sizes for free dimensions, by name or by denotation. They are added to `sess_options`.
        sess_options: ONNX Runtime's own settings.
        **options: Provider options, such as `precision="fp16"` or `device_id=1`. `None` stands for the default.

    Raises:
        ValueError: An option or a dimension is wrong, or no device matches the options.
        RuntimeError: There is no Vulkan loader or no suitable GPU. The message says how to get one.
    """
    settings = {key.strip().lower(): _as_text(value) for key, value in options.items() if value is not None}
    device_id = _library.choose_device(settings)
    settings = {key: value for key, value in settings.items() if key not in _DEVICE_OPTIONS}
    device = devices()[device_id]

    source = model if isinstance(model, bytes) else os.fspath(model)
    providers: list[str | tuple[str, dict[str, str]]] = []
    # Unless the CPU provider is asked for, ORT adds vaguer warnings of its own to Pumice's about fallback.
    if sess_options is None:
        sess_options = ort.SessionOptions()
        sess_options.add_provider_for_devices([device], settings)
        sess_options.add_provider(_CPU, {})
    else:
        # Choosing by name leaves the caller's options fit for reuse. ORT warns of any device_id, so 0 goes unsaid.
        providers.append((_EP_NAME, (settings | {"device_id": str(device_id)}) if device_id else settings))
        if _allows_cpu(sess_options):
            providers.append(_CPU)
    if dims:
        _dims.override(sess_options, source, dims)
    with _library.opening_device(device_id):
        return ort.InferenceSession(source, sess_options, providers, enable_fallback=False)


def stats() -> dict[str, int]:
    """Counters for the whole process.

    `submits`, `waits`, `shaders_compiled` and `programs_built` count up. `device_bytes` and `staging_bytes` are the
    bytes held now.
    """
    return _library.read_stats()


def _listed_devices() -> list[ort.OrtEpDevice]:
    # A library that was registered under two names lists each device twice.
    by_id = {
        int(device.ep_options["device_id"]): device for device in ort.get_ep_devices() if device.ep_name == _EP_NAME
    }
    return [by_id[device_id] for device_id in sorted(by_id)]


def _allows_cpu(options: ort.SessionOptions) -> bool:
    try:
        return bool(options.get_session_config_entry("session.disable_cpu_ep_fallback") != "1")
    except RuntimeError:  # The entry is not set.
        return True


def _as_text(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)
