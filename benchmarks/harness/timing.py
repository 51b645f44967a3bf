"""Wall-clock timing, in milliseconds."""

import statistics
import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

WARM_UP_MS = 700  # An idle GPU lowers its clocks. An H100 can take over 300 ms to raise them.
MEASURE_MS = 300


def timed(call: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    result = call()
    return result, 1e3 * (time.perf_counter() - start)


def repeat_for(duration_ms: float, call: Callable[[], object]) -> list[float]:
    """The time of each call, of which there is at least one."""
    deadline = time.perf_counter() + duration_ms / 1e3
    samples = [timed(call)[1]]
    while time.perf_counter() < deadline:
        samples.append(timed(call)[1])
    return samples


def median_ms(call: Callable[[], object], follows_work: bool = False) -> float:
    """Right after other work the clocks are up, and a shorter warm-up will do."""
    repeat_for(MEASURE_MS if follows_work else WARM_UP_MS, call)
    return statistics.median(repeat_for(MEASURE_MS, call))
