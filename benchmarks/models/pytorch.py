"""The workloads as PyTorch modules, with seeded weights that can show a wrong kernel, and their export to ONNX.

The libraries' own initial weights hide faults: ResNet's residual branches end in a zero gain, and attention is nearly
a plain average. Here every layer moves the output. Each parameter is drawn by NumPy from its name, so a module and
its filled ONNX graph compute the same function.
"""

import math
import zlib
from collections.abc import Callable
from functools import partial

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from benchmarks.models.stripped import noise, strip_seeded
from benchmarks.models.workloads import WORKLOADS, Workload, signal

OPSET = 20
DEFAULT_DEVIATION = 0.02
VANISHING_GAIN = 1e-3
CALIBRATION_SHAPE = (8, 3, 224, 224)


class MeanPooled(nn.Module):  # type: ignore[misc, unused-ignore]  # Untyped where PyTorch is not installed.
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, *inputs: Tensor) -> Tensor:
        states: Tensor = self.encoder(*inputs).last_hidden_state
        return states.mean(dim=1)


# timm and transformers each take seconds to import, so a process imports only the one it needs.
def image_classifier(name: str, pretrained: bool = False) -> nn.Module:
    import timm

    module: nn.Module = timm.create_model(name, pretrained=pretrained)
    return module.eval()


def bert(layers: int, width: int) -> nn.Module:
    from transformers import BertConfig, BertModel

    config = BertConfig(num_hidden_layers=layers, hidden_size=width, intermediate_size=4 * width)
    return MeanPooled(BertModel(config, add_pooling_layer=False))


def whisper_base_encoder() -> nn.Module:
    from transformers import WhisperConfig
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    config = WhisperConfig(d_model=512, encoder_layers=6, encoder_attention_heads=8, encoder_ffn_dim=2048)
    return MeanPooled(WhisperEncoder(config))


def upscaler() -> nn.Module:
    layers: list[nn.Module] = []
    for channels in [3] + 16 * [64]:
        layers += [nn.Conv2d(channels, 64, 3, padding=1), nn.PReLU(64)]
    return nn.Sequential(*layers, nn.Conv2d(64, 12, 3, padding=1), nn.PixelShuffle(2))


def wav2vec2_base() -> nn.Module:
    from transformers import Wav2Vec2Config, Wav2Vec2Model

    return MeanPooled(Wav2Vec2Model(Wav2Vec2Config()))


def modernbert_base() -> nn.Module:
    from transformers import ModernBertConfig, ModernBertModel

    return MeanPooled(ModernBertModel(ModernBertConfig()))


ARCHITECTURES: dict[str, Callable[[], nn.Module]] = {
    "resnet50": partial(image_classifier, "resnet50"),
    "efficientnet-b0": partial(image_classifier, "efficientnet_b0"),
    "vit-b16": partial(image_classifier, "vit_base_patch16_224"),
    "minilm": partial(bert, layers=6, width=384),
    "bert-base": partial(bert, layers=12, width=768),
    "whisper-encoder": whisper_base_encoder,
    "upscaler": upscaler,
    "regnety-032": partial(image_classifier, "regnety_032"),
    "wav2vec2": wav2vec2_base,
    "modernbert": modernbert_base,
}


def build(architecture: str) -> nn.Module:
    module = ARCHITECTURES[architecture]().eval().requires_grad_(False)
    for name, parameter in module.named_parameters():
        parameter.copy_(_draw(name, parameter))
    _calibrate_batch_norms(module)
    return module


def _draw(name: str, initial: Tensor) -> Tensor:
    if initial.ndim == 1 and name.endswith(("weight", "gamma")):
        spread = torch.from_numpy(np.random.default_rng(zlib.crc32(name.encode())).uniform(-1, 1, len(initial)))
        return initial * (1 + 0.2 * spread) if initial.abs().max() > VANISHING_GAIN else 0.2 + 0.1 * spread
    return torch.from_numpy(noise(name, initial.shape)) * _deviation(name, initial.shape)


def _deviation(name: str, shape: torch.Size) -> Tensor | float:
    fan_in = math.prod(shape[1:])
    sharp_attention = 1.5 / math.sqrt(fan_in)
    if name.endswith(("query.weight", "key.weight", "q_proj.weight", "k_proj.weight")):
        return sharp_attention
    if name.endswith("qkv.weight"):
        return torch.tensor([sharp_attention, sharp_attention, DEFAULT_DEVIATION]).repeat_interleave(fan_in)[:, None]
    if len(shape) == 4 and "patch_embed" not in name:
        return math.sqrt(2 / fan_in)  # He initialisation, for a convolution before a rectifier.
    return DEFAULT_DEVIATION


def _calibrate_batch_norms(module: nn.Module) -> None:
    norms = [layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        norm.bias.add_(0.5)  # Keeps most units alive, so that rounding errors do not grow from layer to layer.
        norm.momentum = 1.0
        norm.train()
    if norms:
        module(torch.from_numpy(signal(*CALIBRATION_SHAPE, seed=1)["input"]))
    module.eval()


def to_onnx(module: nn.Module, workload: Workload) -> onnx.ModelProto:
    inputs = workload.inputs()
    examples = tuple(torch.from_numpy(values) for values in inputs.values())
    dynamic_shapes = None
    if workload.free_dims:
        # The exporter fixes any axis whose example has size 1.
        examples = tuple(torch.cat([example, example]) for example in examples)
        dynamic_shapes = (tuple(dict(enumerate(workload.free_dims)) for _ in examples),)
    program = torch.onnx.export(
        module,
        examples,
        input_names=list(inputs),
        output_names=["output"],
        opset_version=OPSET,
        dynamic_shapes=dynamic_shapes,
        verbose=False,
    )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter's stack traces are larger than the graph itself.
    graph = model.graph
    for part in (graph, *graph.node, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    return model


def trained_resnet50() -> onnx.ModelProto:
    return to_onnx(image_classifier("resnet50.a1_in1k", pretrained=True), WORKLOADS["resnet50"])


def export_stripped(workload: Workload, architecture: str) -> onnx.ModelProto:
    module = build(architecture)
    model = to_onnx(module, workload)
    strip_seeded(model, {name: values.numpy() for name, values in module.named_parameters()})
    return model
