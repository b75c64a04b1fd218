"""Part labels for a body whose patches have no fixed correspondence to body parts."""

import numpy as np

from humannet_ros.geometry.skeleton import LIMBS, PARTS, POINT_PARTS

# Extremities are assigned their points first; the chest gets the remainder.
_ASSIGNMENT_ORDER = (5, 11, 8, 14, 2, 4, 10, 7, 13, 3, 9, 6, 12, 0, 15, 1)
_POINT_COUNTS = np.bincount(POINT_PARTS)
_HANDS, _FEET = [5, 11], [8, 14]
_EXTREMITY_LENGTH = 0.3  # of hands and feet, as a fraction of the spine length


def sort_by_part(body: np.ndarray, joints: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    """Reorder the (4096, 3) `body` to match `POINT_PARTS`, giving each part its nearest points."""
    spine, limbs = joints[1] - joints[0], np.array(LIMBS)
    origins, bones = np.vstack([joints, joints[0] + 0.35 * spine]), np.zeros((len(PARTS), 3))
    bones[limbs] = joints[limbs + 1] - joints[limbs]
    bones[_HANDS] = -_EXTREMITY_LENGTH * np.linalg.norm(spine) * rotations[_HANDS, :, 2]
    bones[_FEET] = _EXTREMITY_LENGTH * np.linalg.norm(spine) * rotations[_FEET, :, 0]
    remaining, ordered = body, np.empty_like(body)
    for part in _ASSIGNMENT_ORDER:
        offsets, bone = remaining - origins[part], bones[part]
        fractions = (offsets @ bone / (bone @ bone + 1e-9)).clip(0, 1)
        distances_squared = np.square(offsets - fractions[:, None] * bone).sum(axis=1)
        count = _POINT_COUNTS[part]
        nearest, remaining = np.split(remaining[distances_squared.argpartition(count - 1)], [count])
        ordered[part == POINT_PARTS] = nearest
    return ordered
