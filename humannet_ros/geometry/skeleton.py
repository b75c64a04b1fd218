"""The 15 joints and the 16 body parts. Left and right are the person's own."""

import numpy as np

_LIMB_JOINTS = ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
_LIMB_PARTS = ("upper_arm", "forearm", "hand", "thigh", "shin", "foot")
_SIDES = ("left", "right")

JOINTS = ("pelvis", "neck", "head", *(f"{s}_{j}" for s in _SIDES for j in _LIMB_JOINTS))
PARENTS = (-1, 0, 1, 1, 3, 4, 0, 6, 7, 1, 9, 10, 0, 12, 13)
"""Each joint's parent in REP-155's tree; the pelvis is the root."""
BONES = tuple((parent, child) for child, parent in enumerate(PARENTS) if parent >= 0)
MIRRORED = (0, 1, 2, *range(9, 15), *range(3, 9))
"""Index of each joint's counterpart on the other side."""
TORSO = [0, 1, 3, 6, 9, 12]
"""Indices of the pelvis, neck, shoulders and hips; a list, so that it indexes one array axis."""

PARTS = ("hips", "chest", "head", *(f"{s}_{p}" for s in _SIDES for p in _LIMB_PARTS), "abdomen")
"""Part i rotates with joint i; the abdomen has no joint of its own."""
LIMBS = (3, 4, 6, 7, 9, 10, 12, 13)
"""Parts that run from their own joint to the next joint in `JOINTS`."""

PATCHES, PATCH_POINTS = 16, 256
BODY_POINTS = PATCHES * PATCH_POINTS
POINT_PARTS = np.repeat(
    np.array([2, 1, 15, 0, *range(3, 15)], np.uint8),
    [376, 576, 365, 200, 164, 121, 72, 441, 348, 149, 161, 117, 70, 441, 352, 143],
)
"""(4096,) each body point's part. The points are spaced uniformly, so large parts have more."""
POINT_PARTS.flags.writeable = False


def prepend_midpoints(joints: np.ndarray) -> np.ndarray:
    """Prepend the pelvis and neck to the other 13 joints, which lie along the first axis."""
    return np.concatenate([(joints[[4, 1]] + joints[[10, 7]]) / 2, joints])
