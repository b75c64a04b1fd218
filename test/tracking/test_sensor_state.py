"""Missing poses, irregular stamps, and the floor."""

import numpy as np
import pytest


def test_without_a_pose_tracking_is_in_the_optical_frame(robot):
    robot.has_pose = False
    person = robot.track_walk((0, 3), (1, 0), 30)
    assert robot.frame.fixed_from_camera is None
    assert person.motion.velocity == pytest.approx((1, 0, 0), abs=0.05)


def test_late_first_pose_keeps_ids_and_adds_no_velocity(robot):
    robot.has_pose, robot.yaw = False, 0.4
    before = robot.track_walk((0, 3), (0, 0), 10)
    robot.has_pose = True
    for _ in range(10):
        person = robot.track_walk((0, 3), (0, 0), 1)
        assert person.id == before.id
        assert person.motion.velocity == pytest.approx(0, abs=1e-6)
    assert person.motion.velocity_valid
    assert robot.frame.fixed_from_camera is not None


def test_lost_pose_invalidates_velocity_but_keeps_the_frame_and_ids(robot):
    before = robot.track_walk((0, 3), (0, 0), 10)
    last_pose, robot.has_pose = robot.frame.fixed_from_camera, False
    for robot.yaw in np.linspace(0, 0.5, 30):
        person = robot.track_walk((0, 3), (0, 0), 1)
        assert (person.id, person.motion.velocity_valid) == (before.id, False)
        assert not person.motion.velocity.any()
        assert np.array_equal(robot.frame.fixed_from_camera, last_pose)
    robot.has_pose = True
    after = robot.track_walk((0, 3), (0, 0), 8)
    assert (after.id, after.motion.velocity_valid) == (before.id, True)
    assert np.linalg.norm(after.motion.velocity) < 0.05


def test_backward_time_jump_deletes_tracks_without_reusing_ids(robot):
    before = robot.track_walk((0, 0.8), (0, 0), 30)
    assert robot.track_frame(step=-1) == []
    assert robot.track_walk((0, 0.8), (0, 0), 1).id == before.id + 1


def track_depth_then_color(robot):
    """Track a walking person with depth, then for one second with color only."""
    robot.track_walk((0, 3), (1, 0), 30)
    depth, robot.depth = robot.depth, None
    person = robot.track_walk((1, 3), (1, 0), 30)
    robot.depth = depth
    return person


def test_late_depth_leaves_tracks_unchanged(robot):
    before = track_depth_then_color(robot)
    assert (robot.track_frame(robot.make_detection(1.2, 3), step=-0.8), robot.frame.late) == (
        [before],
        True,
    )
    after = robot.track_walk((2, 3), (1, 0), 1, step=0.8 + 1 / 30)
    assert (after.id, robot.frame.late) == (before.id, False)
    assert after.motion.velocity[0] == pytest.approx(1, abs=0.05)


def test_decreasing_depth_stamps_are_a_time_jump(robot):
    track_depth_then_color(robot)
    assert (robot.track_frame(step=-1.5), robot.frame.late) == ([], False)


def test_short_bag_loop_gives_no_backward_velocity(robot):
    for _ in range(5):
        robot.stamp = 100
        motion = robot.track_walk((0, 3), (1.5, 0), 6, score=0.97).motion
        assert motion.velocity_valid
        assert motion.velocity[0] == pytest.approx(1.5, abs=0.5)


def test_repeated_stamps_keep_ids_and_invalidate_velocity(robot):
    before = robot.track_walk((-2, 3), (1, 0), 10)
    repeated = robot.track_walk((-2 + 1 / 3, 3), (1, 0), 90, step=0)
    assert (repeated.id, repeated.motion.velocity_valid) == (before.id, False)
    robot.stamp += 3
    after = robot.track_walk((1 + 1 / 3, 3), (1, 0), 20)
    assert after.id == before.id
    assert after.motion.velocity[0] == pytest.approx(1, abs=0.1)


def test_tracks_expire_while_stamps_repeat(robot):
    robot.track_walk((0, 3), (0, 0), 10)
    assert [robot.track_frame(step=0) for _ in range(30)][-1] == []


def test_short_stall_keeps_a_walking_persons_id(robot):
    before = robot.track_walk((-1, 3), (1, 0), 30)
    assert robot.track_walk((1, 3), (1, 0), 1, step=1).id == before.id


@pytest.mark.parametrize("seconds", [10, 1e9])
def test_long_stall_deletes_distant_tracks_but_keeps_near_ones(robot, seconds):
    for z in np.linspace(1.5, 0.7, 24):
        near, _ = robot.track_frame(robot.make_detection(0, z), robot.make_detection(1, 4))
    (kept,) = robot.track_frame(step=seconds)
    assert (kept.id, kept.motion.confirmed) == (near.id, True)
    assert kept.motion.position == pytest.approx(near.motion.position, abs=0.05)
