"""A model with its inputs and options: what each verb that takes a MODEL starts from."""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
import onnx
import onnxruntime as ort

from .. import _dims, _provider, session
from . import console, flags, images, inputs, model
from .signature import Array

# The value of an output: an array, a list for a sequence, a dict for a map, or None.
Values = dict[str, Any]

# A GPU lowers its clocks while shaders compile. An H100 can take over 0.3 s to raise them.
_WARM_UP_SECONDS = 0.5


@dataclasses.dataclass(frozen=True)
class Job:
    model: model.Model
    dims: dict[_dims.Label, int]
    settings: dict[str, str]
    device_name: str
    feeds: dict[str, Array]
    colours: images.Colours

    @property
    def precision(self) -> str:
        return self.settings.get("precision", "fp32").strip().lower()

    @property
    def where(self) -> str:
        return f"in {self.precision} on {self.device_name}"

    def summary(self) -> dict[str, object]:
        """What every JSON result starts with."""
        return {
            "model": str(self.model.path),
            "device": self.device_name,
            "precision": self.precision,
            "inputs": {name: {"type": array.dtype.name, "shape": array.shape} for name, array in self.feeds.items()},
        }

    def options(self) -> ort.SessionOptions:
        options = ort.SessionOptions()
        options.log_severity_level = 4
        _dims.override(options, self.dims)
        return options

    def on_pumice(self, part: bytes | None = None, options: ort.SessionOptions | None = None) -> ort.InferenceSession:
        options = options or self.options()
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        return session(self._source(part, options), None, options, **self.settings)

    def on_cpu(self, part: bytes | None = None, options: ort.SessionOptions | None = None) -> ort.InferenceSession:
        if self.model.is_compiled:
            raise ValueError(f"the CPU provider cannot run {self.model.path}, which is compiled; give its original")
        options = options or self.options()
        options.add_provider(_provider.CPU, {})  # The drop-in leaves a provider that is chosen this way.
        return ort.InferenceSession(self._source(part, options), options, enable_fallback=False)

    def reference(
        self, part: bytes | None = None, level: ort.GraphOptimizationLevel = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    ) -> ort.InferenceSession:
        """On the CPU, as a model to compare with. Its fusions at the higher levels change quantised arithmetic."""
        options = self.options()
        options.graph_optimization_level = level
        options.add_session_config_entry("session.x64quantprecision", "1")
        return self.on_cpu(part, options)

    def _source(self, part: bytes | None, options: ort.SessionOptions) -> Path | bytes:
        if part is None:
            return self.model.source(options)
        folder = str(self.model.data_folder.absolute())
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        return part


def verb(name: str) -> Callable[[Callable[..., int | None]], click.Command]:
    """Makes a command of a function that takes a Job, `as_json`, and its own flags."""

    def decorate(function: Callable[..., int | None]) -> click.Command:
        @click.command(name)
        @click.argument("source", metavar="MODEL")
        @flags.session
        @flags.inputs
        @flags.as_json
        @functools.wraps(function)
        def command(source: str, dims: dict[str, int], **given: Any) -> int | None:
            settings = flags.settings(given.pop("device"), given.pop("precision"), given.pop("options"))
            colours = images.Colours(*(given.pop(field.name) for field in dataclasses.fields(images.Colours)))
            device = _provider.choose(settings).device
            loaded = model.load(source)
            interface = onnx.ModelProto(graph=onnx.GraphProto(input=loaded.proto.graph.input))
            sizes = _dims.resolve(interface.SerializeToString(), dims)
            feeds = inputs.gather(
                loaded, dims, given.pop("input_files"), given.pop("shapes"), given.pop("seed"), colours
            )
            return function(Job(loaded, sizes, settings, device.ep_metadata["name"], feeds, colours), **given)

        return command

    return decorate


def run(session: ort.InferenceSession, feeds: Values) -> Values:
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds), strict=True))


def warm_up(session: ort.InferenceSession, feeds: Values) -> None:
    """Call it after the first run, which compiles."""
    warm = time.perf_counter() + _WARM_UP_SECONDS
    while time.perf_counter() < warm:
        session.run(None, feeds)


def as_arrays(values: Values) -> dict[str, Array]:
    """A sequence becomes `name[0]`, `name[1]`..., and a map its values in the order of its keys."""

    def spread(name: str, value: Any) -> Iterator[tuple[str, Array]]:
        if isinstance(value, list):
            for index, item in enumerate(value):
                yield from spread(f"{name}[{index}]", item)
        elif isinstance(value, dict):
            yield name, np.array([value[key] for key in sorted(value)])
        elif value is not None:
            yield name, np.asarray(value)

    return dict(pair for name, value in values.items() for pair in spread(name, value))


def note_cpu_nodes(session: ort.InferenceSession) -> int:
    """Tells the user of the nodes that Pumice left to the CPU, and returns how many there are."""
    parts = session.get_provider_graph_assignment_info()
    operators = [node.op_type for part in parts if part.ep_name != _provider.NAME for node in part.get_nodes()]
    if operators:
        nodes = console.counted(len(operators), "node")
        console.note(f"The CPU runs {nodes} ({', '.join(sorted(set(operators)))}). `pumice explain` says why.")
    return len(operators)
