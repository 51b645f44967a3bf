"""The structs and calls of include/pumice/graph.h."""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import POINTER, Structure, c_char_p, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, Self

from onnxruntime_ep_pumice._library import PATH

INVALID_ARGUMENT, UNSUPPORTED, OVERFLOW = 1, 2, 5
MAX_RANK = 8


class Failure(Exception):
    def __init__(self, result: int, message: str) -> None:
        super().__init__(message)
        self.result = result


class Shape(Structure):
    _fields_ = (("rank", c_int32), ("sizes", c_int64 * MAX_RANK))

    @classmethod
    def of(cls, sizes: Sequence[int]) -> Self:
        return cls(len(sizes), tuple(sizes[:MAX_RANK]))

    def as_tuple(self) -> tuple[int, ...]:
        return tuple(self.sizes[: self.rank])


class Attribute(Structure):
    _fields_ = (("name", c_char_p), ("kind", c_int32), ("values", c_void_p), ("count", c_size_t))


class Node(Structure):
    _fields_ = (
        ("op", c_char_p),
        ("inputs", POINTER(c_int32)),
        ("input_count", c_size_t),
        ("attributes", POINTER(Attribute)),
        ("attribute_count", c_size_t),
        ("name", c_char_p),
    )


class ValueInfo(Structure):
    _fields_ = (("type", c_int32), ("shape", Shape), ("free_axes", c_uint32))


class Option(Structure):
    _fields_ = (("name", c_char_p), ("value", c_char_p))


class HostArray(Structure):
    _fields_ = (("data", c_void_p), ("bytes", c_size_t), ("shape", Shape))


class Layout(Structure):
    _fields_ = (("shape", Shape), ("has_strides", c_int32), ("strides", c_int64 * MAX_RANK), ("offset", c_int64))

    @classmethod
    def of(cls, shape: Sequence[int], strides: Sequence[int] = (), offset: int = 0) -> Self:
        return cls(Shape.of(shape), bool(strides), tuple(strides), offset)


class Binding(Structure):
    _fields_ = (("buffer", c_void_p), ("offset", c_uint64), ("size", c_uint64))


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(PATH))
    loaded.PumiceLastError.restype = c_char_p
    return loaded


def call(name: str, *arguments: object) -> None:
    if result := getattr(library(), f"Pumice{name}")(*arguments):
        raise Failure(result, library().PumiceLastError().decode())


def counted(element: Any, values: Sequence[object]) -> tuple[Any, c_size_t]:
    """An array and its length, as two arguments."""
    return (element * len(values))(*values), c_size_t(len(values))


class Handle(c_void_p):
    """Made by a call whose last argument receives it, and released with this object."""

    def __init__(self, kind: str, function: str, *arguments: object) -> None:
        super().__init__()
        self._release = getattr(library(), f"PumiceRelease{kind}")
        call(function, *arguments, ctypes.byref(self))

    def release(self) -> None:
        self._release(self)
        self.value = None

    __del__ = release
