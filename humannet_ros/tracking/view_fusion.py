"""Fuses the joints that several cameras measure, by their visibility and covariance.

A view from behind is sometimes detected as facing the camera, with left and right exchanged. The
views vote on the sides first, and the minority is mirrored.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from humannet_ros.geometry.skeleton import MIRRORED
from humannet_ros.geometry.vectors import add_scaled, dot, store_vector, subtract
from humannet_ros.jit import (
    BoolArray,
    Float64Array1D,
    Float64Array2D,
    Float64Array3D,
    kernel,
)
from humannet_ros.tracking.track_view import TrackView

_MIRRORED = list(MIRRORED)


class ViewFusionParameters(NamedTuple):
    """Tuned error model of one view's joints, per axis."""

    visible_stddev: float = 0.008  # m
    occluded_stddev: float = 0.06  # m
    lifted_stddev: float = 0.1  # m along the ray, of a joint that only color has found
    speed_stddev: float = 0.8  # m/s by which a joint's extrapolation is wrong
    max_mirror_cost_ratio: float = 0.8  # of the squared distances, mirrored over direct
    heading_vote_factor: float = 2.0  # for a view that agrees with the track's heading


_PARAMETERS = ViewFusionParameters()


class FusedJoints(NamedTuple):
    """The fusion of concurrent views, in the fixed frame.

    Attributes:
        joints: (15, 3) meters.
        visibility: (15,) the maximum over the views.
        side_reference: If the first view is mirrored, the best view that is not; otherwise None.
    """

    joints: np.ndarray
    visibility: np.ndarray
    side_reference: TrackView | None


def fuse_views(
    views: Sequence[TrackView], stamp: float, joint_velocities: np.ndarray, heading: np.ndarray
) -> FusedJoints:
    """Fuse `views` at time `stamp`, for a track's (15, 3) `joint_velocities` and (3,) `heading`."""
    joints = np.array([view.joints - view.get_offset() for view in views])
    visibility = np.array([view.person.visibility for view in views], float)
    side_reference = None
    is_opposed = [_is_opposed(view, views[0]) for view in views]
    if any(is_opposed):
        factor = _PARAMETERS.heading_vote_factor
        votes = np.array([(factor if v.heading @ heading > 0 else 1) / v.variance for v in views])
        is_mirrored = np.array(is_opposed)
        if votes[is_mirrored].sum() > votes[~is_mirrored].sum():
            side_reference = views[int(np.argmax(votes * is_mirrored))]
            is_mirrored = ~is_mirrored
        joints[is_mirrored] = joints[is_mirrored][:, _MIRRORED]
        visibility[is_mirrored] = visibility[is_mirrored][:, _MIRRORED]
    variances = np.array([view.variance for view in views])
    ages = np.array([stamp - view.camera.stamp for view in views])
    joints += ages[:, None, None] * joint_velocities
    fused = _fuse_joints(
        joints,
        visibility,
        np.array([view.camera.origin for view in views]),
        variances,
        np.array([view.person.seen_by == "color" for view in views]),
        ages,
        _PARAMETERS,
    )
    return FusedJoints(fused, visibility.max(axis=0), side_reference)


def _is_opposed(view: TrackView, reference: TrackView) -> bool:
    """Return whether `view` faces away from `reference`, and matches it better when mirrored."""
    if view.heading @ reference.heading >= 0:
        return False
    joints = view.joints - view.position + reference.position
    direct, mirrored = (np.square(j - reference.joints).sum() for j in (joints, joints[_MIRRORED]))
    return bool(mirrored < _PARAMETERS.max_mirror_cost_ratio * direct)


@kernel
def _fuse_joints(
    joints: Float64Array3D,
    visibility: Float64Array2D,
    origins: Float64Array2D,
    variances: Float64Array1D,
    is_lifted: BoolArray,
    ages: Float64Array1D,
    parameters: ViewFusionParameters,
) -> np.ndarray:
    """Return the (15, 3) information-weighted mean of V views' (V, 15, 3) `joints`."""
    fused = np.empty(joints.shape[1:])
    information, weighted_sum = np.empty((3, 3)), np.empty(3)
    for j in range(len(fused)):
        information[:], weighted_sum[:] = 0.0, 0.0
        for v in range(len(joints)):
            joint = joints[v, j]
            stddev = parameters.occluded_stddev + visibility[v, j] * (
                parameters.visible_stddev - parameters.occluded_stddev
            )
            variance = stddev**2 + variances[v]
            variance += (parameters.speed_stddev * ages[v]) ** 2
            radial_variance = variance + is_lifted[v] * parameters.lifted_stddev**2
            ray = subtract(joint, origins[v])
            radial_weight = (1 / radial_variance - 1 / variance) / (dot(ray, ray) + 1e-9)
            for row in range(3):
                for column in range(3):
                    weight = (row == column) / variance + radial_weight * ray[row] * ray[column]
                    information[row, column] += weight
                    weighted_sum[row] += weight * joint[column]
        for pivot in range(3):  # Gauss-Jordan; a positive definite matrix needs no pivoting
            for row in range(3):
                factor = (row != pivot) * information[row, pivot] / information[pivot, pivot]
                weighted_sum[row] -= factor * weighted_sum[pivot]
                store_vector(
                    information[row], add_scaled(information[row], -factor, information[pivot])
                )
        for axis in range(3):
            fused[j, axis] = weighted_sum[axis] / information[axis, axis]
    return fused
