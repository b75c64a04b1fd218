"""The transform buffer."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from humannet_ros.geometry.transform_buffer import (
    MAX_LINKS,
    MAX_SAMPLES,
    Transform,
    TransformBuffer,
    TransformError,
)

IDENTITY, OPTICAL = (0.0, 0.0, 0.0, 1.0), (-0.5, 0.5, -0.5, 0.5)


def make_transform(stamp=0.0, parent="odom", child="base_link", x=0.0, rotation=IDENTITY):
    return Transform(stamp, parent, child, (x, 0.0, 0.0), tuple(rotation))


@pytest.fixture
def buffer():
    buffer = TransformBuffer()
    buffer.add([make_transform(0, "base_link", "optical", 0.5, OPTICAL)], static=True)
    return buffer


def test_poses_are_interpolated_on_the_shorter_arc_in_any_order_of_arrival(buffer):
    times = 1.8e9 + np.arange(8) / 10
    rotations = Rotation.from_quat(np.random.default_rng(0).normal(size=(8, 4)))
    buffer.add(
        make_transform(times[i], x=i, rotation=rotations[i].as_quat())
        for i in (1, 0, 3, 2, 7, 4, 6, 5)
    )
    for stamp in np.linspace(times[0], times[-1], 29):
        pose, rotation = buffer.lookup("odom", "optical", stamp), Slerp(times, rotations)(stamp)
        expected = (rotation * Rotation.from_quat(OPTICAL)).as_matrix()
        np.testing.assert_allclose(pose[:3, :3], expected, atol=1e-4)
        position = rotation.apply((0.5, 0, 0)) + np.array((10 * (stamp - times[0]), 0, 0))
        np.testing.assert_allclose(pose[:3, 3], position, atol=1e-4)
        np.testing.assert_allclose(
            buffer.lookup("optical", "odom", stamp) @ pose, np.eye(4), atol=1e-9
        )


def test_only_the_links_between_two_frames_must_be_current(buffer):
    buffer.add([make_transform(1.0), make_transform(50.0, "base_link", "lidar", 2.0)])
    assert buffer.lookup("lidar", "optical", 50.0)[0, 3] == -1.5


@pytest.mark.parametrize(
    ("target", "source", "stamp", "cause", "late"),
    [
        ("map", "optical", 5.0, "no frame 'map'.*fixed_frame", False),
        ("odom", "other", 5.0, "'other' to 'odom'.*base to 'camera_link'", False),
        ("odom", "optical", 5.1, "'odom' to 'base_link' is older", True),
        ("odom", "optical", 9.0, "is older.*use_sim_time", False),
        ("odom", "optical", 4.0, "starts after", False),
    ],
)
def test_a_failure_names_the_frame_and_the_remedy(buffer, target, source, stamp, cause, late):
    buffer.add([make_transform(5.0), make_transform(5.0, "camera_link", "other")])
    with pytest.raises(TransformError, match=cause) as caught:
        buffer.lookup(target, source, stamp)
    assert caught.value.late == late


def test_a_jump_back_discards_the_future_but_not_the_mount(buffer):
    buffer.add([make_transform(100.0, x=9.0), make_transform(1.0), make_transform(2.0, x=1.0)])
    assert buffer.lookup("odom", "optical", 1.5)[0, 3] == 1.0
    with pytest.raises(TransformError):
        buffer.lookup("odom", "optical", 50.0)


def test_invalid_transforms_and_loops_give_no_pose(buffer):
    buffer.add(
        [
            make_transform(x=np.nan),
            make_transform(rotation=(0, 0, 0, 0)),
            make_transform(rotation=(np.nan, 0, 0, 1)),
        ]
    )
    buffer.add([make_transform(0, "optical", "base_link"), make_transform(0, "odom", "odom")])
    with pytest.raises(TransformError, match="no frame 'odom'"):
        buffer.lookup("odom", "optical", 0.0)


def test_memory_is_bounded_and_the_robot_s_links_survive_person_frames(buffer):
    for index in range(3 * MAX_SAMPLES):
        buffer.add(
            [
                make_transform(index / 1000),
                make_transform(index / 1000, "optical", f"person_{index // 4}"),
            ]
        )
    assert len(buffer._links) == MAX_LINKS
    assert len(buffer._links["base_link"].samples) == MAX_SAMPLES
    assert buffer.lookup("odom", "optical", 5.0)[0, 3] == 0.5
    buffer.add([make_transform(100.0)])
    assert len(buffer._links["base_link"].samples) == 1


def test_up_comes_from_the_base_but_not_from_a_driver_s_own_root(buffer):
    np.testing.assert_allclose(buffer.lookup_up("optical"), (0, -1, 0))
    buffer.add([make_transform(0, "camera_link", "other", rotation=OPTICAL)], static=True)
    assert buffer.lookup_up("other") is None
    buffer.add(
        [make_transform(0, "left/base_link", "camera_link", rotation=(1, 0, 0, 0))], static=True
    )
    np.testing.assert_allclose(buffer.lookup_up("other"), (0, 1, 0))
