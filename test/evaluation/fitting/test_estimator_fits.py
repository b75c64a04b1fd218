"""The fits of the depth score, the color score and the color range stddev."""

from pathlib import Path

import numpy as np
import pytest

from humannet_ros import Config
from humannet_ros.datasets.coco_keypoints import LabeledPhoto, PersonAnnotation
from humannet_ros.depth.scoring import CALIBRATION, ScoreCalibration
from humannet_ros.errors import InputError
from humannet_ros.evaluation.fitting.color_range import fit_color_range
from humannet_ros.evaluation.fitting.color_score import label_boxes
from humannet_ros.evaluation.fitting.depth_score import fit_calibration, fit_depth_score
from humannet_ros.evaluation.fitting.results import FittingContext


def test_depth_calibration_recovers_known_probabilities():
    rng = np.random.default_rng(0)
    expected = ScoreCalibration(CALIBRATION.raw_scores, (0.0, 0.5, 0.7, 0.8, 0.95))
    raw_scores = rng.uniform(0.88, 1, 20_000)
    labels = rng.random(len(raw_scores)) < expected.compute_probabilities(raw_scores)
    fitted = fit_calibration(raw_scores, labels)
    np.testing.assert_allclose(fitted.probabilities, expected.probabilities, atol=0.03)


def test_depth_calibration_rejects_an_empty_sample():
    with pytest.raises(InputError, match="--size"):
        fit_calibration(np.empty(0), np.empty(0, bool))


def test_boxes_are_labeled_one_to_one_and_crowds_are_omitted():
    person, crowd = np.array([0.0, 0, 50, 100]), np.array([200.0, 0, 400, 100])
    annotations = [
        PersonAnnotation(box, np.zeros((13, 2)), np.zeros(13), box is crowd)
        for box in (person, crowd)
    ]
    boxes = np.array([person, person + 5, (250, 0, 300, 100), (500, 0, 550, 100)])
    labels = label_boxes(boxes, LabeledPhoto(Path(), annotations, complete=True))
    assert labels == {0: True, 1: False, 3: False}
    assert label_boxes(boxes[:1], LabeledPhoto(Path(), [], complete=True)) == {0: False}


def test_depth_fit_does_not_increase_the_loss(data_dir):
    result = fit_depth_score(FittingContext(data_dir, Config(device="cpu"), size=0.01))
    assert result.sample_count > 5
    assert result.metrics["log_loss"].refitted <= result.metrics["log_loss"].shipped


def test_shipped_range_stddevs_are_within_a_factor_of_two(data_dir):
    result = fit_color_range(FittingContext(data_dir, Config(device="cpu"), size=0.1))
    assert [0.5 < factor.refitted < 2 for factor in result.coefficients.values()] == [True] * 2
