"""Fusion of color and depth, on real RGB-D frames."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from humannet_ros import Camera
from humannet_ros.color.view import ColorView
from humannet_ros.fusion.person_fusion import fuse_people
from humannet_ros.geometry.skeleton import JOINTS, MIRRORED
from humannet_ros.io.images.directories import open_depth_images


@pytest.fixture(scope="module")
def five_people_frame(data_dir):
    (frame,) = open_depth_images(data_dir / "depth/people/pcl_five_people", color=True)
    return frame


@pytest.fixture(scope="module")
def fused(_rgbd_pipeline, five_people_frame):
    return sort_left_to_right(
        _rgbd_pipeline.process(
            five_people_frame.depth, five_people_frame.camera, color=five_people_frame.color
        )
    )


def sort_left_to_right(people):
    return sorted(people, key=lambda person: person.pixels[0, 0])


def get_pelvises(people):
    return np.array([person.joints[0] for person in sort_left_to_right(people)])


def test_each_person_is_reported_once(fused):
    assert [(p.seen_by, p.range_from, p.range_deviation) for p in fused] == [
        ("both", "depth", 0)
    ] * 5
    assert all(person.box.axes[2, 0] > 0 for person in fused)  # all face away


def test_depth_detects_people_in_the_dark(rgbd_pipeline, five_people_frame, fused):
    people = rgbd_pipeline.process(
        five_people_frame.depth,
        five_people_frame.camera,
        color=np.zeros_like(five_people_frame.color),
    )
    assert {person.seen_by for person in people} == {"depth"}
    np.testing.assert_allclose(get_pelvises(people), get_pelvises(fused), atol=0.02)


def test_color_detects_people_without_valid_depth(rgbd_pipeline, five_people_frame, fused):
    people = rgbd_pipeline.process(
        np.zeros_like(five_people_frame.depth),
        five_people_frame.camera,
        color=five_people_frame.color,
    )
    assert {(person.seen_by, person.range_from) for person in people} == {("color", "height")}
    np.testing.assert_allclose(get_pelvises(people)[:, 2], get_pelvises(fused)[:, 2], rtol=0.25)


def test_separate_color_camera_gives_the_same_people(rgbd_pipeline, five_people_frame, fused):
    camera, color_camera = five_people_frame.camera, Camera(1280, 720, 760.0, 760.0, 650.0, 350.0)
    color_from_camera = np.eye(4)
    color_from_camera[:3, :3] = Rotation.from_euler("yz", (7, 4), degrees=True).as_matrix()
    old, new = (
        np.array([[c.fx, 0, c.cx], [0, c.fy, c.cy], [0, 0, 1]]) for c in (camera, color_camera)
    )
    color = cv2.warpPerspective(
        five_people_frame.color, new @ color_from_camera[:3, :3] @ np.linalg.inv(old), (1280, 720)
    )
    people = rgbd_pipeline.process(
        five_people_frame.depth,
        camera,
        color=color,
        color_camera=color_camera,
        color_from_camera=color_from_camera,
    )
    assert [person.seen_by for person in people] == ["both"] * 5
    for person, expected in zip(sort_left_to_right(people), fused, strict=True):
        assert np.linalg.norm(person.joints - expected.joints, axis=1).mean() < 0.04


@pytest.fixture(scope="module")
def fuse_with_modified_depth(_rgbd_pipeline, five_people_frame):
    """Fuse the color detections with depth's people after `modify`; None drops a person."""
    frame = _rgbd_pipeline.perceive(five_people_frame.depth, five_people_frame.camera)
    estimator, view = (
        _rgbd_pipeline.load_color(),
        ColorView(five_people_frame.color, five_people_frame.camera, np.eye(4), True),
    )
    arguments = {"stamp": None, "up": frame.up, "floor": None, "depth_people": None}
    detections = estimator.estimate(view, _rgbd_pipeline.config, min_score=0.7, **arguments)

    def fuse(modify):
        people = [modified for person in frame.people if (modified := modify(person))]
        result = fuse_people(replace(frame, people=people), detections, view, estimator.skinner)
        return sorted(result, key=lambda person: person.joints[0, 0] / person.joints[0, 2])

    return fuse


