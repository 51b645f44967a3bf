"""A published package, unchanged, under `pumice exec`. Its three models ship in its wheel."""

import importlib.util
import json
import subprocess
import sys

import pytest
from PIL import Image, ImageDraw, ImageFont

from support.command import spawn

pytestmark = [
    pytest.mark.smoke,
    pytest.mark.skipif(not importlib.util.find_spec("rapidocr"), reason="needs rapidocr, as tools/test-wheel has"),
]

LINES = ["Pumice floats", "on water 2468"]

# The limit spares a software driver the detector's usual 736 pixels a side.
PROGRAM = """
import json, sys
from rapidocr import RapidOCR

engine = RapidOCR(params={"Det.limit_side_len": 96, "Global.log_level": "error"})
result = engine(sys.argv[1])
sessions = [part.session.session for part in (engine.text_det, engine.text_cls, engine.text_rec)]
pumice = sys.modules.get("onnxruntime_ep_pumice")
print(json.dumps({
    "text": result.txts,
    "scores": result.scores,
    "boxes": result.boxes.tolist(),
    "providers": [session.get_providers()[0] for session in sessions],
    "programs": pumice and pumice.stats()["programs_built"],
}))
"""


def test_it_reads_the_same_text_as_on_the_cpu(tmp_path):
    page = Image.new("RGB", (256, 96), "white")
    ImageDraw.Draw(page).multiline_text((16, 8), "\n".join(LINES), "black", ImageFont.load_default(30), spacing=14)
    page.save(tmp_path / "page.png")
    command = [sys.executable, "-c", PROGRAM, tmp_path / "page.png"]

    cpu = json.loads(subprocess.check_output(command))
    ours = spawn("exec", "--replace-cpu", "--", *command).json
    assert cpu["providers"] == ["CPUExecutionProvider"] * 3
    assert ours["providers"] == ["PumiceExecutionProvider"] * 3
    assert ours["programs"] >= 3
    assert ours["text"] == cpu["text"] == LINES
    assert ours["boxes"] == cpu["boxes"]
    assert ours["scores"] == pytest.approx(cpu["scores"], abs=1e-3)
