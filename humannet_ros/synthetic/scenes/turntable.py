"""The HumanNet paper's scenes: one rotated person, 4.5 m from a noise-free camera.

The paper gives no intrinsics, and says only that there is a background. Here a level Kinect-like
camera faces a floor and a wall. It orbits the vertical axis, following the paper's "multiple
cameras seeing the same event"; orbiting 35 degrees downward would put it below the floor.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from humannet_ros.geometry.camera import Camera
from humannet_ros.synthetic.bodies.actor import create_actor
from humannet_ros.synthetic.bodies.body_bank import Split
from humannet_ros.synthetic.bodies.pose_augmentation import perturb_limbs
from humannet_ros.synthetic.bodies.rig import make_rotation
from humannet_ros.synthetic.meshes import Mesh, make_grid_surface
from humannet_ros.synthetic.scenes.layout import CameraMount
from humannet_ros.synthetic.simulator import Scene, Simulator

CAMERA = Camera(640, 480, 525.0, 525.0, 319.5, 239.5)
DISTANCE, HEIGHT = 4.5, 1.0
"""Horizontal distance from the camera to the person, and camera height, in meters."""
PERSON_YAWS = tuple(range(0, 360, 45))
"""Person rotations in degrees; at 0 the person faces away from the wall."""
CAMERA_AZIMUTHS = tuple(range(-35, 36, 14))
"""Camera azimuths in degrees. The paper's step of 15 does not divide its range of 70."""
_BACKDROP_SIZE = (2.0, 2.0, 2.5)  # meters: half depth and half width of the floor, wall height
_LEVEL_MOUNT = CameraMount(CAMERA, np.array([0.0, -1.0, 0.0]), HEIGHT)


def _make_backdrop(half_depth: float, half_width: float, wall_height: float) -> Mesh:
    profile = ((-half_depth, 0), (half_depth, 0), (half_depth, wall_height))
    return make_grid_surface(
        np.array([[(x, y, z) for y in (-half_width, half_width)] for x, z in profile])
    )


def get_protocol_angles(index: int) -> tuple[int, int]:
    """Return the person yaw and camera azimuth of scene `index`; 48 scenes cover all pairs."""
    return PERSON_YAWS[index % len(PERSON_YAWS)], CAMERA_AZIMUTHS[
        index // len(PERSON_YAWS) % len(CAMERA_AZIMUTHS)
    ]


class Turntable:
    """Renders one split's recorded poses and body shapes, without accessories."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator

    @classmethod
    def load(cls, data: Path, split: Split = "validation") -> "Turntable":
        """Create a turntable from the motion in data directory `data`."""
        return cls(Simulator.load(data, split))

    def sample_protocol_scene(self, index: int, seed: int = 0) -> Scene:
        """Sample scene `index` of the protocol, with a random pose and body at fixed angles."""
        rng = np.random.default_rng((seed, index))
        yaw, azimuth = np.radians(get_protocol_angles(index))
        return self._render_scene(
            rng, _LEVEL_MOUNT, (DISTANCE, 0), yaw, azimuth, _make_backdrop(*_BACKDROP_SIZE)
        )

    def sample_training_scene(self, seed: int | Sequence[int], *, empty: bool = False) -> Scene:
        """Sample a 320x240 training scene at continuous angles.

        Most are close to the protocol; the others vary range, pitch, focal length and backdrop.
        """
        rng = np.random.default_rng(seed)
        deviation = rng.random() ** 3
        distance, side, height, pitch, zoom, *log_scales = deviation * rng.uniform(-1, 1, 8)
        distance = DISTANCE + 2.2 * distance - deviation / 2
        height = HEIGHT + height * 1.4 + 0.7 * deviation
        pitch_down = np.arctan((height - HEIGHT) / distance) + 0.15 * pitch
        focal = CAMERA.fx / 2 * (1 + 0.25 * zoom)
        mount = replace(
            _LEVEL_MOUNT,
            camera=Camera(320, 240, focal, focal, 159.5, 119.5),
            up=np.array([0, -np.cos(pitch_down), -np.sin(pitch_down)]),
            height=height,
        )
        yaw, azimuth = rng.uniform(0, 2 * np.pi), np.radians(rng.uniform(-40, 40))
        backdrop = _make_backdrop(*np.exp(0.6 * np.array(log_scales)) * _BACKDROP_SIZE)
        position = (distance, 0.4 * distance * side)
        return self._render_scene(
            rng, mount, position, yaw, azimuth, backdrop, empty=empty, perturb=True
        )

    def _render_scene(
        self,
        rng: Generator,
        mount: CameraMount,
        position: tuple[float, float],
        yaw: float,
        azimuth: float,
        backdrop: Mesh,
        *,
        empty: bool = False,
        perturb: bool = False,
    ) -> Scene:
        """Rotate the backdrop and the person by -`azimuth`; the camera stays at the origin."""
        simulator, actors = self._simulator, []
        if not empty:
            rest_body = simulator.bank.sample_body(rng)
            pose = simulator.postures.sample_recorded_pose(rng)
            if perturb:
                perturb_limbs(rng, pose)
            actor = create_actor(simulator.bank, rest_body, pose)
            actors.append(actor.transform(*position, np.pi + yaw - azimuth))
        return simulator.render_scene(
            rng,
            mount,
            actors,
            [backdrop.transform((*position, 0), make_rotation(z=-azimuth))],
            "ideal",
        )
