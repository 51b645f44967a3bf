"""Runs one check on the GPU with one variant of its kernel. Only the child process calls these functions."""

import dataclasses
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort

from ... import _library, _provider, session
from ..._trace import ALL_VARIANTS, Record, Trace
from .. import flags
from ..signature import Array
from .answers import whole

Fill = Callable[[np.random.Generator, tuple[int, ...], np.dtype[Any]], Array]


@dataclasses.dataclass(frozen=True)
class Check:
    name: str
    kernel: str  # A regular expression for the beginning of the variant's label.
    graph: str  # In ONNX's text syntax. An input whose name starts with `w` becomes a weight.
    answer: Callable[..., Array | tuple[Array, ...]]  # Takes the graph's inputs in order, with floats as float64.
    fill: Fill = whole
    fills: Mapping[str, Fill] = dataclasses.field(default_factory=dict)  # For the inputs that `fill` does not suit.
    tolerance: tuple[float, float] = (0, 0)  # Relative and absolute.
    needs: tuple[str, ...] = ()  # Keys of checks.LACKS.
    options: Mapping[str, str] = dataclasses.field(default_factory=dict)
    config_entries: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # The free sizes of each run. A second run shows what the first left behind, such as split-K's counters.
    runs: Sequence[Mapping[str, int]] = ({}, {})
    is_heavy: bool = False  # Other variants of its kernel are tried too.
    overflows: bool = False  # Only then may precision=fp16 go back to fp32.

    def is_for(self, variant: str) -> bool:
        return re.match(self.kernel, variant) is not None


@dataclasses.dataclass(frozen=True)
class Mismatch:
    """The values of an output that are outside the tolerance, and the worst of them."""

    output: str
    wrong: int
    values: int
    error: float
    index: list[int]
    got: str
    expected: str

    def __str__(self) -> str:
        return (
            f"{self.wrong:,} of {self.values:,} values are wrong; the worst error is {self.error:.3g}, where "
            f"{self.output}{self.index} is {self.got} and should be {self.expected}"
        )


@dataclasses.dataclass(frozen=True)
class Trial:
    forced: str | None
    ran: list[str] = dataclasses.field(default_factory=list)  # The variants of all its dispatches.
    offered: list[str] = dataclasses.field(default_factory=list)  # Those that the check's kernel has at these sizes.
    failure: str | None = None
    mismatch: Mismatch | None = None


def identify(device: str | None) -> Record:
    """What the driver says of the device before it is opened."""
    choice = _provider.choose(flags.settings(device, None, {}))
    metadata, hardware = choice.device.ep_metadata, choice.device.device
    return {
        "device_id": choice.device_id,
        **{key: metadata[key] for key in ("name", "kind", "driver", "version")},
        "memory_bytes": int(metadata["memory_bytes"]),
        "pci_id": f"{hardware.vendor_id:04x}:{hardware.device_id:04x}",
    }


def describe(device_id: int) -> Record:
    """Opens the device, which may run the probe of its matrix units."""
    return {key: value for key, value in _library.describe_device(device_id).items() if key != "name"}


def run(check: Check, device_id: int, variant: str | None) -> Trial:
    # Each variant and run has values of its own, so that a right answer which an earlier one left in memory is wrong.
    random = np.random.default_rng(zlib.crc32(f"{check.name} {variant}".encode()))
    problem = Problem(check, random)
    options = strict_options(check)
    if variant:
        options.add_session_config_entry("pumice.debug.variant", variant)
    trace = Trace(options)
    opened = session(problem.model, None, options, device_id=device_id, **check.options)
    trace.record(variants=0 if variant else ALL_VARIANTS)

    names = [output.name for output in opened.get_outputs()]
    mismatches = (
        _compare(name, got, expected, check.tolerance)
        for feeds in problem.feeds()
        for name, got, expected in zip(names, opened.run(None, feeds), problem.answers(feeds), strict=True)
    )
    mismatch = next(filter(None, mismatches), None)

    programs = trace.read()["programs"]
    ran, offered = variants_in(programs)
    failure = str(mismatch) if mismatch else _needless_widening(check, programs)
    if variant and variant not in ran:
        failure = f"Pumice did not use this variant, but {'; '.join(ran)}"
    return Trial(variant, ran, list(filter(check.is_for, offered)), failure, mismatch)


