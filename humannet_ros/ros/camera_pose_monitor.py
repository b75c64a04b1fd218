"""Looks up the camera's pose for each frame, and checks TF against the measured floor."""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from humannet_ros.geometry.transform_buffer import TransformError
from humannet_ros.ros.parameters import NodeConfig
from humannet_ros.ros.subscribers.transform_listener import TransformListener
from humannet_ros.structures.diagnostic import Diagnostic, Level
from humannet_ros.structures.perception import Perception


@dataclass(frozen=True)
class MountTolerances:
    """Tuned limits of the disagreement between TF and the image."""

    frame_count: int = 30  # recent frames, of which the majority must show a problem
    max_floor_tilt: float = math.radians(10)  # rad
    max_floor_offset: float = 0.3  # m from the fixed frame's z = 0, which is often at an axle


_TOLERANCES = MountTolerances()
_NO_DEPTH_FLOOR_KNOWN = "no depth; the floor is the last one measured, or else at camera_height"
_NO_DEPTH_FLOOR_UNKNOWN = (
    "no depth, so ranges are derived from person_height; set camera_height to improve them"
)


class PoseLookup(NamedTuple):
    """The result of one TF lookup.

    Attributes:
        fixed_from_camera: (4, 4) pose at the image's stamp, or None.
        up: (3,) up vector in the optical frame, if TF gives only that.
        error: Why TF gave no pose; empty if it did, or if `fixed_frame` is empty.
    """

    fixed_from_camera: np.ndarray | None
    up: np.ndarray | None
    error: str


class CameraPoseMonitor:
    """Used on the worker thread; any thread may read `statuses`.

    Attributes:
        fixed_frame: The frame that people are tracked in; empty for a stationary camera.
        statuses: The diagnostics `tf` and `floor`, after the first `update_statuses`.
    """

    def __init__(self, transform_listener: TransformListener, config: NodeConfig) -> None:
        self._listener = transform_listener
        self.fixed_frame = config.fixed_frame.lstrip("/")
        self._robot_frame = config.robot_frame.lstrip("/")
        self._floor_problems: deque[str] = deque(maxlen=_TOLERANCES.frame_count)
        self._up_disputes: deque[bool] = deque(maxlen=_TOLERANCES.frame_count)
        self.statuses: dict[str, Diagnostic] = {}

    def lookup_pose(self, optical_frame: str, stamp: float, timeout: float) -> PoseLookup:
        """Look up the camera at `stamp`, waiting up to `timeout` seconds for late TF."""
        error = ""
        if self.fixed_frame:
            try:
                pose = self._listener.lookup(
                    self.fixed_frame, optical_frame, stamp, timeout=timeout
                )
            except TransformError as transform_error:
                error = str(transform_error)
            else:
                return PoseLookup(pose, None, "")
        return PoseLookup(None, self._listener.lookup_up(optical_frame), error)

    def lookup_robot_center(self, optical_frame: str) -> np.ndarray | None:
        """Return the (3,) origin of `robot_frame` in `optical_frame`, or None without TF."""
        transform = self.lookup_latest(optical_frame, self._robot_frame)
        return None if transform is None else transform[:3, 3]

    def lookup_latest(self, target: str, source: str) -> np.ndarray | None:
        """Return the latest (4, 4) target_from_source, or None without TF."""
        try:
            return self._listener.lookup(target, source, None)
        except TransformError:
            return None

    def update_statuses(self, perception: Perception, pose: PoseLookup, optical_frame: str) -> None:
        """Check a frame's result against the `pose` that it was computed with."""
        self._up_disputes.append(perception.up_disputed)
        floor = perception.floor
        if perception.depth is None:
            problem, summary = "", _NO_DEPTH_FLOOR_KNOWN if floor else _NO_DEPTH_FLOOR_UNKNOWN
        else:
            self._floor_problems.append(self._check_floor(perception, pose))
            problem = max(dict.fromkeys(self._floor_problems), key=self._floor_problems.count)
            summary = "floor in view"
        values = {"camera_height_m": f"{floor.height:.2f}"} if floor else {}
        self.statuses = {
            "tf": self._check_tf(perception, pose, optical_frame),
            "floor": Diagnostic(Level.WARNING if problem else Level.OK, problem or summary, values),
        }

    def _check_tf(self, perception: Perception, pose: PoseLookup, optical_frame: str) -> Diagnostic:
        if sum(self._up_disputes) > _TOLERANCES.frame_count / 2:
            return Diagnostic(
                Level.ERROR,
                f"the image contradicts TF about the up direction in {optical_frame}. If that is "
                "an x-forward link, set optical_frame; otherwise correct the camera's mount in TF",
            )
        if pose.error and perception.fixed_from_camera is not None:
            return Diagnostic(
                Level.ERROR,
                f"TF is lost, so positions in {self.fixed_frame} use the last known pose "
                f"and velocities are invalid: {pose.error}",
            )
        if pose.error:
            return Diagnostic(
                Level.WARNING,
                f"people are in the camera's frame {optical_frame}, change detection is off, and "
                f'velocities are relative to the camera (set fixed_frame to "" if it is '
                f"stationary, or tf_namespace if the robot publishes TF in a namespace): "
                f"{pose.error}",
            )
        return Diagnostic(Level.OK, f"tracking in {self.fixed_frame or optical_frame}")

    def _check_floor(self, perception: Perception, pose: PoseLookup) -> str:
        floor, fixed_from_camera = perception.floor, pose.fixed_from_camera
        if floor is None:
            return (
                "no floor is in view, so the camera's mount cannot be checked, and only walls "
                "can clear a costmap; people are still detected. Tilt the camera down"
            )
        if fixed_from_camera is None:
            return ""
        if floor.up @ fixed_from_camera[2, :3] < math.cos(_TOLERANCES.max_floor_tilt):
            return f"the floor is tilted in {self.fixed_frame}; correct the camera's mount in TF"
        if abs(fixed_from_camera[2, 3] - floor.height) > _TOLERANCES.max_floor_offset:
            return (
                f"the floor is not at height 0 in {self.fixed_frame}, so Nav2's height limits "
                "will discard points of people; correct the camera's height in TF"
            )
        return ""
