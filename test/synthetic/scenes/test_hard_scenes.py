"""The hard scenes that training samples."""

from copy import copy

import numpy as np
import pytest

from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.mounting import LEVEL_UP
from humannet_ros.synthetic.scenes import hard_scenes
from humannet_ros.synthetic.scenes.background import Background


def test_hard_scenes_oversample_children_and_lying_people(standing_simulator):
    def compute_fractions(scenes):
        people = [person for scene in scenes for person in scene.people]
        ages = [standing_simulator.bank.get_traits(person.shape).age for person in people]
        return np.mean([p.posture == "lying" for p in people]), np.mean(np.less(ages, 11))

    regular = compute_fractions(standing_simulator.sample_scene(seed) for seed in range(50))
    hard = compute_fractions(
        hard_scenes.sample_hard_scene(standing_simulator, seed) for seed in range(50)
    )
    assert hard[0] > 2 * regular[0]
    assert hard[1] > 1.5 * regular[1]


def test_office_occludes_legs_more_than_heads(standing_simulator):
    scenes = sample_scenes(hard_scenes.sample_office_scene, standing_simulator, 20)
    visibility = np.array([person.visibility for scene in scenes for person in scene.people])
    assert len(visibility) > 20
    assert visibility[:, 2].mean() > 0.4 > visibility[:, [8, 14]].mean()


def sample_scenes(sampler, simulator, count):
    return [sampler(simulator, np.random.default_rng(seed)) for seed in range(count)]


def test_home_has_people_lying_on_furniture_or_is_empty(standing_simulator):
    scenes = sample_scenes(hard_scenes.sample_home_scene, standing_simulator, 30)
    lowest = [
        (person.vertices @ scene.up).min() + scene.camera_height
        for scene in scenes
        for person in scene.people
    ]
    assert {person.posture for scene in scenes for person in scene.people} == {"lying"}
    assert min(lowest) == pytest.approx(0, abs=1e-3)
    assert 0.3 < max(lowest) < 0.65
    assert sum(not scene.people for scene in scenes) > 5


def test_doorway_scenes_occlude_more_than_regular_scenes(standing_simulator):
    def compute_partly_occluded_fraction(scenes):
        return np.mean([0.1 < p.visible < 0.6 for scene in scenes for p in scene.people])

    regular = compute_partly_occluded_fraction(
        standing_simulator.sample_scene(seed, people=2) for seed in range(40)
    )
    assert (
        compute_partly_occluded_fraction(
            sample_scenes(hard_scenes.sample_doorway_scene, standing_simulator, 40)
        )
        > regular
    )


def test_people_are_placed_behind_background_desk_with_heads_visible(standing_simulator):
    camera = Camera(320, 240, 200.0, 200.0, 160.0, 120.0)
    disparity = np.zeros((240, 320), np.float32)
    disparity[150:] = 1 / 3  # a counter 3 m away, up to 0.75 m above the floor
    simulator = copy(standing_simulator)
    simulator.sample_background = lambda _: Background(disparity, camera, LEVEL_UP, 1.2)
    people = [
        p
        for s in sample_scenes(hard_scenes.sample_real_furniture_scene, simulator, 8)
        for p in s.people
    ]
    assert len(people) > 8
    assert all(3 < person.joints[0, 2] < 3.9 for person in people)
    assert np.mean([person.visibility[2] for person in people]) > 0.8
    assert np.mean([person.visibility[[8, 14]] for person in people]) < 0.2
