"""Frames from a bag's messages: stamps, pairing of color with depth, and TF."""

from dataclasses import replace

import numpy as np
import pytest

from humannet_ros.geometry.transform_buffer import Transform
from humannet_ros.io.bags.camera_poses import add_camera_poses
from humannet_ros.io.bags.source import TransformMessage
from humannet_ros.io.bags.writer import write_bag
from humannet_ros.io.sources import open_source


def add_streams(builder, depth_indices, color_indices, *, depth_lag=0.0, color_lag=0.0):
    """Add 10 Hz streams whose color value is the index; lags are receive time minus stamp."""
    builder.add_info()
    for index in depth_indices:
        builder.time = 100 + index / 10 + depth_lag
        builder.add_depth(stamp=100 + index / 10)
    for index in color_indices:
        builder.time = 100 + index / 10 + color_lag
        builder.add_color(value=index, stamp=100 + index / 10)


def get_color_values(frames):
    return [None if frame.color is None else frame.color[0, 0, 0] for frame in frames]


def test_frame_that_does_not_match_its_camera_info_is_skipped(tmp_path, frames):
    frames[1] = replace(frames[1], depth=frames[1].depth[:100])
    write_bag(tmp_path / "bag", frames)
    errors = []
    actual = list(open_source(tmp_path / "bag", on_bad_frame=errors.append))
    assert [frame.name for frame in actual] == ["000000", "000002"]
    assert "frame 000001" in str(errors[0])
    assert "320x100" in str(errors[0])


def test_transforms_precede_the_frames(builder, camera):
    builder.add_info()
    builder.add_transform("/tf_static", "/odom", "base", x=1)
    builder.add_depth()
    builder.time += 0.1
    builder.add_transform("/tf", "/odom", "base", x=1, stamp=100)
    static, dynamic, frame = builder.open_source().read_with_transforms()
    expected = [Transform(100, "odom", "base", (1, 0, 0), (0, 0, 0, 1))]
    assert (static, dynamic) == (
        TransformMessage(expected, True),
        TransformMessage(expected, False),
    )
    assert (frame.stamp, frame.camera) == (100, camera)


def test_namespaced_tf_may_start_late_without_a_warning(builder):
    builder.add_info("/robot/depth/camera_info")
    builder.add_info("/robot/color/camera_info")
    for index in range(20):
        builder.time += 0.1
        builder.add_depth("/robot/depth/image")
        builder.add_color("/robot/color/image", frame_id="rgb")
        if index >= 5:
            builder.add_transform("/robot/tf_static", "optical", "rgb")
            builder.add_transform("/robot/tf", "odom", "optical", x=index)
    frames = list(add_camera_poses(builder.open_source(), "odom", pytest.fail))
    assert builder.notes == []
    assert (frames[0].color, frames[-1].color.shape) == (None, (24, 32, 3))
    assert frames[-1].fixed_from_camera[0, 3] == 19


@pytest.mark.parametrize("color_count", [2, 20])
def test_color_without_tf_is_reported_once(builder, color_count):
    builder.add_info()
    builder.add_info("/color/camera_info")
    for index in range(20):
        builder.time += 0.1
        builder.add_depth()
        if index < color_count:
            builder.add_color(frame_id="rgb")
    assert get_color_values(builder.open_source()) == [None] * 20
    (note,) = builder.notes
    assert note.startswith("/color/image is not used: TF")


@pytest.mark.parametrize("lagging", ["depth_lag", "color_lag"])
@pytest.mark.parametrize("lag", [0.7, 2.5])
def test_streams_pair_by_stamp_when_one_is_received_later(builder, lagging, lag):
    add_streams(builder, range(40), range(40), **{lagging: lag})
    assert get_color_values(builder.open_source()) == list(range(40))
    assert builder.notes == []


@pytest.mark.parametrize("lagging", ["depth_lag", "color_lag"])
def test_stamps_increase_across_a_gap_in_depth(builder, lagging):
    add_streams(builder, [*range(10), *range(30, 40)], range(40), **{lagging: 0.7})
    frames = list(builder.open_source())
    assert (np.diff([frame.stamp for frame in frames]) > 0).all()
    assert sum(frame.depth is not None and frame.color is not None for frame in frames) == 20
    assert sum(frame.depth is None for frame in frames) >= 9


def test_color_that_never_pairs_is_reported_with_its_offset(builder):
    add_streams(builder, range(5), range(5), color_lag=5)
    assert get_color_values(builder.open_source()) == [None] * 5
    (note,) = builder.notes
    assert "/color/image is not used" in note
    assert "5.000 s later than depth" in note


@pytest.mark.parametrize("stamp", [0, 42.5])
def test_stuck_stamps_are_replaced_by_receive_times(builder, stamp):
    builder.add_info(stamp=stamp)
    for index in range(5):
        builder.time = 100 + index / 10
        builder.add_depth(stamp=stamp)
        builder.add_color(value=index, stamp=7 + index / 10)
        builder.add_transform("/tf", "odom", "optical", x=index, stamp=0)
    frames = list(add_camera_poses(builder.open_source(), "odom", pytest.fail))
    assert [frame.stamp for frame in frames] == pytest.approx([100, 100.1, 100.2, 100.3, 100.4])
    assert [frame.fixed_from_camera[0, 3] for frame in frames] == pytest.approx(range(5))
    assert get_color_values(frames) == list(range(5))
    (note,) = builder.notes
    assert f"/depth/image are stuck at {stamp}, so the bag's receive times" in note


def test_simulated_clock_may_start_at_zero(builder):
    builder.add_info()
    builder.add(
        "/clock",
        "rosgraph_msgs/msg/Clock",
        builder.create_message("builtin_interfaces/msg/Time", 0, 0),
    )
    for stamp in (0, 0.5, 1):
        builder.time += 1
        builder.add_depth(stamp=stamp)
    source = builder.open_source()
    assert [frame.stamp for frame in source] == [0, 0.5, 1]
    assert source.has_simulated_time
    assert builder.notes == []
