"""The depth cameras of one robot: their mounts, their clocks and their extrinsic errors."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.transforms import invert_transform
from humannet_ros.synthetic.bodies.rig import make_rotation
from humannet_ros.synthetic.scenarios.agent import heading_to_vector, make_planar_pose
from humannet_ros.synthetic.scenes.layout import CameraMount

SEQUENCE_SENSORS = ("structured_light", "active_stereo", "time_of_flight")
"""Sensor models, cycled by sequence index and within a rig."""
_HEIGHT_RANGE = (0.3, 1.5)  # meters
_FAN_OVERLAP_RANGE = np.radians([10, 25])
_FAN_RADIUS = 0.15  # meters from the robot's center to each camera


class _ExtrinsicStddev(NamedTuple):
    """Standard deviation of a calibration's error along each axis."""

    degrees: float
    meters: float


_FAN_STDDEV, _OPPOSITE_STDDEV = _ExtrinsicStddev(0.5, 0.01), _ExtrinsicStddev(0.2, 0.005)


@dataclass(frozen=True)
class _MovedMount(CameraMount):
    """A camera mount above the origin of a frame whose (4, 4) pose is `world_from_mount`."""

    world_from_mount: np.ndarray

    @property
    def camera_from_world(self) -> np.ndarray:
        return super().camera_from_world @ invert_transform(self.world_from_mount)


@dataclass(frozen=True, eq=False)
class RigCamera:
    """One camera of a rig.

    Attributes:
        mount: Intrinsics, tilt and height.
        sensor: One of `SEQUENCE_SENSORS`.
        sensor_seed: Seeds the sensor's parameters, which are the same in every frame.
        name: Empty for a robot's only camera.
        robot_from_mount: (4, 4) planar pose of the point on the floor below the camera.
        extrinsic_error: (4, 4) pose of the optical frame on TF, in the exact optical frame.
        clock_offset: Seconds by which its frames follow the first camera's; under one period.
    """

    mount: CameraMount
    sensor: str
    sensor_seed: int
    name: str = ""
    robot_from_mount: np.ndarray = field(default_factory=lambda: np.eye(4))
    extrinsic_error: np.ndarray = field(default_factory=lambda: np.eye(4))
    clock_offset: float = 0.0

    def get_mount(self, world_from_robot: np.ndarray) -> CameraMount:
        """Return the exact mount for the (4, 4) pose of the robot."""
        mount, world_from_mount = self.mount, world_from_robot @ self.robot_from_mount
        return _MovedMount(mount.camera, mount.up, mount.height, world_from_mount)

    def get_calibrated_pose(self, odom_from_robot: np.ndarray) -> np.ndarray:
        """Return the (4, 4) odom_from_camera that TF gives, with `extrinsic_error`."""
        camera_from_odom = self.get_mount(odom_from_robot).camera_from_world
        return invert_transform(camera_from_odom) @ self.extrinsic_error


class Exposure(NamedTuple):
    """A frame's camera, its stamp, and the seconds since the previous frame of any camera."""

    camera: RigCamera
    stamp: float
    elapsed: float


@dataclass(frozen=True)
class CameraRig:
    """Cameras in the order of their `clock_offset`, each at `rate` frames per second."""

    cameras: tuple[RigCamera, ...]
    rate: float

    @property
    def half_fov(self) -> float:
        """The largest bearing from the robot's heading that a camera sees, radians."""
        return max(
            float(np.arccos(camera.robot_from_mount[0, 0])) + camera.mount.half_fov
            for camera in self.cameras
        )

    def get_exposure(self, frame_index: int) -> Exposure:
        """Return frame `frame_index` of the cameras' merged stream."""
        period_count, index = divmod(frame_index, len(self.cameras))
        camera, previous = self.cameras[index], self.cameras[index - 1]
        elapsed = camera.clock_offset - previous.clock_offset + (index == 0) / self.rate
        return Exposure(camera, (period_count + 1) / self.rate + camera.clock_offset, elapsed)


def sample_single_rig(
    rng: Generator, sequence_index: int, rate: float, height: float | None = None
) -> CameraRig:
    """Sample one exactly calibrated camera above the robot's center; `height` is in meters."""
    return CameraRig((_sample_camera(rng, sequence_index, height),), rate)


def sample_fan_rig(rng: Generator, sequence_index: int, rate: float) -> CameraRig:
    """Sample cameras `front`, `left` and `right`; neighbors overlap by 10 to 25 degrees."""
    height = rng.uniform(*_HEIGHT_RANGE)
    cameras = [_sample_camera(rng, sequence_index + index, height) for index in range(3)]
    poses = {}
    for name, sign, camera in zip(("front", "left", "right"), (0, 1, -1), cameras, strict=True):
        overlap = rng.uniform(*_FAN_OVERLAP_RANGE)
        yaw = sign * (cameras[0].mount.half_fov + camera.mount.half_fov - overlap)
        poses[name] = make_planar_pose(_FAN_RADIUS * heading_to_vector(yaw), yaw)
    return _assemble_rig(rng, cameras, poses, rate, _FAN_STDDEV)


def sample_opposite_rig(
    rng: Generator, sequence_index: int, rate: float, baseline: float
) -> CameraRig:
    """Sample cameras `near` and `far`, `baseline` meters apart on x, that face each other."""
    cameras = [
        _sample_camera(rng, sequence_index + index, rng.uniform(0.7, 1.5)) for index in range(2)
    ]
    poses = {"near": np.eye(4), "far": make_planar_pose(np.array([baseline, 0]), np.pi)}
    return _assemble_rig(rng, cameras, poses, rate, _OPPOSITE_STDDEV)


def _sample_camera(rng: Generator, sensor_index: int, height: float | None) -> RigCamera:
    """Sample a 320x240 camera with a horizontal FOV of 58 to 87 degrees."""
    height = height or rng.uniform(*_HEIGHT_RANGE)
    pitch_down = np.arctan((height - 0.85) / 3.5) * rng.random()
    focal = 160 / np.tan(np.radians(rng.uniform(58, 87)) / 2)
    up = make_rotation(x=pitch_down) @ (0, -1, 0)
    mount = CameraMount(Camera(320, 240, focal, focal, 159.5, 119.5), up, height)
    sensor = SEQUENCE_SENSORS[sensor_index % len(SEQUENCE_SENSORS)]
    return RigCamera(mount, sensor, int(rng.integers(2**32)))


def _assemble_rig(
    rng: Generator,
    cameras: list[RigCamera],
    poses: dict[str, np.ndarray],
    rate: float,
    stddev: _ExtrinsicStddev,
) -> CameraRig:
    """Give `cameras` the names and planar `poses`, unsynchronized clocks and extrinsic errors."""
    clock_offsets = [0.0, *np.sort(rng.uniform(0, 1 / rate, len(cameras) - 1)).tolist()]
    assembled = []
    for camera, (name, pose), offset in zip(cameras, poses.items(), clock_offsets, strict=True):
        error = np.eye(4)
        error[:3, :3] = make_rotation(*rng.normal(0, np.radians(stddev.degrees), 3))
        error[:3, 3] = rng.normal(0, stddev.meters, 3)
        assembled.append(
            replace(
                camera, name=name, robot_from_mount=pose, extrinsic_error=error, clock_offset=offset
            )
        )
    return CameraRig(tuple(assembled), rate)
