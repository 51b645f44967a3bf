"""The plugin's shared library, and what this package asks of it. src/api/internal.cc is the other end."""

import contextlib
import ctypes
import functools
import json
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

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


def ask(verb: str, **arguments: object) -> Any:
    reply = json.loads(_entry()(json.dumps({"verb": verb, **arguments}, ensure_ascii=False).encode()))
    if "error" in reply:
        raise (ValueError if reply["is_bad_argument"] else RuntimeError)(reply["error"])
    return reply["result"]


def read_stats() -> dict[str, int]:
    return dict(ask("read_stats"))


def count_copies_offered() -> int:
    """How often ONNX Runtime has asked Pumice, on this thread, whether it can make a copy."""
    return int(ask("count_copies_offered"))


def choose_device(options: Mapping[str, str], is_directml_id: bool = False) -> int:
    """Checks all the options, and returns the index of the device that they ask for.

    DirectML's device_id is a position in DXGI's list on Windows. Elsewhere it is the same as Pumice's.
    """
    return int(ask("choose_device", options=dict(options), is_directml_id=is_directml_id))


def describe_device(index: int) -> dict[str, Any]:
    """What the compiler knows about a device, in the form that it also reads."""
    return dict(ask("describe_device", index=index))


def compile_glsl(source: str) -> list[int]:
    """The words of the SPIR-V that Pumice would give to a driver."""
    return list(ask("compile_glsl", source=source))


@contextlib.contextmanager
def opening_device(index: int) -> Iterator[None]:
    """Opens the device meanwhile, which takes about as long as ORT does to read a model."""

    def open_device() -> None:
        with contextlib.suppress(RuntimeError):  # The session meets the same failure, and reports it.
            ask("open_device", index=index)

    opener = threading.Thread(target=open_device)
    opener.start()
    try:
        yield
    finally:
        opener.join()
