"""Accuracy metrics and their breakdowns, on detections with known errors."""

from dataclasses import replace

import pytest

from humannet_ros.evaluation.metrics import surfaces
from humannet_ros.evaluation.metrics.accuracy import MISS_VALUES, AccuracyMetrics, MetricBudget
from humannet_ros.evaluation.metrics.groups import assign_groups
from humannet_ros.evaluation.report.tables import tabulate_protocol


def test_ground_truth_has_no_error_and_a_miss_is_penalized(labeled_frame, make_detection):
    accuracy = AccuracyMetrics("default", MetricBudget(4))
    for x in (0, 0, 0, 2):
        accuracy.add([make_detection((x, 0, 0))], labeled_frame[1])
    metrics = accuracy.summarize()
    assert (metrics["recall"], metrics["precision"]) == (0.75, 0.75)
    assert metrics["box_iou"]["with_missed"] == pytest.approx(0.75, abs=1e-3)
    for name in ("chamfer", "joint_error"):
        assert metrics[name]["mean"] == pytest.approx(0, abs=1e-4)
        assert metrics[name]["with_missed"] == pytest.approx(0.5 / 4, abs=1e-4)
    assert metrics["emd"]["with_missed"] is None
    assert tabulate_protocol("paper", metrics).row_count
    assert tabulate_protocol("groups", metrics).row_count


def test_surface_points_have_no_point_to_surface_distance(labeled_frame, make_detection):
    pytest.importorskip("open3d", exc_type=ImportError)
    accuracy = AccuracyMetrics("default", MetricBudget(2, point_to_surface=True))
    for people in ([make_detection()], []):
        accuracy.add(people, labeled_frame[1])
    summary = accuracy.summarize()["point_to_surface"]
    assert (summary["mean"], summary["with_missed"]) == pytest.approx((0, 0.5 / 2), abs=1e-4)


def test_no_detections_give_the_worst_values(labeled_frame):
    accuracy = AccuracyMetrics("default", MetricBudget(1, emd_count=1))
    accuracy.add([], labeled_frame[1])
    metrics = accuracy.summarize()
    assert {name: metrics[name]["with_missed"] for name in MISS_VALUES} == MISS_VALUES


def test_emd_is_spread_over_the_frames_and_has_a_lower_bound(
    labeled_frame, make_detection, monkeypatch
):
    emd_frames = []
    monkeypatch.setattr(surfaces, "compute_emd", lambda *_: emd_frames.append(frame_index) or 0.03)
    accuracy = AccuracyMetrics("default", MetricBudget(12, emd_count=3))
    for frame_index in range(12):  # noqa: B007
        accuracy.add([make_detection()], labeled_frame[1])
    assert [index // 4 for index in emd_frames] == [0, 0, 1, 1, 2, 2]
    assert 0.004 < accuracy.summarize()["perfect_body"]["chamfer"] < 0.012


def test_groups_depend_on_the_ground_truth(paper_spec, labeled_frame):
    child = replace(labeled_frame[1], age=[5], stature=[1.1], pose=["wheelchair"], visible=[0.6])
    names = {breakdown: group.name for breakdown, group in assign_groups(child, 0).items()}
    assert names["body_size"] == "child, under 1.2 m"
    assert (names["pose"], names["occlusion"]) == ("wheelchair", "30 to 50% hidden")
    assert names["readings"] == "from 60% measured"
    scenes = (paper_spec.generate_scene(index)[1] for index in (16, 18, 20))
    facings = [assign_groups(ground_truth, 0)["facing"].name for ground_truth in scenes]
    assert facings == ["toward the camera", "sideways", "away"]
