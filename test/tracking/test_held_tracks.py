"""Tracks of people who are too close for the networks or for the sensor."""

import numpy as np
import pytest


def approach_camera(robot, near_depth=0.0, speed=1.0):
    """Track a person up to 0.7 m, then set half of the image to `near_depth` meters."""
    robot.depth[:] = 5
    person = robot.track_walk((0, 0.7 + 2 * speed), (0, -speed), 60)
    robot.depth = robot.depth.copy()
    robot.depth[:, 80:240] = near_depth
    return person


@pytest.mark.parametrize("speed", [0.5, 1.5])
@pytest.mark.parametrize("near_depth", [0.0, 0.3], ids=["out of range", "in range"])
def test_occluding_person_remains_an_obstacle_in_front_of_the_camera(robot, near_depth, speed):
    before = approach_camera(robot, near_depth, speed)
    for (person,) in robot.track_empty_frames(300):
        assert (person.id, person.motion.confirmed) == (before.id, True)
    assert 0.1 < person.motion.position[2] < 0.5
    assert np.linalg.norm(person.motion.velocity) < 0.01


def test_uncertain_leg_detections_do_not_move_a_held_track(robot):
    before = approach_camera(robot)
    robot.track_empty_frames(15)
    for step in range(20):
        (person,) = robot.track_frame(robot.make_detection(-0.02 * step, 0.6, score=0.7))
    assert person.id == before.id
    assert abs(person.motion.position[0]) < 0.05


@pytest.mark.parametrize(
    ("depth", "frame_count"), [(0.62, 90), (5.0, 15)], ids=["inconclusive", "seen through"]
)
def test_held_track_expires_after_the_occlusion_ends(robot, depth, frame_count):
    approach_camera(robot, speed=0.5)
    robot.track_empty_frames(150)
    robot.depth[:] = depth
    counts = [len(people) for people in robot.track_empty_frames(100)]
    assert sum(counts) == pytest.approx(frame_count, abs=1)


def test_held_track_keeps_its_id_when_the_person_steps_back(robot):
    before = approach_camera(robot)
    robot.track_empty_frames(150)
    robot.depth[:] = 5
    assert robot.track_walk((0, 0.7), (0, 1), 30).id == before.id


def test_distant_stranger_does_not_reacquire_a_held_track(robot):
    before = approach_camera(robot)
    robot.track_empty_frames(120)
    stranger, held = robot.track_frame(robot.make_detection(1.5, 3))
    assert (held.id, held.motion.confirmed) == (before.id, True)
    assert stranger.id != before.id


def test_permanently_invalid_image_region_holds_no_track(robot):
    robot.depth[:, :200] = 5
    robot.track_empty_frames(5)
    robot.track_walk((0, 2), (0, -1), 40)
    assert robot.track_empty_frames(100)[-1] == []


def test_held_track_stays_at_the_camera_when_the_clock_and_pose_jump(robot):
    before = approach_camera(robot)
    (held,) = robot.track_empty_frames(60)[-1]
    robot.yaw = 2.0
    robot.track_frame(step=-50)
    (person,) = robot.track_empty_frames(150)[-1]
    assert (person.id, person.motion.confirmed) == (before.id, True)
    assert person.motion.position == pytest.approx(held.motion.position, abs=0.02)


def test_held_track_persists_through_frames_without_depth(robot):
    before = approach_camera(robot)
    robot.track_empty_frames(30)
    occluded_depth, robot.depth = robot.depth, None
    robot.track_empty_frames(200)
    robot.depth = occluded_depth
    assert [person.id for person in robot.track_frame()] == [before.id]


def test_held_track_does_not_coast_past_an_occluded_camera(robot):
    robot.depth[:] = 5
    before = robot.track_walk((0.45, 3.4), (0, -1.5), 60)
    robot.depth = np.zeros_like(robot.depth)
    (person,) = robot.track_empty_frames(200)[-1]
    assert person.id == before.id
    assert person.motion.position[2] > -0.1


@pytest.mark.parametrize(("speed", "frame_count"), [(1.2, 15), (0.0, 90)], ids=["walks", "stands"])
def test_person_beside_the_camera_is_held_only_if_they_were_standing(robot, speed, frame_count):
    robot.depth[:] = 5
    robot.track_walk((0.75, 0.3 + speed), (0, -speed), 30, score=0.99)
    counts = [len(people) for people in robot.track_empty_frames(100)]
    assert sum(counts) == pytest.approx(frame_count, abs=1)


def test_hold_resumes_if_the_occlusion_only_flickers(robot):
    before = approach_camera(robot)
    robot.track_empty_frames(30)
    occluded, robot.depth = robot.depth, np.full_like(robot.depth, 5)
    robot.track_empty_frames(5)
    robot.depth = occluded
    assert [person.id for person in robot.track_empty_frames(150)[-1]] == [before.id]


@pytest.mark.parametrize(
    ("depth", "frame_count"), [(0.8, 15), (0.0, 100)], ids=["valid", "invalid"]
)
def test_briefly_confirmed_track_is_held_only_if_it_is_the_occluder(robot, depth, frame_count):
    robot.depth[:] = 5
    robot.track_empty_frames(5)
    robot.track_walk((0, 0.8), (0, 0), 4, score=0.93)
    robot.depth = np.zeros_like(robot.depth)
    robot.depth[:, 30:290] = depth
    counts = [len(people) for people in robot.track_empty_frames(100)]
    assert sum(counts) == pytest.approx(frame_count, abs=1)
