"""ONNX's own operator cases, read from the onnx package."""

import functools
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper
from onnx.backend.test.case import node
from onnx.backend.test.case.test_case import TestCase as OnnxCase

from support import any_type

NEWEST_OPSET = 28
OUT_OF_SCOPE = {"Loop", "Scan", "SequenceMap", "ImageDecoder", "Bernoulli", "RandomUniformLike"}


def has_plain_tensors(graph: onnx.GraphProto) -> bool:
    types = {value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]}
    return not types & {onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING}


def nodes_in(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for each in graph.node:
        yield each
        for attribute in each.attribute:
            yield from nodes_in(attribute.g)


def is_in_scope(case: OnnxCase) -> bool:
    """Leaves out sequences, strings, other domains, random draws, image decoding, Loop and Scan."""
    draws = case.name.startswith("test_training_dropout") and "zero_ratio" not in case.name
    foreign = any(n.op_type in OUT_OF_SCOPE or n.domain for n in nodes_in(case.model.graph))
    return has_plain_tensors(case.model.graph) and not foreign and not draws


@functools.cache
def collect() -> list[OnnxCase]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sorted(filter(is_in_scope, node.collect_testcases(None)), key=lambda case: case.name)


def is_too_new(case: OnnxCase) -> bool:
    """The onnx package may be newer than ONNX Runtime. Most such cases hold in the older opset too."""
    return any(opset.version > NEWEST_OPSET for opset in case.model.opset_import)


def source_of(case: OnnxCase) -> bytes:
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    model.ir_version = min(model.ir_version, 13)
    for opset in model.opset_import:
        opset.version = min(opset.version, NEWEST_OPSET)
    return bytes(model.SerializeToString())


def as_array(value: object) -> np.ndarray:
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def sample() -> list[OnnxCase]:
    """The first case of each operator that Pumice has."""
    listed = set(re.findall(r"^\| (\w+) ", (Path(__file__).parents[3] / "docs/operators.md").read_text("utf-8"), re.M))
    firsts: dict[str, OnnxCase] = {}
    for case in collect():
        (only, *others) = case.model.graph.node
        if not others and only.op_type in listed and not is_too_new(case) and case.model.opset_import[0].version >= 7:
            firsts.setdefault(only.op_type, case)
    return list(firsts.values())


def arrays_of(case: OnnxCase, data_set: int = 0) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
    inputs, outputs = case.data_sets[data_set]
    feeds = {value.name: as_array(array) for value, array in zip(case.model.graph.input, inputs, strict=True)}
    return feeds, list(map(as_array, outputs))


def compare(case: OnnxCase, results: list[np.ndarray], outputs: list[np.ndarray]) -> None:
    for actual, expected in zip(results, outputs, strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), case.name
        if "float" not in expected.dtype.name:
            np.testing.assert_array_equal(actual, expected, case.name)
            continue
        # ONNX's default of 1e-7 is less than the rounding of a sum of terms near 1 that cancel.
        atol = max(case.atol, 4 * np.finfo(expected.dtype).eps) if expected.dtype.name[5:].isdigit() else case.atol
        # ONNX's own runner allows bfloat16 two units in the last place.
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        np.testing.assert_allclose(
            actual.astype(np.float64), expected.astype(np.float64), rtol, atol, err_msg=case.name
        )


def check(case: OnnxCase, open_session: Callable[[bytes], ort.InferenceSession]) -> None:
    session = open_session(source_of(case))
    for data_set in range(len(case.data_sets)):
        feeds, expected = arrays_of(case, data_set)
        compare(case, any_type.run(session, feeds), expected)


def failure_of(case: OnnxCase, open_session: Callable[[bytes], ort.InferenceSession]) -> Exception | None:
    try:
        check(case, open_session)
    except Exception as error:
        return error
    return None


def is_declined(error: Exception) -> bool:
    return bool(re.search("fallback to CPU EP has been explicitly disabled|NOT_IMPLEMENTED", str(error)))
