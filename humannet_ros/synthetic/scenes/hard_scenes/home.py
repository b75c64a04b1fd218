"""Scenes of people lying on beds, couches and floors, and of objects with a similar shape."""

import numpy as np
from numpy.random import Generator

from humannet_ros.synthetic.bodies.actor import Actor
from humannet_ros.synthetic.bodies.rig import make_rotation
from humannet_ros.synthetic.meshes import Mesh, make_box, make_superellipsoid, merge_meshes
from humannet_ros.synthetic.scenarios.agent import heading_to_vector
from humannet_ros.synthetic.scenes import layout
from humannet_ros.synthetic.scenes.furniture import add_wrinkles
from humannet_ros.synthetic.scenes.hard_scenes.room import render_in_room
from humannet_ros.synthetic.simulator import Scene, Simulator

_OCCUPIED_FRACTION = 0.35  # of supports
_MIN_SUPPORT_DISTANCE = 1.7  # meters


def sample_home_scene(simulator: Simulator, rng: Generator) -> Scene:
    """Sample a room with a few supports (bed, couch or floor), each with its head at local -x."""
    mount = layout.sample_mount(rng)
    positions: list[np.ndarray] = []
    actors: list[Actor] = []
    meshes: list[Mesh] = []
    for distance in np.sort(rng.uniform(1.3, 5.5, rng.integers(1, 6)))[::-1]:
        position = distance * heading_to_vector(mount.half_fov * rng.uniform(-0.9, 0.9))
        if any(np.linalg.norm(position - other) < _MIN_SUPPORT_DISTANCE for other in positions):
            continue
        positions.append(position)
        # Most supports have their back (local +y) facing away from the camera.
        yaw = np.arctan2(position[1], position[0]) - np.pi / 2 + rng.normal(0, 0.6)
        has_wall = (
            len(positions) == 1 and rng.random() < 0.6
        )  # a nearer wall would occlude the others
        support_meshes, surface_height = (
            _make_wall_with_ledge
            if has_wall
            else (_make_bed, _make_couch, _make_floor_mat)[rng.integers(3)]
        )(rng)
        if rng.random() < _OCCUPIED_FRACTION:
            actor = simulator.sample_actor(rng, "lying", child=rng.random() < 0.1)
            heading = yaw + np.pi * rng.integers(2) + rng.normal(0, 0.08)
            actors.append(
                actor.transform(position[0], position[1], heading, z=max(surface_height - 0.04, 0))
            )
        elif surface_height or rng.random() < 0.5:
            support_meshes.append(_make_bedding(rng).transform((0, 0, surface_height)))
        meshes += [mesh.transform((*position, 0), make_rotation(z=yaw)) for mesh in support_meshes]
    corners = (
        np.array(positions)[:, None] + 0.7 * heading_to_vector(np.arange(4) * np.pi / 2)
    ).reshape(-1, 2)
    return render_in_room(
        simulator, rng, mount, actors, meshes, occupied=corners, furniture_limit=12
    )


def _make_bed(rng: Generator) -> tuple[list[Mesh], float]:
    width, surface_height, headboard = rng.uniform((0.9, 0.25, 0.5), (1.8, 0.65, 1.2))
    mattress = make_superellipsoid(
        (0, rng.uniform(-0.5, 0.5) * (width - 0.9), surface_height / 2),
        (2.1, width, surface_height),
        0.15,
    )
    return [mattress, make_box((-1.05, 0, headboard / 2), (0.06, width, headboard))], surface_height


def _make_couch(rng: Generator) -> tuple[list[Mesh], float]:
    length, surface_height, back, arm, roundness = rng.uniform(
        (1.9, 0.35, 0.7, 0.5, 0.15), (2.4, 0.5, 1, 0.7, 0.5)
    )
    meshes = [
        make_superellipsoid(
            (0, 0, surface_height / 2), (length, 0.8, surface_height), roundness / 2
        ),
        make_superellipsoid((0, 0.45, back / 2), (length + 0.2, 0.26, back), roundness),
    ]
    meshes += [
        make_superellipsoid((x * length, 0.05, arm / 2), (0.2, 0.9, arm), roundness)
        for x in (-0.5, 0.5)
    ]
    return meshes, surface_height


def _make_wall_with_ledge(rng: Generator) -> tuple[list[Mesh], float]:
    """Make a wall with a heater, duct or ledge along its base."""
    length, depth, height = rng.uniform((0.9, 0.06, 0.12), (3.2, 0.35, 0.55))
    center, size = (0, 0.75 - depth / 2, height / 2 + rng.uniform(0, 0.15)), (length, depth, height)
    meshes = [make_box((0, 0.8, 1.3), (length + rng.uniform(0, 2), 0.1, 2.6))]
    meshes.append(
        make_box(center, size) if rng.random() < 0.5 else make_superellipsoid(center, size, 0.4)
    )
    if rng.random() < 0.4:  # a lid or a sill
        meshes.append(
            make_box(np.add(center, (0, -0.02, height / 2 + 0.05)), (length, depth, 0.03))
        )
    return meshes, 0.0


def _make_floor_mat(rng: Generator) -> tuple[list[Mesh], float]:
    mat = [make_box((0, 0, 0.01), rng.uniform((1.6, 0.6, 0.01), (2.2, 1.4, 0.04)))]
    return mat if rng.random() < 0.3 else [], 0.0


def _make_bedding(rng: Generator) -> Mesh:
    """Make a row of pillows and bags, or a bolster, a rolled rug or a heaped duvet."""
    parts = []
    if rng.random() < 0.5:
        size = rng.uniform((0.8, 0.15, 0.12), (2.0, 0.7, 0.35))
        parts.append(make_superellipsoid((0, 0, 0.4 * size[2]), size, rng.uniform(0.3, 0.9)))
    for x in rng.uniform(-0.9, 0.9, rng.integers(0 if parts else 2, 6)):
        size = rng.uniform((0.25, 0.2, 0.1), (0.7, 0.55, 0.3))
        pillow = make_superellipsoid((0, 0, 0), size, rng.uniform(0.4, 1))
        tilt = make_rotation(rng.uniform(0, 1.2) * rng.integers(2), *rng.normal(0, 0.3, 2))
        parts.append(pillow.transform((x, rng.normal(0.1, 0.12), rng.uniform(0.05, 0.2)), tilt))
    return add_wrinkles(rng, merge_meshes(parts), rng.uniform(0, 0.05))
