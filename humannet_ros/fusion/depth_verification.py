"""Tests whether the depth image contradicts a color detection.

Only valid depth is evidence. A person in dark clothes, out of range or behind an occluder is
neither seen through nor flat.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from humannet_ros.color.estimator import ColorDetection
from humannet_ros.fusion.depth_match import RegisteredDepth, sample_skeleton
from humannet_ros.geometry.skeleton import BONES


@dataclass(frozen=True)
class VerificationParameters:
    """Tuned parameters. Lengths on the body are fractions of its stature."""

    max_range: float = 6.0  # m; stereo merges a more distant person with the background
    # Seeing through the body.
    see_through_distance: float = 0.3  # m behind a sample
    see_through_range_fraction: float = 0.05  # of the range, added to that distance
    registration_error: float = 0.03  # to either side of a sample, in space or in time
    see_through_fractions: tuple[float, float] = (0.3, 0.6)  # the score falls to 0 between these
    # Flatness.
    grid_size: int = 28  # samples along each side of the body's bounding box
    min_visibility: float = 0.4  # of both joints of a bone that is sampled
    limb_radius: float = 0.025
    torso_radius: float = 0.06
    surround_distances: tuple[float, float] = (0.05, 0.11)  # outside those radii
    min_sample_count: int = 16
    min_valid_fraction: float = 0.6  # of the body's samples
    plane_tolerance: float = 0.015  # m
    noise_per_squared_range: float = 0.004  # 1/m, added to that tolerance
    max_plane_tolerance: float = 0.08  # m; under half of a torso's thickness
    # Pairs of minimum `Flatness.body` and `.surround`; a body may extend past the picture's edge.
    picture_flatness: tuple[tuple[float, float], ...] = ((0.94, 0.35), (0.85, 0.6), (0.75, 0.75))
    cutout_flatness: float = 0.96  # of a mostly visible body, whatever surrounds it
    cutout_visibility: float = 0.7  # mean over the joints
    max_cutout_range: float = 3.5  # m; farther away, noise hides a real body's relief


_PARAMETERS = VerificationParameters()
_LATERAL_OFFSETS = _PARAMETERS.registration_error * np.array([[-1, 0, 0], [0, 0, 0], [1, 0, 0]])
_BONE_STARTS, _BONE_ENDS = np.array(BONES).T
_BONE_RADII = np.where(_BONE_ENDS == 1, _PARAMETERS.torso_radius, _PARAMETERS.limb_radius)


class Flatness(NamedTuple):
    """The fractions of the valid samples that lie in a body's plane, and its range in meters."""

    body: float = 0.0
    surround: float = 0.0
    body_range: float = 0.0


def compute_depth_support(
    detection: ColorDetection, stature: float, depth: RegisteredDepth
) -> float:
    """Return 1 if `depth` allows a body of `stature` meters, down to 0 if it sees through it."""
    fraction = measure_see_through(detection, stature, depth)
    return float(np.interp(fraction, _PARAMETERS.see_through_fractions, (1, 0)))


def measure_see_through(detection: ColorDetection, stature: float, depth: RegisteredDepth) -> float:
    """Return the weighted fraction of the visible body behind which `depth` measures a surface."""
    parameters = _PARAMETERS
    samples, weights = sample_skeleton(detection)
    z = stature * samples[:, 2]
    if weights @ z > parameters.max_range:
        return 0.0
    offsets = depth.measure_offsets(stature * (samples + _LATERAL_OFFSETS[:, None]))
    limits = parameters.see_through_distance + parameters.see_through_range_fraction * z
    return float(weights @ (np.isfinite(offsets[1]) & (np.fmin.reduce(offsets) > limits)))


