"""Looks at the dispatches that a graph becomes, to prove that a test took the path that it was written for."""

import re
from collections.abc import Sequence
from typing import Any

from onnxruntime_ep_pumice._trace import Record

from support.devices import current_device
from support.graphs import Graph, Weight, unoptimized, whole
from support.sessions import gpu_only, traced

SPLIT_K = re.compile(r" split_k=(\d+)")


def plan_of(g: Graph, outputs: str | Sequence[str], **options: Any) -> Record:
    """The one program that the graph becomes, at fixed sizes."""
    session, trace = traced(g.model(outputs, False), unoptimized(gpu_only()), **options)
    session.run(None, g.inputs)
    (program,) = trace.read()["programs"]
    return dict(program)


def dispatches_of(program: Record, family: str) -> list[Record]:
    return [dispatch for dispatch in program["dispatches"] if dispatch["family"] == family]


def strategy_of(variant: str) -> str:
    """Of a GEMM: "gemv", "simt", "simt_packed", "coopmat", "mma_opaque", "mma" or "bf16x3"."""
    return variant.split()[0]


def split_k_of(variant: str) -> int:
    """How many workgroups share each tile of a GEMM."""
    (count,) = SPLIT_K.findall(variant)
    return int(count)


def tile_of(variant: str) -> str:
    """The same for the variants of a GEMM that differ only in their split-K."""
    return SPLIT_K.sub("", variant)


def strategies_in(program: Record) -> set[str]:
    return {strategy_of(dispatch["variant"]) for dispatch in dispatches_of(program, "gemm")}


_strategies: dict[tuple[str, str], str] = {}


def gemm_strategy(precision: str) -> str:
    """The one with which the current device multiplies by a weight. kernels/test_gemm.py checks the choice itself."""
    key = current_device(), precision
    if key not in _strategies:
        g = Graph()
        (_strategies[key],) = strategies_in(
            plan_of(g, g.MatMul(whole(24, 32), Weight(whole(32, 32))), precision=precision)
        )
    return _strategies[key]
