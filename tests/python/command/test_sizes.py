"""The sizes that the command assumes for caches, states and sound."""

import numpy as np
import pytest

from support.command import save, weight

pytestmark = pytest.mark.smoke


def shapes(result):
    return {name: input["shape"] for name, input in result.json["inputs"].items()}


@pytest.mark.parametrize(
    ("name", "axes", "expected"),
    [
        ("past_key_values_0_key", "batch, 3, past_length, 8", [1, 3, 0, 8]),
        ("past_key", "?, 3, ?, 8", [1, 3, 0, 8]),
        ("keys", "batch, 1, past_length, size", [1, 1, 0, 32]),
        ("k_cache", "batch, 4, max_length, 8", [1, 4, 32, 8]),
        ("pixels", "batch, 3, ?, ?", [1, 3, 224, 224]),
    ],
)
def test_a_cache_is_no_image(pumice, name, axes, expected):
    save(f"f (float[{axes}] {name}) => (int64[4] y) {{ y = Shape({name}) }}")
    assert shapes(pumice("run", "model.onnx", "--json")) == {name: expected}


@pytest.mark.parametrize(
    "projection", ["MatMul(x, w)", "com.microsoft.MatMulNBits<K=32, N=192, block_size=32>(x, q, s)"]
)
def test_the_size_of_a_head_comes_from_the_attention(pumice, projection):
    text = f"""decoder (
        int64[batch, sequence] ids, int64[batch, total_sequence] attention_mask,
        float[batch, 3, past_sequence, width] k, float[batch, 3, past_sequence, width] v
    ) => (float[batch, sequence, 96] y) <int64[1] axis = {{1}}, int32 one = {{1}}> {{
        x = Gather(table, ids)
        qkv = {projection}
        ones = Cast<to = 6>(attention_mask)
        lengths = ReduceSum<keepdims = 0>(ones, axis)
        last = Sub(lengths, one)
        total = ReduceMax<keepdims = 0>(lengths)
        y, new_k, new_v = com.microsoft.GroupQueryAttention<num_heads = 6, kv_num_heads = 3>(qkv, , , k, v, last, total)
    }}"""
    save(text, table=weight(9, 32), w=weight(32, 192), q=np.ones((192, 1, 16), np.uint8), s=weight(192, 1))
    result = pumice("run", "model.onnx", "--json")
    assert shapes(result) == {"ids": [1, 32], "attention_mask": [1, 32], "k": [1, 3, 0, 16], "v": [1, 3, 0, 16]}
    assert result.json["outputs"]["y"]["not_finite"] == 0


def test_a_waveform_is_a_second_long(pumice):
    text = """listen (int64[batch, n] mask, float[batch, n] x) => (float[batch, 2, m] y) <int64[1] axis = {1}> {
        kept = Cast<to = 1>(mask)
        masked = Mul(kept, x)
        mono = Unsqueeze(masked, axis)
        y = Conv<strides = [320]>(mono, w)
    }"""
    result = pumice("run", save(text, w=weight(2, 1, 400)), "--json")
    assert shapes(result) == {"mask": [1, 16000], "x": [1, 16000]}
    assert "n=16000" in result.err


def test_a_convolution_over_features_keeps_the_usual_length(pumice):
    text = "f (float[batch, 8, n] x) => (float[batch, 2, m] y) { y = Conv<strides = [2]>(x, w) }"
    assert shapes(pumice("run", save(text, w=weight(2, 8, 3)), "--json")) == {"x": [1, 8, 32]}


def test_a_streaming_model_gets_one_frame_and_its_rate(pumice):
    text = """stream (float[?, ?] x, float[2, ?, 4] state, int64 sr) => (float[2, ?, 4] y, int64 rate) <
        int64[1] channel = {1}, int64[1] time = {2}
    > {
        mono = Unsqueeze(x, channel)
        frames = Conv<strides = [256]>(mono, w)
        frame = Squeeze(frames, time)
        y = Add(state, frame)
        rate = Identity(sr)
    }"""
    save(text, w=weight(4, 1, 400))
    result = pumice("run", "model.onnx", "--json")
    assert shapes(result) == {"x": [1, 512], "state": [2, 1, 4], "sr": []}
    assert result.json["outputs"]["rate"]["first"] == [16000]
