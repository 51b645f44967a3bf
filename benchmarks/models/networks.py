# mypy: allow-subclassing-any
"""Networks that neither timm, transformers nor diffusers builds."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, leaky_relu, max_pool2d


def upscaler() -> nn.Module:
    """Real-ESRGAN's compact network."""
    layers: list[nn.Module] = []
    for channels in [3] + 16 * [64]:
        layers += [nn.Conv2d(channels, 64, 3, padding=1), nn.PReLU(64)]
    return nn.Sequential(*layers, nn.Conv2d(64, 12, 3, padding=1), nn.PixelShuffle(2))


class DenseBlock(nn.Module):
    """Each convolution reads the block's input and the results of all those before it."""

    def __init__(self, width: int, growth: int) -> None:
        super().__init__()
        self.grow = nn.ModuleList(nn.Conv2d(width + step * growth, growth, 3, padding=1) for step in range(4))
        self.fuse = nn.Conv2d(width + 4 * growth, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        features = [x]
        for convolution in self.grow:
            features.append(leaky_relu(convolution(torch.cat(features, dim=1)), Esrgan.SLOPE))
        return x + Esrgan.RESIDUAL_GAIN * self.fuse(torch.cat(features, dim=1))


class Esrgan(nn.Module):
    """ESRGAN's generator, which enlarges an image four times, at the depth of Real-ESRGAN's model for drawings."""

    SLOPE = 0.2
    RESIDUAL_GAIN = 0.2

    def __init__(self, depth: int = 6, width: int = 64, growth: int = 32) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, width, 3, padding=1)
        self.trunk = nn.ModuleList(nn.Sequential(*(DenseBlock(width, growth) for _ in range(3))) for _ in range(depth))
        self.enlarge = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        self.last = nn.Conv2d(width, 3, 3, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        x = self.first(image)
        for blocks in self.trunk:
            x = x + self.RESIDUAL_GAIN * blocks(x)
        for convolution in self.enlarge:
            x = leaky_relu(convolution(interpolate(x, scale_factor=2)), self.SLOPE)
        return self.last(x)


def conv_norm_silu(channels_in: int, channels: int, kernel: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(channels_in, channels, kernel, stride, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(channels), nn.SiLU())


def two_convolutions(channels_in: int, channels: int) -> nn.Module:
    return nn.Sequential(conv_norm_silu(channels_in, channels, 3), conv_norm_silu(channels, channels, 3))


class C2f(nn.Module):
    """Half of the channels pass through a chain of bottlenecks, and the result of each joins the output."""

    def __init__(self, channels_in: int, channels: int, depth: int = 1, residual: bool = False) -> None:
        super().__init__()
        self.residual = residual
        self.split = conv_norm_silu(channels_in, channels, 1)
        self.bottlenecks = nn.ModuleList(two_convolutions(channels // 2, channels // 2) for _ in range(depth))
        self.join = conv_norm_silu(channels + depth * channels // 2, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        bypass, x = self.split(x).chunk(2, dim=1)
        results = [bypass, x]
        for bottleneck in self.bottlenecks:
            x = x + bottleneck(x) if self.residual else bottleneck(x)
            results.append(x)
        return self.join(torch.cat(results, dim=1))


class PyramidPooling(nn.Module):
    """YOLO's SPPF."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow = conv_norm_silu(channels, channels // 2, 1)
        self.join = conv_norm_silu(2 * channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.narrow(x)]
        while len(levels) < 4:
            levels.append(max_pool2d(levels[-1], kernel_size=5, stride=1, padding=2))
        return self.join(torch.cat(levels, dim=1))


class DetectionHead(nn.Module):
    """Gives `outputs` numbers for each position of each level."""

    def __init__(self, levels: Sequence[int], hidden: int, outputs: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(two_convolutions(channels, hidden), nn.Conv2d(hidden, outputs, 1)) for channels in levels
        )

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        return torch.cat([branch(x).flatten(2) for branch, x in zip(self.branches, levels, strict=True)], dim=2)


class YoloV8s(nn.Module):
    """For each position, the distances to a box's four sides and the scores of 80 classes, all between 0 and 1."""

    BINS = 16  # A distance is the mean of a distribution over these.

    def __init__(self) -> None:
        super().__init__()

        def stage(channels: int, depth: int) -> nn.Module:
            halve = conv_norm_silu(channels // 2, channels, 3, stride=2)
            return nn.Sequential(halve, C2f(channels, channels, depth, residual=True))

        levels = fine, middle, coarse = 128, 256, 512
        self.backbone = nn.ModuleList(
            [
                nn.Sequential(conv_norm_silu(3, 32, 3, stride=2), stage(64, 1), stage(fine, 2)),
                stage(middle, 2),
                nn.Sequential(stage(coarse, 1), PyramidPooling(coarse)),
            ]
        )
        self.top_down = nn.ModuleList([C2f(middle + fine, fine), C2f(coarse + middle, middle)])
        self.halve = nn.ModuleList(conv_norm_silu(channels, channels, 3, stride=2) for channels in (fine, middle))
        self.bottom_up = nn.ModuleList([C2f(fine + middle, middle), C2f(middle + coarse, coarse)])
        self.boxes = DetectionHead(levels, 64, 4 * self.BINS)
        self.classes = DetectionHead(levels, fine, 80)

    def forward(self, x: Tensor) -> Tensor:
        levels = [x := stage(x) for stage in self.backbone]
        for i in (1, 0):
            levels[i] = self.top_down[i](torch.cat([interpolate(levels[i + 1], scale_factor=2), levels[i]], dim=1))
        for i in (0, 1):
            levels[i + 1] = self.bottom_up[i](torch.cat([self.halve[i](levels[i]), levels[i + 1]], dim=1))
        chances = self.boxes(levels).unflatten(1, (4, self.BINS)).softmax(dim=2)
        bins = torch.arange(self.BINS, dtype=chances.dtype, device=chances.device).unsqueeze(1)
        return torch.cat([(chances * bins).sum(dim=2) / self.BINS, self.classes(levels).sigmoid()], dim=1)


class Unet3d(nn.Module):
    """nnU-Net's plain U-Net, which divides a volume into two classes."""

    def __init__(self, widths: Sequence[int] = (32, 64, 128, 256)) -> None:
        super().__init__()

        def convolve(channels_in: int, channels: int, stride: int = 1) -> list[nn.Module]:
            convolution = nn.Conv3d(channels_in, channels, 3, stride, padding=1)
            return [convolution, nn.InstanceNorm3d(channels, affine=True), nn.LeakyReLU()]

        def stage(channels_in: int, channels: int, stride: int = 1) -> nn.Module:
            return nn.Sequential(*convolve(channels_in, channels, stride), *convolve(channels, channels))

        steps = list(pairwise(widths))
        self.first = stage(1, widths[0])
        self.encoder = nn.ModuleList(stage(narrow, wide, stride=2) for narrow, wide in steps)
        self.enlarge = nn.ModuleList(nn.ConvTranspose3d(wide, narrow, 2, stride=2) for narrow, wide in steps)
        self.decoder = nn.ModuleList(stage(2 * narrow, narrow) for narrow, _ in steps)
        self.last = nn.Conv3d(widths[0], 2, 1)

    def forward(self, volume: Tensor) -> Tensor:
        levels = [self.first(volume)]
        for stage in self.encoder:
            levels.append(stage(levels[-1]))
        x = levels.pop()
        for i in reversed(range(len(levels))):
            x = self.decoder[i](torch.cat([self.enlarge[i](x), levels[i]], dim=1))
        return self.last(x)
