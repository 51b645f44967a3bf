"""`pumice run`"""

import collections
import dataclasses
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import numpy as np
import onnx

from . import console, images
from .inputs import split_name
from .job import Job, as_arrays, note_cpu_nodes, run, verb
from .signature import Array, Signature

_VALUES_SHOWN = 4


@verb("run")
@click.option(
    "--output",
    "-o",
    "output_files",
    metavar="[NAME=]FILE",
    multiple=True,
    help="Save all outputs as .npz, or one as .npy, .pb or an image.",
)
def command(job: Job, as_json: bool, output_files: tuple[str, ...]) -> None:
    """Run a model, and summarise or save its outputs."""
    declared = {value.name: value for value in job.model.proto.graph.output}
    destinations = [_destination(text, list(declared)) for text in output_files]
    for path, count in collections.Counter(path.resolve() for _, path in destinations).items():
        if count > 1:
            raise ValueError(f"{path.name} is given twice; an .npz file with no NAME= holds every output")
    with console.working("Running"):
        session = job.on_pumice()
        values = run(session, job.feeds)
    cpu_nodes = note_cpu_nodes(session)

    for names, path in destinations:
        _save(path, as_arrays({name: values[name] for name in names}), declared, job.colours)
    outputs = {name: _summary(array) for name, array in as_arrays(values).items()}
    if as_json:
        console.print_json(job.summary() | {"cpu_nodes": cpu_nodes, "outputs": outputs})
        return
    console.table(
        ["Output", "Type", "Shape", ">Min", ">Mean", ">Max", "Values"],
        (
            [
                name,
                output["type"],
                console.shape(output["shape"]),
                *(_text(output[key]) for key in ("min", "mean", "max")),
                " ".join(map(_text, output["first"])) + (" ..." if np.prod(output["shape"]) > _VALUES_SHOWN else ""),
            ]
            for name, output in outputs.items()
        ),
    )
    for name, output in outputs.items():
        if output["not_finite"]:
            console.say(f"{name!r} has {console.counted(output['not_finite'], 'NaN or infinite value')}.", "yellow")


def _destination(text: str, outputs: list[str]) -> tuple[list[str], Path]:
    """Which outputs go to which file. A mistake shows now, and not after a long run."""
    name, path = split_name(text, outputs)
    if name is not None and name not in outputs:
        raise ValueError(f"the model has no output {name!r}; its outputs are {console.listed(outputs)}")
    if path.suffix.lower() not in (".npy", ".npz", ".pb") and not images.is_image_name(path):
        raise ValueError(f"cannot save {path}: use .npy, .npz, .pb, or an image type such as .png")
    if name is None and len(outputs) > 1 and path.suffix.lower() != ".npz":
        raise ValueError(f"{path} can hold one output; use an .npz file, or NAME=FILE with {console.listed(outputs)}")
    if not path.parent.is_dir():
        raise ValueError(f"cannot save {path}: there is no directory {path.parent}")
    return outputs if name is None else [name], path


def _save(
    path: Path, arrays: Mapping[str, Array], declared: Mapping[str, onnx.ValueInfoProto], colours: images.Colours
) -> None:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        # np.savez takes names as keyword arguments, which rules out some, and adds ".npz" to ".NPZ".
        with zipfile.ZipFile(path, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, _without_objects(array))
        return
    if len(arrays) != 1 or not arrays.keys() <= declared.keys():
        raise ValueError(f"{path} can hold one tensor; use an .npz file")

    ((name, array),) = arrays.items()
    if suffix == ".npy":
        with path.open("wb") as file:
            np.save(file, _without_objects(array))
    elif suffix == ".pb":
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), path, format="protobuf")
    else:
        # Exporters often declare a wrong shape for an output, which ORT lets pass.
        tensor = dataclasses.replace(Signature.of(declared[name], {}), axes=None).with_shape(array.shape, name)
        images.write(path, array, tensor, colours)


def _without_objects(array: Array) -> Array:
    return array.astype(str) if array.dtype.kind == "O" else array


def _summary(array: Array) -> dict[str, Any]:
    """The statistics are of the finite values."""
    is_number = array.dtype.kind in "biuf"
    finite = array[np.isfinite(array)] if is_number else np.empty(0)
    return {
        "type": array.dtype.name if is_number else "string",
        "shape": array.shape,
        "min": finite.min().item() if finite.size else None,
        "mean": finite.mean(dtype=np.float64).item() if finite.size else None,
        "max": finite.max().item() if finite.size else None,
        "not_finite": array.size - finite.size if is_number else 0,
        "first": array.flat[:_VALUES_SHOWN].tolist(),
    }


def _text(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else "" if value is None else repr(value)
