"""Checks the hub's MiniLM and timm's ResNet-50 against ONNX Runtime's CPU provider, with CPU fallback off.

The figure is the relative L2 error of the output. The weights come from a seed, unless --real-weights downloads them.
"""

import argparse
from functools import partial

from benchmarks.harness.provider import Provider
from benchmarks.harness.reference import ERROR_LIMITS, Reference, relative_error
from benchmarks.harness.report import Figure, check_each
from benchmarks.models import files
from benchmarks.models.workloads import WORKLOADS

TRAINED = {"hub-minilm": files.trained_minilm, "resnet50": files.trained_resnet50}


def measure_errors(provider: Provider, workload: str, real_weights: bool, precisions: list[str]) -> list[Figure]:
    model = TRAINED[workload]() if real_weights else files.filled_model(workload)
    inputs = WORKLOADS[workload].inputs()
    expected = Reference(model)(inputs)
    figures = []
    for precision in precisions:
        error = relative_error(provider.open(model, precision).run(None, inputs)[0], expected)
        figures.append(Figure(f"{precision} error", error, ERROR_LIMITS[precision]))
    return figures


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--real-weights", action="store_true")
    parser.add_argument("--precision", nargs="+", choices=ERROR_LIMITS, default=list(ERROR_LIMITS))
    Provider.add_arguments(parser)


def main(arguments: argparse.Namespace) -> bool:
    provider = Provider.from_arguments(arguments)
    cases = {
        name: partial(measure_errors, provider, name, arguments.real_weights, arguments.precision) for name in TRAINED
    }
    return check_each(cases)
