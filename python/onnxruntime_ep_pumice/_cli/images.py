"""Images as tensors, and tensors as images."""

import dataclasses
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from . import console
from .signature import Array, Signature

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


@dataclasses.dataclass(frozen=True)
class Colours:
    """A tensor holds `(pixel * scale - mean) / std`. Each has one value, or one for each of the tensor's channels."""

    scale: tuple[float, ...] | None
    mean: tuple[float, ...]
    std: tuple[float, ...]
    bgr: bool

    def __post_init__(self) -> None:
        if 0 in (*(self.scale or ()), *self.std):
            raise ValueError("--scale and --std cannot be 0")

    def to_values(self, pixels: Array, tensor: Signature) -> Array:
        channels = pixels.shape[-1]
        for flag, values in (("scale", self.scale or (1,)), ("mean", self.mean), ("std", self.std)):
            if len(values) not in (1, channels):
                raise ValueError(
                    f"--{flag} has {len(values)} values, but {tensor.name!r} has {console.counted(channels, 'channel')}"
                    "; commas separate values, and the decimal mark is a point"
                )
        return np.asarray((self._reordered(pixels) * self._scale(tensor) - self.mean) / self.std)

    def to_pixels(self, values: Array, tensor: Signature) -> Array:
        # Values for each channel do not describe an output with other channels, such as a mask.
        if {len(self.mean), len(self.std)} <= {1, values.shape[-1]} and values.dtype.kind != "b":
            values = values * self.std + self.mean
        scale = self._scale(tensor)
        pixels = values / (scale if len(scale) == values.shape[-1] else scale[0])
        return self._reordered(np.nan_to_num(pixels).clip(0, 255).round().astype(np.uint8))

    def _scale(self, tensor: Signature) -> tuple[float, ...]:
        return self.scale or ((1,) if tensor.dtype.kind in "iu" else (1 / 255,))

    def _reordered(self, pixels: Array) -> Array:
        return pixels[..., [2, 1, 0, 3][: pixels.shape[-1]]] if self.bgr and pixels.shape[-1] > 1 else pixels


@dataclasses.dataclass(frozen=True)
class _Layout:
    """Which of a tensor's axes is which. Any other is the batch."""

    height: int
    width: int
    channels: int | None

    @property
    def axes(self) -> list[int]:
        return [self.height, self.width, *([] if self.channels is None else [self.channels])]


def _layout(tensor: Signature) -> _Layout:
    rank, channels = len(tensor.axes or ()), tensor.channel_axis()
    if channels is not None and tensor.axes and tensor.axes[channels].size in (None, *_MODES):
        last = rank - 2 if channels == rank - 1 else rank - 1
        return _Layout(last - 1, last, channels)
    if channels is None and rank in (2, 3):
        return _Layout(rank - 2, rank - 1, None)
    shape = "unknown" if tensor.axes is None else console.shape(tensor.axes)
    raise ValueError(f"{tensor.name!r} is not an image with 1, 3 or 4 channels: its shape is {shape}")


def is_image_name(path: Path) -> bool:
    return Image.registered_extensions().get(path.suffix.lower()) in Image.SAVE


def read(path: Path, tensor: Signature, colours: Colours) -> Array:
    """The image in the tensor's layout, stretched to the sizes that are fixed, and repeated over a batch."""
    image = _decode(path)
    layout = _layout(tensor)
    sizes = [axis.size for axis in tensor.axes or ()]
    image = image.convert(_MODES[1 if layout.channels is None else sizes[layout.channels] or 3])
    image = image.resize(
        (sizes[layout.width] or image.width, sizes[layout.height] or image.height), Image.Resampling.BILINEAR
    )

    values = colours.to_values(np.atleast_3d(np.asarray(image)), tensor)
    if layout.channels is None:
        values = values[..., 0]
    if values.ndim < len(sizes):
        values = np.repeat(values[np.newaxis], 1 if sizes[0] is None else sizes[0], axis=0)
    values = np.moveaxis(values, range(-len(layout.axes), 0), layout.axes)
    return values.round() if tensor.dtype.kind in "iub" else values


def write(path: Path, values: Array, tensor: Signature, colours: Colours) -> None:
    """The images of a batch are stacked from top to bottom."""
    layout = _layout(tensor)
    values = np.moveaxis(values, layout.axes, range(-len(layout.axes), 0))
    if layout.channels is None:
        values = values[..., np.newaxis]
    pixels = colours.to_pixels(values.reshape(-1, *values.shape[-2:]), tensor)
    Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).save(path)


def _decode(path: Path) -> Image.Image:
    """The image upright, with 8 bits a channel."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
    except UnidentifiedImageError:
        raise ValueError(f"{path} is not an .npy, .npz, .pb or image file") from None
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read the image {path}: {error}") from None
    if image.mode == "F":  # Pillow would cut values from 0 to 1 down to black.
        raise ValueError(f"{path} has floating-point pixels, whose range is unknown; give them as an .npy file")
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, not scale them.
        return Image.fromarray((np.asarray(image) / 257).clip(0, 255).round().astype(np.uint8))
    return image.convert("RGBA") if image.mode == "P" else image
