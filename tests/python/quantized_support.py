"""Seeded codes and scales, and a look at the kernels that a graph becomes."""

from typing import Any

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
from graph_support import Graph
from onnxruntime_ep_pumice._library import Journal
from provider_support import Array, gpu_only


def codes(*shape: int, dtype: str = "uint8", seed: int = 0) -> Array:
    """Over the type's whole range."""
    limits = np.iinfo(dtype)
    return np.asarray(np.random.default_rng([seed, *shape]).integers(limits.min, limits.max + 1, shape), dtype)


def scales(*shape: int, dtype: str = "float32", near: float = 0.02, seed: int = 0) -> Array:
    return np.asarray(np.random.default_rng([seed, *shape]).uniform(near / 2, near * 2, shape), dtype)


def journalled(source: bytes) -> tuple[ort.InferenceSession, Journal]:
    options = gpu_only()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    journal = Journal(options)
    return pumice.session(source, sess_options=options), journal


def plan_of(g: Graph, outputs: str | list[str]) -> dict[str, Any]:
    session, journal = journalled(g.model(outputs, False))
    session.run(None, g.inputs)
    (program,) = journal.read()["programs"]
    return dict(program)
