"""The clipping network's input grid, and vote clustering."""

import numpy as np

from humannet_ros import Camera
from humannet_ros.depth.proposals import cluster_votes, resample_to_grid
from humannet_ros.geometry.mounting import LEVEL_UP
from humannet_ros.models.shapes import OUTSIDE_DEPTH


def create_votes(confidence, x, count):
    centers = np.random.default_rng(0).normal((x, 0, 3), 0.04, (count, 3))
    sizes = np.tile((0.5, 0.6, 1.7), (count, 1))
    return np.column_stack([np.full(count, confidence), centers, sizes, centers])


def test_grid_intrinsics_preserve_pixel_rays():
    camera = Camera(848, 480, 420, 430, 430.5, 231.0)
    rays = np.tile((np.arange(848, dtype=np.float32) - camera.cx) / camera.fx + 5, (480, 1))
    grid, (fx, _, cx, _) = resample_to_grid(rays, camera)
    np.testing.assert_allclose(grid[64] - 5, (np.arange(160) - cx) / fx, atol=0.6 / camera.fx)
    assert (grid[0] == OUTSIDE_DEPTH).all()


def test_votes_cluster_into_one_proposal_per_person():
    clusters = [(0.6, 0, 30), (0.9, 0.55, 30), (0.05, 2, 30), (0.5, 4, 1)]
    votes = np.vstack([create_votes(*cluster) for cluster in clusters])
    proposals = cluster_votes(votes.T, LEVEL_UP, min_score=0.25)
    np.testing.assert_allclose([p.center for p in proposals], [(0.55, 0, 3), (0, 0, 3)], atol=0.03)
    np.testing.assert_allclose([p.score for p in proposals], [0.9, 0.6])
