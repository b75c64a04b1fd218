"""Ghosts, duplicates, events and joint errors, on constructed sequences with known results."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from humannet_ros.evaluation.metrics.ghosts import has_duplicate
from humannet_ros.evaluation.metrics.tracking import compare_tracks
from humannet_ros.evaluation.protocols.sequence_scores import (
    SequenceMonitor,
    compare_rig_tracks,
    compute_joint_errors,
    summarize_joint_errors,
)
from humannet_ros.structures.event import Event

RATE = 10
WORLD_FROM_CAMERA = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 1], [0, 0, 0, 1.0]])


def make_joints(x):
    return np.tile([x, 0.0, 3.0], (15, 1))


@pytest.fixture
def make_result(make_person, add_motion):
    """Return a frame's result, with tracks and true people at the given x, 3 m from the camera."""

    def make(index, track_xs=(), person_xs=(0,), *, events=(), action="", **fields):
        stamp = (index + 1) / RATE
        people = [
            add_motion(replace(make_person(), id=track_id, joints=make_joints(x)))
            for track_id, x in enumerate(track_xs, 1)
        ]
        frame = {
            "stamp": stamp,
            "joints": np.array([make_joints(x) for x in person_xs]),
            "velocities": np.zeros((len(person_xs), 3)),
            "visible": np.ones(len(person_xs)),
            "world_from_camera": WORLD_FROM_CAMERA,
            "camera_name": "",
            "actions": (action,),
        }
        events = [Event(event_type, 1, stamp, make_joints(x)[0]) for event_type, x in events]
        return SimpleNamespace(all_people=people, events=events), SimpleNamespace(**frame | fields)

    return make


def monitor_sequences(*sequences):
    monitor = SequenceMonitor()
    monitor.add_sequences(sequences)
    return monitor


@pytest.mark.parametrize(
    ("track_xs", "expected_count"),
    [
        ([0.6] * 30, 1),
        ([0.4] * 30, 0),
        ([0.6] * 10 + [0.4] + [0.6] * 10, 0),
        ([0.6] * 12 + [0.4] + [0.6] * 12, 2),
    ],
)
def test_ghost_is_an_interval_over_1_s_with_nobody_near(make_result, track_xs, expected_count):
    summary = monitor_sequences(make_result(i, [x]) for i, x in enumerate(track_xs)).summarize()
    assert summary["ghosts"] == expected_count
    assert summary["ghosts_per_minute"] == pytest.approx(expected_count * 60 * RATE / len(track_xs))


def test_unconfirmed_track_is_not_a_ghost(make_result):
    sequence = [make_result(index, [2]) for index in range(20)]
    for perception, _ in sequence:
        (person,) = perception.all_people
        perception.all_people = [replace(person, motion=replace(person.motion, confirmed=False))]
    assert monitor_sequences(sequence).summarize()["ghosts"] == 0


@pytest.mark.parametrize(
    ("track_xs", "person_xs", "expected"),
    [([0, 0.3], [0], True), ([0, 0.3], [0, 0.4], False), ([0, 2], [0], False), ([], [0], False)],
)
def test_duplicate_is_a_second_track_on_a_person(make_result, track_xs, person_xs, expected):
    perception, frame = make_result(0, track_xs, person_xs)
    assert has_duplicate(compare_tracks(perception.all_people, frame)) == expected


def test_fall_is_found_late_missed_or_false_by_event_time_and_position(make_result):
    def make_fall(event_xs_by_index):
        for index in range(30):
            events = [("fell", event_xs_by_index[index])] if index in event_xs_by_index else []
            yield make_result(index, events=events, action="falling" * (5 <= index <= 10))

    on_time, repeated, late, early, elsewhere = {20: 0}, {8: 0, 12: 0}, {21: 0}, {4: 0}, {12: 2}
    monitor = monitor_sequences(*map(make_fall, (on_time, repeated, late, early, elsewhere)))
    summary = monitor.summarize_events("fell")
    assert summary["delays"] == [1.0, -0.2, 1.1, None, None]
    assert (summary["found_fraction"], summary["late"], summary["false"]) == (0.4, 1, 3)
    assert monitor.summarize()["false_falls_per_minute"] == pytest.approx(3 / 0.25)


def test_rig_requires_a_person_whom_any_camera_sees(make_result):
    sequence = [
        make_result(index, camera_name=name, visible=np.array([visible]))
        for index, (name, visible) in enumerate([("front", 1), ("left", 0), ("front", 0)])
    ]
    assert [frame.required[0] for frame in compare_rig_tracks(sequence)] == [True, True, False]


def test_joint_errors_are_compared_only_where_both_find_the_person(make_result):
    one_camera = compute_joint_errors([make_result(0, [0.1]), make_result(1, [])])
    two_cameras = compute_joint_errors([make_result(0, [0.06]), make_result(1, [0.3])])
    summary = summarize_joint_errors(np.array([(one_camera[k], e) for k, e in two_cameras.items()]))
    assert summary["one_camera"] == pytest.approx({"found": 0.5, "joint_error_mm": 100})
    assert summary["error_reduction"] == pytest.approx(0.4)
