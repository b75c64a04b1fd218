"""Recipe of the part model: one loss for heatmaps, parts, visibility, MRF and confidence."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from scipy.ndimage import gaussian_filter
from torch import Tensor
from torch.nn import functional

from humannet_ros.inference.openvino_runner import OpenVinoRunner
from humannet_ros.models.color.blazepose import BackboneFeatures
from humannet_ros.models.color.mrf import (
    PRIOR_SIZE,
    compute_cell_centers,
    compute_prior_coordinates,
)
from humannet_ros.models.color.part_hierarchy import compute_part_membership
from humannet_ros.models.color.part_model import InputChannels, PartModel
from humannet_ros.training.recipes.keypoint_dataset import KeypointDataset
from humannet_ros.training.recipes.sampling import replay_items

BATCH_SIZE = 32
OUTPUT_LAYERS = (
    "mrf.",
    "visibility.",
    "backbone_gains",
    "decoder.heatmap_head.",
    "decoder.part_heatmap_head.",
    "decoder.part_filters.",
    "confidence_head.joint_embeddings",
    "confidence_head.joint_head.",
    "confidence_head.global_head.",
)
load_source = KeypointDataset
_JOINT_SIGMA, _PART_SIGMA = 4.0, 11.0  # crop pixels
_CORRECT_RADIUS = 13.0  # crop pixels; about 0.2 torso diagonals
_FOURIER_FRACTION = 0.5  # of crops, so that the weights work with and without those channels


def initialize_network(network: PartModel, dataset: KeypointDataset) -> None:
    """Pretrain the visibility model as an RBM, and set the MRF priors to offset histograms."""
    rng = np.random.default_rng(0)
    labels = [
        (sample.pixels, sample.labeled, sample.visible)
        for sample in map(dataset.sample_crop, [rng] * 3000)
    ]
    pixels, labeled, visible = (
        torch.tensor(np.array(field)) for field in zip(*labels, strict=True)
    )
    network.visibility.pretrain_as_rbm(
        (visible.float() @ compute_part_membership().T > 0.7).float()
    )
    coordinates = (
        compute_prior_coordinates(pixels[:, :, None] - pixels[:, None]).flatten(1, 2).clamp(-1, 1)
    )
    pair_labeled = (labeled[:, :, None] & labeled[:, None]).flatten(1)
    edges = np.linspace(-1, 1, PRIOR_SIZE + 1) * PRIOR_SIZE / (PRIOR_SIZE - 1)
    # Bins widen away from the center, and the table stores densities.
    widths = np.gradient(1 / (1.4 - np.abs(np.linspace(0, 1, PRIOR_SIZE // 2 + 1))))
    widths = np.concatenate([widths[:0:-1], widths])
    for pair, table in enumerate(network.mrf.priors.data):
        x, y = coordinates[pair_labeled[:, pair], pair].numpy().T
        counts = gaussian_filter(np.histogram2d(y, x, edges)[0], 0.8) + 0.05
        density = counts / np.outer(widths, widths)
        table[0] = torch.tensor(np.log(density / density.max()))


def generate_samples(
    rng: Generator, dataset: KeypointDataset, *, reuse_count: int, **_: Path
) -> Iterator[dict[str, Any]]:
    """Yield the frozen backbone's features of crops, so that reuse skips the backbone."""
    backbone = OpenVinoRunner(None, "backbone", threads=1)
    color_channels, fourier_channels = InputChannels(fourier=False), InputChannels(fourier=True)

    def generate_items() -> list[dict[str, Any]]:
        keypoints = dataset.sample_crop(rng)
        image = torch.from_numpy(keypoints.crop)[None].permute(0, 3, 1, 2).float()
        colors, fourier = (
            fourier_channels if rng.random() < _FOURIER_FRACTION else color_channels
        )(image)
        features = dict(
            zip(
                BackboneFeatures._fields,
                map(torch.from_numpy, backbone(image.numpy())),
                strict=True,
            )
        )
        keypoints = keypoints.correct_sides(features["heatmaps"][0].numpy())
        features |= {
            "colors": colors,
            "fourier": torch.zeros(1, 30, 32, 32) if fourier is None else fourier,
        }
        # Channels-last, to match the convolutions.
        sample = {
            key: value[0].movedim(0, -1).contiguous().bfloat16() for key, value in features.items()
        }
        labels = {"labeled": keypoints.labeled, "visible": keypoints.visible}
        return [{**sample, **labels, "pixels": keypoints.pixels.astype(np.float32)}]

    return replay_items(rng, generate_items, reuse_count=reuse_count, capacity=2500)


