"""`humannet doctor` on bags and on this host."""

import re
import shlex
import sys

import cv2
import numpy as np
import pytest

from humannet_ros import Camera
from humannet_ros.cli.doctor.topic_selection import find_depth_subscription
from humannet_ros.messages.camera_info import encode_camera_info
from humannet_ros.messages.presets import get_info_topic
from humannet_ros.pipeline.health import HealthLimits

CAMERA = Camera(64, 48, 52.0, 52.0, 31.5, 23.5)
COLOR_CAMERA = Camera(320, 180, 225.0, 225.0, 159.5, 89.5)
PLANE = np.tile(1e3 / np.linspace(0.3, 0.6, 48)[:, None], 64).round().astype(np.uint16)
NOISY_PLANE = PLANE + np.random.default_rng(0).integers(0, 20, PLANE.shape, np.uint16)
COVERED_PLANE = np.where(np.arange(64) < 54, np.uint16(0), PLANE)
OPTICAL_ROTATION = (-0.5, 0.5, -0.5, 0.5)


def encode_jpeg(*, has_detail=True):
    image = np.full((180, 320, 3), 90, np.uint8)
    image[40:140, 100:150] += 100 * has_detail
    return cv2.imencode(".jpg", image)[1].tobytes()


JPEG = encode_jpeg()


@pytest.fixture
def run_doctor(shipped_humannet, shipped_pipeline, models):  # noqa: ARG001
    """Run the doctor with the real depth pipeline, without the color models."""
    yield lambda *arguments: shipped_humannet("doctor", *arguments)
    shipped_pipeline.configure(shipped_pipeline.config, HealthLimits())


@pytest.fixture
def record_bag(recorder):
    """Record a working camera on a robot at 30 Hz, except for the given changes."""

    def record(
        depth=PLANE,
        first_depth=None,
        frame_count=30,
        image_fields=(),
        info_fields=(),
        info_topic="/head/depth/camera_info",
        color_skew=0.0,
        depth_stride=1,
        mount_rotation=OPTICAL_ROTATION,
        odometry_count=60,
        jpeg=JPEG,
        color_camera=COLOR_CAMERA,
        color_frame="lens",
    ):
        if mount_rotation:
            recorder.add_transform("/tf_static", "base_link", "lens", (0, 0, 0), mount_rotation)
        if color_camera:
            recorder.add_info("/head/rgb/camera_info", color_camera, color_frame)
        for index in range(frame_count):
            recorder.time += 1 / 30
            if index < odometry_count:
                recorder.add_transform("/tf", "odom", "base_link")
            recorder.add_info(info_topic, CAMERA, **dict(info_fields))
            if index % depth_stride == 0:
                image = depth if index or first_depth is None else first_depth
                recorder.add_depth("/head/depth/image", image, **dict(image_fields))
            if index % 5 == 0:
                stamp = recorder.time + color_skew
                recorder.add_compressed(
                    "/head/rgb/image/compressed", "jpeg", jpeg, stamp, color_frame
                )
        return recorder.save()

    return record


def list_faults(result):
    return [line for line in result.out.splitlines() if not line.startswith("ok")]


def parse_launch_arguments(result):
    return shlex.split(re.findall("ros2 launch.*", result.out)[-1])[4:]


