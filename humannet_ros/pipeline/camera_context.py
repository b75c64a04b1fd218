"""The state that persists between the frames of one camera."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from humannet_ros.pipeline.color_roll import ColorRollEstimator
from humannet_ros.pipeline.health import HealthLimits, ImageHealthCheck
from humannet_ros.pipeline.setup_search import SetupSearch
from humannet_ros.pipeline.validation import ValidatedFrame
from humannet_ros.structures.perception import Perception
from humannet_ros.tracking.sensor_state import SensorState

if TYPE_CHECKING:
    from humannet_ros.color.estimator import ColorEstimator


@dataclass(eq=False)
class CameraContext:
    """Everything that belongs to one camera. Only the networks and the tracker are shared.

    Attributes:
        sensor_state: Its time, pose, floor, free space and occlusion.
        health: Its image checks.
        setup: The search for its depth unit and roll.
        color_roll: Its roll, if it has neither depth nor TF.
        color_estimator: Holds its 2D tracks; None until its first color image.
        pose_up: (3,) up vector of its last pose.
        depth_up: (3,) up vector of its last depth image.
    """

    sensor_state: SensorState
    health: ImageHealthCheck = field(default_factory=ImageHealthCheck)
    setup: SetupSearch = field(default_factory=SetupSearch)
    color_roll: ColorRollEstimator = field(default_factory=ColorRollEstimator)
    color_estimator: "ColorEstimator | None" = None
    pose_up: np.ndarray | None = None
    depth_up: np.ndarray | None = None

    def fill_missing_up(self, frame: ValidatedFrame) -> ValidatedFrame:
        """Give a stamped frame without `up` the last one known: the mount outlasts its TF."""
        if frame.stamp is None:
            return frame
        if frame.fixed_from_camera is not None:
            self.pose_up = frame.up
        if frame.up is not None:
            return frame
        return replace(frame, up=self.pose_up, quarter_turns=self.setup.quarter_turns)

    def check_health(
        self, frame: ValidatedFrame, perception: Perception, limits: HealthLimits
    ) -> str:
        """Return the fault of the image that people are ranged from: depth if any, else color."""
        if perception.depth is not None:
            return self.health.check_depth(perception.depth, frame.stamp, limits)
        assert frame.color is not None
        return self.health.check_color(frame.color.image, frame.stamp, limits)
