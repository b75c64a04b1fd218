"""Synthetic people, serialized by `humannet_ros.messages` and deserialized by rclpy."""

from dataclasses import replace

import numpy as np
import pytest
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseArray
from rclpy.serialization import deserialize_message
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from humannet_ros import Camera, Person
from humannet_ros.geometry.boxes import Box
from humannet_ros.geometry.skeleton import BODY_POINTS, JOINTS, PATCH_POINTS
from humannet_ros.messages.frame_names import FrameNames
from humannet_ros.messages.markers import MarkerSerializer
from humannet_ros.messages.people import (
    serialize_joint_transforms,
    serialize_person_array,
    serialize_pose_array,
)
from humannet_ros.messages.point_cloud import (
    CLIP_MARGIN,
    serialize_body_points,
    serialize_clipped_points,
    serialize_points,
)
from humannet_ros.msg import PersonArray
from humannet_ros.ros.transforms import create_view_transform
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Motion

HEADER = Header(stamp=Time(sec=12, nanosec=34), frame_id="optical")
CAMERA = Camera(160, 120, 130.0, 130.0, 79.5, 59.5)
LIMBS = ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
REP_155 = ("body", "torso", "head", *(f"{side}_{limb}" for side in "lr" for limb in LIMBS))


def make_person(track_id, center=(0.2, 0.0, 2.5)):
    """Build a person of float32 values, which rclpy would serialize as garbage if unconverted."""
    rng = np.random.default_rng(track_id)
    rotations = Rotation.from_rotvec(rng.normal(size=(16, 3))).as_quat().astype(np.float32)
    joints = np.float32(center + rng.normal(0, 0.3, (15, 3)))
    return Person(
        id=np.int64(track_id),
        score=np.float32(0.75),
        box=Box(np.float32(center), np.float32([0.5, 0.7, 1.8]), rotations[15]),
        joints=joints,
        orientations=rotations[:15],
        pixels=np.float32(CAMERA.project(joints)),
        visibility=rng.random(15, np.float32),
        body=np.float32(center + rng.normal(0, 0.3, (BODY_POINTS, 3))),
        parts=np.arange(BODY_POINTS) // PATCH_POINTS,
        posture="sitting",
        motion=Motion(
            position=joints[0],
            velocity=rng.random(3, np.float32),
            covariance=rng.random((6, 6), np.float32),
            velocity_valid=np.True_,
            path=rng.random((6, 3), np.float32),
            confirmed=True,
            seen=False,
        ),
    )


def serialize_clipped(people, depth):
    frame = Perception(
        people=people, depth=CAMERA.convert_to_meters(depth), camera=CAMERA, up=np.eye(3)[2]
    )
    return serialize_clipped_points(HEADER, frame)


def round_trip_markers(markers, people):
    return deserialize_message(markers.serialize(HEADER, people, 2.5), MarkerArray).markers


def get_field_values(message):
    return [getattr(message, name) for name in message.get_fields_and_field_types()]


