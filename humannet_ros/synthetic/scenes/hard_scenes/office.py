"""Office scenes, in which a head and shoulders resemble a chair's backrest."""

from itertools import product

import numpy as np
from numpy.random import Generator

from humannet_ros.synthetic.bodies.actor import Actor
from humannet_ros.synthetic.bodies.rig import make_rotation
from humannet_ros.synthetic.meshes import Mesh, make_box
from humannet_ros.synthetic.scenes import furniture, layout
from humannet_ros.synthetic.scenes.hard_scenes.room import render_in_room
from humannet_ros.synthetic.scenes.layout import CameraMount
from humannet_ros.synthetic.simulator import Scene, Simulator

_MAX_PEOPLE, _MAX_DESKS = 6, 14


def sample_office_scene(simulator: Simulator, rng: Generator) -> Scene:
    """Sample rows of desks, some of them occupied."""
    mount, mesh_library = layout.sample_mount(rng), simulator.mesh_library
    while mount.height < furniture.TABLE_HEIGHT:
        mount = layout.sample_mount(rng)
    heading, occupancy = rng.uniform(0, 2 * np.pi), rng.uniform(0, 0.6)
    positions = _sample_seat_positions(rng, mount, heading)
    actors: list[Actor] = []
    meshes: list[Mesh] = []
    for position in positions:
        yaw = heading + np.pi * (rng.random() < 0.25)
        meshes += [
            mesh.transform((*position, 0), make_rotation(z=yaw))
            for mesh in _make_desk(rng, simulator)
        ]
        yaw += rng.normal(0, 0.25) if rng.random() < 0.6 else rng.uniform(-2, 2)
        if rng.random() < occupancy and len(actors) < _MAX_PEOPLE:
            actor = simulator.sample_actor(rng, "seated" if rng.random() < 0.8 else "recorded")
            actors.append(actor.transform(position[0], position[1], yaw))
        else:
            meshes.append(
                mesh_library.sample_mesh(rng, furniture.make_chair).transform(
                    (*position, 0), make_rotation(z=yaw)
                )
            )
    return render_in_room(
        simulator, rng, mount, actors, meshes, occupied=positions, furniture_limit=10
    )


def _sample_seat_positions(rng: Generator, mount: CameraMount, heading: float) -> np.ndarray:
    """Sample the (N, 2) seat positions of a random grid that are in view."""
    cells = np.array(list(product(range(-6, 7), repeat=2))) + rng.random(2)
    positions = (cells * rng.uniform((1.6, 1.0), (2.4, 1.8))) @ make_rotation(z=heading)[:2, :2].T
    distances, bearings = np.hypot(*positions.T), np.arctan2(positions[:, 1], positions[:, 0])
    in_range = (distances > 1.3) & (distances < rng.uniform(4, 7.5))
    return rng.permutation(positions[in_range & (np.abs(bearings) < mount.half_fov)])[:_MAX_DESKS]


def _make_desk(rng: Generator, simulator: Simulator) -> list[Mesh]:
    """Make a desk with monitors in front of a seat at the origin that faces +x."""
    distance, rotation = rng.uniform(0.55, 0.8), make_rotation(z=np.pi)
    meshes = [
        simulator.mesh_library.sample_mesh(rng, furniture.make_table).transform(
            (distance, 0, 0), rotation
        )
    ]
    for _ in range(rng.integers(3)):
        center = (distance + rng.uniform(0, 0.2), rng.normal(0, 0.25), furniture.TABLE_HEIGHT)
        meshes.append(
            furniture.make_monitor(rng).transform(
                center, rotation @ make_rotation(z=rng.normal(0, 0.3))
            )
        )
    if rng.random() < 0.3:  # a computer case
        size = rng.uniform((0.3, 0.15, 0.3), (0.5, 0.22, 0.48))
        center = (distance, rng.uniform(-0.6, 0.6), furniture.TABLE_HEIGHT + size[2] / 2)
        meshes.append(make_box(center, size))
    return meshes
