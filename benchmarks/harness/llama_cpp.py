"""The peer for language models: llama.cpp's `llama-bench`, on a model of the same shape with random Q4_0 weights."""

import json
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.models import files
from benchmarks.models.decoders import Decoder, SeededBuilder, seeded
from examples.decoder import BLOCK


def gguf_file(model: Decoder) -> Path:
    key = files.digest(json.dumps(model.config).encode())
    return files.cached(files.scratch_folder() / f"llama-{key}.gguf", lambda path: _write(model, path))


def _write(model: Decoder, path: Path) -> None:
    import gguf

    config = model.config
    width, inner, heads = config["hidden_size"], config["intermediate_size"], config["num_attention_heads"]
    keys = width // heads * config["num_key_value_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(2 * model.positions)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(inner)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")

    shapes: dict[str, tuple[int, ...]] = {"token_embd": (config["vocab_size"], width), "output_norm": (width,)}
    layer = {"attn_norm": (width,), "attn_q": (width, width), "attn_k": (keys, width), "attn_v": (keys, width)}
    layer |= {"attn_output": (width, width), "ffn_norm": (width,), "ffn_gate": (inner, width)}
    layer |= {"ffn_up": (inner, width), "ffn_down": (width, inner)}
    for number in range(config["num_hidden_layers"]):
        shapes |= {f"blk.{number}.{name}": shape for name, shape in layer.items()}
    for name, shape in shapes.items():
        b = SeededBuilder(seeded, "float16", four_bits=True)
        values = b.constants[b.parameter(name, *shape)]
        if len(shape) == 1:
            writer.add_tensor(f"{name}.weight", values.astype(np.float32))
            continue
        # A block of Q4_0 is its scale and then its codes.
        scales = b.constants[f"{name}.scales"].view(np.uint8).reshape(shape[0], shape[1] // BLOCK, 2)
        blocks = np.concatenate([scales, values], -1).reshape(shape[0], -1)
        writer.add_tensor(f"{name}.weight", blocks, raw_dtype=gguf.GGMLQuantizationType.Q4_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def speeds(llama_bench: Path, model: Decoder, context: int, tokens: int) -> tuple[float, float]:
    """Tokens a second, in the prompt and after it. Each is its best repetition, with the better of two batch sizes."""

    def best(*arguments: object) -> float:
        command = [llama_bench, "-m", gguf_file(model), "-ngl", 99, "-fa", 1, "-r", 3, "-o", "json", *arguments]
        results = json.loads(subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout)
        return max(float(speed) for result in results for speed in result["samples_ts"])

    batch_sizes = ",".join(map(str, sorted({min(context, 512), min(context, 2048)})))
    return best("-p", context, "-n", 0, "-ub", batch_sizes), best("-p", 0, "-n", tokens, "-d", context, "-ub", 2048)
