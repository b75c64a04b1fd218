"""The input of the node's publishers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from std_msgs.msg import Header

from humannet_ros.navigation.clearing import ClearingRays
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Person, transform_people


@dataclass(frozen=True, kw_only=True, eq=False)
class FrameResult:
    """One processed frame. Data that several topics share is computed once, on first use.

    Attributes:
        perception: The pipeline's result.
        header: The image's stamp and optical frame.
        fixed_frame: Name of the target frame of `perception.fixed_from_camera`.
        current_fixed_from_camera: (4, 4) pose at exactly this stamp, in any stationary frame.
            None if TF is absent or lost, whereas `perception` then keeps the last known pose.
        lookup_robot_center: Returns the robot's (3,) center in the optical frame, or None.
        publishes_nav2_clouds: False if Nav2 must get no cloud, as when depth has stopped.
        is_newest: False if another camera has published this stamp or a later one.
    """

    perception: Perception
    header: Header
    fixed_frame: str
    current_fixed_from_camera: np.ndarray | None = None
    lookup_robot_center: Callable[[], np.ndarray | None] = lambda: None
    publishes_nav2_clouds: bool = True
    is_newest: bool = True

    @cached_property
    def clearing_rays(self) -> ClearingRays:
        return ClearingRays.from_perception(self.perception)

    @cached_property
    def header_and_people(self) -> tuple[Header, list[Person]]:
        """Header and all people, without body points, in the fixed frame once TF is seen."""
        fixed_from_camera, people = self.perception.fixed_from_camera, self.perception.all_people
        if fixed_from_camera is None:
            return self.header, people
        header = Header(stamp=self.header.stamp, frame_id=self.fixed_frame)
        without_bodies = [person.updated(body=person.body[:0]) for person in people]
        return header, transform_people(without_bodies, fixed_from_camera)
