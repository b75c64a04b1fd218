"""Serializers for vision_msgs and people_msgs, which may not be installed."""

from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

import numpy as np
from std_msgs.msg import Header

from humannet_ros.messages.cdr_writer import CdrWriter
from humannet_ros.messages.frame_names import FrameNames
from humannet_ros.messages.people import get_motion
from humannet_ros.navigation.obstacles import select_confirmed_people
from humannet_ros.structures.person import Person

_ORIENTATION_VARIANCE = 0.3**2  # rad^2; nominal, because no filter estimates it


def import_optional_messages(package: str) -> ModuleType | None:
    """Return the module `package.msg`, or None if the package is not installed."""
    try:
        return import_module(f"{package}.msg")
    except ImportError:
        return None


def serialize_detections(header: Header, people: Sequence[Person], names: FrameNames) -> bytes:
    """Serialize all people as a vision_msgs 4 Detection3DArray."""
    writer, covariance = CdrWriter(header), _ORIENTATION_VARIANCE * np.eye(6)
    writer.write("I", len(people))
    for person in people:
        box_pose = *person.box.center.tolist(), *person.box.orientation.tolist()
        covariance[:3, :3] = get_motion(person).covariance[:3, :3]
        writer.write_header(header)
        writer.write("I", 1)  # one hypothesis
        writer.write_string("person")
        writer.write("d7d36d", person.score, *box_pose, *covariance.ravel().tolist())
        writer.write("7d3d", *box_pose, *person.box.size.tolist())
        writer.write_string(names.get_person_id(person.id))
    return bytes(writer)


def serialize_social_people(header: Header, people: Sequence[Person], names: FrameNames) -> bytes:
    """Serialize a people_msgs People. Social costmap layers plan by it: confirmed people only."""
    writer, confirmed_people = CdrWriter(header), select_confirmed_people(people)
    writer.write("I", len(confirmed_people))
    for person, motion in confirmed_people:
        writer.write_string(names.get_person_id(person.id))
        writer.write("7d", *motion.position.tolist(), *motion.velocity.tolist(), person.score)
        for tag in ("posture", person.posture):  # tagnames, then tags
            writer.write("I", 1)
            writer.write_string(tag)
    return bytes(writer)
