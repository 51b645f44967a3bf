"""Measures Pumice's speed, memory and accuracy. `python -m benchmarks VERB --help` describes a verb.

A verb that measures ends with status 1 if a result is wrong or a figure is beyond its limit.
"""

import argparse
import importlib
import sys
from collections.abc import Sequence

# Each module has `add_arguments(parser)`, and `main(arguments)`, which returns whether all went well.
VERBS = {
    "export": ("tools.export", "export the workloads from PyTorch; do this once, before the verbs that use them"),
    "run": ("suites.latency", "time the workloads, also beside PyTorch and WebGPU"),
    "kernels": ("suites.kernels", "time each kernel of a workload, and its other variants"),
    "fit": ("tools.fit", "fit the GEMM cost model to the timings of `kernels`"),
    "memory": ("suites.memory", "measure each workload's peak device memory"),
    "startup": ("suites.startup", "time a new process to its first result"),
    "shapes": ("suites.shapes", "measure what a new input size costs"),
    "throughput": ("suites.throughput", "count the runs a second of threads that share a session"),
    "accuracy": ("suites.accuracy", "compare MiniLM and ResNet-50 with the CPU provider"),
    "quantized": ("suites.quantized", "compare quantised models with their originals"),
    "operators": ("suites.operators", "time single operators"),
    "decoding": ("suites.decoding", "time language models, token by token"),
    "recorded": ("suites.recorded", "time a workload in an application's own command buffer"),
    "soak": ("suites.soak", "run from many threads, and watch for wrong results and leaks"),
    "scaling": ("suites.scaling", "check that compiling grows no faster than the graph"),
    "record": ("tools.record", "record the runs that five applications make, for `applications`"),
    "applications": ("suites.applications", "replay those runs, and time them"),
    "chart": ("tools.chart", "draw the results of `run --cuda --json`"),
}


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    verbs = parser.add_subparsers(metavar="VERB", required=True)
    for verb, (module_name, summary) in VERBS.items():
        subparser = verbs.add_parser(verb, help=summary, formatter_class=argparse.RawDescriptionHelpFormatter)
        if verb in argv[:1]:  # Only this verb's module is imported, since the others may need more packages.
            module = importlib.import_module(f"benchmarks.{module_name}")
            subparser.description = module.__doc__
            subparser.set_defaults(main=module.main)
            module.add_arguments(subparser)
    arguments = parser.parse_args(argv)
    return 0 if arguments.main(arguments) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
