"""Selection of a bag's streams, their calibration, and the notes on unused topics."""

from dataclasses import replace

import numpy as np
import pytest

from humannet_ros.errors import InputError

GRAY = {"encoding": "mono8", "step": 32}


def add_cloud(builder, topic, max_azimuth):
    azimuths = np.linspace(-max_azimuth, max_azimuth, 100)
    points = np.column_stack([np.cos(azimuths), np.sin(azimuths), azimuths * 0]).astype("<f4")
    points[:5] = np.nan
    builder.add_stamped(
        topic,
        "sensor_msgs/msg/PointCloud2",
        height=1,
        width=100,
        fields=[
            builder.create_message("sensor_msgs/msg/PointField", name, 4 * index, 7, 1)
            for index, name in enumerate("xyz")
        ],
        is_bigendian=False,
        point_step=12,
        row_step=1200,
        data=points.view(np.uint8).ravel(),
        is_dense=False,
    )


@pytest.mark.parametrize("mode", ["auto", "depth", "color"])
@pytest.mark.parametrize(
    ("max_azimuth", "cause"),
    [(np.pi, "/points is not a camera's cloud"), (0.7, "/points is a .*PointCloud2.*image topic")],
    ids=["lidar", "camera"],
)
def test_error_names_the_point_cloud_of_a_bag_without_images(builder, mode, max_azimuth, cause):
    add_cloud(builder, "/points", max_azimuth)
    with pytest.raises(InputError, match=cause):
        builder.open_source(mode)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("auto", {"/rear/image": "color is read from /color/image", "/ir/image": "infrared"}),
        ("depth", {"/color/image": "the mode is depth", "/rear/image": "the mode is depth"}),
        ("color", {"/depth/image": "the mode is color", "/rear/depth": "the mode is color"}),
    ],
)
def test_every_unused_stream_is_named_with_the_reason(builder, mode, expected):
    builder.add_info()
    builder.add_info("/color/camera_info")
    for topic in ("/depth/image", "/rear/depth", "/ir/image"):
        builder.add_depth(topic)
    builder.add_color()
    builder.add_color("/rear/image")
    builder.add_color("/thermal/image", encoding="64FC1")
    add_cloud(builder, "/points", np.pi)
    options = {"depth_topic": "/depth/image", "color_topic": "/color/image"}
    source = builder.open_source(mode, **options)
    expected = {"/thermal/image": "'64FC1' is not supported", "/points": "PointCloud2"} | expected
    for topic, reason in expected.items():
        (note,) = (note for note in builder.notes if topic in note.partition(" not used")[0])
        assert reason in note
    named = " ".join(note.partition(" not used")[0] for note in builder.notes)
    assert "/rear/depth" in named
    assert not any(topic in named for topic in source.topics.values())


def test_grayscale_next_to_depth_is_used_only_on_request(builder):
    builder.add_info()
    builder.add_depth()
    builder.add_color("/infra1/image", **GRAY)
    assert builder.open_source().modality == "depth"
    assert "/infra1/image is not used: mono8" in builder.notes[0]
    assert builder.open_source(color_topic="/infra1/image").modality == "rgbd"


def test_bayer_color_is_read_next_to_depth(builder):
    builder.add_info()
    builder.add_depth()
    builder.add_color(value=90, encoding="bayer_grbg8", step=32)
    (frame,) = builder.open_source()
    np.testing.assert_array_equal(frame.color, np.full((24, 32, 3), 90))
    assert builder.notes == []


@pytest.mark.parametrize("mode", ["depth", "color"])
def test_intrinsics_of_another_resolution_are_an_error(builder, camera, mode):
    builder.camera = replace(camera, width=640, height=480)
    builder.add_info(f"/{mode}/camera_info")
    builder.add_depth()
    builder.add_color()
    with pytest.raises(InputError, match=f"/{mode}/camera_info: the principal point cx=159.5"):
        builder.open_source(mode)
