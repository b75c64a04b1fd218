"""The bundled weights on real depth images. The thresholds are the documented minimum accuracy."""

import pytest

from humannet_ros.evaluation.protocols.depth import DepthEvaluation


@pytest.fixture(scope="module")
def evaluation(data_dir, shipped_pipeline):
    return DepthEvaluation(data_dir, shipped_pipeline.perceive_frame)


def test_joints_agree_with_the_kinect_tracker(evaluation):
    metrics = evaluation.evaluate_joints()
    assert metrics["all_joints"] >= 0.93
    assert metrics["wrists"] >= 0.80


def test_recall_and_precision(evaluation):
    metrics = evaluation.evaluate_people()
    assert metrics["recall"] >= 0.85
    assert metrics["precision"] >= 0.95


def test_five_people_seen_from_behind_face_away(evaluation):
    assert evaluation.evaluate_five() == {"count": 5, "facing_away": 5}


def test_furnished_rooms_have_few_false_positives(evaluation):
    assert evaluation.evaluate_empty()["per_frame"] <= 0.05