def _compute_gaussians(centers: Tensor, grid_size: int, sigma: float) -> Tensor:
    """Return (..., 2, grid) Gaussians of height 1 along x and y."""
    return (
        -0.5
        * ((compute_cell_centers(centers.device, grid_size) - centers[..., None]) / sigma).square()
    ).exp()


def _compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def compute_loss(network: PartModel, batch: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
    """Return the loss and the metrics of `batch`."""
    dtype = (
        torch.bfloat16
        if torch.is_autocast_enabled(batch["heatmaps"].device.type)
        else torch.float32
    )
    names = (*BackboneFeatures._fields, "colors", "fourier")
    *features, colors, fourier = (batch[name].movedim(-1, 1).to(dtype) for name in names)
    outputs = network.compute_outputs(BackboneFeatures(*features), colors, fourier)
    true_pixels = batch["pixels"]
    labeled = batch["labeled"].float()
    visible = batch["visible"].float()
    bce = functional.binary_cross_entropy_with_logits
    with torch.autocast(true_pixels.device.type, enabled=False):
        x_weights, y_weights = functional.normalize(
            _compute_gaussians(true_pixels, 64, _JOINT_SIGMA), 1, dim=3
        ).unbind(2)
        heatmaps = outputs.heatmaps.unflatten(2, (64, 64))
        heatmap_loss = -_compute_weighted_mean(
            (y_weights[:, :, None] @ heatmaps @ x_weights[..., None])[..., 0, 0], labeled
        )

        membership = compute_part_membership().to(true_pixels.device)
        part_visible = visible @ membership.T
        part_labeled = labeled @ membership.T
        centers = (
            membership
            @ (true_pixels * labeled[..., None])
            / part_labeled.clamp(min=0.01)[..., None]
        )
        x_weights, y_weights = _compute_gaussians(centers, 16, _PART_SIGMA).unbind(2)
        part_targets = (
            y_weights[..., None] * x_weights[..., None, :] * part_visible[..., None, None] ** 2
        )
        part_loss = 25 * bce(outputs.part_maps, part_targets) + bce(
            outputs.part_visibility, part_visible.square()
        )

        candidate_errors = (outputs.candidates - true_pixels[:, :, None]).norm(dim=3)
        log_likelihoods = -0.5 * (candidate_errors / (0.6 * _CORRECT_RADIUS)).square()
        has_candidate = labeled * (candidate_errors.amin(dim=2) < 1.5 * _CORRECT_RADIUS)
        mrf_loss = -_compute_weighted_mean(
            (outputs.candidate_scores.log_softmax(dim=2) + log_likelihoods).logsumexp(dim=2),
            has_candidate,
        )

        errors = (outputs.pixels - true_pixels).abs().mean(dim=2)
        uncertainty_loss = _compute_weighted_mean(
            errors * (-outputs.log_errors).exp() + outputs.log_errors, labeled
        )
        visibility = bce(outputs.visibility, visible)
        confidence = bce(outputs.confidence, visible.amax(dim=1))
        is_correct = (outputs.pixels - true_pixels).norm(dim=2) < _CORRECT_RADIUS
        metrics = {
            "heat": heatmap_loss,
            "right": _compute_weighted_mean(is_correct[:, 1:], labeled[:, 1:]),
            "right without mrf": _compute_weighted_mean(
                candidate_errors[:, 1:, 0] < _CORRECT_RADIUS, labeled[:, 1:]
            ),
            "visibility": visibility,
            "confidence": confidence,
        }
        return (
            heatmap_loss
            + 0.5 * part_loss
            + mrf_loss
            + 0.2 * uncertainty_loss
            + 1.5 * visibility
            + confidence,
            metrics,
        )
