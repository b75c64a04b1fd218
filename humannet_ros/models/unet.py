"""The small U-Net that is the backbone of both depth networks."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from humannet_ros.models.layers import BatchNormFolding, ResidualStage, create_conv_bn
from humannet_ros.models.quantization import quantize_activations, quantize_weights

_INPUT_RANGE = 3.4  # int8 range of the input; both networks scale their channels to fit it
_FEATURE_RANGE = 12.0  # int8 range of the features, in units of the mean batch norm gain


class UNet(BatchNormFolding):
    """Maps an image to a feature map at stride 4 and a global feature vector."""

    def __init__(self, in_channels: int, widths: Sequence[int]) -> None:
        """Build the layers; `widths` holds the channel counts at strides 2, 4, 8, 16 and 32."""
        super().__init__()
        self.stem = create_conv_bn(in_channels, widths[0], stride=2)
        self.stages = nn.ModuleList(ResidualStage(a, b) for a, b in pairwise(widths))
        self.context = nn.Conv2d(widths[-1], widths[-1], 1)
        decoder_widths = list(pairwise(widths[:0:-1]))
        self.reduce = nn.ModuleList(create_conv_bn(a, b, kernel_size=1) for a, b in decoder_widths)
        self.merge = nn.ModuleList(create_conv_bn(b, b) for _, b in decoder_widths)
        self._max_activation = 0.0  # 0 until `quantize` is called

    def quantize(self) -> None:
        """Switch to int8, for inference only.

        Batch norm keeps all features at one scale, so no calibration data is needed.
        """
        gains = [m.weight.abs() for m in self.modules() if isinstance(m, nn.BatchNorm2d)]
        self._max_activation = _FEATURE_RANGE * torch.cat(gains).mean().item()
        self.freeze_as(torch.float32)
        for module in list(self.modules()):
            if isinstance(module, nn.Conv2d) and module is not self.context:
                quantize_weights(module)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Return (B, widths[1], H / 4, W / 4) and (B, widths[-1]) float32 features."""
        max_value = self._max_activation

        def activate(x: Tensor) -> Tensor:
            return quantize_activations(x.relu_(), max_value, signed=False)

        image = image.to(self.context.weight.dtype).contiguous(memory_format=torch.channels_last)
        image = quantize_activations(image, max_value and _INPUT_RANGE, signed=True)
        x = activate(self.stem(image))
        skips = []
        for stage in self.stages:
            x = stage(x, activate)
            skips.append(x)
        global_features = x.mean(dim=(2, 3), keepdim=True)
        x = quantize_activations(x + self.context(global_features), max_value, signed=True)
        for reduce, merge, skip in zip(self.reduce, self.merge, skips[-2::-1], strict=True):
            x = quantize_activations(reduce(x), max_value / 2, signed=True)
            x = functional.interpolate(x, scale_factor=2.0)
            x = merge(quantize_activations(x + skip, max_value, signed=True))
            x = x.relu_() if skip is skips[0] else activate(x)
        return x.float(), global_features.flatten(1).float()
