"""The reconstruction network: from one clipped point cloud to joints and a complete body.

Coordinates are in meters in the frame of a `depth.virtual_camera.VirtualCamera`.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from humannet_ros.geometry.skeleton import JOINTS, PARTS, PATCHES
from humannet_ros.models.body_template import BodyTemplate
from humannet_ros.models.depth.refinement import (
    JOINT_CODE_SIZE,
    PATCH_CODE_SIZE,
    JointRefiner,
    PointRefiner,
)
from humannet_ros.models.layers import apply_pointwise, compute_gradients, softsign
from humannet_ros.models.shapes import (
    CROP_GEOMETRY_SIZE,
    DEPTH_CROP_SIZE,
    SHAPE_COEFFICIENT_COUNT,
    VOTE_STRIDE,
)
from humannet_ros.models.unet import UNet

ALL_POINTS = slice(None)
_CLIP_MARGIN = 0.4  # meters added to each face of the proposed box, to absorb its error
_CLIPPED_Z = 9.0  # meters behind the box center: the surface depth of clipped pixels
# Hand-tuned log odds. Most training crops show a person; most uncertain real proposals do not.
_PRIOR_SHIFT = 0.65
_INPUT_CHANNELS, _WIDTHS, _HIDDEN_WIDTH = 10, (32, 48, 80, 128, 160), 320
_REFINEMENT_STEPS = 2
_JOINT_COUNT = len(JOINTS)
_READOUT_SIZES = (
    1,  # confidence
    _JOINT_COUNT,  # visibility
    3 * _JOINT_COUNT,  # joint offsets
    6 * len(PARTS),  # x and z axes of the parts
    SHAPE_COEFFICIENT_COUNT,
    PATCHES * PATCH_CODE_SIZE,
    _JOINT_COUNT,  # blend from the mean vote to the mode
    _JOINT_COUNT * JOINT_CODE_SIZE,
)


class ReconstructionOutput(NamedTuple):
    """One person per crop. N is the number of voting cells and P that of selected body points."""

    confidence: Tensor  # (B,) logit that the seed point is on a person
    visibility: Tensor  # (B, 15) logits
    joints: Tensor  # (B, 15, 3)
    rotations: Tensor  # (B, 16, 3, 3)
    body: Tensor  # (B, 3, P)
    coarse_body: Tensor  # (B, 3, P) before `PointRefiner`
    intermediate_joints: Tensor  # (B, 2, 15, 3) before each `JointRefiner` step
    shape: Tensor  # (B, 10)
    votes: Tensor  # (B, 15, 3, N) each cell's prediction of each joint
    vote_weights: Tensor  # (B, 15, N) logits
    mask: Tensor  # (B, N) logit that the cell is on this person


def _clip_cloud(depth: Tensor, geometry: Tensor) -> tuple[Tensor, Tensor]:
    """Clip the crop's point cloud to the six planes of the proposed box.

    Returns:
        The (B, 10, 96, 96) backbone input, whose channel 0 is the mask of points inside the box,
        and the (B, 3, 96, 96) cloud, with clipped points moved to the plane z = 0.
    """
    fields = geometry[:, :, None, None].split(1, dim=1)
    axis_x, axis_y, axis_z, _, up_y, up_z, box_depth, box_width, box_height = fields[:9]
    seed_x, seed_y, seed_z, distance, tan_half_fov = fields[9:]
    coordinates = torch.arange(DEPTH_CROP_SIZE, device=depth.device) * (2 / DEPTH_CROP_SIZE) - 1
    ray_x, ray_y = coordinates * tan_half_fov, coordinates[:, None] * tan_half_fov
    along_axis = axis_x * ray_x + (axis_y * ray_y + axis_z)
    outside_image = ((depth < 0) | (along_axis < 0.05)).float()
    valid = (depth > 0).float() * (1 - outside_image)
    virtual_depth = depth / along_axis.clamp(min=0.05)
    x, y, z = ray_x * virtual_depth, ray_y * virtual_depth, virtual_depth - distance
    height, forward = y * up_y + z * up_z, y * up_z - z * up_y
    box_distance = torch.maximum(
        torch.maximum(forward.abs() - box_depth / 2, x.abs() - box_width / 2),
        height.abs() - box_height / 2,
    )
    inside = valid * (box_distance < _CLIP_MARGIN)
    # The sign of a clipped point's z tells an occluder from free space.
    clipped = (valid - inside) * softsign(3 * z)
    gradient_x, gradient_y = compute_gradients(z, valid)
    seed_distance_squared = (x - seed_x).square() + (y - seed_y).square() + (z - seed_z).square()
    z = z * inside
    image = [
        inside,
        2 * x * inside,
        1.5 * height * inside,
        3 * z,
        clipped.clamp(max=0),
        clipped.clamp(min=0),
        outside_image,
        softsign(30 * gradient_x),
        softsign(30 * gradient_y),
        2 * inside / (1 + 40 * seed_distance_squared),
    ]
    cloud = [ray_x * (z + distance), ray_y * (z + distance), z]
    return torch.cat(image, dim=1), torch.cat(cloud, dim=1)


def _select_voting_pixels(image: Tensor) -> Tensor:
    """Subsample by `VOTE_STRIDE`. In OpenVINO a matrix product selects columns fastest."""
    columns = torch.eye(image.shape[-1], device=image.device)[:, ::VOTE_STRIDE]
    return image[..., ::VOTE_STRIDE, :] @ columns


class ReconstructionNetwork(nn.Module):
    """Votes for joints, regresses pose and shape, refines the joints, skins and refines a body."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = UNet(_INPUT_CHANNELS, _WIDTHS)
        self.vote_head = nn.Conv2d(_WIDTHS[1] + _INPUT_CHANNELS + 1, 4 * _JOINT_COUNT + 1, 1)
        feature_count = _JOINT_COUNT * (_WIDTHS[1] + 7) + _WIDTHS[-1] + CROP_GEOMETRY_SIZE
        self.embedding = nn.Linear(feature_count, _HIDDEN_WIDTH)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(_HIDDEN_WIDTH),
                nn.Linear(_HIDDEN_WIDTH, _HIDDEN_WIDTH),
                nn.ReLU(),
                nn.Linear(_HIDDEN_WIDTH, _HIDDEN_WIDTH),
            )
            for _ in range(2)
        )
        self.norm = nn.LayerNorm(_HIDDEN_WIDTH)
        self.readout = nn.Linear(_HIDDEN_WIDTH, sum(_READOUT_SIZES))
        self.template = BodyTemplate()
        self.joint_refiner = JointRefiner()
        self.point_refiner = PointRefiner()
        nn.init.zeros_(self.vote_head.weight)

    @staticmethod
    def create_example_inputs() -> tuple[Tensor, Tensor]:
        """Return placeholder inputs for one person."""
        return torch.ones(1, DEPTH_CROP_SIZE, DEPTH_CROP_SIZE), torch.ones(1, CROP_GEOMETRY_SIZE)

    def compute_outputs(
        self, depth: Tensor, geometry: Tensor, point_indices: slice | Tensor = ALL_POINTS
    ) -> ReconstructionOutput:
        """Run on (B, 96, 96) crops and their `geometry`, skinning only `point_indices`."""
        image, cloud = _clip_cloud(depth[:, None], geometry)
        features, global_features = self.backbone(image)
        with torch.autocast(depth.device.type, enabled=False):
            surface = cloud[:, 2:] + _CLIPPED_Z * (1 - image[:, :1])
            votes, logits, mask = self._predict_votes(features, image, cloud, surface)
            # Votes can be multimodal, so the network blends their mean with their sharpened mode.
            weights = logits.softmax(dim=2)
            mean = (votes * weights[:, :, None]).sum(dim=3)
            to_mode = (votes * (4 * logits.detach()).softmax(dim=2)[:, :, None]).sum(dim=3) - mean
            pooled = [
                weights @ features.flatten(2).transpose(1, 2),
                4 * mean,
                4 * weights.amax(dim=2),
                global_features,
                geometry / 2,
                8 * to_mode,
            ]
            hidden = self.embedding(torch.cat([tensor.flatten(1) for tensor in pooled], dim=1))
            for block in self.blocks:
                hidden = hidden + block(hidden)
            confidence, visibility, offsets, axes, shape, patch_codes, blend, joint_codes = (
                self.readout(self.norm(hidden)).split(_READOUT_SIZES, dim=1)
            )
            per_joint = (_JOINT_COUNT, -1)
            joints = mean + blend[..., None] * to_mode + 0.05 * offsets.unflatten(1, per_joint)
            intermediate_joints, surface = [], surface.flatten(1)
            joint_codes = joint_codes.unflatten(1, per_joint)
            for _ in range(_REFINEMENT_STEPS):
                intermediate_joints.append(joints)
                joints = self.joint_refiner(joints.detach(), joint_codes, surface, geometry)

            axes = axes.unflatten(1, (-1, 2, 3))
            rotations = self.template.compute_part_frames(joints.detach(), axes)
            coarse_body, normals = self.template(joints.detach(), rotations, shape, point_indices)
            body = self.point_refiner(
                coarse_body, normals.detach(), patch_codes, surface, geometry, point_indices
            )
        return ReconstructionOutput(
            confidence=confidence[:, 0],
            visibility=visibility,
            joints=joints,
            rotations=rotations,
            body=body,
            coarse_body=coarse_body,
            intermediate_joints=torch.stack(intermediate_joints, dim=1),
            shape=shape,
            votes=votes,
            vote_weights=logits,
            mask=mask,
        )

    def _predict_votes(
        self, features: Tensor, image: Tensor, cloud: Tensor, surface: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the `votes`, `vote_weights` and `mask` of `ReconstructionOutput`."""
        points = _select_voting_pixels(cloud)
        # Min-pooling catches a thin arm that lies between the voting pixels.
        min_z = -functional.max_pool2d(-surface, VOTE_STRIDE + 1, VOTE_STRIDE, VOTE_STRIDE // 2)
        min_z_offset = (min_z - points[:, 2:]) * (min_z < _CLIPPED_Z / 2)
        inputs = torch.cat([features, _select_voting_pixels(image), 6 * min_z_offset], dim=1)
        outputs = apply_pointwise(self.vote_head, inputs)
        logits, offsets, mask = outputs.split([_JOINT_COUNT, 3 * _JOINT_COUNT, 1], dim=1)
        votes = points.flatten(2)[:, None] + 0.15 * offsets.unflatten(1, (_JOINT_COUNT, 3))
        return votes, logits, mask[:, 0]

    def forward(self, depth: Tensor, geometry: Tensor) -> tuple[Tensor, ...]:
        """Return each crop's confidence, visibility, joints, rotations and (3, 4096) body."""
        output = self.compute_outputs(depth, geometry)
        confidence = (output.confidence - _PRIOR_SHIFT).sigmoid()
        return confidence, output.visibility.sigmoid(), output.joints, output.rotations, output.body
