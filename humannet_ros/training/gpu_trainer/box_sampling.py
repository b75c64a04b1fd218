"""Samples the reconstruction network's training boxes from clustered votes and ground truth."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from humannet_ros.depth.parameters import PROPOSALS
from humannet_ros.models.shapes import VOTE_STRIDE
from humannet_ros.training.gpu_trainer.scene_buffer import SEED_COUNT, SceneTensors
from humannet_ros.training.recipes.clipping import MAX_PEOPLE
from humannet_ros.training.recipes.reconstruction import (
    GROUND_TRUTH_BOX_FRACTION,
    MAX_NEGATIVE_BOXES,
    MIN_NEGATIVE_DISTANCE,
)


class BoxBatch(NamedTuple):
    """K boxes, in the optical frame."""

    scene_index: Tensor  # (K,)
    person_index: Tensor  # (K,) `MAX_PEOPLE` or more for a negative
    center: Tensor  # (K, 3)
    size: Tensor  # (K, 3)
    up: Tensor  # (K, 3)
    seed: Tensor  # (K, 3)


def _find_inliers(votes: Tensor, centers: Tensor, up: Tensor) -> Tensor:
    """Return the (B, P, N) mask of the votes within the vote radius of (B, P, 3) `centers`."""
    offsets = votes[:, None, 1:4] - centers[..., None]
    height = (offsets * up[:, None, :, None]).sum(dim=2)
    return (
        offsets.square().sum(dim=2) - PROPOSALS.height_discount * height.square()
        < PROPOSALS.vote_radius**2
    )


def _select_best_vote(votes: Tensor, allowed: Tensor) -> Tensor:
    """Return the (B, P, 10) most confident (B, P, N) `allowed` vote; confidence 0 if none."""
    confidence, cells = (votes[:, :1] * allowed).max(dim=2, keepdim=True)
    return torch.cat([confidence, votes.mT[..., 1:].take_along_dim(cells, dim=1)], dim=2)


def _select_seed_votes(votes: Tensor, instance_map: Tensor, scenes: SceneTensors) -> Tensor:
    """Return (B, P, 10): each person's best vote, then the best votes outside their clusters."""
    people = torch.arange(MAX_PEOPLE, device=votes.device)[:, None]
    best = _select_best_vote(votes, instance_map == people)
    selected, unclaimed = [best], instance_map == MAX_PEOPLE
    for _ in range(MAX_NEGATIVE_BOXES):
        claimed = _find_inliers(votes, best[..., 1:4], scenes["up"])
        claimed = claimed & (best[..., :1] > PROPOSALS.min_vote_confidence)
        unclaimed = unclaimed & ~claimed.any(dim=1, keepdim=True)
        selected.append(best := _select_best_vote(votes, unclaimed))
    return torch.cat(selected, dim=1)


def sample_boxes(
    scenes: SceneTensors,
    votes: Tensor,
    up: Tensor,
    instance_map: Tensor,
    axis_scales: Tensor,
    count: int,
) -> BoxBatch:
    """Sample boxes by sampling weight, given the clipping outputs for `build_frame_batch`.

    Args:
        scenes: B scenes.
        votes: (B, 10, N) in the format of `cluster_votes`.
        up: (B, 3) predicted up vectors.
        instance_map: The frame batch's instance maps.
        axis_scales: The frame batch's augmentation, which this function inverts.
        count: Number of boxes.
    """
    channel_scales = torch.cat(
        [torch.ones_like(axis_scales[:, :1]), axis_scales, axis_scales.abs(), axis_scales], dim=1
    )
    votes, up = votes / channel_scales[..., None], up * axis_scales.sign()
    best = _select_seed_votes(
        votes, instance_map[:, None, ::VOTE_STRIDE, ::VOTE_STRIDE].flatten(2), scenes
    )
    boxes, is_detected = best[..., 1:7], best[..., 0] > PROPOSALS.min_vote_confidence
    for _ in range(2):  # two mean shift iterations from the best vote
        weights = (
            _find_inliers(votes, boxes[..., :3], up)
            * (votes[:, :1] > PROPOSALS.min_vote_confidence)
            * votes[:, :1] ** 2
        )
        total = weights.sum(dim=2, keepdim=True)
        boxes = torch.where(total > 0, weights @ votes[:, 1:7].mT / total, boxes)

    vertices = (scenes["vertices"][:, :, ::2] + scenes["joints"][:, :, :1]).flatten(1, 2)
    distances = (best[:, MAX_PEOPLE:, None, 7:] - vertices[:, None]).norm(dim=3).amin(dim=2)
    is_negative = is_detected[:, MAX_PEOPLE:] & (distances > MIN_NEGATIVE_DISTANCE)
    sampling_weights = torch.cat(
        [scenes["sampling_weights"], 2 * is_negative * best[:, MAX_PEOPLE:, 0]], dim=1
    )
    cumulative = sampling_weights.flatten().cumsum(dim=0)
    quantiles = (torch.arange(count, device=votes.device) + torch.rand_like(cumulative[0])) / count
    indices = torch.searchsorted(cumulative, quantiles * cumulative[-1]).clamp(
        max=len(cumulative) - 1
    )
    scene_index = indices // sampling_weights.shape[1]
    person_index = indices % sampling_weights.shape[1]

    label_index, uniform = person_index.clamp(max=MAX_PEOPLE - 1), torch.rand_like(quantiles)
    use_ground_truth = (
        (person_index < MAX_PEOPLE)
        & ((uniform < GROUND_TRUTH_BOX_FRACTION) | ~is_detected[scene_index, person_index])
    )[:, None]
    center, size = torch.where(
        use_ground_truth,
        scenes["boxes"][scene_index, label_index],
        boxes[scene_index, person_index],
    ).split(3, 1)
    ground_truth_seed = scenes["seeds"][
        scene_index, label_index, torch.randint_like(scene_index, SEED_COUNT)
    ]
    up = torch.where(use_ground_truth, scenes["up"][scene_index], up[scene_index])
    return BoxBatch(
        scene_index,
        person_index,
        center + torch.randn_like(center) * torch.where(use_ground_truth, 0.06, 0.03),
        size * (0.05 * torch.randn_like(size)).exp(),
        functional.normalize(up + 0.04 * torch.randn_like(up), dim=1),
        torch.where(use_ground_truth, ground_truth_seed, best[scene_index, person_index, 7:]),
    )
