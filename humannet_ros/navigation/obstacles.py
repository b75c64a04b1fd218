"""The points that people occupy now, and the paths that they are about to sweep."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from humannet_ros.geometry.vectors import (
    add_scaled,
    horizontal_norm_squared,
    store_vector,
    subtract,
    unit_cross,
)
from humannet_ros.jit import Float64Array1D, Float64Array3D, kernel
from humannet_ros.navigation.clearing import ClearingRays
from humannet_ros.navigation.depth_points import crop_points_to_box
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Motion, Person
from humannet_ros.tracking.depth_evidence import NEAR_RANGE

BODY_STRIDE = 4
"""Every fourth body point fills a costmap's cells, in a message that best effort delivers."""


@dataclass(frozen=True)
class ObstacleParameters:
    """Tuned parameters of the obstacle and prediction clouds."""

    box_margin: float = 0.25  # m around a close person's box, which is least accurate there
    floor_margin: float = 0.1  # m
    measured_column_count: int = 64  # of the depth image that are sampled around a close person
    max_changed_point_count: int = 512
    min_walking_speed: float = 0.25  # m/s
    robot_clearance: float = 0.2  # m between the robot's footprint and any prediction
    path_half_width: float = 0.2  # m
    # Along and across a path; under 5 cm apart at walking speed, so it has no gaps in a costmap.
    path_sample_counts: tuple[int, int] = (48, 9)
    range_ray_count: int = 24  # that fill the interval of an estimated range
    range_step: float = 0.04  # m between the points of such a ray
    max_range_step_count: int = 100


_PARAMETERS = ObstacleParameters()
_PATH_FRACTIONS = np.linspace(0, 1, _PARAMETERS.path_sample_counts[0])
_LATERAL_OFFSETS = _PARAMETERS.path_half_width * np.linspace(
    -1, 1, _PARAMETERS.path_sample_counts[1]
)
_NO_POINTS = np.empty((0, 3), np.float32)


def select_confirmed_people(people: Sequence[Person]) -> list[tuple[Person, Motion]]:
    """Return the people with a confirmed track, each with their motion."""
    return [(p, p.motion) for p in people if p.motion and p.motion.confirmed]


def compute_obstacle_points(
    perception: Perception,
    clearing: ClearingRays,
    changed_points: np.ndarray = _NO_POINTS,
    *,
    depth_faulty: bool = False,
) -> np.ndarray:
    """Return (N, 3) points of confirmed people and of `changed_points`, in the optical frame.

    A person within `NEAR_RANGE` is complete, with the measured points around them. Other points
    are cropped to `clearing`, because a costmap would never clear a mark outside it. With
    `depth_faulty`, everything distant is omitted, so that the cloud is empty and its topic goes
    stale. Of the people whom other cameras saw last, only those within `NEAR_RANGE` are included.
    """
    stride = len(changed_points) // _PARAMETERS.max_changed_point_count + 1
    changed_points = changed_points[::stride]
    is_close = changed_points[:, 2] < NEAR_RANGE
    close_clouds = [changed_points[is_close]]
    distant_clouds = [_NO_POINTS if depth_faulty else changed_points[~is_close]]
    for person, motion in select_confirmed_people(perception.all_people):
        is_measured = person.range_from == "depth"
        if is_measured:
            body = person.body[::BODY_STRIDE]
        else:
            body = _fill_range_interval(person, clearing.horizontal_axis)
        squared_range = horizontal_norm_squared(motion.position.tolist(), perception.up.tolist())
        if squared_range * person.near_scale**2 < NEAR_RANGE**2:
            close_clouds += [body, _crop_surrounding_points(person, perception)]
        elif not depth_faulty and person in perception.people:
            distant_clouds.append(body)
    distant = np.concatenate(distant_clouds)
    return np.concatenate([*close_clouds, distant.compress(clearing.contains(distant), axis=0)])


def compute_predicted_points(
    perception: Perception,
    clearing: ClearingRays,
    robot_center: np.ndarray | None,
    robot_radius: float,
) -> np.ndarray:
    """Return (N, 3) points along each walking person's path, until it would reach the robot.

    Args:
        perception: The people, in the optical frame.
        clearing: The rays of `perception`; points outside them are omitted.
        robot_center: (3,) in the optical frame, or None if unknown.
        robot_radius: Meters from `robot_center` that contain the whole footprint.
    """
    if robot_center is None:
        # The camera is on the robot, so twice the radius around it contains the footprint.
        robot_center, robot_radius = np.zeros(3), 2 * robot_radius
    paths = [
        (motion.position, motion.path[-1])
        for _, motion in select_confirmed_people(perception.people)
        if motion.velocity @ motion.velocity > _PARAMETERS.min_walking_speed**2
    ]
    if not paths:
        return _NO_POINTS
    points = _sample_swept_paths(
        np.array(paths, float),
        _PATH_FRACTIONS,
        _LATERAL_OFFSETS,
        perception.up,
        robot_center.astype(float),
        robot_radius + _PARAMETERS.robot_clearance + _PARAMETERS.path_half_width,
    )
    return points.compress(clearing.contains(points), axis=0)


@kernel
def _sample_swept_paths(
    paths: Float64Array3D,
    fractions: Float64Array1D,
    lateral_offsets: Float64Array1D,
    up: Float64Array1D,
    robot_center: Float64Array1D,
    min_distance: float,
) -> np.ndarray:
    """Sample (N, 2, 3) segments until each comes within `min_distance` of `robot_center`."""
    points, count = np.empty((len(paths) * len(fractions) * len(lateral_offsets), 3)), 0
    for index in range(len(paths)):
        displacement = subtract(paths[index, 1], paths[index, 0])
        left = unit_cross(up, displacement)
        for fraction in fractions:
            center = add_scaled(paths[index, 0], fraction, displacement)
            if horizontal_norm_squared(subtract(center, robot_center), up) < min_distance**2:
                break
            for offset in lateral_offsets:
                store_vector(points[count], add_scaled(center, offset, left))
                count += 1
    return points[:count]


def _fill_range_interval(person: Person, horizontal_axis: int) -> np.ndarray:
    """Return (N, 3) points of a body at its near bound, at its estimated range, and in between."""
    body, near_scale = person.body[:: 2 * BODY_STRIDE], person.near_scale
    bearings = np.arctan2(body[:, horizontal_axis], body[:, 2])
    ray_bearings = np.linspace(bearings.min(), bearings.max(), _PARAMETERS.range_ray_count)
    rays = body[np.abs(bearings - ray_bearings[:, None]).argmin(axis=1)]
    length = (1 - near_scale) * float(np.linalg.norm(person.box.center))
    step_count = min(int(length / _PARAMETERS.range_step) + 2, _PARAMETERS.max_range_step_count)
    scales = np.linspace(near_scale, 1, step_count, dtype=np.float32)
    return np.concatenate([near_scale * body, body, (scales[:, None, None] * rays).reshape(-1, 3)])


def _crop_surrounding_points(person: Person, perception: Perception) -> np.ndarray:
    """Return the (N, 3) measured points in and around a person's box, without the floor."""
    box, step = person.box, max(perception.camera.width // _PARAMETERS.measured_column_count, 1)
    points = crop_points_to_box(perception, box, _PARAMETERS.box_margin, step=step)
    floor_level = box.center @ perception.up - box.size[2] / 2
    if perception.floor:
        floor_level = max(floor_level, -perception.floor.height)
    return points.compress(points @ perception.up > floor_level + _PARAMETERS.floor_margin, axis=0)
