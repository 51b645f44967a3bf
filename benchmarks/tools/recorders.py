"""Runs each of the examples' applications at real sizes, and records what it asks of its models."""

import itertools
import random
import textwrap
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import rapidocr
from huggingface_hub import hf_hub_download
from transformers import DetrImageProcessor

from benchmarks.models import files, stripped
from benchmarks.models.recordings import Recorder
from examples import detect_objects, read_text, speak_kokoro, speak_piper, transcribe

WARM_UP_SIZES = 10
SIZES = WARM_UP_SIZES + 50

PASSAGE = """When a volcano throws out molten rock that is full of gas, the foam cools before the bubbles can escape.
What lands is a pale stone so light that it floats on water. Great rafts of it have drifted across the ocean for more
than a year, and sailors have mistaken them for land. Small animals settle on the stones and travel with them to distant
shores. People grind it into soap, mix it with concrete, and use it to make new trousers look old."""
WORDS = PASSAGE.split()


def phrases(seed: str, most_words: int) -> Iterator[str]:
    draw = random.Random(seed)
    while True:
        count = draw.randint(3, most_words)
        first = draw.randint(0, len(WORDS) - count)
        yield " ".join(WORDS[first : first + count]).replace(".", ",").strip(",").capitalize() + "."


def save_stripped(name: str, model_file: str | Path, keep_before: Container[str] = ()) -> None:
    """The weights that the operators in `keep_before` depend on are kept."""
    model = onnx.load(model_file)
    stripped.strip_trained(model, keep=stripped.ancestors(model, keep_before))
    files.save_stripped(name, model)


@contextmanager
def listening(recorder: Recorder, prefix: str, keep_before: Container[str] = ()) -> Iterator[None]:
    """Records the runs of every session, and saves their models, stripped."""
    run = onnxruntime.InferenceSession.run
    paths: dict[str, str] = {}

    def run_and_record(session: Any, names: list[str] | None, inputs: dict[str, Any], *options: Any) -> Any:
        outputs = run(session, names, inputs, *options)
        model = f"{prefix}-{Path(session._model_path).stem}"
        paths[model] = session._model_path
        names = names or [output.name for output in session.get_outputs()]
        recorder.add(model, inputs, dict(zip(names, outputs, strict=True)))
        return outputs

    with mock.patch.object(onnxruntime.InferenceSession, "run", run_and_record):
        yield
    for model, file in paths.items():
        save_stripped(model, file, keep_before)


def add_distinct_sizes(recorder: Recorder, model: str, candidates: Iterator[dict[str, Any]]) -> None:
    seen: set[str] = set()
    while len(seen) < SIZES:
        inputs = next(candidates)
        size = str([values.shape for values in inputs.values()])
        if size not in seen:
            seen.add(size)
            recorder.add(model, inputs)
        if len(seen) == WARM_UP_SIZES:
            recorder.end_warm_up()


def record_rapidocr(recorder: Recorder) -> None:
    engine, draw = rapidocr.RapidOCR(params={"Global.log_level": "error"}), random.Random(0)
    # Seeded weights would saturate the final probabilities, and these models are small.
    with listening(recorder, "rapidocr", keep_before={"Sigmoid", "Softmax"}):
        for page, text in enumerate(itertools.islice(phrases("pages", 60), SIZES), 1):
            engine(read_text.draw_page(textwrap.wrap(text, draw.randint(18, 45)), draw.randint(20, 44)))
            if page == WARM_UP_SIZES:
                recorder.end_warm_up()


def record_piper(recorder: Recorder) -> None:
    voice = speak_piper.load_voice()
    # Without noise a repeat has the same length, and so has the CPU provider's audio. The noise is still computed.
    scales = np.array([0, voice.config.length_scale, 0], np.float32)

    def inputs_for(text: str) -> dict[str, Any]:
        ids = voice.phonemes_to_ids(voice.phonemize(text)[0])
        return {"input": np.array([ids], np.int64), "input_lengths": np.array([len(ids)], np.int64), "scales": scales}

    add_distinct_sizes(recorder, "piper", map(inputs_for, phrases("piper", 30)))
    save_stripped("piper", hf_hub_download(speak_piper.REPOSITORY, speak_piper.VOICE), keep_before={"Ceil"})  # Lengths.


def record_kokoro(recorder: Recorder) -> None:
    add_distinct_sizes(recorder, "kokoro", map(speak_kokoro.inputs_for, phrases("kokoro", 30)))
    save_stripped("kokoro", speak_kokoro.model_file(), keep_before={"Round"})  # Lengths.


def record_whisper(recorder: Recorder) -> None:
    """Each token is a new size of the cache. The first clip has about ten, and the longest over sixty."""
    clips = [transcribe.spoken(" ".join(WORDS[:count])) for count in (9, 25, 45, 65)]
    transcriber = transcribe.Transcriber(transcribe.exported())
    with listening(recorder, "whisper"):
        transcriber.tokens(clips[0])
        recorder.end_warm_up()
        for clip in clips[1:]:
            transcriber.tokens(clip)


def record_detr(recorder: Recorder) -> None:
    processor, draw = DetrImageProcessor(), random.Random(0)
    images = (detect_objects.draw_street(draw.randint(400, 640), draw.randint(400, 640)) for _ in itertools.count())
    pixels = ({"pixel_values": processor(image, return_tensors="np")["pixel_values"]} for image in images)
    add_distinct_sizes(recorder, "detr", pixels)
    save_stripped("detr", detect_objects.exported() / "model.onnx")


RECORDERS: dict[str, Callable[[Recorder], None]] = {
    "rapidocr": record_rapidocr,
    "piper": record_piper,
    "kokoro": record_kokoro,
    "whisper": record_whisper,
    "detr": record_detr,
}
