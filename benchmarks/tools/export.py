"""Exports the workloads to ONNX, and writes them to `.cache/benchmarks` without their weights: a few megabytes in all.

Beside each goes a sketch of its output on the CPU provider, against which other results are checked.
With that folder in place, measuring Pumice with seeded weights needs neither PyTorch nor a network.
"""

import argparse

import onnx

from benchmarks.harness.reference import expected_output
from benchmarks.models import files, stripped
from benchmarks.models.workloads import WORKLOADS, Workload, add_workloads_argument, expand_groups


def stripped_model(workload: Workload) -> onnx.ModelProto:
    if workload.architecture is not None:
        from benchmarks.models import pytorch  # Imports PyTorch, which a model from the hub does not need.

        return pytorch.export_stripped(workload, workload.architecture)
    model = onnx.load(files.trained_minilm())
    stripped.strip_trained(model)
    return model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_workloads_argument(parser, default=WORKLOADS)


def main(arguments: argparse.Namespace) -> bool:
    for name in expand_groups(arguments.workloads):
        size = files.save_stripped(name, stripped_model(WORKLOADS[name]))
        expected_output(name)
        print(f"{name}: {size / 1024:.0f} KiB", flush=True)
    return True
