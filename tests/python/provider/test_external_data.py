"""Weights that a model keeps in files of their own."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime_ep_pumice as pumice
import pytest

from support.graphs import counting
from support.sessions import CPU_ONLY, parse

X, OUTER, INNER = counting(600), 2 * counting(600), 3 * counting(600)


def save_branching_model(directory: Path, last_in_else: str = "Relu") -> Path:
    proto = parse(f"""g (bool c, float[600] x) => (float[600] y) {{
        y = If(c) <then_branch = t () => (float[600] a) {{ s = Add(x, outer) a = Add(s, inner) }},
                   else_branch = e () => (float[600] b) {{ d = Sub(outer, x) b = {last_in_else}(d) }}>
    }}""")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(OUTER, "outer"))
    proto.graph.node[0].attribute[0].g.initializer.append(onnx.numpy_helper.from_array(INNER, "inner"))
    onnx.save(proto, directory / "model.onnx", save_as_external_data=True, location="weights.bin")
    assert (directory / "weights.bin").stat().st_size == OUTER.nbytes + INNER.nbytes
    return directory / "model.onnx"


@pytest.mark.smoke
@pytest.mark.parametrize(("op", "otherwise"), [("Relu", X), (CPU_ONLY, np.sign(X))], ids=["fused", "declined"])
def test_a_branch_reads_its_own_and_those_of_the_graph_around_it(
    op: str, otherwise: np.ndarray, tmp_path: Path
) -> None:
    session = pumice.session(save_branching_model(tmp_path, op))
    for condition, expected in ((True, 6 * X), (False, otherwise)):
        np.testing.assert_array_equal(session.run(None, {"c": np.array(condition), "x": X})[0], expected)


@pytest.mark.parametrize("size", [None, 0, 100, OUTER.nbytes + 100])
def test_a_missing_or_truncated_file_is_an_error(size: int | None, tmp_path: Path) -> None:
    path, weights = save_branching_model(tmp_path), tmp_path / "weights.bin"
    if size is None:
        weights.unlink()
    else:
        weights.write_bytes(weights.read_bytes()[:size])
    with pytest.raises(Exception, match=r"(?i)external|weights\.bin"):
        pumice.session(path)
