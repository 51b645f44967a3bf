"""Fixes a model's free dimensions.

ONNX Runtime ignores an override that matches nothing, so the names are checked against the model first. Its inputs are
read straight from the protobuf encoding, so as to skip over the weights.
"""

import contextlib
import mmap
import operator
import struct
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, SupportsIndex

import onnxruntime as ort

from . import _ort_format

# Field numbers in onnx.proto: ModelProto.graph.input.type.tensor_type.shape.dim, and that message's two labels.
_DIMENSION = (7, 11, 2, 1, 2, 1)
_NAME = 2
_DENOTATION = 3

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5

# ORT describes these better.
_BAD_FILE = (OSError, ValueError, IndexError, struct.error)


class Label(NamedTuple):
    """How ORT finds a dimension."""

    text: str
    is_denotation: bool


# ORT cannot list or remove an override, and given a second one for a dimension it keeps the first without a word.
_overrides: weakref.WeakKeyDictionary[ort.SessionOptions, dict[Label, int]] = weakref.WeakKeyDictionary()


def resolve(model: str | bytes, dims: Mapping[str, SupportsIndex]) -> dict[Label, int]:
    """Checks `dims`. A key is a dimension's name or, in any letter case, its denotation."""
    sizes = checked_sizes(dims)
    if not sizes:
        return {}
    try:
        names, denotations = _labels(model)
    except _BAD_FILE:
        names, denotations = set(sizes), set()
    spellings = {denotation.lower(): denotation for denotation in denotations}

    def label(key: str) -> Label:
        if key in names:
            return Label(key, is_denotation=False)
        if key.lower() in spellings:
            return Label(spellings[key.lower()], is_denotation=True)
        raise ValueError(f"the model has no free dimension {key!r}; {_describe(names, denotations)}")

    return {label(key): size for key, size in sizes.items()}


def override(options: ort.SessionOptions, sizes: Mapping[Label, int]) -> None:
    earlier = _overrides.setdefault(options, {})
    for label, size in sizes.items():
        if earlier.get(label, size) != size:
            raise ValueError(
                f"these SessionOptions already fix {label.text!r} at {earlier[label]}; "
                f"the size {size} needs SessionOptions of its own"
            )
    for label, size in sizes.items():
        if label.is_denotation:
            options.add_free_dimension_override_by_denotation(label.text, size)
        else:
            options.add_free_dimension_override_by_name(label.text, size)
    earlier.update(sizes)


def applied(model: str | bytes, options: ort.SessionOptions) -> str | bytes:
    """The model to open with `options`. One in ORT's own format has the overrides written into it."""
    if overrides := _overrides.get(options):
        with contextlib.suppress(*_BAD_FILE), _contents(model) as data:
            sizes = {
                axis: overrides[label]
                for axis in (_ort_format.dimensions(data) if _ort_format.is_ort_format(data) else ())
                for label in (Label(axis.denotation, is_denotation=True), Label(axis.name, is_denotation=False))
                if label in overrides
            }
            if sizes:
                return _ort_format.with_sizes(data, sizes)
    return model


def checked_sizes(dims: Mapping[str, SupportsIndex]) -> dict[str, int]:
    if not isinstance(dims, Mapping) or not all(isinstance(key, str) for key in dims):
        # InferenceSession takes its options second, where `session` takes `dims`.
        hint = "; pass SessionOptions as sess_options=" if isinstance(dims, ort.SessionOptions) else ""
        raise TypeError(f"dims must map names to sizes, as {{'batch': 1}} does{hint}")
    return {key: _checked_size(key, size) for key, size in dims.items()}


def _checked_size(key: str, size: SupportsIndex) -> int:
    if isinstance(size, bool) or not isinstance(size, SupportsIndex):
        raise TypeError(f"the size of dimension {key!r} must be an integer, not {size!r}")
    if not 0 <= operator.index(size) < 2**63:
        raise ValueError(f"dimension {key!r} cannot have the size {size}")
    return operator.index(size)


def _describe(names: set[str], denotations: set[str]) -> str:
    kinds = {"names": names, "denotations": denotations}
    lists = [f"the {kind} {', '.join(map(repr, sorted(labels)))}" for kind, labels in kinds.items() if labels]
    return f"its inputs have {' and '.join(lists) or 'no named dimension'}"


def _labels(model: str | bytes) -> tuple[set[str], set[str]]:
    """The names and the denotations of the inputs' dimensions."""
    with _contents(model) as data:
        if _ort_format.is_ort_format(data):
            axes = list(_ort_format.dimensions(data))
            return {axis.name for axis in axes} - {""}, {axis.denotation for axis in axes} - {""}

        def read(field: int) -> set[str]:
            return {data[part].decode() for part in _find(data, slice(0, len(data)), (*_DIMENSION, field))} - {""}

        return read(_NAME), read(_DENOTATION)


@contextlib.contextmanager
def _contents(model: str | bytes) -> Iterator[bytes | mmap.mmap]:
    if isinstance(model, bytes):
        yield model
    else:
        with Path(model).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield data


def _find(data: bytes | mmap.mmap, message: slice, path: Sequence[int]) -> Iterator[slice]:
    """Where the fields lie that `path` leads to from `message`."""
    if not path:
        yield message
        return
    position = message.start
    while position < message.stop:
        tag, position = _varint(data, position)
        field, encoding = divmod(tag, 8)
        if encoding == _DELIMITED:
            size, position = _varint(data, position)
            if field == path[0]:
                yield from _find(data, slice(position, position + size), path[1:])
            position += size
        elif encoding == _VARINT:
            _, position = _varint(data, position)
        elif encoding in (_FIXED32, _FIXED64):
            position += 4 if encoding == _FIXED32 else 8
        else:
            raise ValueError("not a protobuf")
    if position != message.stop:
        raise ValueError("a truncated protobuf")


def _varint(data: bytes | mmap.mmap, start: int) -> tuple[int, int]:
    """A number, and the position after it."""
    value = 0
    for i in range(10):
        value |= (data[start + i] & 0x7F) << (7 * i)
        if data[start + i] < 0x80:
            return value, start + i + 1
    raise ValueError("not a protobuf")
