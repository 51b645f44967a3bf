"""Embeds a corpus with MiniLM in Ray Data actors, several on each GPU, and writes the vectors as Parquet files.

Run `python examples/embed_corpus.py OUTPUT [--corpus FILE]`. A corpus has a text on each line; without one it makes
some up. It needs `ray[data]` and `transformers`. It starts a cluster on this machine, unless `RAY_ADDRESS` names one;
then every node needs the same packages, and paths must be ones that they share.
"""

import argparse
import itertools
import os
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import numpy.typing as npt
import onnxruntime_ep_pumice as pumice
from huggingface_hub import hf_hub_download

if "RAY_ADDRESS" not in os.environ:  # Ray reads these when it is imported.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On Linux too, this keeps it to the loopback interface.
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

import ray
from transformers import AutoTokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"


class Embedder:
    def __init__(self) -> None:
        # Ray assigns a GPU through CUDA_VISIBLE_DEVICES or its like, which Vulkan ignores.
        self.device_id = int(ray.get_gpu_ids()[0])
        self.session = pumice.session(hf_hub_download(REPOSITORY, "onnx/model.onnx"), device_id=self.device_id)
        self.tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)

    def __call__(self, batch: dict[str, npt.NDArray[Any]]) -> dict[str, npt.NDArray[Any]]:
        tokens = dict(self.tokenizer(list(batch["text"]), padding=True, truncation=True, return_tensors="np"))
        (states,) = self.session.run(None, tokens)
        sums = (states * tokens["attention_mask"][..., np.newaxis].astype(np.float32)).sum(axis=1)
        vectors = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return {"text": batch["text"], "vector": vectors, "device_id": np.full(len(vectors), self.device_id)}


def join_or_start_cluster(actors_per_gpu: int) -> None:
    if "RAY_ADDRESS" in os.environ:
        ray.init()
        return
    gpus = len(pumice.devices())  # Vulkan may know of GPUs that Ray does not.
    cpus = max(os.cpu_count() or 1, gpus * actors_per_gpu + 1)
    # With the dashboard and the statistics off, Ray's API server would still ask the clouds' metadata services where
    # it is. So would the search for TPUs.
    with mock.patch("ray._private.services.start_api_server", return_value=(None, None)):
        ray.init("local", num_cpus=cpus, num_gpus=gpus, resources={"TPU": 0}, include_dashboard=False)


def made_up_corpus() -> list[str]:
    subjects = ["Pumice", "A wooden boat", "The old grey anchor", "Ice"]
    verbs = ["floats", "sinks", "drifts for many months", "was found"]
    places = ["at sea.", "in the cold lake above the town."]
    return [" ".join(words) for words in itertools.product(subjects, verbs, places)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Embeds a corpus with Ray Data.")
    parser.add_argument("output", help="a folder or a URL")
    parser.add_argument("--corpus", help="a file, a folder or a URL")
    parser.add_argument("--actors-per-gpu", type=int, default=2, help="one tokenizes while another runs the model")
    parser.add_argument("--batch-size", type=int, default=64)
    arguments = parser.parse_args()

    join_or_start_cluster(arguments.actors_per_gpu)
    actors = int(ray.cluster_resources().get("GPU", 0)) * arguments.actors_per_gpu
    if actors == 0:
        parser.error("the cluster has no GPU")
    corpus = (
        ray.data.read_text(arguments.corpus)
        if arguments.corpus
        else ray.data.from_items([{"text": text} for text in made_up_corpus()])
    )
    corpus.map_batches(
        Embedder,
        batch_size=arguments.batch_size,
        num_gpus=1 / arguments.actors_per_gpu,
        compute=ray.data.ActorPoolStrategy(size=actors),
    ).write_parquet(arguments.output if "://" in arguments.output else str(Path(arguments.output).absolute()))
    print(f"{actors} actors wrote {arguments.output}")


if __name__ == "__main__":
    main()
