"""The cells of the table of times, and the file that keeps them."""

import json
import math
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from benchmarks.harness.contender import Measurement


@dataclass(eq=False)
class Cell:
    workload: str
    engine: str
    precision: str
    measurement: Measurement | None = None
    failure: str | None = None

    @property
    def column(self) -> str:
        return f"{self.engine} {self.precision}"

    @contextmanager
    def recording_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failure = str(error)
            print(f"{self.workload}, {self.column}:\n{traceback.format_exc()}", file=sys.stderr, flush=True)


def times_ms(cells: list[Cell], column: str) -> dict[str, float]:
    """By workload. A cell that failed its check has no time."""
    return {
        cell.workload: cell.measurement.median_ms
        for cell in cells
        if cell.column == column and cell.measurement and cell.failure is None
    }


def speed_ratios(cells: list[Cell], column: str, baseline: str, workloads: Iterable[str]) -> dict[str, float]:
    """How many times faster one column is than another, for those of the workloads that have a time in both."""
    times, baseline_times = times_ms(cells, column), times_ms(cells, baseline)
    return {name: baseline_times[name] / times[name] for name in workloads if name in times and name in baseline_times}


def fastest(cells: list[Cell], engine: str) -> list[Cell]:
    """For each workload, its fastest cell under that engine's name. A failed one is chosen only if all failed."""

    def time_ms(cell: Cell) -> float:
        return cell.measurement.median_ms if cell.measurement and cell.failure is None else math.inf

    return [
        replace(min((cell for cell in cells if cell.workload == name), key=time_ms), engine=engine)
        for name in dict.fromkeys(cell.workload for cell in cells)
    ]


def save(cells: list[Cell], file: Path) -> None:
    file.write_text(json.dumps([asdict(cell) for cell in cells], indent=2))


def load(file: Path) -> list[Cell]:
    return [
        Cell(**fields | {"measurement": fields["measurement"] and Measurement(**fields["measurement"])})
        for fields in json.loads(file.read_text())
    ]
