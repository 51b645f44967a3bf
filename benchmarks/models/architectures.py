# mypy: allow-subclassing-any
"""The workloads as PyTorch modules that give one tensor, with their libraries' own initial weights.

timm, transformers and diffusers each take seconds to import, so a process imports only the one it needs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn

from benchmarks.models import networks
from benchmarks.models.workloads import SMALL_VOCABULARY_SIZE

PROMPT_SHAPE = (77, 768)  # The tokens and the width of Stable Diffusion's text encoder.


@dataclass(frozen=True)
class Architecture:
    make: Callable[[], nn.Module]
    # Whether all matrices and filters have LeCun's initialisation. It suits networks whose widths vary much, in which
    # one fixed deviation would silence the narrow layers.
    lecun: bool = False
    # Whether TorchScript's exporter writes the graph. It keeps a recurrent layer as one node.
    traced: bool = False


class Called(nn.Module):
    """A module, and the way to get one tensor from it."""

    def __init__(self, inner: nn.Module, call: Callable[..., Tensor]) -> None:
        super().__init__()
        self.encoder = inner  # The seeds of the weights begin with this name.
        self.call = call

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.call(self.encoder, *inputs)


def mean_pooled(encoder: nn.Module) -> nn.Module:
    return Called(encoder, lambda module, *inputs: module(*inputs).last_hidden_state.mean(dim=1))


def from_timm(name: str, pretrained: bool = False) -> nn.Module:
    import timm

    module: nn.Module = timm.create_model(name, pretrained=pretrained)
    return module.eval()


def from_transformers(name: str, **settings: Any) -> nn.Module:
    import transformers

    model_class = getattr(transformers, name)
    module: nn.Module = model_class(model_class.config_class(**settings))
    return module


def encoder(name: str, **settings: Any) -> nn.Module:
    return mean_pooled(from_transformers(name, **settings))


def bert(layers: int, width: int) -> nn.Module:
    from transformers import BertConfig, BertModel

    config = BertConfig(num_hidden_layers=layers, hidden_size=width, intermediate_size=4 * width)
    return mean_pooled(BertModel(config, add_pooling_layer=False))


def whisper_base_encoder() -> nn.Module:
    from transformers import WhisperConfig
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    config = WhisperConfig(d_model=512, encoder_layers=6, encoder_attention_heads=8, encoder_ffn_dim=2048)
    return mean_pooled(WhisperEncoder(config))


def deberta_v3_base() -> nn.Module:
    return encoder(
        "DebertaV2Model",
        vocab_size=SMALL_VOCABULARY_SIZE,
        num_hidden_layers=12,
        hidden_size=768,
        intermediate_size=3072,
        num_attention_heads=12,
        relative_attention=True,
        pos_att_type=["p2c", "c2p"],
        position_buckets=256,
        share_att_key=True,
        norm_rel_ebd="layer_norm",
    )


def two_layers_of_llama3_8b() -> nn.Module:
    return encoder(
        "LlamaModel",
        vocab_size=SMALL_VOCABULARY_SIZE,
        num_hidden_layers=2,
        hidden_size=4096,
        intermediate_size=14336,
        num_attention_heads=32,
        num_key_value_heads=8,
        use_cache=False,
    )


def segformer_b0() -> nn.Module:
    segmenter = from_transformers("SegformerForSemanticSegmentation", num_labels=19)
    return Called(segmenter, lambda module, image: module(image).logits)


def bidirectional_lstm() -> nn.Module:
    lstm = nn.LSTM(256, 256, num_layers=2, batch_first=True, bidirectional=True)
    return Called(lstm, lambda module, frames: module(frames)[0])


def stable_diffusion_unet() -> nn.Module:
    from diffusers import UNet2DConditionModel

    tokens, width = PROMPT_SHAPE

    def denoise(unet: nn.Module, latents: Tensor) -> Tensor:
        # The prompt and the time step are made from the latents, so that no engine can take them for constants.
        prompt = latents.flatten(1).repeat(1, 4)[:, : tokens * width].reshape(-1, tokens, width)
        time_step = 500 + 0 * latents[:, 0, 0, 0].float()
        return unet(latents, time_step, prompt).sample

    return Called(UNet2DConditionModel(cross_attention_dim=width), denoise)


def stable_diffusion_decoder() -> nn.Module:
    from diffusers import AutoencoderKL

    widths = (128, 256, 512, 512)
    autoencoder = AutoencoderKL(
        block_out_channels=widths,
        down_block_types=len(widths) * ("DownEncoderBlock2D",),
        up_block_types=len(widths) * ("UpDecoderBlock2D",),
        layers_per_block=2,
    )
    return Called(autoencoder, lambda module, latents: module.decode(latents).sample)


ARCHITECTURES = {
    "resnet50": Architecture(partial(from_timm, "resnet50")),
    "efficientnet-b0": Architecture(partial(from_timm, "efficientnet_b0")),
    "vit-b16": Architecture(partial(from_timm, "vit_base_patch16_224")),
    "minilm": Architecture(partial(bert, layers=6, width=384)),
    "bert-base": Architecture(partial(bert, layers=12, width=768)),
    "whisper-encoder": Architecture(whisper_base_encoder),
    "upscaler": Architecture(networks.upscaler),
    "sd15-unet": Architecture(stable_diffusion_unet, lecun=True),
    "sd-vae-decoder": Architecture(stable_diffusion_decoder, lecun=True),
    "yolov8s": Architecture(networks.YoloV8s),
    "esrgan": Architecture(networks.Esrgan),
    "sam-vit-b": Architecture(partial(from_timm, "samvit_base_patch16"), lecun=True, traced=True),
    "llama-8b-2-layers": Architecture(two_layers_of_llama3_8b),
    "modernbert": Architecture(partial(encoder, "ModernBertModel")),
    "deberta-v3": Architecture(deberta_v3_base),
    "hifigan": Architecture(partial(from_transformers, "SpeechT5HifiGan"), lecun=True),
    "bilstm": Architecture(bidirectional_lstm, lecun=True, traced=True),
    "convnext-tiny": Architecture(partial(from_timm, "convnext_tiny"), lecun=True),
    "mobilenetv3": Architecture(partial(from_timm, "mobilenetv3_large_100")),
    "unet3d": Architecture(networks.Unet3d),
    "segformer-b0": Architecture(segformer_b0, lecun=True),
    "regnety-032": Architecture(partial(from_timm, "regnety_032")),
    "wav2vec2": Architecture(partial(encoder, "Wav2Vec2Model")),
    "mpnet": Architecture(partial(encoder, "MPNetModel")),
}