def test_working_bag_passes_and_gets_its_launch_command(run_doctor, record_bag):
    bag = record_bag()
    result = run_doctor(bag)
    assert (result.status, list_faults(result)) == (0, [])
    assert "/head/depth/image: 16UC1 at 30.0 Hz" in result.out
    assert "/head/rgb/image/compressed: jpeg" in result.out
    assert parse_launch_arguments(result) == [
        "depth_topic:=/head/depth/image",
        "color_topic:=/head/rgb/image",
        f"bag:={bag}",
    ]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"image_fields": {"encoding": "8UC1"}}, "error .*depth encoding '8UC1'"),
        ({"image_fields": {"step": 2}}, "error .*30 of 30 frames.*a row needs"),
        ({"depth": PLANE.astype(np.float32)}, "error .*units.*depth_scale.*millimeters"),
        ({"depth": PLANE // 1000}, "error .*units.*depth_scale"),
        ({"depth": PLANE * 15}, "error .*units.*depth_scale"),
        ({"depth": PLANE * 0}, "error .*blind.*valid depth"),
        ({"depth": PLANE * 0 + 2000}, "error .*blind.*constant"),
        ({"depth": COVERED_PLANE, "first_depth": PLANE}, "error .*blind.*lost"),
        ({"depth": NOISY_PLANE, "frame_count": 45}, "error .*frozen"),
        ({"info_fields": {"k": np.zeros(9)}}, "error .*/head/depth/camera_info.*zero.*calibrate"),
        ({"info_fields": encode_camera_info(COLOR_CAMERA)}, "error .*is 64x48.*for 320x180"),
        (
            {"info_fields": encode_camera_info(Camera(64, 48, 52.0, 52.0, 0.5, 0.5))},
            "error .*principal point",
        ),
        ({"info_fields": {"frame": "other"}}, "warning .*another sensor's"),
        ({"image_fields": {"frame": ""}}, "error .*optical_frame"),
        (
            {"image_fields": {"stamp": 100.5}},
            "warning .*receive times are used\nwarning .*unpaired",
        ),
        ({"color_skew": 7.0}, "warning .*unpaired stamps.*7000 ms"),
        (
            {"depth_stride": 5, "color_skew": 0.06},
            "warning .*lost.*80% of 30 Hz\n.*unpaired stamps.*60 ms",
        ),
        ({"jpeg": encode_jpeg(has_detail=False)}, "warning +color .*blind"),
        ({"color_camera": None}, "warning .*no calibration on /head/rgb/camera_info"),
        ({"color_camera": CAMERA}, "warning .*is 320x180.*for 64x48"),
        ({"color_frame": "rgb"}, "warning .*does not join the color frame 'rgb'"),
        ({"odometry_count": 0}, "warning .*no frame 'odom'"),
        ({"odometry_count": 3}, "warning .*'odom' to 'base_link' is older"),
        ({"mount_rotation": None}, "warning .*does not join.*'lens'"),
        ({"mount_rotation": (0, 0, 0, 1)}, "error .*x forward.*optical_frame:=lens_optical"),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_each_fault_is_reported_with_its_remedy(run_doctor, record_bag, changes, expected):
    result = run_doctor(record_bag(**changes))
    for pattern, line in zip(expected.splitlines(), list_faults(result), strict=True):
        assert re.match(pattern, line)
    assert result.status == expected.startswith("error")


def test_depth_scale_is_applied_and_added_to_the_launch_command(run_doctor, record_bag):
    result = run_doctor(record_bag(depth=PLANE.astype(np.float32)), "--depth-scale", 0.001)
    assert (result.status, list_faults(result)) == (0, [])
    assert "depth_scale:=0.001" in parse_launch_arguments(result)


def test_repeated_image_under_simulated_time_is_no_fault(run_doctor, record_bag, recorder):
    recorder.add_clock()
    assert list_faults(run_doctor(record_bag(depth=NOISY_PLANE, frame_count=45))) == []


def test_unused_streams_are_named_with_the_reason(run_doctor, record_bag, recorder):
    recorder.add_depth("/rear/depth/image", PLANE)
    recorder.add_depth("/head/ir/image", PLANE)
    report = run_doctor(record_bag(), "--mode", "depth").out
    assert re.search("/rear/depth/image is not used: .*--depth-topic", report)
    assert re.search("/head/ir/image is not used: .*infrared", report)
    assert re.search("/head/rgb/image/compressed is not used: .*mode is depth", report)


def test_topics_under_other_names_give_a_working_command(run_doctor, record_bag):
    result = run_doctor(record_bag(info_topic="/x; y"), "--camera", "zed")
    assert result.status == 1
    assert "has no /zed/zed_node/depth/depth_registered" in result.out
    assert parse_launch_arguments(result)[:2] == [
        "depth_topic:=/head/depth/image",
        "info_topic:=/x; y",
    ]


def test_jpeg_depth_suggests_compressed_depth(run_doctor, recorder):
    recorder.add_compressed("/depth/\x1b[2J/compressed", "16UC1; jpeg compressed mono8", JPEG)
    result = run_doctor(recorder.save())
    assert re.search("error .*JPEG.*compressedDepth", result.out)
    assert r"/depth/\x1b[2J" in result.out


def test_bag_without_depth_lists_its_images(run_doctor, recorder):
    recorder.add_compressed("/webcam/compressed", "jpeg", JPEG)
    result = run_doctor(recorder.save())
    assert result.status == 1
    assert "no depth images. Image topics: /webcam/compressed" in result.out
    assert "--mode color" in result.out


def test_color_mode_requires_the_models(humannet, recorder):
    recorder.add_compressed("/webcam/image/compressed", "jpeg", JPEG)
    arguments = ("doctor", recorder.save(), "--mode", "color", "--fixed-frame", "")
    result = humannet(*arguments)
    assert result.status == 1
    assert re.search("error +models .*`humannet download`", result.out)
    humannet("download")
    result = humannet(*arguments)
    assert result.status == 0
    assert parse_launch_arguments(result)[:2] == ["color_topic:=/webcam/image", "mode:=color"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"jpeg": encode_jpeg(has_detail=False)}, "blind"),
        ({"mount_rotation": (0, 0, 0, 1)}, "optical_frame:=lens_optical"),
    ],
    ids=["covered lens", "link frame"],
)
def test_color_fault_is_an_error_in_color_mode(run_doctor, record_bag, changes, expected):
    result = run_doctor(record_bag(**changes), "--mode", "color")
    assert re.search(f"error +color .*{expected}", result.out)


@pytest.mark.parametrize(
    ("depth", "color"),
    [
        ("/c/aligned_depth_to_color/image_raw", "/c/color/image_raw"),
        ("/oak/stereo/image_raw", "/oak/rgb/image_raw"),
        ("/depth_camera/range/image", "/depth_camera/color/image"),
    ],
)
def test_depth_subscription_is_distinguished_from_color(depth, color):
    for images in ([depth, color], [color, depth]):
        infos = [*map(get_info_topic, images)]
        assert find_depth_subscription(images, infos) == (depth, get_info_topic(depth))
    assert find_depth_subscription([color], [get_info_topic(color)]) == ("", "")


def test_host_is_checked_without_ros(humannet, pipeline, monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    pipeline.device_reason = "CUDA is not used: no NVIDIA driver is installed"
    result = humannet("doctor")
    assert result.status == 1
    assert "source ROS 2" in result.out
    assert pipeline.device_reason in result.out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing"], "does not exist"),
        (["."], "not a bag"),
        (["--camera", "webcam"], "realsense, orbbec"),
        (["--seconds", "nan"], "--seconds must lie"),
        (["--benchmark", "--weights", "missing"], "missing"),
    ],
)
def test_invalid_arguments_are_rejected(real_humannet, arguments, cause):
    result = real_humannet("doctor", *arguments)
    assert result.status == 1
    assert cause in result.err + result.out


def test_benchmark_needs_no_camera(run_doctor):
    result = run_doctor("--benchmark", "--seconds", 0.1)
    assert result.status == 0
    assert re.search(r"[1-9] people at 640x480, tracked: [\d.]+ ms per frame", result.out)
