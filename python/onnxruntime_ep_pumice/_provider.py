"""Registers the plugin, and turns provider options into what ONNX Runtime takes."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import onnxruntime as ort

from . import _device_tensors, _host, _library

NAME = "PumiceExecutionProvider"
CPU = "CPUExecutionProvider"
DEVICE_OPTIONS = ("device_id", "performance_preference", "device_filter")

# An element of InferenceSession's `providers`.
Entry = str | tuple[str, dict[str, str]]

_registration = threading.Lock()


class Choice(NamedTuple):
    """A device, and the options that remain once it is chosen."""

    device_id: int
    device: ort.OrtEpDevice
    settings: dict[str, str]

    def by_name(self) -> Entry:
        # ORT logs a warning for any device_id, so the default of 0 is left out.
        return NAME, (self.settings | {"device_id": str(self.device_id)}) if self.device_id else self.settings


def register() -> None:
    _host.require_stock_build()
    with _registration:
        _device_tensors.patch()
        if _listed_devices():
            return
        try:
            ort.register_execution_provider_library(NAME, str(_library.PATH))
        except Exception as error:
            # If the library has no device, there is no way to ask beforehand whether it is registered.
            if "already registered" not in str(error):
                raise


def devices() -> list[ort.OrtEpDevice]:
    register()
    return _listed_devices()


def as_settings(options: Mapping[str, object]) -> dict[str, str]:
    given = {key.strip().lower(): value for key, value in options.items()}
    if "cache_dir" in given:
        given["cache_dir"] = _directory(given["cache_dir"])
    return {key: str(value) for key, value in given.items() if value is not None}


def choose(settings: Mapping[str, str], is_directml_id: bool = False) -> Choice:
    """Checks all the settings. ORT picks a device before the plugin sees them, so it is picked here."""
    _host.require_stock_build()
    device_id = _library.choose_device(settings, is_directml_id)
    rest = {key: value for key, value in settings.items() if key not in DEVICE_OPTIONS}
    return Choice(device_id, devices()[device_id], rest)


def config_entry(options: ort.SessionOptions, key: str) -> str | None:
    try:
        return str(options.get_session_config_entry(key))
    except RuntimeError:  # The entry is not set.
        return None


def allows_cpu(options: ort.SessionOptions) -> bool:
    return config_entry(options, "session.disable_cpu_ep_fallback") != "1"


def _listed_devices() -> list[ort.OrtEpDevice]:
    # A library that was registered under two names lists each device twice.
    by_id = {int(device.ep_options["device_id"]): device for device in ort.get_ep_devices() if device.ep_name == NAME}
    return [by_id[device_id] for device_id in sorted(by_id)]


def _directory(value: object) -> str:
    """Absolute, since a child process may start in another directory. Empty stands for none."""
    if value is None:
        return ""
    if not isinstance(value, str | bytes | os.PathLike):
        raise TypeError(f"Pumice's option cache_dir cannot be {value!r}; use a path, or None")
    text = os.fsdecode(value).strip()
    return text and str(Path(text).expanduser().absolute())
