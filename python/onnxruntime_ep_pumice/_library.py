"""The plugin's shared library, and what this package asks of it. src/api/internal.cc is the other end."""

import contextlib
import ctypes
import functools
import json
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import onnxruntime as ort

PATH = (
    Path(__file__)
    .absolute()
    .with_name("onnxruntime_ep_pumice.dll" if sys.platform == "win32" else "libonnxruntime_ep_pumice.so")
)


@functools.cache
def _entry() -> Callable[[bytes], bytes]:
    function = ctypes.CDLL(str(PATH)).PumiceInternal
    function.argtypes = [ctypes.c_char_p]
    function.restype = ctypes.c_char_p
    return function


def _ask(verb: str, **arguments: object) -> Any:
    reply = json.loads(_entry()(json.dumps({"verb": verb, **arguments}, ensure_ascii=False).encode()))
    if "error" in reply:
        raise (ValueError if reply["is_bad_argument"] else RuntimeError)(reply["error"])
    return reply["result"]


def read_stats() -> dict[str, int]:
    return dict(_ask("read_stats"))


def count_copies_offered() -> int:
    """How often ONNX Runtime has asked Pumice, on this thread, whether it can make a copy."""
    return int(_ask("count_copies_offered"))


def choose_device(options: Mapping[str, str]) -> int:
    """Checks all the options, and returns the index of the device that they ask for."""
    return int(_ask("choose_device", options=dict(options)))


@contextlib.contextmanager
def opening_device(index: int) -> Iterator[None]:
    """Opens the device meanwhile, which takes about as long as ORT does to read a model."""

    def open_device() -> None:
        with contextlib.suppress(RuntimeError):  # The session meets the same failure, and reports it.
            _ask("open_device", index=index)

    opener = threading.Thread(target=open_device)
    opener.start()
    try:
        yield
    finally:
        opener.join()


class Journal:
    """What the session that is next opened with `options` does. It can be read for as long as that session lives."""

    def __init__(self, options: ort.SessionOptions) -> None:
        self._name = uuid.uuid4().hex
        options.add_session_config_entry("pumice.internal.journal", self._name)

    def time_dispatches(self, on: bool = True) -> None:
        """Makes later runs read the GPU's clock. Their dispatches then run one at a time."""
        _ask("time_dispatches", name=self._name, on=on)

    def read(self) -> dict[str, Any]:
        """The `partitions` and `declined` nodes, with the `runs` since the last reading and their `programs`."""
        return dict(_ask("read_journal", name=self._name))
