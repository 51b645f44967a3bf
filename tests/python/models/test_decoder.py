"""A small language model with seeded weights, decoded as examples/decoder.py does it."""

import itertools
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

from support.graphs import counted, normal, on_cpu, on_gpu

sys.path.append(str(Path(__file__).parents[3] / "examples"))
from decoder import LENGTH_STEP, Builder, generate, llama

CONFIG = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "vocab_size": 300,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers": 2,
    "rope_theta": 1000.0,
    "rms_norm_eps": 1e-5,
}
CAPACITY = LENGTH_STEP + 8


@pytest.mark.parametrize("four_bits", [False, True])
def test_greedy_tokens_match_the_cpu(four_bits: bool) -> None:
    builder = Builder(lambda name, shape: normal(*shape, seed=zlib.crc32(name.encode())) / 2, four_bits=four_bits)
    source = llama(builder, CONFIG, CAPACITY).SerializeToString()
    prompt = np.arange(LENGTH_STEP - 8)[None]
    expected = list(generate(on_cpu(source), prompt, CAPACITY, "cpu"))
    assert len(np.unique(expected)) > 4

    tokens = generate(on_gpu(source), prompt, CAPACITY)
    first = list(itertools.islice(tokens, 3))
    with counted() as growth:
        rest = list(tokens)
    assert first + rest == expected
    assert growth["programs_built"] == growth["shaders_compiled"] == 0
    assert growth["waits"] == len(rest)
