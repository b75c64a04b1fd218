"""Refinement of odometry's rotation between two depth images, from the images themselves.

Wheel slip, TF latency and mast pitch cause errors of a few degrees, which are enough to make a
static door frame look like a moving object.
"""

from dataclasses import dataclass

import numpy as np

from humannet_ros.geometry.vectors import Vector3, unit_cross
from humannet_ros.navigation.inverse_depth_grid import InverseDepthGrid, sample_grid


@dataclass(frozen=True)
class AlignmentParameters:
    """Tuned parameters of the search over yaw and pitch."""

    max_yaw: float = 0.2  # rad
    yaw_count: int = 21
    max_pitch: float = 0.075  # rad
    pitch_count: int = 7
    max_cell_count: int = 500
    outlier_residual: float = 0.05  # 1/m at which a cell's cost saturates
    rotation_penalty: float = 0.3  # cost per rad, so that one moving person is not a rotation


_PARAMETERS = AlignmentParameters()
_YAWS = np.linspace(-_PARAMETERS.max_yaw, _PARAMETERS.max_yaw, _PARAMETERS.yaw_count)
_PITCHES = np.linspace(-_PARAMETERS.max_pitch, _PARAMETERS.max_pitch, _PARAMETERS.pitch_count)
_OPTICAL_AXIS = np.array([0, 0, 1.0])


def refine_rotation(
    grid: InverseDepthGrid,
    current: np.ndarray,
    reference: np.ndarray,
    reference_from_current: np.ndarray,
    up: np.ndarray,
) -> np.ndarray:
    """Return the (4, 4) transform near `reference_from_current` that best aligns two images.

    Args:
        grid: The grid of both images.
        current: (rows, columns) inverse depth in 1/m, 0 where invalid.
        reference: The same, of the earlier image.
        reference_from_current: (4, 4) estimate from odometry.
        up: (3,) unit vector in the current optical frame.
    """
    indices = np.flatnonzero(current > 0)
    if not len(indices):
        return reference_from_current
    indices = indices[:: len(indices) // _PARAMETERS.max_cell_count + 1]
    for axis, angles in ((up, _YAWS), (unit_cross(up, _OPTICAL_AXIS), _PITCHES)):
        candidates = reference_from_current @ _build_rotations(axis, angles)
        coordinates, warped = grid.warp_cells(current.take(indices), candidates, indices)
        expected = sample_grid(reference, coordinates)
        is_valid = (expected > 0) & (expected < np.inf)
        residuals = np.minimum(np.abs(warped - expected) / _PARAMETERS.outlier_residual, 1)
        costs = ((residuals * is_valid).sum(axis=1) + 1) / (np.count_nonzero(is_valid, axis=1) + 1)
        best = np.argmin(costs + _PARAMETERS.rotation_penalty * np.abs(angles))
        reference_from_current = candidates[best]
    return reference_from_current


def _build_rotations(axis: np.ndarray | Vector3, angles: np.ndarray) -> np.ndarray:
    """Return (angles, 4, 4) rotations about a unit axis, in 60% of the time that SciPy takes."""
    x, y, z = axis
    skew = np.array([[0, -z, y, 0], [z, 0, -x, 0], [-y, x, 0, 0], [0, 0, 0, 0]])
    angles = angles[:, None, None]
    return np.eye(4) + np.sin(angles) * skew + (1 - np.cos(angles)) * (skew @ skew)
