"""Fake int8 quantization of convolutions, for which OpenVINO then selects integer kernels."""

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

_MAX_WEIGHT_LEVEL = 63  # without VNNI, x86 sums two products in 16 bits, which 127 would overflow


def quantize_activations(x: Tensor, max_value: float, *, signed: bool) -> Tensor:
    """Quantize `x` to 256 levels up to `max_value`; a `max_value` of 0 disables quantization."""
    if not max_value:
        return x
    min_level, max_level = (-128, 127) if signed else (0, 255)
    return torch.fake_quantize_per_tensor_affine(x, max_value / max_level, 0, min_level, max_level)


class _WeightQuantizer(nn.Module):
    scales: Tensor
    zero_points: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        max_magnitudes = weight.detach().abs().amax(dim=(1, 2, 3)).clamp(min=1e-9)
        self.register_buffer("scales", max_magnitudes / _MAX_WEIGHT_LEVEL)
        self.register_buffer("zero_points", torch.zeros(len(weight), dtype=torch.int32))

    def forward(self, weight: Tensor) -> Tensor:
        return torch.fake_quantize_per_channel_affine(
            weight, self.scales, self.zero_points, 0, -127, 127
        )


def quantize_weights(conv: nn.Conv2d) -> None:
    """Register a parametrization that quantizes `conv.weight` per output channel."""
    parametrize.register_parametrization(conv, "weight", _WeightQuantizer(conv.weight))
