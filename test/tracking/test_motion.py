"""Position, velocity and their covariance."""

import numpy as np
import pytest


@pytest.mark.parametrize("rate", [10, 30])
def test_velocity_and_path_match_a_constant_walk(robot, rate):
    for time in np.arange(1.5 * rate + 1) / rate:
        (person,) = robot.track_frame(
            robot.make_detection(time - 1, 4 - 0.5 * time, noise=0.01), step=1 / rate
        )
    motion = person.motion
    assert motion.velocity == pytest.approx((1, 0, -0.5), abs=0.08)
    assert motion.path[-1] == pytest.approx((2, -0.25, 2.5), abs=0.15)


def test_velocity_is_invalid_for_two_frames(robot):
    motions = [robot.track_walk((0.04 * index, 3), (0, 0), 1).motion for index in range(3)]
    assert [motion.velocity_valid for motion in motions] == [False, False, True]
    assert not motions[1].velocity.any()
    assert motions[1].covariance[3, 3] >= 1


def test_standing_person_has_no_velocity_while_the_robot_rotates(robot):
    speeds = []
    for robot.yaw in np.arange(-0.7, 0.7, 1 / 30):
        (person,) = robot.track_frame(robot.make_detection(0, 3, noise=0.02, score=0.96))
        speeds.append(np.linalg.norm(person.motion.velocity))
    assert person.id == 1
    assert np.mean(speeds[10:]) < 0.03


def test_start_and_stop_are_tracked_within_half_a_second(robot):
    robot.track_walk((0, 3), (0, 0), 90, score=0.96)
    assert robot.track_walk((0, 3), (1, 0), 15, score=0.96).motion.velocity[0] == pytest.approx(
        1, abs=0.2
    )
    assert abs(robot.track_walk((0.5, 3), (0, 0), 15, score=0.96).motion.velocity[0]) < 0.2


@pytest.mark.parametrize("velocity", [(0.8, 0), (0, 0.8)], ids=["sideways", "backwards"])
def test_velocity_may_differ_from_the_heading(robot, velocity):
    person = robot.track_walk((0, 3), velocity, 45, score=0.98)
    assert person.motion.velocity[::2] == pytest.approx(velocity, abs=0.02)


def test_covariance_matches_the_errors(robot):
    ratios = []
    for time in np.arange(450) / 30:
        position = np.array([2 * np.sin(time / 2), 4 + 2 * np.cos(time / 2)])
        velocity = np.array([np.cos(time / 2), -np.sin(time / 2)])
        yaw = np.arctan2(-velocity[0], -velocity[1])
        (person,) = robot.track_frame(robot.make_detection(*position, noise=0.05, yaw=yaw))
        motion = person.motion
        errors = np.concatenate([motion.position[::2] - position, motion.velocity[::2] - velocity])
        ratios.append(errors**2 / motion.covariance.diagonal()[[0, 2, 3, 5]])
        assert np.linalg.eigvalsh(motion.covariance).min() > 0
    assert (np.abs(np.log(np.mean(ratios, axis=0))) < np.log(4)).all()


def test_covariance_is_largest_along_the_ray_and_along_the_velocity(robot):
    variances = robot.track_walk((-1, 3), (1, 0), 30).motion.covariance.diagonal()
    assert variances[2] > 1.3 * variances[0]
    assert variances[3] > 1.3 * variances[5]


def test_covariance_grows_during_occlusion(robot):
    detected = robot.track_walk((0, 3), (1, 0), 30)
    (occluded,) = robot.track_empty_frames(12)[-1]
    assert occluded.motion.covariance[0, 0] > 3 * detected.motion.covariance[0, 0]


def test_one_outlier_barely_moves_a_standing_person(robot):
    robot.track_walk((0, 3), (0, 0), 30)
    motion = robot.track_walk((0.45, 3), (0, 0), 1).motion
    assert abs(motion.position[0]) < 0.1
    assert abs(motion.velocity[0]) < 0.15
