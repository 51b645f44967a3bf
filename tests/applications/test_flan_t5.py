"""flan-t5-small through Optimum with `precision=fp16`. Its feed-forward layers pass fp16's range."""

from pathlib import Path

import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
from application_support import on_cpu
from huggingface_hub import cached_assets_path
from onnxruntime_ep_pumice._trace import Trace
from optimum.exporters.onnx import main_export
from optimum.onnxruntime import ORTModelForSeq2SeqLM
from transformers import AutoConfig, AutoTokenizer, GenerationConfig

REPOSITORY = "google/flan-t5-small"
# Optimum cannot run the merged decoder, on any provider: it takes a head's size for the width over the heads.
MODELS = ["encoder_model.onnx", "decoder_model.onnx", "decoder_with_past_model.onnx"]
PROMPTS = [
    "Translate English to German: The house is wonderful.",
    "Answer the question: what color is the sky on a clear day?",
    "Summarize: Pumice is a volcanic rock that is so full of gas bubbles that it floats on water.",
]
MOST_TOKENS = 12


def exported() -> Path:
    folder = cached_assets_path("pumice", REPOSITORY)
    if not (folder / MODELS[-1]).exists():
        main_export(REPOSITORY, folder, task="text2text-generation-with-past", do_validation=False)
    return folder


def answers(encoder: ort.InferenceSession, decoder: ort.InferenceSession, with_past: ort.InferenceSession) -> list[str]:
    tokenizer = AutoTokenizer.from_pretrained(exported())
    model = ORTModelForSeq2SeqLM(
        config=AutoConfig.from_pretrained(exported()),
        generation_config=GenerationConfig.from_pretrained(exported()),
        encoder_session=encoder,
        decoder_session=decoder,
        decoder_with_past_session=with_past,
    )
    prompts = (tokenizer(prompt, return_tensors="pt") for prompt in PROMPTS)
    tokens = (model.generate(**prompt, max_new_tokens=MOST_TOKENS, do_sample=False)[0] for prompt in prompts)
    return [tokenizer.decode(each, skip_special_tokens=True) for each in tokens]


def share_in_fp16(trace: Trace) -> float:
    """Of the GEMMs that ran since the trace was last read."""
    contents = trace.read()
    dispatches = (
        dispatch for run in contents["runs"] for dispatch in contents["programs"][run["program"]]["dispatches"]
    )
    operands = [dispatch["operands"] for dispatch in dispatches if dispatch["operands"]]
    return operands.count("float16") / len(operands)


def test_same_text_mostly_in_fp16() -> None:
    expected = answers(*(on_cpu(exported() / model) for model in MODELS))
    assert all(expected)

    sessions, traces = [], []
    for model in MODELS:
        options = ort.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        traces.append(Trace(options))
        sessions.append(pumice.session(exported() / model, sess_options=options, precision="fp16"))
    assert answers(*sessions) == expected

    for model, trace in zip(MODELS, traces, strict=True):
        share = share_in_fp16(trace)
        print(f"\n{model}: {share:.0%} of the products are in fp16", end="")
        assert share > 0.5
