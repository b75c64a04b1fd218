"""The learned initializer of lifting: a 3D skeleton and its uncertainty from 2D keypoints."""

import torch
from torch import Tensor, nn

from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.models.layers import ResidualMlp
from humannet_ros.models.shapes import BASIS_SHAPES, LIFTING_FEATURE_COUNT

_JOINT_COUNT = len(JOINTS)
_WIDTH, _BLOCK_COUNT = 320, 4


class LiftingNetwork(nn.Module):
    """Lifts `NormalizedKeypoints.features`. Its weights file also stores the `PoseBasis`."""

    def __init__(self) -> None:
        super().__init__()
        self.mlp = ResidualMlp(LIFTING_FEATURE_COUNT, _WIDTH, _BLOCK_COUNT, 6 * _JOINT_COUNT + 2)
        self.basis = nn.Module()
        for name, shape in BASIS_SHAPES.items():
            self.basis.register_buffer(name, torch.zeros(shape))

    @staticmethod
    def create_example_inputs() -> tuple[Tensor]:
        """Return a placeholder input for one person."""
        return (torch.ones(1, LIFTING_FEATURE_COUNT),)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Estimate poses of stature 1, each in the frame of its virtual camera.

        Returns:
            joints: (B, 15, 3) relative to a reference point on the optical axis.
            errors: (B, 15, 2) expected absolute error of each joint, lateral and axial.
            extents: (B, 2) `NormalizedKeypoints.sizes` times the distance to the reference point,
                and the expected relative error of that product.
        """
        sizes = [3 * _JOINT_COUNT, _JOINT_COUNT, 2 * _JOINT_COUNT + 2]
        offsets, gains, logs = self.mlp(features).split(sizes, dim=1)
        errors, extents = logs.clamp(-4, 3).exp().split([2 * _JOINT_COUNT, 2], dim=1)
        # A gated skip connection from each 2D keypoint preserves the precision of accurate ones.
        points = features[:, : 2 * _JOINT_COUNT].unflatten(1, (_JOINT_COUNT, 2))
        points = points * (0.25 * extents[:, :1] * (1 + gains))[..., None]
        joints = 0.2 * offsets.unflatten(1, (_JOINT_COUNT, 3)) + nn.functional.pad(points, (0, 1))
        extents = torch.cat([0.25 * extents[:, :1], 0.05 * extents[:, 1:]], dim=1)
        return joints, 0.03 * errors.unflatten(1, (_JOINT_COUNT, 2)), extents
