"""Finds the first node at which Pumice departs from a reference: the CPU provider, or an exact evaluation.

Comparing every intermediate tensor would not: a tensor that is made an output is no longer fused away or stored in
fp16, so the fault that was looked for is gone. Instead a window of consecutive nodes runs on Pumice, fused as usual,
and the rest of the model on the reference, and only the model's own outputs are judged. Two bisections move the
window's end and then its start, and keep only windows that still spoil the outputs. The last one reproduces the fault.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np
import onnx

from .compare import all_match, compare_all
from .job import Job, Values, run
from .slices import Slicer, reads

# Runs a part of the model.
Runner = Callable[[bytes, Values], Values]

# How many nodes' outputs are held at once while infinities are looked for.
_NODES_TRACED_AT_ONCE = 64


@dataclasses.dataclass(frozen=True)
class Overflow:
    tensor: str  # It is float16 in the model. Pumice widens by itself only what it has narrowed.


@dataclasses.dataclass(frozen=True)
class Divergence:
    node: onnx.NodeProto
    window: list[onnx.NodeProto]  # With only these on Pumice, the outputs are still wrong.
    overflow: Overflow | None
    is_certain: bool = True  # If not, the model could not be cut before the node, and an earlier one may be to blame.


class Search:
    def __init__(
        self, job: Job, reference: Runner, expected: Values, tolerance: float, show: Callable[[float], None]
    ) -> None:
        self._job = job
        self._reference = reference
        self._expected = expected
        self._tolerance = tolerance
        self._show = show
        self._slicer = Slicer(job.model.proto, job.feeds)
        self._count = len(self._slicer.nodes)
        self._trials = 0
        self._bad_cuts: set[int] = set()

    def find(self, has_float16: bool) -> Divergence | None:
        """None if the mismatch is not in any node that depends on an input."""
        if not self._count or not self._spoils(0, self._count):
            return None
        stop = self._bisect(self._count, 0, lambda stop: self._spoils(0, stop))
        start = self._bisect(0, stop, lambda start: self._spoils(start, stop))
        window = self._slicer.nodes[start:stop]
        if has_float16 and (found := self._first_overflow(start, stop)):
            return Divergence(found[0], window, found[1])
        return Divergence(window[-1], window, None, is_certain=stop - 1 not in self._bad_cuts)

    def _bisect(self, bad: int, good: int, spoils: Callable[[int], bool]) -> int:
        """The cut nearest to `good` that spoils the outputs, as `bad` does."""
        cuts = list(range(bad, good, 1 if good > bad else -1))[1:]
        while cuts:
            self._trials += 1
            self._show(self._trials / (2 * math.log2(self._count) + 2))
            middle = len(cuts) // 2
            try:
                if spoils(cuts[middle]):
                    bad, cuts = cuts[middle], cuts[middle + 1 :]
                else:
                    cuts = cuts[:middle]
            except _BadCut:
                self._bad_cuts.add(cuts.pop(middle))
        return bad

    def _spoils(self, start: int, stop: int) -> bool:
        """Whether the outputs are wrong when only `nodes[start:stop]` run on Pumice."""
        if self._matches(start, stop, self._on_pumice):
            return False
        # A cut can do harm by itself: NumPy lacks some types, and the CPU rounds float16 only at a model's ends.
        if (start, stop) != (0, self._count) and not self._matches(start, stop, self._reference):
            raise _BadCut
        return True

    def _matches(self, start: int, stop: int, run_window: Runner) -> bool:
        values: Values = self._job.feeds
        try:
            values = self._advance(values, 0, start, self._reference)
            values = self._advance(values, start, stop, run_window)
            values = self._advance(values, stop, self._count, self._reference)
        except Exception:  # Wrong values may be bad indices or shapes further on.
            return False
        expected = {name: value for name, value in self._expected.items() if name not in self._slicer.constants}
        comparisons = compare_all({name: values[name] for name in expected}, expected, self._tolerance)
        return all_match(comparisons)

    def _advance(self, values: Values, start: int, stop: int, run_part: Runner) -> Values:
        """The values that are live at `stop`, from those that are live at `start`."""
        live = self._slicer.live_at(stop)
        outputs = [name for name in self._slicer.written(start, stop) if name in live]
        values = values | self._run(values, start, stop, outputs, run_part)
        return {name: value for name, value in values.items() if name in live}

    def _run(self, values: Values, start: int, stop: int, outputs: Sequence[str], run_part: Runner) -> Values:
        if not outputs:
            return {}
        return run_part(*self._slicer.cut(start, stop, values, outputs))

    def _on_pumice(self, part: bytes, feeds: Values) -> Values:
        return run(self._job.on_pumice(part), feeds)

    def _first_overflow(self, start: int, stop: int) -> tuple[onnx.NodeProto, Overflow] | None:
        """Where the values begin that reach the window and are too large for float16.

        They may begin before it, because they only become infinite where they are stored or multiplied.
        """
        try:
            infinite = self._infinite(stop)
        except Exception:  # Some tensor has a type that NumPy lacks.
            return None
        # An infinity in a constant or an input is meant, as in a mask.
        meant = infinite & (self._slicer.constants | self._job.feeds.keys())
        origins: dict[str, tuple[int, str]] = {}
        for index, node in enumerate(self._slicer.nodes[:stop]):
            for name in infinite.intersection(node.output):
                sources = [origins[source] for source in reads(node) & origins.keys()]
                if sources or meant.isdisjoint(reads(node)):
                    origins[name] = min([*sources, (index, name)])
                else:
                    meant.add(name)

        touched = set(self._slicer.written(start, stop)).union(*map(reads, self._slicer.nodes[start:stop]))
        if touched.isdisjoint(origins):
            return None
        index, name = min(origins[name] for name in touched & origins.keys())
        return self._slicer.nodes[index], Overflow(name)

    def _infinite(self, stop: int) -> set[str]:
        """The float16 tensors of the first `stop` nodes that hold an infinity in the reference."""
        values: Values = self._job.feeds
        infinite = _infinite_halves(values)
        for first in range(0, stop, _NODES_TRACED_AT_ONCE):
            last = min(first + _NODES_TRACED_AT_ONCE, stop)
            constants = self._slicer.constants & set().union(*map(reads, self._slicer.nodes[first:last]))
            traced = self._run(values, first, last, [*self._slicer.written(first, last), *constants], self._reference)
            infinite |= _infinite_halves(traced)
            live = self._slicer.live_at(last) - self._slicer.constants
            values = {name: value for name, value in (values | traced).items() if name in live}
        return infinite


class _BadCut(Exception):
    """The model cannot be cut at this place."""


def _infinite_halves(values: Values) -> set[str]:
    return {
        name
        for name, value in values.items()
        if isinstance(value, np.ndarray) and value.dtype == np.float16 and np.isinf(value).any()
    }
