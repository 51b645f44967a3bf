"""Takes the large weights out of an ONNX model, and draws them again from their seeds.

In a stripped model each large weight stands for `scale * noise(seed)`, perhaps transposed. Such a tensor keeps its
name and shape, has the seed in its metadata, and holds only the scale: one number, or one for each row. A weight whose
values matter is rounded to 8 bits instead, and holds a scale for each block of them, then the bytes.
"""

import math
import os
import zlib
from collections.abc import Container, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import external_data_helper, numpy_helper

from benchmarks.models.workloads import Array

LARGE_WEIGHT_ELEMENTS = 2048
EXTERNAL_ALIGNMENT = 65536  # A file can be mapped from such an offset on every system.
STRIP_ROWS = 32


def noise(seed: str, shape: Sequence[int]) -> Array:
    return np.random.default_rng(zlib.crc32(seed.encode())).standard_normal(tuple(shape), dtype=np.float32)


def strip_seeded(model: onnx.ModelProto, parameters: Mapping[str, Array]) -> None:
    """Strips a model exported from `parameters`, each drawn by `noise` from its name. `fill` restores it.

    The exporter renames and transposes weights and folds BatchNorm's gains into them. None of that changes a sign, so
    a weight is recognised by its signs.
    """
    origins = {
        _signs(values.T if transposed else values): (name, transposed)
        for name, values in parameters.items()
        if values.ndim > 1
        for transposed in (True, False)
    }
    for tensor in _large_weights(model):
        values = numpy_helper.to_array(tensor)
        if origin := origins.get(_signs(values)):
            seed, transposed = origin
            rows = values.T if transposed else values
            rows = rows.reshape(len(rows), -1)
            unit = noise(seed, rows.shape)
            scale = np.abs(rows).max(axis=1) / np.abs(unit).max(axis=1)
            if not np.allclose(unit * scale[:, None], rows, rtol=1e-5, atol=0):
                raise ValueError(f"{tensor.name} begins like the parameter {seed}, but is not a multiple of it")
            _replace(tensor, seed, scale[:1] if np.allclose(scale, scale[0], atol=0) else scale, transposed)


def strip_trained(model: onnx.ModelProto, keep: Container[str] = ()) -> None:
    """Strips a model of any origin. `fill` gives each weight outside `keep` new values of the same deviation."""
    for tensor in _large_weights(model):
        if tensor.name in keep:
            _round_to_bytes(tensor)
        else:
            _replace(tensor, tensor.name, numpy_helper.to_array(tensor).std(keepdims=True), transposed=False)


def ancestors(model: onnx.ModelProto, operators: Container[str]) -> set[str]:
    """The names of the tensors that the nodes of those operators depend on."""
    names: set[str] = set()
    for node in reversed(model.graph.node):
        if node.op_type in operators or not names.isdisjoint(node.output):
            names.update(filter(None, node.input))
    return names


def stripped_weights(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    return [tensor for tensor in model.graph.initializer if _recipe(tensor).keys() & {"seed", "rounded"}]


def fill(model: onnx.ModelProto) -> None:
    tensors = stripped_weights(model)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for tensor, values in zip(tensors, pool.map(_values, tensors), strict=True):
            tensor.raw_data = values.tobytes()
            del tensor.metadata_props[:]


def filled_bytes(model: onnx.ModelProto) -> int:
    """How much `fill` would add."""
    return sum(map(_bytes, stripped_weights(model)))


def write_external_data(model: onnx.ModelProto, file: Path) -> None:
    """Writes the weights that `fill` would add, for `link_external_data`."""

    def write(tensor: onnx.TensorProto, offset: int) -> None:
        with file.open("r+b") as stream:
            stream.seek(offset)
            stream.write(_values(tensor).data)

    file.touch()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for job in [pool.submit(write, *place) for place in _external_offsets(model)]:
            job.result()


def link_external_data(model: onnx.ModelProto, location: str) -> None:
    for tensor, offset in _external_offsets(model):
        external_data_helper.set_external_data(tensor, location, offset, _bytes(tensor))
        tensor.ClearField("raw_data")
        del tensor.metadata_props[:]


def _external_offsets(model: onnx.ModelProto) -> Iterator[tuple[onnx.TensorProto, int]]:
    offset = 0
    for tensor in stripped_weights(model):
        yield tensor, offset
        offset += math.ceil(_bytes(tensor) / EXTERNAL_ALIGNMENT) * EXTERNAL_ALIGNMENT


def _recipe(tensor: onnx.TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.metadata_props}


def _bytes(tensor: onnx.TensorProto) -> int:
    return math.prod(tensor.dims) * _dtype(tensor).itemsize


def _dtype(tensor: onnx.TensorProto) -> np.dtype[Any]:
    return onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)


def _values(tensor: onnx.TensorProto) -> Array:
    """Those of a stripped weight, contiguous and in the tensor's order. NumPy lets other threads run meanwhile."""
    recipe = _recipe(tensor)
    if "rounded" in recipe:
        return _widened_bytes(tensor).astype(_dtype(tensor), copy=False)
    transposed = recipe["transposed"] == "True"
    shape = tensor.dims[::-1] if transposed else tensor.dims[:]
    rows = noise(recipe["seed"], (shape[0], math.prod(shape[1:])))
    rows *= np.frombuffer(tensor.raw_data, dtype=np.float32)[:, None]
    values = rows.astype(_dtype(tensor), copy=False).reshape(shape)
    return _transposed(values) if transposed else values


def _transposed(values: Array) -> Array:
    """In strips that fit in the cache, which is several times as fast as NumPy's own copy."""
    result = np.empty(values.shape[::-1], values.dtype)
    for start in range(0, len(values), STRIP_ROWS):
        result[..., start : start + STRIP_ROWS] = values[start : start + STRIP_ROWS].T
    return result


def _large_weights(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for tensor in model.graph.initializer:
        is_matrix = tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) > 1
        if is_matrix and math.prod(tensor.dims) >= LARGE_WEIGHT_ELEMENTS:
            yield tensor


def _signs(values: Array) -> tuple[int, bytes]:
    """With the size, since the exporter may keep just the first rows of a table of positions."""
    return values.size, np.signbit(values.flat[:128]).tobytes()


def _replace(tensor: onnx.TensorProto, seed: str, scale: Array, transposed: bool) -> None:
    tensor.ClearField("float_data")
    tensor.raw_data = scale.astype(np.float32).tobytes()
    tensor.metadata_props.add(key="seed", value=seed)
    tensor.metadata_props.add(key="transposed", value=str(transposed))


def _round_to_bytes(tensor: onnx.TensorProto) -> None:
    blocks = numpy_helper.to_array(tensor).reshape(-1, _block_size(tensor))
    scales = np.maximum(np.abs(blocks).max(axis=1, keepdims=True) / 127, np.finfo(np.float32).tiny)
    tensor.ClearField("float_data")
    tensor.raw_data = scales.tobytes() + np.rint(blocks / scales).astype(np.int8).tobytes()
    tensor.metadata_props.add(key="rounded")


def _widened_bytes(tensor: onnx.TensorProto) -> Array:
    scales = np.frombuffer(tensor.raw_data, np.float32, math.prod(tensor.dims) // _block_size(tensor))
    blocks = np.frombuffer(tensor.raw_data, np.int8, offset=scales.nbytes).reshape(len(scales), -1)
    values: Array = blocks * scales[:, None]
    return values


def _block_size(tensor: onnx.TensorProto) -> int:
    return math.gcd(math.prod(tensor.dims), 128)
