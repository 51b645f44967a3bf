"""Runs a session on tensors of any element type, also those that ONNX Runtime cannot take from NumPy."""

import ctypes
from collections.abc import Mapping

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper

from support.sessions import Array


def to_value(array: Array) -> ort.OrtValue:
    tensor = numpy_helper.from_array(np.asarray(array))
    value = ort.OrtValue.ortvalue_from_shape_and_type(list(tensor.dims), tensor.data_type)
    if tensor.raw_data:
        ctypes.memmove(value.data_ptr(), tensor.raw_data, len(tensor.raw_data))
    return value


def to_array(value: ort.OrtValue) -> Array:
    size = value.tensor_size_in_bytes()
    raw = ctypes.string_at(value.data_ptr(), size) if size else b""
    return numpy_helper.to_array(onnx.TensorProto(dims=value.shape(), data_type=value.element_type(), raw_data=raw))


def run(session: ort.InferenceSession, inputs: Mapping[str, Array]) -> list[Array]:
    values = {name: to_value(array) for name, array in inputs.items()}
    return [to_array(value) for value in session.run_with_ort_values(None, values)]
