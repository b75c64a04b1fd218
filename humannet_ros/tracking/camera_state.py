"""The time and camera pose of one frame."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from humannet_ros.geometry.transforms import invert_transform
from humannet_ros.structures.frame import FALLBACK_FRAME_INTERVAL


@dataclass(frozen=True)
class CameraState:
    """The time and camera pose of one frame.

    Attributes:
        stamp: Seconds on the tracker's clock; strictly increasing for each camera.
        fixed_from_camera: (4, 4) pose of the optical frame in the tracking frame.
        up: (3,) unit vector in the optical frame.
        is_current: False if the pose is only the last known one, or `stamp` is extrapolated.
            Velocities are then invalid.
        is_world_fixed: `is_current`, and the tracking frame is a real fixed frame (`odom`), not
            the optical frame of a camera without a pose.
        name: Unique among the cameras of one tracker.
        velocity: (3,) of the camera in the fixed frame, m/s; zero unless `is_world_fixed`.
        interval: Seconds since this camera's previous frame.
        timeout: Seconds after which its next frame is overdue.
    """

    stamp: float
    fixed_from_camera: np.ndarray
    up: np.ndarray
    is_current: bool = False
    is_world_fixed: bool = False
    name: str = ""
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(3))
    interval: float = FALLBACK_FRAME_INTERVAL
    timeout: float = 0.0

    @property
    def origin(self) -> np.ndarray:
        """(3,) camera position in the fixed frame, meters."""
        return self.fixed_from_camera[:3, 3]

    @cached_property
    def camera_from_fixed(self) -> np.ndarray:
        """(4, 4) inverse of `fixed_from_camera`."""
        return invert_transform(self.fixed_from_camera)

    @cached_property
    def fixed_up(self) -> np.ndarray:
        """(3,) `up` in the fixed frame."""
        return self.fixed_from_camera[:3, :3] @ self.up

    @cached_property
    def horizontal_projection(self) -> np.ndarray:
        """(3, 3) matrix M: `v @ M` is fixed-frame `v`'s horizontal part, in the optical frame."""
        return self.fixed_from_camera[:3, :3] - self.fixed_up[:, None] * self.up
