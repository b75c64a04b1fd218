"""`humannet doctor` on a live graph."""

import re
import subprocess
import sys
from array import array
from dataclasses import replace

import numpy as np
import pytest
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.time import Duration
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage

from driver import DEMO_MOUNT, halve_resolution
from humannet_ros import Camera
from humannet_ros.structures.frame import Frame

BEST_EFFORT = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
PLANE = Frame(
    depth=np.tile(np.linspace(3000, 1500, 48, dtype=np.uint16)[:, None], 64),
    camera=Camera(64, 48, 52.0, 52.0, 31.5, 23.5),
)


def run_doctor(graph, *patterns):
    """Return the exit status of a report that matches every pattern. Retry under CPU load."""
    command = [sys.executable, "-m", "humannet_ros.cli", "doctor", "--seconds", "1.5"]
    for _ in range(4):
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as doctor:
            graph.spin_until(lambda: doctor.poll() is not None)
            report = doctor.stdout.read()
        if all(re.search(pattern, report) for pattern in patterns):
            return doctor.returncode
    raise AssertionError(report)


def test_empty_graph_has_no_publisher(graph):
    assert run_doctor(graph, "error .*nothing publishes.*ROS_DOMAIN_ID", "ok +device") == 1


def test_camera_is_found_and_node_misconfiguration_is_reported(
    graph, start_driver, wait_for_status
):
    driver = start_driver(image_qos=BEST_EFFORT, mount=DEMO_MOUNT)
    driver.set_frame(PLANE)
    color = Image(width=2, height=2, step=8, encoding="bgra8", data=array("B", range(16)))
    color_publisher = graph.node.create_publisher(Image, "rgb/image", 10)

    def publish_color():
        color.header.stamp = (graph.node.get_clock().now() - Duration(seconds=4)).to_msg()
        color.data[0] ^= 1  # otherwise the image is frozen
        color_publisher.publish(color)

    graph.node.create_timer(0.1, publish_color)
    namespace = graph.node.get_namespace()
    launch = f"launch.py depth_topic:={namespace}/depth/image color_topic:={namespace}/rgb/image\n"
    passed = ["ok +depth .*16UC1", "ok +calibration .*64x48", "ok +TF", "ok +color .*bgra8"]
    assert run_doctor(graph, *passed, r"unpaired stamps: color.* (39|40)\d\d ms", launch) == 0

    node = graph.start_node("perception", reliability="reliable", timeout=1)
    wait_for_status("QoS mismatch")
    assert run_doctor(graph, "error +QoS .*/humannet asks for reliable", launch) == 1
    node.stop()

    graph.start_node("perception", remappings=[("depth/image", "missing")], timeout=1)
    wait_for_status("nothing publishes")
    ignores_node_outputs = r"\A(?s:(?!.*/humannet/obstacles))"
    missing = "error .*nothing publishes .*/missing;"
    assert run_doctor(graph, missing, launch, ignores_node_outputs) == 1


@pytest.mark.usefixtures("discovery_server")
def test_namespaced_robot_is_found_under_a_discovery_server(graph, start_driver):
    driver = start_driver(mount=DEMO_MOUNT)
    driver.set_frame(PLANE)
    graph.node.destroy_publisher(driver.tf)
    driver.tf = graph.node.create_publisher(TFMessage, "tf", 100)
    namespace = graph.node.get_namespace()
    launch = f"depth_topic:={namespace}/depth/image tf_namespace:={namespace}\n"
    assert run_doctor(graph, "ok +depth .*16UC1", "ok +TF", launch) == 0


def test_several_cameras_are_found_and_their_mounts_compared(graph, start_driver, demo_frame):
    rear_mount = DEMO_MOUNT.copy()
    rear_mount[1, 3] += 0.35
    for name, mount in (("front", DEMO_MOUNT), ("rear", rear_mount)):
        driver = start_driver(mount=mount, rate=5)
        driver.set_frame(replace(halve_resolution(demo_frame), frame_id=f"{name}_lens"))
        graph.node.destroy_publisher(driver.images)
        graph.node.destroy_publisher(driver.infos)
        driver.images = graph.node.create_publisher(Image, f"{name}/depth/image", 10)
        driver.infos = graph.node.create_publisher(CameraInfo, f"{name}/depth/camera_info", 10)
    patterns = ["ok +depth +front: ", "ok +depth +rear: ", "cameras:=front,rear"]
    assert run_doctor(graph, *patterns, "warning +rig .*front and rear disagree by 0.3") == 0
