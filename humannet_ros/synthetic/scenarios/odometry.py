"""Wheel odometry, whose error grows with time, distance and rotation."""

import numpy as np
from numpy.random import Generator

from humannet_ros.geometry.transforms import invert_transform
from humannet_ros.synthetic.scenarios.agent import make_planar_pose

_SCALE_ERROR_RANGE = (0.01, 0.04)  # of distance, and of rotation
_YAW_BIAS_RANGE = (0.002, 0.01)  # rad/s
_SLIP_STDDEV = 0.01  # meters and radians after 1 m; it grows with the square root of distance


class DriftingOdometry:
    """Integrates the robot's motion with random scale errors, a yaw rate bias and wheel slip."""

    def __init__(self, rng: Generator) -> None:
        self._rng = rng
        signs = rng.choice([-1, 1], 3)
        self._distance_scale, self._yaw_scale = 1 + signs[:2] * rng.uniform(*_SCALE_ERROR_RANGE, 2)
        self._yaw_bias = signs[2] * rng.uniform(*_YAW_BIAS_RANGE)
        self._world_from_robot, self._odom_from_robot = np.eye(4), np.eye(4)

    def update_pose(self, world_from_robot: np.ndarray, elapsed: float) -> np.ndarray:
        """Return the (4, 4) odom_from_robot for the exact pose after `elapsed` more seconds."""
        motion = invert_transform(self._world_from_robot) @ world_from_robot
        translation, yaw = motion[:2, 3], np.arctan2(motion[1, 0], motion[0, 0])
        slip = self._rng.normal(0, _SLIP_STDDEV * np.linalg.norm(translation) ** 0.5, 3)
        self._world_from_robot = world_from_robot
        self._odom_from_robot = self._odom_from_robot @ make_planar_pose(
            self._distance_scale * translation + slip[:2],
            self._yaw_scale * yaw + self._yaw_bias * elapsed + slip[2],
        )
        return self._odom_from_robot
