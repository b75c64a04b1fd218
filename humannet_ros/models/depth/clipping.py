"""The clipping network: each valid depth point votes for the bounding box of its person.

HumanNet predicts four anchors per frame, and so exactly one person. Here each cell predicts the
four anchors and a confidence, so any visible body part can detect its person.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from humannet_ros.geometry.mounting import LEVEL_UP
from humannet_ros.models.layers import compute_gradients, softsign
from humannet_ros.models.shapes import BOX_ANCHORS, GRID_HEIGHT, GRID_WIDTH, VOTE_STRIDE
from humannet_ros.models.unet import UNet

_INPUT_CHANNELS, _WIDTHS = 8, (16, 32, 64, 96, 128)


class BoxVotes(NamedTuple):
    """Box predictions of N cells, in meters in the optical frame."""

    confidence: Tensor  # (B, N) logit
    points: Tensor  # (B, 3, N) the cell's measured point; zero without valid depth
    centers: Tensor  # (B, 3, N)
    anchors: Tensor  # (B, 4, N) logits
    log_sizes: Tensor  # (B, 4, 3, N) box size per anchor
    up: Tensor  # (B, 3)

    def to_tensor(self) -> Tensor:
        """Return (B, 10, N) confidences, centers, anchor-averaged sizes and points."""
        confidence = self.confidence.sigmoid()[:, None] * (self.points[:, 2:] > 0)
        sizes = (self.anchors.softmax(dim=1)[:, :, None] * self.log_sizes).sum(dim=1).exp()
        return torch.cat([confidence, self.centers, sizes, self.points], dim=1)


def _approximate_log(meters: Tensor) -> Tensor:
    """Compute log(`meters`) to within 0.001 by a series: OpenVINO's `log` is not vectorized."""
    root = meters.sqrt().sqrt().sqrt()
    ratio = (root - 1) / (root + 1)
    return 16 * ratio * (1 + ratio * ratio / 3)


class ClippingNetwork(nn.Module):
    """Predicts upright person boxes and the up vector from a depth image."""

    log_anchors: Tensor
    level_up: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.backbone = UNet(_INPUT_CHANNELS, _WIDTHS)
        self.vote_head = nn.Conv2d(_WIDTHS[1], 4 + 4 * len(BOX_ANCHORS), 1)
        self.up_head = nn.Sequential(nn.Linear(_WIDTHS[-1], 64), nn.ReLU(), nn.Linear(64, 3))
        self.register_buffer("log_anchors", torch.tensor(BOX_ANCHORS).log(), persistent=False)
        self.register_buffer("level_up", torch.tensor(LEVEL_UP).float(), persistent=False)
        nn.init.zeros_(self.vote_head.weight)

    @staticmethod
    def create_example_inputs() -> tuple[Tensor, Tensor]:
        """Return placeholder inputs for one frame."""
        return torch.ones(1, GRID_HEIGHT, GRID_WIDTH), torch.ones(1, 4)

    def predict_votes(self, depth: Tensor, intrinsics: Tensor) -> BoxVotes:
        """Map the (B, 128, 160) `depth` and (B, 4) `intrinsics` of `resample_to_grid` to votes."""
        depth = depth[:, None]
        fx, fy, cx, cy = intrinsics[:, :, None, None].split(1, dim=1)
        ray_x = (torch.arange(GRID_WIDTH, device=depth.device) - cx) / fx
        ray_y = (torch.arange(GRID_HEIGHT, device=depth.device)[:, None] - cy) / fy
        valid, z = (depth > 0).float(), depth.clamp(min=0.1)
        pixel_size = z / fx  # meters per pixel, which determines a person's apparent size
        gradient_x, gradient_y = compute_gradients(z, valid)
        image = torch.cat(
            [
                depth.sign(),
                (_approximate_log(z) + (3.8 - fx.log())) * valid,
                (1.5 / z).clamp(max=3) * valid,
                softsign(gradient_x / pixel_size * 0.5),
                softsign(gradient_y / pixel_size * 0.5),
                (ray_y * z * 0.7).clamp(-3, 3) * valid,
                2 * ray_x + 0 * z,  # in the exported graph an addition is faster than a broadcast
                2 * ray_y + 0 * z,
            ],
            dim=1,
        )
        features, global_features = self.backbone(image)
        with torch.autocast(depth.device.type, enabled=False):
            outputs = self.vote_head(features).flatten(2)
            z = depth[..., ::VOTE_STRIDE, ::VOTE_STRIDE].clamp(min=0)
            x, y = ray_x[..., ::VOTE_STRIDE] * z, ray_y[..., ::VOTE_STRIDE, :] * z
            points = torch.cat([x, y, z], dim=1).flatten(2)
            confidence, offsets, anchors, scales = outputs.split([1, 3, 4, 12], dim=1)
            return BoxVotes(
                confidence=confidence[:, 0] - 3,
                points=points,
                centers=points + 0.3 * offsets,
                anchors=anchors,
                log_sizes=self.log_anchors[..., None] + 0.2 * scales.unflatten(1, (4, 3)),
                up=functional.normalize(self.level_up + 0.3 * self.up_head(global_features), dim=1),
            )

    def forward(self, depth: Tensor, intrinsics: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (B, 10, N) votes and the (B, 3) up vector for `cluster_votes`."""
        votes = self.predict_votes(depth, intrinsics)
        return votes.to_tensor(), votes.up
