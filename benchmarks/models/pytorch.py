"""Gives the architectures seeded weights that can show a wrong kernel, and exports them to ONNX.

The libraries' own initial weights hide faults: ResNet's residual branches end in a zero gain, and attention is nearly
a plain average. Here every layer moves the output. Each parameter is drawn by NumPy from its name, so a module and
its filled ONNX graph compute the same function.
"""

import io
import math
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from benchmarks.models.architectures import ARCHITECTURES, from_timm
from benchmarks.models.stripped import noise, strip_seeded
from benchmarks.models.workloads import WORKLOADS, Array, Workload, signal

OPSET = 20
DEFAULT_DEVIATION = 0.02
VANISHING_GAIN = 1e-3
CALIBRATION_SHAPE = (8, 3, 224, 224)
QUERIES_AND_KEYS = {"query", "key", "q", "k", "q_proj", "k_proj", "query_proj", "key_proj", "to_q", "to_k"}
LSTM_GATES = [0, 2, 3, 1]  # The place that each of PyTorch's gates has in ONNX.


def build(architecture: str) -> nn.Module:
    module = ARCHITECTURES[architecture].make().eval().requires_grad_(False)

    def draw(name: str, parameter: Tensor) -> None:
        parameter.copy_(_draw(name, parameter, ARCHITECTURES[architecture].lecun))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(draw, *zip(*module.named_parameters(), strict=True)))
    for name, stacked in _lstm_weights(module).items():
        for suffix, gates in zip(("", "_reverse"), stacked, strict=False):
            module.get_parameter(name + suffix).copy_(torch.from_numpy(gates[LSTM_GATES]).flatten(0, 1))
    _calibrate_batch_norms(module)
    return module


def _draw(name: str, initial: Tensor, lecun: bool) -> Tensor:
    if initial.ndim == 1 and name.endswith(("weight", "gamma")):
        spread = torch.from_numpy(np.random.default_rng(zlib.crc32(name.encode())).uniform(-1, 1, len(initial)))
        return initial * (1 + 0.2 * spread) if initial.abs().max() > VANISHING_GAIN else 0.2 + 0.1 * spread
    return torch.from_numpy(noise(name, initial.shape)).mul_(_deviation(name, initial.shape, lecun))


def _deviation(name: str, shape: torch.Size, lecun: bool) -> Tensor | float:
    if len(shape) == 1 or name.endswith("pos_embed"):
        return DEFAULT_DEVIATION
    layer = name.removesuffix(".weight").rpartition(".")[2]
    fan_in = math.prod(shape[1:])
    sharp_attention = 1.5 / math.sqrt(fan_in)
    if layer in QUERIES_AND_KEYS:
        return sharp_attention
    if layer.endswith("qkv"):
        return torch.tensor([sharp_attention, sharp_attention, DEFAULT_DEVIATION]).repeat_interleave(fan_in)[:, None]
    if lecun:
        return math.sqrt(1 / fan_in)
    if len(shape) >= 4 and "patch_embed" not in name:
        return math.sqrt(2 / fan_in)  # He initialisation, for a convolution before a rectifier.
    return DEFAULT_DEVIATION


def _lstm_weights(module: nn.Module) -> dict[str, Array]:
    """As [direction, gate, unit, input]. ONNX has both directions in one tensor, so that is what a seed must give."""
    return {
        name: noise(name, (1 + lstm.bidirectional, 4, lstm.hidden_size, weight.shape[1])) / math.sqrt(weight.shape[1])
        for prefix, lstm in module.named_modules()
        if isinstance(lstm, nn.LSTM)
        for name, weight in lstm.named_parameters(prefix)
        if weight.ndim == 2 and not name.endswith("_reverse")
    }


def _calibrate_batch_norms(module: nn.Module) -> None:
    norms = [layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        norm.bias.add_(0.5)  # Keeps most units alive, so that rounding errors do not grow from layer to layer.
        norm.momentum = 1.0
        norm.train()
    if norms:
        module(torch.from_numpy(signal(*CALIBRATION_SHAPE, seed=1)["input"]))
    module.eval()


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


def trace_to_onnx(module: nn.Module, workload: Workload) -> onnx.ModelProto:
    inputs = workload.inputs()
    examples = tuple(torch.from_numpy(values) for values in inputs.values())
    file = io.BytesIO()
    torch.onnx.export(
        module, examples, file, input_names=list(inputs), output_names=["output"], opset_version=OPSET, dynamo=False
    )
    return onnx.load_from_string(file.getvalue())


def trained_resnet50() -> onnx.ModelProto:
    return to_onnx(from_timm("resnet50.a1_in1k", pretrained=True), WORKLOADS["resnet50"])


def export_stripped(workload: Workload, architecture: str) -> onnx.ModelProto:
    module = build(architecture)
    model = (trace_to_onnx if ARCHITECTURES[architecture].traced else to_onnx)(module, workload)
    strip_seeded(model, {name: values.numpy() for name, values in module.named_parameters()} | _lstm_weights(module))
    return model
