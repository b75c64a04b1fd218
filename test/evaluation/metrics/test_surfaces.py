"""Box IoU, Chamfer distance and EMD against analytic values."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from humannet_ros.datasets.surface_sampling import sample_surface
from humannet_ros.evaluation.metrics.surfaces import (
    compute_box_iou,
    compute_chamfer_distance,
    compute_emd,
)
from humannet_ros.geometry.boxes import Box


def make_cube(center=(0, 0, 0), side=1.0, degrees=0):
    orientation = Rotation.from_euler("z", degrees, degrees=True).as_quat()
    return Box(np.add(center, (0, 0, 4.5)), np.full(3, side), orientation)


@pytest.mark.parametrize(
    ("other", "iou"),
    [
        (make_cube(), 1),
        (make_cube(degrees=90), 1),
        (make_cube(degrees=45), 0.5**0.5),
        (make_cube((0.5, 0, 0)), 1 / 3),
        (make_cube(side=0.5, degrees=20), 1 / 8),
        (make_cube((1, 0, 0)), 0),
        (make_cube((3, 1, 0), degrees=30), 0),
    ],
)
def test_box_iou_matches_analytic_values(other, iou):
    assert compute_box_iou(make_cube(), other) == pytest.approx(iou, abs=1e-6)


def test_emd_penalizes_clustered_points_more_than_chamfer_distance():
    clustered, uniform = np.zeros((2, 4, 3))
    clustered[:, 0], uniform[:, 0] = (0, 0, 0, 3), (0, 1, 2, 3)
    assert compute_chamfer_distance(clustered, uniform) == pytest.approx((0 + 2 / 4) / 2)
    assert compute_emd(clustered, uniform[::-1]) == pytest.approx(3 / 4)


def test_chamfer_distance_never_exceeds_emd():
    for a, b in np.random.default_rng(0).normal(size=(10, 2, 64, 3)):
        assert compute_chamfer_distance(a, b) <= compute_emd(a, b)


def test_samples_are_uniform_by_area():
    triangle = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]])
    vertices = np.vstack([triangle, 3 * triangle + (0, 0, 1)])
    points = sample_surface(np.random.default_rng(0), vertices, np.array([[0, 1, 2], [3, 4, 5]]))
    large = points[points[:, 2] > 0.5]
    assert len(large) / 4096 == pytest.approx(0.9, abs=0.02)
    assert (large[:, :2].sum(axis=1) < 1.5).mean() == pytest.approx(0.25, abs=0.03)
