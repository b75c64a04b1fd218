"""`humannet doctor` on several cameras."""

import re
from pathlib import Path

import numpy as np
import pytest

from humannet_ros.cli.doctor.rig_checks import CameraObservations, PeopleSample, check_rig
from humannet_ros.geometry.transform_buffer import Transform, TransformBuffer
from humannet_ros.io.sources import open_source
from humannet_ros.structures.diagnostic import Level

OPTICAL_ROTATION = (-0.5, 0.5, -0.5, 0.5)


@pytest.fixture
def compare_opposite_cameras(camera):
    """Check two cameras that face each other from 6 m, given the torsos that each one detects."""

    def compare(first_positions, second_positions, wall_depth=10.0):
        transforms = TransformBuffer()
        transforms.add([Transform(0, "a", "b", (0, 0, 6), (0, 1, 0, 0))], static=True)
        cameras = []
        for name, positions in (("a", first_positions), ("b", second_positions)):
            depth = np.full((30, 40), wall_depth)
            for position in positions:
                column, row = (camera.project(np.array(position, float)) // 8).astype(int)
                depth[row, column] = position[2]
            samples = [PeopleSample(t, np.array(positions, float), depth, camera) for t in range(3)]
            cameras.append(CameraObservations(name, name, samples))
        (diagnostic,) = check_rig(transforms, cameras)
        return diagnostic

    return compare


@pytest.mark.parametrize(
    ("second_positions", "level", "text"),
    [
        ([(0.1, 0, 4)], Level.OK, "within 0.10 m"),
        ([(1, 0, 3), (0, 0, 4)], Level.OK, "within 0.00 m"),
        ([(0.4, 0, 4)], Level.WARNING, "disagree by 0.40 m"),
        ([(1.5, 0, 4)], Level.ERROR, "disagree by 1.50 m"),
        ([(0, 0, 3)], Level.ERROR, "disagree by 1.00 m"),  # each position is behind the other
    ],
)
def test_offset_determines_the_level(compare_opposite_cameras, second_positions, level, text):
    diagnostic = compare_opposite_cameras([(0, 0, 2)], second_positions)
    assert diagnostic.level == level
    assert text in diagnostic.message


@pytest.mark.parametrize(
    ("color_position", "level"), [((0.6, 0, 3.6), Level.OK), ((-0.5, 0, 3), Level.WARNING)]
)
def test_color_camera_may_misjudge_only_the_range(camera, color_position, level):
    transforms = TransformBuffer()
    transforms.add([Transform(0, "a", "b", (0, 0, 0), (0, 0, 0, 1))], static=True)
    depth = PeopleSample(0, np.array([[0.5, 0, 3]]), np.zeros((30, 40)), camera)
    color = PeopleSample(0, np.array([color_position]), None, camera, np.array([0.1]))
    cameras = [CameraObservations("a", "a", [depth] * 3), CameraObservations("b", "b", [color])]
    assert [diagnostic.level for diagnostic in check_rig(transforms, cameras)] == [level]


def test_camera_without_people_is_not_verified(compare_opposite_cameras):
    assert "not verified" in compare_opposite_cameras([(0, 0, 2)], np.empty((0, 3))).message


def test_people_on_either_side_of_a_wall_are_not_compared(compare_opposite_cameras):
    diagnostic = compare_opposite_cameras([(0.5, 0, 2)], [(0.5, 0, 2)], wall_depth=3.0)
    assert diagnostic.level == Level.OK
    assert "a, b is not verified" in diagnostic.message


@pytest.mark.parametrize(
    ("rear_offset", "status", "expected"),
    [
        (0.0, 0, r"ok +rig .*front, rear .*within 0.0"),
        (0.35, 0, r"warning +rig .*front and rear disagree by 0.3.*'front_lens'.*'rear_lens'"),
        (None, 1, r"error +rig .*'rear_lens'.*'front_lens'"),
    ],
)
@pytest.mark.usefixtures("models")
def test_each_camera_of_a_bag_is_reported_and_compared(
    shipped_humannet, recorder, rear_offset, status, expected
):
    frame = next(iter(open_source(Path(__file__).parents[3] / "resource" / "demo")))
    for name, offset in (("front", 0.0), ("rear", rear_offset)):
        lens, recorder.time = f"{name}_lens", 100.0
        if offset is not None:
            recorder.add_transform("/tf_static", "odom", lens, (offset, 0, 1), OPTICAL_ROTATION)
        for _ in range(3):
            recorder.time += 0.1
            recorder.add_info(f"/{name}/depth/camera_info", frame.camera, lens)
            recorder.add_depth(f"/{name}/depth/image", frame.depth, lens)
    result = shipped_humannet("doctor", recorder.save())
    assert re.search(expected, result.out), result.out
    assert result.status == status
    assert re.search("use_sim_time:=true & ros2 bag play '.*my bag' --clock", result.out)
    assert re.findall(r"ok +depth +(\w+): ", result.out) == ["front", "rear"]
    assert (
        "cameras:=front,rear front.depth_topic:=/front/depth/image rear.depth_topic" in result.out
    )
