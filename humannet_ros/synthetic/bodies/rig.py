"""The simulator's 19 bones: the 16 body parts, then the neck and the two collar bones.

A pose is (19, 3, 3): each bone's frame in the world (z up). Frames follow REP-155: all are
parallel (x forward, y left) for a person standing with arms down, and limbs point along -z.
"""

import cv2
import numpy as np

from humannet_ros.jit import lazy_kernel

HIPS, CHEST, HEAD, ABDOMEN, NECK, LEFT_COLLAR, RIGHT_COLLAR = 0, 1, 2, 15, 16, 17, 18
ARMS, LEGS = (3, 9), (6, 12)
"""Index of the first bone of the left and right limb; each limb has 3 consecutive bones."""
BONE_PARENTS = np.array([-1, 15, 16, 17, 3, 4, 0, 6, 7, 18, 9, 10, 0, 12, 13, 0, 1, 1, 1])
BONE_COUNT = len(BONE_PARENTS)
_TOPOLOGICAL_ORDER = np.array([15, 1, 16, 17, 18, *range(2, 15)])
_MIRRORED_BONES = [0, 1, 2, *range(9, 15), *range(3, 9), 15, 16, 18, 17]
_FLIP_Y = np.outer([1, -1, 1], [1, -1, 1])


def make_rotation(x: float = 0.0, y: float = 0.0, z: float = 0.0) -> np.ndarray:
    """Convert a rotation vector to a (3, 3) matrix, several times faster than SciPy."""
    return cv2.Rodrigues(np.array([x, y, z], dtype=np.float64))[0]


def align_bone(frame: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Apply the smallest rotation to (3, 3) `frame` that aligns its -z axis with `direction`."""
    axis = np.cross(-frame[:, 2], direction)
    sine = np.linalg.norm(axis)
    angle = np.arctan2(sine, -frame[:, 2] @ direction)
    return make_rotation(*axis * angle / max(sine, 1e-9)) @ frame


def mirror_pose(pose: np.ndarray) -> np.ndarray:
    """Reflect `pose` in the xz plane, swapping left and right bones."""
    return pose[_MIRRORED_BONES] * _FLIP_Y


@lazy_kernel()
def skin_vertices(
    vertices: np.ndarray, pivots: np.ndarray, weights: np.ndarray, rotations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pose a body about its pelvis by linear blend skinning.

    Args:
        vertices: (V, 3) rest surface.
        pivots: (20, 3) rest position of each bone's pivot, then of the head center.
        weights: (V, 19) skinning weights.
        rotations: (19, 3, 3) from rest to posed, in the world frame.

    Returns:
        The posed vertices and pivots.
    """
    posed_pivots = np.zeros(pivots.shape)
    for index in range(len(pivots) - 1):
        is_bone = index < len(_TOPOLOGICAL_ORDER)
        child = _TOPOLOGICAL_ORDER[index] if is_bone else BONE_COUNT
        parent = BONE_PARENTS[child] if is_bone else HEAD
        for i in range(3):
            posed_pivots[child, i] = posed_pivots[parent, i]
            for j in range(3):
                posed_pivots[child, i] += rotations[parent, i, j] * (
                    pivots[child, j] - pivots[parent, j]
                )
    posed_vertices = np.zeros(vertices.shape)
    for vertex in range(len(vertices)):
        for bone in range(BONE_COUNT):
            if weights[vertex, bone] > 0:
                for i in range(3):
                    value = posed_pivots[bone, i]
                    for j in range(3):
                        value += rotations[bone, i, j] * (vertices[vertex, j] - pivots[bone, j])
                    posed_vertices[vertex, i] += weights[vertex, bone] * value
    return posed_vertices, posed_pivots


def extract_joints(pivots: np.ndarray) -> np.ndarray:
    """Convert (..., 20, 3) `pivots` to the (..., 15, 3) joints of `geometry.skeleton`."""
    joints = pivots[..., :15, :].copy()
    joints[..., CHEST, :] = pivots[..., ARMS, :].mean(axis=-2)
    joints[..., HEAD, :] = pivots[..., BONE_COUNT, :]
    return joints
