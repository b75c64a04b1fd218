"""Recipe of the clipping network. The loss follows HumanNet, Eq. 3."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from humannet_ros.depth.proposals import resample_to_grid
from humannet_ros.models.depth.clipping import BoxVotes, ClippingNetwork
from humannet_ros.models.shapes import GRID_WIDTH, VOTE_STRIDE
from humannet_ros.synthetic.simulator import Scene, Simulator
from humannet_ros.training.recipes.sampling import (
    MIN_VISIBLE_FRACTION,
    Sample,
    compute_ground_truth_box,
    replay_items,
    sample_training_scene,
)

BATCH_SIZE = 64
OUTPUT_LAYERS = ("vote_head.", "up_head.", "backbone.stem.")
MAX_PEOPLE = 8
"""Maximum number of people per scene; also the instance index of background pixels."""
load_source = Simulator.load


def compute_target_boxes(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Return (9, 6) box centers and sizes by instance index, and the (9,) mask of positives."""
    boxes, detectable = np.ones((MAX_PEOPLE + 1, 6), np.float32), np.zeros(MAX_PEOPLE + 1, bool)
    for index, person in enumerate(scene.people):
        boxes[index] = np.concatenate(compute_ground_truth_box(person, scene.up))
        detectable[index] = person.visible >= MIN_VISIBLE_FRACTION
    return boxes, detectable


def _build_sample(scene: Scene) -> Sample:
    depth, intrinsics = resample_to_grid(scene.depth, scene.camera)
    instance_map = resample_to_grid(scene.instance_map.astype(np.int16), scene.camera)[0]
    boxes, detectable = compute_target_boxes(scene)
    return {
        "depth": depth,
        "intrinsics": intrinsics,
        "instance_map": np.where(instance_map < 0, MAX_PEOPLE, instance_map).astype(np.int8),
        "boxes": boxes,
        "detectable": detectable,
        "up": scene.up.astype(np.float32),
    }


def _mirror_sample(sample: Sample) -> Sample:
    """Flip `sample` horizontally. Boxes have no left and right labels to swap."""
    mirrored = {name: array.copy() for name, array in sample.items()}
    for name in ("depth", "instance_map"):
        mirrored[name][:] = sample[name][:, ::-1]
    mirrored["intrinsics"][2] = GRID_WIDTH - 1 - sample["intrinsics"][2]
    mirrored["boxes"][:, 0] *= -1
    mirrored["up"][0] *= -1
    return mirrored


def generate_samples(
    rng: Generator, simulator: Simulator, *, reuse_count: int, **_: object
) -> Iterator[Sample]:
    """Yield frames indefinitely, each about `reuse_count` times."""

    def generate_items() -> list[Sample]:
        return [_build_sample(sample_training_scene(rng, simulator))]

    for sample in replay_items(rng, generate_items, reuse_count=reuse_count, capacity=6000):
        yield _mirror_sample(sample) if rng.random() < 0.5 else sample


def compute_loss(
    network: ClippingNetwork, batch: dict[str, Tensor]
) -> tuple[Tensor, dict[str, Tensor]]:
    """Return the loss and the metrics of `batch`."""
    return compute_vote_loss(
        network, network.predict_votes(batch["depth"], batch["intrinsics"]), batch
    )


def compute_vote_loss(
    network: ClippingNetwork, votes: BoxVotes, batch: dict[str, Tensor]
) -> tuple[Tensor, dict[str, Tensor]]:
    """Return the result of `compute_loss` from precomputed `votes`."""
    instance_map = batch["instance_map"][:, ::VOTE_STRIDE, ::VOTE_STRIDE].flatten(1).long()
    has_depth = votes.points[:, 2] > 0
    boxes = batch["boxes"].gather(1, instance_map[..., None].expand(-1, -1, 6)).transpose(1, 2)
    centers, log_sizes = boxes[:, :3], boxes[:, 3:].log()
    # Sensor noise shifts edges, so a cell labeled as a person may hold the background's depth.
    on_person = (instance_map < MAX_PEOPLE) & ((votes.points - centers).norm(dim=1) < 1.3)
    positive = (has_depth & on_person & batch["detectable"].gather(1, instance_map)).float()
    negative = (has_depth & ~on_person).float()
    # Normalize by cell count, so that near people do not dominate far ones.
    cell_counts = torch.zeros_like(batch["boxes"][..., 0]).scatter_add(1, instance_map, positive)
    weight = positive * (30 / cell_counts.gather(1, instance_map).clamp(min=4)) ** 0.7
    total_weight = weight.sum().clamp(min=1)

    center_error = (votes.centers - centers).norm(dim=1)
    anchor = (log_sizes[:, None] - network.log_anchors[..., None]).abs().sum(dim=2).argmin(dim=1)
    anchor_log_sizes = votes.log_sizes.gather(1, anchor[:, None, None].expand(-1, 1, 3, -1))[:, 0]
    size_loss = functional.smooth_l1_loss(
        anchor_log_sizes, log_sizes, beta=0.1, reduction="none"
    ).sum(dim=1)
    anchor_loss = functional.cross_entropy(votes.anchors, anchor, reduction="none")
    box_loss = (
        weight * (2.5 * center_error + 0.5 * size_loss + 0.2 * anchor_loss)
    ).sum() / total_weight

    # The confidence target falls with the vote's error, which suppresses outlier votes.
    quality = positive / (1 + (center_error.detach() / 0.45) ** 2)
    cross_entropy = functional.binary_cross_entropy_with_logits(
        votes.confidence, quality, reduction="none"
    )
    negative_weight = 0.15 + votes.confidence.detach().sigmoid()
    confidence_loss = (cross_entropy * (weight + negative * negative_weight)).sum() / total_weight
    up_error = (votes.up - batch["up"]).norm(dim=1).mean()
    metrics = {
        "centre mm": 1000 * (weight * center_error).sum() / total_weight,
        "up deg": up_error.rad2deg(),
        "confidence": confidence_loss,
    }
    return box_loss + 1.5 * confidence_loss + 2 * up_error, metrics
