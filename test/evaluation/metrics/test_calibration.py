"""Calibration of scores and covariances."""

import numpy as np
import pytest

from humannet_ros.evaluation.metrics.calibration import Coverage, Reliability


def test_overconfident_scores_have_a_calibration_error():
    reliability = Reliability()
    for index in range(100):
        reliability.add(0.9, is_true=index < 60)
    metrics = reliability.summarize()
    assert metrics["calibration_error"] == pytest.approx(0.3)
    assert metrics["brier"] == pytest.approx(0.6 * 0.1**2 + 0.4 * 0.9**2)


def test_correct_covariance_has_nominal_coverage_despite_vertical_errors():
    coverage, stddevs, up = Coverage(), np.array([0.02, 0.01, 0.1]), np.array([0.0, -1, 0])
    for error in np.random.default_rng(0).normal(0, stddevs * (1, 50, 1), (2000, 3)):
        coverage.add(error, np.diag(stddevs**2), up)
    metrics = coverage.summarize()
    assert metrics["held"] == pytest.approx(metrics["expected"], abs=0.03)
