"""The pipeline's result for one frame."""

from dataclasses import dataclass, field

import numpy as np

from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.floor import Floor
from humannet_ros.structures.event import Event, IdChange
from humannet_ros.structures.person import Person


@dataclass(frozen=True, kw_only=True, eq=False)
class Perception:
    """One frame's people and scene geometry. Vectors are in the optical frame.

    Attributes:
        people: This camera's detected people by descending score, then the tracked people whom it
            saw last and who are briefly unseen.
        other_people: The tracked people whom only other cameras see, or saw last.
        events: What has happened since the previous frame of any camera.
        id_changes: The ids that this frame allocated or replaced, in order.
        camera_name: `Frame.camera_name`.
        depth: The networks' input: undistorted float32 meters, 0 where invalid.
            None if the frame had no depth.
        camera: Intrinsics of `depth`, or of the color image in a frame without depth.
        up: (3,) unit vector: the given one, or else an estimate.
        up_disputed: The image contradicts the given up vector, which is therefore not used.
        floor: None if it is not in view, or if the frame had no stamp.
        fixed_from_camera: (4, 4) pose used for tracking: the given one, or else the last one
            given. None if there has never been one; tracking is then in the optical frame.
        color: The networks' input: undistorted uint8 RGB. None if color was not used.
        color_camera: Intrinsics of `color`.
        color_from_camera: (4, 4) transform to the color camera; None if it is the same frame.
        late: The depth is older than color-only frames that were already processed.
            `people` repeats their result.
        stages: Names of the networks and stages that ran on this frame.
        fault: Why the camera may have missed people, such as a covered lens; empty if it is
            healthy. While it is set, an empty `people` does not mean that nobody is there.
    """

    people: list[Person]
    other_people: list[Person] = field(default_factory=list)
    events: tuple[Event, ...] = ()
    id_changes: tuple[IdChange, ...] = ()
    camera_name: str = ""
    depth: np.ndarray | None
    camera: Camera
    up: np.ndarray
    up_disputed: bool = False
    floor: Floor | None = None
    fixed_from_camera: np.ndarray | None = None
    color: np.ndarray | None = None
    color_camera: Camera | None = None
    color_from_camera: np.ndarray | None = None
    late: bool = False
    stages: frozenset[str] = frozenset()
    fault: str = ""

    @property
    def all_people(self) -> list[Person]:
        """Everybody whom the robot tracks, once each: `people`, then `other_people`."""
        return self.people + self.other_people
