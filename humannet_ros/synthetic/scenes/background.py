"""Real depth frames of empty rooms, used as backgrounds for simulated people."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.mounting import rotate_upright
from humannet_ros.synthetic.bodies.rig import make_rotation
from humannet_ros.synthetic.scenes.furniture import TABLE_HEIGHT
from humannet_ros.synthetic.scenes.layout import CameraMount

_MAX_FRAMES = 60  # per recording
_MIN_VALID_PIXELS = 1000


@dataclass(frozen=True)
class Background:
    """A frame's (H, W) disparity in 1/m, with its camera's up vector and height in meters."""

    disparity: np.ndarray
    camera: Camera
    up: np.ndarray
    height: float

    @property
    def mount(self) -> CameraMount:
        return CameraMount(self.camera, self.up, self.height)

    def occludes_point(self, point: np.ndarray) -> bool:
        """Return whether a body centered on (3,) `point` is inside or behind a surface."""
        return bool(self.camera.sample_image(self.disparity, point) * (point[2] + 0.2) > 1)

    def augment(self, rng: Generator, width: int, height: int) -> "Background":
        """Return a randomly mirrored, rolled, zoomed and scaled copy, `width` x `height`."""
        source, scale = self.camera, rng.uniform(0.8, 1.35)
        zoom = width / source.width * rng.uniform(0.95, 1.15)
        camera = Camera(width, height, source.fx * zoom, source.fy * zoom, width / 2, height / 2)
        roll = rng.normal(0, 0.4 if rng.random() < 0.2 else 0.05)
        new_from_old = make_rotation(z=roll) @ np.diag([rng.choice([-1, 1]), 1, 1])
        linear = zoom * new_from_old[:2, :2]
        shift = (camera.cx, camera.cy) - linear @ (source.cx, source.cy)
        warp = np.column_stack([linear, shift])
        disparity = cv2.warpAffine(self.disparity, warp, (width, height), flags=cv2.INTER_NEAREST)
        return Background(disparity / scale, camera, new_from_old @ self.up, self.height * scale)


def _estimate_camera_pose(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the up vector and camera height from the dominant level plane of `points` (RANSAC).

    Unlike `geometry.floor.fit_floor`, this always returns a pose: a table top stands in for a floor
    that is out of view, and the default is a level camera 1.3 m high.
    """
    rng = np.random.default_rng(0)
    points = points[rng.integers(len(points), size=2000)]
    a, b, c = points[rng.integers(len(points), size=(3, 3000))]
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9
    normals *= -np.sign(normals[:, 1:2])
    heights = -(normals * a).sum(axis=1)
    plausible = (normals[:, 1] < -0.65) & (np.abs(normals[:, 0]) < 0.3) & (heights > 0.2)
    above = points @ normals.T + heights
    support = (np.abs(above) < 0.025).mean(axis=0) * plausible
    best = support.argmax()
    if support[best] < 0.04:
        return np.array([0.0, -1.0, 0.0]), 1.3
    is_table = (above[:, best] < -0.3).mean() > 0.015
    return normals[best].astype(float), float(heights[best]) + TABLE_HEIGHT * is_table


def invert_depth(image: np.ndarray) -> np.ndarray:
    """Convert depth to disparity or back; invalid pixels stay 0."""
    return np.divide(1, image, out=np.zeros_like(image), where=image > 0)


def load_background_recording(path: Path, depth_topic: str | None = None) -> list[Background]:
    """Load evenly spaced frames from a bag or frame directory of an empty room."""
    # Imported here, so that training from a pack does not need the bag libraries.
    from humannet_ros.io.sources import open_source

    source, backgrounds = open_source(path, depth_topic=depth_topic), []
    for frame in islice(source, 0, None, (len(source) - 1) // _MAX_FRAMES + 1 or 1):
        assert frame.depth is not None
        assert frame.camera is not None
        up = frame.up if frame.fixed_from_camera is None else frame.fixed_from_camera[2, :3]
        depth, camera, _ = rotate_upright(*frame.camera.resample(frame.get_depth_meters()), up)
        if len(cloud := camera.compute_cloud(depth)) >= _MIN_VALID_PIXELS:
            backgrounds.append(
                Background(invert_depth(depth), camera, *_estimate_camera_pose(cloud))
            )
    if not backgrounds:
        raise InputError(
            f"the background {path} has no frame with {_MIN_VALID_PIXELS} valid depth pixels"
        )
    return backgrounds


def load_backgrounds(directory: Path) -> list[list[Background]]:
    """Load one list of backgrounds for each frame directory in `directory`."""
    return [
        load_background_recording(path)
        for path in sorted(p.parent for p in directory.glob("*/camera.json"))
    ]
