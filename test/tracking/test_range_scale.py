"""People whose range is estimated from color, with a persistent scale error."""

from dataclasses import replace

import numpy as np
import pytest

from humannet_ros import Config
from humannet_ros.geometry.floor import Floor
from humannet_ros.synthetic.bodies.rig import make_rotation
from humannet_ros.tracking.range_scale import scale_person

UP = np.array([0.0, -1, 0])


def make_color_detection(robot, x, z, factor, source="height", jitter=0.015):
    """Make a detection at `factor` times its true range and size."""
    person = scale_person(
        robot.make_detection(x, z), factor * (1 + jitter * robot.rng.standard_normal())
    )
    return replace(person, seen_by="color", range_from=source, range_deviation=0.1, near_scale=0.55)


def test_color_only_person_is_tracked_and_keeps_the_range_fields(robot):
    robot.depth = None
    for index in range(45):
        (person,) = robot.track_frame(make_color_detection(robot, -1 + index / 30, 3, 1))
    assert (person.id, person.seen_by, person.range_from) == (1, "color", "height")
    assert (person.range_deviation, person.near_scale) == (0.1, 0.55)
    assert person.motion.confirmed
    assert person.motion.velocity == pytest.approx((1, 0, 0), abs=0.2)
    (coasting,) = robot.track_frame()
    assert (coasting.motion.seen, coasting.near_scale) == (False, 0.55)


def test_covariance_is_elongated_along_the_ray_in_any_frame(robot):
    for _ in range(90):
        (person,) = robot.track_frame(make_color_detection(robot, 3, 4, 1))
    transform = np.eye(4)
    transform[:3, :3] = make_rotation(y=0.9)
    for motion in (person.motion, person.transformed(transform).motion):
        variances, axes = np.linalg.eigh(motion.covariance[:3, :3])
        assert np.sqrt(variances[2]) == pytest.approx(0.5, abs=0.03)
        assert np.sqrt(variances[1]) < 0.1
        assert abs(axes[:, 2] @ motion.position) == pytest.approx(5, abs=0.1)


@pytest.mark.parametrize("factor", [0.85, 1.2, 1.7])
@pytest.mark.parametrize("period", [1, 4, 30])
@pytest.mark.parametrize("speed", [0.0, 0.8])
def test_source_changes_keep_the_id_and_the_velocity(robot, factor, period, speed):
    reports = []
    for index in range(120):
        x, z, phase = 0.5, 6 - speed * index / 30, index // period % 4
        if phase == 1:
            detection = robot.make_detection(x, z, seen_by="both")
        elif phase == 3:
            detection = make_color_detection(robot, x, z, 1.05, "floor", jitter=0.005)
        else:
            detection = make_color_detection(robot, x, z, factor, jitter=0.005)
        (person,) = robot.track_frame(detection)
        reports.append((person, z))
    assert {person.id for person, _ in reports} == {1}
    for person, z in reports[35:]:
        assert person.motion.velocity == pytest.approx((0, 0, -speed), abs=0.25)
        assert person.motion.position[2] == pytest.approx(z, abs=0.25)
        assert person.joints[0, 2] == pytest.approx(z, abs=0.25)


def test_range_calibrated_by_depth_never_moves_the_near_bound_away(robot):
    robot.track_walk((0, 3), (0, 0), 10)
    detection = make_color_detection(robot, 0, 3, 0.85)
    (person,) = robot.track_frame(detection)
    assert person.joints[0, 2] == pytest.approx(3, abs=0.02)
    assert person.near_scale * 3 == pytest.approx(
        detection.near_scale * detection.joints[0, 2], abs=0.02
    )


def test_two_people_on_one_ray_keep_their_ids_when_depth_stops(robot):
    for _ in range(10):
        robot.track_frame(robot.make_detection(0.2, 2), robot.make_detection(0.4, 4))
    robot.depth = None
    for _ in range(10):
        far, near = robot.track_frame(
            make_color_detection(robot, 0.4, 4, 0.9), make_color_detection(robot, 0.2, 2, 1.2)
        )
    assert (near.id, far.id) == (1, 2)


def test_floor_is_the_last_fitted_one_or_else_the_configured_one(robot, camera):
    configured = Config(camera_height=1.4)
    assert robot.sensor.get_floor(Config(), UP) is None
    assert robot.sensor.get_floor(configured, None) is None
    assert robot.sensor.get_floor(configured, UP).height == 1.4
    ray_slopes = np.maximum((np.arange(camera.height) - camera.cy) / camera.fy, 1e-3)
    robot.depth = np.tile(0.9 / ray_slopes[:, None], camera.width).astype(np.float32)
    robot.track_frame()
    assert robot.frame.floor.height == pytest.approx(0.9, abs=0.01)
    robot.depth = np.zeros_like(robot.depth)
    robot.track_empty_frames(20)
    assert robot.frame.floor is None
    tilted = make_rotation(x=0.2) @ UP
    floor = robot.sensor.get_floor(configured, tilted)
    assert floor.height == pytest.approx(0.9, abs=0.01)
    assert floor.up == pytest.approx(tilted, abs=0.01)
    robot.depth = None
    robot.track_frame()
    assert isinstance(robot.frame.floor, Floor)
