"""Finds the model files: skeletons, the models filled from them, and the models with real weights."""

import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx

from benchmarks import skeleton

_REPOSITORY_CACHE = Path(__file__).resolve().parent.parent / ".cache"
SKELETONS = _REPOSITORY_CACHE / "benchmarks"
TRAINED_MODELS = _REPOSITORY_CACHE / "models"
SCRATCH = Path(tempfile.gettempdir()) / "pumice-benchmarks"


def skeleton_path(workload: str) -> Path:
    return SKELETONS / f"{workload}.skeleton"


def filled_model(workload: str) -> Path:
    """The workload's ONNX file, with weights from their seeds."""
    if not skeleton_path(workload).exists():
        raise FileNotFoundError(f"{workload} is not exported yet: run `python -m benchmarks.export`")
    content = skeleton_path(workload).read_bytes()

    def write(path: Path) -> None:
        model = onnx.load_from_string(content)
        skeleton.fill(model)
        onnx.save(model, path)

    return cached(SCRATCH / f"{workload}-{digest(content)}.onnx", write)


def trained_minilm(variant: str = "model") -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{variant}.onnx"))


def trained_resnet50() -> Path:
    def write(path: Path) -> None:
        from benchmarks import export  # Imports PyTorch, which only the first call needs.

        onnx.save(export.trained_resnet50(), path)

    return cached(TRAINED_MODELS / "resnet50.a1_in1k.onnx", write)


def stored(name: str, model: onnx.ModelProto) -> Path:
    """A file for a model that was built in memory."""
    return cached(SCRATCH / f"{name}-{digest(model.SerializeToString())}.onnx", lambda path: onnx.save(model, path))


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
