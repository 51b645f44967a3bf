"""Gathers a model's inputs: from files where they are given, and generated where not."""

import zipfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from google.protobuf.message import DecodeError

from . import console, images
from .dataflow import Dataflow
from .generate import SAMPLE_RATE, Generator
from .model import Model, checked_start
from .signature import Array, Signature
from .sizes import USUAL_LENGTH, Sizes

# A second of sound, or else the one frame that a streaming model takes.
_WAVEFORM_LENGTHS = (SAMPLE_RATE, 512, USUAL_LENGTH)
_NUMPY_MAGIC = (b"\x93NUMPY", b"PK")


def gather(
    model: Model,
    dims: Mapping[str, int],
    files: Sequence[str],
    shapes: Mapping[str, tuple[int, ...]],
    seed: int,
    colours: images.Colours,
) -> dict[str, Array]:
    required = [value.name for value in model.required_inputs]
    declared = {value.name: value for value in model.proto.graph.input}
    signatures: dict[str, Signature] = {}

    def signature(name: str) -> Signature:
        if name not in declared:
            raise ValueError(f"the model has no input {name!r}; its inputs are {console.listed(required)}")
        return signatures.setdefault(name, Signature.of(declared[name], dims))

    for name, shape in shapes.items():
        signatures[name] = signature(name).with_shape(shape, "--shape")

    # A tensor with no name of its own takes the first input that is left, so those with names go first.
    feeds: dict[str, Array] = {}
    used: set[Path] = set()
    tensors = [tensor for text in files for tensor in _tensors(*split_name(text, declared), declared)]
    for given_name, path, array in sorted(tensors, key=lambda tensor: tensor[0] is None):
        name = given_name or next((name for name in required if name not in feeds), "")
        if not name and path in used and path.suffix.lower() == ".npz":
            console.note(f"Ignoring an array in {path}: no input is left for it.")
            continue
        if not name:
            raise ValueError(f"no input is left for {path}; the model's inputs are {console.listed(required)}")
        if name in feeds:
            raise ValueError(f"the input {name!r} is given twice")
        input = signature(name)
        feeds[name] = _conformed(images.read(path, input, colours) if array is None else array, input, path)
        signatures[name] = input.with_shape(feeds[name].shape, path)
        used.add(path)

    feeds, assumed = _completed(model, [signature(name) for name in dict.fromkeys([*required, *feeds])], feeds, seed)
    if assumed:
        sizes = ", ".join(f"{label}={size}" for label, size in assumed.items())
        console.note(f"Assuming {sizes}. Choose with --dim or --shape.")
    return feeds


def _completed(
    model: Model, signatures: Sequence[Signature], given: Mapping[str, Array], seed: int
) -> tuple[dict[str, Array], dict[str, int]]:
    """Every input, and the sizes that were assumed. Nothing says how many samples a model takes, so some are tried."""
    dataflow = Dataflow(model.proto)
    attempts = []
    for samples in _WAVEFORM_LENGTHS:
        sizes = Sizes(signatures, dataflow, samples)
        generate = Generator(dataflow, sizes.shapes, seed).generate
        feeds = {input.name: given[input.name] if input.name in given else generate(input) for input in signatures}
        attempts.append((feeds, sizes.assumed))
        if not sizes.assumes_samples or _runs_on_cpu(model, feeds):
            return attempts[-1]
    return attempts[0]


def _runs_on_cpu(model: Model, feeds: Mapping[str, Array]) -> bool:
    try:
        model.opened_as_it_is(ort.SessionOptions()).run(None, feeds)
    except Exception:
        return False
    return True


def split_name(text: str, names: Collection[str]) -> tuple[str | None, Path]:
    """Reads `NAME=FILE` or `FILE`. Either part may itself hold an equals sign."""
    splits = [(text[:at].strip(), text[at + 1 :].strip()) for at, char in enumerate(text) if char == "="]
    for name, file in splits:
        if name in names:
            return name, Path(file).expanduser()
    path = Path(text).expanduser()
    if not splits or path.exists() or ("=" not in path.name and path.parent.is_dir()):
        return None, path
    return splits[0][0], Path(splits[0][1]).expanduser()


def _tensors(name: str | None, path: Path, inputs: Collection[str]) -> list[tuple[str | None, Path, Array | None]]:
    """What a file holds, and for which inputs. An image is left unread, since its input decides its layout."""
    if checked_start(path).startswith(_NUMPY_MAGIC):
        arrays = _read_numpy(path, inputs if name is None else [name], notes_spares=name is None)
    elif path.suffix.lower() == ".pb":
        arrays = _read_protobuf(path)
    else:
        return [(name, path, None)]

    if len(arrays) == 1:
        ((key, array),) = arrays.items()
        is_archive = path.suffix.lower() == ".npz" and key != "arr_0"
        return [(name or (key if key in inputs or is_archive else None), path, array)]
    if name is None:  # np.savez calls its positional arguments arr_0, arr_1...
        return [(None if key.startswith("arr_") and key not in inputs else key, path, arrays[key]) for key in arrays]
    if name not in arrays:
        raise ValueError(f"{path} has no array {name!r}; its arrays are {console.listed(arrays)}")
    return [(name, path, arrays[name])]


def _read_numpy(path: Path, wanted: Collection[str], notes_spares: bool) -> dict[str, Array]:
    """If an archive has some of the arrays that are wanted, the others are left unread: they may be pickles."""
    try:
        with path.open("rb") as file:
            contents = np.load(file)
            archive = {"arr_0": contents} if isinstance(contents, np.ndarray) else contents
            keys = [key for key in archive if key in wanted or (notes_spares and key.startswith("arr_"))] or [*archive]
            arrays = {key: archive[key] for key in keys}
            spares = [key for key in archive if key not in arrays]
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"cannot read the NumPy file {path}: {error}") from None
    if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise ValueError(f"{path} is not an archive of NumPy arrays")
    if spares and notes_spares:
        console.note(f"Ignoring {console.listed(spares)} in {path}: the model has no such input.")
    return arrays


def _read_protobuf(path: Path) -> dict[str, Array]:
    try:
        tensor = onnx.load_tensor(path, format="protobuf")
        return {tensor.name: onnx.numpy_helper.to_array(tensor, str(path.parent))}
    except (DecodeError, TypeError, ValueError, KeyError):
        raise ValueError(f"{path} is truncated, or not an ONNX tensor") from None


def _conformed(array: Array, input: Signature, path: Path) -> Array:
    """The array in the input's type, which may round a float but change no other value, and with a batch axis."""
    mismatch = f"{path} holds {array.dtype.name} values that do not fit {input.name!r}, which is {input.dtype.name}"
    is_text = input.dtype.kind == "O"
    if (array.dtype.kind in "OSU") != is_text or not (is_text or np.can_cast(array.dtype, np.float64, "same_kind")):
        raise ValueError(mismatch)
    with np.errstate(all="ignore"):
        converted = (array.astype(str) if is_text else array).astype(input.dtype, order="C")
    if input.dtype.kind in "iub" and not np.array_equal(converted, array):
        raise ValueError(mismatch)
    if input.dtype.kind == "f" and not np.array_equal(np.isfinite(converted), np.isfinite(array)):
        raise ValueError(mismatch)

    axes = input.axes or ()
    if converted.ndim == len(axes) - 1 and axes[0].size in (None, 1):
        input.with_shape((1, *converted.shape), f"{path}, with a batch axis added,")
        return converted[np.newaxis]
    return converted
