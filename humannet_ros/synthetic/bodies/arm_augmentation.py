"""Training augmentation of hand shape and arm length.

All hands in the body bank are flat with spread fingers, and its arms are short. Without this
augmentation a network mistakes a fist for the tip of an open hand, and predicts the wrist
halfway up the forearm.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from humannet_ros.synthetic.bodies import rig
from humannet_ros.synthetic.bodies.body_bank import BodyBank, RestBody

_MEAN_LENGTH_FACTORS = (1.05, 1.07)  # upper arm, forearm
_PALM_LENGTH, _FINGER_LENGTH = 0.06, 0.115  # meters, for an adult
_CURL_ANGLES = (0.1, 0.6, 1.9, 3.2, 4.2)  # radians from palm to fingertips, flat to fist
_CURL_QUANTILES = (0.0, 0.2, 0.55, 0.75, 1.0)  # cumulative probability of each angle


def augment_arms(rng: Generator, bank: BodyBank, rest_body: RestBody) -> RestBody:
    """Return `rest_body` with randomly curled fingers and lengthened arms."""
    vertices, pivots, scale = rest_body.vertices.copy(), rest_body.pivots.copy(), rest_body.scale
    elongations = rng.normal(_MEAN_LENGTH_FACTORS, 0.045)[:, None] - 1
    curl_angles = np.interp(rng.random(2), _CURL_QUANTILES, _CURL_ANGLES)
    curl_angles[1] = curl_angles[
        rng.integers(2)
    ]  # half of the samples use one angle for both hands
    for arm, curl_angle, palm_sign in zip(rig.ARMS, curl_angles, (-1, 1), strict=True):
        hand = arm + 2
        hand_indices = np.flatnonzero(bank.weights[:, hand] > 0.5)
        axes = bank.frames[hand] * (1, palm_sign, -1)
        local = (vertices[hand_indices] - pivots[hand]) @ axes / scale
        vertices[hand_indices] = pivots[hand] + scale * _curl_fingers(local, curl_angle) @ axes.T

        starts, bones = pivots[arm:hand], pivots[arm + 1 : hand + 1] - pivots[arm:hand]
        bone_fractions = (vertices @ bones.T - (starts * bones).sum(axis=1)) / (bones * bones).sum(
            axis=1
        )
        arm_weights = bank.weights[:, arm : hand + 1] @ np.ones((3, 1))
        vertices += (arm_weights * bone_fractions.clip(0, 1)) @ (elongations * bones)
        pivots[arm + 1 : hand + 1] += np.cumsum(elongations * bones, axis=0)
    return replace(rest_body, vertices=vertices, pivots=pivots)


def _curl_fingers(points: np.ndarray, curl_angle: float) -> np.ndarray:
    """Bend (N, 3) hand points by `curl_angle`; axes are lateral, palm normal and distal."""
    lateral, normal, distal = points.T
    radius, finger_offset = _FINGER_LENGTH / curl_angle, np.maximum(distal - _PALM_LENGTH, 0)
    axis_distance = np.maximum(radius - normal, 0)  # from the curl axis
    angle = finger_offset / radius
    return np.column_stack(
        [
            lateral * (1 - 0.3 * min(curl_angle, 1)),
            normal + axis_distance * (1 - np.cos(angle)),
            distal - finger_offset + axis_distance * np.sin(angle),
        ]
    )
