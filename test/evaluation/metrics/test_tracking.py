"""Tracking metrics, on constructed sequences of a few frames."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from humannet_ros.errors import MissingExtraError
from humannet_ros.evaluation.metrics.tracking import (
    TrackingMetrics,
    compare_tracks,
    count_frames_to_obstacle,
    score_identities,
    score_velocities,
)
from humannet_ros.structures.person import Motion


def make_ground_truth(*positions, visible=1.0, speed=0.0):
    """Return people at (x, z) `positions`, all moving along x."""
    joints = np.reshape([[(x, 0, z)] * 15 for x, z in positions], (-1, 15, 3))
    velocities = np.tile([speed, 0, 0], (len(positions), 1))
    return SimpleNamespace(
        joints=joints, velocities=velocities, visible=np.ones(len(positions)) * visible
    )


@pytest.fixture
def make_track(make_person):
    def make(track_id, x, z, *, speed=0.0, valid=True, confirmed=True):
        motion = Motion(
            position=np.array([x, 0, z]),
            velocity=np.array([speed, 0, 0]),
            covariance=np.eye(6),
            velocity_valid=valid,
            path=np.zeros((6, 3)),
            confirmed=confirmed,
            seen=True,
        )
        return replace(make_person(id=track_id), motion=motion)

    return make


def test_id_switch_and_unmatched_track_are_counted(make_track):
    pytest.importorskip("motrics")
    reports = [make_track(1, 0.49, 3)] * 6 + [make_track(2, 0, 3)] * 3 + [make_track(2, 0.51, 3)]
    score = score_identities(
        [[compare_tracks([person], make_ground_truth((0, 3))) for person in reports]]
    )
    assert (score.people, score.missed, score.false, score.switches) == (10, 1, 1, 1)
    assert (score.mota, score.idf1) == pytest.approx((0.7, 0.6))


def test_each_far_or_occluded_person_excuses_one_track(make_track):
    pytest.importorskip("motrics")
    ground_truth = make_ground_truth((0, 3), (0, 6.1), (2, 3), visible=[0.3, 1, 0.29])
    people = [
        make_track(1, 0, 3),
        make_track(2, 0, 6.1),
        make_track(3, 2, 3),
        make_track(4, 2.1, 3),
    ]
    score = score_identities(
        [[compare_tracks(people, ground_truth), compare_tracks([], make_ground_truth())]]
    )
    assert (score.people, score.missed, score.false) == (1, 0, 1)


def test_missing_motrics_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "motrics", None)
    with pytest.raises(MissingExtraError, match=r"\[evaluate\]"):
        score_identities([])


def test_invalid_velocities_never_improve_the_score(make_track):
    people = [make_track(1, 0, 3, valid=False), make_track(1, 0, 3, speed=0.8)]
    moving = [compare_tracks([person], make_ground_truth((0, 3), speed=1)) for person in people]
    standing = [compare_tracks([person], make_ground_truth((0, 3))) for person in people]
    assert score_velocities(moving + standing, walking=True).mean == pytest.approx(0.6)
    assert score_velocities(moving + standing, walking=False).mean == pytest.approx(0.8)


def test_entry_delay_runs_from_the_first_required_frame_to_confirmation(make_track):
    sequence = [
        ([], make_ground_truth((0, 3), visible=0.2)),
        ([make_track(1, 2, 3)], make_ground_truth((0, 3), visible=0.3)),
        ([make_track(2, 0, 3, confirmed=False)], make_ground_truth((0, 3), visible=0.2)),
        ([make_track(2, 0, 3)], make_ground_truth((0, 3))),
    ]
    assert [count_frames_to_obstacle(part) for part in (sequence, sequence[3:], sequence[:3])] == [
        3,
        1,
        None,
    ]


def test_sequence_totals_equal_those_of_motrics(labeled_frame, make_detection, add_motion):
    pytest.importorskip("motrics")
    ground_truth = replace(labeled_frame[1], velocities=np.zeros((1, 3)))
    first, second = (add_motion(make_detection(id=track_id)) for track_id in (1, 2))
    false_positive = add_motion(make_detection((2, 0, 0), id=3))
    sequences = [[[first], [first, false_positive], [second], []], [[second], [second]]]
    metrics = TrackingMetrics(identities=True)
    for sequence in sequences:
        for people in sequence:
            metrics.add(people, ground_truth)
        metrics.end_sequence()
    expected = score_identities([[compare_tracks(p, ground_truth) for p in s] for s in sequences])
    assert expected.switches == 1
    assert metrics.summarize()["identities"] == pytest.approx(vars(expected))
