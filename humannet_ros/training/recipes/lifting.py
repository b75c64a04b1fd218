"""Recipe of the lifting network: a clustered pose basis, and simulated 2D keypoints."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.random import Generator
from scipy.cluster.vq import kmeans2
from torch import Tensor

from humannet_ros.color.lifting.normalized_keypoints import normalize_keypoints
from humannet_ros.color.lifting.pose_basis import (
    PoseBasis,
    compute_segment_lengths,
    compute_torso_frames,
)
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.models.color.lifting import LiftingNetwork
from humannet_ros.models.shapes import BASIS_POSE_COUNT, SEGMENT_PAIRS
from humannet_ros.synthetic.bodies.skeleton_sampler import (
    SkeletonSampler,
    find_self_occluded_joints,
    make_axis_rotations,
    make_camera_rotations,
)
from humannet_ros.training.recipes.sampling import Sample

BATCH_SIZE = 6
OUTPUT_LAYERS = ("mlp.readout.",)
load_source = SkeletonSampler.load
_GROUP_SIZE = 512  # skeletons per sample; collating them singly would dominate the step time
_PER_JOINT_SHAPE = (_GROUP_SIZE, len(JOINTS))
_BASIS_SAMPLE_COUNT = 20000
_LIMIT_PERCENTILES = (0.5, 99.5)
_LIMIT_MARGINS = (0.99, 1.01)  # the bank's bodies are exactly symmetric, unlike real ones
_SWAPPABLE_JOINTS = (([7, 8], [13, 14]), ([4, 5], [10, 11]))


def fit_pose_basis(joints: np.ndarray) -> PoseBasis:
    """Fit basis poses and segment length limits to (N, 15, 3) skeletons of stature 1."""
    poses = ((joints - joints[:, :1]) @ compute_torso_frames(joints).swapaxes(1, 2)).reshape(
        len(joints), -1
    )
    mean, lengths = poses.mean(axis=0), compute_segment_lengths(joints)
    centroids = kmeans2(poses - mean, poses[:BASIS_POSE_COUNT] - mean, iter=20, minit="matrix")[0]
    ratios = lengths[:, SEGMENT_PAIRS[:, 0]] / lengths[:, SEGMENT_PAIRS[:, 1]]
    limits = (
        np.percentile(values, _LIMIT_PERCENTILES, axis=0).T * _LIMIT_MARGINS
        for values in (lengths, ratios)
    )
    return PoseBasis(mean, centroids, *limits)


def initialize_network(network: LiftingNetwork, sampler: SkeletonSampler) -> None:
    """Fit the pose basis of a new network, which the solver uses."""
    group = sampler.sample_batch(np.random.default_rng(0), _BASIS_SAMPLE_COUNT)
    basis = fit_pose_basis(group.joints / group.statures[:, None, None])
    network.basis.load_state_dict({k: torch.tensor(v) for k, v in basis._asdict().items()})


def _sample_mask(rng: Generator, probability: float) -> np.ndarray:
    return rng.random(_GROUP_SIZE) < probability


def _sample_viewpoints(rng: Generator, joints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `joints` and the up vectors in the optical frames of random cameras."""
    steep = rng.uniform(-0.6, 1.45, _GROUP_SIZE)
    elevations = np.where(_sample_mask(rng, 0.25), steep, rng.normal(0.15, 0.25, _GROUP_SIZE))
    rolls = rng.normal(0, rng.choice([0.04, 0.3, 3], _GROUP_SIZE, p=[0.8, 0.14, 0.06]))
    cameras = make_camera_rotations(rng.uniform(0, 2 * np.pi, _GROUP_SIZE), elevations, rolls)
    body_tilts = make_axis_rotations(
        0, rng.normal(0, rng.choice([0.02, 0.3, 2], _GROUP_SIZE, p=[0.87, 0.08, 0.05]))
    )
    look_at = joints[np.arange(_GROUP_SIZE), rng.integers(len(JOINTS), size=_GROUP_SIZE)]
    joints = (joints - 0.8 * look_at[:, None]) @ (cameras @ body_tilts).swapaxes(1, 2)
    joints[..., 2] += rng.lognormal(0.8, 0.8, (_GROUP_SIZE, 1)).clip(0.3, None)
    return joints, cameras[:, :, 2]


