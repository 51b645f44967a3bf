"""Patches onnxruntime_genai so that an unchanged program runs its language model on Pumice.

genai loads an ONNX Runtime of its own, and keeps a KV cache on the device only for the providers that it knows. So the
plugin is registered there as the WebGPU provider (src/ep/stand_in.h), and a model's configuration is turned to that.
"""

import functools
import json
import os
import weakref
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from . import _drop_in, _library, _provider
from ._drop_in import WEBGPU, warn_once

# Earlier ones cannot take the WebGPU provider from a plugin.
_OLDEST_RELEASE = (0, 13)

# The providers that a Config names, in order, each with its options. genai has no way to read them back.
Request = dict[str, dict[str, str]]
_requests: weakref.WeakKeyDictionary[Any, Request] = weakref.WeakKeyDictionary()
# What the program has registered with genai: each name's library.
_libraries: dict[str, Path] = {}


@functools.cache
def patch(genai: ModuleType) -> None:
    _watch_configs(genai.Config)
    _after(genai, "register_execution_provider_library", lambda name, path: _libraries.update({name: Path(path)}))
    _after(genai, "unregister_execution_provider_library", lambda name: _libraries.pop(name, None))
    create = genai.Model.__init__

    @functools.wraps(create)
    def __init__(self: Any, source: Any) -> None:
        config = genai.Config(source) if isinstance(source, str | bytes) else source
        is_served = isinstance(config, genai.Config) and _serve(genai, config)
        create(self, config if is_served else source)

    genai.Model.__init__ = __init__


def _after(owner: Any, name: str, note: Callable[..., object]) -> None:
    """Has `note` called with the arguments of each call that succeeds."""
    function = getattr(owner, name, None)
    if function is None:
        return

    @functools.wraps(function)
    def noted(*arguments: Any) -> None:
        function(*arguments)
        note(*arguments)

    setattr(owner, name, noted)


def _watch_configs(config_type: type) -> None:
    def read(config: Any, folder: str | bytes) -> None:
        file = Path(os.fsdecode(folder), "genai_config.json")
        _requests[config] = _providers_in(file.read_bytes()) if file.is_file() else {}

    def options_of(config: Any, provider: str) -> dict[str, str]:
        return _requests.setdefault(config, {}).setdefault(_short_name(provider), {})

    def overlay(config: Any, text: str) -> None:
        for name, options in _providers_in(text).items():
            _requests.get(config, {}).get(name, {}).update(options)

    _after(config_type, "__init__", read)
    _after(config_type, "overlay", overlay)
    _after(config_type, "clear_providers", lambda config: _requests.pop(config, None))
    _after(config_type, "append_provider", options_of)
    _after(config_type, "set_provider_option", lambda config, name, *pair: options_of(config, name).update([pair]))


def _short_name(provider: str) -> str:
    return provider.lower().removesuffix("executionprovider")


def _providers_in(text: str | bytes) -> Request:
    settings = json.loads(text).get("model", {}).get("decoder", {}).get("session_options", {})
    return {_short_name(name): dict(each[name]) for each in settings.get("provider_options", []) for name in each}


def _has_real_webgpu() -> bool:
    others = (f"{name} {path.name}" for name, path in _libraries.items() if path.name != _library.PATH.name)
    return WEBGPU in _drop_in.built_providers() or any("webgpu" in text.lower() for text in others)


def _serve(genai: ModuleType, config: Any) -> bool:
    """Turns the configuration to Pumice, if it asks for a provider that Pumice answers for."""
    request = _requests.get(config, {})
    first = next((name for name in request if name != "cpu"), None)
    if first is None and not _drop_in.policy().replace_cpu:
        warn_once("This genai model asks for the CPU. `pumice exec --replace-cpu` runs it on Pumice all the same.")
        return False
    if first not in (None, "dml", "webgpu", "pumice") or (first == "webgpu" and _has_real_webgpu()):
        warn_once(f"This genai model asks for the provider {first}, so Pumice leaves it alone.")
        return False
    if tuple(map(int, genai.__version__.split(".")[:2])) < _OLDEST_RELEASE:
        oldest = ".".join(map(str, _OLDEST_RELEASE))
        raise RuntimeError(f"Pumice needs onnxruntime-genai {oldest} or later, and this is {genai.__version__}")

    settings = _settings(request)
    name = WEBGPU
    if _has_real_webgpu():
        warn_once("The WebGPU provider is present, so genai will copy Pumice's KV cache to the host for each token.")
        name = _provider.NAME
    else:
        settings["enableGraphCapture"] = "0"  # With it, genai would use operators that only WebGPU has.
    if name not in _libraries:
        genai.register_execution_provider_library(name, str(_library.PATH))
    config.clear_providers()
    for key, value in settings.items():
        config.set_provider_option("webgpu" if name == WEBGPU else name, key, value)
    _requests[config] = request  # In case the program opens it again.
    return True


def _settings(request: Request) -> dict[str, str]:
    """As for any session, and with the device that they choose."""
    web = request.get("webgpu", {})
    given = {key: value for key, value in request.get("dml", {}).items() if key in _provider.DEVICE_OPTIONS}
    if "deviceId" in web:
        given["device_id"] = web["deviceId"]
    if web.get("powerPreference") == "low-power":
        given["performance_preference"] = "minimum_power"
    ours = _provider.as_settings(request.get("pumice", {}))
    settings = _drop_in.overruled(given | ours)
    is_directml_id = "dml" in request and "device_id" not in ours and not _drop_in.policy().picks_device
    device_id = _library.choose_device(settings, is_directml_id)
    rest = {key: value for key, value in settings.items() if key not in _provider.DEVICE_OPTIONS}
    return rest | {"deviceId": str(device_id)}
