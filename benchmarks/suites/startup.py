"""Measures the time from the start of a process to its first result, without caches and with warm ones.

Each row is one new process (harness/first_result.py), alone on the machine. Its output is then checked against ONNX
Runtime's CPU provider. For "none", `cache_dir` and the shader caches of NVIDIA's and Mesa's drivers are empty folders;
"warm" finds them as that process left them. Other drivers keep their own caches. The model and the libraries are always
in the operating system's file cache. The CPU provider's row shows what Python and ONNX Runtime's loading cost without
a GPU, with its own preparation of the weights. The limits are meant for a GPU.

The phases are: imports, with the interpreter's start; device, which loads the plugin and the driver and lists the GPUs;
session, which opens the GPU and loads the model; and the first run.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from benchmarks.harness.process import in_fresh_process
from benchmarks.harness.provider import CPU, Provider
from benchmarks.harness.reference import ERROR_LIMITS, Expected, expected_outputs
from benchmarks.harness.report import print_table
from benchmarks.models import files
from benchmarks.models.workloads import WORKLOADS, Array, add_workloads_argument, expand_groups

LIMITS_S = {"none": 4.0, "warm": 1.5}  # By the state of the caches, in the order in which they are measured.
DRIVER_CACHE_VARIABLES = ("__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR")
PHASES = ("imports", "device", "session", "first run")
HEADER = ["Seconds", "Provider", "Caches", *PHASES, "total", "limit", "shaders", "error", "Result"]


@dataclass(frozen=True)
class Start:
    phases_s: list[float]
    shaders_compiled: int
    output: Array


def with_external_data(model: Path, copy: Path) -> Path:
    onnx.save(onnx.load(model), copy, save_as_external_data=True, location=f"{copy.name}.data")
    return copy


def compiled(model: Path, precision: str, folder: Path) -> Path:
    output = folder / f"{model.stem}-{precision}.onnx"
    command = ["compile", str(model), "--output", str(output), "--precision", precision, "--option", "cache_dir="]
    subprocess.run([sys.executable, "-m", "onnxruntime_ep_pumice", *command], stdout=subprocess.DEVNULL, check=True)
    return output


def start_process(provider: Provider, workload: str, model: Path, precision: str, folder: Path) -> Start:
    """Everything that the process caches goes into `folder`."""
    inputs, output, driver_cache = folder / "inputs.npz", folder / "output.npy", folder / "driver"
    np.savez(inputs, allow_pickle=False, **WORKLOADS[workload].inputs())
    driver_cache.mkdir(exist_ok=True)
    environment = os.environ | dict.fromkeys(DRIVER_CACHE_VARIABLES, str(driver_cache))
    provider = replace(provider, options=provider.options | {"cache_dir": str(folder / "pumice")})
    for file in model.parent.glob(f"{model.stem}[._]*"):  # With the files beside it, into the file cache.
        file.read_bytes()
    request = {"provider": asdict(provider), "model": str(model), "precision": precision}
    command = [sys.executable, "-m", "benchmarks.harness.first_result", json.dumps(request), str(inputs), str(output)]

    began = time.perf_counter()
    printed = subprocess.run(
        command, cwd=files.REPOSITORY, env=environment, stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    report = json.loads(printed.splitlines()[-1])
    phases_s = np.diff([began, *(report["ends"][phase] for phase in PHASES)]).tolist()
    return Start(phases_s, report["shaders_compiled"], np.load(output))


def measure(provider: Provider, workload: str, model: Path, precision: str, expected: Expected) -> Iterator[list[str]]:
    """The rows of one workload in one precision."""
    with tempfile.TemporaryDirectory() as folder:
        for caches, limit_s in ({"": None} if provider is CPU else LIMITS_S).items():
            case = [workload, f"{provider.name} {precision}", caches]
            try:
                start = start_process(provider, workload, model, precision, Path(folder))
            except subprocess.CalledProcessError:
                yield [*case, *[""] * (len(HEADER) - len(case) - 1), "FAILED"]
                return
            total_s = sum(start.phases_s)
            error = expected.error(start.output)
            passed = error < ERROR_LIMITS[precision] and (limit_s is None or total_s <= limit_s)
            times = [f"{seconds:.2f}" if seconds else "" for seconds in (*start.phases_s, total_s, limit_s)]
            yield [*case, *times, str(start.shaders_compiled), f"{error:.1e}", "ok" if passed else "FAILED"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_workloads_argument(parser, default=["resnet50", "bert-base"])
    parser.add_argument("--precision", nargs="+", choices=ERROR_LIMITS, default=list(ERROR_LIMITS))
    parser.add_argument("--external-data", action="store_true", help="keep the weights in a file that ORT can map")
    parser.add_argument("--compiled", action="store_true", help="give Pumice the result of `pumice compile`")
    Provider.add_arguments(parser)


def main(arguments: argparse.Namespace) -> bool:
    provider = Provider.from_arguments(arguments)
    cases = [(CPU, "fp32"), *((provider, precision) for precision in arguments.precision)]
    outputs = expected_outputs(expand_groups(arguments.workloads))
    # Brings the plugin and the driver into the file cache. It compiles no shader.
    in_fresh_process(provider.find_devices)
    with tempfile.TemporaryDirectory() as folder:
        models = {name: files.filled_model(name) for name in outputs}
        if arguments.external_data:
            models = {name: with_external_data(file, Path(folder) / f"{name}.onnx") for name, file in models.items()}

        def model_for(engine: Provider, name: str, precision: str) -> Path:
            is_compiled = arguments.compiled and engine is not CPU
            return compiled(models[name], precision, Path(folder)) if is_compiled else models[name]

        results = (
            row
            for name in outputs
            for engine, precision in cases
            for row in measure(engine, name, model_for(engine, name, precision), precision, outputs[name])
        )
        rows = print_table(HEADER, results)
    return all(row[-1] == "ok" for row in rows)
