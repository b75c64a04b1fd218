"""The metrics that need no ground truth."""

import numpy as np
import pytest

from humannet_ros.evaluation.metrics.histogram import Histogram
from humannet_ros.evaluation.metrics.unlabeled import UnlabeledMetrics, compute_depth_fit


def test_histogram_statistics_agree_with_numpy():
    values, histogram = np.random.default_rng(0).lognormal(-4, 1, 5000), Histogram()
    for value in values:
        histogram.add(value)
    summary = histogram.summarize()
    assert summary["mean"] == pytest.approx(values.mean())
    assert summary["percentile_95"] == pytest.approx(np.percentile(values, 95), rel=0.01)
    assert sum(summary["histogram"]["counts"]) == 5000


def test_depth_fit_distinguishes_offset_false_and_occluded_bodies(labeled_frame, make_detection):
    frame, _ = labeled_frame

    def compute_fit(*offset):
        return compute_depth_fit(make_detection(offset).body, frame.depth, frame.camera)

    assert compute_fit(0, 0, 0).error < 0.01
    assert compute_fit(0, 0, 0.05).error == pytest.approx(0.05, abs=0.015)
    assert compute_fit(1, 0, 0).seen_through > 0.9
    assert compute_fit(0, -0.5, 3) is None


def test_jitter_excludes_constant_velocity_and_camera_motion(make_person, add_motion):
    unlabeled, pose = UnlabeledMetrics(track_timeout=1), np.eye(4)
    for index in range(10):
        pose[0, 3] = 0.1 * (index % 2)
        person = make_person((index / 10 - pose[0, 3], 0.005 * (-1) ** index, 3))
        unlabeled.update_tracks([add_motion(person)], index / 10, pose)
    unlabeled.update_tracks([add_motion(make_person())], 5.0, pose)  # the id is reused
    unlabeled.end_recording()
    metrics = unlabeled.summarize()
    assert metrics["jitter"]["mean"] == pytest.approx(0.01)
    assert (metrics["track_seconds"]["count"], metrics["track_seconds"]["max"]) == (2, 0.9)
