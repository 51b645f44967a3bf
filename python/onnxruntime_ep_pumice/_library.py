"""The plugin's shared library, and the internal functions that it exports for this package."""

import contextlib
import ctypes
import functools
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

PATH = (
    Path(__file__)
    .absolute()
    .with_name("onnxruntime_ep_pumice.dll" if sys.platform == "win32" else "libonnxruntime_ep_pumice.so")
)

# The negative results of PumiceChooseDevice.
_BAD_OPTION = -1

_Strings = ctypes.POINTER(ctypes.c_char_p)


@functools.cache
def _load() -> ctypes.CDLL:
    library = ctypes.CDLL(str(PATH))
    library.PumiceStat.argtypes = [ctypes.c_size_t, ctypes.POINTER(ctypes.c_int64)]
    library.PumiceStat.restype = ctypes.c_char_p
    library.PumiceChooseDevice.argtypes = [_Strings, _Strings, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_size_t]
    library.PumiceChooseDevice.restype = ctypes.c_int
    library.PumiceOpenDevice.argtypes = [ctypes.c_size_t]
    library.PumiceOpenDevice.restype = ctypes.c_bool
    return library


def read_stats() -> dict[str, int]:
    counters: dict[str, int] = {}
    value = ctypes.c_int64()
    while name := _load().PumiceStat(len(counters), ctypes.byref(value)):
        counters[name.decode()] = value.value
    return counters


def choose_device(options: Mapping[str, str]) -> int:
    """Checks all the options, and returns the index of the device that they ask for."""
    strings = ctypes.c_char_p * len(options)
    keys = strings(*(key.encode() for key in options))
    values = strings(*(value.encode() for value in options.values()))
    message = ctypes.create_string_buffer(8192)
    result: int = _load().PumiceChooseDevice(keys, values, len(options), message, len(message))
    if result < 0:
        raise (ValueError if result == _BAD_OPTION else RuntimeError)(message.value.decode(errors="replace"))
    return result


@contextlib.contextmanager
def opening_device(index: int) -> Iterator[None]:
    """Opens the device meanwhile, which takes about as long as ORT does to read a model."""
    opener = threading.Thread(target=_load().PumiceOpenDevice, args=(index,))
    opener.start()
    try:
        yield
    finally:
        opener.join()
