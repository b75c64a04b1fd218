"""Synthetic people through the node's publishers, over DDS."""

import gc
import sys
from dataclasses import replace

import numpy as np
import pytest
from geometry_msgs.msg import PointStamped, PoseArray, TwistStamped
from rclpy.time import Time
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from graph import Graph
from humannet_ros.msg import PersonArray
from humannet_ros.ros.parameters import NodeConfig
from humannet_ros.ros.publishers.frame_result import FrameResult
from humannet_ros.ros.publishers.result_publisher import ResultPublisher
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import MAX_ID
from humannet_ros.tracking.sensor_state import SensorState

ODOM_FROM_CAMERA = np.array([[0, 0, 1, 10], [-1, 0, 0, 0], [0, -1, 0, 1], [0, 0, 0, 1.0]])


class PublisherHarness:
    """A `ResultPublisher` on the graph's own node, and a scene with a wall 5 m away."""

    def __init__(self, graph, camera):
        self.graph, self._publisher, self._frame_count = graph, ResultPublisher(graph.node), 0
        self.perception = Perception(
            people=[],
            depth=np.full((camera.height, camera.width), 5, np.float32),
            camera=camera,
            up=ODOM_FROM_CAMERA[2, :3],
            fixed_from_camera=ODOM_FROM_CAMERA,
        )

    def publish_people(self, people, *, fault="", current_fixed_from_camera=None):
        """Publish one frame, and return its stamp."""
        self._frame_count += 1
        header = Header(stamp=Time(seconds=self._frame_count).to_msg(), frame_id="optical")
        result = FrameResult(
            perception=replace(self.perception, people=people, fault=fault),
            header=header,
            fixed_frame="odom",
            current_fixed_from_camera=current_fixed_from_camera,
        )
        self._publisher.publish(result, NodeConfig())
        return header.stamp

    def receive_message(self, message_type, topic, people):
        """Subscribe only to `topic`, and publish `people` until it delivers a message."""
        received = []
        subscription = self.graph.node.create_subscription(message_type, topic, received.append, 10)
        self.graph.spin_until(lambda: received or not self.publish_people(people))
        self.graph.node.destroy_subscription(subscription)
        return received[0]


@pytest.fixture
def harness(camera):
    with Graph() as graph:
        yield PublisherHarness(graph, camera)


@pytest.fixture
def two_people(make_walker):
    return [make_walker((0.5, 0, 3), id=4), make_walker((-1, 0, 3), id=9, confirmed=False)]


def approx_xyz(vector):
    return pytest.approx((vector.x, vector.y, vector.z), abs=1e-6)


def test_tracks_are_in_the_fixed_frame_and_clouds_in_the_optical_frame(harness, two_people):
    people, poses = (
        harness.receive_message(message_type, f"~/{topic}", two_people)
        for message_type, topic in ((PersonArray, "people"), (PoseArray, "poses"))
    )
    assert people.header.frame_id == poses.header.frame_id == "odom"
    assert approx_xyz(people.people[0].joints[0].pose.position) == (13, -0.5, 1)
    assert approx_xyz(people.people[0].velocity) == (0, -1, 0)
    assert approx_xyz(poses.poses[1].position) == (13, 1, 1)
    for topic in ("obstacles", "predicted", "clearing"):
        cloud = harness.receive_message(PointCloud2, f"~/{topic}", two_people)
        assert (cloud.header.frame_id, cloud.width > 100) == ("optical", True)


def test_faulty_frame_publishes_only_confirmed_tracks(harness, make_walker):
    message_types = dict.fromkeys(("obstacles", "predicted", "clearing"), PointCloud2)
    message_types |= {"people": PersonArray, "poses": PoseArray}
    received = {
        topic: harness.graph.record_topic(message_type, f"~/{topic}")
        for topic, message_type in message_types.items()
    }
    harness.graph.spin_until(lambda: all(received.values()) or not harness.publish_people([]))
    assert received["obstacles"][0].width == 0

    empty_stamp = harness.publish_people([], fault="the camera is blind")
    track_stamp = harness.publish_people(
        [make_walker((0, 0, 0.2), seen=False)], fault="the camera is blind"
    )
    last_stamp = harness.publish_people([])
    harness.graph.spin_until(
        lambda: all(messages[-1].header.stamp == last_stamp for messages in received.values())
    )

    def get_topics_at(stamp):
        return {
            topic
            for topic, messages in received.items()
            if stamp in [m.header.stamp for m in messages]
        }

    assert get_topics_at(empty_stamp) == set()
    assert get_topics_at(track_stamp) == {"obstacles", "people", "poses"}
    assert received["obstacles"][-2].width > 500


def test_unrecognized_occluder_at_the_image_border_is_an_obstacle(harness):
    received = harness.graph.record_topic(PointCloud2, "~/obstacles")
    harness.graph.spin_until(
        lambda: (
            received or not harness.publish_people([], current_fixed_from_camera=ODOM_FROM_CAMERA)
        )
    )
    harness.perception.depth[:, :60] = 0
    stamp = harness.publish_people([], current_fixed_from_camera=ODOM_FROM_CAMERA)
    harness.graph.spin_until(lambda: received[-1].header.stamp == stamp)
    points = np.frombuffer(received[-1].data, np.float32).reshape(-1, 3)
    assert (received[0].width, len(points) > 100) == (0, True)
    assert points[:, 0].max() < 0 < points[:, 2].min() <= points[:, 2].max() < 0.3


