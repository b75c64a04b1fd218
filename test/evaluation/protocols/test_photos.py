"""Miss rates and calibration, on three people with increasing occlusion."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from humannet_ros.datasets.coco_keypoints import HIDDEN, VISIBLE, LabeledPhoto, PersonAnnotation
from humannet_ros.evaluation.protocols.photos import compute_calibration, compute_miss_rates
from humannet_ros.evaluation.report.tables import tabulate_protocol


def make_annotation(left, hidden_count):
    flags = np.where(np.arange(13) < 13 - hidden_count, VISIBLE, HIDDEN)
    return PersonAnnotation(
        np.array([left, 0, left + 100, 200]), np.zeros((13, 2)), flags, crowd=False
    )


def make_detection(left, score, width=100):
    pixels = np.linspace((left, 0), (left + width, 200), 15)
    return SimpleNamespace(pixels=pixels, joints=np.ones((15, 3)), score=score)


PHOTO = LabeledPhoto(
    Path(), [make_annotation(0, 0), make_annotation(300, 2), make_annotation(600, 8)], complete=True
)


def test_better_fitting_weak_duplicate_does_not_raise_the_threshold():
    people = [
        make_detection(0, 0.9, width=70),
        make_detection(300, 0.8),
        make_detection(0, 0.6),
        make_detection(600, 0.5),
    ]
    rates = compute_miss_rates([(PHOTO, people)])
    assert rates == {"all": pytest.approx(1 / 3), "none": 0, "partial": 0, "heavy": 1}


def test_calibration_uses_only_completely_labeled_photos():
    people = [make_detection(0, 0.9), make_detection(900, 0.9)]
    metrics = compute_calibration(
        [(PHOTO, people), (LabeledPhoto(Path(), [], complete=False), people)]
    )
    assert (metrics["count"], metrics["calibration_error"]) == (2, pytest.approx(0.4))
    table = tabulate_protocol(
        "photos", {"recall": 1.0, "calibration": metrics, "weak_calibration": metrics}
    )
    assert [str(cell) for cell in table.columns[1].cells] == ["1", "0.4", "0.4"]
