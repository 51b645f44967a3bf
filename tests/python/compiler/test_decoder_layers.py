"""A language model's layer: what its few dispatches are, and that they are right for a prompt and for each token."""

import numpy as np
import onnxruntime as ort
import pytest

from benchmarks.models.decoders import DECODERS, SeededBuilder, seeded
from support.devices import COOPMAT, DEFAULT, XE2, on_devices
from support.graphs import Graph, Weight, assert_close, counted, normal, on_cpu, on_gpu, unoptimized
from support.quantized import codes, scales
from support.sessions import gpu_only, traced

SMALL = {"hidden_size": 128, "intermediate_size": 96, "vocab_size": 70, "num_attention_heads": 4}
MODEL = DECODERS["llama-1b-4bit"].changed(**SMALL, num_key_value_heads=2)
CAPACITY = 80


def source_of(dtype: str, layers: int = 1, four_bits: bool = True) -> bytes:
    config = MODEL.changed(num_hidden_layers=layers).config
    model = MODEL.graph(SeededBuilder(seeded, dtype, four_bits, "batch"), config, CAPACITY)
    model.graph.output[0].name = model.graph.node.pop().input[0]
    return model.SerializeToString()


def feeds_of(session: ort.InferenceSession, batch: int, tokens: int, dtype: str) -> dict[str, np.ndarray]:
    """The sequences have different lengths."""
    ends = CAPACITY - 3 - 5 * np.arange(batch, dtype=np.int32)
    caches = {
        x.name: normal(batch, 2, CAPACITY, 32, seed=i, dtype="float16") for i, x in enumerate(session.get_inputs()[3:])
    }
    words = np.arange(batch * tokens).reshape(batch, tokens) % 70
    return {"tokens": words, "last": ends - 1, "bound": ends[:1].reshape(())} | {
        k: x.astype(dtype) for k, x in caches.items()
    }


@pytest.mark.parametrize(
    ("device", "dtype", "four_bits", "batch", "tokens"),
    [
        ("emulated_mma", "float16", True, 3, 1),
        ("emulated_mma", "float16", True, 1, 21),
        ("emulated_mma=rdna3,no_bfloat16", "float16", True, 7, 1),
        ("no_matrix", "float16", True, 1, 1),
        (COOPMAT, "float16", True, 1, 21),
        (XE2, "float16", True, 2, 1),
        (DEFAULT, "float32", False, 2, 1),
    ],
    indirect=["device"],
)
def test_a_step(dtype: str, four_bits: bool, batch: int, tokens: int) -> None:
    session, cpu = on_gpu(source_of(dtype, 1, four_bits)), on_cpu(source_of("float32", 1, four_bits))
    feeds = feeds_of(cpu, batch, tokens, "float32")
    actual, expected = session.run(None, feeds_of(cpu, batch, tokens, dtype)), cpu.run(None, feeds)
    limit = 4e-3 if dtype == "float16" else 1e-5
    for row, last in enumerate(feeds["last"]):
        for got, wanted in zip(actual, expected, strict=True):
            assert abs(got - wanted)[row, ..., : last + 1, :].max() < limit * abs(wanted).max()


@on_devices("no_matrix", COOPMAT)
def test_a_token_waits_for_five_levels_in_a_layer() -> None:
    """The projections, attention, its output, the gated product and the last one."""

    def levels(layers: int) -> int:
        session, trace = traced(source_of("float16", layers), unoptimized(gpu_only()))
        feeds, binding = feeds_of(session, 1, 1, "float16"), session.io_binding()
        binding.bind_output(session.get_outputs()[0].name)
        for name, array in feeds.items():
            value = ort.OrtValue.ortvalue_from_numpy(array, *(("gpu", 0, 0) if "past" in name else ()))
            binding.bind_ortvalue_input(name, value)
            if "past" in name:
                binding.bind_ortvalue_output(name.replace("past", "present"), value)
        session.run_with_iobinding(binding)
        (program,) = trace.read()["programs"]
        return len({dispatch["level"] for dispatch in program["dispatches"]})

    assert levels(2) - levels(1) == 5


@pytest.mark.measures_memory
@pytest.mark.parametrize("four_bits", [False, True])
def test_a_tied_embedding_is_on_the_device_once(four_bits: bool) -> None:
    """ONNX Runtime has folded the Reshape or the Transpose between its two uses into a second constant."""
    g, tokens, words, width = Graph(), np.int64([[3, 4000, 7]]), 4096, 256
    if four_bits:
        table, gains = codes(words, width // 32, 16), Weight(scales(words, width // 32))
        settings = {"domain": "com.microsoft", "bits": 4, "block_size": 32}
        x = g.GatherBlockQuantized(Weight(table.reshape(words, -1)), tokens, gains, quantize_axis=1, **settings)
        logits = g.MatMulNBits(x, Weight(table), gains, K=width, N=words, **settings)
        size = table.nbytes + gains.array.nbytes
    else:
        table = normal(words, width)
        logits = g.MatMul(g.Gather(Weight(table), tokens), Weight(table.T.copy()))
        size = table.nbytes
    source = g.model(logits, False)
    with counted() as growth:
        session = on_gpu(source)
    assert size <= growth["device_bytes"] < 1.3 * size
    assert_close(session.run(None, g.inputs), on_cpu(source).run(None, g.inputs), (1e-4, 1e-4))
