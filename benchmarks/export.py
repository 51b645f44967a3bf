"""Exports the workloads to ONNX and writes their skeletons, a few megabytes in all, to `.cache/benchmarks`.

With that folder in place, measuring Pumice with seeded weights needs neither PyTorch nor a network.
"""

import argparse

import onnx
import torch
from torch import nn

from benchmarks import models, modules, skeleton
from benchmarks.workloads import WORKLOADS, Workload, add_workloads_argument, expand_groups

OPSET = 20


def to_onnx(module: nn.Module, workload: Workload) -> onnx.ModelProto:
    inputs = workload.inputs()
    examples = tuple(torch.from_numpy(values) for values in inputs.values())
    dynamic_shapes = None
    if workload.free_dims:
        # The exporter fixes any axis whose example has size 1.
        examples = tuple(torch.cat([example, example]) for example in examples)
        dynamic_shapes = (tuple(dict(enumerate(workload.free_dims)) for _ in examples),)
    program = torch.onnx.export(
        module,
        examples,
        input_names=list(inputs),
        output_names=["output"],
        opset_version=OPSET,
        dynamic_shapes=dynamic_shapes,
        verbose=False,
    )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter's stack traces are larger than the graph itself.
    graph = model.graph
    for part in (graph, *graph.node, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    return model


def trained_resnet50() -> onnx.ModelProto:
    return to_onnx(modules.image_classifier("resnet50.a1_in1k", pretrained=True), WORKLOADS["resnet50"])


def make_skeleton(workload: Workload) -> onnx.ModelProto:
    if workload.architecture is None:
        model = onnx.load(models.trained_minilm())
        skeleton.strip_trained(model)
    else:
        module = modules.build(workload.architecture)
        model = to_onnx(module, workload)
        skeleton.strip_seeded(model, {name: values.numpy() for name, values in module.named_parameters()})
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_workloads_argument(parser, default=WORKLOADS)
    models.SKELETONS.mkdir(parents=True, exist_ok=True)
    for name in expand_groups(parser.parse_args().workloads):
        size = models.skeleton_path(name).write_bytes(make_skeleton(WORKLOADS[name]).SerializeToString())
        print(f"{name}: {size / 1024:.0f} KiB", flush=True)


if __name__ == "__main__":
    main()
