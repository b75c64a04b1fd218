"""Refinement of the reconstruction network's joints and body against the measured surface."""

import torch
from torch import Tensor, nn

from humannet_ros.geometry.skeleton import BODY_POINTS, JOINTS, PATCHES
from humannet_ros.models.layers import apply_pointwise, softsign
from humannet_ros.models.shapes import DEPTH_CROP_SIZE

PATCH_CODE_SIZE, JOINT_CODE_SIZE = 16, 32
"""Lengths of the latent codes that the reconstruction network predicts per patch and per joint."""
_WINDOW_SIZE, _WINDOW_STRIDE = 9, 2  # samples per side, and pixels between them: about 35 cm wide
_WIDTH = 128


def project_to_crop(points: Tensor, geometry: Tensor) -> Tensor:
    """Project (B, 3, P) `points` in the virtual camera's frame to (B, 2, P) crop pixels."""
    distance, tan_half_fov = geometry[:, 12:, None].split(1, dim=1)
    half_width = (points[:, 2:] + distance).clamp(min=0.05) * tan_half_fov
    return (points[:, :2] / half_width + 1) * (DEPTH_CROP_SIZE / 2)


def _sample_nearest(surface: Tensor, pixels: Tensor) -> Tensor:
    """Sample the flattened (B, 96 * 96) `surface` at (B, 2, P) `pixels`."""
    pixels = pixels.round().clamp(0, DEPTH_CROP_SIZE - 1)
    return surface.gather(1, (pixels[:, 1] * DEPTH_CROP_SIZE + pixels[:, 0]).long())


class JointRefiner(nn.Module):
    """Predicts an offset per joint from the full-resolution surface around it.

    The voting cells are 9 cm apart, which exceeds the width of an arm.
    """

    window: Tensor

    def __init__(self) -> None:
        super().__init__()
        offsets = (torch.arange(_WINDOW_SIZE) - _WINDOW_SIZE // 2) * float(_WINDOW_STRIDE)
        window = torch.cartesian_prod(offsets, offsets).T[:, None]
        self.register_buffer("window", window, persistent=False)
        self.joint_embeddings = nn.Parameter(0.3 * torch.randn(len(JOINTS), _WIDTH))
        feature_count = 2 * _WINDOW_SIZE**2 + 3 * len(JOINTS) + JOINT_CODE_SIZE
        self.input_layer = nn.Linear(feature_count, _WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU()
        )
        self.offset_head = nn.Linear(_WIDTH, 3)
        nn.init.zeros_(self.offset_head.weight)
        nn.init.zeros_(self.offset_head.bias)

    def forward(self, joints: Tensor, codes: Tensor, surface: Tensor, geometry: Tensor) -> Tensor:
        """Return refined (B, 15, 3) `joints`. `surface` is z per pixel, large where clipped."""
        pixels = project_to_crop(joints.transpose(1, 2), geometry)[..., None] + self.window
        surface_z = _sample_nearest(surface, pixels.flatten(2)).unflatten(1, (len(JOINTS), -1))
        residuals = surface_z - joints[..., 2:]
        relative_joints = (joints[:, None] - joints[:, :, None]).flatten(2)
        proximity = 1 / (1 + 100 * residuals.square())
        features = torch.cat([softsign(5 * residuals), proximity, 2 * relative_joints, codes], 2)
        hidden = (self.input_layer(features) + self.joint_embeddings).relu()
        return joints + 0.03 * self.offset_head(hidden + self.mlp(hidden))


class PointRefiner(nn.Module):
    """HumanNet's residual network: an offset per body point from the surface on its ray."""

    def __init__(self) -> None:
        super().__init__()
        self.point_embeddings = nn.Parameter(torch.zeros(PATCH_CODE_SIZE, BODY_POINTS))
        self.hidden = nn.Conv1d(4, PATCH_CODE_SIZE, 1)
        self.residual = nn.Conv1d(PATCH_CODE_SIZE, 5, 1)
        nn.init.zeros_(self.residual.weight)

    def forward(
        self,
        body: Tensor,
        normals: Tensor,
        codes: Tensor,
        surface: Tensor,
        geometry: Tensor,
        point_indices: slice | Tensor,
    ) -> Tensor:
        """Refine `body`, the (B, 3, P) template points at `point_indices`."""
        surface_z = _sample_nearest(surface, project_to_crop(body.detach(), geometry))
        z_error = surface_z[:, None] - body[:, 2:].detach()
        is_inlier = (z_error.abs() < 0.12).float()
        inlier_error = z_error * is_inlier
        features = [softsign(8 * z_error), 15 * inlier_error, is_inlier, normals[:, 2:]]
        # This order of summation needs only one pass over the P points.
        weight, bias = self.hidden.parameters()
        embeddings = self.point_embeddings[:, point_indices] + bias[:, None]
        hidden = (weight[..., 0] @ torch.cat(features, dim=1)).unflatten(2, (PATCHES, -1))
        hidden = hidden + embeddings.unflatten(1, (PATCHES, -1))
        hidden = (hidden + codes.unflatten(1, (PATCH_CODE_SIZE, PATCHES, 1))).relu()
        offset, normal_offset, z_gain = apply_pointwise(self.residual, hidden).split([3, 1, 1], 1)
        refined = body + 0.02 * (offset + normal_offset * normals)
        return torch.cat([refined[:, :2], refined[:, 2:] + z_gain * inlier_error], dim=1)
