"""Posture classification from a skeleton."""

import numpy as np

from humannet_ros.geometry.vectors import add_scaled, dot, horizontal_norm_squared, subtract
from humannet_ros.jit import Float64Array1D, Float64Array2D, kernel

POSTURES = ("standing", "sitting", "crouching", "lying")
_STANDING, _SITTING, _CROUCHING, _LYING = range(len(POSTURES))


def classify_posture(joints: np.ndarray, up: np.ndarray) -> str:
    """Return one of `POSTURES` for (15, 3) joints. Bending is standing; kneeling is crouching."""
    return POSTURES[_classify_posture(joints.astype(float), up.astype(float))]


@kernel
def _classify_posture(joints: Float64Array2D, up: Float64Array1D) -> int:
    spine, bone = subtract(joints[1], joints[0]), subtract(joints[7], joints[6])
    thigh, feet = np.sqrt(dot(bone, bone)), add_scaled(joints[8], 1.0, joints[14])
    hips = (dot(joints[6], up) + dot(joints[12], up)) / 2
    knees, ankles = (dot(joints[7], up) + dot(joints[13], up)) / 2, dot(feet, up) / 2
    if dot(spine, up) ** 2 < 0.25 * dot(spine, spine) and hips - min(knees, ankles) < 0.85 * thigh:
        return _LYING
    if hips - knees > 0.6 * thigh:
        return _STANDING if knees - ankles > 0.4 * thigh else _CROUCHING
    # Without a seat, the torso must be above the feet.
    foot_offset = subtract(feet, add_scaled(joints[0], 1.0, joints[1]))  # twice the offset
    return (
        _SITTING
        if horizontal_norm_squared(foot_offset, up) / 4 > (0.45 * thigh) ** 2
        else _CROUCHING
    )
