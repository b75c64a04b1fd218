"""Layers and tensor operations shared by several networks."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def create_conv_bn(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1
) -> nn.Sequential:
    """Return a convolution followed by a batch norm."""
    conv = nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels))


class ResidualStage(nn.Module):
    """A stride-2 convolution followed by one residual block."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.downsample = create_conv_bn(in_channels, out_channels, stride=2)
        self.conv1 = create_conv_bn(out_channels, out_channels)
        self.conv2 = create_conv_bn(out_channels, out_channels)

    def forward(self, x: Tensor, activate: Callable[[Tensor], Tensor] = torch.relu_) -> Tensor:
        x = activate(self.downsample(x))
        return activate(self.conv2(activate(self.conv1(x))) + x)


class BatchNormFolding(nn.Module):
    """Base class for modules in which every `nn.Sequential` comes from `create_conv_bn`."""

    def freeze_as(self, dtype: torch.dtype) -> None:
        """Fold each batch norm into its convolution and cast to `dtype`, for inference only."""
        for module in list(self.modules()):
            if isinstance(module, nn.Sequential):
                module[0] = nn.utils.fuse_conv_bn_eval(*module)
                del module[1]
        self.to(dtype)


class ResidualMlp(nn.Module):
    """A residual MLP. Its output layer, `readout`, is zero-initialized and runs in float32."""

    def __init__(self, in_features: int, width: int, block_count: int, out_features: int) -> None:
        super().__init__()
        self.embedding = nn.Linear(in_features, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width)
            )
            for _ in range(block_count)
        )
        self.readout = nn.Linear(width, out_features)
        nn.init.zeros_(self.readout.weight)
        nn.init.zeros_(self.readout.bias)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.embedding(features)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        with torch.autocast(features.device.type, enabled=False):
            return self.readout(0.25 * hidden.float())


def apply_pointwise(conv: Any, x: Tensor) -> Tensor:
    """Apply a size-1 convolution as a matrix product, avoiding a reorder; return (B, C, N)."""
    return conv.weight.flatten(1) @ x.flatten(2) + conv.bias[:, None]


def compute_gradients(z: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """Return the x and y differences of (B, 1, H, W) `z`; 0 unless both pixels are `valid`."""
    gradient_x = (z[..., 1:] - z[..., :-1]) * valid[..., 1:] * valid[..., :-1]
    gradient_y = (z[..., 1:, :] - z[..., :-1, :]) * valid[..., 1:, :] * valid[..., :-1, :]
    return functional.pad(gradient_x, (0, 1)), functional.pad(gradient_y, (0, 0, 0, 1))


def softsign(x: Tensor) -> Tensor:
    """Map `x` to (-1, 1), so that one channel encodes both low curvature and depth edges."""
    return x / (1 + x.abs())
