"""One node with several cameras; its events, and following."""

from dataclasses import replace

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Bool
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from driver import DEMO_MOUNT, Driver, render_empty_room
from humannet_ros.msg import Event, PersonArray
from humannet_ros.srv import Follow

REAR_MOUNT = np.diag([-1.0, -1, 1, 1]) @ DEMO_MOUNT


def start_camera(graph, name, frame, mount):
    return Driver(graph, replace(frame, frame_id=name), mount=mount, topic_prefix=f"{name}/")


def get_ids(message):
    return sorted(person.id for person in message.people if person.confirmed)


def test_cameras_share_ids_and_outputs_and_a_dead_one_is_named(graph, demo_frame, wait_for_status):
    people = graph.record_topic(PersonArray, "humannet/people")
    obstacles = graph.record_topic(PointCloud2, "humannet/obstacles")
    transforms = graph.record_topic(TFMessage, "/tf")
    healthy = graph.record_topic(Bool, "humannet/healthy")
    front_healthy = graph.record_topic(Bool, "humannet/front/healthy")
    front_obstacles = graph.record_topic(PointCloud2, "humannet/front/obstacles")
    clearing = graph.record_topic(PointCloud2, "humannet/rear/clearing")
    parameters = {"twin.depth_topic": "other/depth/image", "twin.depth_scale": 0.0005}
    graph.start_node(
        "perception", mode="depth", cameras=["front", "twin", "rear"], max_age=0.0, **parameters
    )
    front = start_camera(graph, "front", demo_frame, DEMO_MOUNT)
    twin = start_camera(graph, "other", replace(demo_frame, depth=2 * demo_frame.depth), DEMO_MOUNT)
    start_camera(graph, "rear", render_empty_room(demo_frame), REAR_MOUNT)
    assert wait_for_status("running with front, twin, rear")["healthy"] == "true"
    for messages in (people, obstacles, transforms):
        messages.clear()
    graph.spin_until(lambda: len(people) > 15 and len(obstacles) > 15 and clearing)
    ids = get_ids(people[-1])
    assert len(ids) == 3
    assert all(get_ids(message) == ids for message in people[-6:])
    assert {cloud.header.frame_id for cloud in clearing} == {"rear"}
    # The rear camera sees nobody, and must not replace the others' obstacles by an empty cloud.
    assert [cloud for cloud in obstacles if cloud.header.frame_id == "rear"][-1].width > 1000
    bodies = [t for m in transforms for t in m.transforms if t.child_frame_id.startswith("body_")]
    assert {body.header.frame_id for body in bodies} == {"odom"}

    twin.timer.cancel()
    assert wait_for_status("unhealthy cameras: twin")["level"] == DiagnosticStatus.ERROR
    wait_for_status("no image arrives", name="twin/perception")
    graph.spin_until(lambda: front_healthy[-1].data and not healthy[-1].data)
    assert get_ids(people[-1]) == ids
    assert not graph.set_parameter("twin.depth_scale", 0.001).successful

    front.set_frame(replace(render_empty_room(demo_frame), frame_id="front"))
    graph.spin_until(lambda: not people[-1].people and not front_obstacles[-1].width)
    assert obstacles[-1].width  # "clear" is never published for the dead camera's view


def test_a_camera_without_tf_to_the_others_names_both_frames(graph, demo_frame, wait_for_status):
    graph.start_node("perception", mode="depth", cameras="front,rear")
    start_camera(graph, "front", demo_frame, DEMO_MOUNT)
    wait_for_status("tracking in odom", name="front/tf")
    start_camera(graph, "rear", demo_frame, None)
    status = wait_for_status("'front'", name="rear/perception")
    assert "'rear'" in status["message"]
    assert status["healthy"] == "false"


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"cameras": "front,front"}, "distinct names"),
        ({"cameras": "front,rear", "optical_frame": "x"}, "set front.optical_frame"),
        ({"cameras": "front", "front.depth_topic": "a b"}, "not a valid topic name"),
        ({"cameras": "front", "front.depht_topic": "x"}, "no parameter front.depht_topic"),
    ],
)
def test_invalid_camera_parameters_are_rejected(graph, parameters, cause):
    node = graph.start_node("perception", **parameters)
    assert node.process.wait(timeout=120) == 1
    assert cause in node.log


def test_entries_are_events_and_the_target_is_published_only_while_followed(
    graph, demo_frame, start_driver, wait_for_status
):
    people = graph.record_topic(PersonArray, "humannet/people")
    events = graph.record_topic(Event, "humannet/events")
    targets = graph.record_topic(PoseStamped, "humannet/target")
    markers = graph.record_topic(MarkerArray, "humannet/markers")
    graph.start_node("perception", mode="depth", depth_scale=0.001)
    driver = start_driver(mount=DEMO_MOUNT)
    driver.set_frame(render_empty_room(demo_frame))
    wait_for_status("tracking in odom", name="tf")
    response = graph.call_service(Follow, "humannet/follow", mode=Follow.Request.NEAREST)
    assert (response.success, "no confirmed person" in response.message) == (False, True)

    driver.set_frame(demo_frame)
    graph.spin_until(lambda: len(events) >= 3 and people and len(get_ids(people[-1])) == 3)
    expected = [("entered", person_id, "odom") for person_id in get_ids(people[-1])]
    assert sorted((event.type, event.id, event.header.frame_id) for event in events) == expected
    graph.spin_until(lambda: any(m.ns == "events" for array in markers for m in array.markers))
    assert not targets

    nearest = min(people[-1].people, key=lambda p: np.hypot(p.position.x, p.position.y))
    response = graph.call_service(Follow, "humannet/follow", mode=Follow.Request.NEAREST)
    assert (response.success, response.id) == (True, nearest.id)
    assert not graph.call_service(Follow, "humannet/follow", id=200).success
    graph.spin_until(lambda: targets)
    target, position = targets[-1], nearest.position
    assert target.header.frame_id == "odom"
    actual = target.pose.position
    np.testing.assert_allclose(
        (actual.x, actual.y, actual.z), (position.x, position.y, 0), atol=0.15
    )

    driver.set_frame(render_empty_room(demo_frame))
    wait_for_status("lost", name="following")
    targets.clear()
    people.clear()
    graph.spin_until(lambda: len(people) > 5)
    assert not targets
    assert graph.call_service(Follow, "humannet/follow", mode=Follow.Request.STOP).message == "idle"
