"""Pumice on Mesa's drivers for GPUs that this machine lacks: what it finds there, and what their compilers make of its
kernels. Nothing executes. `make test-drivers` runs these, and docs/gpus.md has the same facts for users."""

import re
import subprocess
from typing import NamedTuple

import pytest

from benchmarks.models import files
from tests.benchmarks.tiny_models import model_of
from tests.drivers import sweep
from tests.drivers.faults import compile_on, faults_of
from tools.mesa_drivers.gpus import GPUS, MMA_LAYOUTS, python_on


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


def all_faults(device, *outcomes):
    assert outcomes
    return [f"{outcome['job']} {fault}" for outcome in outcomes for fault in faults_of(outcome, device)]


@pytest.mark.parametrize("gpu", GPUS)
def test_finds_what_the_gpu_has_and_uses_it(gpu):
    device, outcome = compile_on(gpu, "-k", "^gemm fp16 fixed")
    for bound in ("min_subgroup_size", "max_subgroup_size"):
        device[bound] = device[bound] or device["subgroup_size"]  # They are 0 where there is no choice.
    assert Traits(*(device[field] for field in Traits._fields)) == TRAITS[gpu]
    assert device["float16"]
    assert device["min_subgroup_size"] <= device["subgroup_size"] <= device["max_subgroup_size"]
    assert [kernel["matrix_units"] for kernel in outcome["kernels"]] == [TRAITS[gpu].matrix is not None]
    assert outcome["kernels"][0]["variant"].startswith("mma ") == (gpu in MMA_LAYOUTS)


@pytest.mark.parametrize("gpu", GPUS)
def test_models_compile_whole_and_fused_without_spills(gpu):
    if faults := all_faults(*compile_on(gpu)):
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.mark.parametrize("gpu", MMA_LAYOUTS)
def test_so_do_they_if_the_layout_of_the_matrix_units_stays_unknown(gpu):
    assert not all_faults(*compile_on(gpu, "-k", "fp16", "--entry", "pumice.debug.device", "no_mma_layout"))


@pytest.mark.parametrize(
    ("gpu", "strategy"),
    [("polaris", "simt"), ("renoir", "simt_packed"), ("rdna2", "simt_dot"), ("iris_xe", "simt_half")],
)
def test_how_halves_are_multiplied_without_matrix_units(gpu, strategy):
    _, outcome = compile_on(gpu, "-k", "^gemm fp16 fixed")
    assert [kernel["variant"].split()[0] for kernel in outcome["kernels"]] == [strategy]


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


def test_a_spill_is_noticed_in_a_shader_from_the_cache(tmp_path):
    job = ["-k", "^llama_attention_128 fp32 fixed", "--entry", "pumice.debug.device", "architecture=hopper"]
    compiled, cached = (all_faults(*compile_on("iris_xe", *job, "--cache-dir", tmp_path)) for _ in range(2))
    assert any(tmp_path.iterdir()) and compiled and cached == compiled


def test_a_sweep_names_unfused_attention_and_goes_on_where_it_stopped(tmp_path, monkeypatch, capsys):
    """The second product takes the scores transposed, which is no attention that Pumice could fuse."""
    graph = """m (float[64, 32] q, float[32, 64] k, float[64, 32] v) => (float[64, 32] y) {
        s = MatMul(q, k)  p = Softmax(s)  t = Transpose<perm = [ORDER]>(p)  y = MatMul(t, v) }"""
    monkeypatch.setenv(files.FOLDER_VARIABLE, str(tmp_path))
    for name, order in {"minilm": "0, 1", "vit-b16": "1, 0"}.items():
        files.save_stripped(name, model_of(graph.replace("ORDER", order)))
    arguments = ["--gpus", "rdna2", "--precision", "fp16", "--workloads", "minilm"]
    assert sweep.main(arguments) == 0
    assert sweep.main([*arguments, "vit-b16"]) == 1
    monkeypatch.delattr(sweep, "compile_on")
    capsys.readouterr()
    assert sweep.main([*arguments, "vit-b16"]) == 1
    assert re.search(r"minilm fp16: ok.*\n.*vit-b16 fp16: FAULTY.*\n.*unfused.*Softmax", capsys.readouterr().out)
