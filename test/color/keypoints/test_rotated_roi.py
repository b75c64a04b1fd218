"""The geometry of the part model's crops."""

import cv2
import numpy as np
import pytest

from humannet_ros.color.keypoints.rotated_roi import ImagePyramid, RotatedRoi
from humannet_ros.models.shapes import COLOR_CROP_SIZE


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("side", [90.0, 700.0, 1500.0])
def test_crop_shows_a_point_at_its_transformed_position(side, mirrored):
    roi = RotatedRoi(np.array([800.0, 700.0]), side, 0.7, mirrored=mirrored)
    point = np.rint(roi.to_image(np.array([70.0, 160.0])))
    image = np.zeros((1500, 1700, 3), np.uint8)
    cv2.circle(image, point.astype(int).tolist(), round(side / 20), (255, 255, 255), -1)
    moments = cv2.moments(roi.crop_image(ImagePyramid(image))[..., 0])
    centroid = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    np.testing.assert_allclose(centroid, roi.from_image(point), atol=0.3)


def test_lying_person_is_upright_in_the_crop():
    pixels = np.array([[300, 200], [400, 200], [440, 200], *[[250, 210]] * 12], float)
    pelvis, neck = RotatedRoi.from_joints(pixels).from_image(pixels[:2])
    np.testing.assert_allclose(pelvis, (COLOR_CROP_SIZE - 1) / 2)
    assert neck[0] == pytest.approx(pelvis[0])
    assert neck[1] < pelvis[1]


@pytest.mark.parametrize(("point", "expected"), [((25, 50), 10), ((75, 50), -10), ((45, 93), -6)])
def test_edges_give_the_signed_distance_to_the_bounds(point, expected):
    roi = RotatedRoi(np.array([50.0, 50.0]), 128.0, 1.0, np.array([20.0, 10, 70, 90]), True)
    crop_pixel = [*roi.from_image(np.array(point)), 1]
    assert (roi.edges @ crop_pixel).min() == pytest.approx(expected, abs=1e-3)
