"""The device's peaks, and how near to them a kernel comes.

Vulkan does not tell the peaks, so they are measured: they are what Pumice reaches on a large product and a large copy.
"""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import onnx
import onnxruntime as ort

from .. import _provider, session
from .._trace import Record, timed_dispatches
from .observed import Observed
from .signature import Array

# A dispatch that takes this long hides the cost of starting it. On a fast GPU the largest size comes first.
_LONG_MICROSECONDS = 2000
_PRODUCT_SIDES = (256, 1024, 2048, 4096)
_COPY_BYTES = (16 << 20, 64 << 20, 256 << 20)
_RUNS = 5

# The name of the matrix units' peak for each type of operand. They take float32 as bf16x3.
_MATRIX_PEAKS = {"float16": "matrix_flops", "float32": "matrix_flops_float32", "int8": "matrix_flops_int8"}

# An operator, its input and its weight.
_Trial = tuple[str, Array, Array | None]


class Roofline:
    """Each peak is measured when it is first needed. `peaks` holds those that were, in units a second."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        self._settings = {key: value for key, value in settings.items() if key in _provider.DEVICE_OPTIONS}
        self.peaks: dict[str, float] = {}

    def limit(self, dispatch: Record) -> tuple[float, str]:
        """The fewest microseconds that a dispatch could take, and whether `compute` or `memory` sets them."""
        moving = dispatch["bytes"] / self._bandwidth()
        computing = dispatch["flops"] and dispatch["flops"] / self._rate(dispatch)
        return (1e6 * computing, "compute") if computing > moving else (1e6 * moving, "memory")

    def _bandwidth(self) -> float:
        return self._peak("bytes", "bytes", (("Neg", np.ones(size // 4, np.float32), None) for size in _COPY_BYTES))

    def _rate(self, dispatch: Record) -> float:
        """The peak of the units that the dispatch multiplies on."""
        if dispatch["matrix_units"]:
            return self._peak(_MATRIX_PEAKS[dispatch["operands"]], "flops", _products(dispatch["operands"]))
        return self._peak("flops", "flops", _products("float32"), disable_metacommands="1")

    def _peak(self, name: str, work: str, trials: Iterable[_Trial], **options: str) -> float:
        if name in self.peaks:
            return self.peaks[name]
        best = 0.0
        for trial in trials:
            amount, microseconds = self._time(work, trial, self._settings | options)
            best = max(best, 1e6 * amount / microseconds)
            if microseconds >= _LONG_MICROSECONDS:
                break
        return self.peaks.setdefault(name, best)

    def _time(self, work: str, trial: _Trial, settings: Mapping[str, str]) -> tuple[int, float]:
        """The work of one node's largest dispatch, and its best time."""
        op_type, input, weight = trial
        helper = onnx.helper
        weights = [] if weight is None else [onnx.numpy_helper.from_array(weight, "w")]
        node = helper.make_node(op_type, ["x", *(tensor.name for tensor in weights)], ["y"])
        x = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(input.dtype), input.shape)
        graph = helper.make_graph([node], "peak", [x], [onnx.ValueInfoProto(name="y")], weights)
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString()

        observed = Observed(lambda options: session(model, None, options, **settings), ort.SessionOptions())
        observed.warm_up_and_time({"x": input})
        timings = []
        for _ in range(_RUNS):
            trace = observed.run({"x": input})
            for dispatch, start, end in timed_dispatches(trace, trace["runs"][0]):
                timings.append((dispatch[work], end - start))
        return max(timings, key=lambda timing: (timing[0], -timing[1]))


def _products(operands: str) -> Iterator[_Trial]:
    for side in _PRODUCT_SIDES:
        # A GPU draws less power on a constant matrix, and so keeps clocks that real data would not allow.
        random = np.random.default_rng(0)
        if operands == "int8":
            codes = random.integers(-128, 128, (side, side), np.int8)
            yield "MatMulInteger", codes, codes
        else:
            matrix = random.standard_normal((side, side), np.float32).astype(operands)
            yield "MatMul", matrix, matrix
