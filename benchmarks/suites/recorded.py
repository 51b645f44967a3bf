"""Times a workload through the graph API, recorded into a command buffer of the application's, beside ONNX Runtime.

Both have their tensors on the device, and spin until the GPU has finished.
"""

import argparse
import math
import statistics
from functools import partial

import onnx
import onnxruntime as ort

from benchmarks.harness import timing
from benchmarks.harness.process import in_fresh_process
from benchmarks.harness.provider import Provider
from benchmarks.harness.reference import ERROR_LIMITS, expected_output
from benchmarks.harness.report import Figure, check_each
from benchmarks.models.files import filled_model
from benchmarks.models.workloads import WORKLOADS
from tools.graph_api.graphs import from_onnx, from_raw, raw
from tools.graph_api.library import Binding, Layout, call
from tools.graph_api.vulkan import Device

MOST_RECORDING_MS = 0.2
RECORDINGS = 200


def through_onnx_runtime(workload: str, precision: str) -> float:
    session = Provider("pumice", {}).open(filled_model(workload), precision)
    binding = session.io_binding()
    for name, array in WORKLOADS[workload].inputs().items():
        binding.bind_ortvalue_input(name, ort.OrtValue.ortvalue_from_numpy(array, "gpu", 0, 0))
    for output in session.get_outputs():
        binding.bind_output(output.name, "gpu", 0)
    return timing.median_ms(partial(session.run_with_iobinding, binding))


def measure(workload: str, precision: str, most_ms: float) -> list[Figure]:
    device = Device()
    arrays = WORKLOADS[workload].inputs()
    graph, (output, *_) = from_onnx(onnx.load(filled_model(workload)), arrays)
    executable = graph.compile(output, device_id=device.id, precision=precision, cache_dir="")
    plan = executable.plan([Layout.of(array.shape) for array in arrays.values()])
    commands, copies = device.commands(), device.commands()

    def copy(to: Binding, source: Binding) -> None:
        with device.recording(copies):
            device.copy(copies, to, source)
        device.runner(copies)()

    inputs = []
    for array in arrays.values():
        staged, staged_bytes = device.buffer(array.nbytes)
        staged_bytes[:] = raw(array)
        inputs.append(device.buffer(array.nbytes, is_mapped=False)[0])
        copy(inputs[-1], staged)
    described = graph.describe(output)
    size = 8 * math.prod(plan.output_shape(0))  # Enough for any type.
    result, temporary = (device.buffer(each, is_mapped=False)[0] for each in (size, plan.temporary_bytes))

    recording_ms = []
    for _ in range(RECORDINGS):
        with device.recording(commands):
            recording, ms = timing.timed(partial(plan.record, commands, inputs, [result], temporary))
        recording_ms.append(ms)
    run_ms = timing.median_ms(device.runner(commands))
    call("CheckRecording", recording)
    staged, staged_bytes = device.buffer(size)
    copy(staged, result)
    error = expected_output(workload).error(from_raw(staged_bytes.raw, described.type, plan.output_shape(0)))
    return [
        Figure("error", error, ERROR_LIMITS[precision]),
        Figure("ms to record", statistics.median(recording_ms), MOST_RECORDING_MS),
        Figure("ms to run, at most ONNX Runtime's", run_ms, most_ms),
    ]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=["resnet50"], metavar="WORKLOAD")
    parser.add_argument("--precision", default="fp16", choices=ERROR_LIMITS)


def main(arguments: argparse.Namespace) -> bool:
    precision = arguments.precision
    limits = {name: in_fresh_process(partial(through_onnx_runtime, name, precision)) for name in arguments.workloads}
    return check_each({name: partial(measure, name, precision, round(ms, 3)) for name, ms in limits.items()})
