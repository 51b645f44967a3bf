"""The models that are measured, and their seeded inputs."""

import argparse
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Inputs: TypeAlias = dict[str, Array]

VOCABULARY_SIZE = 30522
SMALL_VOCABULARY_SIZE = 1000  # Where a full table of words would only make the file larger.


def signal(*shape: int, seed: int = 0) -> Inputs:
    """A normalised image, spectrogram or waveform."""
    return {"input": np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)}


def tokens(batch: int, length: int) -> Inputs:
    """Token ids, with a mask that hides between an eighth and a quarter of each row, at its end."""
    rng = np.random.default_rng(length)
    ids = rng.integers(VOCABULARY_SIZE, size=(batch, length), dtype=np.int64)
    padding = rng.integers(length // 8, length // 4, size=(batch, 1), endpoint=True)
    return {"input_ids": ids, "attention_mask": (np.arange(length) < length - padding).astype(np.int64)}


def unpadded_tokens(length: int) -> Inputs:
    """One row of token ids, with no mask."""
    return {"input_ids": np.random.default_rng(length).integers(1, SMALL_VOCABULARY_SIZE, (1, length), dtype=np.int64)}


def hub_tokens(batch: int, length: int) -> Inputs:
    """The inputs of the hub's MiniLM, which also takes token types."""
    return tokens(batch, length) | {"token_type_ids": np.zeros((batch, length), dtype=np.int64)}


@dataclass(frozen=True)
class Workload:
    architecture: str | None  # A key of `ARCHITECTURES`, or None for a graph that comes from the hub.
    inputs: Callable[[], Inputs]
    free_dims: tuple[str, ...] = ()  # Names for the leading axes of every input. The other axes are fixed.
    fixed_twin: str | None = None  # The workload with the same model and inputs, and no free axis.


STANDARD_WORKLOADS = {
    "resnet50": Workload("resnet50", partial(signal, 1, 3, 224, 224)),
    "resnet50-b32": Workload("resnet50", partial(signal, 32, 3, 224, 224)),
    "efficientnet-b0": Workload("efficientnet-b0", partial(signal, 1, 3, 224, 224)),
    "vit-b16": Workload("vit-b16", partial(signal, 1, 3, 224, 224)),
    "minilm": Workload("minilm", partial(tokens, 1, 128)),
    "bert-base": Workload("bert-base", partial(tokens, 1, 128)),
    "bert-base-b32": Workload("bert-base", partial(tokens, 32, 128)),
    "whisper-encoder": Workload("whisper-encoder", partial(signal, 1, 80, 3000)),
    "upscaler": Workload("upscaler", partial(signal, 1, 3, 360, 640)),
}

# Diffusion, detection, large images, long sequences and speech.
EXTENDED_WORKLOADS = {
    "sd15-unet": Workload("sd15-unet", partial(signal, 2, 4, 64, 64)),
    "sd-vae-decoder": Workload("sd-vae-decoder", partial(signal, 1, 4, 64, 64)),
    "yolov8s-640": Workload("yolov8s", partial(signal, 1, 3, 640, 640)),
    "esrgan-256": Workload("esrgan", partial(signal, 1, 3, 256, 256)),
    "sam-vit-b": Workload("sam-vit-b", partial(signal, 1, 3, 1024, 1024)),
    "llama-8b-2-layers-2048": Workload("llama-8b-2-layers", partial(unpadded_tokens, 2048)),
    "modernbert-2048": Workload("modernbert", partial(unpadded_tokens, 2048)),
    "deberta-v3-256": Workload("deberta-v3", partial(unpadded_tokens, 256)),
    "hifigan-400": Workload("hifigan", partial(signal, 1, 400, 80)),
    "bilstm-400": Workload("bilstm", partial(signal, 1, 400, 256)),
    "convnext-tiny-b32": Workload("convnext-tiny", partial(signal, 32, 3, 224, 224)),
    "mobilenetv3-b1": Workload("mobilenetv3", partial(signal, 1, 3, 224, 224)),
    "unet3d-96": Workload("unet3d", partial(signal, 1, 1, 96, 96, 96)),
    "segformer-b0-512": Workload("segformer-b0", partial(signal, 1, 3, 512, 512)),
}

# These show whether the tuning carries over to other models, so nothing may be tuned on them.
HELD_OUT_WORKLOADS = {
    "regnety-032": Workload("regnety-032", partial(signal, 1, 3, 224, 224)),
    "wav2vec2": Workload("wav2vec2", partial(signal, 1, 80_000)),
    "mpnet": Workload("mpnet", partial(tokens, 1, 256)),
}

WORKLOADS = {
    **STANDARD_WORKLOADS,
    **EXTENDED_WORKLOADS,
    **HELD_OUT_WORKLOADS,
    "bert-base-free": Workload("bert-base", partial(tokens, 1, 128), ("batch", "length"), fixed_twin="bert-base"),
    "hub-minilm": Workload(None, partial(hub_tokens, 2, 128)),
}

GROUPS = {
    "standard": STANDARD_WORKLOADS,
    "extended": EXTENDED_WORKLOADS,
    "tuned": STANDARD_WORKLOADS | EXTENDED_WORKLOADS,
    "held-out": HELD_OUT_WORKLOADS,
}


def add_workloads_argument(parser: argparse.ArgumentParser, default: Iterable[str]) -> None:
    choices = [*GROUPS, *WORKLOADS]
    parser.add_argument(
        "--workloads", nargs="+", choices=choices, default=list(default), metavar="NAME", help=", ".join(choices)
    )


def expand_groups(names: Iterable[str]) -> list[str]:
    """The workloads that the names stand for, each once."""
    return list(dict.fromkeys(workload for name in names for workload in GROUPS.get(name, [name])))


def groups_among(workloads: Container[str]) -> dict[str, list[str]]:
    """The members that each group has among the workloads. Leaves out a group with none, or the same as another's."""
    groups: dict[str, list[str]] = {}
    for group, members in GROUPS.items():
        if (present := [name for name in members if name in workloads]) and present not in groups.values():
            groups[group] = present
    return groups
