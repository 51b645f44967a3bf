"""Runs compile_models.py on one of Mesa's drivers, and finds the faults in what it prints."""

import json
import subprocess
import tempfile
from pathlib import Path

from tools.mesa_drivers.gpus import python_on


class Crash(Exception):
    pass


def compile_on(gpu, *arguments):
    """Yields the device's description, and then the outcome of each job. A process can load only one shim."""
    command, environment = python_on(gpu, "-m", "tests.drivers.compile_models", *arguments)
    with tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(
            command, env=environment, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, stderr=errors, text=True
        ) as process:
            yield from (json.loads(line) for line in process.stdout if line.startswith("{"))  # Some shims print too.
        if process.returncode != 0:
            errors.seek(0)
            raise Crash(f"ended with status {process.returncode}: {errors.read()[-3000:]}")


def faults_of(outcome, device):
    if "error" in outcome:
        yield f"fails: {outcome['error']}"
        return
    for node in outcome["declined"]:
        if device["float64"] or "float64" not in node:
            yield f"declines {node}"
    for node in outcome["widened"]:
        yield f"read back an overflow at {node}, so its fp16 kernels went unseen"
    for kernel in outcome["kernels"]:
        if kernel["register_spills"]:
            yield f"spills {kernel['register_spills']} in {kernel['family']} [{kernel['variant']}]"
    model = outcome["job"].split()[0]
    families = {kernel["family"] for kernel in outcome["kernels"]}
    is_unfused_layer = "attention" in model and ("attention" not in families or "gemm" in families)
    if outcome["unfused"] or is_unfused_layer:
        yield " at ".join(["leaves attention unfused", *outcome["unfused"][:1]])