def _simulate_truncation(rng: Generator, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of joints beyond an image edge or desk, and `rays` clamped to that edge."""
    bearings = rng.choice([0, np.pi, 1.57, -1.57], _GROUP_SIZE, p=[0.68, 0.16, 0.08, 0.08])
    outward = np.stack([np.sin(bearings), np.cos(bearings)], axis=1)[:, None]
    offsets = rays[..., 0] * outward[..., 0] + rays[..., 1] * outward[..., 1]
    last_visible = np.where(
        _sample_mask(rng, 0.25), rng.integers(3, len(JOINTS), size=_GROUP_SIZE), len(JOINTS) - 1
    )
    edge = np.take_along_axis(np.sort(offsets, axis=1), last_visible[:, None], axis=1)
    half_fov = rng.uniform(0.45, 1.0, (_GROUP_SIZE, 1, 1))
    clamped_rays = (rays - (offsets - edge).clip(0, None)[..., None] * outward).clip(
        -half_fov, half_fov
    )
    return (clamped_rays != rays).any(axis=-1), clamped_rays


def _sample_annotation_offsets(rng: Generator, joints: np.ndarray) -> np.ndarray:
    """Sample offsets of the hips and head between the rig and 2D keypoint conventions."""
    shifts = np.zeros_like(joints)
    width_factors, height_factors = rng.normal(0, [[[[0.15]]], [[[0.04]]]], (2, _GROUP_SIZE, 1, 1))
    shifts[:, 6::6] = width_factors * (joints[:, 6::6] - joints[:, :1])
    shifts[:, 6::6] += height_factors * (joints[:, 1:2] - joints[:, :1])
    shifts[:, 2] = rng.normal(0, 0.012, (_GROUP_SIZE, 3))
    return shifts


def _simulate_visibility(
    rng: Generator, occluded: np.ndarray, truncated: np.ndarray, realistic: np.ndarray
) -> np.ndarray:
    """Sample visibility scores: a detector's where `realistic`, else exact or all ones."""
    logits = rng.uniform(0.3, 2.5, (_GROUP_SIZE, 1)) * (1 - 2 * occluded)
    logits += rng.normal(1.3, 0.9, (_GROUP_SIZE, 1))
    logits = np.where(truncated, rng.normal(-4, 1, (_GROUP_SIZE, 1)), logits)
    logits += 1.2 * rng.standard_normal(_PER_JOINT_SHAPE)
    labels = 1 - 0.75 * occluded * _sample_mask(rng, 0.35)[:, None]
    visibility = np.where(realistic | truncated, 1 / (1 + np.exp(-logits)), labels)
    return visibility * ~(truncated & (rng.random(_PER_JOINT_SHAPE) < 0.5))


def _simulate_keypoints(
    rng: Generator, joints: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return rays, standard deviations and visibility, with Gaussian or detector-like errors."""
    realistic = _sample_mask(rng, 0.6)[:, None]
    annotated = joints + realistic[..., None] * _sample_annotation_offsets(rng, joints)
    rays = (annotated[..., :2] / annotated[..., 2:].clip(0.1, None)).clip(-3, 3)
    occluded = find_self_occluded_joints(joints)
    occluded |= realistic & (rng.random(_PER_JOINT_SHAPE) < 0.04)
    truncated, clamped_rays = _simulate_truncation(rng, rays)
    visibility = _simulate_visibility(rng, occluded, truncated, realistic)
    roi_size = 1.3 * np.maximum(
        np.ptp(clamped_rays[..., 0], axis=1), np.ptp(clamped_rays[..., 1], axis=1)
    )
    roi_size = roi_size[:, None] + 0.001
    apparent_stature = 1 / joints[..., 2].mean(axis=1, keepdims=True).clip(0.3, None)
    stddevs = np.where(realistic, roi_size / 1.3, apparent_stature)
    stddevs *= rng.lognormal(np.log(0.016), 0.55, (_GROUP_SIZE, 1))
    joint_factors = rng.lognormal(-0.1, 0.35, _PER_JOINT_SHAPE) * (1 + 0.7 * occluded)
    stddevs = stddevs * np.where(realistic, joint_factors, 1)
    errors = stddevs * (1 + 4 * (realistic & (rng.random(_PER_JOINT_SHAPE) < 0.02)))
    errors = np.where(
        truncated, roi_size * rng.lognormal(np.log(0.07), 0.6, (_GROUP_SIZE, 1)), errors
    )

    # A truncated joint is extrapolated, clamped to the edge, or placed on another joint.
    failure_mode = rng.random((_GROUP_SIZE, 1)) + 0.3 * rng.random(_PER_JOINT_SHAPE)
    other_rays = clamped_rays[
        np.arange(_GROUP_SIZE)[:, None], rng.integers(len(JOINTS), size=_PER_JOINT_SHAPE)
    ]
    rays = np.where((truncated & (failure_mode > 0.35))[..., None], clamped_rays, rays)
    rays = np.where((truncated & (failure_mode > 0.85))[..., None], other_rays, rays)
    rays += errors[..., None] * rng.standard_normal(rays.shape)
    for left, right in _SWAPPABLE_JOINTS:
        swapped = np.flatnonzero(realistic[:, 0] & _sample_mask(rng, 0.015))[:, None]
        rays[swapped, left + right] = rays[swapped, right + left]

    uncertainty = (
        roi_size * rng.lognormal(np.log(0.07), 0.5, (_GROUP_SIZE, 1)) * (1 - visibility) ** 4
    )
    stddevs = np.hypot(stddevs, uncertainty * (realistic | truncated))
    stddevs *= np.where(realistic, rng.lognormal(0, 0.35, (_GROUP_SIZE, 1)), 1)  # calibration error
    derived = realistic[:, 0] & _sample_mask(rng, 0.85)  # pelvis and neck are midpoints
    for values in (rays, stddevs, visibility):
        values[derived, :2] = (values[derived][:, [6, 3]] + values[derived][:, [12, 9]]) / 2
    return rays, stddevs, visibility


def generate_samples(
    rng: Generator, sampler: SkeletonSampler, *, reuse_count: int, **_: object
) -> Iterator[Sample]:
    """Yield groups of skeletons indefinitely, each from `reuse_count` random viewpoints."""
    while True:
        groups = [sampler.sample_batch(rng, _GROUP_SIZE) for _ in range(4 * BATCH_SIZE)]
        for group in groups * reuse_count:
            joints, ups = _sample_viewpoints(rng, group.joints / group.statures[:, None, None])
            ups = (ups + rng.normal(0, 0.03, ups.shape)) * _sample_mask(rng, 0.45)[:, None]
            views = normalize_keypoints(
                *_simulate_keypoints(rng, joints), 1.0 * _sample_mask(rng, 0.65), ups
            )
            joints = joints @ views.axes.swapaxes(1, 2)
            distances = (views.weights * joints[..., 2]).sum(axis=1).clip(0.1, None)
            joints[..., 2] -= distances[:, None]
            yield {
                "features": views.features,
                "joints": joints.astype(np.float32),
                "extent": (distances * views.sizes).astype(np.float32),
            }


def compute_loss(
    network: LiftingNetwork, batch: dict[str, Tensor]
) -> tuple[Tensor, dict[str, Tensor]]:
    """Return the loss and the metrics of `batch`."""
    batch = {name: tensor.flatten(0, 1) for name, tensor in batch.items()}
    joints, errors, extent = network(batch["features"])
    with torch.autocast(joints.device.type, enabled=False):
        residuals = joints - batch["joints"]
        joint_errors = residuals.norm(dim=2)
        # With an ambiguous heading, the joint error alone favors a flattened mean pose.
        # The error after the optimal rotation penalizes that.
        predicted, target = (j - j.mean(dim=1, keepdim=True) for j in (joints, batch["joints"]))
        left, _, right = torch.linalg.svd(target.transpose(1, 2) @ predicted.detach())
        left[:, :, 2] *= torch.linalg.det(left @ right)[:, None]
        aligned_errors = (predicted - target @ (left @ right)).norm(dim=2)
        scale_error = (extent[:, 0] / batch["extent"]).log().abs()
        observed_errors = torch.stack(
            [residuals[..., :2].norm(dim=2), residuals[..., 2].abs()], dim=2
        ).detach()
        uncertainty = (observed_errors / errors + errors.log()).mean()
        uncertainty = (
            uncertainty + 0.2 * (scale_error.detach() / extent[:, 1] + extent[:, 1].log()).mean()
        )
    loss = (
        12 * joint_errors.mean()
        + 20 * aligned_errors.mean()
        + 2 * scale_error.mean()
        + 0.1 * uncertainty
    )
    metrics = {"joints mm": 1700 * joint_errors.mean(), "aligned mm": 1700 * aligned_errors.mean()}
    return loss, {**metrics, "range %": 100 * scale_error.mean()}
