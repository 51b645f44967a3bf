"""Whisper through Optimum, with the decoder that is one `If`."""

import pytest
from application_support import counted, replacing_the_cpu, run_example, wholly_on_pumice
from transcribe import Transcriber, exported, spoken

TEXTS = ["Some stones float on water.", "The train leaves at night, and she is learning to play the piano."]


@pytest.mark.parametrize("model", ["encoder_model.onnx", "decoder_model_merged.onnx"])
def test_no_node_falls_back(model: str) -> None:
    wholly_on_pumice(exported() / model)


def test_same_tokens() -> None:
    reference, clips = Transcriber(exported()), [spoken(text) for text in TEXTS]
    with replacing_the_cpu():
        transcriber = Transcriber(exported())
        for i, (text, audio) in enumerate(zip(TEXTS, clips, strict=True)):
            expected = reference.tokens(audio)
            with counted(f"Whisper, {len(expected)} tokens") as growth:
                tokens = transcriber.tokens(audio)
            assert tokens == expected
            assert transcriber.text(tokens).replace(",", "") == text.replace(",", "")
            assert i == 0 or growth["programs_built"] == 0


def test_example() -> None:
    assert run_example("transcribe").strip() == TEXTS[0]
