"""Layered Pose's essential poses (Eq. 5) and limits (Eq. 8), for a person of stature 1."""

from typing import NamedTuple

import numpy as np

from humannet_ros.color.lifting.normalized_keypoints import orthonormalize_frame
from humannet_ros.geometry.skeleton import PARENTS
from humannet_ros.jit import lazy_kernel
from humannet_ros.models.shapes import SEGMENTS

MIN_JOINT_DEPTH = 0.05
"""Minimum z of a lifted joint, in statures."""


class PoseBasis(NamedTuple):
    """Poses are relative to the pelvis, in the frame that `compute_torso_frames` returns."""

    mean: np.ndarray  # (45,)
    poses: np.ndarray  # (BASIS_POSE_COUNT, 45) minus the mean
    lengths: np.ndarray  # (len(SEGMENTS), 2) minimum and maximum
    ratios: np.ndarray  # (len(SEGMENT_PAIRS), 2) minimum and maximum


@lazy_kernel()
def compute_torso_frames(joints: np.ndarray) -> np.ndarray:
    """Return (N, 3, 3) rotations with rows forward, left and spine for (N, 15, 3) `joints`."""
    frames = np.empty((len(joints), 3, 3))
    for n, person in enumerate(joints):
        for i in range(3):
            frames[n, 1, i] = person[3, i] - person[9, i] + person[6, i] - person[12, i]
            frames[n, 2, i] = person[1, i] - person[0, i]
        orthonormalize_frame(frames[n])
    return frames


def compute_segment_lengths(joints: np.ndarray) -> np.ndarray:
    """Return the lengths of the `SEGMENTS` of (..., 15, 3) `joints`."""
    return np.linalg.norm(joints[..., SEGMENTS[:, 0], :] - joints[..., SEGMENTS[:, 1], :], axis=-1)


@lazy_kernel()
def compute_joint_distance(joints: np.ndarray, j: int, k: int) -> float:
    """Return the distance between rows `j` and `k` of (15, 3) `joints`; it is never 0."""
    distance_squared = 1e-12
    for i in range(3):
        distance_squared += (joints[j, i] - joints[k, i]) ** 2
    return np.sqrt(distance_squared)


@lazy_kernel()
def clamp_bones(skeletons: np.ndarray, limits: np.ndarray) -> None:
    """Clamp the bone lengths of (N, 15, 3) `skeletons` to `limits`, from the pelvis outward."""
    for n in range(len(skeletons)):
        joints = skeletons[n]
        for child in range(1, len(PARENTS)):
            parent = PARENTS[child]
            joints[child, 1] += 1e-5  # gives a zero-length bone a direction
            length = compute_joint_distance(joints, child, parent)
            scale = min(max(length, limits[child - 1, 0]), limits[child - 1, 1]) / length
            for i in range(3):
                offset = joints[child, i] - joints[parent, i]
                joints[child, i] = joints[parent, i] + scale * offset
