"""Patches the onnxruntime module so that an unchanged program runs on Pumice.

Classes are patched in place, which reaches subclasses and names that were imported earlier. Vulkan starts only with
the first session, because a process that has started it cannot fork workers that use it.
"""

import dataclasses
import functools
import json
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, SupportsIndex

import onnxruntime as ort
from onnxruntime.capi import _pybind_state, onnxruntime_inference_collection

from . import _dims, _fork, _host, _provider
from ._provider import CPU, NAME

DML = "DmlExecutionProvider"
WEBGPU = "WebGpuExecutionProvider"

_VARIABLE = "PUMICE_DROP_IN"
_DML_ENTRIES = ("disable_graph_fusion", "disable_memory_arena", "enable_cpu_sync_spinning", "enable_graph_capture")
_DML_OPTIONS = (*_DML_ENTRIES, *_provider.DEVICE_OPTIONS, "disable_metacommands", "enable_dynamic_graph_fusion")
# These are in every build, and accelerate nothing.
_HOST_PROVIDERS = (CPU, "AzureExecutionProvider")

_log = logging.getLogger("pumice")
built_providers: Callable[[], list[str]] = _pybind_state.get_available_providers


@dataclasses.dataclass(frozen=True)
class Policy:
    """What the user asked of the drop-in."""

    replace_cpu: bool
    dims: dict[str, int]
    settings: dict[str, str]

    @classmethod
    def of(cls, replace_cpu: bool, dims: Mapping[str, SupportsIndex], options: Mapping[str, object]) -> Self:
        return cls(bool(replace_cpu), _dims.checked_sizes(dims), _provider.as_settings(options))

    @classmethod
    def inherited(cls) -> Self:
        return cls(**json.loads(os.environ[_VARIABLE]))

    @property
    def picks_device(self) -> bool:
        return any(key in self.settings for key in _provider.DEVICE_OPTIONS)

    def environment(self) -> dict[str, str]:
        """The variables under which a new Python process installs this policy."""
        startup = str(Path(__file__).absolute().with_name("_startup"))
        inherited = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
        path = [startup, *(entry for entry in inherited if entry != startup)]
        return {_VARIABLE: json.dumps(dataclasses.asdict(self)), "PYTHONPATH": os.pathsep.join(path)}


_policy = Policy(replace_cpu=False, dims={}, settings={})


def policy() -> Policy:
    return _policy


def install(chosen: Policy) -> None:
    global _policy
    _host.require_stock_build()
    _policy = chosen
    _place.cache_clear()
    _patch_sessions()
    _patch_module()


def overruled(settings: dict[str, str]) -> dict[str, str]:
    """A program's settings, under those that the user gave the drop-in."""
    if _policy.picks_device:
        settings = {key: value for key, value in settings.items() if key not in _provider.DEVICE_OPTIONS}
    return settings | _policy.settings


def fix_dims(options: ort.SessionOptions, model: str | bytes) -> None:
    """Adds the sizes that the user gave the drop-in."""
    for key, size in _policy.dims.items():
        try:
            _dims.override(options, _dims.resolve(model, {key: size}))
        except ValueError as error:  # A program may have several models, and the dimension be another's.
            warn_once(f"Pumice fixes no size in {model if isinstance(model, str) else 'a model'}: {error}")


def _available_providers() -> list[str]:
    return [NAME, DML, *(name for name in built_providers() if name not in (NAME, DML))]


def _request(providers: Any, provider_options: Sequence[dict[Any, Any]] | None) -> dict[str, dict[str, str]]:
    """The providers that a program asks for, in order, each with its options."""
    check = onnxruntime_inference_collection.check_and_normalize_provider_args
    names, options = check(providers, provider_options, _available_providers())
    return dict(zip(names, options, strict=True))


def _choose(request: Mapping[str, Mapping[str, str]], options: ort.SessionOptions | None) -> _provider.Choice:
    """Merges the options from every source. The user's outrank Pumice's, which outrank DirectML's."""
    settings: dict[str, str] = {}
    if options is not None:
        entries = {key: _provider.config_entry(options, f"ep.dml.{key}") for key in _DML_ENTRIES}
        settings |= _provider.as_settings(entries)
    for key, value in _provider.as_settings(request.get(DML, {})).items():
        if key in _DML_OPTIONS:
            settings[key] = value
        else:  # DirectML ignores it too, and programs rely on that by passing it CUDA's options.
            warn_once(f"{DML} has no option {key!r}, so Pumice ignores it")
    ours = _provider.as_settings(request.get(NAME, {}))
    is_directml_id = "device_id" not in ours and not _policy.picks_device
    return _provider.choose(overruled(settings | ours), is_directml_id)


@functools.cache  # A program may bind tensors for each run.
def _place(device_type: str, device_id: int) -> tuple[str, int]:
    """A tensor on the device "dml" goes to Pumice's memory, on the GPU that a session with that device_id gets."""
    if device_type != "dml":
        return device_type, device_id
    return "gpu", _choose({DML: {"device_id": str(device_id)}}, None).device_id


