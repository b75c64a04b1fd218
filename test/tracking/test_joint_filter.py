"""Filtering of joints, bone lengths, heading and posture."""

from dataclasses import replace

import numpy as np
import pytest

from humannet_ros.tracking.detections import PARENT_INDICES

WRIST = 5


def test_joint_noise_is_reduced_without_lag(robot):
    errors, lengths = [], []
    for x in np.arange(120) / 20:
        expected = robot.make_detection(x - 3, 4)
        noisy = expected.joints + robot.rng.normal(0, 0.015, (15, 3))
        (person,) = robot.track_frame(replace(expected, joints=noisy))
        errors.append(person.joints - expected.joints)
        lengths.append(np.linalg.norm(person.joints - person.joints[PARENT_INDICES], axis=1))
    assert np.std(errors[30:]) < 0.8 * 0.015
    assert abs(np.mean(errors[30:], axis=(0, 1))[0]) < 0.003  # a frame's lag would be 0.05
    assert np.std(lengths[60:], axis=0).max() < 0.003


def test_waving_hand_is_tracked_and_its_surface_moves_with_it(robot):
    standing = robot.make_detection(0, 3)
    forearm = np.linalg.norm(standing.joints[WRIST] - standing.joints[WRIST - 1])
    errors = []
    for angle in 0.7 * np.sin(np.arange(90) * 2 * np.pi / 30):
        joints = standing.joints.copy()
        joints[WRIST] = joints[WRIST - 1] + forearm * np.array([np.sin(angle), -np.cos(angle), 0])
        (person,) = robot.track_frame(replace(standing, joints=joints))
        offset = person.joints[WRIST] - joints[WRIST]
        errors.append(np.linalg.norm(offset))
        assert np.abs(person.body - standing.body - offset).max(axis=1).min() < 1e-5
        assert person.box.contains(person.body, margin=1e-4).all()
    assert np.mean(errors) < 0.035


def test_heading_ignores_one_flip_and_tracks_a_rotation(robot):
    robot.track_walk((0, 3), (0, 0), 10)
    assert robot.track_walk((0, 3), (0, 0), 1, yaw=np.pi).box.axes[2, 0] < -0.99
    rotated = robot.track_walk((0, 3), (0, 0), 15, yaw=np.pi / 2)
    assert rotated.box.axes[:, 0] == pytest.approx((-1, 0, 0), abs=0.1)


def test_heading_has_no_lag_when_the_robot_rotates(robot):
    for robot.yaw in np.linspace(0, 0.5, 15):
        (person,) = robot.track_frame(robot.make_detection(0, 3))
    assert person.box.axes[:, 0] == pytest.approx((-np.sin(0.5), 0, -np.cos(0.5)), abs=1e-3)


def test_posture_changes_only_when_it_persists(robot):
    robot.track_walk((0, 3), (0, 0), 10)
    assert robot.track_walk((0, 3), (0, 0), 2, posture="sitting").posture == "standing"
    assert robot.track_walk((0, 3), (0, 0), 2, posture="sitting").posture == "sitting"
