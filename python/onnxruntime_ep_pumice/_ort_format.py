"""Reads and fixes the dimensions of a model in ONNX Runtime's own format, a FlatBuffer, where ORT ignores overrides."""

import mmap
import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

Buffer = bytes | mmap.mmap

# Field numbers in ORT's schema, ort.fbs.
_SESSION_MODEL, _MODEL_GRAPH = 1, 7
_GRAPH_VALUES, _GRAPH_INPUTS = 1, 5
_VALUE_NAME, _VALUE_TYPE = 0, 2
_TYPE_KIND, _TYPE_VALUE, _TENSOR_SHAPE, _SHAPE_DIMENSIONS = 1, 2, 1, 0
_DIMENSION_SIZE, _DIMENSION_DENOTATION, _SIZE_NAME = 0, 1, 2
_KIND_TENSOR, _KIND_NUMBER = 1, 1


class Dimension(NamedTuple):
    """An axis of an input. Either label may be empty."""

    name: str
    denotation: str
    size_field: int  # Where the offset of its size lies.


def is_ort_format(data: Buffer) -> bool:
    return data[4:8] == b"ORTM"


def dimensions(data: Buffer) -> Iterator[Dimension]:
    """Raises ValueError or struct.error for a damaged file."""
    graph = _child(data, _follow(data, 0), _SESSION_MODEL, _MODEL_GRAPH)
    inputs = {_text(data, name) for name in _elements(data, _child(data, graph, _GRAPH_INPUTS))}
    for value in _elements(data, _child(data, graph, _GRAPH_VALUES)):
        value_type = _child(data, value, _VALUE_TYPE)
        kind = _field(data, value_type, _TYPE_KIND)
        if _text(data, _child(data, value, _VALUE_NAME)) not in inputs or not kind or data[kind] != _KIND_TENSOR:
            continue
        for axis in _elements(data, _child(data, value_type, _TYPE_VALUE, _TENSOR_SHAPE, _SHAPE_DIMENSIONS)):
            if size_field := _field(data, axis, _DIMENSION_SIZE):
                name = _text(data, _child(data, axis, _DIMENSION_SIZE, _SIZE_NAME))
                yield Dimension(name, _text(data, _child(data, axis, _DIMENSION_DENOTATION)), size_field)


def with_sizes(data: Buffer, sizes: Mapping[Dimension, int]) -> bytes:
    """A copy of the model. Offsets point forwards, so each new size can go at the end."""
    result = bytearray(data)
    result += bytes(-len(result) % 8)
    for dimension, size in sizes.items():
        # A vtable of two fields, and then its table: the way back to the vtable, the kind and the number.
        result += struct.pack("<4H", 8, 16, 4, 8)
        struct.pack_into("<I", result, dimension.size_field, len(result) - dimension.size_field)
        result += struct.pack("<ib3xq", 8, _KIND_NUMBER, size)
    return bytes(result)


# These take and give positions in the buffer, with 0 for what is absent.


def _read(data: Buffer, code: str, position: int) -> int:
    return int(struct.unpack_from(f"<{code}", data, position)[0])


def _follow(data: Buffer, position: int) -> int:
    return position + _read(data, "I", position)


def _field(data: Buffer, table: int, number: int) -> int:
    if not table:
        return 0
    vtable, entry = table - _read(data, "i", table), 4 + 2 * number
    offset = _read(data, "H", vtable + entry) if entry < _read(data, "H", vtable) else 0
    return offset and table + offset


def _child(data: Buffer, table: int, *path: int) -> int:
    for number in path:
        field = _field(data, table, number)
        table = field and _follow(data, field)
    return table


def _elements(data: Buffer, vector: int) -> Iterator[int]:
    for i in range(vector and _read(data, "I", vector)):
        yield _follow(data, vector + 4 + 4 * i)


def _text(data: Buffer, string: int) -> str:
    return data[string + 4 : string + 4 + _read(data, "I", string)].decode() if string else ""
