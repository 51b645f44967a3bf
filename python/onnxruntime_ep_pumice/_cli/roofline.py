"""The device's peaks, and how near to them a kernel comes.

Vulkan does not tell the peaks, so they are measured: they are what Pumice reaches on a large product and a large copy.
"""

import functools
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime as ort

from .. import _provider, session
from .journal import Observed, Record, spans
from .signature import Array

# A dispatch that takes this long hides the cost of starting it. On a fast GPU the largest size comes first.
_LONG_MICROSECONDS = 2000
_PRODUCT_SIDES = (256, 1024, 2048, 4096)
_COPY_BYTES = (16 << 20, 64 << 20, 256 << 20)
_RUNS = 5

# An operator, its input and its weight.
_Trial = tuple[str, Array, Array | None]


class Roofline:
    """Each peak is measured when it is first needed. `peaks` holds those that were, in units a second."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        self._settings = {key: value for key, value in settings.items() if key in _provider.DEVICE_OPTIONS}
        self.peaks: dict[str, float] = {}

    def limit(self, dispatch: Record) -> tuple[float, str]:
        """The fewest microseconds that a dispatch could take, and whether `compute` or `memory` sets them."""
        moving = dispatch["bytes"] / self._bandwidth
        computing = dispatch["flops"] and dispatch["flops"] / (
            self._matrix_rate if _uses_matrix_units(dispatch) else self._plain_rate
        )
        return (1e6 * computing, "compute") if computing > moving else (1e6 * moving, "memory")

    @functools.cached_property
    def _bandwidth(self) -> float:
        trials = (("Neg", np.ones(size // 4, np.float32), None) for size in _COPY_BYTES)
        return self.peaks.setdefault("bytes", self._best_rate("bytes", trials))

    @functools.cached_property
    def _plain_rate(self) -> float:
        return self.peaks.setdefault("flops", self._best_rate("flops", _products(np.float32)))

    @functools.cached_property
    def _matrix_rate(self) -> float:
        return self.peaks.setdefault("matrix_flops", self._best_rate("flops", _products(np.float16)))

    def _best_rate(self, work: str, trials: Iterable[_Trial]) -> float:
        best = 0.0
        for trial in trials:
            amount, microseconds = self._time(work, *trial)
            best = max(best, 1e6 * amount / microseconds)
            if microseconds >= _LONG_MICROSECONDS:
                break
        return best

    def _time(self, work: str, op_type: str, input: Array, weight: Array | None) -> tuple[int, float]:
        """The work of one node's largest dispatch, and its best time."""
        helper = onnx.helper
        weights = [] if weight is None else [onnx.numpy_helper.from_array(weight, "w")]
        node = helper.make_node(op_type, ["x", *(tensor.name for tensor in weights)], ["y"])
        x, y = (
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(input.dtype), input.shape)
            for name in "xy"
        )
        graph = helper.make_graph([node], "peak", [x], [y], weights)
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString()

        observed = Observed(lambda options: session(model, None, options, **self._settings), ort.SessionOptions())
        observed.warm_up_and_time({"x": input})
        timings = []
        for _ in range(_RUNS):
            journal = observed.run({"x": input})
            for dispatch, (start, end) in zip(
                journal["programs"][0]["dispatches"], spans(journal["runs"][0]), strict=True
            ):
                timings.append((dispatch[work], end - start))
        return max(timings, key=lambda timing: (timing[0], -timing[1]))


def _products(dtype: npt.DTypeLike) -> Iterator[_Trial]:
    for side in _PRODUCT_SIDES:
        # A GPU draws less power on a constant matrix, and so keeps clocks that real data would not allow.
        matrix = np.random.default_rng(0).standard_normal((side, side), np.float32).astype(dtype)
        yield "MatMul", matrix, matrix


def _uses_matrix_units(dispatch: Record) -> bool:
    variant: str = dispatch["variant"]
    return variant.startswith(("matrix", "quads", "attention")) and not variant.startswith("attention queries=1 ")
