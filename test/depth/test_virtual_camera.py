"""The reconstruction network's crop."""

import numpy as np

from humannet_ros import Camera
from humannet_ros.depth.proposals import BoxProposal
from humannet_ros.depth.virtual_camera import VirtualCamera
from humannet_ros.models.shapes import OUTSIDE_DEPTH


def test_crop_samples_the_nearest_pixel_and_marks_pixels_outside_the_image():
    camera = Camera(848, 480, 420, 430, 430.5, 231.0)
    image = np.arange(480 * 848, dtype=np.float32).reshape(480, 848)
    center, up = np.array([1.6, 0.2, 2.0]), np.array([np.sin(0.3), -np.cos(0.3), 0])
    virtual = VirtualCamera(BoxProposal(center, np.array([0.5, 0.3, 1.7]), up, center, 1.0))
    tangents = (np.arange(96) / 48 - 1) * virtual.geometry[-1]
    rays = np.dstack([*np.meshgrid(tangents, tangents), np.ones((96, 96))]) @ virtual.axes.T
    expected = camera.sample_image(image, rays, outside=OUTSIDE_DEPTH)
    assert 0.1 < (expected == OUTSIDE_DEPTH).mean() < 0.9
    assert (virtual.crop_image(image, camera) == expected).mean() > 0.999
