"""Merging the estimates from several crops of one person."""

import numpy as np

from humannet_ros.color.keypoints.keypoints_2d import Keypoints2D
from humannet_ros.color.keypoints.multi_crop import merge_estimates
from humannet_ros.geometry.skeleton import prepend_midpoints
from humannet_ros.models.color.part_hierarchy import REST_POSE

STANDING = 20 * prepend_midpoints(np.array(REST_POSE))
LEGS, SWAPPED_LEGS = [6, 7, 8, 12, 13, 14], [12, 13, 14, 6, 7, 8]


def test_estimate_with_swapped_legs_does_not_put_both_ankles_on_one_leg():
    pixels, stddevs = STANDING.copy(), np.full(15, 2.0)
    pixels[LEGS], stddevs[8] = STANDING[SWAPPED_LEGS], 1.0  # its left ankle is the most precise
    swapped = Keypoints2D(pixels, stddevs, np.ones(15), 1.0)
    correct = Keypoints2D(STANDING, np.full(15, 2.0), np.ones(15), 1.0)
    merged = merge_estimates([correct, swapped, correct, correct])
    np.testing.assert_allclose(merged.pixels, STANDING, atol=0.1)
