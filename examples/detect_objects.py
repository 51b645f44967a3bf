"""Finds the objects in an image with DETR on the GPU. The image keeps its proportions, so each may have a new size.

Run `python examples/detect_objects.py [IMAGE]`. Without an image it draws one. It needs `optimum-onnx` and `timm`, and
on first use downloads the model (167 MB) and exports it.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
from huggingface_hub import cached_assets_path
from optimum.exporters.onnx import main_export
from PIL import Image, ImageDraw, ImageFont, ImageOps
from transformers import AutoConfig, DetrImageProcessor

REPOSITORY = "facebook/detr-resnet-50"
LEAST_SCORE = 0.9


class Detection(NamedTuple):
    label: str
    score: float
    box: list[float]  # Left, top, right and bottom, in pixels.


def exported() -> Path:
    folder = cached_assets_path("pumice", REPOSITORY)
    if not (folder / "model.onnx").exists():
        main_export(REPOSITORY, folder, task="object-detection", do_validation=False)
    return folder


def draw_street(width: int = 640, height: int = 480) -> Image.Image:
    image = Image.new("RGB", (width, height), "skyblue")
    draw = ImageDraw.Draw(image)
    x, y, radius = 0.4 * width, 0.4 * height, min(width, height) / 4
    draw.rectangle((0, 0.8 * height, width, height), "darkolivegreen")
    draw.line((x, y, x, 0.9 * height), "gray", int(radius / 8))
    draw.regular_polygon((x, y, radius), 8, fill="firebrick", outline="white", width=int(radius / 15))
    draw.text((x, y), "STOP", "white", ImageFont.load_default(0.6 * radius), anchor="mm", stroke_width=radius / 60)
    return image


def detect(session: ort.InferenceSession, image: Image.Image, short_side: int = 800) -> list[Detection]:
    size = {"shortest_edge": short_side, "longest_edge": short_side * 5 // 3}
    pixels = DetrImageProcessor(size=size)(image, return_tensors="np")["pixel_values"]
    logits, boxes = session.run(["logits", "pred_boxes"], {"pixel_values": pixels})

    odds = np.exp(logits[0] - logits[0].max(axis=1, keepdims=True))
    scores = (odds / odds.sum(axis=1, keepdims=True))[:, :-1]  # The last class is "nothing".
    centres, sides = boxes[0, :, :2] * image.size, boxes[0, :, 2:] * image.size
    corners = np.hstack([centres - sides / 2, centres + sides / 2])
    labels = AutoConfig.from_pretrained(exported()).id2label
    return [
        Detection(labels[k], float(scores[i, k]), corners[i].tolist()) for i, k in np.argwhere(scores > LEAST_SCORE)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description="Finds the objects in an image.")
    parser.add_argument("image", nargs="?")
    parser.add_argument("--short-side", type=int, default=800, help="pixels that the model sees")
    arguments = parser.parse_args()
    image = ImageOps.exif_transpose(Image.open(arguments.image)).convert("RGB") if arguments.image else draw_street()

    session = pumice.session(exported() / "model.onnx")
    for label, score, box in detect(session, image, arguments.short_side):
        print(f"{score:.2f}  {label} at {[round(edge) for edge in box]}")


if __name__ == "__main__":
    main()
