"""Times single operators on large tensors that stay on the device.

Those that only move memory are read against the bandwidth of a copy, and the others against the CPU provider. Every
result is checked.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.harness.provider import CPU, Provider
from benchmarks.harness.reference import ERROR_LIMITS, relative_error
from benchmarks.harness.report import print_table
from benchmarks.harness.timing import median_ms
from benchmarks.models import files
from benchmarks.models.workloads import Array

LEAST_SHARE_OF_COPY = 0.6
RANDOM = np.random.default_rng(0)


@dataclass(frozen=True)
class Case:
    op: str
    operands: list[Array | list[int] | None]  # An array is an input, and a list a constant.
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    reads_all: bool = True  # Otherwise it reads as much as it writes.

    def model(self) -> onnx.ModelProto:
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.operands)]
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.inputs().items()
        ]
        constants = [
            numpy_helper.from_array(np.array(x), name)
            for name, x in zip(names, self.operands, strict=True)
            if isinstance(x, list)
        ]
        outputs = [onnx.ValueInfoProto(name=f"y{i}") for i in range(self.outputs)]
        node = helper.make_node(self.op, names, [y.name for y in outputs], **self.attributes)
        graph = helper.make_graph([node], self.op, inputs, outputs, constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)

    def inputs(self) -> dict[str, Array]:
        return {f"x{i}": x for i, x in enumerate(self.operands) if isinstance(x, np.ndarray)}


def real(*shape: int) -> Array:
    return RANDOM.standard_normal(shape, dtype=np.float32)


def boxes(count: int) -> Array:
    corners = RANDOM.random((count, 2), dtype=np.float32) * 50
    return np.concatenate([corners, corners + 1 + 10 * RANDOM.random((count, 2), dtype=np.float32)], axis=1)


def memory_bound(n: int) -> dict[str, Callable[[], Case]]:
    return {
        "Add": lambda: Case("Add", [real(n, n), real(n, n)]),
        "Add a row": lambda: Case("Add", [real(n, n), real(n)]),
        "Gelu": lambda: Case("Gelu", [real(n, n)]),
        "ReduceSum of rows": lambda: Case("ReduceSum", [real(n, n), [1]]),
        "ReduceSum of columns": lambda: Case("ReduceSum", [real(n, n), [0]]),
        "ReduceMax of all": lambda: Case("ReduceMax", [real(n, n)]),
        "Transpose": lambda: Case("Transpose", [real(n, n)]),
        "Concat": lambda: Case("Concat", [real(n, n // 2), real(n, n // 2)], {"axis": 1}),
        "Slice": lambda: Case("Slice", [real(n, n + 64), [8], [n + 8], [1]], reads_all=False),
        "Pad": lambda: Case("Pad", [real(n - 2, n - 2), [1, 1, 1, 1]]),
        "Gather": lambda: Case("Gather", [real(n, n), RANDOM.permutation(n)]),
        "Softmax": lambda: Case("Softmax", [real(n, n)]),
    }


def others(n: int) -> dict[str, Callable[[], Case]]:
    image = (1, 64, n // 16, n // 16)
    return {
        "ArgMax": lambda: Case("ArgMax", [real(n, n)], {"axis": 1}),
        "CumSum": lambda: Case("CumSum", [real(n, n), [1]]),
        "TopK": lambda: Case("TopK", [real(64, 8 * n), [100]], outputs=2),
        "Unique": lambda: Case("Unique", [RANDOM.integers(8 * n, size=64 * n)]),
        "NonZero": lambda: Case("NonZero", [real(n, n) > 1]),
        "Compress": lambda: Case("Compress", [real(n * n), real(n * n) > 1]),
        "ScatterND": lambda: Case("ScatterND", [real(n, n), RANDOM.permutation(n)[: n // 2, None], real(n // 2, n)]),
        "ScatterElements": lambda: Case(
            "ScatterElements",
            [real(n, 64), RANDOM.integers(n, size=(4 * n, 64)), real(4 * n, 64)],
            {"reduction": "add"},
        ),
        "Resize": lambda: Case("Resize", [real(*image), None, None, [1, 64, n // 8, n // 8]], {"mode": "cubic"}),
        "GridSample": lambda: Case("GridSample", [real(*image), real(1, *image[2:], 2) / 2]),
        "RoiAlign": lambda: Case(
            "RoiAlign", [real(1, 256, 64, 64), boxes(n // 8), [0] * (n // 8)], {"output_height": 7, "output_width": 7}
        ),
        "NonMaxSuppression": lambda: Case("NonMaxSuppression", [boxes(2 * n)[None], real(1, 80, 2 * n), [100]]),
        "DFT": lambda: Case("DFT", [real(n // 4, 1024, 2)]),
        "Det": lambda: Case("Det", [real(n, 16, 16) / 2]),
        "LSTM": lambda: Case(
            "LSTM", [real(n // 32, 16, 512), real(1, 2048, 512) / 32, real(1, 2048, 512) / 32], {"hidden_size": 512}
        ),
    }


def measure(provider: Provider, case: Case) -> tuple[float, list[Array]]:
    """Milliseconds for a run, and its outputs."""
    session = provider.open(files.stored(case.op, case.model()), "fp32")
    binding = session.io_binding()
    for name, array in case.inputs().items():
        binding.bind_cpu_input(name, array)
    for output in session.get_outputs():
        binding.bind_output(output.name, provider.memory)
    median = median_ms(lambda: session.run_with_iobinding(binding))
    return median, [value.numpy() for value in binding.get_outputs()]


def bandwidth(case: Case, milliseconds: float, outputs: list[Array]) -> float:
    """In GB/s."""
    written = sum(y.nbytes for y in outputs)
    read = sum(x.nbytes for x in case.inputs().values()) if case.reads_all else written
    return (read + written) / milliseconds / 1e6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--side", type=int, default=4096, help="of a square tensor; the other sizes follow it")
    names = [*memory_bound(0), *others(0)]
    parser.add_argument("--operators", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    Provider.add_arguments(parser)


def main(arguments: argparse.Namespace) -> bool:
    provider = Provider.from_arguments(arguments)
    copy = Case("Identity", [real(arguments.side, arguments.side)])
    copy_bandwidth = bandwidth(copy, *measure(provider, copy))
    print(f"A copy moves {copy_bandwidth:.0f} GB/s.")

    def row(name: str, case: Case) -> list[str]:
        (ms, outputs), (cpu_ms, expected) = measure(provider, case), measure(CPU, case)
        share = bandwidth(case, ms, outputs) / copy_bandwidth
        is_fast = share >= LEAST_SHARE_OF_COPY if name in memory_bound(0) else ms <= cpu_ms
        is_right = all(relative_error(*pair) < ERROR_LIMITS["fp32"] for pair in zip(outputs, expected, strict=True))
        return [
            name,
            f"{ms:.3g}",
            f"{cpu_ms:.3g}",
            f"{share:.0%}",
            ("ok" if is_fast else "SLOW") if is_right else "WRONG",
        ]

    cases = memory_bound(arguments.side) | others(arguments.side)
    rows = print_table(
        ["Operator", "ms", "CPU ms", "Of a copy", "Result"], (row(x, cases[x]()) for x in arguments.operators)
    )
    return all(cells[-1] == "ok" for cells in rows)
