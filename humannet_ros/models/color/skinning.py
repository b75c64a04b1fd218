"""The skinning network: each part's twist and the body shape, from joint positions alone."""

import torch
from torch import Tensor, nn

from humannet_ros.geometry.skeleton import BONES, JOINTS, PARTS
from humannet_ros.models.body_template import BodyTemplate
from humannet_ros.models.layers import ResidualMlp
from humannet_ros.models.shapes import SHAPE_COEFFICIENT_COUNT

_WIDTH, _BLOCK_COUNT = 128, 2
_ADULT_BONE_LENGTH = 3.9  # meters, summed over all bones


class SkinningNetwork(nn.Module):
    """Takes (B, 15, 3) pelvis-relative joints in meters, and their (B, 3, 3) torso frames."""

    bones: Tensor

    def __init__(self) -> None:
        super().__init__()
        output_count = 6 * len(PARTS) + SHAPE_COEFFICIENT_COUNT
        self.mlp = ResidualMlp(4 * len(BONES) + 1, _WIDTH, _BLOCK_COUNT, output_count)
        with torch.no_grad():  # initialize every part's frame to the torso frame
            self.mlp.readout.bias[: 6 * len(PARTS)] = torch.eye(3)[::2].flatten().repeat(len(PARTS))
        self.template = BodyTemplate()
        one_hot = torch.eye(len(JOINTS))
        bones = torch.stack([one_hot[child] - one_hot[parent] for parent, child in BONES])
        self.register_buffer("bones", bones, persistent=False)

    @staticmethod
    def create_example_inputs() -> tuple[Tensor, Tensor]:
        """Return placeholder inputs for one person."""
        return torch.ones(1, len(JOINTS), 3), torch.eye(3)[None]

    def _compute_bone_lengths(self, joints: Tensor) -> Tensor:
        return ((self.bones @ joints).square().sum(dim=2, keepdim=True) + 1e-10).sqrt()

    def predict_pose_and_shape(self, joints: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (B, 16, 3, 3) part frames and the (B, 10) shape coefficients."""
        lengths = self._compute_bone_lengths(joints)
        scale = lengths.sum(dim=1, keepdim=True) / _ADULT_BONE_LENGTH
        features = [
            self.bones @ joints @ frames.transpose(1, 2) / lengths,
            (10 * lengths / scale - 2.8).clamp(-3, 3),
            4 * scale.clamp(0.4, 1.3) - 4,
        ]
        outputs = self.mlp(torch.cat([tensor.flatten(1) for tensor in features], dim=1))
        axes, shape = outputs.split([6 * len(PARTS), SHAPE_COEFFICIENT_COUNT], dim=1)
        axes = (axes.unflatten(1, (-1, 3)) @ frames).unflatten(1, (-1, 2))
        return self.template.compute_part_frames(joints / scale, axes), shape.clamp(-6, 6)

    def forward(self, joints: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Return the part frames and the (B, 3, 4096) pelvis-relative body."""
        rotations, shape = self.predict_pose_and_shape(joints, frames)
        shape_offsets = (shape @ self.template.joints[1:].flatten(1)).view_as(joints)
        rest_lengths = self._compute_bone_lengths(self.template.joints[0] + shape_offsets)
        # `shape` sets the proportions and the skeleton sets the scale, so any stature fits.
        scale = (self._compute_bone_lengths(joints).sum(dim=1) / rest_lengths.sum(dim=1))[..., None]
        return rotations, scale * self.template(joints / scale, rotations, shape, slice(None))[0]
