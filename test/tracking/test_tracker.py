"""Id assignment and track confirmation."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from humannet_ros.structures.person import MAX_ID
from humannet_ros.tracking.range_scale import scale_person


def test_ids_survive_a_crossing_with_occlusion(robot):
    ids = set()
    for x in np.linspace(-1.5, 1.5, 90):
        people = [
            robot.make_detection(x, 3.0, noise=0.03),
            robot.make_detection(-x, 3.4, noise=0.03),
        ]
        reported = robot.track_frame(
            *(people[:1] if abs(x) < 0.25 else robot.rng.permutation(people))
        )
        ids |= {(p.id, bool(p.motion.position[2] < 3.2)) for p in reported}
    assert len(ids) == len(dict(ids)) == 2


def test_occluded_person_coasts_briefly_and_keeps_the_id(robot):
    before = robot.track_walk((-1, 3), (1, 0), 30)
    occluded_reports = robot.track_empty_frames(30)
    (coasting,) = occluded_reports[9]
    assert (coasting.id, coasting.motion.seen, coasting.visibility.max()) == (before.id, False, 0)
    assert coasting.joints[0, 0] == pytest.approx(0.3, abs=0.1)
    assert occluded_reports[-1] == []
    assert robot.track_walk((1, 3), (1, 0), 1).id == before.id


@pytest.mark.parametrize(("size", "is_same_id"), [(1.0, True), (0.75, False)])
def test_lost_track_is_reacquired_only_with_similar_bone_lengths(robot, size, is_same_id):
    before = robot.track_walk((-1, 3), (0, 0), 30, score=0.99)
    robot.track_empty_frames(25)
    (person,) = robot.track_frame(
        scale_person(robot.make_detection(-0.1 / size, 3 / size, score=0.97), size)
    )
    assert (person.id == before.id) == is_same_id
    assert person.motion.position[0] == pytest.approx(-0.1, abs=0.02)
    assert (person.motion.confirmed, person.motion.velocity_valid) == (False, False)


@pytest.mark.parametrize(("speed", "is_same_id"), [(1.2, True), (0.0, False)])
def test_reacquisition_radius_grows_with_the_last_speed(robot, speed, is_same_id):
    before = robot.track_walk((-1 - speed, 3), (speed, 0), 30, score=0.99)
    robot.track_empty_frames(45)
    assert (robot.track_walk((1.4, 3), (1, 0), 10, score=0.99).id == before.id) == is_same_id


def test_fluctuating_detection_keeps_its_id_but_is_confirmed_late(robot):
    score = 1 - 0.9 * (1 - robot.config.confirm_score)
    first = robot.track_walk((0, 3), (0, 0), 1, score=score)
    robot.track_empty_frames(30)
    person = robot.track_walk((0, 3), (0, 0), 3, score=score)
    assert (person.id, person.motion.confirmed) == (first.id, False)
    assert robot.track_walk((0, 3), (0, 0), 7, score=score).motion.confirmed


def test_id_expires_after_track_timeout(robot):
    before = robot.track_walk((0, 3), (0, 0), 10)
    robot.track_empty_frames(round(30 * robot.config.track_timeout) + 1)
    assert robot.track_walk((0, 3), (0, 0), 1).id != before.id


def test_seen_through_track_is_not_reported(robot):
    robot.depth[:] = 6
    robot.track_walk((0, 3), (0, 0), 10)
    assert robot.track_frame() == []


@pytest.mark.parametrize(
    ("uncertainty_ratio", "frame_count"), [(0.1, 1), (0.2, 2), (0.45, 2), (0.9, 3), (1.1, None)]
)
def test_higher_score_confirms_sooner(robot, uncertainty_ratio, frame_count):
    score = 1 - uncertainty_ratio * (1 - robot.config.confirm_score)
    confirmed = [
        robot.track_walk((0, 3), (0, 0), 1, score=score).motion.confirmed for _ in range(60)
    ]
    assert confirmed == [bool(frame_count) and n >= frame_count for n in range(1, 61)]


def test_displacement_confirms_an_uncertain_track(robot):
    score = 1 - 1.3 * (1 - robot.config.confirm_score)
    assert robot.track_walk((-1, 3), (1, 0), 30, score=score).motion.confirmed is True


@pytest.mark.parametrize(
    ("earlier_depth", "has_pose", "is_confirmed"), [(6, 1, 1), (3, 1, 0), (6, 0, 0)]
)
def test_entry_into_free_space_confirms_a_weak_detection(
    robot, earlier_depth, has_pose, is_confirmed
):
    robot.has_pose = has_pose
    robot.depth = np.full_like(robot.depth, earlier_depth)
    robot.track_empty_frames(15)
    robot.depth = np.full_like(robot.depth, 3)
    people = robot.track_frame(robot.make_detection(0, 3, score=0.8 * robot.config.min_score))
    assert [person.motion.confirmed for person in people] == [True] * is_confirmed


def test_weak_detections_start_no_track_and_continue_one_briefly(robot):
    weak = robot.make_detection(0, 3, score=0.8 * robot.config.min_score)
    assert robot.track_frame(weak) == []
    robot.track_walk((0, 3), (0, 0), 5)
    reports = [robot.track_frame(weak) for _ in range(60)]
    assert reports[20][0].motion.seen
    assert reports[-1] == []


def test_uncertain_duplicate_is_dropped_but_confident_neighbor_is_not(robot):
    person = robot.make_detection(0, 3, score=0.99)
    assert (
        len(robot.track_frame(person, robot.make_detection(0.4, 3, score=robot.config.min_score)))
        == 1
    )
    assert len(robot.track_frame(person, robot.make_detection(0.4, 3, score=0.98))) == 2


def test_ids_and_memory_are_bounded_after_10000_people(robot):
    resident = robot.make_detection(0, 2)
    crowds = [[robot.make_detection(2 * x, 5 + 2 * z) for x in range(99)] for z in range(3)]
    robot.depth = robot.depth[:1, :1]
    robot.camera = type(robot.camera)(1, 1, 1, 1, 0, 0)
    sizes = []
    for index in range(102):
        # Three crowds exceed the track limit, so each crowd is new when it reappears.
        people = [
            p for p in robot.track_frame(resident, *crowds[index % 3], step=0.3) if p.motion.seen
        ]
        ids = [person.id for person in people]
        assert ids[0] == 1
        assert len(set(ids)) == 100
        assert 1 <= min(ids) <= max(ids) <= MAX_ID
        if index in (11, 101):
            sizes.append(len(pickle.dumps(robot.sensor)))
    assert sizes[1] < 1.05 * sizes[0]


@pytest.mark.parametrize(("frame_count", "stays_confirmed"), [(4, False), (20, True)])
def test_low_scores_revoke_only_a_brief_confirmation(robot, frame_count, stays_confirmed):
    assert robot.track_walk((0, 3), (0, 0), frame_count, score=0.93).motion.confirmed
    assert robot.track_walk((0, 3), (0, 0), 6, score=0.6).motion.confirmed == stays_confirmed


def test_faulty_depth_does_not_refute_a_track(robot):
    robot.depth[:] = 6
    before = robot.track_walk((0, 3), (0, 0), 10)
    frozen = replace(robot.frame, people=[], fault="the camera is frozen")
    pose = robot.frame.fixed_from_camera
    result = robot.sensor.track_frame(frozen, robot.stamp + 1 / 30, pose, robot.config)
    assert [person.id for person in result.people] == [before.id]
