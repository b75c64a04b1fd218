"""The depth score: its values, and its agreement with the precision on simulated scenes."""

import numpy as np
import pytest

from humannet_ros import Config
from humannet_ros.depth.estimator import DepthEstimator
from humannet_ros.depth.scoring import compute_min_box_score, compute_scores
from humannet_ros.evaluation.metrics.bodies import match_people
from humannet_ros.pipeline.devices import create_network_loader


@pytest.mark.parametrize(
    ("box_score", "reconstruction_score", "expected"),
    [
        (0.0, 1.0, 0.0),
        (0.25, 1.0, 0.5),  # the geometric mean, unchanged up to 0.88
        (0.9, 0.4, 0.6),
        (0.91, 0.91, 0.925),  # midway between two knots
        (0.94, 0.94, 0.97),
        (0.97, 0.97, 0.995),
        (1.0, 1.0, 1.0),
    ],
)
def test_score_is_the_calibrated_geometric_mean(box_score, reconstruction_score, expected):
    scores = compute_scores(np.array([box_score]), np.array([reconstruction_score]))
    assert scores == pytest.approx([expected])


def test_score_increases_strictly():
    confidences = np.linspace(0, 1, 101)
    assert (np.diff(compute_scores(confidences, confidences)) > 0).all()


@pytest.mark.parametrize("min_score", [0.3, 0.74, 0.95, 0.999])
def test_min_box_score_drops_exactly_the_boxes_that_cannot_reach_min_score(min_score):
    box_scores = np.random.default_rng(0).random(5000)
    is_reachable = np.array(compute_scores(box_scores, np.ones(5000))) >= min_score
    np.testing.assert_array_equal(box_scores >= compute_min_box_score(min_score), is_reachable)


def test_scores_separate_people_from_clutter_and_do_not_exceed_the_precision(standing_simulator):
    estimator = DepthEstimator.from_loader(create_network_loader(Config(), "cpu"))
    scores, labels = [], []
    for seed in range(30):
        scene = standing_simulator.sample_scene(seed)
        depth, camera = scene.camera.undistort(scene.depth)
        people = estimator.estimate(depth, camera, min_score=0.05, max_people=32).people
        joints = np.reshape([person.joints for person in scene.people], (-1, 15, 3))
        matching = match_people(people, joints, np.array([p.visible for p in scene.people]))
        scores += [person.score for person in people]
        labels += [index not in matching.false_positives for index in range(len(people))]
    scores, labels = np.array(scores), np.array(labels)
    assert min(labels.sum(), (~labels).sum()) >= 10
    assert (scores[labels, None] > scores[~labels]).mean() > 0.9  # area under the ROC curve
    is_reported = scores >= Config().min_score
    assert labels[is_reported].mean() > scores[is_reported].mean() - 0.03
