"""`pumice compile`"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import click
import onnx
import onnxruntime as ort

from .. import _dims, _provider
from . import console, flags, model


@click.command("compile")
@click.argument("source", metavar="MODEL")
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", required=True)
@click.option("--embed", is_flag=True, help="Write one file, of up to 2 GiB. Otherwise more lie beside it.")
@click.option(
    "--for",
    "size_sets",
    metavar="NAME=SIZE,...",
    multiple=True,
    callback=lambda _context, _flag, texts: [flags.named_sizes([text]) for text in texts],
    help="Compile shaders for these free sizes, which stay free. It may be repeated.",
)
@flags.session
def command(
    source: str,
    output: Path,
    embed: bool,
    size_sets: list[dict[str, int]],
    dims: dict[str, int],
    device: str | None,
    precision: str | None,
    options: dict[str, str],
) -> None:
    """Write a model that opens on this GPU and driver without compiling shaders.

    It runs on any other too, where it compiles what it needs.
    """
    loaded = model.load(source)
    if loaded.is_ort_format:
        raise ValueError(f"{loaded.path} is in ONNX Runtime's own format; give the ONNX model that it was made from")
    output = output.expanduser()
    if output.exists() and output.samefile(loaded.path):
        raise ValueError(f"{output} is the model itself; give another file")
    interface = onnx.ModelProto(graph=onnx.GraphProto(input=loaded.required_inputs))
    fixed = _dims.resolve(interface.SerializeToString(), dims)
    settings = flags.settings(device, precision, options)
    if text := _compile_for(interface, fixed, size_sets):
        settings["compile_for"] = text
    choice = _provider.choose(settings)

    session_options = ort.SessionOptions()
    session_options.log_severity_level = 4
    session_options.add_provider_for_devices([choice.device], choice.settings)
    _dims.override(session_options, fixed)
    # A failure leaves an earlier result whole.
    output.parent.mkdir(parents=True, exist_ok=True)
    with console.working("Compiling"), tempfile.TemporaryDirectory(dir=output.parent) as draft:
        _compile(loaded.path, Path(draft, output.name), embed, session_options)
        drafts = [file for file in sorted(Path(draft).iterdir()) if file.stat().st_size > 0]
        for target in (output.with_name(file.name) for file in drafts):
            if target.exists() and any(map(target.samefile, loaded.data_files)):
                raise ValueError(f"{target} holds the weights of {loaded.path}; give the output another name")
        written = [file.replace(output.with_name(file.name)) for file in drafts]
    console.table(["File", ">Size"], [[str(file), console.size(file.stat().st_size)] for file in written])


def _compile(source: Path, output: Path, embed: bool, options: ort.SessionOptions) -> None:
    """By a session, since on Windows ORT's ModelCompiler garbles a path that is not ASCII."""
    entries = {"enable": "1", "file_path": str(output), "embed_mode": str(int(embed))}
    if not embed:
        entries["model_external_initializers_file_name"] = f"{output.name}.data"
    for key, value in entries.items():
        options.add_session_config_entry(f"ep.context_{key}", value)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC  # The rest come after partitioning.
    ort.InferenceSession(source, options, enable_fallback=False)
    if not output.exists():
        raise ValueError(f"{source} has no node that Pumice can compile; `pumice explain` says why")


def _compile_for(interface: onnx.ModelProto, fixed: dict[_dims.Label, int], size_sets: Sequence[dict[str, int]]) -> str:
    """The provider's option. Each set must size all that stays free, or it would compile nothing."""
    free = {
        axis.dim_param or f"{value.name}[{index}]": axis
        for value in interface.graph.input
        for index, axis in enumerate(value.type.tensor_type.shape.dim)
        if not axis.HasField("dim_value")
        and fixed.keys().isdisjoint({(axis.dim_param, False), (axis.denotation, True)})
    }
    if free and not size_sets:
        console.note(
            f"It will have no shaders, unless --for or --dim sizes the free dimensions {console.listed(free)}."
        )
    for sizes in size_sets:
        if unnamed := [name for name, axis in free.items() if not axis.dim_param or set(name) & set("=,;")]:
            raise ValueError(f"--for cannot name the dimensions {console.listed(unnamed)}")
        if sizes.keys() != free.keys():
            raise ValueError(f"each --for must size just the free dimensions, which are {console.listed(free)}")
    return ";".join(",".join(f"{name}={size}" for name, size in sizes.items()) for sizes in size_sets)
