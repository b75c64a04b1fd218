"""The skinned body model: 16 patches of 256 points, each at a fixed position on the skin."""

import torch
from torch import Tensor, nn

from humannet_ros.geometry.skeleton import BODY_POINTS, JOINTS, LIMBS, PARTS
from humannet_ros.models.shapes import SHAPE_COEFFICIENT_COUNT


def _normalize(vectors: Tensor) -> Tensor:
    return vectors * (vectors.square().sum(dim=-1, keepdim=True) + 1e-8).rsqrt()


class BodyTemplate(nn.Module):
    """Linear blend skinning of a shaped body. Training fills the buffers from the body bank.

    Attributes:
        points: (1 + 10, 3, 4096) mean body in the rest pose, then the shape basis; meters.
        joints: (1 + 10, 15, 3) mean and shape basis of the joints.
        normals: (3, 4096) surface normals in the rest pose.
        weights: (16, 4096) skinning weight of each part at each point.
        frames: (16, 3, 3) part frames in the rest pose.
    """

    points: Tensor
    joints: Tensor
    normals: Tensor
    weights: Tensor
    frames: Tensor
    pivots: Tensor
    limbs: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("points", torch.zeros(1 + SHAPE_COEFFICIENT_COUNT, 3, BODY_POINTS))
        self.register_buffer("joints", torch.zeros(1 + SHAPE_COEFFICIENT_COUNT, len(JOINTS), 3))
        self.register_buffer("normals", torch.zeros(3, BODY_POINTS))
        self.register_buffer("weights", torch.zeros(len(PARTS), BODY_POINTS))
        self.register_buffer("frames", torch.zeros(len(PARTS), 3, 3))
        # Linear maps from joints to part pivots, and to limb vectors (distal to proximal joint).
        pivots, limbs = torch.eye(len(PARTS), len(JOINTS)), torch.zeros(len(PARTS), len(JOINTS))
        pivots[-1, :2] = 0.5
        for limb in LIMBS:
            limbs[limb, limb], limbs[limb, limb + 1] = 1, -1
        self.register_buffer("pivots", pivots, persistent=False)
        self.register_buffer("limbs", limbs, persistent=False)

    def compute_part_frames(self, joints: Tensor, axes: Tensor) -> Tensor:
        """Orthonormalize (B, 16, 2, 3) x and z `axes` to (B, 16, 3, 3); a limb's z is its bone."""
        is_limb = self.limbs.amax(dim=1, keepdim=True)
        z = _normalize(self.limbs @ joints + (1 - is_limb) * axes[:, :, 1])
        x = _normalize(axes[:, :, 0] - (axes[:, :, 0] * z).sum(dim=-1, keepdim=True) * z)
        y = z.roll(-1, -1) * x.roll(1, -1) - z.roll(1, -1) * x.roll(-1, -1)
        return torch.stack([x, y, z], dim=-1)

    def forward(
        self, joints: Tensor, rotations: Tensor, shape: Tensor, point_indices: slice | Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the (B, 3, P) points and normals of the posed body at `point_indices`."""
        shape = torch.cat([torch.ones_like(shape[:, :1]), shape], dim=1)
        rest = (shape @ self.points[..., point_indices].flatten(1)).unflatten(1, (3, -1))
        rest_joints = (shape @ self.joints.flatten(1)).unflatten(1, (-1, 3))
        # Each limb is scaled to reach its child joint, so the skin always matches the skeleton.
        posed_length_squared = (self.limbs @ joints).square().sum(dim=-1, keepdim=True) + 1e-6
        rest_length_squared = (self.limbs @ rest_joints).square().sum(dim=-1, keepdim=True) + 1e-6
        stretch = (posed_length_squared / rest_length_squared).sqrt().clamp(max=2)
        scale = torch.cat([torch.ones_like(stretch).expand(-1, -1, 2), stretch], dim=-1)
        linear = (rotations * scale[:, :, None]) @ self.frames.transpose(1, 2)
        offset = self.pivots @ joints - (linear @ (self.pivots @ rest_joints)[..., None])[..., 0]
        transforms = torch.cat([linear.transpose(2, 3).flatten(2), offset], dim=2)
        blended = transforms.transpose(1, 2) @ self.weights[:, point_indices]
        x, y, z, origin = blended.split(3, dim=1)
        normals = self.normals[:, point_indices]
        return (
            x * rest[:, :1] + y * rest[:, 1:2] + z * rest[:, 2:] + origin,
            x * normals[0] + y * normals[1] + z * normals[2],
        )
