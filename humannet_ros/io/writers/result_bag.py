"""Result bags: the node's people, events, markers, bodies, health and TF, for RViz and Foxglove."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.geometry.transforms import transform_points
from humannet_ros.io.bags.rig_frame import OPTICAL_FROM_VIEW
from humannet_ros.io.bags.writer import BagWriter
from humannet_ros.io.camera_monitor import CameraMonitor
from humannet_ros.io.writers import FrameWriter
from humannet_ros.messages.frame_names import FrameNames
from humannet_ros.messages.markers import MarkerSerializer
from humannet_ros.messages.people import (
    serialize_event,
    serialize_joint_transforms,
    serialize_person_array,
)
from humannet_ros.messages.point_cloud import serialize_body_points
from humannet_ros.messages.topic_selection import POINT_CLOUD_TYPE, TF_MESSAGE_TYPE, TF_TOPIC
from humannet_ros.structures.diagnostic import Level
from humannet_ros.structures.event import Event
from humannet_ros.structures.frame import Frame
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import PATH_TIMES, Motion, Person, transform_people

PERSON_ARRAY_TYPE = "humannet_ros/msg/PersonArray"
_EVENT_TYPE = "humannet_ros/msg/Event"
MESSAGE_DEFINITIONS = {
    _EVENT_TYPE: """
        std_msgs/Header header
        string type
        uint32 id
        geometry_msgs/Point position
    """,
    "humannet_ros/msg/Joint": """
        string name
        geometry_msgs/Pose pose
        float32 u
        float32 v
        float32 visibility
    """,
    "humannet_ros/msg/Person": """
        uint32 id
        float32 score
        bool confirmed
        bool seen
        bool velocity_valid
        string posture
        geometry_msgs/Pose box_center
        geometry_msgs/Vector3 box_size
        geometry_msgs/Point position
        geometry_msgs/Vector3 velocity
        float64[36] covariance
        geometry_msgs/Point[] path
        Joint[] joints
    """,
    PERSON_ARRAY_TYPE: """
        std_msgs/Header header
        Person[] people
    """,
}
"""The fields of `msg/`, which pip does not install. A test checks that the two agree."""
_MARKER_ARRAY_TYPE = "visualization_msgs/msg/MarkerArray"
_SPINE_JOINTS = [JOINTS.index("pelvis"), JOINTS.index("neck")]
_MARKER_LIFETIME_MARGIN = 0.5  # seconds beyond one frame period
_MAX_CLOCK_OFFSET = 1.0  # seconds beyond which a camera's stamps are moved to the common clock


@contextmanager
def open_result_bag(
    path: Path, camera_rates: Mapping[str, float], fixed_frame: str, confirm_score: float
) -> Iterator[FrameWriter]:
    """Write what a node named `humannet` would publish.

    `camera_rates` are frames per second by camera name. Unstamped frames are spaced at that rate.
    """
    fixed_frame = fixed_frame.lstrip("/")
    with BagWriter(path, fixed_frame, MESSAGE_DEFINITIONS) as bag:
        yield _ResultWriter(bag, camera_rates, fixed_frame, confirm_score).write_result


class _ResultWriter:
    def __init__(
        self,
        bag: BagWriter,
        camera_rates: Mapping[str, float],
        fixed_frame: str,
        confirm_score: float,
    ) -> None:
        self._bag, self._rate = bag, max(camera_rates.values())
        self._fixed_frame, self._confirm_score = fixed_frame, confirm_score
        self._names, self._markers = FrameNames(), MarkerSerializer()
        self._monitor, self._is_rig = CameraMonitor(camera_rates), len(camera_rates) > 1
        self._frame_count = 0
        self._first_stamp, self._first_camera_name = 0.0, ""
        self._faults = dict.fromkeys(camera_rates, "")

    def write_result(self, frame: Frame, perception: Perception) -> None:
        bag, stamp = self._bag, self._advance_clock(frame)
        header = bag.create_header(stamp, frame.frame_id)
        if frame.camera_name == self._first_camera_name:
            bag.write_static_transform(
                stamp, frame.frame_id, self._names.view_frame, OPTICAL_FROM_VIEW
            )
        pose = perception.fixed_from_camera
        if pose is None and self._is_rig:  # a disabled camera
            pose = frame.fixed_from_camera
        if self._fixed_frame == frame.frame_id:
            pose = None
        if pose is not None:
            bag.write_pose(stamp, frame.frame_id, pose)
        self._write_health(stamp, header, frame.camera_name, perception.fault)
        for event in perception.events:
            event_header = header if pose is None else bag.create_header(stamp, self._fixed_frame)
            data = serialize_event(event_header, event, pose)
            bag.write_serialized("/humannet/events", _EVENT_TYPE, stamp, data)
        # After a fault, an empty PersonArray would wrongly state that nobody is there.
        if perception.all_people or not perception.fault:
            people = [_ensure_motion(each, self._confirm_score) for each in perception.all_people]
            self._write_people(stamp, header, people, perception.events, pose)

    def _advance_clock(self, frame: Frame) -> float:
        """Return the stamp of the frame's messages."""
        stamp = self._frame_count / self._rate if frame.stamp is None else frame.stamp
        if not self._frame_count:
            self._first_stamp, self._first_camera_name = stamp, frame.camera_name
        self._frame_count += 1
        common_stamp = self._first_stamp + self._monitor.add_frame(frame)
        has_other_clock = self._is_rig and abs(stamp - common_stamp) > _MAX_CLOCK_OFFSET
        return max(common_stamp if has_other_clock else stamp, 0.0)

    def _write_health(self, stamp: float, header: Any, camera_name: str, fault: str) -> None:
        """Write the health of every frame, and a diagnostic for each fault and each recovery."""
        bag, previous_faults = self._bag, self._faults
        stalls = dict.fromkeys(self._monitor.list_stalled_cameras(), "no images")
        self._faults = faults = previous_faults | {camera_name: fault} | stalls
        healthy = bag.create_message("std_msgs/msg/Bool", data=not any(faults.values()))
        bag.write_message("/humannet/healthy", stamp, healthy)
        statuses = [
            bag.create_message(
                "diagnostic_msgs/msg/DiagnosticStatus",
                level=int(Level.ERROR if message else Level.OK),
                name=f"humannet: {name}/perception" if name else "humannet: perception",
                message=message or "ok",
                hardware_id="",
                values=[],
            )
            for name, message in faults.items()
            if message or previous_faults[name]
        ]
        if statuses:
            array = bag.create_message("diagnostic_msgs/msg/DiagnosticArray", header, statuses)
            bag.write_message("/diagnostics", stamp, array)

    def _write_people(
        self,
        stamp: float,
        header: Any,
        people: list[Person],
        events: Sequence[Event],
        fixed_from_camera: np.ndarray | None,
    ) -> None:
        """Write `people` and the markers of `events`, all given in the optical frame of `header`.

        PersonArray is in the fixed frame. With several cameras the other messages are too, because
        a TF frame must keep its parent.
        """
        bag, fixed_header, fixed_people = self._bag, header, people
        if fixed_from_camera is not None:
            fixed_header = bag.create_header(stamp, self._fixed_frame)
            fixed_people = transform_people(people, fixed_from_camera)
            if self._is_rig:
                header, people = fixed_header, fixed_people
                events = [
                    replace(event, position=transform_points(fixed_from_camera, event.position))
                    for event in events
                ]
        if people:
            transforms = serialize_joint_transforms(header, people, self._names.get_person_id)
            bag.write_serialized(TF_TOPIC, TF_MESSAGE_TYPE, stamp, transforms)
        person_array = serialize_person_array(fixed_header, fixed_people)
        lifetime = _MARKER_LIFETIME_MARGIN + 1 / self._rate
        markers = self._markers.serialize(header, people, lifetime, events)
        body_points = serialize_body_points(header, people)
        bag.write_serialized("/humannet/people", PERSON_ARRAY_TYPE, stamp, person_array)
        bag.write_serialized("/humannet/markers", _MARKER_ARRAY_TYPE, stamp, markers)
        bag.write_serialized("/humannet/bodies", POINT_CLOUD_TYPE, stamp, body_points)


def _ensure_motion(person: Person, confirm_score: float) -> Person:
    """Return `person`, with the track fields filled from one frame if it is untracked."""
    if person.motion:
        return person
    position = person.joints[_SPINE_JOINTS].mean(axis=0)
    motion = Motion(
        position=position,
        velocity=np.zeros(3),
        covariance=np.zeros((6, 6)),
        velocity_valid=False,
        path=np.tile(position, (len(PATH_TIMES), 1)),
        confirmed=person.score >= confirm_score,
        seen=True,
    )
    return replace(person, motion=motion)
