"""The types and shapes that a model declares."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import onnx

from . import console

Array = npt.NDArray[Any]


@dataclasses.dataclass(frozen=True)
class Axis:
    size: int | None  # None if it is free.
    name: str = ""
    denotation: str = ""

    def __str__(self) -> str:
        return (self.name or "?") if self.size is None else str(self.size)

    def suggests(self, *words: str) -> bool:
        return any(word in f"{self.name} {self.denotation}".lower() for word in words)


@dataclasses.dataclass(frozen=True)
class Signature:
    """A tensor among a model's inputs or outputs."""

    name: str
    dtype: np.dtype[Any]
    axes: tuple[Axis, ...] | None  # None if the rank is unknown.

    @classmethod
    def of(cls, value: onnx.ValueInfoProto, dims: Mapping[str, int]) -> Self:
        if not value.type.HasField("tensor_type"):
            raise ValueError(f"{value.name!r} is not a tensor, and the command can only make tensors")
        denoted = {key.lower(): size for key, size in dims.items()}

        def axis(dim: onnx.TensorShapeProto.Dimension) -> Axis:
            if dim.HasField("dim_value") and dim.dim_value >= 0:
                return Axis(dim.dim_value, denotation=dim.denotation)
            size = dims.get(dim.dim_param, denoted.get(dim.denotation.lower()))
            return Axis(size, "" if dim.dim_param == "?" else dim.dim_param, dim.denotation)

        tensor = value.type.tensor_type
        axes = tuple(map(axis, tensor.shape.dim)) if tensor.HasField("shape") else None
        dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
        if dtype.type.__module__ != "numpy":
            raise ValueError(f"{value.name!r} is {dtype.name}, which ONNX Runtime cannot take from NumPy")
        return cls(value.name, dtype, axes)

    @property
    def words(self) -> set[str]:
        """Those of its name, in lower case."""
        return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name).lower()))

    @property
    def is_sample_rate(self) -> bool:
        words = self.words
        is_named = words & {"sr", "samplerate"} or ("rate" in words and words & {"sample", "sampling"})
        return bool(is_named) and len(self.axes or ()) < 2 and self.dtype.itemsize > 1

    def with_shape(self, shape: Sequence[int], source: object) -> Self:
        """This signature with every size fixed."""
        axes = (Axis(None),) * len(shape) if self.axes is None else self.axes
        if len(shape) != len(axes) or any(
            axis.size not in (None, size) for axis, size in zip(axes, shape, strict=True)
        ):
            raise ValueError(
                f"{source} has the shape {console.shape(shape)}, but {self.name!r} is {console.shape(axes)}"
            )
        fixed = (dataclasses.replace(axis, size=size) for axis, size in zip(axes, shape, strict=True))
        return dataclasses.replace(self, axes=tuple(fixed))

    def channel_axis(self) -> int | None:
        """Where an image would have its channels."""
        axes = self.axes or ()
        if len(axes) not in (3, 4):
            return None
        first, last = len(axes) - 3, len(axes) - 1
        clues: tuple[Callable[[Axis], bool], ...] = (
            lambda axis: axis.suggests("channel"),
            lambda axis: axis.size == 3,
            lambda axis: axis.size in (1, 4),
            lambda axis: axis.size is None and len(axes) == 4,
        )
        return next((index for clue in clues for index in (first, last) if clue(axes[index])), None)
