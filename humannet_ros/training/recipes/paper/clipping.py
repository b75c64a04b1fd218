"""Recipe of the network of HumanNet, Table 2: Eq. 3 on a scene's farthest point samples."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from humannet_ros.depth.paper.point_clouds import sample_scene
from humannet_ros.models.paper.clipping import PAPER_ANCHORS, PaperClipping
from humannet_ros.synthetic.simulator import Simulator
from humannet_ros.training.recipes.paper.scenes import (
    SUBSAMPLING_END,
    initialize_encoder,
    sample_single_person_scene,
)
from humannet_ros.training.recipes.sampling import Sample, replay_items

BATCH_SIZE = 96
OUTPUT_LAYERS = ("box_head.", "encoder.linear1.")
load_source = Simulator.load
_ROOM_FRACTION = 0.25
_SUBSAMPLED_POINT_COUNT = 384
_SMOOTH_L1_BETA = 0.1


def generate_samples(
    rng: Generator, simulator: Simulator, *, reuse_count: int, **_: object
) -> Iterator[Sample]:
    """Yield clouds indefinitely, each about `reuse_count` squared times, as sampling is slow."""

    def generate_items() -> list[Sample]:
        scene = sample_single_person_scene(rng, simulator, room=rng.random() < _ROOM_FRACTION)
        cloud = sample_scene(scene.depth, scene.camera, scene.axes)
        present = np.array(scene.person is not None, np.float32)
        return [] if cloud is None else [{"cloud": cloud, "box": scene.box, "present": present}]

    for sample in replay_items(rng, generate_items, reuse_count=reuse_count**2, capacity=6000):
        mirror = np.array([rng.choice([-1, 1]), 1, 1, 1, 1, 1], np.float32)
        yield {**sample, "cloud": sample["cloud"] * mirror[:3], "box": sample["box"] * mirror}


def subsample_batch(batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
    """Keep the points near the person, and a few evenly distributed points elsewhere."""
    if progress > SUBSAMPLING_END:
        return batch
    cloud, box = batch["cloud"], batch["box"][:, None]
    far = ((cloud - box[..., :3]).abs() - box[..., 3:] / 2).amax(dim=2) > 0.25
    order = torch.arange(cloud.shape[1])
    rank = order + len(order) * (far & (order > _SUBSAMPLED_POINT_COUNT // 3))
    kept = rank.topk(_SUBSAMPLED_POINT_COUNT, largest=False, sorted=False).indices
    return {**batch, "cloud": cloud.take_along_dim(kept[..., None], dim=1)}


def initialize_network(network: PaperClipping, simulator: Simulator) -> None:
    """Initialize the encoder's features at typical body positions."""
    samples = islice(generate_samples(np.random.default_rng(0), simulator, reuse_count=1), 64)
    batch = subsample_batch(torch.utils.data.default_collate(list(samples)), 0)
    inside = torch.rand(len(batch["box"]), 64, 3) - 0.5
    body_points = batch["box"][:, None, :3] + batch["box"][:, None, 3:] * inside
    points = torch.cat([batch["cloud"], body_points], dim=1).flatten(0, 1)
    initialize_encoder(
        network.encoder, points - network.origin, body_points.flatten(0, 1) - network.origin
    )


def compute_box_error(codes: Tensor, targets: Tensor) -> Tensor:
    """Return the position and scale terms of Eq. 3 for (..., 6) encoded boxes."""
    return (
        functional.smooth_l1_loss(codes, targets, beta=_SMOOTH_L1_BETA, reduction="none").sum(
            dim=-1
        )
        / 3
    )


def compute_clipping_loss(
    network: PaperClipping, codes: Tensor, box: Tensor, present: Tensor
) -> Tensor:
    """Return Eq. 3 for each of B scenes. The positive anchor is the nearest in log size."""
    targets = network.encode_boxes(box)
    nearest = targets[..., 3:].abs().sum(dim=2).argmin(dim=1)
    confidence = functional.one_hot(nearest, len(PAPER_ANCHORS)) * present[:, None]
    cross_entropy = functional.binary_cross_entropy_with_logits(
        codes[..., 6], confidence, reduction="none"
    )
    return (compute_box_error(codes[..., :6], targets) * confidence).sum(
        dim=1
    ) + cross_entropy.mean(dim=1)


def compute_loss(
    network: PaperClipping, batch: dict[str, Tensor]
) -> tuple[Tensor, dict[str, Tensor]]:
    """Return the loss and the metrics of `batch`."""
    codes, true_box, present = network.predict_codes(batch["cloud"]), batch["box"], batch["present"]
    best = codes[..., 6:].argmax(dim=1, keepdim=True)
    box = network.decode_boxes(codes.detach()).take_along_dim(best, dim=1)[:, 0]
    overlap = (box[:, 3:] + true_box[:, 3:]) / 2 - (box[:, :3] - true_box[:, :3]).abs()
    intersection = overlap.minimum(box[:, 3:]).minimum(true_box[:, 3:]).clamp(min=0).prod(dim=1)
    iou = intersection / (box[:, 3:].prod(dim=1) + true_box[:, 3:].prod(dim=1) - intersection)
    metrics = {"IoU": (iou * present).sum() / present.sum().clamp(min=1)}
    return compute_clipping_loss(network, codes, true_box, present).mean(), metrics
