"""What a GPU capture and ONNX Runtime's own profile show."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.driver import Driver
from support.graphs import Graph, Weight, on_gpu, whole
from support.sessions import ADD


def classifier() -> tuple[Graph, bytes]:
    g = Graph()
    y = g.Softmax(g.Relu(g.MatMul(whole(40, 96), Weight(whole(96, 48)))))
    for node, name in zip(g.nodes, ["project", "rectify", 'a "quoted\\ name'], strict=True):
        node.name = name
    return g, g.model(y, False)


@pytest.mark.isolated
def test_dispatches_pipelines_and_buffers_carry_the_names_of_nodes(driver: Driver) -> None:
    on_gpu(ADD)  # The device may run a shader of its own as it opens.
    driver.take_trace()
    g, source = classifier()
    on_gpu(source).run(None, g.inputs)
    trace = driver.take_trace()
    calls = [function for function, _ in trace]

    def texts(wanted: str) -> list[str]:
        return [text for function, text in trace if function == wanted]

    for i in (i for i, function in enumerate(calls) if function == "vkCmdDispatch"):
        assert calls[i - 1 : i + 2 : 2] == ["vkCmdBeginDebugUtilsLabelEXT", "vkCmdEndDebugUtilsLabelEXT"]
    for kind in ("vkCmdBeginDebugUtilsLabelEXT", "name of a pipeline"):
        assert all(any(f"node '{node.name}'" in text for text in texts(kind)) for node in g.nodes), texts(kind)
    assert len(texts("name of a pipeline")) == calls.count("vkCreateComputePipelines")
    assert len(texts("name of a buffer")) == calls.count("vkCreateBuffer")
    assert any(text.startswith("weights for MatMul node 'project'") for text in texts("name of a buffer"))


def profile_of(source: bytes, g: Graph, runs: int, directory: Path) -> list[dict[str, Any]]:
    options = ort.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(directory / "profile")
    session = pumice.session(source, sess_options=options)
    for _ in range(runs):
        session.run(None, g.inputs)
    return list(json.loads(Path(session.end_profiling()).read_text()))


@pytest.mark.smoke
def test_kernel_times_appear_in_onnx_runtimes_profile(tmp_path: Path) -> None:
    g, source = classifier()
    events = profile_of(source, g, 3, tmp_path)
    runs = [event for event in events if event["name"] == "model_run"]
    kernels = [event for event in events if event["cat"] == "Kernel"]
    products = [event for event in kernels if "project" in event["name"]]
    assert len(products) == len(runs) == 3
    assert sum("quoted" in event["name"] for event in kernels) == 3
    for product, run in zip(products, runs, strict=True):
        assert run["ts"] <= product["ts"] <= product["ts"] + product["dur"] <= run["ts"] + run["dur"]
        assert int(product["args"]["flops"]) == 2 * 40 * 96 * 48
    assert sum(event["dur"] for event in kernels) > 0


def test_a_gather_moves_only_the_rows_that_it_picks(tmp_path: Path) -> None:
    g = Graph()
    source = g.model(g.Gather(Weight(whole(5000, 64)), np.array([3, 1, 4])), False)
    (kernel,) = (event for event in profile_of(source, g, 1, tmp_path) if event["cat"] == "Kernel")
    assert int(kernel["args"]["bytes"]) == 2 * (3 * 64 * 4) + 3 * 8
