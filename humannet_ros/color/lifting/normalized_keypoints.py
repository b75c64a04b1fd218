"""Keypoints reprojected into a virtual camera aimed at each person, and the network's input.

The numeric constants here define the input encoding with which the lifting weights were trained.
"""

from typing import NamedTuple

import numpy as np

from humannet_ros.geometry.skeleton import BONES, JOINTS
from humannet_ros.jit import lazy_kernel
from humannet_ros.models.shapes import LIFTING_FEATURE_COUNT

_JOINT_COUNT = len(JOINTS)
_HALF_WEIGHT_STDDEV = 0.6  # fraction of the pose size at which a joint's position is halved
_MAX_TANGENT = 4.0  # of the angle from the optical axis
_MIN_SIZE = 1e-4  # bounds the range


class NormalizedKeypoints(NamedTuple):
    """N poses in normalized image coordinates (x / z, y / z) of their virtual cameras."""

    axes: np.ndarray  # (N, 3, 3) virtual_from_optical
    points: np.ndarray  # (N, 15, 2)
    stddevs: np.ndarray  # (N, 15)
    weights: np.ndarray  # (N, 15) weight of each joint in the pose's center and size
    sizes: np.ndarray  # (N,) root mean square of `points`
    features: np.ndarray  # (N, LIFTING_FEATURE_COUNT) float32


def normalize_keypoints(
    rays: np.ndarray,
    stddevs: np.ndarray,
    visibility: np.ndarray,
    perspective: np.ndarray,
    ups: np.ndarray,
) -> NormalizedKeypoints:
    """Normalize N poses. Every array must be float64 and finite.

    Args:
        rays: (N, 15, 2) x / z and y / z in the optical frame.
        stddevs: (N, 15) positive standard deviations of `rays`.
        visibility: (N, 15) probabilities.
        perspective: (N,) 1 where the intrinsics are known, else 0.
        ups: (N, 3) up vectors in the optical frame, or zeros.
    """
    count = len(rays)
    # The part model places every joint inside its ROI, even one that is far outside.
    stddevs = stddevs * (1 + 8 * (1 - visibility) ** 16)
    output = NormalizedKeypoints(
        axes=np.zeros((count, 3, 3)),
        points=np.empty(rays.shape),
        stddevs=np.empty(stddevs.shape),
        weights=np.empty(stddevs.shape),
        sizes=np.empty(count),
        features=np.zeros((count, LIFTING_FEATURE_COUNT), np.float32),
    )
    _encode_poses(rays, stddevs, visibility, perspective, ups, output)
    return output


@lazy_kernel()
def orthonormalize_frame(axes: np.ndarray) -> None:
    """Make (3, 3) `axes` a rotation in place, from approximate y and z axes in rows 1 and 2."""
    axes[2, 2] += 1e-9  # zero axes give the identity
    axes[1, 1] += 1e-9
    for row in (2, 1):
        projection = 0.0
        for i in range(3 if row == 1 else 0):
            projection += axes[1, i] * axes[2, i]
        for i in range(3):
            axes[row, i] -= projection * axes[2, i]
        length = np.sqrt(axes[row, 0] ** 2 + axes[row, 1] ** 2 + axes[row, 2] ** 2) + 1e-30
        for i in range(3):
            axes[row, i] /= length
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        axes[0, i] = axes[1, j] * axes[2, k] - axes[1, k] * axes[2, j]


@lazy_kernel()
def _compute_joint_weights(stddevs: np.ndarray, weights: np.ndarray) -> None:
    """Fill `weights`: about equal for the most precise joints, and near 0 for imprecise ones."""
    precision = total = 0.0
    for stddev in stddevs:
        precision += 1 / stddev
    for j in range(_JOINT_COUNT):
        weights[j] = 1 / (1 + (stddevs[j] * precision / (1.5 * _JOINT_COUNT)) ** 4)
        total += weights[j]
    for j in range(_JOINT_COUNT):
        weights[j] /= total


@lazy_kernel()
def _reproject_pose(
    rays: np.ndarray, stddevs: np.ndarray, up: np.ndarray, output: NormalizedKeypoints, n: int
) -> None:
    """Aim a virtual camera at one pose; fill row `n` of every `output` field but `features`."""
    axes, weights = output.axes[n], output.weights[n]
    _compute_joint_weights(stddevs, weights)
    for j in range(_JOINT_COUNT):
        weight = weights[j] / np.sqrt(1 + rays[j, 0] ** 2 + rays[j, 1] ** 2)
        axes[2, 0] += weight * rays[j, 0]
        axes[2, 1] += weight * rays[j, 1]
        axes[2, 2] += weight
    for i in range(3):  # level the camera if `up` is known and not along the view
        axes[1, i] = 0.05 * (i == 1) - up[i]
    orthonormalize_frame(axes)
    mean_square = 0.0
    for j in range(_JOINT_COUNT):
        depth = max(axes[2, 0] * rays[j, 0] + axes[2, 1] * rays[j, 1] + axes[2, 2], 0.3)
        output.stddevs[n, j] = stddevs[j] / (depth * np.sqrt(depth))
        mean_square += weights[j] * output.stddevs[n, j] ** 2
        for i in range(2):
            lateral = axes[i, 0] * rays[j, 0] + axes[i, 1] * rays[j, 1] + axes[i, 2]
            output.points[n, j, i] = min(max(lateral / depth, -_MAX_TANGENT), _MAX_TANGENT)
            mean_square += weights[j] * output.points[n, j, i] ** 2
    output.sizes[n] = min(max(np.sqrt(mean_square), _MIN_SIZE), _MAX_TANGENT)


@lazy_kernel()
def _encode_poses(
    rays: np.ndarray,
    stddevs: np.ndarray,
    visibility: np.ndarray,
    perspective: np.ndarray,
    ups: np.ndarray,
    output: NormalizedKeypoints,
) -> None:
    for n in range(len(rays)):
        _reproject_pose(rays[n], stddevs[n], ups[n], output, n)
        features, size = output.features[n], output.sizes[n]
        for j in range(_JOINT_COUNT):
            stddev = min(max(output.stddevs[n, j] / size, 0.005), 5.0)
            weight = 1 / (1 + (stddev / _HALF_WEIGHT_STDDEV) ** 2)
            for i in range(2):
                features[2 * j + i] = weight * min(max(output.points[n, j, i] / size, -8.0), 8.0)
            features[2 * _JOINT_COUNT + j] = 0.4 * np.log(stddev) + 1
            features[3 * _JOINT_COUNT + j] = 1 - visibility[n, j]
        for bone, (j, k) in enumerate(BONES):
            dx, dy = features[2 * j] - features[2 * k], features[2 * j + 1] - features[2 * k + 1]
            features[4 * _JOINT_COUNT + bone] = 2 * np.sqrt(dx**2 + dy**2) - 1.2
        features[-5] = perspective[n]
        features[-4] = perspective[n] * 4 * min(size, 1.0)
        for i in range(3):
            for k in range(3):
                features[i - 3] += (1 + (i == 2)) * output.axes[n, i, k] * ups[n, k]
