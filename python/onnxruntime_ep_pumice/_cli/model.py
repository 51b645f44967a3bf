"""Finds and reads a model, and says what is wrong with one that cannot be read."""

import dataclasses
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import onnx
import onnxruntime as ort
from google.protobuf.message import DecodeError

from .._ort_format import is_ort_format
from .._provider import CPU
from .console import listed

_LFS_POINTER = b"version https://git-lfs"
# Every exporter writes ir_version first.
_FIRST_TAG = b"\x08"


@dataclasses.dataclass(frozen=True)
class Model:
    path: Path
    proto: onnx.ModelProto
    data_folder: Path  # The locations of the proto's external data, which is not loaded, start here.
    is_ort_format: bool = False  # Then `proto` is ORT's translation of the file.

    @property
    def required_inputs(self) -> list[onnx.ValueInfoProto]:
        defaults = {tensor.name for tensor in self.proto.graph.initializer}
        return [value for value in self.proto.graph.input if value.name not in defaults]

    @property
    def is_compiled(self) -> bool:
        return any(node.op_type == "EPContext" for node in self.proto.graph.node)

    @property
    def data_files(self) -> set[Path]:
        return {self.data_folder / entry.value for entry in _locations_in(self.proto)}

    def source(self, options: ort.SessionOptions) -> Path:
        """The path to open with `options`."""
        if self.is_ort_format:  # ORT would go by the file's extension.
            options.add_session_config_entry("session.load_model_format", "ORT")
        return self.path

    def opened_as_it_is(self, options: ort.SessionOptions) -> ort.InferenceSession:
        """On the CPU, without the time that optimising and packing weights take."""
        options.log_severity_level = 4
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.add_provider(CPU, {})
        return ort.InferenceSession(self.source(options), options, enable_fallback=False)


def load(source: str) -> Model:
    """Reads a path, or `hf:owner/repo/file`."""
    if source.strip().lower().startswith("hf:"):
        path, fetch_beside = _from_hub(source.strip())
    elif "://" in source:
        raise ValueError(f"{source} is a URL; download the model, or write hf:owner/repo/file for one on Hugging Face")
    else:
        path, fetch_beside = Path(source).expanduser(), None
    if path.is_dir():
        models = sorted(file.name for file in path.iterdir() if file.suffix.lower() in (".onnx", ".ort"))
        raise ValueError(f"{path} is a directory; its models are {listed(models)}")
    if is_ort_format(checked_start(path)):
        return _from_ort_format(path)
    proto = _parse(path)
    for location, size in _external_data(proto).items():
        if fetch_beside:
            fetch_beside(location)
        _check_external_data(path, path.parent / location, size)
    return Model(path, proto, _resolve_links(proto, path.parent))


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph, and the bodies of its nodes at any depth."""
    yield graph
    for node in graph.node:
        for body in bodies_of(node):
            yield from graphs_in(body)


def bodies_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}


def element_types(model: onnx.ModelProto) -> set[int]:
    """Those of its weights, inputs, outputs and Casts."""
    nodes = (node for graph in graphs_in(model.graph) for node in graph.node)
    types = {tensor.data_type for tensor in tensors_in(model)}
    types |= {value.type.tensor_type.elem_type for value in (*model.graph.input, *model.graph.output)}
    types |= {attribute.i for node in nodes for attribute in node.attribute if attribute.name == "to"}
    return types


def tensors_in(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for graph in graphs_in(model.graph):
        yield from graph.initializer
        yield from (attribute.t for node in graph.node for attribute in node.attribute if attribute.HasField("t"))


def checked_start(path: Path) -> bytes:
    """The first bytes of a file that is neither empty nor a placeholder."""
    with path.open("rb") as file:
        start = file.read(64)
    if _LFS_POINTER in start:
        raise ValueError(f"{path} is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`")
    if not start:
        raise ValueError(f"{path} is empty")
    return start


def _from_ort_format(path: Path) -> Model:
    """Has ORT write the graph out as ONNX. The verbs study that, and run the file itself."""
    model = Model(path, onnx.ModelProto(), path.parent, is_ort_format=True)
    with tempfile.TemporaryDirectory() as folder:
        options = ort.SessionOptions()
        options.optimized_model_filepath = str(Path(folder, "model.onnx"))
        try:
            model.opened_as_it_is(options)
            proto = onnx.load(options.optimized_model_filepath)
        except Exception as error:
            advice = "give the ONNX model that it was made from"
            raise ValueError(f"ONNX Runtime cannot read the graph in {path}; {advice}. It says: {error}") from None
    for graph in graphs_in(proto.graph):
        graph.name = graph.name or "graph"  # The format drops these names, and ONNX requires them.
    return dataclasses.replace(model, proto=proto)


def _parse(path: Path) -> onnx.ModelProto:
    start = checked_start(path)
    try:
        proto = onnx.load(path, format="protobuf", load_external_data=False)
        if proto.HasField("graph") and proto.opset_import:  # A file that ends between two fields still parses.
            return proto
    except DecodeError:
        pass
    if start.startswith(_FIRST_TAG):
        raise ValueError(f"{path} is truncated or damaged, at {path.stat().st_size:,} bytes; fetch it again")
    raise ValueError(f"{path} is not an ONNX model; it starts with {start[:16]!r}")


def _external_data(model: onnx.ModelProto) -> dict[str, int]:
    """The files that hold the model's tensors, each with the size that it must have."""
    sizes: dict[str, int] = {}
    for tensor in tensors_in(model):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            entries = {entry.key: entry.value for entry in tensor.external_data}
            location = entries.get("location", "")
            if Path(location).is_absolute() or ".." in Path(location).parts:
                raise ValueError(f"the external data {location!r} lies outside the model's directory")
            end = int(entries.get("offset", 0)) + int(entries.get("length", 0))
            sizes[location] = max(sizes.get(location, 0), end)
    return sizes


