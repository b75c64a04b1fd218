"""A level camera on a robot at the origin of odom, and analytic scenes in front of it."""

from dataclasses import replace

import numpy as np
import pytest

from humannet_ros.geometry.transforms import invert_transform, transform_points
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import PATH_TIMES, Motion

CAMERA_HEIGHT = 0.6
ODOM_FROM_CAMERA = np.array(
    [[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, CAMERA_HEIGHT], [0, 0, 0, 1.0]]
)
CAMERA_FROM_ODOM = invert_transform(ODOM_FROM_CAMERA)


@pytest.fixture
def make_tracked_person(make_person):
    """Build a tracked person from their position and velocity on the floor, in odom."""

    def make(floor_position, velocity=(0, 0), *, confirmed=True, seen=True):
        position = transform_points(CAMERA_FROM_ODOM, np.array([*floor_position, 0.925]))
        velocity = CAMERA_FROM_ODOM[:3, :2] @ velocity
        motion = Motion(
            position=position,
            velocity=velocity,
            covariance=np.eye(6),
            velocity_valid=True,
            path=position + PATH_TIMES[:, None] * velocity,
            confirmed=confirmed,
            seen=seen,
        )
        return replace(make_person(position), motion=motion)

    return make


@pytest.fixture
def render_scene(camera):
    """Render people on a floor, optionally before a wall, with valid depth from 0.3 to 6 m."""

    def render(people=(), wall_distance=np.inf):
        slopes = np.maximum((np.arange(camera.height) - camera.cy) / camera.fy, 1e-9)
        depth = np.tile(np.minimum(CAMERA_HEIGHT / slopes, wall_distance)[:, None], camera.width)
        for person in people:
            pixels = camera.project(person.body).round().astype(int)
            inside = ((pixels >= 0) & (pixels < (camera.width, camera.height))).all(axis=1)
            np.minimum.at(depth, tuple(pixels[inside, ::-1].T), person.body[inside, 2])
        return Perception(
            people=list(people),
            depth=np.where((depth > 0.3) & (depth < 6), depth, 0).astype(np.float32),
            camera=camera,
            up=ODOM_FROM_CAMERA[2, :3],
            fixed_from_camera=ODOM_FROM_CAMERA,
        )

    return render