def strict_options(check: Check) -> ort.SessionOptions:
    """Every node runs on the GPU as it is written, or the session fails."""
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    for key, value in check.config_entries.items():
        options.add_session_config_entry(key, value)
    return options


def variants_in(programs: list[Record]) -> tuple[list[str], list[str]]:
    """The labels of those that ran, and of those that were on offer."""
    dispatches = [dispatch for program in programs for dispatch in program["dispatches"]]
    ran = (dispatch["variant"] for dispatch in dispatches)
    offered = (each["variant"] for dispatch in dispatches for each in dispatch.get("variants", []))
    return list(dict.fromkeys(ran)), list(dict.fromkeys(offered))


class Problem:
    """A check's model, with values for its weights and inputs."""

    def __init__(self, check: Check, random: np.random.Generator) -> None:
        self._check, self._random = check, random
        model = onnx.parser.parse_model(
            f'<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]> selftest {check.graph}'
        )
        self._inputs = list(model.graph.input)
        self._weights = {value.name: self._filled(value, {}) for value in self._inputs if value.name.startswith("w")}
        for value in self._inputs:
            if value.name in self._weights:
                model.graph.initializer.append(onnx.numpy_helper.from_array(self._weights[value.name], value.name))
                model.graph.input.remove(value)
        self.model = model.SerializeToString()

    def feeds(self) -> Iterator[dict[str, Array]]:
        """For each run."""
        for sizes in self._check.runs:
            yield {value.name: self._filled(value, sizes) for value in self._inputs if value.name not in self._weights}

    def answers(self, feeds: dict[str, Array]) -> tuple[Array, ...]:
        arrays = [(self._weights | feeds)[value.name] for value in self._inputs]
        with np.errstate(all="ignore"):
            answers = self._check.answer(*(x.astype(np.float64) if x.dtype.kind == "f" else x for x in arrays))
        return answers if isinstance(answers, tuple) else (answers,)

    def _filled(self, value: onnx.ValueInfoProto, sizes: Mapping[str, int]) -> Array:
        tensor = value.type.tensor_type
        shape = tuple(axis.dim_value or sizes[axis.dim_param] for axis in tensor.shape.dim)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        return self._check.fills.get(value.name, self._check.fill)(self._random, shape, dtype).astype(dtype)


def _compare(name: str, got: Array, expected: Array, tolerance: tuple[float, float]) -> Mismatch | None:
    if got.shape != expected.shape:
        raise ValueError(f"{name} has the shape {list(got.shape)}, and should have {list(expected.shape)}")
    with np.errstate(all="ignore"):
        if got.dtype.kind == "f":
            expected = expected.astype(got.dtype)
            is_wrong = ~np.isclose(got.astype(np.float64), expected.astype(np.float64), *tolerance, equal_nan=True)
        else:
            is_wrong = got != expected
        if not is_wrong.any():
            return None
        # Python's own numbers hold the difference of any two values.
        errors = np.abs(got[is_wrong].astype(object) - expected[is_wrong].astype(object)).astype(np.float64)
    errors[np.isnan(errors)] = np.inf
    index = tuple(np.argwhere(is_wrong)[errors.argmax()].tolist())
    return Mismatch(
        name, errors.size, got.size, float(errors.max()), list(index), str(got[index]), str(expected[index])
    )


def _needless_widening(check: Check, programs: list[Record]) -> str | None:
    """A broken fp16 kernel may report an overflow. The run is then repeated in fp32, and its answer is right."""
    reasons = [entry["reason"] for program in programs for entry in program["kept_wide"]]
    reason = next((reason for reason in reasons if "in a run" in reason and not check.overflows), None)
    return reason and f"went back to fp32 for no cause, and said that {reason}"
