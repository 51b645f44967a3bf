"""A child process that calls functions for its parent, so that a driver which crashes or hangs takes only the child."""

import contextlib
import multiprocessing
import os
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import onnxruntime as ort

from ..errors import cause

_P = ParamSpec("_P")
_T = TypeVar("_T")

_SECONDS_TO_START = 120  # Importing ONNX Runtime from a slow disk is no hang.
_SECONDS_TO_EXIT = 5


class CallError(Exception):
    """A call gave no result."""


class RaisedError(CallError):
    """The function raised an exception."""


class CrashedError(CallError):
    """The child died."""


class HungError(CallError):
    """The child did not answer in time."""


class Worker:
    """After any failure the next call gets a new child, since the driver's state may be spoilt."""

    def __init__(self) -> None:
        self._child: _Child | None = None

    def call(self, timeout: float, function: Callable[_P, _T], *arguments: _P.args, **keywords: _P.kwargs) -> _T:
        """The function, its arguments and its result travel by pickle."""
        try:
            if not self._child:
                self._child = _Child()
                self._child.call(_SECONDS_TO_START, _prepare, (), {})
            result: _T = self._child.call(timeout, function, arguments, keywords)
        except BaseException:
            self.close()
            raise
        return result

    def close(self) -> None:
        if self._child:
            self._child.kill()
        self._child = None


class _Child:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")  # Vulkan does not survive a fork, and Windows has none.
        self._pipe, childs_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(childs_end,), daemon=True)
        self._process.start()
        childs_end.close()  # The child's death then closes the pipe.

    def call(self, timeout: float, *request: object) -> Any:
        try:
            self._pipe.send(request)
            if not self._pipe.poll(timeout):
                raise HungError(f"hung, or compiles very slowly: no answer in {timeout} s")
            result, error = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join(_SECONDS_TO_EXIT)
            raise CrashedError(f"crashed the process{_how(self._process.exitcode)}") from None
        if error:
            raise RaisedError(error)
        return result

    def kill(self) -> None:
        self._process.kill()
        self._process.join(_SECONDS_TO_EXIT)  # One that is stuck in the kernel's driver cannot die yet.
        self._pipe.close()


def _how(exit_code: int | None) -> str:
    if exit_code is None:
        return ""
    if exit_code < 0:
        return f", with signal {-exit_code}"
    # Windows gives an NTSTATUS, which people know in hexadecimal.
    return f", with status 0x{exit_code:X}" if exit_code > 255 else f", with status {exit_code}"


def _prepare() -> None:
    os.dup2(2, 1)  # What a driver prints must not land in the report.
    ort.set_default_logger_severity(4)


def _serve(pipe: Any) -> None:
    with contextlib.suppress(EOFError, OSError, KeyboardInterrupt):  # The parent is gone, or is going.
        while True:
            function, arguments, keywords = pipe.recv()
            try:
                pipe.send((function(*arguments, **keywords), None))
            except Exception as error:
                pipe.send((None, cause(error)))
