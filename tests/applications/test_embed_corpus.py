"""MiniLM in Ray Data actors, on a cluster that the example starts and on one that is there already."""

import embed_corpus
import numpy as np
import pyarrow.parquet
import pytest
from application_support import ROUNDING, distance, on_cpu, run_example, wholly_on_pumice
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer

MODEL = (embed_corpus.REPOSITORY, "onnx/model.onnx")


def assert_same_vectors(folder, texts: list[str]) -> None:
    """The reference takes one text at a time, and so has no padding."""
    table = pyarrow.parquet.read_table(folder).to_pydict()
    assert sorted(table["text"]) == sorted(texts)
    session, tokenizer = on_cpu(hf_hub_download(*MODEL)), AutoTokenizer.from_pretrained(embed_corpus.REPOSITORY)
    means = [session.run(None, dict(tokenizer(text, return_tensors="np")))[0][0].mean(0) for text in table["text"]]
    assert distance("vectors", np.array(table["vector"]), [mean / np.linalg.norm(mean) for mean in means]) < ROUNDING


def test_no_node_falls_back() -> None:
    wholly_on_pumice(hf_hub_download(*MODEL))


def test_on_its_own_cluster(tmp_path) -> None:
    run_example("embed_corpus", tmp_path, "--batch-size", 8)
    assert_same_vectors(tmp_path, embed_corpus.made_up_corpus())


def test_on_an_existing_cluster(tmp_path, monkeypatch: pytest.MonkeyPatch) -> None:
    texts = embed_corpus.made_up_corpus()[:5]
    (tmp_path / "corpus.txt").write_text("\n".join(texts))
    embed_corpus.join_or_start_cluster(actors_per_gpu=1)
    try:
        monkeypatch.setenv("RAY_ADDRESS", embed_corpus.ray.get_runtime_context().gcs_address)
        run_example("embed_corpus", tmp_path / "vectors", "--corpus", tmp_path / "corpus.txt", "--actors-per-gpu", 1)
        assert len(embed_corpus.ray._private.state.jobs()) == 2, "the example's job ran here, beside this test's"
    finally:
        embed_corpus.ray.shutdown()
    assert_same_vectors(tmp_path / "vectors", texts)
