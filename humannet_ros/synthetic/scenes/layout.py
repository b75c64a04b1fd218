"""Random placement of the camera, walls, people and furniture.

The world frame has z up and the floor at z = 0. The camera is above the origin, facing +x.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from humannet_ros.geometry.camera import Camera
from humannet_ros.synthetic.bodies.rig import make_rotation
from humannet_ros.synthetic.meshes import Mesh, make_box
from humannet_ros.synthetic.scenes import furniture
from humannet_ros.synthetic.scenes.furniture import MeshLibrary

MIN_RANGE, MAX_RANGE = 0.4, 8.0


@dataclass(frozen=True)
class CameraMount:
    """Intrinsics, the world's up vector in the optical frame, and the height in meters."""

    camera: Camera
    up: np.ndarray
    height: float

    @property
    def camera_from_world(self) -> np.ndarray:
        """The (4, 4) transform from the world frame to the optical frame."""
        forward = np.array([0, 0, 1]) - self.up[2] * self.up
        forward /= np.linalg.norm(forward)
        transform = np.eye(4)
        transform[:3] = np.column_stack(
            [forward, np.cross(self.up, forward), self.up, -self.height * self.up]
        )
        return transform

    @property
    def half_fov(self) -> float:
        """Half the horizontal field of view, radians."""
        return float(np.arctan(self.camera.width / 2 / self.camera.fx))


def sample_mount(rng: Generator) -> CameraMount:
    """Sample a camera 0.15 to 2.5 m high with a 55 to 120 degree FOV, pitched and rolled."""
    low, high = ((55, 72), (72, 95), (95, 120))[rng.choice(3, p=(0.62, 0.3, 0.08))]
    fov_degrees = rng.uniform(low, high)
    # Wider cameras have more pixels; these are about half the real sensors' resolutions.
    width, height = {55: (320, 240), 72: (424, int(rng.choice([240, 320]))), 95: (512, 384)}[low]
    focal = width / 2 / np.tan(np.radians(fov_degrees) / 2)
    cx, cy = np.array([width, height]) * rng.normal(0.5, 0.012, 2)
    camera_height = rng.uniform(0.15, 2.5) if rng.random() < 0.6 else rng.uniform(0.7, 1.6)
    pitch_down = np.arctan((camera_height - 0.85) / rng.uniform(2, 5)) + rng.normal(0, 0.12)
    if rng.random() < 0.12:  # aimed at the floor for obstacle detection
        pitch_down = max(pitch_down, rng.uniform(0.15, 0.6))
    roll = rng.uniform(-0.9, 0.9) if rng.random() < 0.1 else rng.normal(0, 0.04)
    up = make_rotation(z=roll) @ (0, -np.cos(pitch_down), -np.sin(pitch_down))
    return CameraMount(Camera(width, height, focal, focal, cx, cy), up, camera_height)


def sample_person_position(
    rng: Generator, mount: CameraMount, others: list[np.ndarray]
) -> np.ndarray:
    """Sample a (2,) position in or at the edge of the view, often near one of `others`."""
    if others and rng.random() < 0.35:
        angle = rng.uniform(0, 2 * np.pi)
        offset = rng.uniform(0.42, 1.0) * np.array([np.cos(angle), np.sin(angle)])
        return others[rng.integers(len(others))] + offset
    distance = MIN_RANGE + (MAX_RANGE - MIN_RANGE) * rng.beta(2.0, 3.6)
    bearing = mount.half_fov * rng.uniform(-1.03, 1.03)
    return distance * np.array([np.cos(bearing), np.sin(bearing)])


def sample_room(rng: Generator, mesh_library: MeshLibrary, occupied: np.ndarray) -> list[Mesh]:
    """Sample a room around the camera and (N, 2) `occupied` positions; mesh 0 is the walls."""
    rotation = make_rotation(z=rng.uniform(-0.8, 0.8) if rng.random() < 0.6 else rng.normal(0, 0.1))
    inside = np.vstack([occupied, (0, 0), (rng.uniform(0.5, 4), 0)]) @ rotation[:2, :2]
    low = inside.min(axis=0) - 0.3 - rng.exponential(1.3, 2)
    high = inside.max(axis=0) + 0.25 + rng.exponential(1.3, 2) * (rng.random(2) < 0.8)
    ceiling = rng.uniform(2.6, 4)
    meshes = [make_box((*(low + high) / 2, ceiling / 2), (*(high - low), ceiling))]
    for _ in range(rng.integers(12)):
        axis, position = rng.integers(2), rng.uniform(low, high)
        on_low_wall = axis == 1 and rng.random() < 0.5
        position[axis] = low[axis] if on_low_wall else high[axis]
        wall_rotation = make_rotation(
            z=np.pi if axis == 0 else np.pi / 2 * (1 if on_low_wall else -1)
        )
        if rng.random() < 0.5:  # pictures, frames, pillars and beams
            size = rng.uniform((0.04, 0.1, 0.2), (0.4, 1.4, 2.6))
            meshes.append(
                make_box((0, 0, rng.uniform(0.5, 2.2)), size).transform(
                    (*position, 0), wall_rotation
                )
            )
        elif np.linalg.norm(inside - position, axis=1).min() > 0.9:
            meshes.append(
                mesh_library.sample_mesh(rng)
                .transform((0.25, 0, 0))
                .transform((*position, 0), wall_rotation)
            )
    return [mesh.transform(matrix=rotation) for mesh in meshes]


def sample_furniture(
    rng: Generator,
    mesh_library: MeshLibrary,
    mount: CameraMount,
    occupied: np.ndarray,
    count: int,
    distance_range: tuple[float, float] = (0.6, 7.5),
) -> list[Mesh]:
    """Place up to `count` meshes in `distance_range`, clear of the camera and `occupied`."""
    reserved = np.vstack([occupied, (0, 0)])
    is_classroom = rng.random() < 0.15
    meshes = []
    for _ in range(count):
        factory = (
            (furniture.make_table, furniture.make_chair)[rng.integers(2)] if is_classroom else None
        )
        mesh = mesh_library.sample_mesh(rng, factory)
        distance, bearing = rng.uniform(*distance_range), mount.half_fov * rng.uniform(-1.15, 1.15)
        if not len(occupied) and rng.random() < 0.15:  # close range, only in empty scenes
            distance = rng.uniform(0.4, 1.8)
        heading = np.array([np.cos(bearing), np.sin(bearing)])
        position, along = distance * heading, occupied @ heading
        across = np.abs(occupied @ (-heading[1], heading[0]))
        if ((along > distance) & (across * distance < 0.6 * along)).any() and rng.random() < 0.7:
            continue  # uniform placement would fully occlude most people
        rotation = make_rotation(z=rng.uniform(0, 2 * np.pi))
        size = rng.uniform(0.85, 1.15, 3)
        local = (reserved - position) @ rotation[:2, :2] / size[:2]
        low, high = mesh.vertices[:, :2].min(axis=0) - 0.2, mesh.vertices[:, :2].max(axis=0) + 0.2
        if not ((local > low) & (local < high)).all(axis=1).any():
            meshes.append(mesh.transform((*position, 0), rotation * size))
    return meshes
