"""Free dimensions, fixed through `session(dims=...)`."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.sessions import assert_matches_cpu, parse


@pytest.fixture(scope="module")
def source() -> bytes:
    proto = parse("g (float[batch, w, 3] x) => (float[batch, w, 3] y) { y = Relu(x) }")
    batch, width, _ = proto.graph.input[0].type.tensor_type.shape.dim
    batch.denotation = "DATA_BATCH"
    width.dim_param = "Größe"
    return bytes(proto.SerializeToString())


@pytest.mark.smoke
@pytest.mark.parametrize("batch", ["batch", "DATA_BATCH", "data_batch"])
def test_by_name_or_denotation(source: bytes, batch: str) -> None:
    session = pumice.session(source, dims={batch: 2, "Größe": np.int64(5)})
    assert session.get_inputs()[0].shape == [2, 5, 3]
    assert_matches_cpu(session, source, {"x": np.ones((2, 5, 3), np.float32)})


def test_the_other_dimensions_stay_free(source: bytes) -> None:
    assert pumice.session(source, dims={"batch": 1}).get_inputs()[0].shape == [1, "Größe", 3]


def test_fixed_dimensions_are_compiled_with_the_session(source: bytes) -> None:
    session = pumice.session(source, dims={"batch": 7, "Größe": 11})
    before = pumice.stats()
    session.run(None, {"x": np.ones((7, 11, 3), np.float32)})
    for counter in ("shaders_compiled", "programs_built"):
        assert pumice.stats()[counter] == before[counter]


def test_an_unknown_name_lists_the_real_ones(source: bytes, tmp_path: Path) -> None:
    path = tmp_path / "model.onnx"
    path.write_bytes(source)
    for form in (source, path):
        with pytest.raises(ValueError, match=r"'Batch'.*names 'Größe', 'batch' and the denotations 'DATA_BATCH'"):
            pumice.session(form, dims={"Batch": 1})


@pytest.mark.parametrize(("size", "error"), [(-1, ValueError), (2**63, ValueError), (1.5, TypeError), ("2", TypeError)])
def test_a_bad_size(source: bytes, size: Any, error: type[Exception]) -> None:
    with pytest.raises(error, match="'batch'"):
        pumice.session(source, dims={"batch": size})


@pytest.mark.smoke
@pytest.mark.parametrize(("first", "second"), [("batch", "batch"), ("DATA_BATCH", "data_batch")])
def test_reused_options_cannot_take_another_size(source, first, second):
    options = ort.SessionOptions()
    for key in (first, second):
        assert pumice.session(source, {key: 2}, options).get_inputs()[0].shape[0] == 2
    with pytest.raises(ValueError, match=f"already fix '{first}' at 2"):
        pumice.session(source, {second: 3}, options)


@pytest.mark.parametrize(
    ("dims", "message"), [(ort.SessionOptions(), "as sess_options="), ([("batch", 1)], "names"), ({0: 1}, "names")]
)
def test_something_else_in_the_place_of_dims(source, dims, message):
    with pytest.raises(TypeError, match=message):
        pumice.session(source, dims)


def test_onnx_runtime_describes_a_bad_file(source: bytes, tmp_path: Path) -> None:
    with pytest.raises(Exception, match="NO_SUCHFILE"):
        pumice.session(tmp_path / "missing.onnx", dims={"batch": 1})
    with pytest.raises(Exception, match="INVALID_PROTOBUF"):
        pumice.session(source[:40], dims={"batch": 1})
