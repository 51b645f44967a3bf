"""Quantised models against their float originals, with CPU fallback off.

ResNet-50 goes through ONNX Runtime's static quantiser, in both of its forms, and MiniLM through its dynamic one. A
model's error is the relative L2 distance to its original's output, and may be 1.5 times the CPU provider's. The weights
come from a seed, unless --real-weights downloads them.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx
import onnxruntime
from onnxruntime import quantization

from benchmarks.harness.provider import Provider
from benchmarks.harness.reference import Reference, relative_error
from benchmarks.harness.report import Figure, check_each
from benchmarks.harness.timing import median_ms
from benchmarks.models import files
from benchmarks.models.workloads import Inputs, hub_tokens, signal

ERROR_RATIO_LIMIT = 1.5


class Calibration:
    def __init__(self, batch: int) -> None:
        self._batches = iter([signal(batch, 3, 224, 224, seed=1)])

    def get_next(self) -> Inputs | None:
        return next(self._batches, None)


def resnet50(form: str, batch: int, real_weights: bool) -> tuple[Path, Path, Inputs]:
    original = onnx.load(files.trained_resnet50() if real_weights else files.filled_model("resnet50"))
    del original.graph.value_info[:]
    for value in (*original.graph.input, *original.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = batch
    for node in original.graph.node:
        if node.op_type == "Reshape":  # The exporter fixes the batch size in it.
            node.CopyFrom(onnx.helper.make_node("Flatten", node.input[:1], node.output))
    source = files.stored("resnet50", original)
    write = partial(
        quantization.quantize_static,
        source,
        calibration_data_reader=Calibration(batch),
        quant_format=quantization.QuantFormat[form],
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    return source, files.cached(source.with_suffix(f".{form}.onnx"), write), signal(batch, 3, 224, 224)


def minilm(batch: int, real_weights: bool) -> tuple[Path, Path, Inputs]:
    inputs = hub_tokens(batch, 128)
    if real_weights:
        return files.trained_minilm(), files.trained_minilm("model_quantized"), inputs
    source = files.filled_model("hub-minilm")
    write = partial(quantization.quantize_dynamic, source, per_channel=True)
    return source, files.cached(source.with_suffix(".dynamic.onnx"), write), inputs


MODELS: dict[str, Callable[[int, bool], tuple[Path, Path, Inputs]]] = {
    "resnet50-qdq": partial(resnet50, "QDQ"),
    "resnet50-operators": partial(resnet50, "QOperator"),
    "minilm": minilm,
}


def measure(provider: Provider, name: str, batch: int, real_weights: bool) -> list[Figure]:
    original, quantized, inputs = MODELS[name](batch, real_weights)
    expected = Reference(original)(inputs)
    options = onnxruntime.SessionOptions()
    # Without VNNI, the CPU provider would saturate its sums.
    options.add_session_config_entry("session.x64quantprecision", "1")
    on_cpu = onnxruntime.InferenceSession(quantized, options, providers=["CPUExecutionProvider"])
    cpu_error = relative_error(on_cpu.run(None, inputs)[0], expected)
    session = provider.open(quantized, "fp32")
    error = relative_error(session.run(None, inputs)[0], expected)
    float_ms = median_ms(partial(provider.open(original, "fp32").run, None, inputs))
    return [
        Figure("CPU provider's error", cpu_error),
        Figure("error", error, ERROR_RATIO_LIMIT * cpu_error),
        Figure("fp32 ms", float_ms),
        Figure("int8 ms", median_ms(partial(session.run, None, inputs)), *([float_ms] if batch > 1 else [])),
    ]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--real-weights", action="store_true")
    Provider.add_arguments(parser)


def main(arguments: argparse.Namespace) -> bool:
    provider = Provider.from_arguments(arguments)
    cases = {
        f"{name}, batch {batch}": partial(measure, provider, name, batch, arguments.real_weights)
        for name in arguments.models
        for batch in arguments.batches
    }
    return check_each(cases)
