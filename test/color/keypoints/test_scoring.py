"""The color detection score."""

import numpy as np
import pytest

from humannet_ros.color.keypoints.detector_scheduler import DetectorBox
from humannet_ros.color.keypoints.keypoints_2d import Keypoints2D
from humannet_ros.color.keypoints.scoring import can_reach_score, rescore_keypoints

IMAGE = np.zeros((400, 400, 3), np.uint8)


def compute_score(detector_score=0.9, part_score=0.9, visibility=0.9, box_height=200.0):
    keypoints = Keypoints2D(np.zeros((15, 2)), np.ones(15), np.full(15, visibility), part_score)
    box = np.array([0, 0, 10, box_height])
    return rescore_keypoints(keypoints, detector_score, box, IMAGE).score


def test_score_matches_a_worked_example():
    # 0.55 ln 9 + 0.12 ln 9 + 2 * 0.9 + 1.1 ln 0.5 = 2.510 log odds
    assert compute_score() == pytest.approx(0.9248, abs=1e-4)


@pytest.mark.parametrize("name", ["detector_score", "part_score", "visibility", "box_height"])
def test_score_falls_with_each_feature(name):
    assert compute_score(**{name: 0.5}) < compute_score()


def test_box_is_skipped_only_if_confident_keypoints_cannot_reach_min_score():
    detection = DetectorBox(np.array([0, 0, 10, 40.0]), 0.5)
    best_score = compute_score(0.5, part_score=0.999, visibility=1.0, box_height=40.0)
    assert can_reach_score(detection, best_score, IMAGE)
    assert not can_reach_score(detection, best_score + 0.05, IMAGE)
