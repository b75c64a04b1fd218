"""Layered Pose's 26 part filters in four levels, and its part visibility model."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from humannet_ros.geometry.skeleton import JOINTS

HEATMAP_JOINTS = JOINTS[2:]
"""The 13 joints with heatmaps; the pelvis and the neck are midpoints of the hips and shoulders."""
_HEAD, _SHOULDERS, _HIPS = {0}, {1, 7}, {4, 10}
_ARMS, _LEGS = ({1, 2, 3}, {7, 8, 9}), ({4, 5, 6}, {10, 11, 12})
_BUST = _HEAD | _SHOULDERS
_UPPER_BODY, _LOWER_BODY = _BUST | _ARMS[0] | _ARMS[1], _LEGS[0] | _LEGS[1]
LEVELS = (
    [{joint, joint + 1} for joint in (1, 2, 4, 5, 7, 8, 10, 11)],
    [*_ARMS, *_LEGS, _BUST, _SHOULDERS | _HIPS],
    [
        *(_BUST | arm for arm in _ARMS),
        *(_SHOULDERS | _HIPS | leg for leg in _LEGS),
        _BUST | _HIPS,
        _UPPER_BODY,
        _LOWER_BODY,
    ],
    [
        *(_HEAD | arm | leg for arm, leg in zip(_ARMS, _LEGS, strict=True)),
        *(_UPPER_BODY | _HIPS, _LOWER_BODY | _SHOULDERS, _UPPER_BODY | _LOWER_BODY),
    ],
)
"""The 8, 6, 7 and 5 parts of each level, as sets of indices into `HEATMAP_JOINTS`."""
LEVEL_SIZES = [len(level) for level in LEVELS]
PART_COUNT = sum(LEVEL_SIZES)
_LEFT_LIMBS = [(1, -3.3), (1.6, -1.7), (2, -0.2), (0.6, 0), (0.7, 2.7), (0.7, 5.3)]
REST_POSE = [(0, -4.7), *_LEFT_LIMBS, *((-x, y) for x, y in _LEFT_LIMBS)]
"""`HEATMAP_JOINTS` of a standing person with arms slightly out, in cells of the 16x16 part map."""
_FILTER_SIZE = 9


def compute_part_membership() -> Tensor:
    """Return the (26, 13) matrix that averages each part's joints."""
    parts = [part for level in LEVELS for part in level]
    joints = range(len(HEATMAP_JOINTS))
    return torch.tensor([[(joint in part) / len(part) for joint in joints] for part in parts])


def _create_filter_masks() -> Tensor:
    """Return (26, 1, 9, 9) masks covering each part in `REST_POSE` and its mirror image."""
    rest_pose, offsets = torch.tensor(REST_POSE), torch.arange(_FILTER_SIZE) - _FILTER_SIZE // 2.0
    cells = torch.cartesian_prod(offsets, offsets).flip(1)
    masks = []
    for weights in compute_part_membership():
        joints = rest_pose[weights > 0] - weights @ rest_pose
        joints = torch.cat([joints, joints * torch.tensor([-1, 1])])
        masks.append(torch.cdist(cells, joints).amin(dim=1) < 1.6)
    return torch.stack(masks).float().view(-1, 1, _FILTER_SIZE, _FILTER_SIZE)


class PartFilters(nn.Module):
    """One filter per part, masked to its shape so that other parts' occluders do not affect it."""

    masks: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        filters = 0.01 * torch.randn(PART_COUNT, channels, _FILTER_SIZE, _FILTER_SIZE)
        self.filters = nn.Parameter(filters)
        self.biases = nn.Parameter(torch.full((PART_COUNT,), -4.0))
        self.register_buffer("masks", _create_filter_masks(), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        """Return (B, 26, 16, 16) logits that a part is visible and centered on a cell."""
        weight = self.filters * self.masks
        return functional.conv2d(features, weight, self.biases, padding=_FILTER_SIZE // 2)


class PartVisibility(nn.Module):
    """Layered Pose, Eqs. 1 and 2: each level's visibility from its scores and the level below."""

    def __init__(self) -> None:
        super().__init__()
        self.gains = nn.Parameter(torch.ones(PART_COUNT))
        self.biases = nn.Parameter(torch.zeros(PART_COUNT))
        self.couplings = nn.ParameterList(torch.zeros(a, b) for a, b in pairwise(LEVEL_SIZES))

    def forward(self, scores: Tensor) -> Tensor:
        """Map (B, 26) part `scores` to visibility logits."""
        levels = list((self.gains * scores + self.biases).split(LEVEL_SIZES, dim=1))
        for index, coupling in enumerate(self.couplings):
            levels[index + 1] = levels[index + 1] + levels[index].sigmoid() @ coupling
        return torch.cat(levels, dim=1)

    @torch.no_grad()
    def pretrain_as_rbm(self, visible: Tensor, step_count: int = 300) -> None:
        """Fit adjacent levels to the (N, 26) ground truth `visible` by contrastive divergence."""
        pairs = pairwise(visible.split(LEVEL_SIZES, dim=1))
        biases = self.biases.split(LEVEL_SIZES)[1:]
        for coupling, upper_bias, (lower, upper) in zip(self.couplings, biases, pairs, strict=True):
            lower_bias = torch.zeros(lower.shape[1])
            for _ in range(step_count):
                sampled_lower = (upper @ coupling.T + lower_bias).sigmoid().bernoulli()
                sampled_upper = (sampled_lower @ coupling + upper_bias).sigmoid()
                gradient = lower.T @ upper - sampled_lower.T @ sampled_upper
                coupling.add_(0.2 * gradient / len(visible))
                lower_bias += 0.2 * (lower - sampled_lower).mean(dim=0)
                upper_bias.add_(0.2 * (upper - sampled_upper).mean(dim=0))
