"""Prints results as Markdown tables."""

import math
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.harness.process import in_fresh_process


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[Sequence[str]]:
    """Prints each row as soon as it is made, and returns them all."""

    def print_row(row: Sequence[str]) -> Sequence[str]:
        print("|", " | ".join(row), "|", flush=True)
        return row

    print()
    print_row(header)
    print_row(["---"] * len(header))
    return [print_row(row) for row in rows]


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    limit: float = math.inf
    least: float = -math.inf

    @property
    def passed(self) -> bool:
        return self.least <= self.value <= self.limit


def check_each(cases: Mapping[str, Callable[[], list[Figure]]]) -> bool:
    """Prints each case's figures beside their limits, and returns whether all passed.

    A case has a fresh process, so that it cannot reuse the shaders of the one before.
    """
    rows = []
    for case, measure in cases.items():
        try:
            for figure in in_fresh_process(measure):
                limit = f"{figure.limit:g}" if math.isfinite(figure.limit) else ""
                limit += f"at least {figure.least:g}" if math.isfinite(figure.least) else ""
                rows.append(
                    [
                        case,
                        figure.name,
                        f"{figure.value:.3g}" if figure.value < 1000 else f"{figure.value:.0f}",
                        limit,
                        "ok" if figure.passed else "FAILED",
                    ]
                )
        except RuntimeError:
            traceback.print_exc()
            rows.append([case, "did not finish", "", "", "FAILED"])
    print_table(["Case", "Figure", "Value", "Limit", "Result"], rows)
    return all(row[-1] == "ok" for row in rows)
