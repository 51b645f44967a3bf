"""A recording is the runs that an application asked of its models, small enough to carry to another machine.

Small and integer inputs keep their values. An input that was an earlier run's output refers to that run. Any other
input is taken to be an image: one patch of it is kept in 8 bits, and the image is rebuilt by tiling that patch.
"""

import base64
import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from benchmarks.models import files
from benchmarks.models.workloads import Array

APPLICATIONS = ["rapidocr", "piper", "kokoro", "whisper", "detr"]

MOST_KEPT_FLOATS = 256
PATCH = (64, 192)  # A few words of a page. On mere noise, a detector's output is all rounding errors.

Source = tuple[int, str]  # A run's number, and the name of one of its outputs.


@dataclass
class Run:
    model: str  # The name of a stripped model.
    inputs: dict[str, dict[str, Any]]

    @property
    def size(self) -> str:
        return f"{self.model} {[recipe['shape'] for recipe in self.inputs.values()]}"

    def sources(self) -> dict[str, Source]:
        return {name: (recipe["run"], recipe["output"]) for name, recipe in self.inputs.items() if "run" in recipe}

    def own_inputs(self) -> dict[str, Array]:
        """Those that have no source."""
        return {name: _restored(recipe) for name, recipe in self.inputs.items() if "run" not in recipe}


@dataclass
class Recording:
    runs: list[Run] = field(default_factory=list)
    warm_up_runs: int = 0

    def save(self, application: str) -> None:
        _path(application).write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, application: str) -> Self:
        if not _path(application).exists():
            raise FileNotFoundError(f"{application} is not recorded yet: run `python -m benchmarks record`")
        fields = json.loads(_path(application).read_bytes())
        return cls([Run(**run) for run in fields["runs"]], fields["warm_up_runs"])


class Recorder:
    def __init__(self) -> None:
        self.recording = Recording()
        self._sources: dict[tuple[object, ...], Source] = {}

    def add(self, model: str, inputs: Mapping[str, Array], outputs: Mapping[str, Array] | None = None) -> None:
        self.recording.runs.append(Run(model, {name: self._recipe(values) for name, values in inputs.items()}))
        for name, values in (outputs or {}).items():
            self._sources[_fingerprint(values)] = (len(self.recording.runs) - 1, name)

    def end_warm_up(self) -> None:
        self.recording.warm_up_runs = len(self.recording.runs)

    def _recipe(self, values: Array) -> dict[str, Any]:
        recipe = {"type": values.dtype.name, "shape": values.shape}
        if values.dtype.kind != "f" or values.size <= MOST_KEPT_FLOATS:
            return recipe | {"values": values.ravel().tolist()}
        if source := self._sources.get(_fingerprint(values)):
            return recipe | {"run": source[0], "output": source[1]}
        return recipe | _busiest_patch(values)


def _path(application: str) -> Path:
    return files.stripped_folder() / f"{application}.recording"


def _fingerprint(values: Array) -> tuple[object, ...]:
    return values.shape, zlib.crc32(values.tobytes())


def _busiest_patch(image: Array) -> dict[str, Any]:
    plane = image[(0,) * (image.ndim - 2)]
    height, width = np.minimum(PATCH, plane.shape)
    patches = np.lib.stride_tricks.sliding_window_view(plane, (height, width))[::height, ::width]
    patch = max(patches.reshape(-1, height, width), key=np.std)
    low, step = float(patch.min()), float(np.ptp(patch)) / 255 or 1
    levels = np.rint((patch - low) / step).astype(np.uint8)
    return {"low": low, "step": step, "patch": base64.b64encode(zlib.compress(levels.tobytes())).decode()}


def _restored(recipe: Mapping[str, Any]) -> Array:
    if "values" in recipe:
        return np.array(recipe["values"], recipe["type"]).reshape(recipe["shape"])
    *_, height, width = recipe["shape"]
    levels = np.frombuffer(zlib.decompress(base64.b64decode(recipe["patch"])), np.uint8).reshape(
        min(PATCH[0], height), -1
    )
    plane = np.pad(levels, [(0, height - levels.shape[0]), (0, width - levels.shape[1])], "wrap")
    return np.broadcast_to(recipe["low"] + recipe["step"] * plane, recipe["shape"]).astype(recipe["type"], order="C")
