"""ONNX's own cases, read from the onnx package. Pumice may decline one, but what it claims must be right."""

import functools
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from graph_support import on_gpu
from onnx import numpy_helper
from onnx.backend.test.case import node
from onnx.backend.test.case.test_case import TestCase as OnnxCase

# A row of a registry starts with the operator's name and first version.
REGISTERED = sorted(
    name
    for source in (Path(__file__).parents[2] / "src" / "ops").glob("*.cc")
    for name in re.findall(r'\{"([A-Z]\w+)", \d+, k', source.read_text())
)
assert {"Abs", "Conv", "If", "ReduceSum"} <= set(REGISTERED)
NEWEST_OPSET = 26
# onnx 1.24 counts the part of a window that lies beyond the padding. Pumice, like the CPU provider, does not.
DISPUTED = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}


@functools.cache
def all_cases() -> list[OnnxCase]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return node.collect_testcases(None)


def is_plain_tensor(value: onnx.ValueInfoProto) -> bool:
    return value.type.tensor_type.elem_type in {*range(1, 8), *range(9, 14)}


def as_array(value: object) -> np.ndarray:
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def open_if_claimed(model: onnx.ModelProto) -> ort.InferenceSession | None:
    # The onnx package may be newer than ONNX Runtime. Most of its cases are valid in older opsets too.
    model.ir_version = min(model.ir_version, 10)
    for opset in model.opset_import:
        opset.version = min(opset.version, NEWEST_OPSET)
    try:
        return on_gpu(model.SerializeToString())
    except Exception as error:
        if re.search("fallback to CPU EP has been explicitly disabled|INVALID_GRAPH|ShapeInferenceError", str(error)):
            return None
        raise


@pytest.mark.parametrize("op", REGISTERED)
def test_operator(op: str) -> None:
    ran = 0
    for case in all_cases():
        graph = case.model.graph
        if [n.op_type for n in graph.node] != [op] or not all(map(is_plain_tensor, [*graph.input, *graph.output])):
            continue
        session = None if case.name in DISPUTED else open_if_claimed(case.model)
        if session is None:
            continue
        for inputs, outputs in case.data_sets:
            feeds = {value.name: as_array(array) for value, array in zip(graph.input, inputs, strict=True)}
            for actual, expected in zip(session.run(None, feeds), map(as_array, outputs), strict=True):
                if expected.dtype.kind == "f":
                    # ONNX's default of 1e-7 is less than the rounding of a sum of terms near 1 that cancel.
                    atol = max(case.atol, 4 * np.finfo(expected.dtype).eps)
                    np.testing.assert_allclose(actual, expected, case.rtol, atol, err_msg=case.name, strict=True)
                else:
                    np.testing.assert_array_equal(actual, expected, err_msg=case.name, strict=True)
        ran += 1
    assert ran > 0


def test_the_docs_list_the_registered_operators() -> None:
    page = (Path(__file__).parents[2] / "docs" / "operators.md").read_text()
    rows = page.split("|---|---|\n")[1].split("\n\n")[0].splitlines()
    assert sorted(name for row in rows for name in row.split("|")[2].strip().split(", ")) == REGISTERED