def _with_pumice(
    request: dict[str, dict[str, str]], options: ort.SessionOptions | None
) -> list[_provider.Entry] | None:
    """The providers that answer a request, or None if Pumice is not among them."""
    names = [NAME if name == DML else name for name in request]
    accelerators = set(_available_providers()) - {NAME, *_HOST_PROVIDERS}
    if not names and options is not None and options.has_providers():
        _provider.register()  # For a selection policy to find.
        return None
    if NAME not in names and options is not None and options.optimized_model_filepath:
        return None  # ORT cannot save a model that has compiled nodes.

    if not names or (_policy.replace_cpu and accelerators.isdisjoint(names)):
        names.insert(0, NAME)
    elif NAME not in names:
        if accelerators.isdisjoint(names):
            warn_once("This program asks for the CPU. `pumice exec --replace-cpu` runs it on Pumice all the same.")
        return None
    if WEBGPU in names and WEBGPU in accelerators:
        later = max(NAME, WEBGPU, key=names.index)
        warn_once(f"The tensors of {NAME} and {WEBGPU} clash in one session, so {later} is left out.")
        names = [name for name in names if name != later]
    if options is None or _provider.allows_cpu(options):
        names.append(CPU)  # Unless it is asked for, ORT adds vaguer warnings of its own to Pumice's about fallback.
    ours = _choose(request, options).by_name()
    return [ours if name == NAME else (name, request.get(name, {})) for name in dict.fromkeys(names)]


@functools.cache
def warn_once(message: str) -> None:
    _log.warning(message)


@functools.cache
def _patch_sessions() -> None:
    session_type = ort.InferenceSession
    create, set_providers = session_type.__init__, session_type.set_providers
    get_providers, get_provider_options = session_type.get_providers, session_type.get_provider_options

    def guard_against_forks(session: Any) -> None:
        if NAME in get_providers(session):
            _fork.leak_in_children(session)

    @functools.wraps(create)
    def __init__(
        self: Any,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        **kwargs: Any,
    ) -> None:
        request = _request(providers, provider_options)
        self._asked_for_dml = DML in request
        served = _with_pumice(request, sess_options)
        if served is None:
            create(self, path_or_bytes, sess_options, list(request.items()), **kwargs)
            guard_against_forks(self)
            return
        if _policy.dims:
            sess_options = sess_options or ort.SessionOptions()
            source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
            fix_dims(sess_options, source)
            path_or_bytes = _dims.applied(source, sess_options)
        create(self, path_or_bytes, sess_options, served, **({"enable_fallback": False} | kwargs))
        guard_against_forks(self)

    @functools.wraps(set_providers)
    def set_our_providers(self: Any, providers: Any = None, provider_options: Any = None) -> None:
        request = _request(providers, provider_options)
        self._asked_for_dml = DML in request
        set_providers(self, _with_pumice(request, self._sess_options_initial) or list(request.items()))
        guard_against_forks(self)

    # Programs look for the name that they asked for, to learn whether they got the GPU.
    @functools.wraps(get_providers)
    def get_our_providers(self: Any) -> list[str]:
        names = list(get_providers(self))
        if NAME in names and getattr(self, "_asked_for_dml", False):
            names.insert(names.index(NAME), DML)
        return names

    @functools.wraps(get_provider_options)
    def get_our_provider_options(self: Any) -> dict[str, dict[str, str]]:
        options = get_provider_options(self)
        return {name: options.get(NAME if name == DML else name, {}) for name in self.get_providers()}

    session_type.__init__ = __init__
    session_type.set_providers = set_our_providers
    session_type.get_providers = get_our_providers
    session_type.get_provider_options = get_our_provider_options

    add_provider = ort.SessionOptions.add_provider

    def add_our_provider(self: ort.SessionOptions, name: str, options: Mapping[str, str]) -> None:
        if name in (NAME, DML):
            choice = _choose({name: options}, self)
            self.add_provider_for_devices([choice.device], choice.settings)
        else:
            add_provider(self, name, options)

    ort.SessionOptions.add_provider = add_our_provider


@functools.cache
def _patch_module() -> None:
    ort.get_available_providers = _pybind_state.get_available_providers = _available_providers

    make_device = ort.OrtDevice.make

    @functools.wraps(make_device)
    def make_our_device(ort_device_name: str, device_id: int, vendor_id: int = -1) -> ort.OrtDevice:
        # Pumice's memory has the vendor 0.
        return make_device(*_place(ort_device_name, device_id), 0 if ort_device_name == "dml" else vendor_id)

    # ORT 1.26 does not pass these through OrtDevice.make.
    def with_our_device(bind: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(bind)
        def bind_ours(
            self: Any, name: str, device_type: str = "cpu", device_id: int = 0, *rest: Any, **named: Any
        ) -> None:
            bind(self, name, *_place(device_type, device_id), *rest, **named)

        return bind_ours

    ort.OrtDevice.make = staticmethod(make_our_device)
    ort.IOBinding.bind_input = with_our_device(ort.IOBinding.bind_input)
    ort.IOBinding.bind_output = with_our_device(ort.IOBinding.bind_output)
