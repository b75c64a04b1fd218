"""Obstacle, prediction and clearing points, on analytic scenes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from humannet_ros import Camera, Config
from humannet_ros.geometry.transforms import invert_transform, transform_points
from humannet_ros.navigation.clearing import ClearingRays
from humannet_ros.navigation.obstacles import (
    BODY_STRIDE,
    compute_obstacle_points,
    compute_predicted_points,
)
from humannet_ros.tracking.sensor_state import SensorState


def compute_obstacles(frame):
    return compute_obstacle_points(frame, ClearingRays.from_perception(frame))


def compute_prediction(frame, robot=(0.0, 0.0, 0.0), radius=0.4):
    """Return the predicted points in odom, for a robot whose center in odom is `robot`."""
    center = robot and transform_points(invert_transform(frame.fixed_from_camera), np.array(robot))
    points = compute_predicted_points(frame, ClearingRays.from_perception(frame), center, radius)
    return transform_points(frame.fixed_from_camera, points)


def test_only_confirmed_people_are_obstacles(render_scene, make_tracked_person):
    confirmed, tentative = (
        make_tracked_person((3, 0.5)),
        make_tracked_person((3, -0.5), (1, 0), confirmed=False),
    )
    frame = render_scene([confirmed, tentative, replace(tentative, motion=None)])
    np.testing.assert_allclose(compute_obstacles(frame), confirmed.body[::BODY_STRIDE])
    assert compute_prediction(frame).shape == compute_obstacles(render_scene()).shape == (0, 3)


def test_person_half_out_of_view_is_cropped_to_the_view(render_scene, make_tracked_person, camera):
    points = compute_obstacles(render_scene([make_tracked_person((3, 1.85))]))
    assert len(points) > 200
    assert camera.project(points)[:, 0].min() > 0


def test_invalid_depth_does_not_crop_a_person(render_scene, make_tracked_person):
    person = make_tracked_person((3, 0.8), seen=False)
    frame = render_scene([person])
    frame.depth[:, :200] = 0
    assert len(compute_obstacles(frame)) == len(person.body[::BODY_STRIDE])


def test_close_person_includes_surrounding_points_without_the_floor(
    render_scene, make_tracked_person
):
    held = make_tracked_person((0.9, 0), seen=False)
    frame = render_scene([make_tracked_person((0.6, 0))])  # closer than the tracked position
    frame.depth[-10:] = 0.6 / ((np.arange(230, 240)[:, None] - 119.5) / 262)  # the floor
    points = transform_points(
        frame.fixed_from_camera, compute_obstacles(replace(frame, people=[held]))
    )
    measured = points[len(held.body[::BODY_STRIDE]) :]
    assert len(measured) > 20
    assert measured[:, 0].min() < 0.6
    assert measured[:, 2].min() > 0.1


@pytest.mark.parametrize("position", [(0.1, 0), (0.2, 0.6)], ids=["at the lens", "beside it"])
def test_close_person_stays_complete_without_valid_depth(
    render_scene, make_tracked_person, position
):
    person = make_tracked_person(position, seen=False)
    frame = render_scene([person])
    frame.depth[:] = 0
    np.testing.assert_allclose(compute_obstacles(frame), person.body[::BODY_STRIDE])


def test_person_who_stops_inside_the_minimum_range_stays_an_obstacle(
    render_scene, make_tracked_person
):
    state, distances = SensorState(), []
    for index in range(240):
        distance = max(3 - index / 30, 0.1)
        frame = render_scene(
            [replace(make_tracked_person((distance, 0)), motion=None, score=0.95)],
            wall_distance=5.0,
        )
        if distance < 0.7:  # no skeleton is found, and then nothing is measured
            frame.people.clear()
            frame.depth[:, 60:260] = distance * (distance > 0.3)
        frame = state.track_frame(frame, index / 30, frame.fixed_from_camera, Config())
        points = transform_points(frame.fixed_from_camera, compute_obstacles(frame))
        distances.append(np.linalg.norm(points[:, :2] - (distance, 0), axis=1).min(initial=9))
    assert max(distances[2:]) < 0.25


def test_only_a_walking_person_gets_a_predicted_path(render_scene, make_tracked_person):
    points = compute_prediction(
        render_scene([make_tracked_person((3, -1), (0, 1)), make_tracked_person((2, 0), (0.1, 0))])
    )
    np.testing.assert_allclose(points.min(axis=0), (2.8, -1, 0.925), atol=1e-6)
    np.testing.assert_allclose(points.max(axis=0), (3.2, 0.5, 0.925), atol=1e-6)


@pytest.mark.parametrize("is_center_known", [True, False], ids=["center_known", "center unknown"])
def test_predictions_stay_outside_the_robot_footprint(
    render_scene, make_tracked_person, is_center_known
):
    rng, robot, radius, count = np.random.default_rng(0), (0.35, 0.1, 0.0), 0.4, 0
    for _ in range(40):
        position = rng.uniform((0.5, -1), (3, 1))
        velocity = (robot[:2] - position) * rng.uniform(0.5, 2) + rng.normal(0, 0.2, 2)
        points = compute_prediction(
            render_scene([make_tracked_person(position, velocity)]),
            robot if is_center_known else None,
            radius,
        )
        assert (np.linalg.norm(points[:, :2] - robot[:2], axis=1) > radius + 0.1).all()
        count += len(points)
    assert count > 1000


def test_clearing_points_are_measured_points_and_include_the_farthest(
    render_scene, make_tracked_person, camera
):
    frame = render_scene([make_tracked_person((2, 0))], wall_distance=4.0)
    points = ClearingRays.from_perception(frame).points
    assert KDTree(camera.compute_cloud(frame.depth)).query(points)[0].max() < 1e-4
    assert len(set(camera.project(points[points[:, 2] == 4])[:, 0].round())) == camera.width


def test_portrait_camera_gives_the_same_clearing_rays(render_scene):
    frame = render_scene(wall_distance=4.0)
    level = frame.camera
    camera = Camera(level.height, level.width, level.fy, level.fx, level.cy, level.cx)
    swapped = replace(frame, depth=frame.depth.T, camera=camera, up=frame.up[[1, 0, 2]])
    upright, portrait = ClearingRays.from_perception(frame), ClearingRays.from_perception(swapped)
    np.testing.assert_allclose(portrait.points[:, [1, 0, 2]], upright.points)
    assert (portrait.horizontal_axis, portrait.slopes) == (1, upright.slopes)


def remove_measured_range(person):
    return replace(person, seen_by="color", range_from="height", near_scale=0.55)


@pytest.mark.parametrize("with_depth", [True, False])
def test_estimated_range_is_filled_from_its_near_bound(
    render_scene, make_tracked_person, with_depth
):
    person, frame = (
        remove_measured_range(make_tracked_person((4, 1))),
        render_scene(wall_distance=5.5),
    )
    frame = replace(frame, people=[person], depth=frame.depth if with_depth else None)
    points = transform_points(frame.fixed_from_camera, compute_obstacles(frame))[:, :2]
    assert points[:, 0].min() == pytest.approx(0.55 * 3.93, abs=0.02)
    assert len(points) < 2500
    for scale in np.linspace(0.55, 1, 25):  # the whole body is marked at every scale
        body = transform_points(frame.fixed_from_camera, scale * person.body)[::16, :2]
        assert KDTree(points).query(body)[0].max() < 0.05
    assert bool(len(ClearingRays.from_perception(frame).points)) == with_depth


def test_faulty_depth_keeps_only_close_color_detections(render_scene, make_tracked_person):
    frame = render_scene()
    frame.depth[:] = 0
    for distance, expected in ((4.0, False), (1.5, True)):
        frame = replace(frame, people=[remove_measured_range(make_tracked_person((distance, 0)))])
        assert (
            bool(
                len(
                    compute_obstacle_points(
                        frame, ClearingRays.from_perception(frame), depth_faulty=True
                    )
                )
            )
            == expected
        )


def test_a_frozen_image_of_a_distant_person_gives_no_obstacle(render_scene, make_tracked_person):
    perception = replace(render_scene(), people=[make_tracked_person((3.0, 0))])
    clearing = ClearingRays.from_perception(perception)
    assert len(compute_obstacle_points(perception, clearing))
    assert not len(compute_obstacle_points(perception, clearing, depth_faulty=True))


def test_another_camera_s_person_is_an_obstacle_only_when_close(render_scene, make_tracked_person):
    for distance, expected in ((3.0, False), (0.6, True)):
        other_people = [make_tracked_person((distance, 0))]
        perception = replace(render_scene(), people=[], other_people=other_people)
        points = compute_obstacle_points(perception, ClearingRays.from_perception(perception))
        assert bool(len(points)) == expected
