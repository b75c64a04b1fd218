"""The trainable decoder between the frozen backbone and the part maps and heatmaps."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from humannet_ros.models.color.blazepose import BackboneFeatures
from humannet_ros.models.color.part_hierarchy import HEATMAP_JOINTS, PART_COUNT, PartFilters
from humannet_ros.models.layers import BatchNormFolding, ResidualStage, create_conv_bn
from humannet_ros.models.paper.fourier_hog import FOURIER_CHANNELS

DECODER_WIDTHS = (48, 96, 128)
"""Channel counts at resolutions 32x32, 16x16 and 8x8."""
_PART_CHANNELS = 24
_JOINT_COUNT = len(HEATMAP_JOINTS)


class HeatmapDecoder(BatchNormFolding):
    """An hourglass network over the backbone's features and Layered Pose's input channels."""

    repeat_kernel: Tensor

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = DECODER_WIDTHS
        self.feature_stem = nn.Conv2d(48, fine, 2, 2, bias=False)
        self.heatmap_stem = nn.Conv2d(_JOINT_COUNT + 3, fine, 2, 2, bias=False)
        self.fourier_stem = nn.Conv2d(FOURIER_CHANNELS, fine, 1, bias=False)
        self.fuse_fine = create_conv_bn(fine + 32, fine, kernel_size=1)
        self.downsample = create_conv_bn(fine, middle, stride=2)
        self.lateral_middle = create_conv_bn(88, middle, kernel_size=1)
        self.middle_conv = create_conv_bn(middle, middle)
        self.coarse_stage = ResidualStage(middle, coarse)
        self.fuse_coarse = create_conv_bn(144 + coarse, coarse, kernel_size=1)
        self.context = nn.Conv2d(coarse, coarse, 1)
        self.coarse_conv = create_conv_bn(coarse, coarse)
        self.reduce = nn.ModuleList(
            [create_conv_bn(coarse, middle, 1), create_conv_bn(middle, fine, 1)]
        )
        self.merge = nn.ModuleList([create_conv_bn(middle, middle), create_conv_bn(fine, fine)])
        self.part_projection = create_conv_bn(middle, _PART_CHANNELS, kernel_size=1)
        self.part_filters = PartFilters(_PART_CHANNELS)
        self.heatmap_head = nn.Conv2d(fine, 4 * _JOINT_COUNT, 1)
        self.part_heatmap_head = nn.Conv2d(PART_COUNT, _JOINT_COUNT, 5, padding=2, bias=False)
        repeat_kernel = torch.eye(_JOINT_COUNT).repeat_interleave(4, dim=0)[..., None, None]
        self.register_buffer("repeat_kernel", repeat_kernel, persistent=False)
        for layer in (self.heatmap_head, self.part_heatmap_head):
            nn.init.zeros_(layer.weight)

    def forward(
        self, features: BackboneFeatures, yuv: Tensor, fourier: Tensor | None
    ) -> tuple[Tensor, ...]:
        """Return heatmap residuals, part maps, 32x32 features and global features."""
        dtype = self.context.weight.dtype
        # The divisors scale the backbone's features to about unit magnitude.
        heatmaps = (features.heatmaps.clamp(min=-12) / 3 + 4).square() / 2
        x = functional.conv2d(features.fine.to(dtype), self.feature_stem.weight / 3, stride=2)
        x = x + self.heatmap_stem(torch.cat([heatmaps.to(dtype), 3 * yuv.to(dtype)], dim=1))
        if fourier is not None:
            x = x + self.fourier_stem(fourier.to(dtype))
        fine = self.fuse_fine(torch.cat([x, (features.middle / 72).to(x.dtype)], dim=1)).relu_()
        middle = (self.downsample(fine) + self.lateral_middle(features.coarse.to(dtype))).relu_()
        middle = (self.middle_conv(middle) + middle).relu_()
        x = self.coarse_stage(middle)
        x = self.fuse_coarse(torch.cat([x, (features.coarsest / 24).to(x.dtype)], dim=1)).relu_()
        pooled = x.mean(dim=(2, 3), keepdim=True)
        x = self.coarse_conv(x + self.context(pooled)).relu_()
        upsampled = []
        for reduce, merge, skip in zip(self.reduce, self.merge, (middle, fine), strict=True):
            x = merge(functional.interpolate(reduce(x), scale_factor=2.0) + skip).relu_()
            upsampled.append(x)
        part_maps = self.part_filters(self.part_projection(upsampled[0]).relu_())
        return self.heatmap_head(x).float(), part_maps.float(), x.float(), pooled.flatten(1).float()

    def combine_heatmaps(self, residuals: Tensor, part_maps: Tensor) -> Tensor:
        """Add the visibility-weighted `part_maps` to `residuals`; return (B, 13, 64, 64)."""
        heatmaps = self.part_heatmap_head(part_maps.to(self.context.weight.dtype)).float()
        heatmaps = functional.interpolate(heatmaps, scale_factor=2.0, mode="bilinear")
        # Written as a convolution, the repeat over each joint's 2x2 subpixels fuses with the sum.
        subpixels = residuals + functional.conv2d(heatmaps, self.repeat_kernel.float())
        subpixels = subpixels.permute(0, 2, 3, 1).unflatten(3, (_JOINT_COUNT, 2, 2))
        return subpixels.permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
