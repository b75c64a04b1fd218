"""The topics of the installed node."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import yaml
from ament_index_python.packages import get_package_share_path
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from std_msgs.msg import Bool
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from driver import Driver, render_empty_room
from graph import Graph
from humannet_ros import Pipeline
from humannet_ros.geometry.skeleton import BODY_POINTS
from humannet_ros.io.sources import open_source
from humannet_ros.msg import PersonArray
from humannet_ros.ros.publishers.debug_publisher import DEBUG_TOPICS
from humannet_ros.ros.publishers.result_publisher import RESULT_TOPICS
from humannet_ros.ros.publishers.target_publisher import TARGET_TOPICS

FRAME_TOPICS = RESULT_TOPICS | {f"~/{name}": value for name, value in DEBUG_TOPICS.items()}


def test_each_output_is_published_when_it_is_the_only_subscription(
    graph, start_driver, wait_for_status
):
    graph.start_node("perception", confirm_score=0)
    start_driver()

    def wait_for_message(message_type, topic, condition):
        received = []
        subscription = graph.node.create_subscription(message_type, topic, received.append, 10)
        graph.spin_until(lambda: received and condition(received[-1]))
        graph.node.destroy_subscription(subscription)
        return received[-1]

    checks = {
        "~/people": lambda message: len(message.people) >= 3,
        "~/poses": lambda message: len(message.poses) >= 3,
        "~/bodies": lambda cloud: cloud.width >= 3 * BODY_POINTS,
        "~/clipped": lambda cloud: cloud.width > 1000,
        "~/obstacles": lambda cloud: cloud.width > 2000,
        "~/predicted": lambda cloud: cloud.width == 0,  # the frame repeats, so nobody walks
        "~/clearing": lambda cloud: cloud.width > 500,
        "~/markers": lambda message: len(message.markers) >= 9,
        "~/debug_image": lambda image: (image.height, image.encoding) == (480, "bgr8"),
    }
    for topic, message_type in FRAME_TOPICS.items():
        wait_for_message(message_type, f"humannet{topic[1:]}", checks[topic])
    assert len(wait_for_message(TFMessage, "/tf", lambda _: True).transforms) % 15 == 0
    wait_for_message(Bool, "humannet/healthy", lambda message: message.data)

    status = wait_for_status("running", lambda status: "people" in status)
    assert int(status["people"]) >= 3
    assert min(float(status[key]) for key in ("output_hz", "processing_p95_ms", "age_p95_ms")) > 0


def test_every_topic_in_the_rviz_config_is_an_output():
    text = (get_package_share_path("humannet_ros") / "config" / "humannet.rviz").read_text("utf-8")
    displays = yaml.safe_load(text)["Visualization Manager"]["Displays"]
    display_types = {
        display["Topic"]["Value"].replace("humannet/", "~/"): display["Class"].split("/")[1]
        for display in displays
        if "Topic" in display
    }
    assert len(display_types) >= 4
    assert display_types == {
        topic: (FRAME_TOPICS | TARGET_TOPICS)[topic].__name__.removesuffix("Stamped")
        for topic in display_types
    }


def test_markers_outlast_the_frame_interval_and_are_deleted_with_their_tracks(
    graph, start_driver, demo_frame
):
    markers = graph.record_topic(MarkerArray, "humannet/markers")
    graph.start_node("perception", max_rate=2)
    driver = start_driver()
    graph.spin_until(lambda: markers)
    assert markers[0].markers[0].lifetime.sec >= 1
    driver.set_frame(render_empty_room(demo_frame))
    graph.spin_until(lambda: not markers[-1].markers)
    actions = {(m.ns, m.id): m.action for array in markers for m in array.markers}
    actions = {key: action for key, action in actions.items() if key[0] != "events"}  # they expire
    assert set(actions.values()) == {Marker.DELETE}


def test_namespaced_nodes_share_no_tf_frame(demo_frame):
    with Graph("front") as front, Graph("rear") as rear:
        tf = front.record_topic(TFMessage, "/tf")
        # Each node latches one message, and a queue of one may lose the first permanently.
        latched = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        static = front.record_topic(TFMessage, "/tf_static", latched)
        images = front.record_topic(Image, "depth/image")
        front.start_node("perception", optical_frame="front_optical", max_tf_people=1)
        rear.start_node("perception", max_tf_people=1)
        Driver(front, demo_frame)
        rear_driver = Driver(rear, replace(demo_frame, frame_id="rear_optical"))
        front.node.create_timer(0.1, rear_driver.publish_frame)  # only `front` spins

        def get_child_frames(messages, parent):
            chains = [m.transforms for m in messages if m.transforms[0].header.frame_id == parent]
            return {link.child_frame_id for chain in chains for link in chain}

        front.spin_until(
            lambda: all(
                get_child_frames(m, f"{n}_optical") for m in (tf, static) for n in ("front", "rear")
            )
        )
    for name in ("front", "rear"):
        assert get_child_frames(static, f"{name}_optical") == {f"{name}/humannet_view"}
        assert all(f"_{name}_" in frame for frame in get_child_frames(tf, f"{name}_optical"))
    assert {len(message.transforms) for message in tf} == {15}
    header = next(m.transforms[0].header for m in tf if "front" in m.transforms[0].child_frame_id)
    assert header.stamp in [image.header.stamp for image in images]


@pytest.mark.parametrize("name", ["demo", "pcl_five_people", "realsense_two"])
def test_node_and_library_return_the_same_people(graph, demo_bag, request, name):
    is_real = name != "demo"
    path = request.getfixturevalue("data_dir") / "depth" / "people" / name if is_real else demo_bag
    frames = list(islice(open_source(path), 5))
    people = graph.record_topic(PersonArray, "humannet/people")
    graph.start_node("perception")
    row_depths = np.linspace(3, 2.5, frames[0].camera.height, dtype=np.float32)
    wall = replace(frames[0], depth=np.tile(row_depths[:, None], frames[0].camera.width))
    driver, pipeline = Driver(graph, wall, adds_noise=False), Pipeline()
    graph.spin_until(lambda: people)
    driver.timer.cancel()
    pipeline.process(wall.depth, wall.camera, stamp=1e9)  # so that both clocks jump back

    def compare_frame(frame, stamp):
        driver.set_frame(frame)
        driver.publish_frame(stamp)
        graph.spin_until(lambda: people[-1].header.stamp == driver.image.header.stamp)
        expected = pipeline.process(frame.depth, frame.camera, stamp=stamp)
        assert [person.id for person in people[-1].people] == [person.id for person in expected]
        for actual, person in zip(people[-1].people, expected, strict=True):
            joints = [(p.x, p.y, p.z) for p in (joint.pose.position for joint in actual.joints)]
            np.testing.assert_allclose(joints, person.joints, atol=1e-3)
        return {person.id for person in expected}

    first_pass_ids = set.union(
        *(compare_frame(frame, 10 + i / 8) for i, frame in enumerate(frames))
    )
    second_pass_ids = compare_frame(frames[0], 5.0)
    assert second_pass_ids
    assert not second_pass_ids & first_pass_ids
