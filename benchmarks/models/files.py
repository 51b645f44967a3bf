"""Finds the model files: stripped models, the models filled from them, and the models with real weights.

What is slow to make is kept in the repository's `.cache`, and the rest in the system's temporary folder. If
PUMICE_BENCHMARK_DIR is set, both go there instead.
"""

import hashlib
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx

from benchmarks.models import stripped
from benchmarks.models.half import to_float16

REPOSITORY = Path(__file__).resolve().parents[2]
FOLDER_VARIABLE = "PUMICE_BENCHMARK_DIR"
EMBEDDED_WEIGHT_BYTES = 512 * 2**20  # An ONNX file can hold 2 GiB, but is slow to write and parse long before that.


def cache_folder() -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE, REPOSITORY / ".cache"))


def scratch_folder() -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE, tempfile.gettempdir())) / "pumice-benchmarks"


def stripped_folder() -> Path:
    """Holds the stripped models, their expected outputs and the recordings. It is all that another machine needs."""
    return cache_folder() / "benchmarks"


def stripped_path(workload: str) -> Path:
    return stripped_folder() / f"{workload}.stripped"


def save_stripped(workload: str, model: onnx.ModelProto) -> int:
    """Returns the size of the file."""
    stripped_folder().mkdir(parents=True, exist_ok=True)
    return stripped_path(workload).write_bytes(model.SerializeToString())


def read_stripped(workload: str) -> bytes:
    if not stripped_path(workload).exists():
        raise FileNotFoundError(f"{workload} is not exported yet: run `python -m benchmarks export`")
    return stripped_path(workload).read_bytes()


def filled_model(workload: str, half: bool = False) -> Path:
    """The workload's ONNX file, with weights from their seeds. A large model has them in a second file beside it."""
    content = read_stripped(workload)
    file = scratch_folder() / f"{workload}-{digest(content)}{'-fp16' if half else ''}.onnx"

    def write(draft: Path) -> None:
        model = onnx.load_from_string(content)
        if half:
            model = to_float16(model)
        if stripped.filled_bytes(model) > EMBEDDED_WEIGHT_BYTES:
            weights = cached(file.with_suffix(".data"), partial(stripped.write_external_data, model))
            stripped.link_external_data(model, weights.name)
        else:
            stripped.fill(model)
        onnx.save(model, draft)

    return cached(file, write)


def trained_minilm(variant: str = "model") -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{variant}.onnx"))


def trained_resnet50() -> Path:
    def write(path: Path) -> None:
        from benchmarks.models import pytorch  # Imports PyTorch, which only the first call needs.

        onnx.save(pytorch.trained_resnet50(), path)

    return cached(cache_folder() / "models" / "resnet50.a1_in1k.onnx", write)


def stored(name: str, model: onnx.ModelProto) -> Path:
    """A file for a model that was built in memory."""
    return cached(
        scratch_folder() / f"{name}-{digest(model.SerializeToString())}.onnx", lambda path: onnx.save(model, path)
    )


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def cached(path: Path, write: Callable[[Path], None]) -> Path:
    """Makes the file if it is missing. It appears whole or not at all, so processes may race for it."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder) / path.name
            write(draft)
            draft.replace(path)
    return path
