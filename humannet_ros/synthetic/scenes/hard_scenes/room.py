"""Adds a room to the actors and meshes of a hard scene, and renders it."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.random import Generator

from humannet_ros.synthetic import sensors
from humannet_ros.synthetic.bodies.actor import Actor
from humannet_ros.synthetic.meshes import Mesh
from humannet_ros.synthetic.scenes import layout
from humannet_ros.synthetic.simulator import Scene, Simulator, sample_key


def render_in_room(
    simulator: Simulator,
    rng: Generator,
    mount: layout.CameraMount,
    actors: Sequence[Actor],
    meshes: Iterable[Mesh],
    *,
    occupied: np.ndarray,
    furniture_limit: int,
) -> Scene:
    """Add walls and fewer than `furniture_limit` meshes clear of (N, 2) `occupied`; render."""
    room = layout.sample_room(rng, simulator.mesh_library, occupied)
    room += layout.sample_furniture(
        rng, simulator.mesh_library, mount, occupied, int(rng.integers(furniture_limit))
    )
    return simulator.render_scene(
        rng, mount, actors, [*room, *meshes], sample_key(rng, sensors.SENSOR_FRACTIONS)
    )
