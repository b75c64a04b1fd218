"""Farthest point sampling."""

import numpy as np
import pytest

from humannet_ros.depth.paper.farthest_point_sampling import sample_farthest_points


def test_indices_match_the_fpsample_library():
    fpsample = pytest.importorskip("fpsample")
    cloud = np.random.default_rng(0).random((1000, 3), np.float32)
    cloud = cloud[cloud[:, 0].argsort()]
    expected = fpsample.fps_sampling(cloud, 200, start_idx=0)
    np.testing.assert_array_equal(sample_farthest_points(cloud, 200), expected)


def test_small_cloud_is_repeated_evenly():
    cloud = np.random.default_rng(0).random((5, 3), np.float32)
    assert np.bincount(sample_farthest_points(cloud, 20)).tolist() == [4] * 5
