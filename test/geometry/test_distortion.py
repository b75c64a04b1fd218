"""Lens distortion, against OpenCV's models."""

import cv2
import numpy as np
import pytest

from humannet_ros.errors import InputError
from humannet_ros.geometry.distortion import DistortedCamera

PINHOLE = (320, 288, 252.0, 253.0, 163.0, 150.0)
LENSES = {
    "barrel": ((-0.2, 0.05, 0.002, -0.003, 0.001), "plumb_bob"),
    "pincushion": ((0.15, 0.02), "plumb_bob"),
    "rational": ((0.7, 0.1, 1e-4, -1e-4, 0.005, 1.04, 0.27, 0.03), "rational_polynomial"),
    "fisheye": ((-0.01, 0.04, -0.03, 0.005), "equidistant"),
}


@pytest.fixture(params=LENSES)
def camera(request):
    return DistortedCamera(*PINHOLE, *LENSES[request.param])


def get_opencv_model(camera):
    matrix = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    return (
        cv2.fisheye if camera.model == "equidistant" else cv2,
        matrix,
        np.array(camera.coefficients),
    )


def test_projection_is_opencv_s(camera):
    points = np.random.default_rng(0).uniform((-1.4, -1.2, 2), (1.4, 1.2, 5), (100, 1, 3))
    module, matrix, coefficients = get_opencv_model(camera)
    expected, _ = module.projectPoints(points, np.zeros(3), np.zeros(3), matrix, coefficients)
    np.testing.assert_allclose(camera.project(points), expected, atol=1e-6)


def test_a_slanted_wall_stays_flat_and_keeps_its_field_of_view(camera):
    pixels = np.mgrid[: camera.width, : camera.height].T.reshape(-1, 1, 2).astype(float)
    module, matrix, coefficients = get_opencv_model(camera)
    normalized = module.undistortPoints(pixels, matrix, coefficients).reshape(camera.height, -1, 2)
    depth = 3 / (1 + 0.5 * normalized[..., 0])
    x, y, z = camera.compute_cloud(depth).T
    assert np.percentile(np.abs(z + 0.5 * x - 3), 95) < 0.005
    assert (x / z).max() == pytest.approx(normalized[150, -1, 0], abs=0.01)
    assert (y / z).min() == pytest.approx(normalized[0, 163, 1], abs=0.01)


def test_an_edge_gains_no_depths_between_its_sides(camera):
    depth = np.full((camera.height, camera.width), 4000, np.uint16)
    depth[:, :100] = 1000
    assert set(np.unique(camera.undistort(depth)[0]).round(4)) - {0} == {1, 4}


def test_points_far_outside_the_view_do_not_fold_back_into_it():
    camera = DistortedCamera(*PINHOLE, (-0.2,))
    points = np.column_stack([np.linspace(0, 30, 100), np.zeros(100), np.ones(100)])
    assert (np.diff(camera.project(points)[:, 0]) > 0).all()


@pytest.mark.parametrize(
    ("coefficients", "model", "cause"),
    [
        ((0.1,), "double_sphere", "unknown distortion model 'double_sphere'"),
        ((np.nan,), "plumb_bob", "finite"),
        ((0.1,) * 5, "equidistant", "up to 4"),
        ((-900.0,), "plumb_bob", "no real lens"),
    ],
)
def test_invalid_distortion_is_rejected(coefficients, model, cause):
    with pytest.raises(InputError, match=cause):
        DistortedCamera(*PINHOLE, coefficients, model).project(np.ones(3))
