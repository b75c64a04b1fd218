"""Recipe of the skinning network: part rotations and shape from exact and noisy joints."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from humannet_ros.color.lifting.pose_basis import compute_torso_frames
from humannet_ros.geometry.skeleton import JOINTS, PARTS
from humannet_ros.models.color.skinning import SkinningNetwork
from humannet_ros.models.shapes import SHAPE_COEFFICIENT_COUNT
from humannet_ros.synthetic.bodies.skeleton_sampler import SkeletonSampler
from humannet_ros.training.recipes.reconstruction import fill_template
from humannet_ros.training.recipes.sampling import Sample

BATCH_SIZE = 2
OUTPUT_LAYERS = ("mlp.readout.",)
load_source = SkeletonSampler.load
_GROUP_SIZE = 256  # skeletons per sample; collating them singly would dominate the step time
_CLOTHING_SAMPLE_COUNT = 100


def initialize_network(network: SkinningNetwork, sampler: SkeletonSampler) -> None:
    """Fill the template of a new network, with mean clothing to match the depth estimator."""
    bank, rng = sampler.bank, np.random.default_rng(0)
    fill_template(network.template, bank)
    bodies = [bank.sample_body(rng) for _ in range(_CLOTHING_SAMPLE_COUNT)]
    unclothed = bank.mean + (np.mean([body.shape for body in bodies], axis=0) @ bank.basis).reshape(
        -1, 3
    )
    clothing_offsets = (
        np.mean([body.vertices for body in bodies], axis=0) - unclothed[: len(bank.weights)]
    )
    network.template.points[0] += torch.tensor((bank.surface @ clothing_offsets).T)


def generate_samples(rng: Generator, sampler: SkeletonSampler, **_: object) -> Iterator[Sample]:
    """Yield groups of skeletons indefinitely."""
    while True:
        group = sampler.sample_batch(rng, _GROUP_SIZE)
        noise = 0.02 * group.statures * rng.random(_GROUP_SIZE) ** 2
        joints = group.joints + noise[:, None, None] * rng.standard_normal(
            (_GROUP_SIZE, len(JOINTS), 3)
        )
        joints = (joints - joints[:, :1]) * rng.lognormal(0, 0.08, (_GROUP_SIZE, 1, 1))
        sample = {
            "joints": joints,
            "frames": compute_torso_frames(joints),
            "rotations": group.poses[:, : len(PARTS)],
            "shape": group.shapes[:, :SHAPE_COEFFICIENT_COUNT],
        }
        yield {name: array.astype(np.float32) for name, array in sample.items()}


def compute_loss(
    network: SkinningNetwork, batch: dict[str, Tensor]
) -> tuple[Tensor, dict[str, Tensor]]:
    """Return the loss and the metrics of `batch`."""
    batch = {name: tensor.flatten(0, 1) for name, tensor in batch.items()}
    with torch.autocast(batch["joints"].device.type, enabled=False):
        rotations, shape = network.predict_pose_and_shape(batch["joints"], batch["frames"])
    chordal_distances = (rotations - batch["rotations"]).flatten(2).norm(dim=2)
    shape_error = (shape - batch["shape"]).square().mean()
    degrees = (2 * (chordal_distances.detach() / 8**0.5).clamp(max=1).asin()).rad2deg().mean()
    return chordal_distances.mean() + 0.1 * shape_error, {"turn deg": degrees, "shape": shape_error}
