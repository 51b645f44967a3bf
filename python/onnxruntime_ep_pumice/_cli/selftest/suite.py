"""Runs the checks one after another in a child process, and collects what happened."""

import contextlib
import dataclasses
import enum
import time
import zlib
from collections.abc import Iterator, Sequence

from ..._trace import Record
from .. import console
from . import trial
from .checks import LACKS
from .trial import Check, Trial
from .worker import CallError, HungError, RaisedError, Worker

# Each costs a whole timeout, and may freeze the desktop meanwhile.
_MOST_HANGS = 3
_SECONDS_TO_OPEN = 60


class Status(enum.StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    NOT_RUN = "not run"


@dataclasses.dataclass
class Result:
    check: Check
    status: Status = Status.NOT_RUN
    reason: str | None = None  # Why it was skipped.
    trials: list[Trial] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Outcome:
    results: list[Result]
    device: Record = dataclasses.field(default_factory=dict)
    capabilities: Record = dataclasses.field(default_factory=dict)
    stopped: str | None = None  # Why some checks were not run.
    is_interrupted: bool = False
    seconds: float = 0

    @property
    def passed(self) -> bool:
        return not self.stopped and all(result.status is not Status.FAILED for result in self.results)


def run(checks: Sequence[Check], device: str | None, variants: int, timeout: float) -> Outcome:
    outcome = Outcome([Result(check) for check in checks])
    start = time.monotonic()
    with contextlib.closing(Worker()) as worker:
        try:
            _Suite(worker, outcome, variants, timeout).run(device)
        except KeyboardInterrupt:
            outcome.stopped, outcome.is_interrupted = "interrupted", True
    outcome.seconds = time.monotonic() - start
    return outcome


class _Suite:
    def __init__(self, worker: Worker, outcome: Outcome, variants: int, timeout: float) -> None:
        self._worker, self._outcome, self._variants, self._timeout = worker, outcome, variants, timeout
        self._hangs = 0

    def run(self, device: str | None) -> None:
        self._open(device)
        for number, result in enumerate(self._outcome.results, 1):
            if self._outcome.stopped:
                return
            # A line that stays: if the whole machine freezes, the last one names the cause.
            console.note(f"[{number}/{len(self._outcome.results)}] {result.check.name}")
            self._check(result)

    def _open(self, device: str | None) -> None:
        outcome = self._outcome
        try:
            outcome.device = self._worker.call(_SECONDS_TO_OPEN, trial.identify, device)
            outcome.capabilities = self._worker.call(_SECONDS_TO_OPEN, trial.describe, outcome.device["device_id"])
        except CallError as error:
            if isinstance(error, RaisedError) and not outcome.device:
                raise  # There is no such GPU, so nothing to report on.
            outcome.stopped = f"{'opening the GPU' if outcome.device else 'listing the GPUs'}: {error}"

    def _check(self, result: Result) -> None:
        check = result.check
        if lack := lack_of(check, self._outcome.capabilities):
            result.status, result.reason = Status.SKIPPED, lack
            return
        for each in self._trials(check):
            result.trials.append(each)
            if each.failure:
                result.status = Status.FAILED
        if result.status is Status.FAILED:
            return
        ran = [variant for each in result.trials for variant in each.ran]
        if any(map(check.is_for, ran)):
            result.status = Status.PASSED
        else:
            result.status, result.reason = Status.SKIPPED, f"on this GPU, Pumice uses another kernel: {'; '.join(ran)}"

    def _trials(self, check: Check) -> Iterator[Trial]:
        """The variant that Pumice chooses, and then others."""
        yield (first := self._trial(check, None))
        count = self._variants if check.is_heavy else 0
        if not any(map(check.is_for, first.ran)):
            count += 1  # As for split-K, where Pumice has it but would not choose it.
        # The order is arbitrary, but the same in every run. It differs between checks, so they cover more together.
        others = [variant for variant in first.offered if variant not in first.ran]
        for variant in sorted(others, key=lambda each: zlib.crc32(f"{each} {check.name}".encode()))[:count]:
            if not self._outcome.stopped:
                yield self._trial(check, variant)

    def _trial(self, check: Check, variant: str | None) -> Trial:
        try:
            return self._worker.call(self._timeout, trial.run, check, self._outcome.device["device_id"], variant)
        except CallError as error:
            self._hangs += isinstance(error, HungError)
            if self._hangs == _MOST_HANGS:
                self._outcome.stopped = f"{_MOST_HANGS} kernels hung"
            return Trial(variant, failure=str(error))


def lack_of(check: Check, capabilities: Record) -> str | None:
    """Why a device cannot run the check."""
    return next((LACKS[need] for need in check.needs if not capabilities[need]), None)
