"""Reads the plugin's profiler, for the `pumice` command, the benchmarks and the tests.

src/api/trace_json.cc writes the records.
"""

import itertools
import sys
import uuid
from collections.abc import Iterator
from typing import Any

import onnxruntime as ort

from . import _library

Record = dict[str, Any]

ALL_VARIANTS = sys.maxsize


class Trace:
    """What the session that is next opened with `options` does. It can be read for as long as that session lives."""

    def __init__(self, options: ort.SessionOptions) -> None:
        self._name = uuid.uuid4().hex
        options.add_session_config_entry("pumice.debug.trace", self._name)

    def record(
        self,
        *,
        times: bool = False,
        variants: int = 0,
        variant_times: bool = False,
        sources: bool = False,
        trial: dict[str, str] | None = None,
    ) -> None:
        """Chooses what later runs add to the trace, beside their plans. Call it once the session is open.

        Args:
            times: The GPU's time for each dispatch. The dispatches then run one at a time.
            variants: For each dispatch, at most so many of its kernel's `variants`, the most promising first.
            variant_times: The `microseconds` of each of those, in its place in the program. That takes seconds.
            sources: The GLSL of each dispatch and variant, and the `weight_dispatches` that pack weights.
            trial: From a dispatch's `tuning_key` to the variant that it is to use, in place of the session's own table.
        """
        options = {"times": times, "variants": variants, "variant_times": variant_times, "sources": sources}
        _library.ask("set_trace_options", name=self._name, trial=trial, **options)

    def read(self) -> Record:
        """The `device`, `partitions` and `declined` nodes, and the `runs` since the last reading with their `programs`.

        A program here is one stage of a partition at one set of sizes.
        """
        return dict(_library.ask("read_trace", name=self._name))


def timed_dispatches(trace: Record, run: Record) -> Iterator[tuple[Record, float, float]]:
    """Each dispatch of a timed run, with when it began and ended in microseconds from the first one's start."""
    spans = itertools.pairwise([0.0, *run["dispatch_ends_us"]])
    for dispatch, (start, end) in zip(trace["programs"][run["program"]]["dispatches"], spans, strict=True):
        yield dispatch, start, end
