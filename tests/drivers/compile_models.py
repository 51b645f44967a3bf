"""Compiles models on this process's Vulkan device, and prints a line of JSON on how each came out.

The first line describes the device. docs/gpus.md shows how to run this by hand.
"""

import argparse
import faulthandler
import itertools
import json
import re
import tempfile
from pathlib import Path

import onnx
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
from onnxruntime_ep_pumice import _library
from onnxruntime_ep_pumice._trace import Trace

from tests.drivers.layers import LAYERS
from tools.compare_kernels import models
from tools.compare_kernels.generate import made_up_inputs

HANG_S = 600  # A job that takes longer ends the process. A driver can hang when its shim runs out of memory.


def all_models(folder):
    # That one has a tensor of 9 GiB, which none of these GPUs can hold.
    yield from (model for model in models.built_in(folder) if model.name != "wide_indices")
    for name, graph in LAYERS.items():
        onnx.save(models.with_weights(graph), path := folder / f"{name}.onnx")
        sizes = {axis: int(axis[1:]) for axis in re.findall(r"\b[a-z]\d+\b", graph)}
        yield models.Model(name, path, sizes)


def unfused_attention(dispatches):
    """The Softmax nodes that no attention kernel computes, although a matrix product follows them."""
    fused = {node for dispatch in dispatches if dispatch["family"] == "attention" for node in dispatch["nodes"]}
    nodes = [node for dispatch in dispatches for node in dispatch["nodes"]]
    last_product = max((place for place, node in enumerate(nodes) if node.startswith("MatMul ")), default=0)
    return sorted({node for node in nodes[:last_product] if node.startswith("Softmax ")} - fused)


def compile_model(model, precision, fixed, entries, cache_dir):
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    for key, value in entries:
        options.add_session_config_entry(key, value)
    trace = Trace(options)
    session = pumice.session(
        model.path, model.sizes if fixed else {}, options, precision=precision, cache_dir=cache_dir
    )
    session.run(None, made_up_inputs(session, model.sizes))

    record = trace.read()
    dispatches = [dispatch for program in record["programs"] for dispatch in program["dispatches"]]
    kept_wide = [entry for program in record["programs"] for entry in program["kept_wide"]]
    facts = ("family", "variant", "matrix_units", "register_spills")
    return {
        "declined": [f"{node['op']}: {node['reason']}" for node in record["declined"]],
        "widened": [entry["node"] for entry in kept_wide if "a run" in entry["reason"]],
        "unfused": unfused_attention(dispatches),
        "kernels": [{fact: dispatch[fact] for fact in facts} for dispatch in dispatches],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="models to compile in place of the built-in ones")
    parser.add_argument(
        "-k", default="", metavar="REGEX", help="only the jobs with such a name, as in 'gemm fp16 free'"
    )
    parser.add_argument("--entry", nargs=2, action="append", default=[], metavar=("KEY", "VALUE"), help="of the config")
    parser.add_argument("--cache-dir", type=Path, help="keeps the shaders, and the driver's code for them")
    args = parser.parse_args()

    print(json.dumps(_library.describe_device(0)), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for model in [models.Model(path.stem, path, {}) for path in args.files] or all_models(Path(folder)):
            # Fixed and free sizes have different tiles to choose from.
            for precision, sizes in itertools.product(
                ("fp32", "fp16"), ("fixed", "free") if model.sizes else ["fixed"]
            ):
                if re.search(args.k, job := f"{model.name} {precision} {sizes}"):
                    faulthandler.dump_traceback_later(HANG_S, exit=True)
                    try:
                        outcome = compile_model(model, precision, sizes == "fixed", args.entry, args.cache_dir)
                    except Exception as error:
                        outcome = {"error": str(error)}
                    print(json.dumps({"job": job} | outcome), flush=True)


if __name__ == "__main__":
    main()
