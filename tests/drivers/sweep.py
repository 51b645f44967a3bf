"""Opens the benchmarks' workloads whole on Mesa's drivers, and lists spills, declined nodes and unfused attention.

It needs `make test-drivers` to have fetched the drivers, and `python -m benchmarks export`. Each outcome is saved as it
comes, and is not computed again for the same plugin and model, so an interrupted sweep goes on where it stopped.
Shaders are kept too, so after a change only those that differ are compiled.

A shim has at most 4 GiB, whatever the GPU has, so the largest workloads can fail here for lack of memory.
"""

import argparse
import itertools
import json
import os
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from onnxruntime_ep_pumice import _library

from benchmarks.models import files
from benchmarks.models.workloads import add_workloads_argument, expand_groups
from tests.drivers.faults import Crash, compile_on, faults_of
from tools.mesa_drivers.gpus import GPUS


def outcomes_on(gpu, precision, models, cache):
    """Yields the device and an outcome for each model. They share a process, unless one of them fails."""
    left = list(models)
    while left:
        try:
            records = compile_on(gpu, *left, "-k", f" {precision} ", "--cache-dir", cache)
            device = next(records)
            for is_later, outcome in enumerate(records):
                # A shim never reuses its memory, so an error counts only in a fresh process.
                if "error" in outcome and is_later:
                    break
                left.pop(0)
                yield device, outcome
        except Crash as crash:
            if not left:
                raise
            yield None, {"job": left.pop(0).stem, "error": str(crash)}


def sweep(gpu, precision, models, folder, plugin):
    """Returns how many of the workloads have a fault."""
    saved = {name: folder / gpu / plugin / f"{model.stem}-{precision}.json" for name, model in models.items()}
    fresh = outcomes_on(gpu, precision, [models[name] for name in models if not saved[name].exists()], folder / gpu)
    faulty = 0
    for name, file in saved.items():
        began = time.monotonic()
        device, outcome = json.loads(file.read_text()) if file.exists() else next(fresh)
        if "error" not in outcome:  # That may have been the machine's fault, so it is tried again.
            files.cached(file, lambda draft, record=(device, outcome): draft.write_text(json.dumps(record)))
        faults = Counter(faults_of(outcome, device))
        lines = [f"{gpu} {name} {precision}: {'FAULTY' if faults else 'ok'}, {time.monotonic() - began:.1f} s\n"]
        lines += [f"    {count} x {fault}\n" for fault, count in faults.items()]
        print("".join(lines), end="", flush=True)
        faulty += bool(faults)
    fresh.close()
    return faulty


def main(argv):
    parser = argparse.ArgumentParser("python -m tests.drivers.sweep", description=__doc__)
    add_workloads_argument(parser, default=["tuned"])
    parser.add_argument("--gpus", nargs="+", choices=GPUS, default=list(GPUS))
    parser.add_argument("--precision", nargs="+", choices=["fp16", "fp32"], default=["fp16", "fp32"])
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many processes to run at once")
    parser.add_argument("--folder", type=Path, default=files.cache_folder() / "sweep", help="for outcomes and shaders")
    arguments = parser.parse_args(argv)

    # Zeros would open no faster, and would change the kernels: Pumice merges equal weights, and reads their ranges.
    models = {name: files.filled_model(name) for name in expand_groups(arguments.workloads)}
    plugin = files.digest(_library.PATH.read_bytes())
    cases = list(itertools.product(arguments.gpus, arguments.precision))
    with ThreadPoolExecutor(arguments.jobs) as pool:
        faulty = sum(pool.map(lambda case: sweep(*case, models, arguments.folder.resolve(), plugin), cases))
    print(f"{faulty} of {len(cases) * len(models)} have a fault")
    return 1 if faulty else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
