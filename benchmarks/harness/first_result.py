"""The process that `startup` times. Like an application, it imports only NumPy, ONNX Runtime and the plugin.

Its arguments are a JSON request, the file of inputs, and a file for the output. It prints when each phase ended, by a
clock that all processes share.
"""

import importlib
import json
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.harness.provider import Provider


def main() -> None:
    request, inputs_file, output_file = json.loads(sys.argv[1]), sys.argv[2], sys.argv[3]
    provider = Provider(**request["provider"])
    if provider.name == "pumice":
        importlib.import_module("onnxruntime_ep_pumice")
    ends = {"imports": time.perf_counter()}
    provider.find_devices()
    ends["device"] = time.perf_counter()
    session = provider.open(Path(request["model"]), request["precision"])
    ends["session"] = time.perf_counter()
    output = session.run(None, dict(np.load(inputs_file)))[0]
    ends["first run"] = time.perf_counter()

    np.save(output_file, output)
    print(json.dumps({"ends": ends, "shaders_compiled": provider.stats()["shaders_compiled"]}))


if __name__ == "__main__":
    main()
