"""Recall and precision against labeled boxes."""

from dataclasses import replace

import numpy as np
import pytest

from humannet_ros.datasets.depth_labels import LabeledBox
from humannet_ros.evaluation.metrics.detection import is_facing_away, match_boxes, score_detections
from humannet_ros.geometry.matching import solve_assignment

CENTER_BOX = LabeledBox((120, 50, 200, 200), (2.9, 3.1))
"""The box of a person whose pelvis is at (0, 0, 3)."""


@pytest.mark.parametrize(("z", "match_count"), [(2.39, 0), (2.41, 1), (3.59, 1), (3.61, 0)])
def test_torso_must_be_within_half_a_meter_of_the_range(make_person, z, match_count):
    pairs, false_positives = match_boxes([make_person((0, 0, z))], [CENTER_BOX])
    assert (len(pairs), len(false_positives)) == (match_count, 1 - match_count)


@pytest.mark.parametrize(("inside", "x", "match_count"), [(1, 160, 0), (2, 203, 1), (2, 205, 0)])
def test_two_joints_must_be_inside_the_grown_box(make_person, inside, x, match_count):
    pixels = np.linspace((120, 10), (200, 20), 15)  # all above the box
    pixels[-inside:] = (x, 190)
    pairs, _ = match_boxes([replace(make_person(), pixels=pixels)], [CENTER_BOX])
    assert len(pairs) == match_count


def test_tiny_detection_inside_a_box_does_not_match(make_person):
    tiny = replace(make_person(), pixels=np.full((15, 2), 150.0))
    assert match_boxes([tiny], [CENTER_BOX]) == ([], [0])


def test_duplicate_is_a_false_positive_and_the_better_fit_is_kept(make_person):
    assert match_boxes([make_person((0.4, 0, 3)), make_person()], [CENTER_BOX]) == ([(1, 0)], [0])


def test_ignored_box_is_neither_required_nor_a_false_positive(make_person):
    ignored = replace(CENTER_BOX, ignore=True)
    frames = [
        ([make_person(), make_person((1.5, 0, 3))], [ignored]),
        ([], [ignored, CENTER_BOX]),
        ([make_person()], [ignored, CENTER_BOX]),
        ([make_person()], []),
    ]
    score = score_detections(frames)
    assert (score.frames, score.people, score.found, score.false) == (4, 2, 1, 2)
    assert (score.recall, score.precision) == pytest.approx((1 / 2, 1 / 3))


def test_assignment_prefers_more_pairs_to_one_cheap_pair():
    cost = np.array([[0.0, 0.4], [0.4, 0.6]])
    assert solve_assignment(cost, cost < 0.5) == [(0, 1), (1, 0)]


@pytest.mark.parametrize("away", [False, True])
def test_facing_direction_is_the_x_axis_of_the_box(make_person, away):
    assert is_facing_away(make_person((1, 0, 3), facing_away=away)) == away
