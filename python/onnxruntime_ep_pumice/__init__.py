"""Pumice, a Vulkan GPU execution provider for ONNX Runtime.

>>> import onnxruntime_ep_pumice as pumice
>>> outputs = pumice.session("model.onnx", precision="fp16").run(None, inputs)
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import SupportsIndex

import onnxruntime as ort

from . import _device_tensors, _dims, _drop_in, _fork, _genai, _host, _imports, _library, _provider

__all__ = ["devices", "drop_in", "get_ep_name", "get_ep_names", "get_library_path", "register", "session", "stats"]


def get_library_path() -> str:
    """The plugin's shared library, for `onnxruntime.register_execution_provider_library`."""
    _host.require_stock_build()
    _device_tensors.patch()  # The caller is about to register it.
    return str(_library.PATH)


def get_ep_name() -> str:
    """The provider's name in ONNX Runtime."""
    return _provider.NAME


def get_ep_names() -> list[str]:
    """The names of all the library's providers. There is one."""
    return [_provider.NAME]


def register() -> None:
    """Makes Pumice known to ONNX Runtime, unless it already is. This succeeds without a GPU too."""
    _provider.register()


def devices() -> list[ort.OrtEpDevice]:
    """Pumice's devices, fastest first. A device's position is its `device_id`, and `ep_metadata` describes it."""
    return _provider.devices()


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
    choice = _provider.choose(_drop_in.overruled(_provider.as_settings(options)))
    source = model if isinstance(model, bytes) else os.fspath(model)
    providers: list[_provider.Entry] = []
    # Unless the CPU provider is asked for, ORT adds vaguer warnings of its own to Pumice's about fallback.
    if sess_options is None:
        sess_options = ort.SessionOptions()
        sess_options.add_provider_for_devices([choice.device], choice.settings)
        sess_options.add_provider(_provider.CPU, {})
    else:
        # Choosing by name leaves the caller's options fit for reuse.
        providers.append(choice.by_name())
        if _provider.allows_cpu(sess_options):
            providers.append(_provider.CPU)
    _dims.override(sess_options, _dims.resolve(source, dims or {}))
    _drop_in.fix_dims(sess_options, source)
    with _library.opening_device(choice.device_id):
        opened = ort.InferenceSession(
            _dims.applied(source, sess_options), sess_options, providers, enable_fallback=False
        )
    _fork.leak_in_children(opened)
    return opened


def drop_in(
    *,
    replace_cpu: bool = False,
    dims: Mapping[str, SupportsIndex] | None = None,
    **options: str | int | os.PathLike[str] | None,
) -> None:
    """Has Pumice serve the sessions that name no provider, or DirectML's, here and in child processes.

    It also serves onnxruntime-genai's models that name DirectML or WebGPU.

    A later call replaces the settings of an earlier one. A wrong option or a missing GPU shows when a session opens,
    as in `session`.

    Args:
        replace_cpu: Also serve the sessions that would run on the CPU provider alone.
        dims: Sizes for free dimensions, in whichever models have them.
        **options: Provider options. They outrank the program's own.
    """
    policy = _drop_in.Policy.of(replace_cpu, dims or {}, options)
    os.environ.update(policy.environment())
    _install(policy)


def _install(policy: _drop_in.Policy) -> None:
    _drop_in.install(policy)
    _imports.when_imported("onnxruntime_genai", _genai.patch)


def stats() -> dict[str, int]:
    """Counters for the whole process.

    `submits`, `waits`, `shaders_compiled` and `programs_built` count up. `device_bytes` and `staging_bytes` are the
    bytes held now.
    """
    return _library.read_stats()
