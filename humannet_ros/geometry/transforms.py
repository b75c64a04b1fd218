"""Rigid transforms as (4, 4) matrices, named like `odom_from_camera`."""

import math
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from humannet_ros.errors import InputError
from humannet_ros.jit import Float64Array3D, kernel


def validate_transform(rows: ArrayLike, name: str) -> np.ndarray:
    """Return `rows` as a (4, 4) matrix; raise `InputError` unless it is a rigid transform."""
    with suppress(TypeError, ValueError):
        matrix = np.array(rows, float)
        if matrix.shape == (4, 4) and np.isfinite(matrix).all():
            rotation = matrix[:3, :3]
            errors = np.abs(rotation @ rotation.T - np.eye(3)).max(), np.abs(matrix[3, :3]).max()
            if max(errors) < 1e-3 and np.linalg.det(rotation) > 0:
                return matrix
    raise InputError(f"{name} must be a rigid 4x4 transform, by rows, not {rows!r}")


def validate_direction(vector: ArrayLike, name: str) -> np.ndarray:
    """Return `vector` normalized; raise `InputError` unless it is finite, non-zero and (3,)."""
    with suppress(TypeError, ValueError):
        array = np.array(vector, float)
        if array.shape == (3,) and 0 < (length := math.hypot(*array)) < math.inf:
            return array / length
    raise InputError(f"{name} must be a finite, non-zero vector of three numbers, not {vector!r}")


def transform_points(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Transform (..., 3) points."""
    return points @ transform[:3, :3].T + transform[:3, 3]


def invert_transform(transform: np.ndarray) -> np.ndarray:
    """Return the inverse of a rigid transform."""
    inverse = np.eye(4)
    inverse[:3, :3] = transform[:3, :3].T
    inverse[:3, 3] = -transform[:3, 3] @ transform[:3, :3]
    return inverse


def build_product_matrix(quaternion: np.ndarray) -> np.ndarray:
    """Return the (4, 4) matrix that left-multiplies xyzw quaternions by `quaternion`."""
    x, y, z, w = quaternion.tolist()
    return np.array([[w, -z, y, x], [z, w, -x, y], [-y, x, w, z], [-x, -y, -z, w]])


def convert_to_rotation(quaternion: ArrayLike) -> np.ndarray:
    """Convert a (4,) xyzw quaternion to a (3, 3) rotation, several times faster than SciPy."""
    x, y, z, w = np.asarray(quaternion, float).tolist()
    s = 2 / (x * x + y * y + z * z + w * w)
    return np.array(
        [
            [1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w)],
            [s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w)],
            [s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y)],
        ]
    )


@kernel
def _compute_quaternions(rotations: Float64Array3D) -> np.ndarray:
    quaternions = np.empty((len(rotations), 4))
    for n in range(len(rotations)):
        r, q = rotations[n], quaternions[n]
        # Start from the largest component, which has the least relative rounding error.
        trace, i = r[0, 0] + r[1, 1] + r[2, 2], 0
        for axis in (1, 2):
            i = axis if r[axis, axis] > r[i, i] else i
        j, k = (i + 1) % 3, (i + 2) % 3
        if trace > r[i, i]:
            q[i], q[j], q[k] = r[k, j] - r[j, k], r[i, k] - r[k, i], r[j, i] - r[i, j]
            q[3] = 1 + trace
        else:
            q[j], q[k], q[3] = r[i, j] + r[j, i], r[i, k] + r[k, i], r[k, j] - r[j, k]
            q[i] = 1 + 2 * r[i, i] - trace
        length = np.sqrt(q[0] ** 2 + q[1] ** 2 + q[2] ** 2 + q[3] ** 2)
        for component in range(4):
            q[component] /= length
    return quaternions


def convert_to_quaternions(rotations: np.ndarray) -> np.ndarray:
    """Convert (..., 3, 3) rotations to (..., 4) xyzw quaternions, also faster than SciPy."""
    return _compute_quaternions(rotations.astype(float).reshape(-1, 3, 3)).reshape(
        *rotations.shape[:-2], 4
    )
