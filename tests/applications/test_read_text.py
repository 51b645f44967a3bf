"""RapidOCR's detector, classifier and recogniser."""

from pathlib import Path

import rapidocr
from application_support import ROUNDING, counted, distance, replacing_the_cpu, run_example, wholly_on_pumice
from read_text import LINES, draw_page

# The limit spares a software driver the detector's usual 736 pixels a side.
SETTINGS = {"Det.limit_side_len": 96, "Global.log_level": "error"}
PAGES = [
    (LINES, 24),
    (["Lava cools", "into glass", "at 700 degrees"], 30),
    (["Ash fell on Monday", "and on Friday too"], 26),
]


def test_no_node_falls_back() -> None:
    models = list(Path(rapidocr.__file__).with_name("models").glob("*.onnx"))
    assert len(models) == 3
    for model in models:
        wholly_on_pumice(model)


def test_same_text_and_boxes() -> None:
    engine = rapidocr.RapidOCR(params=SETTINGS)
    references = [engine(draw_page(*page)) for page in PAGES]
    with replacing_the_cpu():
        engine = rapidocr.RapidOCR(params=SETTINGS)
        for i, ((lines, font_size), expected) in enumerate(zip(PAGES, references, strict=True)):
            page = draw_page(lines, font_size)
            with counted(f"RapidOCR, {page.size}") as growth:
                actual = engine(page)
            assert list(actual.txts) == list(expected.txts) == lines
            assert actual.boxes.tolist() == expected.boxes.tolist()
            assert distance("scores", actual.scores, expected.scores) < ROUNDING
            assert growth["programs_built"] == (0 if i else 3)


def test_example() -> None:
    assert [line.split(maxsplit=1)[1] for line in run_example("read_text").splitlines()] == LINES
