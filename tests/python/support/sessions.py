"""Small models, and ways to watch what the provider does with them."""

import os
import subprocess
import sys
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
import onnx.parser
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
from onnxruntime_ep_pumice._trace import Trace

from support.devices import apply_current_device

Array = npt.NDArray[Any]

# Binarizer stands for an operator that Pumice lacks: it maps floats to floats, and its domain is out of scope.
CPU_ONLY = "ai.onnx.ml.Binarizer"


def parse(text: str) -> onnx.ModelProto:
    """A model from a graph, and any functions after it, in ONNX's text syntax."""
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3, "local": 1]>\n{text}')


def model(text: str) -> bytes:
    return bytes(parse(text).SerializeToString())


ADD = model("add (float[n] a, float[n] b) => (float[n] sum) { sum = Add(a, b) }")


def floats(*values: float) -> Array:
    return np.array(values, np.float32)


def gpu_only() -> ort.SessionOptions:
    """Options under which a session fails to open if any node is left to the CPU. They select the test's device."""
    options = ort.SessionOptions()
    apply_current_device(options)
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return options


def recording() -> ort.SessionOptions:
    """Options that `partitions` needs."""
    options = ort.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return options


def partitions(session: ort.InferenceSession) -> list[list[str]]:
    """The operators in each of Pumice's partitions, sorted."""
    return sorted(
        sorted(node.op_type for node in subgraph.get_nodes())
        for subgraph in session.get_provider_graph_assignment_info()
        if subgraph.ep_name == pumice.get_ep_name()
    )


def traced(
    source: bytes, options: ort.SessionOptions | None = None, **settings: str
) -> tuple[ort.InferenceSession, Trace]:
    options = options or ort.SessionOptions()
    trace = Trace(options)
    return pumice.session(source, sess_options=options, **settings), trace


def assert_matches_cpu(session: ort.InferenceSession, source: str | bytes, inputs: Mapping[str, Array]) -> None:
    expected = ort.InferenceSession(source, providers=["CPUExecutionProvider"]).run(None, inputs)
    # From the second run with the same shapes, ORT places its tensors inside one allocation.
    for _ in range(3):
        for actual, wanted in zip(session.run(None, inputs), expected, strict=True):
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-6, strict=True)
            else:
                np.testing.assert_array_equal(actual, wanted, strict=True)


def run_script(code: str, *, unset: Sequence[str] = (), **environment: str) -> subprocess.CompletedProcess[str]:
    """Runs code in a new process, which must exit cleanly. It can use `np`, `ort`, `pumice` and `ADD`."""
    prelude = f"import numpy as np, onnxruntime as ort, onnxruntime_ep_pumice as pumice\nADD = {ADD!r}\n"
    result = subprocess.run(
        [sys.executable, "-c", prelude + textwrap.dedent(code)],
        env={key: value for key, value in os.environ.items() if key not in unset} | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, f"exit status {result.returncode}\n{result.stdout}{result.stderr}"
    return result
