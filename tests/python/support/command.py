"""Ways to run the `pumice` command, and small models to give it."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import onnxruntime_ep_pumice
import pytest
from onnxruntime_ep_pumice import _cli
from onnxruntime_ep_pumice._cli.job import Job

from support.sessions import parse

IS_INSTALLED = Path(onnxruntime_ep_pumice.__file__).is_relative_to(sys.prefix)
COMMAND = (
    [Path(sysconfig.get_path("scripts"), "pumice")] if IS_INSTALLED else [sys.executable, "-m", "onnxruntime_ep_pumice"]
)


class Result:
    def __init__(self, status, out, err):
        self.status, self.out, self.err = status, out, err

    @property
    def text(self):
        assert self.status == 0, self.out + self.err
        return self.out

    @property
    def json(self):
        assert self.status in (0, 1), self.err
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"JSON has no {name}"))

    @property
    def error(self):
        """The message of a failure, which must be short and plain."""
        lines = [line for line in self.err.splitlines() if not line.startswith("Assuming")]
        assert (self.status, self.out) == (2, ""), self.out + self.err
        assert 1 <= len(lines) <= 2 and lines[0].startswith("pumice: "), self.err
        assert "\x1b" not in self.err and "ONNXRuntimeError" not in self.err
        return lines[0]


def spawn(*arguments, **environment):
    """Runs the command as a user does."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    return Result(done.returncode, done.stdout, done.stderr)


@pytest.fixture
def pumice(tmp_path, monkeypatch, capfd):
    """Runs the command in this process, which is quicker, and in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["pumice", *map(str, arguments)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as exit:
            _cli.main()
        return Result(exit.value.code or 0, *capfd.readouterr())

    yield call
    ort.set_default_logger_severity(2)


def save(text, path="model.onnx", **weights):
    """Saves a graph in ONNX's text syntax. Each node is named after its output."""
    model = parse(text)
    if "com.microsoft" in text:
        model.opset_import.add(domain="com.microsoft", version=1)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    for node in model.graph.node:
        node.name = f"make_{node.output[0]}"
    onnx.save(model, path)
    return path


def plant_fault(monkeypatch, spoil):
    """Stands in for a bug in Pumice: `spoil` may edit the nodes, by name, of each model that Pumice is given."""
    on_pumice = Job.on_pumice

    def faulty(job, part=None, options=None):
        model = onnx.load_from_string(part or job.model.proto.SerializeToString())
        spoil({node.name: node for node in model.graph.node})
        return on_pumice(job, model.SerializeToString(), options)

    monkeypatch.setattr(Job, "on_pumice", faulty)


def weight(*shape, scale=1):
    return scale * np.random.default_rng(shape).standard_normal(shape, np.float32)


W1, W2 = weight(4, 8), weight(8, 3)


def save_layers(path="model.onnx"):
    text = """layers (float[batch, 4] x) => (float[batch, 3] y) {
        hidden = MatMul(x, w1)
        positive = Relu(hidden)
        y = MatMul(positive, w2)
    }"""
    return save(text, path, w1=W1, w2=W2)


def layers(x):
    return np.maximum(x @ W1, 0) @ W2
