"""A tiny Stable Diffusion with random weights, through Optimum."""

import json
import string
from pathlib import Path

import numpy as np
import pytest
import torch
from application_support import ROUNDING, counted, distance, replacing_the_cpu, run_example, wholly_on_pumice
from diffusers import AutoencoderKL, DDIMScheduler, StableDiffusionPipeline, UNet2DConditionModel
from generate_image import generate
from optimum.exporters.onnx import main_export
from PIL import Image
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

PROMPT, STEPS, GUIDANCE, SEED = "a stone that floats", 3, 7.5, 0


def tokenizer_of_letters(folder: Path) -> CLIPTokenizer:
    letters = [letter + end for end in ("", "</w>") for letter in string.ascii_lowercase]
    tokens = ["<|startoftext|>", *letters, "<|endoftext|>"]
    (folder / "vocab.json").write_text(json.dumps({token: number for number, token in enumerate(tokens)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    return CLIPTokenizer(folder / "vocab.json", folder / "merges.txt", model_max_length=77)


@pytest.fixture(scope="module")
def exported(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("diffusion")
    torch.manual_seed(0)
    tokenizer = tokenizer_of_letters(folder)
    text = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4, "num_hidden_layers": 1}
    blocks = {"block_out_channels": (32, 64), "layers_per_block": 1, "norm_num_groups": 8}
    StableDiffusionPipeline(
        tokenizer=tokenizer,
        text_encoder=CLIPTextModel(CLIPTextConfig(vocab_size=len(tokenizer), eos_token_id=len(tokenizer) - 1, **text)),
        unet=UNet2DConditionModel(
            sample_size=16,
            down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
            up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
            cross_attention_dim=32,
            **blocks,
        ),
        vae=AutoencoderKL(
            down_block_types=["DownEncoderBlock2D"] * 2, up_block_types=["UpDecoderBlock2D"] * 2, **blocks
        ),
        scheduler=DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    ).save_pretrained(folder / "original")
    main_export(str(folder / "original"), folder / "onnx", task="text-to-image", do_validation=False)
    return folder / "onnx"


@pytest.fixture(scope="module")
def expected(exported: Path) -> np.ndarray:
    return generate(str(exported), PROMPT, STEPS, GUIDANCE, SEED)


@pytest.mark.parametrize("part", ["text_encoder", "unet", "vae_decoder"])
def test_no_node_falls_back(part: str, exported: Path) -> None:
    wholly_on_pumice(exported / part / "model.onnx")


def test_same_image(exported: Path, expected: np.ndarray) -> None:
    with replacing_the_cpu(), counted(f"Stable Diffusion, {STEPS} steps"):
        image = generate(str(exported), PROMPT, STEPS, GUIDANCE, SEED)
    assert distance("image", image, expected) < ROUNDING


def test_example_in_fp16(exported: Path, expected: np.ndarray, tmp_path: Path) -> None:
    run_example("generate_image", exported, PROMPT, "--steps", STEPS, "--output", tmp_path / "image.png")
    assert distance("image in fp16", np.asarray(Image.open(tmp_path / "image.png")) / 255, expected) < 1e-2