@pytest.mark.parametrize(("facing_away", "side"), [(False, 1), (True, -1)])
def test_left_shoulder_frame_is_on_the_persons_left(harness, make_walker, facing_away, side):
    message = harness.receive_message(TFMessage, "/tf", [make_walker(facing_away=facing_away)])
    transforms = {transform.child_frame_id: transform.transform for transform in message.transforms}
    assert approx_xyz(transforms["l_shoulder_1"].translation) == (0, 0.2, 0)
    assert approx_xyz(transforms["r_shoulder_1"].translation) == (0, -0.2, 0)
    rotation = transforms["body_1"].rotation
    left_axis_x = 2 * (rotation.x * rotation.y - rotation.z * rotation.w)  # in the optical frame
    assert left_axis_x == pytest.approx(side)


def test_detections_include_unconfirmed_people(harness, two_people):
    messages = pytest.importorskip("vision_msgs.msg")
    array = harness.receive_message(messages.Detection3DArray, "~/detections", two_people)
    assert [detection.id for detection in array.detections] == ["4", "9"]
    detection = array.detections[0]
    (result,) = detection.results
    assert array.header.frame_id == detection.header.frame_id == "odom"
    assert (result.hypothesis.class_id, result.hypothesis.score) == ("person", 0.9)
    assert approx_xyz(detection.bbox.center.position) == (13, -0.5, 0.925)
    assert approx_xyz(detection.bbox.size) == (0.3, 0.85, 1.7)
    assert result.pose.covariance[[0, 1, 7]].tolist() == [0.01, 0, 0.01]


def test_people_msgs_holds_confirmed_people_with_their_ground_velocity(harness, two_people):
    message = harness.receive_message(
        pytest.importorskip("people_msgs.msg").People, "people", two_people
    )
    (person,) = message.people
    assert (message.header.frame_id, person.name, person.reliability) == ("odom", "4", 0.9)
    assert approx_xyz(person.position) == (13, -0.5, 1)
    assert approx_xyz(person.velocity) == (0, -1, 0)


def test_each_rep_155_topic_describes_its_body(harness, two_people, camera):
    hri = pytest.importorskip("hri_msgs.msg")

    def receive_body(message_type, topic):
        return harness.receive_message(message_type, f"/humans/bodies/p4/{topic}", two_people)

    assert harness.receive_message(hri.IdsList, "/humans/bodies/tracked", two_people).ids == ["p4"]
    roi, crop = (
        receive_body(hri.NormalizedRegionOfInterest2D, "roi"),
        receive_body(Image, "cropped"),
    )
    points = receive_body(hri.Skeleton2D, "skeleton2d").skeleton
    assert all(roi.xmin <= p.x <= roi.xmax and roi.ymin <= p.y <= roi.ymax for p in points[:14])
    assert points[4].x < points[2].x < points[1].x < points[5].x  # their right is the image's left
    assert [p.c > 0 for p in points] == [True] * 14 + [False] * 4
    assert crop.width == pytest.approx((roi.xmax - roi.xmin) * camera.width, abs=2)
    assert set(np.frombuffer(crop.data, np.float32)) == {5}
    assert receive_body(hri.BodyPosture, "posture").posture == 1
    assert approx_xyz(receive_body(PointStamped, "position").point) == (0.5, 0, 3)
    assert approx_xyz(receive_body(TwistStamped, "velocity").twist.linear) == (1, 0, 0)

    harness.graph.record_topic(hri.IdsList, "/humans/bodies/tracked")
    tf = harness.graph.record_topic(TFMessage, "/tf")
    harness.graph.spin_until(lambda: len(tf) > 3 or not harness.publish_people(two_people))
    assert {message.transforms[0].child_frame_id for message in tf} == {"body_4", "body_p4"}


def test_rep_155_topics_are_global_in_a_namespace(graph, camera, two_people):
    hri = pytest.importorskip("hri_msgs.msg")
    harness, body_id = PublisherHarness(graph, camera), f"{graph.node.get_namespace()[1:]}_4"
    assert harness.receive_message(hri.IdsList, "/humans/bodies/tracked", two_people).ids == [
        body_id
    ]
    assert (
        harness.receive_message(
            hri.BodyPosture, f"/humans/bodies/{body_id}/posture", two_people
        ).posture
        == 1
    )


def test_body_publishers_are_destroyed_with_their_track(harness, make_walker):
    pytest.importorskip("hri_msgs.msg")
    counts = []
    for people in ([], [make_walker(id=1)], [make_walker(id=2)], []):
        harness.publish_people(people)
        counts.append(len(list(harness.graph.node.publishers)))
    assert counts[0] == counts[3] < counts[1] == counts[2]


def test_frame_names_and_memory_stay_bounded_after_10000_tracks(harness, make_person):
    crowd = [make_person((x, 0, z)) for x in range(-2, 3) for z in range(3, 8)]
    sensor_state, names, block_counts = SensorState(), set(), []
    tf = harness.graph.record_topic(TFMessage, "/tf")
    harness.graph.node.create_subscription(MarkerArray, "~/markers", len, 1, raw=True)
    for index in range(10_000 // len(crowd)):  # a new crowd each minute
        frame = replace(harness.perception, people=crowd)
        harness.publish_people(
            sensor_state.track_frame(frame, 60.0 * index, ODOM_FROM_CAMERA, NodeConfig()).people
        )
        harness.graph.spin_until(lambda: tf)
        names |= {transform.child_frame_id for transform in tf.pop().transforms}
        if index % 100 == 99:
            gc.collect()
            block_counts.append(sys.getallocatedblocks())
    assert len(names) == 15 * MAX_ID
    assert block_counts[-1] - block_counts[0] < 2000  # a leak of one object a person would be 7500
