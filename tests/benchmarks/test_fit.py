"""The fit of the GEMM cost model, on timings that are made up from known rates."""

import json

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest
from onnx import TensorProto, helper
from onnxruntime_ep_pumice._trace import ALL_VARIANTS, Trace

from benchmarks.__main__ import main
from benchmarks.tools import fit

DISPATCH_MICROSECONDS = 2.0
SIZES = [(9, 40, 1100), (20, 700, 64), (130, 130, 2100), (600, 48, 300), (900, 1100, 40), (2100, 1300, 90)]


@pytest.fixture(scope="module")
def timings(tmp_path_factory):
    """Each variant takes as long as the library estimates, plus the cost of a dispatch."""
    a, b, y = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, list(axes))
        for n, axes in zip("aby", ["mk", "kn", "mn"], strict=True)
    )
    graph = helper.make_graph([helper.make_node("MatMul", ["a", "b"], ["y"])], "product", [a, b], [y])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    options = ort.SessionOptions()
    options.add_session_config_entry("pumice.debug.device", "many_units")
    trace = Trace(options)
    session = pumice.session(model.SerializeToString(), sess_options=options)
    trace.record(variants=ALL_VARIANTS)
    for m, n, k in SIZES:
        session.run(None, {"a": np.ones((m, k), np.float32), "b": np.ones((k, n), np.float32)})

    problems = [program["dispatches"][0] for program in trace.read()["programs"]]
    for variant in (variant for problem in problems for variant in problem["variants"]):
        variant["microseconds"] = variant["cost"]["estimate"] + DISPATCH_MICROSECONDS
    file = tmp_path_factory.mktemp("fit") / "timings.json"
    file.write_text(json.dumps(problems))
    return file


def test_finds_the_rates_of_the_library_again(timings):
    """That also shows that the script's formula is the library's."""
    problems = fit.read_problems([timings])["simt"]
    assert len(problems) == len(SIZES)
    rates = fit.least_squares_rates(problems)
    for problem in problems:
        np.testing.assert_allclose(fit.estimate(problem, rates), problem.estimates, rtol=1e-3)


def test_rates_of_another_gpu_choose_better_than_the_present_ones(timings):
    problems = fit.read_problems([timings])["simt"]
    known = fit.least_squares_rates(problems)
    other = known | {"fetched_byte": 30 * known["fetched_byte"], "k_tile_latency": known["k_tile_latency"] / 30}
    slow_memory = [fit.Problem(fit.estimate(p, other) + DISPATCH_MICROSECONDS, p.estimates, p.counts) for p in problems]
    rates = fit.fit(slow_memory)
    assert max(fit.loss(problem, problem.estimates) for problem in slow_memory) > 0.1
    assert max(fit.loss(problem, fit.estimate(problem, rates)) for problem in slow_memory) < 0.02


def test_prints_a_table_to_paste(timings, capsys):
    assert main(["fit", str(timings)]) == 0
    printed = capsys.readouterr().out
    assert "Present rates: choices lose 0.0% on average" in printed and "      .multiply_add = " in printed


def test_says_how_to_get_timings(tmp_path, capsys):
    (file := tmp_path / "none.json").write_text("[]")
    assert main(["fit", str(file)]) == 1
    assert "kernels --alternatives" in capsys.readouterr().out
