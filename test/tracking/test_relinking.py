"""Lost tracks without color: who gets their ids."""

from dataclasses import replace

import pytest

from humannet_ros.structures.event import IdChange
from humannet_ros.tracking.range_scale import scale_person


def make_sized_detection(robot, x, size, score):
    return scale_person(robot.make_detection(x / size, 3 / size, score=score), size)


def test_uncertain_detection_gets_a_lost_id_once_its_shape_is_known(robot):
    for _ in range(30):
        _, tall = robot.track_frame(
            make_sized_detection(robot, 0.3, 0.88, 0.99), make_sized_detection(robot, 1.8, 1, 0.99)
        )
    robot.track_empty_frames(45)
    (first,) = robot.track_frame(make_sized_detection(robot, 1.0, 0.88, 0.6))  # truncated
    assert first.id == 3
    id_changes = []
    for _ in range(15):
        (person,) = robot.track_frame(make_sized_detection(robot, 1.0, 1, 0.99))
        id_changes += robot.frame.id_changes
    assert (person.id, id_changes) == (tall.id, [IdChange(3, tall.id)])


def test_stranger_of_another_stature_at_the_same_position_gets_a_new_id(robot):
    before = robot.track_walk((1, 3), (0, 0), 30, score=0.99)
    robot.track_empty_frames(45)
    for _ in range(30):
        (person,) = robot.track_frame(make_sized_detection(robot, 1, 0.88, 0.99))
        assert person.id != before.id


@pytest.mark.parametrize("speed", [0.0, 1.3])
@pytest.mark.parametrize("yaw", [-1.57, 1.57], ids=["facing right", "facing left"])
@pytest.mark.parametrize("frame_count", [1, 100], ids=["no frames", "empty frames"])
def test_person_who_returns_after_20_seconds_keeps_their_id(robot, speed, yaw, frame_count):
    robot.config = replace(robot.config, track_timeout=30.0)
    before = robot.track_walk((1 - speed, 3), (speed, 0), 30, score=0.99)
    for _ in range(frame_count - 1):
        robot.track_frame(step=20 / frame_count)
    robot.stamp += 20 / frame_count
    assert robot.track_walk((1, 3), (0, 0), 10, score=0.99, yaw=yaw).id == before.id
