"""Recordings of the RealSense SDK."""

import json
from contextlib import suppress
from dataclasses import asdict, astuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from humannet_ros.errors import InputError
from humannet_ros.geometry.distortion import DistortedCamera
from humannet_ros.io.bags.realsense import parse_text_info
from humannet_ros.io.sources import open_source
from humannet_ros.messages.camera_info import decode_camera_info

SENSOR = "/device_0/sensor_0"
DEPTH_TOPIC = f"{SENSOR}/Depth_0/image/data"
INFO_TEXT = "width=320;height=240;fx=260;ppx=159.5;fy=262;ppy=119.5;model={};coeffs={},0,0,0,0"


def test_real_sdk_bag_is_read(data_dir):
    frames = list(open_source(data_dir / "bags/single_depth_color_640x480.bag"))
    assert [(frame.depth.shape, frame.depth_scale) for frame in frames] == [((480, 640), 0.001)] * 2
    assert frames[0].camera.fx == pytest.approx(390.43, abs=0.01)
    assert frames[0].stamp == pytest.approx(360.815089)


def test_depth_scale_follows_the_option_of_the_depth_sensor(builder, camera, tmp_path):
    builder.add_info(f"{SENSOR}/Depth_0/info/camera_info")
    builder.add("/device_1/sensor_0/option/Depth Units/value", "std_msgs/msg/Float32", 0.01)
    for depth_scale in (0.00025, 0.0001):
        builder.add(f"{SENSOR}/option/Depth Units/value", "std_msgs/msg/Float32", depth_scale)
        builder.time += 0.1
        builder.add_depth(DEPTH_TOPIC, 8000)
        builder.time += 0.1
    frames = list(builder.open_source())
    assert [frame.depth_scale for frame in frames] == [0.00025, 0.0001]
    assert [frame.get_depth_meters()[0, 0] for frame in frames] == pytest.approx([2, 0.8])

    camera_file = tmp_path / "camera.json"
    camera_file.write_text(json.dumps(asdict(camera) | {"depth_scale": 0.0005}))
    assert {frame.depth_scale for frame in builder.open_source(camera_file=camera_file)} == {0.0005}


@pytest.mark.parametrize(("text", "expected"), [("0.000250", 0.00025), ("nan", None), ("", None)])
def test_db3_format_states_intrinsics_and_depth_scale_as_text(builder, camera, text, expected):
    info_text = INFO_TEXT.format("Brown Conrady", 0)
    builder.add(f"{SENSOR}/Depth_0/camera_info", "std_msgs/msg/String", info_text)
    builder.add(f"{SENSOR}/option/Depth_Units/value", "std_msgs/msg/String", text)
    builder.add_depth(DEPTH_TOPIC)
    (frame,) = builder.open_source()
    assert (frame.camera, frame.depth_scale) == (camera, expected)
    assert len(builder.notes) == (expected is None)


@pytest.mark.parametrize(
    ("sdk_model", "model"),
    [("Inverse Brown Conrady", "plumb_bob"), ("Kannala Brandt4", "equidistant")],
)
def test_sdk_distortion_models_map_to_those_of_ros(camera, sdk_model, model):
    info = parse_text_info(INFO_TEXT.format(sdk_model, 0.1), 0, "/info")
    assert decode_camera_info(info) == DistortedCamera(*astuple(camera), (0.1,), model)


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.integers(0, 7),
    st.text(max_size=6) | st.floats().map(str) | st.integers().map(str),
)
def test_text_intrinsics_with_any_value_are_valid_or_rejected(index, value):
    parts = INFO_TEXT.format("Brown Conrady", 0).split(";")
    parts[index] = f"{parts[index].partition('=')[0]}={value}"
    with suppress(InputError):
        camera = decode_camera_info(parse_text_info(";".join(parts), 0, "/info"))
        assert min(camera.width, camera.height, camera.fx, camera.fy) > 0
