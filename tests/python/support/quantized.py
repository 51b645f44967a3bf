"""Seeded codes and scales, and a look at the kernels that a graph becomes."""

from typing import Any

import numpy as np

from support.graphs import Graph, unoptimized
from support.sessions import Array, gpu_only, journalled


def codes(*shape: int, dtype: str = "uint8", seed: int = 0) -> Array:
    """Over the type's whole range."""
    limits = np.iinfo(dtype)
    return np.asarray(np.random.default_rng([seed, *shape]).integers(limits.min, limits.max + 1, shape), dtype)


def scales(*shape: int, dtype: str = "float32", near: float = 0.02, seed: int = 0) -> Array:
    return np.asarray(np.random.default_rng([seed, *shape]).uniform(near / 2, near * 2, shape), dtype)


def plan_of(g: Graph, outputs: str | list[str], **options: str) -> dict[str, Any]:
    session, journal = journalled(g.model(outputs, False), unoptimized(gpu_only()), **options)
    session.run(None, g.inputs)
    (program,) = journal.read()["programs"]
    return dict(program)
