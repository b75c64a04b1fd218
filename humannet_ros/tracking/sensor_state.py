"""The tracking state that persists between one camera's frames."""

from dataclasses import dataclass, replace

import numpy as np

from humannet_ros.config import Config
from humannet_ros.geometry.floor import Floor, fit_floor, get_configured_floor
from humannet_ros.structures.frame import DEFAULT_FRAME_ID
from humannet_ros.structures.perception import Perception
from humannet_ros.tracking.camera_state import CameraState
from humannet_ros.tracking.depth_evidence import DepthEvidence
from humannet_ros.tracking.reporting import TrackReport
from humannet_ros.tracking.tracker import Tracker


@dataclass(frozen=True)
class SensorParameters:
    """Tuned values of `SensorState`."""

    floor_fit_interval: float = 0.5  # s
    max_depth_delay: float = 3.0  # s by which DDS may deliver a large image late
    camera_velocity_gain: float = 0.3  # per frame


_PARAMETERS = SensorParameters()


class SensorState:
    """Holds one camera's time, pose, floor and depth evidence, and feeds its frames to a tracker.

    Tracking is in the optical frame until the first pose is given, then in the fixed frame.

    Args:
        tracker: Shared by all cameras of a robot. Defaults to a new `Tracker`.
        name: Unique among the cameras of `tracker`.
    """

    def __init__(self, tracker: Tracker | None = None, name: str = "") -> None:
        self._tracker, self._name = tracker or Tracker(), name
        self._evidence = DepthEvidence()
        self._camera: CameraState | None = None  # of the last tracked frame
        self._report = TrackReport([], [])  # of that frame
        self._fixed_from_camera: np.ndarray | None = None  # of that frame
        self._last_stamp = self._last_depth_stamp = -np.inf
        self._floor: Floor | None = None  # the result of the latest fit
        self._next_floor_fit = -np.inf  # on the tracker's clock
        self._last_valid_floor: tuple[Floor, np.ndarray | None] | None = None  # with the pose's up

    def is_late(self, perception: Perception, stamp: float) -> bool:
        """Return whether `perception` has depth that arrived after newer color-only frames.

        This is not a time jump, in which the depth stamps themselves decrease.
        """
        earliest = max(self._last_depth_stamp, self._last_stamp - _PARAMETERS.max_depth_delay)
        return perception.depth is not None and earliest < stamp < self._last_stamp

    def get_floor(self, config: Config, up: np.ndarray | None) -> Floor | None:
        """Return the last fitted floor, or else the one that `config.camera_height` implies.

        Args:
            config: Provides `camera_height`.
            up: (3,) unit vector in the current optical frame, if known.
        """
        if self._last_valid_floor is None:
            return get_configured_floor(config.camera_height, up)
        floor, up_at_fit = self._last_valid_floor
        if up is None or up_at_fit is None:
            return floor
        normal = floor.up + up - up_at_fit  # the camera may have tilted since the fit
        return Floor(normal / np.linalg.norm(normal), floor.height)

    def track_frame(
        self,
        perception: Perception,
        stamp: float,
        fixed_from_camera: np.ndarray | None,
        config: Config,
        frame_id: str = DEFAULT_FRAME_ID,
    ) -> Perception:
        """Return `perception` with the tracked people, the `floor` and the pose that was used.

        Raises:
            SetupError: Nothing relates this camera, whose TF name is `frame_id`, to the others.
        """
        if fixed_from_camera is None:
            self._tracker.poses.check_connected(self._name, frame_id)
        is_late, floor = self.is_late(perception, stamp), None
        if perception.depth is not None:
            self._last_depth_stamp = stamp
        if not is_late:
            self._last_stamp = stamp
            camera = self._update_camera(perception, stamp, fixed_from_camera, frame_id)
            floor = self._update_floor(perception, camera.stamp, config)
            self._evidence.set_frame(perception, camera)
            self._report = self._tracker.update(perception, camera, self._evidence, config)
        result = replace(
            perception,
            people=self._report.people,
            other_people=self._report.other_people,
            id_changes=self._tracker.pop_id_changes(),
            camera_name=self._name,
            floor=floor,
            fixed_from_camera=self._fixed_from_camera,
            late=is_late,
        )
        if is_late:
            return result
        events = self._tracker.events.update(
            result, camera, stamp, floor or self.get_floor(config, perception.up)
        )
        return replace(result, events=events) if events else result

    def _update_camera(
        self, perception: Perception, stamp: float, given_pose: np.ndarray | None, frame_id: str
    ) -> CameraState:
        """Advance the time and the pose, and apply their discontinuities to the tracks."""
        tracker, name = self._tracker, self._name
        clock = tracker.clock.advance(name, stamp)
        if clock.is_restart:
            if not tracker.clear_tracks(keep_held=True):
                self._evidence = DepthEvidence()
            # Odometry may have restarted too, so held tracks stay fixed relative to the camera.
            tracker.poses.invalidate(name)
            self._next_floor_fit = -np.inf
        if clock.resets_velocities:
            tracker.change_frame(np.eye(4))
        step = tracker.poses.update(name, frame_id, given_pose, tracker.clock.list_active_cameras())
        if step.drops_tracks:
            tracker.clear_tracks(keep_held=False)
        if step.new_from_old is not None:
            tracker.change_frame(step.new_from_old)

        pose = self._fixed_from_camera = step.fixed_from_camera
        is_world_fixed = clock.is_measured and given_pose is not None
        previous, velocity = self._camera, np.zeros(3)
        if is_world_fixed and pose is not None and previous and previous.is_world_fixed:
            measured = (pose[:3, 3] - previous.origin) / (clock.time - previous.stamp)
            gain = _PARAMETERS.camera_velocity_gain
            velocity = previous.velocity + gain * (measured - previous.velocity)
        self._camera = CameraState(
            stamp=clock.time,
            fixed_from_camera=np.eye(4) if pose is None else pose,
            up=perception.up,
            is_current=is_world_fixed or (clock.is_measured and pose is None),
            is_world_fixed=is_world_fixed,
            name=name,
            velocity=velocity,
            interval=clock.interval,
            timeout=clock.timeout,
        )
        return self._camera

    def _update_floor(self, perception: Perception, time: float, config: Config) -> Floor | None:
        """Refit the floor if that is due, and return the floor to report with `perception`."""
        if perception.depth is None:
            return self.get_floor(config, perception.up)
        if time >= self._next_floor_fit:
            self._floor = fit_floor(perception.depth, perception.camera, perception.up)
            self._next_floor_fit = time + _PARAMETERS.floor_fit_interval
            if self._floor:
                pose = self._fixed_from_camera
                self._last_valid_floor = self._floor, None if pose is None else pose[2, :3]
        return self._floor
