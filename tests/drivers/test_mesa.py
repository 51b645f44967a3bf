"""Pumice on Mesa's drivers for GPUs that this machine lacks: what it finds there, and what their compilers make of its
kernels. Nothing executes. `make test-drivers` runs these, and docs/gpus.md has the same facts for users."""

import json
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from tools.mesa_drivers.gpus import GPUS, python_on


class Traits(NamedTuple):
    architecture: str
    min_subgroup_size: int
    max_subgroup_size: int
    float16_arithmetic: bool
    matrix: list[int] | None


TRAITS = {
    "polaris": Traits("gcn", 64, 64, False, None),
    "renoir": Traits("gcn", 64, 64, True, None),
    "rdna2": Traits("rdna2", 32, 64, True, None),
    "rdna3": Traits("rdna3", 32, 64, True, [16, 16, 16]),
    "rdna4": Traits("rdna4", 32, 64, True, [16, 16, 16]),
    "iris_xe": Traits("xe_lp", 8, 32, True, None),
    "arc_a": Traits("xe_hpg", 8, 32, True, None),
    "battlemage": Traits("xe2", 16, 32, True, [8, 16, 16]),
    "pascal": Traits("geforce", 32, 32, False, None),
    "ampere": Traits("geforce", 32, 32, True, [16, 16, 16]),
    "m1": Traits("apple", 32, 32, True, None),
}

# No GPU fuses attention with heads of over 128 channels.
TOO_WIDE_TO_FUSE = {"unet_attention_160", "autoencoder_attention_512"}


def compile_on(gpu, *arguments):
    """The device's description, and the outcome of each job. A process can load only one shim."""
    command, environment = python_on(gpu, "-m", "tests.drivers.compile_models", *arguments)
    done = subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, f"after {done.stdout[-500:]}\n{done.stderr[-3000:]}"
    # Some shims print too.
    device, *outcomes = (json.loads(line) for line in done.stdout.splitlines() if line.startswith("{"))
    assert outcomes
    return device, outcomes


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
    if "attention" in model and model not in TOO_WIDE_TO_FUSE and ("attention" not in families or "gemm" in families):
        yield "leaves attention unfused"


def all_faults(device, outcomes):
    return [f"{outcome['job']} {fault}" for outcome in outcomes for fault in faults_of(outcome, device)]


@pytest.mark.parametrize("gpu", GPUS)
def test_finds_what_the_gpu_has_and_uses_it(gpu):
    device, [outcome] = compile_on(gpu, "-k", "^gemm fp16 fixed")
    for bound in ("min_subgroup_size", "max_subgroup_size"):
        device[bound] = device[bound] or device["subgroup_size"]  # They are 0 where there is no choice.
    assert Traits(*(device[field] for field in Traits._fields)) == TRAITS[gpu]
    assert device["float16"]
    assert device["min_subgroup_size"] <= device["subgroup_size"] <= device["max_subgroup_size"]
    assert [kernel["matrix_units"] for kernel in outcome["kernels"]] == [TRAITS[gpu].matrix is not None]


@pytest.mark.parametrize("gpu", GPUS)
def test_models_compile_whole_and_fused_without_spills(gpu):
    if faults := all_faults(*compile_on(gpu)):
        pytest.fail("\n".join(faults), pytrace=False)


def test_full_video_memory_is_an_error():
    """RADV itself would go on in host memory."""
    script = """if True:
        import numpy, onnxruntime, onnxruntime_ep_pumice
        onnxruntime_ep_pumice.register()
        held = []
        while len(held) < 8:
            held.append(onnxruntime.OrtValue.ortvalue_from_shape_and_type([100 << 20], numpy.uint8, "gpu", 0, 0))
        assert 200 << 20 <= onnxruntime_ep_pumice.stats()["device_bytes"] <= 512 << 20
    """
    command, environment = python_on("rdna2", "-c", script)
    done = subprocess.run(command, env=environment | {"override_vram_size": "512"}, capture_output=True, text=True)
    assert done.returncode == 0 and "out of memory on" in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("gpu", "job", "restriction", "fault"),
    [
        ("iris_xe", "llama_attention_128 fp32 fixed", "architecture=hopper", "spills"),
        ("m1", "llama_attention_128 fp32 fixed", "architecture=hopper", "spills"),
        ("rdna2", "attention_causal fp32 fixed", "no_subgroups", "leaves attention unfused"),
        ("rdna2", "gemm_float16 fp32 fixed", "no_storage16", "declines MatMul"),
    ],
)
def test_a_fault_is_noticed(gpu, job, restriction, fault):
    faults = all_faults(*compile_on(gpu, "-k", f"^{job}", "--entry", "pumice.debug.device", restriction))
    assert any(fault in found for found in faults), faults