def read_cloud_fields(data, names):
    cloud = deserialize_message(data, PointCloud2)
    assert (cloud.header, cloud.height, cloud.is_bigendian) == (HEADER, 1, False)
    assert {(field.datatype, field.count) for field in cloud.fields} == {(7, 1)}  # one float32
    assert len(cloud.data) == cloud.row_step == cloud.width * cloud.point_step
    offsets = {field.name: field.offset for field in cloud.fields}
    rows = np.frombuffer(cloud.data, "<f4").reshape(-1, cloud.point_step // 4)
    return rows[:, [offsets[name] // 4 for name in names]]


@pytest.mark.parametrize("frame_id", ["é" + "x" * length for length in range(8)])
def test_person_array_round_trips_at_every_alignment(frame_id):
    person, header = make_person(7), Header(stamp=HEADER.stamp, frame_id=frame_id)
    message = deserialize_message(
        serialize_person_array(header, [make_person(1), person]), PersonArray
    )
    actual, motion = message.people[1], person.motion
    assert (message.header, actual.id, actual.score, actual.posture) == (header, 7, 0.75, "sitting")
    assert (actual.confirmed, actual.seen, actual.velocity_valid) == (True, False, True)
    assert get_field_values(actual.position) == motion.position.tolist()
    assert get_field_values(actual.velocity) == motion.velocity.tolist()
    assert actual.covariance.tolist() == motion.covariance.ravel().tolist()
    assert [get_field_values(point) for point in actual.path] == motion.path.tolist()
    assert get_field_values(actual.box_center.position) == person.box.center.tolist()
    assert get_field_values(actual.box_center.orientation) == person.box.orientation.tolist()
    assert get_field_values(actual.box_size) == person.box.size.tolist()
    assert tuple(joint.name for joint in actual.joints) == JOINTS
    assert [
        get_field_values(joint.pose.position) for joint in actual.joints
    ] == person.joints.tolist()
    assert [
        get_field_values(joint.pose.orientation) for joint in actual.joints
    ] == person.orientations.tolist()
    assert [[joint.u, joint.v] for joint in actual.joints] == person.pixels.tolist()
    assert [joint.visibility for joint in actual.joints] == person.visibility.tolist()


def test_poses_have_the_torso_position_and_the_box_orientation():
    person = make_person(1)
    (actual,) = deserialize_message(serialize_pose_array(HEADER, [person]), PoseArray).poses
    assert get_field_values(actual.position) == person.motion.position.tolist()
    assert get_field_values(actual.orientation) == person.box.orientation.tolist()


def test_clouds_are_serialized_to_bytes():
    people = [make_person(track_id) for track_id in range(1, 6)]
    cloud = serialize_body_points(HEADER, people)
    assert isinstance(cloud, bytes)
    assert read_cloud_fields(cloud, "xyz").shape == (5 * BODY_POINTS, 3)


def test_body_points_carry_id_and_part():
    people = [make_person(1), make_person(2)]
    rows = read_cloud_fields(serialize_body_points(HEADER, people), ("x", "y", "z", "id", "part"))
    for person in people:
        person_rows = rows[rows[:, 3] == person.id]
        np.testing.assert_array_equal(person_rows[:, :3], person.body)
        np.testing.assert_array_equal(person_rows[:, 4], person.parts)


def test_empty_clouds_keep_their_fields_and_header():
    depth = np.zeros((120, 160), np.uint16)
    empty_cloud = serialize_points(HEADER, np.empty((0, 3)))
    for cloud in (empty_cloud, serialize_body_points(HEADER, []), serialize_clipped([], depth)):
        assert read_cloud_fields(cloud, "xyz").shape == (0, 3)


@pytest.mark.parametrize(
    ("center", "in_view"),
    [((0.2, 0, 2.5), True), ((1.6, 0.9, 2.5), True), ((0.1, 0, 0.3), True), ((9, 0, 2), False)],
    ids=["inside", "on the border", "around the camera", "outside"],
)
def test_clipped_points_equal_a_filter_of_the_whole_cloud(center, in_view):
    depth = np.random.default_rng(0).integers(0, 4000, (120, 160), np.uint16)
    person, cloud = make_person(3, center), CAMERA.compute_cloud(depth)
    expected = cloud[person.box.contains(cloud, margin=CLIP_MARGIN)]
    assert bool(len(expected)) == in_view
    actual = read_cloud_fields(serialize_clipped([person], depth), "xyz")
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_tf_chain_puts_every_rep_155_frame_on_its_joint():
    people = [make_person(1), make_person(2)]
    message = deserialize_message(
        serialize_joint_transforms(HEADER, people, FrameNames().get_person_id), TFMessage
    )
    transforms = {transform.child_frame_id: transform for transform in message.transforms}

    def lookup(frame):
        if frame == "optical":
            return np.zeros(3), Rotation.identity()
        transform = transforms[frame]
        assert transform.header.stamp == HEADER.stamp
        origin, axes = lookup(transform.header.frame_id)
        translation, rotation = (
            get_field_values(transform.transform.translation),
            get_field_values(transform.transform.rotation),
        )
        assert np.linalg.norm(rotation) == pytest.approx(1)
        return origin + axes.apply(translation), axes * Rotation.from_quat(rotation)

    assert len(transforms) == 30
    assert transforms["body_2"].header.frame_id == "optical"
    assert transforms["l_wrist_2"].header.frame_id == "l_elbow_2"
    for person in people:
        for name, joint, rotation in zip(REP_155, person.joints, person.orientations, strict=True):
            origin, axes = lookup(f"{name}_{person.id}")
            np.testing.assert_allclose(origin, joint, atol=1e-5)
            assert (axes.inv() * Rotation.from_quat(rotation)).magnitude() < 1e-5


def test_view_frame_has_x_forward_and_z_up():
    (transform,) = create_view_transform(HEADER, "view").transforms
    axes = Rotation.from_quat(get_field_values(transform.transform.rotation))
    np.testing.assert_allclose(
        axes.apply(np.eye(3)), [(0, 0, 1), (-1, 0, 0), (0, -1, 0)], atol=1e-9
    )


def test_markers_outline_the_box_and_the_skeleton():
    person = make_person(1)
    box, skeleton, label, path = round_trip_markers(MarkerSerializer(), [person])
    assert (len(box.points), len(skeleton.points), len(skeleton.colors)) == (24, 28, 28)
    assert {tuple(get_field_values(p)) for p in box.points} == set(
        map(tuple, person.box.corners.tolist())
    )
    assert {tuple(get_field_values(p)) for p in skeleton.points} == set(
        map(tuple, person.joints.tolist())
    )
    assert (label.text, label.header, label.pose.orientation.w) == ("#1", HEADER, 1.0)
    assert get_field_values(label.lifetime) == [2, 500_000_000]
    assert (box.type, box.scale.x, box.color.a) == (Marker.LINE_LIST, 0.012, 1.0)
    assert get_field_values(path.points[-1]) == person.motion.path[-1].tolist()


def test_markers_of_an_ended_track_are_deleted_once():
    markers, first = MarkerSerializer(), make_person(1)
    added = {(m.ns, m.id) for m in round_trip_markers(markers, [first, replace(first, id=2)])}

    def get_deleted_keys():
        return {
            (m.ns, m.id) for m in round_trip_markers(markers, [first]) if m.action == Marker.DELETE
        }

    assert get_deleted_keys() == {key for key in added if key[1] == 2}
    assert get_deleted_keys() == set()


@pytest.mark.parametrize(
    ("namespace", "expected"),
    [
        ("/", ("3", "p3", "humannet_view")),
        ("/robot/rear", ("robot_rear_3", "robot_rear_3", "robot/rear/humannet_view")),
    ],
)
def test_frame_names_include_the_namespace(namespace, expected):
    names = FrameNames(namespace)
    assert (names.get_person_id(3), names.get_topic_id(3), names.view_frame) == expected
