"""Preparation of the color image for the networks."""

import numpy as np

from humannet_ros.color.view import ColorView
from humannet_ros.geometry.distortion import DistortedCamera


def test_raw_image_is_undistorted_bilinearly():
    camera = DistortedCamera(64, 48, 50.0, 50.0, 31.5, 23.5, (-0.2, 0.03))
    ramp = np.broadcast_to(4 * np.arange(64, dtype=np.uint8)[:, None], (48, 64, 3)).copy()
    view = ColorView.from_image(ramp, camera, None)
    assert view.camera == camera.undistort(np.ones((48, 64), np.float32))[1]
    pixels = np.mgrid[8:56, 8:40].reshape(2, -1).T
    columns = camera.project(view.compute_rays(pixels))[:, 0]
    # Nearest-neighbor sampling would have errors of up to 2.
    np.testing.assert_allclose(view.image[pixels[:, 1], pixels[:, 0], 0], 4 * columns, atol=0.7)