def _locations_in(model: onnx.ModelProto) -> list[onnx.StringStringEntryProto]:
    return [entry for tensor in tensors_in(model) for entry in tensor.external_data if entry.key == "location"]


def _resolve_links(model: onnx.ModelProto, folder: Path) -> Path:
    """Locates the external data from the folder that really holds it, and returns that.

    The hub's cache is made of links, which ORT refuses to follow for a model that is opened from memory.
    """
    entries = _locations_in(model)
    files = {entry.value: (folder / entry.value).resolve() for entry in entries}
    real_folder = Path(os.path.commonpath([file.parent for file in files.values()] or [folder]))
    for entry in entries:
        entry.value = files[entry.value].relative_to(real_folder).as_posix()
    return real_folder


def _check_external_data(model: Path, data: Path, size: int) -> None:
    if not data.is_file():
        raise ValueError(f"the external data of {model} is missing: it keeps its weights in {data}")
    checked_start(data)
    if data.stat().st_size < size:
        raise ValueError(f"the external data {data} is truncated: it has {data.stat().st_size:,} of {size:,} bytes")


def _from_hub(source: str) -> tuple[Path, Callable[[str], Path]]:
    """Downloads a model. Returns its path, and a function that downloads a file beside it."""
    import huggingface_hub  # It is slow to import.
    from huggingface_hub.utils.tqdm import disable_progress_bars

    parts = source[len("hf:") :].strip("/ ").split("/")
    if len(parts) < 3:
        raise ValueError(f"{source!r} is not of the form hf:owner/repo/file")
    owner, repository, *folders, name = parts
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    if not sys.stderr.isatty():
        disable_progress_bars()

    def fetch(file: str) -> Path:
        file = "/".join([*folders, file])
        try:
            return Path(huggingface_hub.hf_hub_download(f"{owner}/{repository}", file))
        except Exception as error:
            cause = str(error.__cause__ or error).partition("\n")[0]
            raise ValueError(f"cannot download {file} from {owner}/{repository} on Hugging Face: {cause}") from error

    return fetch(name), fetch
