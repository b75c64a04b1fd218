"""Scenes of people who are occluded by edges or real furniture, or truncated by the image."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from humannet_ros.geometry.transforms import invert_transform, transform_points
from humannet_ros.synthetic import sensors
from humannet_ros.synthetic.bodies.actor import Actor
from humannet_ros.synthetic.bodies.rig import make_rotation
from humannet_ros.synthetic.meshes import Mesh, make_box
from humannet_ros.synthetic.scenes import layout
from humannet_ros.synthetic.scenes.background import invert_depth
from humannet_ros.synthetic.scenes.hard_scenes.room import render_in_room
from humannet_ros.synthetic.simulator import Scene, Simulator, sample_key

_OCCLUDED_FRACTION, _STEEP_CAMERA_FRACTION = 0.5, 0.45  # of people, of cameras
_DESK_HEIGHT_RANGE = (0.4, 1.2)  # meters
_DISTANCE_RANGE = (1.6, 6.0)  # meters


def sample_doorway_scene(simulator: Simulator, rng: Generator) -> Scene:
    """Sample people half behind walls and counters, often with heads above the image."""
    mount = layout.sample_mount(rng)
    if rng.random() < _STEEP_CAMERA_FRACTION:
        height = rng.uniform(1.5, 2.5)
        half_vertical_fov = np.arctan(mount.camera.cy / mount.camera.fy)
        pitch_down = half_vertical_fov + np.arctan((height - 1.5) / rng.uniform(2.5, 5.5))
        mount = replace(
            mount, up=-np.array([0, np.cos(pitch_down), np.sin(pitch_down)]), height=height
        )
    actors = simulator.sample_actors(rng, mount, int(rng.integers(1, 5)))
    positions = np.array([actor.joints[0, :2] for actor in actors]).reshape(-1, 2)
    empty_positions = [
        layout.sample_person_position(rng, mount, []) for _ in range(rng.integers(2))
    ]
    candidates = [
        position
        for position in (*positions, *empty_positions)
        if np.linalg.norm(position) > _DISTANCE_RANGE[0]
    ]
    occluders = (
        _make_occluder(rng, position)
        for position in candidates
        if rng.random() < _OCCLUDED_FRACTION
    )
    return render_in_room(
        simulator, rng, mount, actors, occluders, occupied=positions, furniture_limit=14
    )


def _make_occluder(rng: Generator, position: np.ndarray) -> Mesh:
    """Make a counter in front of `position`, or a wall or door with its edge on that ray."""
    side, width = rng.choice([-1, 1]), rng.uniform(0.4, 1.1)
    if rng.random() < 0.3:
        height = rng.uniform(0.8, 1.35)
        mesh = make_box((0, 0, height / 2), (rng.uniform(0.05, 0.5), width, height))
    else:
        mesh = make_box((0, side * width / 2, 1.1), (rng.uniform(0.04, 0.25), width, 2.2))
    offset = (np.linalg.norm(position) - rng.uniform(0.4, 0.9), rng.normal(0, 0.12), 0)
    rotated = mesh.transform(offset, make_rotation(z=rng.normal(0, 0.4)))
    return rotated.transform(matrix=make_rotation(z=np.arctan2(position[1], position[0])))


def sample_real_furniture_scene(simulator: Simulator, rng: Generator) -> Scene:
    """Place people behind the desks of a real background, which are otherwise only negatives."""
    background = simulator.sample_background(rng)
    if background is None:
        return sample_doorway_scene(simulator, rng)
    mount = background.mount
    cloud = background.camera.compute_cloud(invert_depth(background.disparity))[::7]
    camera_from_world = mount.camera_from_world
    points = transform_points(invert_transform(camera_from_world), cloud)
    ranges = np.hypot(points[:, 0], points[:, 1])
    desk_points = points[
        _is_in_range(points[:, 2], _DESK_HEIGHT_RANGE) & _is_in_range(ranges, _DISTANCE_RANGE), :2
    ]
    actors: list[Actor] = []
    for desk_point in desk_points[rng.permutation(len(desk_points))[: rng.integers(3, 9)]]:
        position = desk_point * (1 + rng.uniform(0.05, 0.8) / np.linalg.norm(desk_point))
        if all(np.linalg.norm(position - other.joints[0, :2]) > 0.6 for other in actors):
            actor = simulator.sample_actor(rng, "seated" if rng.random() < 0.65 else "recorded")
            actor = actor.transform(position[0], position[1], rng.uniform(0, 2 * np.pi))
            head = transform_points(camera_from_world, actor.joints[2])
            if mount.camera.project(head)[1] > 0 and not background.occludes_point(head):
                actors.append(replace(actor, props=actor.props[:1]))  # keep only the seat
    return simulator.render_scene(
        rng, mount, actors, [], sample_key(rng, sensors.SENSOR_FRACTIONS), background
    )


def _is_in_range(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    return (values > limits[0]) & (values < limits[1])
