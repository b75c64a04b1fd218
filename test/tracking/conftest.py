"""Drives a `SensorState` with constructed detections, without the networks."""

from dataclasses import replace

import numpy as np
import pytest

from humannet_ros import Config
from humannet_ros.geometry.transforms import invert_transform
from humannet_ros.structures.perception import Perception
from humannet_ros.synthetic.bodies.rig import make_rotation
from humannet_ros.tracking.sensor_state import SensorState

INITIAL_POSE = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0.9], [0, 0, 0, 1]])
"""`odom_from_camera` at yaw 0: level, 0.9 m high, looking along +x."""


class SimulatedRobot:
    """A 30 Hz camera. Detections are given in the optical frame of `INITIAL_POSE` at any `yaw`."""

    def __init__(self, camera, template):
        self.sensor, self.camera = SensorState(), camera
        self.config = Config(min_score=0.5, confirm_score=0.8, track_timeout=2.0)
        self.stamp, self.yaw, self.has_pose = 100.0, 0.0, True
        self.depth = np.zeros((camera.height, camera.width), np.float32)
        self.rng = np.random.default_rng(0)
        self._template = template

    def make_detection(self, x, z, *, score=0.9, noise=0.0, yaw=0.0, **fields):
        """Return a person with `noise` meters of position error, facing the camera at `yaw` 0."""
        transform = np.eye(4)
        transform[:3, :3] = make_rotation(y=yaw)
        transform[:3, 3] = (x, 0, z) + noise * self.rng.standard_normal(3)
        return replace(self._template.transformed(transform), score=score, **fields)

    def track_frame(self, *people, step=1 / 30):
        """Track one frame, store the result in `frame`, and return its people."""
        self.stamp += step
        pose = INITIAL_POSE.copy()
        pose[:3, :3] = make_rotation(z=self.yaw) @ INITIAL_POSE[:3, :3]
        detections = [p.transformed(invert_transform(pose) @ INITIAL_POSE) for p in people]
        up = INITIAL_POSE[2, :3]
        frame = Perception(people=detections, depth=self.depth, camera=self.camera, up=up)
        given_pose = pose if self.has_pose else None
        self.frame = self.sensor.track_frame(frame, self.stamp, given_pose, self.config)
        return self.frame.people

    def track_walk(self, start, velocity, frame_count, *, step=1 / 30, **options):
        """Track one person with a constant (x, z) `velocity`; return the last report."""
        for index in range(frame_count):
            position = np.add(start, np.multiply(velocity, index / 30))
            (person,) = self.track_frame(self.make_detection(*position, **options), step=step)
        return person

    def track_empty_frames(self, frame_count):
        """Return the reported people of each of `frame_count` frames without detections."""
        return [self.track_frame() for _ in range(frame_count)]


@pytest.fixture
def robot(camera, make_person):
    return SimulatedRobot(camera, make_person((0, 0, 0)))
