"""The installed node with cameras that are unusual, faulty, fast or absent."""

import signal
from dataclasses import replace

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image, PointCloud2

from humannet_ros import Camera
from humannet_ros.msg import PersonArray
from humannet_ros.ros.dds_profiles import select_node_profile
from humannet_ros.structures.frame import Frame

SMALL_CAMERA = Camera(64, 48, 52.0, 52.0, 31.5, 23.5)
SMALL_DEPTH = np.tile(np.linspace(3, 1.5, 48, dtype=np.float32)[:, None], 64)
BEST_EFFORT = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def test_qos_follows_a_replaced_publisher(graph, start_driver):
    people = graph.record_topic(PersonArray, "humannet/people")
    graph.start_node("perception")

    def get_subscription_reliabilities():
        topic = f"{graph.node.get_namespace()}/depth/image"
        return [
            s.qos_profile.reliability for s in graph.node.get_subscriptions_info_by_topic(topic)
        ]

    for name, qos in {"first": BEST_EFFORT, "second": QoSProfile(depth=5)}.items():
        driver = start_driver(image_qos=qos, info_qos=qos)
        # Small, because best effort may lose every large image on a busy machine.
        driver.set_frame(Frame(depth=SMALL_DEPTH, camera=SMALL_CAMERA, frame_id=name))
        graph.spin_until(lambda name=name: people and people[-1].header.frame_id == name)
        graph.spin_until(lambda qos=qos: get_subscription_reliabilities() == [qos.reliability])
        driver.close()
    assert {message.header.frame_id for message in people} == {"first", "second"}


@pytest.mark.skipif(
    select_node_profile() != "node_udp.xml", reason="net.core.rmem_max is too small"
)
def test_large_best_effort_image_is_buffered_while_the_node_is_suspended(graph, start_driver):
    people = graph.record_topic(PersonArray, "humannet/people")
    driver, node = start_driver(image_qos=BEST_EFFORT), graph.start_node("perception")
    graph.spin_until(lambda: people)
    driver.timer.cancel()
    node.process.send_signal(signal.SIGSTOP)
    driver.publish_frame()
    node.process.send_signal(signal.SIGCONT)
    graph.spin_until(lambda: people[-1].header.stamp == driver.image.header.stamp)
    assert people[-1].people


def test_localhost_only_selects_the_profile_without_udp(graph, start_driver, monkeypatch):
    monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")
    assert select_node_profile() == "node.xml"
    people, node = (
        graph.record_topic(PersonArray, "humannet/people"),
        graph.start_node("perception"),
    )
    start_driver()
    graph.spin_until(lambda: people)
    assert "XMLPARSER" not in node.log


def test_camera_info_latched_before_startup_is_used(graph, start_driver, wait_for_status):
    driver = start_driver(info_qos=LATCHED)
    driver.publish_frame()
    driver.info = None
    graph.start_node("perception")
    assert wait_for_status("running")["level"] == DiagnosticStatus.OK


def test_each_invalid_frame_is_logged_once_and_the_node_recovers(
    graph, start_driver, demo_frame, wait_for_status
):
    node, driver = graph.start_node("perception"), start_driver()
    people = graph.record_topic(PersonArray, "humannet/people")
    faults = {
        "unknown depth encoding 'rgb8'": ("image", "encoding", "rgb8"),
        "calibrate the camera": ("info", "k", np.zeros(9)),
        "is 640x480, but the camera's calibration is for 320x480": ("info", "width", 320),
        "truncated": ("image", "data", driver.image.data[:1000]),
    }
    for text, (message, field, value) in faults.items():
        driver.set_frame(demo_frame)
        setattr(getattr(driver, message), field, value)
        for _ in range(2):
            people.clear()  # between two faults, a valid image may meet a valid CameraInfo
            status = wait_for_status(text, lambda s: s["level"] == DiagnosticStatus.ERROR)
        assert "depth/image" in status["message"]
        assert "depth/camera_info" in status["message"]
        assert not people
    driver.set_frame(replace(demo_frame, depth=demo_frame.depth.astype(np.float32)))
    wait_for_status("depth_scale")
    driver.set_frame(demo_frame)
    driver.image.header.frame_id = ""
    wait_for_status("set the optical_frame parameter")

    driver.set_frame(demo_frame)
    assert int(wait_for_status("running")["refused"]) > len(faults)
    graph.spin_until(lambda: people)
    assert node.stop() == 0
    assert [node.log.count(text) for text in faults] == [1] * len(faults)
    assert "Traceback" not in node.log


