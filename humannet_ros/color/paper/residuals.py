"""The terms of Layered Pose's Eq. 8, as weighted rows of a linear least squares system.

Joints are (15, 3) statures in a virtual camera frame. A row holds the 45 derivatives of a
residual and then the residual itself, all divided by the residual's standard deviation.
"""

from typing import NamedTuple

import numpy as np

from humannet_ros.color.lifting.pose_basis import MIN_JOINT_DEPTH, PoseBasis, compute_joint_distance
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.jit import lazy_kernel
from humannet_ros.models.shapes import SEGMENT_PAIRS, SEGMENTS

_JOINT_COUNT = len(JOINTS)
COLUMN_COUNT = 3 * _JOINT_COUNT + 1
FIRST_LENGTH_ROW = 2 * _JOINT_COUNT  # the projection rows come first
FIRST_RATIO_ROW = FIRST_LENGTH_ROW + len(SEGMENTS)
FIRST_OCCLUSION_ROW = FIRST_RATIO_ROW + len(SEGMENT_PAIRS)
ROW_COUNT = FIRST_OCCLUSION_ROW + _JOINT_COUNT


class ResidualParameters(NamedTuple):
    """Hand-tuned parameters of the terms, as a NamedTuple so that kernels can read them.

    Attributes:
        occlusion_radius: The paper's delta: statures from a ray within which joints overlap.
        occlusion_gap: Statures by which an occluded joint must be behind its occluder.
        occlusion_stddev: Statures, of the occlusion residual.
        min_ratio_span: Lower limit on the span of a ratio's limits, as a fraction of the ratio.
    """

    occlusion_radius: float = 0.05
    occlusion_gap: float = 0.03
    occlusion_stddev: float = 0.05
    min_ratio_span: float = 0.15


_RESIDUALS = ResidualParameters()


@lazy_kernel()
def fill_projection_rows(
    rows: np.ndarray, joints: np.ndarray, points: np.ndarray, stddevs: np.ndarray, mean_depth: float
) -> None:
    """Eqs. 6 and 7: weak perspective at `mean_depth`, or full perspective if that is 0."""
    for j in range(_JOINT_COUNT):
        depth = max(mean_depth or joints[j, 2], MIN_JOINT_DEPTH)
        u, v = joints[j, 0] / depth, joints[j, 1] / depth
        error = np.hypot(u - points[j, 0], v - points[j, 1])
        # Reweighted least squares for the L1 norm, quadratic within the joint's stddev.
        weight = 1 / np.sqrt(stddevs[j] * max(error, stddevs[j]))
        for i, projected in enumerate((u, v)):
            row = rows[2 * j + i]
            row[3 * j + i] = weight / depth
            row[-1] = weight * (projected - points[j, i])
            if mean_depth:
                for k in range(_JOINT_COUNT):
                    row[3 * k + 2] = -weight * projected / depth / _JOINT_COUNT
            else:
                row[3 * j + 2] = -weight * projected / depth


@lazy_kernel()
def _add_length_gradient(row: np.ndarray, joints: np.ndarray, segment: int, weight: float) -> None:
    """Add `weight` times the gradient of the length of `SEGMENTS[segment]` to `row`."""
    j, k = SEGMENTS[segment, 0], SEGMENTS[segment, 1]
    weight /= compute_joint_distance(joints, j, k)
    for i in range(3):
        row[3 * j + i] += weight * (joints[j, i] - joints[k, i])
        row[3 * k + i] -= weight * (joints[j, i] - joints[k, i])


@lazy_kernel()
def fill_length_rows(
    rows: np.ndarray, joints: np.ndarray, basis: PoseBasis, tolerance: float
) -> None:
    """Penalize each length's offset from the middle of its limits; `tolerance` scales the span."""
    for s in range(len(SEGMENTS)):
        min_length, max_length = basis.lengths[s, 0], basis.lengths[s, 1]
        weight = 1 / (tolerance * (max_length - min_length))
        _add_length_gradient(rows[s], joints, s, weight)
        length = compute_joint_distance(joints, SEGMENTS[s, 0], SEGMENTS[s, 1])
        rows[s, -1] = weight * (length - (min_length + max_length) / 2)


@lazy_kernel()
def fill_ratio_rows(
    rows: np.ndarray, joints: np.ndarray, basis: PoseBasis, tolerance: float
) -> None:
    """Penalize length ratios likewise, multiplied out to stay finite for a very short bone."""
    for p in range(len(SEGMENT_PAIRS)):
        a, b = SEGMENT_PAIRS[p, 0], SEGMENT_PAIRS[p, 1]
        min_ratio, max_ratio = basis.ratios[p, 0], basis.ratios[p, 1]
        ratio = (min_ratio + max_ratio) / 2
        span = max(max_ratio - min_ratio, _RESIDUALS.min_ratio_span * ratio)
        weight = 1 / (tolerance * span * basis.lengths[b, 1])
        _add_length_gradient(rows[p], joints, a, weight)
        _add_length_gradient(rows[p], joints, b, -weight * ratio)
        length_a = compute_joint_distance(joints, SEGMENTS[a, 0], SEGMENTS[a, 1])
        length_b = compute_joint_distance(joints, SEGMENTS[b, 0], SEGMENTS[b, 1])
        rows[p, -1] = weight * (length_a - ratio * length_b)


@lazy_kernel()
def fill_occlusion_rows(rows: np.ndarray, joints: np.ndarray, visibility: np.ndarray) -> None:
    """Penalize each occluded joint's largest depth order violation against a visible joint."""
    for k in range(_JOINT_COUNT):
        max_violation, occluder = 0.0, -1
        for j in range(_JOINT_COUNT if visibility[k] < 0.5 else 0):
            ratio = joints[k, 2] / max(joints[j, 2], MIN_JOINT_DEPTH)
            dx, dy = joints[k, 0] - ratio * joints[j, 0], joints[k, 1] - ratio * joints[j, 1]
            overlaps = np.hypot(dx, dy) < _RESIDUALS.occlusion_radius
            violation = joints[j, 2] + _RESIDUALS.occlusion_gap - joints[k, 2]
            if visibility[j] > 0.5 and overlaps and violation > max_violation:
                max_violation, occluder = violation, j
        if occluder >= 0:
            weight = (visibility[occluder] - visibility[k]) / _RESIDUALS.occlusion_stddev
            rows[k, 3 * occluder + 2], rows[k, 3 * k + 2] = weight, -weight
            rows[k, -1] = weight * max_violation
