"""The shipped Nav2 and twist_mux files, run through a model of the rules that read them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

from humannet_ros.geometry.transforms import transform_points
from humannet_ros.navigation.clearing import ClearingRays
from humannet_ros.navigation.obstacles import compute_obstacle_points, compute_predicted_points

CONFIG_DIRECTORY = Path(__file__).resolve().parents[2] / "config"
NAV2_PARAMETERS = yaml.safe_load((CONFIG_DIRECTORY / "nav2.yaml").read_text("utf-8"))
RESOLUTION, CELL_COUNT, UPDATE_PERIOD = (
    0.05,
    320,
    0.2,
)  # Nav2's resolution and update period, on a 16 m square
# Nav2's defaults. Every key that an ObstacleLayer's source may have on Humble is here.
SOURCE_DEFAULTS = {
    "topic": "",
    "sensor_frame": "",
    "data_type": "LaserScan",
    "observation_persistence": 0.0,
    "expected_update_rate": 0.0,
    "inf_is_valid": False,
    "marking": True,
    "clearing": False,
    "min_obstacle_height": 0.0,
    "max_obstacle_height": 0.0,
    "obstacle_min_range": 0.0,
    "obstacle_max_range": 2.5,
    "raytrace_min_range": 0.0,
    "raytrace_max_range": 3.0,
}


def compute_cell_indices(points):
    return np.floor(np.asarray(points)[..., :2] / RESOLUTION).astype(int) + CELL_COUNT // 2


class Costmap:
    """An ObstacleLayer over another layer's marks: it clears along rays, then marks."""

    def __init__(self, name):
        self.parameters = NAV2_PARAMETERS[name][name]["ros__parameters"]
        self.layer = self.parameters["people_layer"]
        self.sources = [
            SOURCE_DEFAULTS | self.layer[s] for s in self.layer["observation_sources"].split()
        ]
        self.marks, self.lidar = np.zeros((2, CELL_COUNT, CELL_COUNT), bool)

    @property
    def lethal(self):
        takes_maximum = self.layer["combination_method"] != 0
        return self.marks | (self.lidar & takes_maximum)

    def update(self, frame):
        clearing, origin = ClearingRays.from_perception(frame), frame.fixed_from_camera[:3, 3]
        clouds = {
            "/humannet/obstacles": compute_obstacle_points(frame, clearing),
            "/humannet/predicted": compute_predicted_points(frame, clearing, np.zeros(3), 0.25),
            "/humannet/clearing": clearing.points,
        }
        for role, apply_points in (("clearing", self._clear_rays), ("marking", self._mark_points)):
            for source in self.sources:
                if source[role] and source["data_type"] == "PointCloud2":
                    points = transform_points(frame.fixed_from_camera, clouds[source["topic"]])
                    apply_points(self._filter_by_height(points, source), origin, source)

    @staticmethod
    def _filter_by_height(points, limits):
        low, high = limits["min_obstacle_height"], limits["max_obstacle_height"]
        return points[(points[:, 2] >= low) & (points[:, 2] <= high)]

    def _mark_points(self, points, origin, source):
        points = self._filter_by_height(points, self.layer)
        in_range = np.linalg.norm((points - origin)[:, :2], axis=1) < source["obstacle_max_range"]
        self.marks[tuple(compute_cell_indices(points[in_range]).T)] = True

    def _clear_rays(self, points, origin, source):
        rays = np.unique(compute_cell_indices(points) - compute_cell_indices(origin), axis=0)[
            :, None
        ]
        lengths, steps = (
            np.abs(rays).max(axis=2, keepdims=True),
            np.arange(CELL_COUNT // 2)[:, None],
        )
        lines = np.sign(rays) * ((np.abs(rays) * steps + lengths // 2) // lengths)  # Bresenham's
        reached = np.linalg.norm(lines, axis=2) * RESOLUTION <= source["raytrace_max_range"]
        self.marks[
            tuple((compute_cell_indices(origin) + lines[reached & (steps <= lengths)[..., 0]]).T)
        ] = False


@pytest.fixture(params=["local_costmap", "global_costmap"])
def costmap(request):
    return Costmap(request.param)


def test_the_layer_uses_only_nav2_keys_and_precedes_inflation(costmap):
    for source in costmap.sources:
        assert {key: type(value) for key, value in source.items()} == {
            key: type(value) for key, value in SOURCE_DEFAULTS.items()
        }
    assert costmap.parameters["plugins"][-2:] == ["people_layer", "inflation_layer"]


@pytest.mark.parametrize("wall_distance", [np.inf, 4.5], ids=["open space", "enclosed"])
@pytest.mark.parametrize(
    ("start", "velocity"),
    [((1.5, -2), (0, 1.2)), ((3.5, 3), (0, -1.4)), ((3.8, -1), (-0.6, 0.8)), ((1.4, 0), (1, 0))],
    ids=["crossing_near", "crossing_far", "diagonally", "away"],
)
def test_passing_person_is_marked_and_leaves_no_stale_marks(
    costmap, render_scene, make_tracked_person, wall_distance, start, velocity
):
    marked_count = 0
    for time in np.arange(0, 4.5, UPDATE_PERIOD):
        position = np.add(start, np.multiply(velocity, time))
        costmap.update(render_scene([make_tracked_person(position, velocity)], wall_distance))
        if position[0] < 3.8 and abs(position[1]) < 0.5 * position[0]:
            assert costmap.lethal[tuple(compute_cell_indices(position))]
            marked_count += 1
    for _ in range(round(1 / UPDATE_PERIOD)):
        costmap.update(render_scene([], wall_distance))
    assert marked_count >= 5
    assert not costmap.lethal.any()


def test_only_the_local_costmap_marks_the_predicted_path(
    costmap, render_scene, make_tracked_person
):
    costmap.update(render_scene([make_tracked_person((3, -1), (0, 1))]))
    assert costmap.lethal[tuple(compute_cell_indices((3, 0.3)))] == (len(costmap.sources) == 3)


def test_clearing_preserves_lidar_marks(costmap, render_scene, make_tracked_person):
    costmap.lidar[tuple(compute_cell_indices((2, 0)))] = True
    costmap.update(render_scene([make_tracked_person((2, 0))], wall_distance=4.5))
    costmap.update(render_scene([], wall_distance=4.5))
    assert np.array_equal(costmap.lethal, costmap.lidar)


def test_missing_depth_clears_nothing(costmap, render_scene, make_tracked_person):
    costmap.update(render_scene([make_tracked_person((3, 1)), make_tracked_person((3, -1))]))
    left_before, frame = costmap.lethal[:, CELL_COUNT // 2 :].copy(), render_scene()
    frame.depth[:, : frame.camera.width // 2] = 0
    costmap.update(frame)
    assert left_before.any()
    assert np.array_equal(costmap.lethal[:, CELL_COUNT // 2 :], left_before)
    assert not costmap.lethal[:, : CELL_COUNT // 2].any()


@pytest.mark.parametrize(
    ("distance", "actions"),
    [(2.0, set()), (1.0, {"slowdown"}), (0.4, {"slowdown", "stop"}), (0.1, {"slowdown", "stop"})],
)
def test_the_collision_monitor_reacts_to_obstacles_only(
    render_scene, make_tracked_person, distance, actions
):
    monitor = NAV2_PARAMETERS["collision_monitor"]["ros__parameters"]
    source, frame = monitor["people"], render_scene([make_tracked_person((distance, 0), (-1, 0))])
    assert source["topic"] == "/humannet/obstacles"
    frame = replace(frame, depth=0 * frame.depth)  # as inside the minimum range
    points = transform_points(
        frame.fixed_from_camera, compute_obstacle_points(frame, ClearingRays.from_perception(frame))
    )
    points = points[(points[:, 2] >= source["min_height"]) & (points[:, 2] <= source["max_height"])]
    ranges = np.linalg.norm(points[:, :2], axis=1)
    zones = [monitor[name] for name in monitor["polygons"] if name in monitor]
    triggered = {z["action_type"] for z in zones if (ranges < z["radius"]).sum() >= z["min_points"]}
    assert triggered == actions


def test_the_lock_blocks_navigation_but_not_teleoperation():
    mux = yaml.safe_load((CONFIG_DIRECTORY / "twist_mux.yaml").read_text("utf-8"))["twist_mux"][
        "ros__parameters"
    ]
    (lock,) = mux["locks"].values()
    blocked = {name for name, t in mux["topics"].items() if t["priority"] < lock["priority"]}
    assert blocked == {"navigation"}
    assert lock["topic"] == "/humannet/unhealthy"
    assert lock["timeout"] > 0  # otherwise the lock stays open after the node exits
