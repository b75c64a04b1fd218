"""Serializers of people as PersonArray, as PoseArray, and as TF frames with REP-155 names."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from humannet_ros.geometry.skeleton import JOINTS, PARENTS
from humannet_ros.geometry.transforms import transform_points
from humannet_ros.geometry.vectors import load_vector, store_vector, subtract
from humannet_ros.jit import Float64Array3D, jitable, kernel
from humannet_ros.messages.cdr_writer import CdrWriter, Header, encode_strings
from humannet_ros.structures.event import Event
from humannet_ros.structures.person import Motion, Person

JOINT_FRAMES = tuple(
    {"pelvis": "body", "neck": "torso"}.get(joint, joint).replace("left", "l").replace("right", "r")
    for joint in JOINTS
)
"""The REP-155 frame name of each of `JOINTS`, without the id suffix."""
OPTICAL_FROM_VIEW = (0.5, -0.5, 0.5, 0.5)
"""The xyzw rotation of a frame at the camera origin with x forward and z up."""
_JOINT_NAME_LAYOUTS, *_JOINT_NAME_COLUMNS = encode_strings(*JOINTS)
_JOINTS_LAYOUT = "".join(f"{name_layout}7d3f" for name_layout in _JOINT_NAME_LAYOUTS)


def serialize_person_array(header: Header, people: Sequence[Person]) -> bytes:
    """Serialize tracked people as a PersonArray."""
    writer = CdrWriter(header)
    writer.write("I", len(people))
    for person in people:
        _write_person(writer, person)
    return bytes(writer)


def serialize_pose_array(header: Header, people: Sequence[Person]) -> bytes:
    """Serialize tracked people as a PoseArray: at the torso, with x forward and z up."""
    writer = CdrWriter(header)
    writer.write("I", len(people))
    for person in people:
        writer.write("7d", *get_motion(person).position.tolist(), *person.box.orientation.tolist())
    return bytes(writer)


def get_motion(person: Person) -> Motion:
    """Return `person.motion` of a tracked person, for whom it is never None."""
    assert person.motion is not None
    return person.motion


def serialize_joint_transforms(
    header: Header, people: Sequence[Person], get_suffix: Callable[[int], str]
) -> bytes:
    """Serialize a TFMessage with 15 frames per person, rooted at `body_<get_suffix(id)>`."""
    writer, stamp, joint_count = CdrWriter(), header.stamp, len(JOINTS)
    stamp_columns = [stamp.sec] * joint_count, [stamp.nanosec] * joint_count
    writer.write("I", len(people) * joint_count)
    joints = np.array([p.joints for p in people], float).reshape(-1, joint_count, 3)
    orientations = np.array([p.orientations for p in people], float).reshape(-1, joint_count, 4)
    transforms = _compute_local_transforms(joints, orientations).tolist()
    for person, transform_columns in zip(people, transforms, strict=True):
        layout, name_columns = _encode_frame_names(header.frame_id, get_suffix(person.id))
        writer.write_records(layout, *stamp_columns, *name_columns, *transform_columns)
    return bytes(writer)


@lru_cache(128)
def _encode_frame_names(optical_frame: str, suffix: str) -> tuple[str, list[Sequence[Any]]]:
    """Return the struct layout of a person's 15 transforms, and the columns of the frame names."""
    # The optical frame is last, where the root's parent index of -1 selects it.
    names = [*(f"{name}_{suffix}" for name in JOINT_FRAMES), optical_frame]
    parents = encode_strings(*(names[parent] for parent in PARENTS))
    children = encode_strings(*names[:-1])
    layout = "".join(f"iI{a}{b}7d" for a, b in zip(parents[0], children[0], strict=True))
    return layout, [*parents[1:], *children[1:]]


def _write_person(writer: CdrWriter, person: Person) -> None:
    box, motion = person.box, get_motion(person)
    flags = motion.confirmed, motion.seen, motion.velocity_valid
    writer.write("If3?", person.id, person.score, *flags)
    writer.write_string(person.posture)
    vectors = box.center, box.orientation, box.size, motion.position, motion.velocity
    writer.write("52d", *np.concatenate([*vectors, motion.covariance.ravel()]).tolist())
    writer.write_rows("d", motion.path)
    writer.write("I", len(JOINTS))
    joint_fields = (person.joints, person.orientations, person.pixels, person.visibility[:, None])
    joint_columns = np.concatenate(joint_fields, axis=1).T.tolist()
    writer.write_records(_JOINTS_LAYOUT, *_JOINT_NAME_COLUMNS, *joint_columns)


@jitable
def _multiply_quaternions(a: Any, b: Any) -> tuple[float, float, float, float]:
    """Return the Hamilton product of two xyzw quaternions."""
    return (
        a[3] * b[0] + a[0] * b[3] + a[1] * b[2] - a[2] * b[1],
        a[3] * b[1] + a[1] * b[3] + a[2] * b[0] - a[0] * b[2],
        a[3] * b[2] + a[2] * b[3] + a[0] * b[1] - a[1] * b[0],
        a[3] * b[3] - a[0] * b[0] - a[1] * b[1] - a[2] * b[2],
    )


@kernel
def _compute_local_transforms(joints: Float64Array3D, orientations: Float64Array3D) -> np.ndarray:
    """Return (people, 7, 15) translations and xyzw rotations, each in the parent joint's frame."""
    transforms = np.empty((len(joints), 7, len(PARENTS)))
    for person, joint in np.ndindex(joints.shape[:2]):
        transform, parent = transforms[person, :, joint], PARENTS[joint]
        offset = load_vector(joints[person, joint])
        x, y, z, w = 0.0, 0.0, 0.0, 1.0  # the root's parent is the optical frame
        if parent >= 0:
            offset = subtract(offset, joints[person, parent])
            x, y, z, w = orientations[person, parent]
        inverse = (-x, -y, -z, w)
        half_rotated = _multiply_quaternions(inverse, (*offset, 0.0))
        store_vector(transform, _multiply_quaternions(half_rotated, (x, y, z, w)))
        rotation = _multiply_quaternions(inverse, orientations[person, joint])
        transform[3], transform[4], transform[5], transform[6] = rotation
    return transforms


def serialize_event(header: Header, event: Event, fixed_from_camera: np.ndarray | None) -> bytes:
    """Serialize a humannet_ros/Event; with a (4, 4) pose, `header` names the fixed frame."""
    position = event.position
    if fixed_from_camera is not None:
        position = transform_points(fixed_from_camera, position)
    writer = CdrWriter(header)
    writer.write_string(event.type)
    writer.write("I", event.person_id)
    writer.write("3d", *position.tolist())
    return bytes(writer)
