"""The input encodings of the depth networks, which need no weights."""

import numpy as np
import torch

from humannet_ros import Camera
from humannet_ros.depth.proposals import BoxProposal
from humannet_ros.depth.virtual_camera import VirtualCamera
from humannet_ros.models.depth.clipping import _approximate_log
from humannet_ros.models.depth.reconstruction import _clip_cloud

CAMERA = Camera(848, 480, 420, 430, 430.5, 231.0)


def clip_wall(distance):
    """Return the (3, N) optical-frame points of a wall that lie inside a rolled box at 3 m."""
    center, up = np.array([1.0, 0.1, 3.0]), np.array([np.sin(0.4), -np.cos(0.4), 0])
    virtual = VirtualCamera(BoxProposal(center, np.array([0.5, 0.3, 1.7]), up, center, 1.0))
    crop = virtual.crop_image(np.full((480, 848), distance, np.float32), CAMERA)
    image, cloud = _clip_cloud(torch.tensor(crop[None, None]), torch.tensor(virtual.geometry[None]))
    return virtual.axes @ cloud[0][:, image[0, 0] > 0].numpy() + virtual.origin[:, None]


def test_clipping_keeps_only_points_inside_the_box():
    points = clip_wall(3.1)
    assert 1000 < points.shape[1] < 0.7 * 96 * 96
    np.testing.assert_allclose(points[2], 3.1, atol=1e-4)
    assert clip_wall(5.0).size == 0


def test_approximate_log_is_accurate_at_every_range():
    meters = torch.linspace(0.1, 20, 400)
    np.testing.assert_allclose(_approximate_log(meters), meters.log(), atol=1e-3)
