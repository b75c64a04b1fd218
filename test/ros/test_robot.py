"""The installed node on a robot whose TF, camera and parameters change at run time."""

import time
from dataclasses import replace

import numpy as np
from ament_index_python.packages import get_package_share_path
from diagnostic_msgs.msg import DiagnosticStatus
from rosgraph_msgs.msg import Clock
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Bool

from driver import DEMO_MOUNT, halve_resolution, render_empty_room
from humannet_ros.msg import PersonArray

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR


def has_valid_velocity(message):
    return any(person.velocity_valid for person in message.people)


def test_people_are_in_odom_from_the_first_tf_on(graph, start_driver, wait_for_status):
    people = graph.record_topic(PersonArray, "humannet/people")
    graph.start_node("perception")
    driver = start_driver()
    status = wait_for_status("people are in the camera's frame", name="tf")
    assert status["level"] == WARN
    assert "odom" in status["message"]
    assert "tf_namespace" in status["message"]
    graph.spin_until(lambda: people)
    assert people[-1].header.frame_id == driver.image.header.frame_id

    driver.mount = DEMO_MOUNT
    assert wait_for_status("tracking in odom", name="tf")["level"] == OK
    graph.spin_until(
        lambda: people[-1].header.frame_id == "odom" and has_valid_velocity(people[-1])
    )
    position = people[-1].people[0].position
    assert 2.5 < position.x < 4.5
    assert 0.5 < position.z < 1.5
    people.clear()

    driver.mount = None
    assert wait_for_status("TF is lost", name="tf")["level"] == ERROR
    graph.spin_until(lambda: people and people[-1].people and not has_valid_velocity(people[-1]))
    driver.mount = DEMO_MOUNT
    graph.spin_until(lambda: has_valid_velocity(people[-1]))
    assert {message.header.frame_id for message in people} == {"odom"}


def test_wrong_mount_and_missing_floor_are_reported(
    graph, start_driver, demo_frame, wait_for_status
):
    graph.start_node("perception", depth_scale=0.001)
    driver = start_driver(mount=DEMO_MOUNT, rate=30)
    room = render_empty_room(halve_resolution(demo_frame))
    driver.set_frame(room)
    status = wait_for_status("floor in view", lambda s: "camera_height_m" in s, name="floor")
    assert (status["level"], status["camera_height_m"]) == (OK, "1.20")

    driver.mount = DEMO_MOUNT.copy()
    driver.mount[2, 3] = 0.4
    assert wait_for_status("not at height 0 in odom", name="floor")["level"] == WARN
    driver.mount = DEMO_MOUNT.copy()
    driver.mount[:3, :3] = Rotation.from_euler("y", 0.25).as_matrix() @ DEMO_MOUNT[:3, :3]
    wait_for_status("floor is tilted", name="floor")
    driver.mount = np.eye(4)  # the pose of a link frame, whose z is up
    status = wait_for_status("optical_frame:=", lambda status: status["level"] == ERROR)
    assert status["healthy"] == "false"

    driver.mount = DEMO_MOUNT
    slanted_wall = np.tile(np.linspace(1500, 2000, room.camera.width), (room.camera.height, 1))
    driver.set_frame(replace(room, depth=slanted_wall.astype(np.uint16)))
    wait_for_status("no floor is in view", name="floor")


def test_faulty_or_stalled_camera_is_unhealthy_and_publishes_no_empty_obstacles(
    graph, start_driver, demo_frame, wait_for_status
):
    obstacles = graph.record_topic(PointCloud2, "humannet/obstacles")
    healthy = graph.record_topic(Bool, "humannet/healthy")
    unhealthy = graph.record_topic(Bool, "humannet/unhealthy")

    def wait_for_health(expected):
        healthy.clear()
        unhealthy.clear()
        graph.spin_until(
            lambda: Bool(data=expected) in healthy and Bool(data=not expected) in unhealthy
        )

    graph.start_node("perception")
    wait_for_health(False)
    driver, room = start_driver(), render_empty_room(demo_frame)
    noise = np.random.default_rng(0).integers(500, 8000, room.depth.shape, np.uint16)
    for text, depth in {"valid depth": 0 * room.depth, "noise": noise}.items():
        driver.set_frame(replace(room, depth=depth, frame_id="faulty"))
        status = wait_for_status(text)
        assert (status["level"], status["healthy"]) == (ERROR, "false")
    assert not any(message.data for message in healthy)

    driver.set_frame(room)
    wait_for_health(True)
    graph.spin_until(lambda: obstacles and obstacles[-1].header.frame_id == room.frame_id)
    assert {cloud.header.frame_id for cloud in obstacles if not cloud.width} == {room.frame_id}

    driver.timer.cancel()
    wait_for_health(False)
    driver.adds_noise = False
    duplicate_timer = graph.node.create_timer(0.1, lambda: driver.publish_frame(5.0))
    for _ in range(2):
        assert wait_for_status("repeats one image and stamp")["healthy"] == "false"
    duplicate_timer.cancel()
    driver.timer.reset()
    wait_for_health(True)

    driver.timer.cancel()
    graph.node.create_timer(0.1, lambda: driver.publish_frame(time.time() - 5))
    assert wait_for_status("older than max_age")["healthy"] == "false"