def is_planar(detection: ColorDetection, depth: RegisteredDepth) -> bool:
    """Return whether the body lies in one plane, as on a poster, a screen or a cutout."""
    parameters, (samples, weights) = _PARAMETERS, sample_skeleton(detection)
    is_valid = np.isfinite(depth.measure_offsets(detection.scale.stature * samples))
    if weights @ is_valid < parameters.min_valid_fraction:  # a real body may have cast this hole
        return False
    flatness = measure_flatness(detection, depth)
    is_cutout = (
        flatness.body >= parameters.cutout_flatness
        and flatness.body_range <= parameters.max_cutout_range
        and detection.keypoints.visibility.mean() >= parameters.cutout_visibility
    )
    return bool(is_cutout) or any(
        flatness.body >= body and flatness.surround >= surround
        for body, surround in parameters.picture_flatness
    )


def measure_flatness(detection: ColorDetection, depth: RegisteredDepth) -> Flatness:
    """Fit a plane to the depth on the visible body. All results are 0 without enough depth."""
    parameters = _PARAMETERS
    rays, distances = _sample_silhouette(detection)
    z = depth.sample_depths(rays)
    is_valid, (inner, outer) = np.isfinite(z), parameters.surround_distances
    is_body = (distances <= 0) & is_valid
    min_count = parameters.min_valid_fraction * (distances <= 0).sum()
    if is_body.sum() < max(min_count, parameters.min_sample_count):
        return Flatness()
    body_range = float(np.median(z[is_body]))
    if body_range > parameters.max_range:
        return Flatness()
    inliers = is_body
    for _ in range(3):  # a plane is linear in inverse depth; each refit drops the worst quarter
        plane = np.linalg.lstsq(rays[inliers], 1 / z[inliers], rcond=None)[0]
        errors = np.abs(z * (rays @ plane) - 1) / np.linalg.norm(plane)  # along the normal
        inliers = is_body & (errors <= np.quantile(errors[is_body], 0.75))
    tolerance = parameters.plane_tolerance + parameters.noise_per_squared_range * body_range**2
    is_coplanar = errors < min(tolerance, parameters.max_plane_tolerance)
    is_surround = (distances > inner) & (distances < outer) & is_valid
    surround_count = max(is_surround.sum(), parameters.min_sample_count)
    surround = is_coplanar[is_surround].sum() / surround_count
    return Flatness(is_coplanar[is_body].mean(), surround, body_range)


def _sample_silhouette(detection: ColorDetection) -> tuple[np.ndarray, np.ndarray]:
    """Return a grid of (N, 3) rays over the visible body, and their distances outside it.

    A distance is in statures, and is negative on a visible bone. It is NaN on an occluded one.
    """
    parameters, joints = _PARAMETERS, detection.unit_joints
    unit_range = joints[:2, 2].mean()
    points = unit_range * joints[:, :2] / np.maximum(joints[:, 2:], 1e-3)
    is_visible = detection.keypoints.visibility >= parameters.min_visibility
    is_bone_visible = is_visible[_BONE_STARTS] & is_visible[_BONE_ENDS]
    if not is_bone_visible.any():
        return np.empty((0, 3)), np.empty(0)
    margin = parameters.surround_distances[1] + parameters.limb_radius
    low, high = points[is_visible].min(axis=0) - margin, points[is_visible].max(axis=0) + margin
    axes = np.linspace(low, high, parameters.grid_size).T
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    starts, bones = points[_BONE_STARTS], points[_BONE_ENDS] - points[_BONE_STARTS]
    offsets = grid[:, None] - starts
    fractions = (offsets * bones).sum(axis=2) / ((bones**2).sum(axis=1) + 1e-9)
    offsets -= fractions.clip(0, 1)[..., None] * bones
    distances = np.hypot(offsets[..., 0], offsets[..., 1]) - _BONE_RADII
    visible_distances = distances[:, is_bone_visible].min(axis=1)
    is_occluded = (visible_distances > 0) & (distances.min(axis=1) < visible_distances)
    rays = np.column_stack([grid / unit_range, np.ones(len(grid))])
    return rays, np.where(is_occluded, np.nan, visible_distances)