def test_each_cause_of_missing_frames_is_reported(graph, start_driver, demo_frame, wait_for_status):
    # No /clock is published, and diagnostics must not depend on one.
    graph.start_node("perception", timeout=1, use_sim_time=True)
    assert wait_for_status("nothing publishes")["level"] == DiagnosticStatus.ERROR
    driver = start_driver()
    driver.info = None
    assert wait_for_status("no CameraInfo")["level"] == DiagnosticStatus.ERROR
    driver.set_frame(demo_frame)
    wait_for_status("running")
    driver.timer.cancel()
    assert wait_for_status("no image arrives")["level"] == DiagnosticStatus.ERROR


def test_forced_qos_mismatch_is_reported(graph, start_driver, wait_for_status):
    graph.start_node("perception", reliability="reliable", timeout=1)
    start_driver(image_qos=BEST_EFFORT)
    assert "set reliability to auto" in wait_for_status("QoS mismatch")["message"]


def test_burst_ends_with_its_newest_frame_and_every_frame_is_counted(
    graph, start_driver, wait_for_status
):
    people = graph.record_topic(PersonArray, "humannet/people")
    graph.start_node("perception", timeout=600)
    driver = start_driver()
    graph.spin_until(lambda: people)
    driver.timer.cancel()

    def is_every_frame_counted(status):
        return int(status["processed"]) + int(status["dropped"]) == int(status["received"])

    status = {"dropped": "0"}
    for _ in range(20):
        for _ in range(10):
            driver.publish_frame()
        graph.spin_until(lambda: people[-1].header.stamp == driver.image.header.stamp)
        status = wait_for_status("running", is_every_frame_counted)
        if int(status["dropped"]):
            break
    assert int(status["dropped"]) > 0


def test_max_rate_skips_frames(graph, start_driver, wait_for_status):
    graph.start_node("perception", max_rate=0.001, max_age=0.0)  # one slow frame is not a fault
    start_driver(rate=30)
    status = wait_for_status("running", lambda status: int(status["received"]) > 10)
    assert (int(status["processed"]), int(status["skipped"])) == (1, int(status["received"]) - 1)


def test_zero_stamps_are_replaced_by_receive_times(graph, start_driver, wait_for_status):
    people = graph.record_topic(PersonArray, "humannet/people")
    graph.start_node("perception", stall_timeout=30.0, max_age=0.0)
    start_second = graph.node.get_clock().now().to_msg().sec
    driver = start_driver()
    driver.timer.cancel()
    graph.node.create_timer(0.1, lambda: driver.publish_frame(0.0))
    status = wait_for_status("receive times are used", name="timing")
    assert status["level"] == DiagnosticStatus.WARN
    graph.spin_until(lambda: people and any(p.velocity_valid for p in people[-1].people))
    assert min(message.header.stamp.sec for message in people) >= start_second
    assert wait_for_status("running")["healthy"] == "true"


def test_unused_streams_are_named_with_the_reason(graph, start_driver, wait_for_status):
    graph.start_node("perception", mode="depth")
    start_driver()
    for topic, message_type in {"color/image": Image, "rear": Image, "lidar": PointCloud2}.items():
        graph.node.create_publisher(message_type, topic, 1)
    namespace = graph.node.get_namespace()
    expected_entries = [
        f"{namespace}/color/image (mode is depth)",
        f"{namespace}/rear (not selected by depth_topic or color_topic)",
        f"{namespace}/lidar (a point cloud, not an image)",
    ]
    status = wait_for_status(
        "unused", lambda s: all(entry in s["message"] for entry in expected_entries), "streams"
    )
    assert status["message"].count(namespace) == len(expected_entries)
