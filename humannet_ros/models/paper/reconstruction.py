"""HumanNet, Table 3: an encoder, 16 morphing decoders and a residual decoder.

Coordinates are in meters in the level frame, relative to the mean of the clipped cloud.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from humannet_ros.geometry.skeleton import BODY_POINTS, JOINTS, PATCH_POINTS, PATCHES
from humannet_ros.models.paper.pointnet import GLOBAL_FEATURE_COUNT, PointNet

_CODE_SIZE = 256
_WIDTH = _CODE_SIZE + 2
_INPUT_GAIN = 4.0


class PaperPoseOutput(NamedTuple):
    """Outputs that `Person` requires and HumanNet does not define."""

    confidence: Tensor  # (B,) logit that the cloud is a person
    visibility: Tensor  # (B, 15) logits
    joints: Tensor  # (B, 15, 3)
    rotations: Tensor  # (B, 15, 3, 3), only approximately orthogonal


def create_patch_grid(size: int, cell_offset: Tensor | float = 0.5) -> Tensor:
    """Return (..., size * size, 2) points in [-1, 1], each at `cell_offset` within its cell."""
    cells = torch.cartesian_prod(torch.arange(size), torch.arange(size))
    return (cells + cell_offset) * (2 / size) - 1


class _PatchLinear(nn.Module):
    """One linear layer per patch, stacked into a single matrix for the optimizer."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        weight = torch.randn(PATCHES * out_features, in_features) * in_features**-0.5
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(torch.zeros(PATCHES, 1, out_features))

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.unflatten(0, (PATCHES, -1)).transpose(1, 2)
        return torch.baddbmm(self.bias, x.to(weight.dtype), weight)


class MorphingDecoders(nn.Module):
    """Deforms 16 unit squares into a surface, with 258, 129, 64 and 3 features per point."""

    def __init__(self) -> None:
        super().__init__()
        # The first layer is split so that the code is projected per patch instead of per point.
        self.code_projection = nn.Linear(_CODE_SIZE, PATCHES * _WIDTH, bias=False)
        self.grid_projection = _PatchLinear(2, _WIDTH)
        self.hidden = nn.ModuleList([_PatchLinear(_WIDTH, 129), _PatchLinear(129, 64)])
        self.points = _PatchLinear(64, 3)

    def freeze_as(self, dtype: torch.dtype) -> None:
        """Cast the wide layers to `dtype`, for inference only."""
        self.hidden.to(dtype)

    def forward(self, code: Tensor, grid: Tensor) -> Tensor:
        """Map a (B, 256) `code` and a (16, P, 2) `grid` to (B, 16 * P, 3) points in patch order."""
        codes = self.code_projection(code).unflatten(1, (PATCHES, 1, _WIDTH)).transpose(0, 1)
        x = (codes + self.grid_projection(0.5 * grid)[:, None]).relu_().flatten(1, 2)
        for layer in self.hidden:
            x = layer(x).relu_()
        with torch.autocast(code.device.type, enabled=False):
            points = 0.15 * self.points(x)
        return points.unflatten(1, (-1, grid.shape[1])).transpose(0, 1).flatten(1, 2)


class ResidualDecoder(nn.Module):
    """Predicts an offset per point from its 64 local and the cloud's 1024 global features."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = PointNet(4, _INPUT_GAIN)
        self.global_projection = nn.Linear(GLOBAL_FEATURE_COUNT, 512, bias=False)
        self.hidden = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise((64, 512, 256, 128)))
        self.offset_head = nn.Linear(128, 3)
        nn.init.zeros_(self.offset_head.weight)
        nn.init.zeros_(self.offset_head.bias)

    def freeze_as(self, dtype: torch.dtype) -> None:
        """Cast the wide layers to `dtype`, for inference only."""
        self.hidden.to(dtype)

    def forward(self, points: Tensor, is_measured: Tensor) -> Tensor:
        """Refine (B, N, 3) `points`; (B, N) `is_measured` is 1 for input and 0 for coarse ones."""
        local, pooled = self.encoder(torch.cat([points, is_measured[..., None] / 2], dim=2))
        x = self.hidden[0](local.to(self.hidden[0].weight.dtype))
        x = (x + self.global_projection(0.5 * pooled)[:, None].to(x.dtype)).relu_()
        for layer in self.hidden[1:]:
            x = layer(x).relu_()
        with torch.autocast(points.device.type, enabled=False):
            return points + 0.05 * self.offset_head(x.float())


class PaperReconstruction(nn.Module):
    """Completes a clipped cloud in two stages, between which the caller resamples the points."""

    grid: Tensor

    def __init__(self, *, residual: bool = False) -> None:
        """Build both stages; `residual` selects the residual stage for `forward`."""
        super().__init__()
        self._is_residual_stage = residual
        self.encoder = PointNet(3, _INPUT_GAIN)
        self.embedding = nn.Linear(GLOBAL_FEATURE_COUNT, _CODE_SIZE)
        self.decoders = MorphingDecoders()
        self.residual = ResidualDecoder()
        self.pose = nn.Sequential(
            nn.Linear(_CODE_SIZE, 384), nn.ReLU(), nn.Linear(384, 384), nn.ReLU()
        )
        self.readout = nn.Linear(384, 1 + 13 * len(JOINTS))
        grid = create_patch_grid(round(PATCH_POINTS**0.5)).repeat(PATCHES, 1, 1)
        self.register_buffer("grid", grid, persistent=False)

    def create_example_inputs(self) -> tuple[Tensor, ...]:
        """Return placeholder inputs for one person."""
        points = torch.ones(1, BODY_POINTS, 3)
        return (points, torch.ones(1, BODY_POINTS)) if self._is_residual_stage else (points,)

    def predict_coarse_body(self, cloud: Tensor, grid: Tensor) -> tuple[Tensor, PaperPoseOutput]:
        """Return the coarse body of the (B, N, 3) `cloud`, sampled at `grid`, and its pose."""
        code = self.embedding(self.encoder(cloud)[1]).relu()
        hidden, joint_count = self.pose(code), len(JOINTS)
        with torch.autocast(cloud.device.type, enabled=False):
            confidence, visibility, joints, rotations = self.readout(hidden.float()).split(
                [1, joint_count, 3 * joint_count, 9 * joint_count], dim=1
            )
        joints, rotations = 0.2 * joints.unflatten(1, (-1, 3)), rotations.unflatten(1, (-1, 3, 3))
        pose = PaperPoseOutput(confidence[:, 0], visibility, joints, rotations / 2)
        return self.decoders(code, grid), pose

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Map a cloud to the coarse body and pose, or `ResidualDecoder`'s inputs to the body."""
        if self._is_residual_stage:
            return (self.residual(*inputs),)
        coarse_body, pose = self.predict_coarse_body(inputs[0], self.grid)
        return coarse_body, pose.confidence.sigmoid(), pose.visibility.sigmoid(), *pose[2:]