def test_frozen_image_is_unhealthy_by_default_but_not_under_simulated_time(
    graph, start_driver, wait_for_status
):
    default_file = get_package_share_path("humannet_ros") / "config" / "humannet.yaml"
    graph.start_node("perception", "--params-file", str(default_file), stall_timeout=30.0)
    start_driver(adds_noise=False)
    status = wait_for_status("the camera is frozen")
    assert (status["level"], status["healthy"]) == (ERROR, "false")

    clock = graph.node.create_publisher(Clock, "/clock", 1)
    get_time = graph.node.get_clock().now
    graph.node.create_timer(0.1, lambda: clock.publish(Clock(clock=get_time().to_msg())))
    assert graph.set_parameter("use_sim_time", True).successful
    assert wait_for_status("running")["healthy"] == "true"


def test_wrong_depth_unit_is_unhealthy_until_depth_scale_is_set(
    graph, start_driver, demo_frame, wait_for_status
):
    people = graph.record_topic(PersonArray, "humannet/people")
    graph.start_node("perception", stall_timeout=30.0, max_age=0.0)
    start_driver().set_frame(replace(demo_frame, depth=demo_frame.depth * 4))
    status = wait_for_status("depth_scale")
    assert (status["level"], status["healthy"], people) == (ERROR, "false", [])

    assert graph.set_parameter("depth_scale", 0.00025).successful
    assert wait_for_status("running")["healthy"] == "true"
    graph.spin_until(lambda: people and len(people[-1].people) >= 3)
    assert 2.5 < people[-1].people[0].position.z < 4.5


def test_people_truncated_at_the_waist_are_obstacles(graph, start_driver, demo_frame):
    obstacles = graph.record_topic(PointCloud2, "humannet/obstacles")
    graph.start_node("perception", min_score=0.4, confirm_score=0.4)
    driver, camera = start_driver(), demo_frame.camera
    for frame_id, top_row in (("torsos", 0), ("legs", 240)):
        roi_camera = replace(camera, height=240, cy=camera.cy - top_row, is_roi=True)
        depth = demo_frame.depth[top_row : top_row + 240]
        driver.set_frame(replace(demo_frame, depth=depth, camera=roi_camera, frame_id=frame_id))
        graph.spin_until(lambda f=frame_id: obstacles and obstacles[-1].header.frame_id == f)
        obstacles.clear()
        graph.spin_until(lambda: len(obstacles) > 10)  # longer than a lost track is reported
        assert obstacles[-1].width > 1000


def test_thresholds_change_at_run_time(graph, start_driver, wait_for_status):
    people = graph.record_topic(PersonArray, "humannet/people")
    obstacles = graph.record_topic(PointCloud2, "humannet/obstacles")
    graph.start_node("perception", confirm_score=1)
    start_driver()
    graph.spin_until(lambda: len(obstacles) > 4 and people and people[-1].people)
    assert not any(cloud.width for cloud in obstacles)

    assert graph.set_parameter("confirm_score", 0.1).successful
    graph.spin_until(lambda: obstacles[-1].width)
    assert graph.set_parameter("max_people", 1).successful
    graph.spin_until(lambda: len(people[-1].people) == 1)
    assert graph.set_parameter("max_rate", 1).successful
    wait_for_status("running", lambda status: int(status["skipped"]) > 0)
    assert graph.set_parameter("min_depth_share", 1).successful
    wait_for_status("the camera is blind")
