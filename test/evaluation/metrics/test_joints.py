"""Joint accuracy against a reference tracker."""

import numpy as np
import pytest

from humannet_ros.datasets.depth_labels import SCORED_JOINTS, read_kinect_joints
from humannet_ros.evaluation.metrics.joints import score_joints
from humannet_ros.io.images.directories import open_depth_images

REFERENCE = np.random.default_rng(0).normal(size=(8, 14, 3))
SUBJECTS = np.repeat([1, 2, 3, 4], 2)


@pytest.mark.parametrize(("offset", "expected"), [(0.0, 1), (0.24, 1), (0.26, 0)])
def test_common_offset_is_subtracted_up_to_15_cm(offset, expected):
    predicted = REFERENCE + offset * np.array([0.6, 0.8, 0])
    assert score_joints(predicted, REFERENCE, SUBJECTS).all_joints == expected


def test_offset_is_estimated_only_from_other_subjects():
    subjects = np.array([1] * 6 + [2] * 2)
    predicted = REFERENCE + (subjects == 1)[:, None, None] * np.array([0.14, 0, 0])
    assert score_joints(predicted, REFERENCE, subjects).all_joints == 0


def test_all_joints_of_a_missed_person_are_incorrect():
    predicted = REFERENCE.copy()
    predicted[:2] = np.nan
    score = score_joints(predicted, REFERENCE, SUBJECTS)
    assert (score.found, score.all_joints, score.wrists) == (0.75, 0.75, 0.75)


def test_wrists_are_scored_separately():
    predicted = REFERENCE.copy()
    predicted[:, SCORED_JOINTS.index("left_wrist")] += 1
    score = score_joints(predicted, REFERENCE, SUBJECTS)
    assert (score.all_joints, score.wrists) == pytest.approx((13 / 14, 0.5))


def test_constant_pose_gives_the_documented_baseline(data_dir):
    directory = data_dir / "depth/joints/utd_mhad"
    labels = read_kinect_joints(directory)
    clouds = [
        f.camera.compute_cloud(f.depth) for f in open_depth_images(directory) if f.name in labels
    ]
    centers = np.array([np.median(cloud, axis=0, keepdims=True) for cloud in clouds])
    reference = np.array([label.joints for label in labels.values()])
    subjects = np.array([label.subject for label in labels.values()])
    score = score_joints(centers + np.median(reference - centers, axis=0), reference, subjects)
    assert (score.all_joints, score.wrists) == pytest.approx((0.76, 0.33), abs=0.005)
