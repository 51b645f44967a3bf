"""Compiles models for described devices, and saves their kernels: `generate.py JOBS SHADERS`.

Each of the two checkouts runs its own copy of this script, with its own plugin and device descriptions. So only the
formats of the jobs and of the results have to stay the same between them.
"""

import hashlib
import json
import os
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime_ep_pumice import _library
from onnxruntime_ep_pumice._trace import ALL_VARIANTS, Record, Trace

DEVICES = Path(__file__).parents[1] / "devices"


def virtual_device() -> ort.OrtEpDevice:
    """Under this name the plugin leaves Vulkan alone, and offers a device that compiles but computes nothing."""
    ort.register_execution_provider_library("pumice.debug.virtual", str(_library.PATH))
    return next(device for device in ort.get_ep_devices() if device.ep_vendor == "Pumice")


def made_up_inputs(session: ort.InferenceSession, sizes: dict[str, int]) -> Record:
    """Integers are ones, which are valid as lengths and indices. Floats are zeros, which take no memory until read."""
    inputs = {}
    for value in session.get_inputs():
        shape = [axis if isinstance(axis, int) else sizes.get(axis, 1) for axis in value.shape]
        name = value.type.removeprefix("tensor(").removesuffix(")")
        dtype = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name.upper()))
        inputs[value.name] = np.zeros(shape, dtype) if dtype.kind == "f" else np.ones(shape, dtype)
    return inputs


def save(path: Path, text: str) -> None:
    """Other processes may share the folder, and must never see half a file."""
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def kernel_of(variant: Record, name: str, level: int, shaders: Path) -> Record:
    digest = hashlib.sha256(variant["source"].encode()).hexdigest()[:24]
    if not (path := shaders / f"{digest}.glsl").exists():
        save(path, variant["source"])
    launch = {key: variant[key] for key in ("groups", "scratch_bytes", "counters", "subgroup_size")}
    return {"name": f"{name} [{variant['variant']}]", "shader": digest, "launch": launch | {"level": level}}


def result_of(job: Record, device: ort.OrtEpDevice, shaders: Path) -> Record:
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.add_session_config_entry("pumice.debug.description", (DEVICES / f"{job['device']}.json").read_text())
    options.add_provider_for_devices([device], {"precision": job["precision"]})
    if job["fixed"]:
        for name, size in job["sizes"].items():
            options.add_free_dimension_override_by_name(name, size)
    trace = Trace(options)
    session = ort.InferenceSession(job["model"], options, enable_fallback=False)
    trace.record(sources=True, variants=ALL_VARIANTS if job["all_variants"] else 0)
    session.run(None, dict(np.load(job["inputs"])) if job["inputs"] else made_up_inputs(session, job["sizes"]))

    programs = trace.read()["programs"]
    kernels = []
    for program in programs:
        for dispatch in program["weight_dispatches"] + program["dispatches"]:
            name = ", ".join(dispatch["nodes"])
            for variant in [dispatch, *dispatch.get("variants", [])]:
                kernels.append(kernel_of(variant, name, dispatch["level"], shaders))
    return {"kernels": kernels, "guards": sorted(guard for program in programs for guard in program["guards"])}


def main() -> None:
    jobs, shaders = map(Path, sys.argv[1:])
    device = virtual_device()
    for job in json.loads(jobs.read_text(encoding="utf-8")):
        try:
            result = result_of(job, device, shaders)
        except Exception as error:
            result = {"kernels": [], "guards": [], "error": str(error)}
        save(Path(job["result"]), json.dumps(result))


if __name__ == "__main__":
    main()
