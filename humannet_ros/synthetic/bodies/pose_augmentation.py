"""Training augmentation of poses: limb noise, a bowed head and resting hand positions."""

import numpy as np
from numpy.random import Generator

from humannet_ros.synthetic.bodies import rig
from humannet_ros.synthetic.bodies.body_bank import RestBody
from humannet_ros.synthetic.bodies.posture_sampler import set_arm

_HEAD_DOWN_FRACTION, _RESTING_HANDS_FRACTION = 0.22, 0.2  # of people
_MAX_LIMB_STDDEV = 0.16  # radians
_TORSO_DEPTH = 0.28  # meters; wrist targets scale outward for deeper torsos
# Each row has an adult's left wrist position (meters forward, left and up from the neck) and
# the elbow direction.
_RESTING_ARM_TARGETS = np.array(
    [
        [(0.07, 0.17, -0.54), (-1, 0.6, 0)],  # in a pocket
        [(0.02, 0.21, -0.42), (-0.4, 1, 0)],  # on the hip
        [(-0.16, 0.07, -0.48), (-1, 1, 0)],  # behind the back
        [(0.21, -0.07, -0.24), (0, 0.5, -1)],  # folded
        [(0.19, 0.06, -0.47), (-0.3, 1, 0)],  # clasped
        [(0.3, 0.08, -0.24), (-0.2, 0.4, -1)],  # holding a phone
        [(0.22, 0.06, -0.13), (0, 0.6, -1)],  # at the chest
        [(0.18, 0.05, 0.0), (0.3, 0.3, -1)],  # at the chin
        [(0.09, 0.14, 0.06), (1, 0.5, -1)],  # at the ear
    ]
)


def perturb_limbs(rng: Generator, pose: np.ndarray) -> None:
    """Add rotation noise to the limbs of `pose` in place, against overfitting to the clips."""
    for limb in (*rig.ARMS, *rig.LEGS):
        stddev = _MAX_LIMB_STDDEV * rng.random() * (1 if limb in rig.ARMS else 0.5)
        swing, (bend, *_) = rng.normal(0, stddev, (2, 3))
        bent = pose[limb] @ rig.make_rotation(y=bend) @ pose[limb].T
        pose[limb + 1 : limb + 3] = bent @ pose[limb + 1 : limb + 3]
        pose[limb : limb + 3] = rig.make_rotation(*swing) @ pose[limb : limb + 3]


def augment_pose(rng: Generator, rest_body: RestBody, pose: np.ndarray) -> None:
    """Perturb `pose` in place; in some samples also bow the head or rest the hands on the body."""
    perturb_limbs(rng, pose)
    if rng.random() < _HEAD_DOWN_FRACTION:
        head_pitch = rng.uniform(0.15, 0.75)
        for bone, fraction in ((rig.CHEST, 0.25), (rig.NECK, 0.8), (rig.HEAD, 1.0)):
            pose[bone] = pose[bone] @ rig.make_rotation(y=fraction * head_pitch)
    if rng.random() < _RESTING_HANDS_FRACTION:
        target = rng.choice(_RESTING_ARM_TARGETS)
        skipped_side = rng.choice([0, 1, -1], p=(0.2, 0.2, 0.6))
        forward, left, up = rest_body.vertices.T / rest_body.scale
        girth = max(np.ptp(forward[(abs(left) < 0.1) & (abs(up - 0.2) < 0.2)]) / _TORSO_DEPTH, 1)
        sizes = rest_body.scale * np.array([girth, girth**0.5, 1])
        for side, (arm, sign) in enumerate(zip(rig.ARMS, (1, -1), strict=True)):
            if side != skipped_side:
                wrist, elbow = (target + rng.normal(0, ((0.03,), (0.25,)), (2, 3))) * (1, sign, 1)
                _solve_arm_ik(rest_body, pose, arm, sizes * wrist, elbow)


def _solve_arm_ik(
    rest_body: RestBody, pose: np.ndarray, arm: int, wrist: np.ndarray, elbow: np.ndarray
) -> None:
    """Solve two-bone IK in place for position `wrist` and direction `elbow` in the chest frame."""
    upper, lower = np.linalg.norm(np.diff(rest_body.pivots[arm : arm + 3], axis=0), axis=1)
    axis = wrist - (0, rest_body.pivots[arm, 1], 0)
    distance = np.linalg.norm(axis)
    axis /= distance
    distance = np.clip(distance, 0.3 * (upper + lower), 0.99 * (upper + lower))
    pole = elbow - (elbow @ axis) * axis
    pole /= np.linalg.norm(pole)
    shoulder_angle = np.arccos((upper**2 + distance**2 - lower**2) / (2 * upper * distance))
    elbow_angle = np.arccos((distance**2 - upper**2 - lower**2) / (2 * upper * lower))
    extended_frame = np.array([-pole, np.cross(axis, pole), -axis]).T
    set_arm(pose, arm, extended_frame @ rig.make_rotation(y=shoulder_angle), elbow_angle)
