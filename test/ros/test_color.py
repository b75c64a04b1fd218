"""The installed node on color and RGB-D cameras. Each test loads the networks once."""

import json
from array import array
from collections import deque
from dataclasses import asdict, replace
from itertools import islice

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from std_msgs.msg import Bool, Header
from tf2_msgs.msg import TFMessage

from driver import Driver
from humannet_ros import Camera
from humannet_ros.config import STAGES
from humannet_ros.inference.pretrained import list_missing_models
from humannet_ros.io.sources import open_source
from humannet_ros.messages.camera_info import decode_camera_info
from humannet_ros.messages.encodings import decode_color
from humannet_ros.msg import PersonArray
from humannet_ros.ros.transforms import TF_STATIC_QOS, create_transform_message

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
# CPU load must not be mistaken for a camera failure.
LONG_TIMEOUTS = {"stall_timeout": 30.0, "max_age": 0.0, "color_wait": 0.5}
requires_models = pytest.mark.skipif(
    bool(list_missing_models("")), reason="needs `humannet download`"
)


@pytest.fixture(scope="module")
def two_people(data_dir):
    source = open_source(data_dir / "depth" / "people" / "realsense_two", mode="rgbd")
    return replace(next(islice(source, 20, None)), frame_id="optical", color_frame_id="")


@pytest.fixture
def noise_color_frame(demo_frame):
    """The demo's depth, with random color that contains no people."""
    color = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    return replace(demo_frame, color=color, frame_id="optical")


def get_pelvis_positions(message):
    positions = [person.joints[0].pose.position for person in message.people if person.seen]
    return np.array([(p.x, p.y, p.z) for p in positions])


def count_color_ranged_people(message):
    """Count the detected people whose covariance is elongated along the optical axis."""
    return sum(p.seen and p.covariance[14] > 2 * p.covariance[7] for p in message.people)


def test_mode_auto_without_models_uses_depth_and_names_the_download_command(
    graph, noise_color_frame, wait_for_status, tmp_path
):
    graph.start_node("perception", models=tmp_path)
    driver = Driver(graph, noise_color_frame)
    wait_for_status("humannet download", lambda status: status["level"] == WARN, "color")
    assert wait_for_status("running")["healthy"] == "true"
    graph.spin_until(lambda: not driver.color_images.get_subscription_count())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("mode", ["color", "rgbd"])
def test_color_mode_without_models_fails_at_startup(graph, mode, tmp_path):
    node = graph.start_node("perception", mode=mode, models=tmp_path)
    assert node.process.wait(timeout=120) == 1
    assert "humannet download" in node.log
    assert "Traceback" not in node.log


