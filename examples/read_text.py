"""Reads the text in an image with RapidOCR, whose three models run on the GPU.

Run `python examples/read_text.py [IMAGE]`. Without an image it draws one. It needs `rapidocr`, which has the models.
"""

import argparse
from collections.abc import Sequence

import onnxruntime_ep_pumice as pumice
from PIL import Image, ImageDraw, ImageFont
from rapidocr import RapidOCR

LINES = ["Pumice floats on water", "Invoice 2468 is due on 13 May"]


def draw_page(lines: Sequence[str], font_size: int = 28) -> Image.Image:
    text, font = "\n".join(lines), ImageFont.load_default(font_size)
    width = max(font.getlength(line) for line in lines)
    page = Image.new("RGB", (int(width) + 2 * font_size, 2 * font_size * (len(lines) + 1)), "white")
    ImageDraw.Draw(page).multiline_text((font_size, font_size), text, "black", font, spacing=font_size)
    return page


def main() -> None:
    parser = argparse.ArgumentParser(description="Reads the text in an image.")
    parser.add_argument("image", nargs="?")
    image = parser.parse_args().image or draw_page(LINES)

    pumice.drop_in(replace_cpu=True)  # RapidOCR opens its own sessions, and asks for the CPU.
    result = RapidOCR(params={"Global.log_level": "error"})(image)
    for text, score in zip(result.txts or (), result.scores or (), strict=True):
        print(f"{score:.2f}  {text}")


if __name__ == "__main__":
    main()
