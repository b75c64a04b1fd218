"""The pose of each camera in the one tracking frame, also while its TF is missing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from humannet_ros.errors import SetupError
from humannet_ros.geometry.transforms import invert_transform


class PoseStep(NamedTuple):
    """The pose of one frame.

    Attributes:
        fixed_from_camera: (4, 4); None if the camera has never had a pose. Its optical frame is
            then the tracking frame.
        new_from_old: (4, 4) transform that the tracks need because the tracking frame has changed.
        drops_tracks: The tracks are in the optical frame of another camera, which has no pose.
    """

    fixed_from_camera: np.ndarray | None
    new_from_old: np.ndarray | None = None
    drops_tracks: bool = False


@dataclass
class _LastPose:
    """One camera's last pose.

    Attributes:
        frame_id: TF name of its optical frame.
        pose: (4, 4) `fixed_from_camera` of its last frame.
        is_given: That pose came with the frame.
        last_given: The poses of all cameras, by name, when this one's was last given.
    """

    frame_id: str
    pose: np.ndarray | None = None
    is_given: bool = False
    last_given: dict[str, np.ndarray] = field(default_factory=dict)


class RigPoses:
    """Keeps all cameras in one frame. A camera that loses its pose moves with the others."""

    def __init__(self) -> None:
        self._cameras: dict[str, _LastPose] = {}

    def check_connected(self, name: str, frame_id: str) -> None:
        """Raise `SetupError` if camera `name` has never had a pose, and is not the only camera."""
        camera = self._cameras.get(name)
        if camera and camera.pose is not None:
            return
        for other_name, other in self._cameras.items():
            if other_name != name:
                raise SetupError(
                    f"no transform between frame {frame_id!r} of camera {name!r} and frame "
                    f"{other.frame_id!r} of camera {other_name!r}: several cameras each need a "
                    "pose in one fixed frame. Publish TF between them, or pass fixed_from_camera"
                )

    def invalidate(self, name: str) -> None:
        """Treat the next pose of camera `name` as the first after a loss."""
        if camera := self._cameras.get(name):
            camera.is_given = False

    def update(
        self, name: str, frame_id: str, pose: np.ndarray | None, active_names: Sequence[str]
    ) -> PoseStep:
        """Add a frame of camera `name`. `active_names` are the cameras that deliver frames."""
        is_new = name not in self._cameras
        camera = self._cameras.setdefault(name, _LastPose(frame_id))
        camera.frame_id = frame_id
        given_poses = {
            other_name: other.pose
            for other_name, other in self._cameras.items()
            if other is not camera
            and other.is_given
            and other.pose is not None
            and other_name in active_names
        }
        if pose is None:
            camera.is_given = False
            if peers := [peer for peer in given_poses if peer in camera.last_given]:
                peer_motion = given_poses[peers[0]] @ invert_transform(camera.last_given[peers[0]])
                camera.pose = peer_motion @ camera.last_given[name]
            return PoseStep(camera.pose)

        new_from_old = None
        if not (is_new or camera.is_given or given_poses):
            new_from_old = pose if camera.pose is None else pose @ invert_transform(camera.pose)
        camera.pose, camera.is_given, camera.last_given = pose, True, given_poses | {name: pose}
        unposed = [other for other, state in self._cameras.items() if state.pose is None]
        for other_name in unposed:
            del self._cameras[other_name]
        return PoseStep(pose, new_from_old, drops_tracks=bool(unposed))