@requires_models
def test_unusable_color_is_reported_and_never_stops_depth(
    graph, noise_color_frame, wait_for_status
):
    healthy = graph.record_topic(Bool, "humannet/healthy")
    node = graph.start_node("perception", **LONG_TIMEOUTS)
    driver = Driver(graph, replace(noise_color_frame, color=None), rate=5)
    assert wait_for_status("depth only", name="color")["level"] == OK
    graph.spin_until(lambda: healthy and healthy[-1].data)
    healthy.clear()

    color_camera = Camera(320, 240, 260.0, 260.0, 159.5, 119.5)
    separate_color = replace(
        noise_color_frame,
        color=noise_color_frame.color[:240, :320],
        color_camera=color_camera,
        color_frame_id="rgb",
    )
    driver.set_frame(separate_color)
    status = wait_for_status("the color frame 'rgb'", name="color")
    assert status["level"] == WARN
    assert "detector" not in wait_for_status("running", lambda s: "stages" in s)["stages"]
    static = graph.node.create_publisher(TFMessage, "/tf_static", TF_STATIC_QOS)
    link = create_transform_message(
        Header(frame_id="optical"), "rgb", (0.05, 0.0, 0.0), (0.0, 0.0, 0.0, 1.0)
    )
    static.publish(TFMessage(transforms=[link]))
    wait_for_status("running", lambda status: "detector" in status.get("stages", ""))

    driver.color_info.k = np.zeros(9)
    wait_for_status("no calibration on", name="color")
    driver.set_frame(noise_color_frame)
    driver.color_image.encoding = "64FC4"
    wait_for_status("unknown color encoding", name="color")
    driver.set_frame(noise_color_frame)
    driver.color_skew = -3.0
    status = wait_for_status("unpaired stamps", lambda s: len(s["measured"]) == 13, "color")
    assert int(status["measured"].split()[0]) == pytest.approx(3000, abs=300)
    driver.color_skew = 0.0
    driver.set_frame(noise_color_frame)
    driver.color_image.encoding = "bayer_rggb8"  # the first third of each row is the mosaic
    assert wait_for_status("using color", name="color")["level"] == OK

    driver.timer.cancel()
    pending_stamps = deque()

    def publish_with_late_depth():
        driver.color_image.header.stamp = graph.node.get_clock().now().to_msg()
        driver.color_images.publish(driver.color_image)
        pending_stamps.append(driver.color_image.header.stamp)
        if len(pending_stamps) > 14:  # 0.7 s
            driver.image.header.stamp = pending_stamps.popleft()
            driver.images.publish(driver.image)

    assert graph.set_parameter("frozen_timeout", 0.0).successful
    late_depth_timer = graph.node.create_timer(0.05, publish_with_late_depth)
    wait_for_status("running", lambda status: float(status.get("age_p95_ms", 0)) > 700)
    for _ in range(2):  # until the frames from before the delay have left the pairing history
        wait_for_status("using color", lambda s: s["paired_share"] == "1.00", "color")
    late_depth_timer.cancel()
    driver.timer.reset()

    driver.set_frame(replace(noise_color_frame, color=None))
    assert wait_for_status("no image arrives", name="color")["level"] == WARN
    assert all(message.data for message in healthy)
    assert node.stop() == 0


@requires_models
def test_mode_auto_follows_streams_that_start_and_stop(graph, two_people, wait_for_status):
    people = graph.record_topic(PersonArray, "humannet/people")
    obstacles = graph.record_topic(PointCloud2, "humannet/obstacles")
    graph.start_node("perception", **LONG_TIMEOUTS)
    color_only = replace(two_people, depth=None)
    driver = Driver(graph, color_only, rate=5)
    graph.spin_until(lambda: people and count_color_ranged_people(people[-1]) == 2)
    status = wait_for_status("set mode to color")
    assert (status["level"], status["healthy"], obstacles) == (WARN, "false", [])
    ids = {person.id for person in people[-1].people}

    driver.set_frame(two_people)
    graph.spin_until(
        lambda: obstacles and obstacles[-1].width and not count_color_ranged_people(people[-1])
    )
    assert wait_for_status("running")["healthy"] == "true"
    assert {person.id for person in people[-1].people} == ids
    debug_images = graph.record_topic(Image, "humannet/debug_image")
    graph.spin_until(lambda: debug_images)
    difference = cv2.absdiff(decode_color(debug_images[-1]), two_people.color)
    assert (difference <= 1).all(axis=2).mean() > 0.3

    driver.image.encoding = "8UC1"
    wait_for_status("unknown depth encoding")
    graph.spin_until(lambda: count_color_ranged_people(people[-1]) == 2)

    driver.set_frame(color_only)
    assert graph.set_parameter("stall_timeout", 0.5).successful
    status = wait_for_status("there is no depth", lambda status: status["healthy"] == "false")
    assert status["level"] == ERROR
    obstacles.clear()
    people.clear()
    graph.spin_until(lambda: len(people) > 3)
    assert (people[-1].header.frame_id, count_color_ranged_people(people[-1]), obstacles) == (
        "optical",
        2,
        [],
    )
    assert {person.id for person in people[-1].people} == ids