def test_depth_gives_the_range_of_color_only_detections(fuse_with_modified_depth, fused):
    people = fuse_with_modified_depth(lambda _: None)
    assert {(person.seen_by, person.range_from) for person in people} == {("color", "depth")}
    np.testing.assert_allclose([p.joints[0] for p in people], get_pelvises(fused), atol=0.2)


def test_color_corrects_a_reversed_heading(fuse_with_modified_depth, fused):
    people = fuse_with_modified_depth(
        lambda person: replace(person, joints=person.joints[list(MIRRORED)])
    )
    for person, expected in zip(people, fused, strict=True):
        assert person.box.axes[:, 0] @ expected.box.axes[:, 0] > 0.7


def test_color_corrects_a_wrong_wrist(fuse_with_modified_depth, fused):
    wrists = [JOINTS.index("left_wrist"), JOINTS.index("right_wrist")]
    offsets = np.zeros((15, 3))
    offsets[wrists, 1] = -0.4
    people = fuse_with_modified_depth(
        lambda person: replace(person, joints=person.joints + offsets)
    )
    errors = np.array(
        [p.joints[wrists] - q.joints[wrists] for p, q in zip(people, fused, strict=True)]
    )
    visible = np.array([person.visibility[wrists] > 0.85 for person in fused])
    assert visible.sum() >= 2
    assert np.abs(errors[visible, 1]).mean() < 0.12


def test_ids_persist_when_either_stream_stops(rgbd_pipeline, data_dir):
    frames = list(open_depth_images(data_dir / "depth/people/realsense_two", color=True))[:18]
    for index, frame in enumerate(frames):
        depth = None if 6 <= index < 10 else frame.depth
        color = None if 12 <= index < 15 else frame.color
        people = rgbd_pipeline.process(depth, frame.camera, color=color, stamp=index / 10)
        assert sorted(person.id for person in people) == [1, 2]


def test_people_whom_depth_sees_through_are_not_reported(rgbd_pipeline, five_people_frame):
    frame = replace(five_people_frame, depth=np.full_like(five_people_frame.depth, 12_000))
    assert rgbd_pipeline.perceive_frame(frame).people == []


def test_depth_of_an_occluder_gives_no_range(rgbd_pipeline, five_people_frame):
    expected = rgbd_pipeline.process(
        np.zeros_like(five_people_frame.depth),
        five_people_frame.camera,
        color=five_people_frame.color,
    )
    depth = np.zeros_like(five_people_frame.depth)
    depth[round(max(person.pixels[0, 1] for person in expected)) :] = 600
    people = rgbd_pipeline.process(depth, five_people_frame.camera, color=five_people_frame.color)
    assert len(people) == 5
    assert all(person.range_from != "depth" and person.near_scale < 0.9 for person in people)


@pytest.mark.parametrize("surface", ["wall", "board"])
def test_photo_of_a_person_is_not_reported(rgbd_pipeline, data_dir, five_people_frame, surface):
    frame = next(iter(open_depth_images(data_dir / "depth/empty/scannet", color=True)))
    color, depth, area = frame.color.copy(), frame.depth.copy(), np.s_[15:335, 400:520]
    color[area] = cv2.resize(five_people_frame.color[55:465, 130:280], (120, 320))
    if surface == "board":
        depth[area] = depth[area] * 0.7  # the real noise of the door behind it
    assert rgbd_pipeline.process(color=color)
    assert rgbd_pipeline.process(depth, frame.camera, color=color) == []


@pytest.mark.parametrize("step", [0.0, 1.0])
def test_entering_person_is_detected_with_repeated_or_sparse_stamps(
    rgbd_pipeline, five_people_frame, step
):
    rgbd_pipeline.perceive(color=np.zeros_like(five_people_frame.color), stamp=5.0)
    frames = (
        rgbd_pipeline.perceive(color=five_people_frame.color, stamp=5 + step * i).people
        for i in range(1, 15)
    )
    assert any(frames)
