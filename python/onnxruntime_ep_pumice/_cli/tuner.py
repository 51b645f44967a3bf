"""Searches for the fastest variant of each of a model's kernels, by timing them in their place in the model.

One trial gives every kernel another variant at once. So the number of trials is that of one kernel's variants, however
many kernels there are.
"""

import dataclasses
import json
import re
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

from .._trace import Record

# From a dispatch's tuning key to the label of a variant.
Table = dict[str, str]

_SPLIT_K = re.compile(r" split_k=\d+")
_TILES_TO_SPLIT = 2  # The fastest ones are also tried with each of their other splits of K.
_FINALISTS = 3
_FINAL_ROUNDS = 3
_LEAST_GAIN = 0.02  # Less is noise, and not worth another shader.
_NEGLIGIBLE_SHARE = 0.002  # Of the model's time.


class Bench(Protocol):
    """Runs the model with the variants of a table."""

    def is_right(self, table: Table) -> bool: ...

    def microseconds(self, table: Table) -> Mapping[str, float]:
        """The time of each dispatch in a run, by its tuning key."""


@dataclasses.dataclass(eq=False)
class Kernel:
    """The dispatches that have the same sizes and variants, as the layers of a model do. They get one variant."""

    dispatch: Record  # The first of them.
    keys: set[str] = dataclasses.field(default_factory=set)
    times: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # Of all of them together, by variant.
    wrong: set[str] = dataclasses.field(default_factory=set)

    @property
    def default(self) -> str:
        return str(self.dispatch["variant"])

    @property
    def variants(self) -> list[str]:
        return [each["variant"] for each in self.dispatch["variants"]]

    def time(self, variant: str) -> float:
        return statistics.median(self.times[variant])

    def ranked(self) -> list[str]:
        return sorted(self.times.keys() - self.wrong, key=lambda variant: (self.time(variant), variant))

    def winner(self) -> str:
        best = self.ranked()[0]
        return best if self.time(best) < (1 - _LEAST_GAIN) * self.time(self.default) else self.default

    def stored(self, table: Table) -> list[str]:
        return sorted({table.get(key, "") for key in self.keys} & set(self.variants) - {self.default})

    def each_tile(self) -> list[str]:
        """Each tile once, with the split of K that promises most."""
        first = {_tile(self.default): self.default}
        for variant in self.variants:
            first.setdefault(_tile(variant), variant)
        return list(first.values())[1:]

    def other_splits(self) -> list[str]:
        tiles = list(dict.fromkeys(map(_tile, self.ranked())))[:_TILES_TO_SPLIT]
        return [each for each in self.variants if _tile(each) in tiles and each not in self.times.keys() | self.wrong]


Trial = dict[Kernel, str]


def kernels_of(trace: Record) -> list[Kernel]:
    """Those that have a choice. The trace must list variants."""
    kernels: dict[str, Kernel] = {}
    for dispatch in (each for program in trace["programs"] for each in program["dispatches"]):
        if len(labels := [each["variant"] for each in dispatch["variants"]]) > 1:
            likeness = json.dumps([labels, *(dispatch[field] for field in ("variant", "kept", "reduced", "bytes"))])
            kernels.setdefault(likeness, Kernel(dispatch)).keys.add(dispatch["tuning_key"])
    return list(kernels.values())


def table_of(trial: Trial) -> Table:
    return {key: variant for kernel, variant in trial.items() if variant != kernel.default for key in kernel.keys}


class Tuner:
    def __init__(self, bench: Bench, kernels: list[Kernel], show_progress: Callable[[float], None]) -> None:
        self._bench = bench
        self._show_progress = show_progress
        self._kernels = kernels

    def search(self, stored: Table, seconds: float) -> tuple[Trial, bool]:
        """The winners, which are right together, and whether `seconds` sufficed to try every variant."""
        deadline = time.monotonic() + seconds
        is_complete = True
        total = self._time({kernel: kernel.default for kernel in self._kernels})
        self._kernels = [kernel for kernel in self._kernels if kernel.time(kernel.default) > _NEGLIGIBLE_SHARE * total]

        # The winners of an earlier search always take part, so a shorter one cannot lose them.
        for trial in _side_by_side({kernel: kernel.stored(stored) for kernel in self._kernels}):
            self._time(self._right_part(trial))

        for choose, start, share in ((Kernel.each_tile, 0.0, 0.7), (Kernel.other_splits, 0.7, 0.2)):
            trials = list(_side_by_side({kernel: choose(kernel) for kernel in self._kernels}))
            for number, trial in enumerate(trials):
                if time.monotonic() > deadline:
                    is_complete = False
                    break
                self._show_progress(start + share * number / len(trials))
                self._time(self._right_part(trial))

        self._play_off()
        winners = {kernel: kernel.winner() for kernel in self._kernels if kernel.winner() != kernel.default}
        return self._right_part(winners), is_complete

    def _play_off(self) -> None:
        """Clocks drift while shaders compile, so the best are timed afresh beside the default, in turns."""
        finalists = {
            kernel: [*dict.fromkeys([kernel.default, *kernel.ranked()[:_FINALISTS]])] for kernel in self._kernels
        }
        for kernel in self._kernels:
            kernel.times.clear()
        for number in range(_FINAL_ROUNDS):
            self._show_progress(0.9 + 0.1 * number / _FINAL_ROUNDS)
            for trial in _side_by_side(finalists):
                self._time(trial)

    def _time(self, trial: Trial) -> float:
        """Notes each kernel's time, and returns the model's."""
        if not trial:
            return 0
        microseconds = self._bench.microseconds(table_of(trial))
        for kernel, variant in trial.items():
            if not kernel.keys <= microseconds.keys():
                raise ValueError("the model's kernels or their sizes changed from one run to the next")
            kernel.times.setdefault(variant, []).append(sum(microseconds[key] for key in kernel.keys))
        return sum(microseconds.values())

    def _right_part(self, trial: Trial, accepted: Trial | None = None) -> Trial:
        """What of the trial gives the right result beside `accepted`. Bisection finds the variants that do not."""
        accepted = accepted or {}
        if not trial or self._bench.is_right(table_of(accepted | trial)):
            return trial
        items = list(trial.items())
        if len(items) == 1:
            items[0][0].wrong.add(items[0][1])
            return {}
        first = self._right_part(dict(items[: len(items) // 2]), accepted)
        return first | self._right_part(dict(items[len(items) // 2 :]), accepted | first)


def _tile(variant: str) -> str:
    return _SPLIT_K.sub("", variant)


def _side_by_side(variants: dict[Kernel, list[str]]) -> Iterator[Trial]:
    for rank in range(max(map(len, variants.values()), default=0)):
        yield {kernel: labels[rank] for kernel, labels in variants.items() if rank < len(labels)}
