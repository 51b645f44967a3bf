"""Makes an image from a prompt with a diffusion pipeline on the GPU, through Optimum.

Run `python examples/generate_image.py MODEL "a pumice stone on a beach"`. MODEL is a folder or a name on the hub, such
as `stabilityai/sd-turbo`. One that is not in ONNX yet is exported first. It needs `optimum-onnx` and `diffusers`.
"""

import argparse
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnxruntime_ep_pumice as pumice
import torch
from optimum.onnxruntime import ORTDiffusionPipeline
from PIL import Image


def generate(model: str, prompt: str, steps: int, guidance: float, seed: int) -> npt.NDArray[np.float32]:
    """As [height, width, channel], from 0 to 1."""
    pipeline = ORTDiffusionPipeline.from_pretrained(model)
    generator = torch.Generator().manual_seed(seed)
    result = pipeline(prompt, num_inference_steps=steps, guidance_scale=guidance, generator=generator, output_type="np")
    return np.asarray(result.images[0])


def main() -> None:
    parser = argparse.ArgumentParser(description="Makes an image from a prompt.")
    parser.add_argument("model", help="a folder, or a name on the hub")
    parser.add_argument("prompt")
    parser.add_argument("--output", type=Path, default="image.png")
    parser.add_argument("--steps", type=int, default=25)
    parser.add_argument("--guidance", type=float, default=7.5, help="0 for a distilled model, such as SD-Turbo")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--precision", choices=["fp16", "fp32"], default="fp16")
    arguments = parser.parse_args()

    pumice.drop_in(replace_cpu=True, precision=arguments.precision)  # Optimum opens its own sessions.
    image = generate(arguments.model, arguments.prompt, arguments.steps, arguments.guidance, arguments.seed)
    Image.fromarray(np.round(255 * image).astype(np.uint8)).save(arguments.output)


if __name__ == "__main__":
    main()