@requires_models
def test_mode_color_publishes_obstacles_only_when_calibrated_and_lit(
    graph, two_people, wait_for_status
):
    people = graph.record_topic(PersonArray, "humannet/people")
    obstacles, clearing = (
        graph.record_topic(PointCloud2, f"humannet/{name}") for name in ("obstacles", "clearing")
    )
    graph.start_node(
        "perception", mode="color", confirm_score=0.5, frozen_timeout=0.0, **LONG_TIMEOUTS
    )
    images = graph.node.create_publisher(CompressedImage, "color/image/compressed", 5)
    driver = Driver(graph, replace(two_people, depth=None), rate=5)
    graph.node.destroy_publisher(driver.color_images)
    driver.color_images, info = images, driver.color_info

    def set_color(color):
        data = array("B", cv2.imencode(".jpg", color[..., ::-1])[1].tobytes())
        header = Header(frame_id="optical")
        driver.color_image = CompressedImage(header=header, format="jpeg", data=data)

    set_color(two_people.color)
    driver.color_info = CameraInfo()
    graph.spin_until(lambda: people and count_color_ranged_people(people[-1]) == 2)
    status = wait_for_status("no calibration on")
    assert (status["healthy"], obstacles) == ("false", [])
    assert np.isfinite(get_pelvis_positions(people[-1])).all()

    driver.color_info = info
    assert wait_for_status("running")["healthy"] == "true"
    graph.spin_until(
        lambda: obstacles and obstacles[-1].width and count_color_ranged_people(people[-1])
    )
    nearest = np.frombuffer(obstacles[-1].data, "<f4")[2::3].min()
    assert nearest < 0.8 * get_pelvis_positions(people[-1])[:, 2].min()

    obstacles.clear()
    set_color(np.random.default_rng(0).integers(0, 4, two_people.color.shape, np.uint8))
    assert wait_for_status("the camera is blind")["healthy"] == "false"
    assert all(cloud.width for cloud in obstacles)
    assert not clearing


@requires_models
def test_paper_architecture_runs_every_stage(graph, two_people, wait_for_status):
    graph.start_node("perception", mode="rgbd", architecture="paper", **LONG_TIMEOUTS)
    people = graph.record_topic(PersonArray, "humannet/people")
    driver = Driver(graph, two_people, rate=2)
    expected_stages = {*STAGES, "paper_clipping", "paper_reconstruction", "detector", "parts"}
    status = wait_for_status(
        "running",
        lambda s: expected_stages <= set(s.get("stages", "").split()) and int(s["people"]) > 0,
    )
    assert not {"clipping", "reconstruction"} & set(status["stages"].split())
    driver.set_frame(replace(two_people, depth=None))  # the remaining people are lifted from color
    graph.spin_until(lambda: people and count_color_ranged_people(people[-1]))


def test_replay_publishes_a_directorys_color_with_its_calibration_and_extrinsics(
    graph, make_depth_directory
):
    directory, color_camera, mount = (
        make_depth_directory(),
        Camera(64, 48, 50.0, 50.0, 31.5, 23.5),
        np.eye(4),
    )
    mount[0, 3] = 0.05
    calibration = asdict(color_camera) | {"color_from_camera": mount.tolist()}
    (directory / "color_camera.json").write_text(json.dumps(calibration))
    (directory / "color").mkdir()
    for depth in (directory / "depth").iterdir():
        red = np.full((48, 64, 3), (0, 0, 255), np.uint8)
        cv2.imwrite(str(directory / "color" / depth.name), red)
    depths, colors = (
        graph.record_topic(Image, f"replay/{name}/image") for name in ("depth", "color")
    )
    infos = graph.record_topic(CameraInfo, "replay/color/camera_info")
    static = graph.record_topic(TFMessage, "replay/tf_static", TF_STATIC_QOS)
    graph.start_node("replay", path=directory, mode="rgbd")
    graph.spin_until(lambda: len(depths) == len(colors) == len(infos) == 3 and static)

    assert [image.header.stamp for image in colors] == [image.header.stamp for image in depths]
    assert decode_color(colors[0])[0, 0].tolist() == [255, 0, 0]
    assert decode_camera_info(infos[0]) == color_camera
    (link,) = static[0].transforms
    frames = depths[0].header.frame_id, colors[0].header.frame_id
    assert (link.header.frame_id, link.child_frame_id) == frames
    assert link.transform.translation.x == pytest.approx(-0.05)
