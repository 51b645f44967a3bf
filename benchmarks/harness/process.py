"""Runs work in a process of its own, so that a crash or a hang costs only that work."""

import multiprocessing
import os
import signal
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


class ChildProcess:
    def __init__(self, timeout_s: float | None = None) -> None:
        self._timeout_s = timeout_s
        # GPU drivers do not survive a fork.
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._pid = self._pool.submit(os.getpid)

    def call(self, work: Callable[[], Result]) -> Result:
        try:
            return self._pool.submit(_with_plain_errors, work).result(self._timeout_s)
        except TimeoutError:
            os.kill(self._pid.result(), signal.SIGTERM)
            raise TimeoutError(f"no answer in {self._timeout_s} s") from None

    def close(self, wait: bool = False) -> None:
        self._pool.shutdown(wait)


def in_fresh_process(work: Callable[[], Result]) -> Result:
    """Returns once the process has ended, so that it disturbs nothing that is timed next."""
    process = ChildProcess()
    try:
        return process.call(work)
    finally:
        process.close(wait=True)


def _with_plain_errors(work: Callable[[], Result]) -> Result:
    try:
        return work()
    except Exception as error:
        # Not every library's exceptions survive pickling.
        raise RuntimeError(f"{type(error).__name__}: {error}") from error
